"""The plugin execution provider, inside the real ONNX Runtime."""

import json
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto

import rondel
from conftest import ROOT, SHARED_MODELS
from onnx_models import SANITIZED, Net, assert_close, ints

RONDEL, CPU = "RondelExecutionProvider", "CPUExecutionProvider"


@pytest.fixture(scope="module", autouse=True)
def plugin():
    try:
        path = rondel.provider_path()
    except rondel.Error:
        pytest.skip("this build has no provider")
    if all(device.ep_name != RONDEL for device in onnxruntime.get_ep_devices()):
        onnxruntime.register_execution_provider_library("rondel", path)
    return path


@pytest.fixture
def run_divided(tmp_path):
    """Gives the outputs, how many parts rondel ran, and the operators that ONNX Runtime ran."""

    def run(model, feeds):
        options = onnxruntime.SessionOptions()
        options.enable_profiling = True
        options.profile_file_prefix = str(tmp_path / "profile")
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(model, options, [RONDEL, CPU], enable_fallback=False)
        outputs = session.run(None, feeds)
        events = json.loads(Path(session.end_profiling()).read_text())
        nodes = [event["args"] for event in events if "provider" in event.get("args", {})]
        left = Counter(node["op_name"] for node in nodes if node["provider"] == CPU)
        return outputs, len(nodes) - left.total(), left

    return run


@pytest.fixture
def check(run_divided, capfd):
    def check(net, *names):
        outputs, parts, left = run_divided(net.model(*names).SerializeToString(), net.feeds)
        for got, wanted in zip(outputs, net.oracle(*names), strict=True):
            assert_close(got, wanted)
        assert "back to ONNX Runtime" not in capfd.readouterr().err
        return parts, left

    return check


def layer(net, x, kind="LSTM", width=4):
    rows = {"LSTM": 4, "GRU": 3, "RNN": 1}[kind] * width
    weights = [net.random(1, rows, width, scale=0.5) for _ in range(2)]
    return net.op("Squeeze", net.op(kind, x, *weights, hidden_size=width), ints(1))


def lacking(net, x):
    """An operator of ONNX Runtime's own, which keeps the shape."""
    return net.op("Trilu", x, domain="com.microsoft")


class ContribNet(Net):
    def model(self, *outputs, **keywords):
        model = super().model(*outputs, **keywords)
        model.opset_import.add(domain="com.microsoft", version=1)
        return model


@pytest.mark.parametrize("kind", ["LSTM", "GRU", "RNN"])
def test_a_model_is_taken_whole(check, kind):
    net = Net()
    assert check(net, net.op("Softmax", layer(net, net.x(5, 2, 4), kind))) == (1, {})


def test_a_model_without_a_recurrence_is_left_alone(check):
    net = Net()
    assert check(net, net.op("Tanh", net.x(3, 4))) == (0, {"Tanh": 1})


def test_a_cell_that_is_written_out_is_taken(check):
    net = Net()
    x, state = (net.parameter(shape=[1, 4]) for _ in range(2))
    net.feeds = {x: net.random(1, 4), state: net.random(1, 4)}
    new_state = net.op("Tanh", net.op("Add", x, net.op("MatMul", state, net.random(4, 4))))
    assert check(net, net.op("Neg", new_state), new_state) == (1, {})


def test_no_claim_surrounds_an_operator_that_rondel_lacks(check):
    net = ContribNet()
    first = layer(net, net.x(5, 2, 4))
    second = layer(net, net.op("Add", first, lacking(net, first)), "GRU")
    assert check(net, second, first) == (2, {"Trilu": 1})


@pytest.mark.parametrize("seed", range(25))
def test_random_mixtures_agree_with_onnx_runtime(check, seed):
    net = ContribNet(seed)
    values = [net.x(3, 1, 4), net.x(3, 1, 4)]
    for _ in range(10):
        a, b, kind = net.pick(*values), net.pick(*values), net.between(0, 3)
        if kind < 2:
            values.append(lacking(net, a) if kind else layer(net, a, net.pick("LSTM", "GRU")))
        else:
            values.append(net.op(net.pick("Add", "Mul"), a, b))
    _, left = check(net, *values[-4:])
    assert not left.keys() & {"LSTM", "GRU"}


@pytest.mark.parametrize("is_mixed", [False, True])
def test_a_branch_is_taken_with_its_owner_or_else_in_part(check, is_mixed):
    net = ContribNet()
    x = net.x(5, 2, 4)
    taken, other = Net(outer=net), Net(outer=net)
    y = layer(taken, lacking(taken, x) if is_mixed else x)
    branches = {"then_branch": taken.graph(y), "else_branch": other.graph(other.op("Neg", x))}
    division = check(net, net.op("If", net.feed(True), **branches))
    assert division == ((1, {"If": 1, "Trilu": 1}) if is_mixed else (1, {}))


def test_a_loop_keeps_the_values_that_it_captures(check):
    net = Net()
    step, weights = net.x(1, 4), net.operand(net.random(4, 4))
    body = Net(outer=net)
    _, go_on, state = body.parameter(np.int64, []), body.parameter(bool, []), body.parameter()
    new_state = body.op("Tanh", body.op("Add", body.op("MatMul", state, weights), step))
    graph = body.graph(body.op("Identity", go_on), new_state)
    last = net.op("Loop", net.feed(np.int64(6)), np.array(True), net.x(1, 4), body=graph)
    assert check(net, last) == (1, {})


def test_a_loop_that_collects_a_sequence_is_taken_whole(run_divided):
    path = ROOT / "tests" / "exported" / "script_cell_loop.onnx"
    arrays, inputs = np.load(path.with_suffix(".npz")), rondel.Model.load(path).get_inputs()
    fed, wanted = ([arrays[n] for n in arrays if n.startswith(k)] for k in ("0.in.", "0.out."))
    outputs, *division = run_divided(path, {i.name: a for i, a in zip(inputs, fed, strict=True)})
    assert_close(outputs[0], wanted[0])
    assert division == [1, {}]


def test_a_seeded_model_draws_what_it_did_without_rondel(check):
    net = Net()
    x = net.x(5, 2, 4)
    noisy = net.op("Add", x, net.op("RandomNormalLike", x, seed=3.0))
    assert check(net, layer(net, noisy)) == (1, {"RandomNormalLike": 1})


def test_strings_and_sequences_stay_outside_a_part(run_divided):
    net = Net()
    numbers = net.op("Cast", net.feed(np.full((5, 2, 4), "0.5", object)), to=TensorProto.FLOAT)
    steps = net.op("SplitToSequence", layer(net, numbers))
    model = net.model(steps, dtypes=[]).SerializeToString()
    [got], *division = run_divided(model, net.feeds)
    assert_close(np.stack(got), np.stack(net.oracle(steps)[0]))
    assert division == [1, {"Cast": 1, "SplitToSequence": 1}]


def test_wide_convolutions_stay_with_onnx_runtime(check):
    net = Net()
    image = net.op("Conv", net.x(1, 64, 3, 7), net.random(64, 64, 3, 3, scale=0.02))
    columns = net.op("Reshape", net.op("Relu", image), ints(-1, 1, 4))
    parts, left = check(net, layer(net, columns))
    assert parts == 1
    assert any("Conv" in name for name in left)
    assert "LSTM" not in left


def test_an_initializer_can_still_be_overridden(run_divided):
    net = Net()
    gain = net.operand(np.float32([2]))
    model = net.model(net.op("Mul", layer(net, net.x(5, 2, 4)), gain))
    model.graph.input.add(name=gain).type.tensor_type.elem_type = TensorProto.FLOAT
    [usual], parts, _ = run_divided(model.SerializeToString(), net.feeds)
    [negated], _, _ = run_divided(model.SerializeToString(), net.feeds | {gain: np.float32([-2])})
    assert parts == 1
    assert_close(negated, -usual)


def test_a_refusal_during_a_run_goes_back_to_onnx_runtime(capfd):
    net = Net()
    # The rank is above rondel's limit, which shows only when the shape is fed.
    y = net.op("Reshape", layer(net, net.x(5, 2, 4)), net.feed(ints(*[1] * 17, -1)))
    model = net.model(y).SerializeToString()
    session = onnxruntime.InferenceSession(model, providers=[RONDEL, CPU], enable_fallback=False)
    for _ in range(2):
        assert_close(session.run(None, net.feeds)[0], net.oracle(y)[0])
    assert capfd.readouterr().err.count("back to ONNX Runtime") == 1


def test_threads_share_a_session_and_a_bad_call_does_not_spoil_it(capfd):
    net = Net()
    y = layer(net, net.x(5, 2, 4))
    model = net.model(y).SerializeToString()
    session = onnxruntime.InferenceSession(model, providers=[RONDEL, CPU], enable_fallback=False)
    with pytest.raises(Exception, match="W must have shape"):
        session.run(None, {name: net.random(5, 2, 3) for name in net.feeds})
    with ThreadPoolExecutor(4) as pool:
        for [got] in pool.map(lambda _: session.run(None, net.feeds), range(16)):
            assert_close(got, net.oracle(y)[0])
    assert "back to ONNX Runtime" not in capfd.readouterr().err


def test_the_option_for_threads_is_checked(morse_model):
    def open_with(threads):
        providers = [(RONDEL, {"threads": threads}), CPU]
        return onnxruntime.InferenceSession(morse_model, providers=providers, enable_fallback=False)

    assert open_with("3").get_providers()[0] == RONDEL
    with pytest.raises(Exception, match="expected 0 to 64, got 'many'"):
        open_with("many")


@pytest.mark.heavy
@pytest.mark.parametrize(
    "name", sorted(path.parent.name for path in SHARED_MODELS.glob("*/model.onnx")) or ["none"]
)
def test_the_public_models_give_their_expected_outputs(shared_models, name, run_divided, capfd):
    folder = shared_models / name
    outputs, parts, left = run_divided(folder / "model.onnx", dict(np.load(folder / "inputs.npz")))
    tolerance = json.loads((folder / "model.json").read_text()).get("tolerance", 1e-4)
    names = [info.name for info in rondel.Model.load(folder / "model.onnx").get_outputs()]
    for output, wanted in np.load(folder / "expected.npz").items():
        got = outputs[names.index(output)]
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        assert np.abs(got - wanted).max() <= tolerance * np.abs(wanted).max(), output
    assert parts > 0
    assert not left.keys() & {"LSTM", "GRU"}
    assert "back to ONNX Runtime" not in capfd.readouterr().err


@pytest.mark.skipif(SANITIZED, reason="a sanitized library needs sanitized programs")
def test_a_cpp_program_uses_it(plugin, morse_model, tmp_path):
    headers = ROOT / "build/onnxruntime/include/onnxruntime/core/session"
    if not headers.is_dir():
        pytest.skip("scripts/setup has not installed ONNX Runtime's headers")
    [library] = (Path(onnxruntime.__file__).parent / "capi").glob("libonnxruntime.so.*")
    (tmp_path / "libonnxruntime.so.1").symlink_to(library)
    source, program = ROOT / "examples" / "with_onnxruntime" / "morse.cpp", tmp_path / "morse"
    flags = ["-std=c++17", "-isystem", headers, f"-Wl,-rpath,{tmp_path}"]
    subprocess.run(["c++", *flags, source, library, "-o", program], check=True)
    printed = subprocess.check_output([program, morse_model, plugin], text=True)
    assert printed == "7600 values agree\n"
