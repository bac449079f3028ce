"""Each limit refuses a model that passes it, by name, and can be raised."""

import subprocess

import numpy as np
import pytest
from onnx import TensorProto

import rondel
from onnx_models import Net, ints


def nested_ifs(net, x, depth=12):
    if depth == 0:
        return net.op("Neg", x)
    yes, no = Net(outer=net), Net(outer=net)
    deeper = yes.graph(nested_ifs(yes, x, depth - 1))
    return net.op("If", np.array(True), then_branch=deeper, else_branch=no.graph(no.op("Neg", x)))


def long_chain(net, x):
    for _ in range(50):
        x = net.op("Neg", x)
    return x


def counted_loop(net, x):
    body = Net(outer=net)
    _, going, state = body.parameter(np.int64), body.parameter(bool), body.parameter()
    return net.op("Loop", np.int64(50), None, x, body=body.graph(going, body.op("Neg", state)))


def sum_of_copies(net, x):
    return net.op("ReduceSum", net.op("Expand", x, ints(1000, 1)))


# How to make the model, and a value of the limit that refuses it and one that does not.
MODELS = {
    "max_nesting": (nested_ifs, 11, 12),
    "max_nodes": (long_chain, 49, 50),
    "max_rank": (lambda net, x: net.op("Reshape", x, ints(*[1] * 20)), 16, 20),
    "max_tensor_bytes": (sum_of_copies, 3999, 4000),
    "max_memory_bytes": (sum_of_copies, 4000, 8000),
    "max_loop_passes": (counted_loop, 49, 50),
}


@pytest.mark.parametrize("limit", MODELS)
def test_in_python_and_on_the_command_line(limit, tmp_path):
    make, too_low, enough = MODELS[limit]
    net = Net()
    path = tmp_path / "model.onnx"
    path.write_bytes(net.model(make(net, net.x(1))).SerializeToString())
    np.savez(tmp_path / "in.npz", **net.feeds)
    with pytest.raises(rondel.Error, match=rf"\({limit}\)"):
        rondel.Session(path, limits=rondel.Limits(**{limit: too_low})).run(None, net.feeds)
    assert (
        rondel.Session(path, limits=rondel.Limits(**{limit: enough})).run(None, net.feeds)[0].size
        == 1
    )
    for value, status in [(too_low, 1), (enough, 0)]:
        command = [
            "rondel",
            "run",
            path,
            "--inputs",
            tmp_path / "in.npz",
            f"--{limit.replace('_', '-')}={value}",
        ]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert (done.returncode, limit in done.stderr) == (status, status == 1)


@pytest.mark.parametrize("limit", MODELS)
@pytest.mark.parametrize("value", [-1, 2**62])
def test_a_limit_has_a_range(limit, value, morse_model):
    with pytest.raises(rondel.Error, match=f"expected {limit} from"):
        rondel.Model.load(morse_model, rondel.Limits(**{limit: value}))


@pytest.mark.parametrize(
    "how", ["initializer", "external", "ConstantOfShape", "Range", "Resize", "DFT"]
)
def test_a_few_bytes_cannot_ask_for_a_terabyte(how, tmp_path):
    count, net = 2**38, Net()
    if how in ["initializer", "external"]:
        tensor = TensorProto(
            name="w",
            data_type=TensorProto.FLOAT,
            dims=[count],
            data_location=int(how == "external"),
        )
        net.initializers.append(tensor)
        y = net.op("Neg", "w")
    else:
        operands = {
            "ConstantOfShape": [ints(count)],
            "Range": np.float32([0, count, 1]),
            "Resize": [np.float32([1]), None, None, ints(count)],
            "DFT": [np.ones((1, 1, 1), np.float32), np.int64(count)],
        }
        y = net.op(how, *operands[how])
    (tmp_path / "model.onnx").write_bytes(net.model(y).SerializeToString())
    with pytest.raises(rondel.Error, match="max_tensor_bytes"):
        rondel.Session(tmp_path / "model.onnx").run(None, {})


def test_weights_that_share_their_external_bytes_each_count(tmp_path):
    (tmp_path / "data").write_bytes(bytes(4000))
    net = Net()
    for name in "abc":
        net.initializers.append(TensorProto(name=name, data_type=1, dims=[1000], data_location=1))
        net.initializers[-1].external_data.add(key="location", value="data")
    (tmp_path / "model.onnx").write_bytes(net.model(net.op("Sum", *"abc")).SerializeToString())
    with pytest.raises(rondel.Error, match="'c': the weights take 12000 bytes"):
        rondel.Model.load(tmp_path / "model.onnx", rondel.Limits(max_memory_bytes=10_000))


def test_constants_that_double_are_stopped_at_load():
    net = Net()
    x = net.operand(np.float32([1]))
    for _ in range(30):
        x = net.op("Concat", x, x, axis=0)
    with pytest.raises(rondel.Error, match="max_memory_bytes"):
        rondel.Session(
            net.model(x).SerializeToString(), limits=rondel.Limits(max_memory_bytes=10**6)
        ).run(None, {})
