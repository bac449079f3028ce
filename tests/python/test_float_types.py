"""Whole models in float16 and float64."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

import rondel
from onnx_models import Net
from test_exported_models import FILES, samples_of


def convert(graph, code):
    """Makes every float32 in the graph that type, as exporting the converted model would."""
    dtype = onnx.helper.tensor_dtype_to_np_dtype(code)
    attributes = [(node, a) for node in graph.node for a in node.attribute]
    for tensor in [*graph.initializer, *(a.t for _, a in attributes)]:
        if tensor.data_type == TensorProto.FLOAT:
            tensor.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(tensor).astype(dtype), tensor.name)
            )
    for info in [*graph.input, *graph.output]:
        if info.type.tensor_type.elem_type == TensorProto.FLOAT:
            info.type.tensor_type.elem_type = code
    for node, attribute in attributes:
        if node.op_type == "Cast" and attribute.name == "to" and attribute.i == TensorProto.FLOAT:
            attribute.i = code
        if attribute.HasField("g"):
            convert(attribute.g, code)


# Float64 is as near to the framework's float32 as that is to the truth. Float16 has 11 bits.
@pytest.mark.parametrize(
    ("code", "tolerance"), [(TensorProto.DOUBLE, 2e-6), (TensorProto.FLOAT16, 5e-3)]
)
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_exported_models(path, code, tolerance):
    model, dtype = onnx.load(path), onnx.helper.tensor_dtype_to_np_dtype(code)
    convert(model.graph, code)
    session = rondel.Session(model.SerializeToString())
    inputs, expected = next(samples_of(path))
    inputs = [a.astype(dtype) if a.dtype.kind == "f" else a for a in inputs]
    feeds = {info.name: a for info, a in zip(session.get_inputs(), inputs, strict=True)}
    for got, wanted in zip(session.run(None, feeds), expected, strict=True):
        assert got.dtype == (dtype if wanted.dtype.kind == "f" else wanted.dtype)
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)


def test_every_float16_converts_both_ways_as_in_numpy():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        wide = halves.astype(np.float64)
        between = (wide[1:] + wide[:-1]) / 2
        doubles = np.concatenate(
            [wide, between, between * (1 + 1e-12), [65519.9, 65520, 1e-30, 1e300]]
        )
        expected = [halves.astype(np.float32), doubles.astype(np.float16)]
    net = Net()
    outputs = net.op("Cast", net.feed(halves), to=1), net.op("Cast", net.feed(doubles), to=10)
    for got, wanted in zip(net.run(*outputs, dtypes=["f4", "f2"]), expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_a_cast_to_float16_rounds_inside_a_model():
    net = Net()
    y = net.op("Cast", net.op("Cast", net.feed(np.float32([2049, 1e6])), to=10), to=1)
    assert net.run(y)[0].tolist() == [2048, np.inf]
