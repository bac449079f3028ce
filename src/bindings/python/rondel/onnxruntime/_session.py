"""InferenceSession, which runs a model on rondel or hands it to the real ONNX Runtime."""

from __future__ import annotations

import copy
import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import rondel
from rondel.onnxruntime import _routing
from rondel.onnxruntime._binding import IOBinding
from rondel.onnxruntime._hand_over import RealSession, has_plugin, warn
from rondel.onnxruntime._options import RunOptions, SessionOptions
from rondel.onnxruntime._real import REAL
from rondel.onnxruntime._routing import CPU_PROVIDER, RONDEL_PROVIDER
from rondel.onnxruntime._values import ModelMetadata, NodeArg, OrtValue, unwrap
from rondel.onnxruntime.capi import onnxruntime_pybind11_state as errors

_Providers = Sequence[str | tuple[str, dict[Any, Any]]]
_MAX_THREADS = 64
# By the code of a rondel.Error. Any other code gives Fail.
_EXCEPTIONS = {
    "io": errors.NoSuchFile,
    "invalid_model": errors.InvalidGraph,
    "unsupported": errors.NotImplemented,
    "invalid_input": errors.InvalidArgument,
    "invalid_argument": errors.InvalidArgument,
    "operator_failed": errors.RuntimeException,
}
# The codes with which a run says that the model is beyond rondel, and not that the call is wrong.
_REFUSALS = {"unsupported", "invalid_model", "limit_exceeded"}

_seed: int | None = None


def set_seed(seed: int) -> None:
    """Seeds the random operators of the sessions that are made from now on."""
    global _seed
    _seed = seed % 2**64
    if REAL:
        REAL.set_seed(seed)


def _translate(error: rondel.Error) -> Exception:
    if error.code == "invalid_model" and "ONNX model, got" in str(error):
        return errors.InvalidProtobuf(str(error))
    return _EXCEPTIONS.get(error.code, errors.Fail)(str(error))


def _options_by_provider(
    providers: _Providers | None, provider_options: Sequence[dict[Any, Any]] | None
) -> dict[str, dict[Any, Any]]:
    if providers is None:
        return {}
    if isinstance(providers, str):
        providers = [providers]
    if provider_options is None:
        return dict((entry, {}) if isinstance(entry, str) else entry for entry in providers)
    if len(providers) != len(provider_options) or not all(isinstance(p, str) for p in providers):
        raise ValueError("`provider_options` needs one dict for each name in `providers`")
    return dict(zip(map(str, providers), provider_options, strict=True))


class InferenceSession:
    """A loaded model, which any number of threads may run at once.

    rondel runs it unless it refuses the model or an option, or would be slower. The model then
    goes to the real ONNX Runtime, where that is installed, and one line is logged.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: _Providers | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"expected a model's path or bytes, got {type(path_or_bytes).__name__}")
        # Programs read these two, although ONNX Runtime does not make them public.
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._source = os.path.abspath(self._model_path) if self._model_path else self._model_bytes
        self._given_options = sess_options or SessionOptions()
        is_ours = isinstance(self._given_options, SessionOptions)
        self._options = copy.copy(self._given_options) if is_ours else SessionOptions()
        self._keywords = kwargs
        self._handing_over = threading.Lock()
        self.set_providers(providers, provider_options)

    def set_providers(
        self,
        providers: _Providers | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
    ) -> None:
        """Loads the model again, for these providers. Asking for the CPU's gives rondel."""
        self._providers = _options_by_provider(providers, provider_options)
        for name in sorted(self._providers.keys() - _routing.get_available_providers()):
            warnings.warn(f"the provider {name!r} is not available, and is ignored", stacklevel=3)
            del self._providers[name]
        self._real: RealSession | None = None
        if not isinstance(self._given_options, SessionOptions):
            self._hand_over("rondel cannot read options that ONNX Runtime made")
        elif request := _routing.unmet_request(self._options, list(self._providers)):
            self._hand_over(request)
        else:
            try:
                self._load()
            except rondel.Error as error:
                self._hand_over(str(error), _translate(error))

    def _load(self) -> None:
        options = self._options
        model = rondel.Model.load(self._source or b"")
        if REAL and _routing.has_wide_convolutions(model):
            if not _routing.has_recurrence(model):
                return self._hand_over("its convolutions are faster there")
            if has_plugin() and not model.missing_operators():
                return self._open_real({RONDEL_PROVIDER: {}, CPU_PROVIDER: {}})
        threads = min(max(options.intra_op_num_threads, 0), _MAX_THREADS)
        self._session = rondel.Session(model, threads=threads, seed=_seed)
        replaced = dict(options._arguments_of("add_initializer"))
        for names, values in options._arguments_of("add_external_initializers"):
            replaced.update(zip(names, values, strict=True))
        if replaced:
            self._session.set_weights({name: value.numpy() for name, value in replaced.items()})
        self._declared = {
            "get_inputs": self._session.get_inputs(),
            "get_outputs": self._session.get_outputs(),
            "get_overridable_initializers": model.get_defaulted_inputs(),
        }
        self._scalars = [info.name for info in self._declared["get_inputs"] if info.shape == []]
        self._fixed_extents = dict(options._arguments_of("add_free_dimension_override_by_name"))
        if options.enable_profiling:
            warn(options, "no profile is written; `rondel bench` shows where the time goes")
        return None

    def _open_real(self, providers: Mapping[str, Any]) -> None:
        is_ours = isinstance(self._given_options, SessionOptions)
        options = self._options if is_ours else self._given_options
        self._real = RealSession(self._source or b"", options, providers, self._keywords)

    def _hand_over(self, reason: str, refusal: Exception | None = None) -> None:
        if REAL is None:
            raise refusal or errors.NotImplemented(f"{reason}, and ONNX Runtime is not installed")
        with self._handing_over:
            if self._real is None:
                self._open_real({k: v for k, v in self._providers.items() if k != RONDEL_PROVIDER})
                model = repr(self._model_path) if self._model_path else "the model"
                warn(self._options, f"ONNX Runtime runs {model}: {reason}")

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The named outputs, or all of them for None, from a dict of arrays by input name."""
        if self._real is not None:
            return self._real.run(output_names, input_feed, run_options)
        if self._fixed_extents:
            self._check_fixed_extents(input_feed)
        for name in self._scalars:
            if getattr(input_feed.get(name), "ndim", 1) > 0:
                input_feed = self._conformed(input_feed)
                break
        cancel: Any = run_options
        try:
            return self._session.run(output_names, input_feed, cancel=cancel)
        except rondel.Error as error:
            failure = error
        # Whatever ONNX Runtime does beyond rondel is done here, where it costs other calls nothing.
        if failure.code in _REFUSALS:
            self._hand_over(str(failure), _translate(failure))
            return self.run(output_names, input_feed, run_options)
        if failure.code == "invalid_input":
            feeds = self._conformed(input_feed)
            if any(feeds[name] is not input_feed[name] for name in feeds):
                return self.run(output_names, feeds, run_options)
        raise _translate(failure)

    def _conformed(self, input_feed: Mapping[str, Any]) -> dict[str, Any]:
        """The feeds out of their OrtValues, and with a scalar for `[1]` where one is declared."""
        inputs = self._declared["get_inputs"]
        if missing := [info.name for info in inputs if info.name not in input_feed]:
            raise ValueError(
                f"Required inputs ({missing}) are missing from input feed ({list(input_feed)})."
            )
        feeds = {name: unwrap(value) for name, value in input_feed.items()}
        for info in inputs:
            value = feeds[info.name]
            if info.shape == [] and np.ndim(value) > 0 and np.size(value) == 1:
                scalar = np.reshape(value, ())
                feeds[info.name] = scalar.item() if isinstance(value, list) else scalar
        return feeds

    def _check_fixed_extents(self, input_feed: Mapping[str, Any]) -> None:
        for info in self._declared["get_inputs"]:
            shape = np.shape(unwrap(input_feed.get(info.name)))
            for symbol, extent in zip(info.shape or [], shape, strict=False):
                if self._fixed_extents.get(symbol, extent) != extent:
                    raise errors.InvalidArgument(
                        f"input {info.name!r}: expected {symbol!r} to be "
                        f"{self._fixed_extents[symbol]}, as the options fix it, got {extent}"
                    )

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """As run(), from OrtValues to OrtValues."""
        feeds = {name: unwrap(value) for name, value in input_dict_ort_values.items()}
        return [OrtValue(output) for output in self.run(output_names, feeds, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], None],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Returns at once. Another thread calls `callback(outputs, user_data, error_text)`."""
        feeds = dict(input_feed)

        def run_and_report() -> None:
            try:
                outputs, failure = self.run(output_names, feeds, run_options), ""
            except Exception as error:
                outputs, failure = [], str(error)
            callback(outputs, user_data, failure)

        threading.Thread(target=run_and_report).start()

    def io_binding(self) -> IOBinding:
        """A new, empty binding for run_with_iobinding()."""
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Runs the model on the bound inputs, and leaves the outputs in the binding."""
        iobinding._run(self, run_options)

    def _describe(self, getter: str) -> list[NodeArg]:
        if self._real is not None:
            return [NodeArg(v.name, v.type, v.shape) for v in getattr(self._real.session, getter)()]
        return [
            NodeArg(v.name, v.type, [self._fixed_extents.get(d, d) for d in v.shape or []])
            for v in self._declared[getter]
        ]

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that must be fed."""
        return self._describe("get_inputs")

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the order in which run() gives them."""
        return self._describe("get_outputs")

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that may be fed, but for which the model has a default."""
        return self._describe("get_overridable_initializers")

    def get_modelmeta(self) -> ModelMetadata:
        """What the model's file says about itself."""
        if self._real is not None:
            meta = self._real.session.get_modelmeta()
            properties = meta.custom_metadata_map
        else:
            meta = self._session.metadata()
            properties = meta.properties
        return ModelMetadata(
            meta.producer_name,
            meta.graph_name,
            meta.graph_description,
            meta.domain,
            meta.description,
            meta.version,
            properties,
        )

    def get_providers(self) -> list[str]:
        """The providers in use. The first is "RondelExecutionProvider" if rondel runs the model."""
        if self._real is not None:
            return list(self._real.session.get_providers())
        return [RONDEL_PROVIDER, CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The options of each provider in use."""
        if self._real is not None:
            return dict(self._real.session.get_provider_options())
        return {name: {} for name in self.get_providers()}

    def get_session_options(self) -> SessionOptions:
        """The options that the session was made with."""
        return self._given_options

    def end_profiling(self) -> str:
        """The file of ONNX Runtime's profile. It is "" if rondel runs the model."""
        return str(self._real.session.end_profiling()) if self._real is not None else ""

    def disable_fallback(self) -> None:
        """Stops ONNX Runtime from moving a model to the CPU when another provider fails."""
        if self._real is not None:
            self._real.session.disable_fallback()

    def enable_fallback(self) -> None:
        """Undoes disable_fallback()."""
        if self._real is not None:
            self._real.session.enable_fallback()
