"""Runs recurrent ONNX models, with their layers overlapped across timesteps."""

import importlib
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
    "push_streams",
    "supported_operators",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("backend", "ray", "torch"):  # On demand, since each needs another package.
        return importlib.import_module(f"rondel.{name}")
    raise AttributeError(f"module 'rondel' has no attribute {name!r}")
