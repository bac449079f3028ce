"""Runs recurrent ONNX models, with their layers overlapped across timesteps."""

from rondel._core import (
    Annotation,
    Error,
    GraphBuilder,
    Model,
    NetBuilder,
    NodeInfo,
    Session,
    State,
    StepNetBuilder,
    Stream,
    TensorInfo,
    Value,
    __version__,
    compose,
    supported_operators,
)

__all__ = [
    "Annotation",
    "Error",
    "GraphBuilder",
    "Model",
    "NetBuilder",
    "NodeInfo",
    "Session",
    "State",
    "StepNetBuilder",
    "Stream",
    "TensorInfo",
    "Value",
    "__version__",
    "compose",
    "supported_operators",
]
