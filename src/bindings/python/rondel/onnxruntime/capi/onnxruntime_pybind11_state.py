"""ONNX Runtime's exceptions, under the name of the module in which it keeps them.

Where ONNX Runtime is installed these are its own classes, so one `except` clause serves whichever
runtime has the model.
"""

from rondel.onnxruntime._real import REAL


def _exception(name: str, doc: str) -> type[Exception]:
    if REAL is not None:
        theirs: type[Exception] = getattr(REAL.capi.onnxruntime_pybind11_state, name)
        return theirs
    return type(name, (Exception,), {"__doc__": doc, "__module__": __name__})


EPFail = _exception("EPFail", "An execution provider failed.")
EngineError = _exception("EngineError", "The engine failed.")
Fail = _exception("Fail", "A failure of no other kind, or a run that was told to terminate.")
InvalidArgument = _exception("InvalidArgument", "An input or an option does not fit the model.")
InvalidGraph = _exception("InvalidGraph", "The model's graph breaks the ONNX specification.")
InvalidProtobuf = _exception("InvalidProtobuf", "The file is not a whole ONNX model.")
ModelLoaded = _exception("ModelLoaded", "The session already has a model.")
NoModel = _exception("NoModel", "The session has no model.")
NoSuchFile = _exception("NoSuchFile", "The model's file cannot be read.")
NotImplemented = _exception("NotImplemented", "The model or an option needs what rondel lacks.")
RuntimeException = _exception("RuntimeException", "An operator failed during a run.")
