"""Runs recurrent ONNX models, with their layers overlapped across timesteps."""

from rondel._core import Error, Session, Stream, TensorInfo, __version__, supported_operators

__all__ = ["Error", "Session", "Stream", "TensorInfo", "__version__", "supported_operators"]
