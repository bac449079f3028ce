"""Less usual ways in which a file stores its weights or declares its inputs and outputs."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import rondel
from onnx_models import Net, assert_close, ints

DENSE = np.float32([[0, 1.5, 0], [-2, 0, 0]])


def sparse(indices, name="w"):
    parts = numpy_helper.from_array(np.float32([1.5, -2]), name), numpy_helper.from_array(indices)
    return helper.make_sparse_tensor(*parts, DENSE.shape)


def adding_sparse(indices, place="initializer"):
    net = Net()
    if place == "constant":
        net.nodes.append(helper.make_node("Constant", [], ["w"], sparse_value=sparse(indices)))
    model = net.model(net.op("Add", net.x(2, 3), "w"))
    if place != "constant":
        model.graph.sparse_initializer.append(sparse(indices))
    if place == "input":
        model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [2, 3]))
    return model.SerializeToString(), net.feeds


@pytest.mark.parametrize("place", ["initializer", "constant", "input"])
@pytest.mark.parametrize("indices", [ints(1, 3), ints([0, 1], [1, 0])])
def test_sparse_weights(indices, place):
    model, feeds = adding_sparse(indices, place)
    session, (x,) = rondel.Session(model), feeds.values()
    assert_close(session.run(None, feeds)[0], x + DENSE)
    assert session.to_onnx() == model
    session.set_weights({"w": 1 - DENSE.clip(0, 1)})
    assert_close(rondel.Session(session.to_onnx()).run(None, feeds)[0], x + 1 - DENSE.clip(0, 1))


@pytest.mark.parametrize("indices", [ints(1, 6), ints(-1, 0), ints([0, 3], [0, 0]), ints(1)])
def test_a_bad_sparse_index_is_refused(indices):
    with pytest.raises(rondel.Error, match=r"initializer 'w': expected .*index"):
        rondel.Session(adding_sparse(indices)[0])


@pytest.mark.parametrize("size", [3, 1000])
def test_bfloat16_weights(size):
    def rounded(values):
        return values.astype(ml_dtypes.bfloat16).astype(np.float32)

    net = Net()
    x, weight = net.x(size), rounded(net.random(size))
    name = net.operand(weight.astype(ml_dtypes.bfloat16))
    y = net.op("Cast", net.op("Mul", net.op("Cast", x, to=TensorProto.BFLOAT16), name), to=1)
    model = net.model(y).SerializeToString()
    session = rondel.Session(model)
    np.testing.assert_equal(session.run(None, net.feeds)[0], rounded(net.feeds[x]) * weight)
    assert session.to_onnx() == model

    session.set_weights({name: weight / 3})
    saved = numpy_helper.to_array(onnx.load_from_string(session.to_onnx()).graph.initializer[0])
    np.testing.assert_equal(saved.astype(np.float32), rounded(weight / 3))
    np.testing.assert_equal(session.get_weights()[name], rounded(weight / 3))


def test_an_output_that_was_added_by_name_gets_its_type():
    net = Net()
    x = net.x(3, 1, 2)
    outputs = [*net.op("TopK", x, ints(1), outputs=2), net.op("Cast", x, to=TensorProto.FLOAT16)]
    outputs += [net.op("Less", x, x), net.op("Shape", x), net.op("Neg", outputs[2])]
    model = net.model(*outputs, dtypes=[])
    model.graph.output[0].type.tensor_type.shape.dim.add(dim_param="steps")
    session = rondel.Session(model.SerializeToString())
    types = ["float32", "int64", "float16", "bool", "int64", "float16"]
    assert [info.dtype for info in session.get_outputs()] == types
    assert [array.dtype for array in session.run(None, net.feeds)] == types
    assert session.get_outputs()[0].shape == ["steps"]
    with pytest.raises(rondel.Error, match="declares no type"):
        net.run(net.op("Unknown", x), dtypes=[])


def test_a_vector_of_one_is_fed_to_a_scalar():
    net = Net()
    rate, state = net.parameter(np.int64, []), net.parameter(np.int64, [])
    y, after = net.op("Neg", rate), net.op("Add", rate, state)
    session = rondel.Session(net.model(y, after, dtypes=[]).SerializeToString())
    assert [a.tolist() for a in session.run(None, {rate: ints(8), state: [1]})] == [-8, 9]
    assert session.stream({state: after}).push_many({rate: ints([8], [9])})[y].tolist() == [-8, -9]
    with pytest.raises(rondel.Error, match=r"expected int64 \[\], got int64 \[2\]"):
        session.run(None, {rate: ints(8, 8), state: 1})


@pytest.mark.parametrize(
    ("location", "target", "is_read"),
    [
        ("data", "blobs/2", True),
        ("data", "elsewhere", False),
        ("data", "blobs/onward", False),
        ("../../blobs/2", "blobs/2", False),
    ],
)
def test_external_data_in_the_hugging_face_cache(tmp_path, location, target, is_read):
    net = Net()
    model = net.model(net.op("Neg", DENSE))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location)
    model.graph.initializer[0].ClearField("raw_data")
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "main"
    for folder in (blobs, snapshot):
        folder.mkdir(parents=True)
    (blobs / "1").write_bytes(model.SerializeToString())
    for path in (blobs / "2", tmp_path / "elsewhere"):
        path.write_bytes(DENSE.tobytes())
    (blobs / "onward").symlink_to("../elsewhere")
    (snapshot / "model.onnx").symlink_to("../../blobs/1")
    (snapshot / "data").symlink_to(f"../../{target}")
    if is_read:
        assert_close(rondel.Session(snapshot / "model.onnx").run(None, {})[0], -DENSE)
    else:
        with pytest.raises(rondel.Error, match="within the model's folder"):
            rondel.Session(snapshot / "model.onnx")


@pytest.mark.parametrize("rows", [3, 6001])
@pytest.mark.parametrize(
    ("code", "low"), [(onnx.TensorProto.INT4, -8), (onnx.TensorProto.UINT4, 0)]
)
def test_four_bit_weights_are_dequantised_and_saved_as_they_came(code, low, rows):
    net = Net()
    levels = net.rng.integers(low, low + 16, (rows, 7))
    scales = net.random(7)
    weights = net.op("DequantizeLinear", "levels", scales, axis=1)
    stored = levels.astype(onnx.helper.tensor_dtype_to_np_dtype(code))
    net.initializers.append(onnx.numpy_helper.from_array(stored, "levels"))
    model = net.model(net.op("Add", weights, net.feed(np.zeros(1, np.float32))))
    session = rondel.Session(model.SerializeToString())
    np.testing.assert_array_equal(session.run(None, net.feeds)[0], np.float32(levels) * scales)
    assert session.trainable_weights() == []
    assert onnx.load_from_string(session.to_onnx()) == model
    net.op("QuantizeLinear", weights, scales, "levels")
    with pytest.raises(rondel.Error, match="may only be the weights of DequantizeLinear"):
        rondel.Session(net.model(weights).SerializeToString())
