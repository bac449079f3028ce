"""ONNX Runtime's Python interface for inference, on rondel.

Write `import rondel.onnxruntime as ort`. For a program that imports ONNX Runtime itself, call
install() first, or start it with `python -m rondel.onnxruntime PROGRAM.py`.
"""

from typing import Any

from rondel.onnxruntime import _real, capi
from rondel.onnxruntime._binding import IOBinding
from rondel.onnxruntime._hand_over import set_default_logger_severity
from rondel.onnxruntime._install import install
from rondel.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from rondel.onnxruntime._routing import get_all_providers, get_available_providers
from rondel.onnxruntime._session import InferenceSession, set_seed
from rondel.onnxruntime._values import ModelMetadata, NodeArg, OrtValue

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "capi",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_version_string",
    "install",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]

# Programs compare this with the release that brought a feature, so it is ONNX Runtime's number.
__version__: str = _real.REAL.__version__ if _real.REAL else "1.24.0"


def get_version_string() -> str:
    """The release of ONNX Runtime that is installed, or else the one whose interface this is."""
    return __version__


def get_device() -> str:
    """Returns "CPU", unless the ONNX Runtime that is installed was built for a GPU."""
    return str(_real.REAL.get_device()) if _real.REAL else "CPU"


def set_default_logger_verbosity(level: int) -> None:
    """Sets how much ONNX Runtime logs, where it is installed."""
    if _real.REAL:
        _real.REAL.set_default_logger_verbosity(level)


def disable_telemetry_events() -> None:
    """Turns ONNX Runtime's telemetry off, where it is installed. rondel has none."""
    if _real.REAL:
        _real.REAL.disable_telemetry_events()


def preload_dlls(*arguments: Any, **keywords: Any) -> None:
    """Loads ONNX Runtime's GPU libraries, where it is installed."""
    if _real.REAL:
        _real.REAL.preload_dlls(*arguments, **keywords)


def __getattr__(name: str) -> Any:
    """Whatever is not about inference comes from ONNX Runtime itself."""
    if hasattr(capi.onnxruntime_pybind11_state, name) and name[0].isupper():
        return getattr(capi.onnxruntime_pybind11_state, name)
    if _real.REAL is None:
        raise AttributeError(
            f"rondel.onnxruntime has no {name!r}, and the real ONNX Runtime is not installed"
        )
    return getattr(_real.REAL, name)


if _real.IS_REDIRECTED:
    install()
