"""Opens and runs a model on the real ONNX Runtime, from this package's options and values."""

from __future__ import annotations

import dataclasses
import enum
import functools
import logging
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import rondel
from rondel.onnxruntime._options import RunOptions, SessionOptions
from rondel.onnxruntime._real import REAL
from rondel.onnxruntime._routing import CPU_PROVIDER, RONDEL_PROVIDER
from rondel.onnxruntime._values import OrtValue, unwrap

_LOG = logging.getLogger("rondel.onnxruntime")
_WARNING_SEVERITY = 2
# The first release of ONNX Runtime that lets a program choose a plugin provider by its name.
_FIRST_RELEASE_WITH_PLUGINS = (1, 26)

_default_severity = _WARNING_SEVERITY
_lock = threading.Lock()


def set_default_logger_severity(severity: int) -> None:
    """From 0, which logs everything, to 4, which logs only fatal errors. Warnings are 2."""
    global _default_severity
    _default_severity = severity
    if REAL:
        REAL.set_default_logger_severity(severity)


def warn(options: SessionOptions, message: str) -> None:
    """Logs one line, which is mere information where the program has turned warnings off."""
    severity = options.log_severity_level if options.log_severity_level >= 0 else _default_severity
    level = logging.WARNING if severity <= _WARNING_SEVERITY else logging.INFO
    _LOG.log(level, "rondel: %s", " ".join(message.splitlines()))


@functools.cache
def has_plugin() -> bool:
    """Registers rondel's provider with ONNX Runtime, if this build has one that it can use."""
    if tuple(map(int, REAL.__version__.split(".")[:2])) < _FIRST_RELEASE_WITH_PLUGINS:
        return False
    try:
        path = rondel.provider_path()
    except rondel.Error:
        return False
    with _lock:
        if all(device.ep_name != RONDEL_PROVIDER for device in REAL.get_ep_devices()):
            REAL.register_execution_provider_library("rondel.onnxruntime", path)
    return True


class RealSession:
    """A session of ONNX Runtime's own, which takes this package's options and values."""

    def __init__(
        self,
        source: str | bytes,
        options: Any,
        providers: Mapping[str, Any],
        keywords: Mapping[str, Any],
    ) -> None:
        # ONNX Runtime only borrows the values that its options were given.
        self._borrowed: list[Any] = []
        if isinstance(options, SessionOptions):
            if not providers and not options.has_providers():
                providers = {CPU_PROVIDER: {}}
            options = self._convert_options(options)
        self.session = REAL.InferenceSession(
            source, options, list(providers) or None, list(providers.values()) or None, **keywords
        )

    def _convert(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._convert(item) for item in value]
        if isinstance(value, enum.Enum) and type(value).__module__ == SessionOptions.__module__:
            return getattr(getattr(REAL, type(value).__name__), value.name)
        if isinstance(value, OrtValue):
            value = REAL.OrtValue.ortvalue_from_numpy(value.numpy())
            self._borrowed.append(value)
        return value

    def _convert_options(self, options: SessionOptions) -> Any:
        theirs = REAL.SessionOptions()
        for field in dataclasses.fields(options):
            # Only what was changed is passed on, since an older release may lack the rest.
            if field.init and (value := getattr(options, field.name)) != field.default:
                setattr(theirs, field.name, self._convert(value))
        for method, arguments in options._calls:
            getattr(theirs, method)(*map(self._convert, arguments))
        return theirs

    def run(self, names: Sequence[str] | None, feeds: Mapping[str, Any], options: Any) -> list[Any]:
        """The named outputs, or all of them."""
        if isinstance(options, RunOptions):
            options = _convert_run_options(options)
        return list(self.session.run(names, {k: unwrap(v) for k, v in feeds.items()}, options))


def _convert_run_options(options: RunOptions) -> Any:
    with _lock:
        if options._counterpart is None:
            options._counterpart = REAL.RunOptions()
    theirs = options._counterpart
    for name, value in vars(options).items():
        if not name.startswith("_"):
            setattr(theirs, name, value)
    for key, value in options._entries.items():
        theirs.add_run_config_entry(key, value)
    if options.terminate:
        theirs.terminate = True
    return theirs
