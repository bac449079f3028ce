"""Gives the name `onnxruntime` to this package."""

import os
import sys

from rondel.onnxruntime import capi
from rondel.onnxruntime._real import REAL, REDIRECT_FOLDER


def install() -> None:
    """Answers every later `import onnxruntime` with this package.

    That holds in this process and, through PYTHONPATH, in the Python processes that it starts. A
    module that has already imported the real ONNX Runtime keeps it.
    """
    package = sys.modules["rondel.onnxruntime"]
    if REAL is None:
        errors = capi.onnxruntime_pybind11_state
        sys.modules["onnxruntime.capi"] = capi
        sys.modules["onnxruntime.capi.onnxruntime_pybind11_state"] = errors
    elif sys.modules.get("onnxruntime") is not package:
        # Its other modules, such as onnxruntime.quantization, can still be imported.
        package.__path__ = [*package.__path__, *REAL.__path__]
        vars(package)["capi"] = REAL.capi
    sys.modules["onnxruntime"] = package

    # multiprocessing gives its workers this process's sys.path. Other children read the variable.
    if REDIRECT_FOLDER not in sys.path:
        sys.path.insert(0, REDIRECT_FOLDER)
    inherited = os.environ.get("PYTHONPATH", "")
    if REDIRECT_FOLDER not in inherited.split(os.pathsep):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [REDIRECT_FOLDER, inherited]))
