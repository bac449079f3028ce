"""A program written for ONNX Runtime. Start it with `python -m rondel.onnxruntime` to switch it."""

import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession("examples/demo/morse.onnx")
[probabilities] = session.run(None, {"signal": np.zeros((100, 1, 1), np.float32)})
print(f"{session.get_providers()[0]} gave probabilities of shape {probabilities.shape}")
