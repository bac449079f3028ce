"""What ONNX Runtime's dynamic quantiser writes gives the numbers that ONNX Runtime gives."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.quantization import QuantType, quantize_dynamic

import rondel
from conftest import ROOT
from onnx_models import Net, assert_close

WRITES = {
    "trace_words": {
        "DynamicQuantizeLSTM",
        "DynamicQuantizeLinear",
        "MatMulInteger",
        "DequantizeLinear",
    },
    "trace_stacked": {"DynamicQuantizeLSTM"},
    "trace_ocr": {"ConvInteger", "MatMulInteger"},
    "keras_translator": {"DynamicQuantizeLSTM", "MatMulInteger"},
}


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weight_type", [QuantType.QInt8, QuantType.QUInt8])
@pytest.mark.parametrize("name", WRITES)
def test_quantised_models(name, weight_type, per_channel, tmp_path):
    source, path = ROOT / "tests" / "exported" / f"{name}.onnx", tmp_path / "model.onnx"
    # Without VNNI, ONNX Runtime's products saturate unless the weights keep to 7 bits.
    quantize_dynamic(
        onnx.load(source), path, per_channel=per_channel, weight_type=weight_type, reduce_range=True
    )
    assert {node.op_type for node in onnx.load(path).graph.node} >= WRITES[name]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    oracle = onnxruntime.InferenceSession(path, options)
    samples = np.load(source.with_suffix(".npz"))
    feeds = {info.name: samples[f"0.in.{i}"] for i, info in enumerate(oracle.get_inputs())}
    for file in [path, *[tmp_path / "fused.onnx"] * (name == "trace_words")]:
        for got, wanted in zip(
            rondel.Session(file).run(None, feeds), oracle.run(None, feeds), strict=True
        ):
            assert_close(got, wanted)


@pytest.mark.parametrize("depth", [0, 256, 257, 1500])
def test_long_sums_of_the_largest_products_are_exact(depth):
    net = Net()
    x = net.rng.integers(250, 256, (3, depth)).astype(np.uint8)
    w = net.rng.integers(120, 128, (depth, 5)).astype(np.int8)
    expected = (x.astype(np.int64) @ (w.astype(np.int64) + 128)).astype(np.int32)
    outputs = [
        net.op("MatMulInteger", net.feed(x), weights, None, np.int8(-128))
        for weights in [w, net.feed(w)]
    ]
    net.check(*outputs, expected=[expected, expected])


@pytest.mark.parametrize("groups", [1, 2])
def test_long_convolutions_are_exact(groups):
    net = Net()
    x = net.rng.integers(250, 256, (1, 140, 4, 5)).astype(np.uint8)
    w = net.rng.integers(250, 256, (2, 140 // groups, 3, 3)).astype(np.uint8)
    net.check(net.op("ConvInteger", net.feed(x), w, np.uint8(1), group=groups, pads=[1, 0, 1, 0]))
