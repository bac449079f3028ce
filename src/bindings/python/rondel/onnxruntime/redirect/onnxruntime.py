"""Answers `import onnxruntime` in the processes that a program starts after install().

install() puts this folder on their path. Importing rondel.onnxruntime then installs it again.
"""

import importlib
import importlib.util
import os
import sys

del sys.modules[__name__]
if importlib.util.find_spec("rondel"):
    importlib.import_module("rondel.onnxruntime").install()
else:
    # The process runs in another environment, which keeps the ONNX Runtime that it has.
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    importlib.import_module(__name__)
