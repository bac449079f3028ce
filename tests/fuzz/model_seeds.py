"""model_seeds.py FOLDER: writes ONNX's node cases and the exported models there, as seeds."""

import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

folder = Path(sys.argv[1])
for path in (Path(__file__).parents[1] / "exported").glob("*.onnx"):
    (folder / path.name).write_bytes(path.read_bytes())

warnings.simplefilter("ignore")
for case in load_model_tests(kind="node"):
    graph = case.model.graph
    # Shapes, axes and scales become constants, since made-up values would seldom be valid.
    for info, value in list(zip(graph.input, case.data_sets[0][0], strict=True))[1:]:
        if isinstance(value, np.ndarray | np.generic) and value.size <= 16:
            graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), info.name))
            graph.input.remove(info)
    if case.model.ByteSize() < 4096:
        (folder / case.name).write_bytes(case.model.SerializeToString())
