"""Finds the real ONNX Runtime, before install() gives its name to this package."""

import importlib
import sys
from pathlib import Path
from typing import Any

# The folder whose onnxruntime.py leads a program's child processes here.
REDIRECT_FOLDER = str(Path(__file__).with_name("redirect"))
IS_REDIRECTED = REDIRECT_FOLDER in sys.path


def _import_real() -> Any:
    sys.path[:] = [entry for entry in sys.path if entry != REDIRECT_FOLDER]
    try:
        module = importlib.import_module("onnxruntime")
    except ImportError:
        return None
    # A folder of that name, such as one that an uninstaller left, imports as an empty package.
    return module if hasattr(module, "InferenceSession") else None


REAL = _import_real()
