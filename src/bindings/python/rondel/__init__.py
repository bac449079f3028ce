"""Runs recurrent ONNX models, with their layers overlapped across timesteps."""

import importlib
from pathlib import Path
from types import ModuleType

from rondel._core import (
    Annotation,
    Cancelled,
    Error,
    GraphBuilder,
    Limits,
    Model,
    ModelMetadata,
    NetBuilder,
    NodeInfo,
    OperatorInfo,
    Session,
    State,
    StepNetBuilder,
    Stream,
    SubgraphInfo,
    Tape,
    TensorInfo,
    TimedOut,
    Value,
    __version__,
    calibrate,
    compose,
    operator_table,
    push_streams,
    supported_operators,
)
from rondel._remote import RemoteBackend

__all__ = [
    "Annotation",
    "Cancelled",
    "Error",
    "GraphBuilder",
    "Limits",
    "Model",
    "ModelMetadata",
    "NetBuilder",
    "NodeInfo",
    "OperatorInfo",
    "RemoteBackend",
    "Session",
    "State",
    "StepNetBuilder",
    "Stream",
    "SubgraphInfo",
    "Tape",
    "TensorInfo",
    "TimedOut",
    "Value",
    "__version__",
    "calibrate",
    "compose",
    "operator_table",
    "provider_path",
    "push_streams",
    "supported_operators",
]


def provider_path() -> str:
    """The plugin for `onnxruntime.register_execution_provider_library`.

    Its provider is "RondelExecutionProvider". Raises Error if rondel was built without it.
    """
    path = Path(__file__).with_name("librondel_provider.so")
    if not path.exists():
        raise Error(
            "this build of rondel has no provider for ONNX Runtime: install a wheel from "
            "scripts/package, or run scripts/setup before `pip install .`"
        )
    return str(path)


def __getattr__(name: str) -> ModuleType:
    if name in ("backend", "onnxruntime", "ray", "torch"):  # Each imports another package.
        return importlib.import_module(f"rondel.{name}")
    raise AttributeError(f"module 'rondel' has no attribute {name!r}")
