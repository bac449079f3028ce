"""Replacing a session's weights, and saving them."""

import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import rondel
from onnx_models import Net, assert_close, ints

SIGNAL = {"signal": np.random.default_rng(0).random((12, 1, 1), np.float32)}


def halved(session):
    return {name: weight / 2 for name, weight in session.get_weights().items()}


def varied_model():
    """With a weight that is folded, one in a body, one that is an input, and one in float_data."""
    net = Net()
    body = Net(outer=net)
    step = body.op("Add", body.op("Mul", body.parameter(), net.random(4)), body.parameter())
    folded = net.op(
        "Concat", *net.op("Split", net.random(4, 4), ints(1, 3), outputs=2)[::-1], axis=0
    )
    optional = net.parameter(shape=[4])
    net.initializers.append(numpy_helper.from_array(net.random(4), optional))
    net.initializers.append(helper.make_tensor("typed", onnx.TensorProto.FLOAT, [4], [1, 2, 3, 4]))
    x = net.op("Mul", net.op("MatMul", net.x(5, 4), folded), "typed")
    model = net.model(net.op("Scan", optional, x, body=body.graph(step), num_scan_inputs=1))
    model.doc_string = "It stays."
    return model, net.feeds


@pytest.mark.parametrize("is_external", [False, True])
def test_a_saved_file_has_the_new_weights_and_all_else_as_it_was(tmp_path, is_external):
    model, feeds = varied_model()
    original = model.SerializeToString()
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=is_external, size_threshold=0)
    session = rondel.Session(tmp_path / "m.onnx")
    for file in tmp_path.iterdir():
        file.unlink()
    assert session.to_onnx() == original

    (before,), weights = session.run(None, feeds), halved(session)
    assert len(weights) == 4
    session.set_weights(weights)
    session.save(tmp_path / "new.onnx")
    (after,) = session.run(None, feeds)
    assert np.abs(after - before).max() > 0.1
    assert_close(after, onnxruntime.InferenceSession(tmp_path / "new.onnx").run(None, feeds)[0])
    loaded = rondel.Session(tmp_path / "new.onnx")
    assert all((loaded.get_weights()[name] == value).all() for name, value in weights.items())
    assert [file.name for file in tmp_path.iterdir()] == ["new.onnx"]


def test_the_public_models_are_saved_as_they_came(shared_models):
    for path in shared_models.glob("*/model.onnx"):
        assert onnx.load_from_string(rondel.Session(path).to_onnx()) == onnx.load(path), path


def test_large_tensors_are_saved_as_they_were_stored():
    net = Net()
    typed = helper.make_tensor("typed", onnx.TensorProto.FLOAT, [300], net.random(300))
    net.initializers.append(typed)
    constants = [
        net.op("Constant", value=t) for t in (typed, numpy_helper.from_array(net.random(300)))
    ]
    model = net.model(net.op("Sum", "typed", net.random(300), *constants)).SerializeToString()
    assert rondel.Session(model).to_onnx() == model


def test_a_built_cell_can_be_trained():
    graph = rondel.GraphBuilder()
    net = graph.step_net()
    total = net.state(graph.input("start"))
    net.update(
        total,
        net.op(
            "Add", net.op("Mul", net.link(total), np.float32([2])), net.sequence(graph.input("x"))
        ),
    )
    graph.output("y", net.final_value(total))
    session = rondel.Session(graph.build())
    feeds, before = (
        {"start": np.float32([1]), "x": np.float32([[0], [0], [0]])},
        session.fingerprint,
    )
    ((name, gradient),) = session.gradients(feeds, {"y": [1]}).items()
    assert gradient == 12  # Of w³ at 2.
    session.set_weights({name: [3]})
    assert session.run(None, feeds)[0] == 27
    assert session.fingerprint != before


def test_functions_are_saved_as_functions():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21, "own": 1]>
        g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = own.Scale(x, w) }
        <domain: "own", opset_import: ["": 21]> Scale (a, b) => (c) { c = Mul(a, b) }
    """)
    session = rondel.Session(model.SerializeToString())
    session.set_weights({"w": [3, 4]})
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.float32([3, 4]), "w"))
    assert session.to_onnx() == model.SerializeToString()


def test_gradients_follow_the_weights_that_they_are_not_for(morse_model):
    session = rondel.Session(morse_model)
    given = {"probabilities": np.float32(np.arange(12 * 38) % 3).reshape(12, 1, 38)}
    wrt = ["signal", "0.head.bias"]
    before = session.gradients(SIGNAL, given, wrt)
    for changed in [{"0.head.bias": np.zeros(38, np.float32)}, halved(session)]:
        session.set_weights(changed)
        after = session.gradients(SIGNAL, given, wrt)
        fresh = rondel.Session(session.to_onnx()).gradients(SIGNAL, given, wrt)
        assert all((after[n] == fresh[n]).all() and (after[n] != before[n]).any() for n in wrt)
        before = after


def test_streams_snapshots_and_pickles_know_their_weights(morse_model):
    session = rondel.Session(morse_model)
    stream, (old,), fingerprint = session.stream(), session.run(None, SIGNAL), session.fingerprint
    weights = halved(session)
    session.set_weights(weights)
    for weight in [*weights.values(), *session.get_weights().values()]:
        weight[...] = np.nan
    assert_close(stream.push(SIGNAL)["probabilities"], old)
    with pytest.raises(rondel.Error, match="model"):
        session.stream().restore(stream.snapshot())

    stream, copy = session.stream(), pickle.loads(pickle.dumps(session))
    assert fingerprint != session.fingerprint == copy.fingerprint
    assert_close(stream.push(SIGNAL)["probabilities"], copy.run(None, SIGNAL)[0])
    resumed = copy.stream()
    resumed.restore(stream.snapshot())
    assert_close(resumed.push(SIGNAL)["probabilities"], stream.push(SIGNAL)["probabilities"])


def test_a_stream_takes_the_present_weights_when_it_is_reset(morse_model):
    session = rondel.Session(morse_model)
    first, second = session.stream(), session.stream(time_axes={"signal": 0})
    copy, (old,) = first.copy(), session.run(None, SIGNAL)
    session.set_weights(halved(session))
    (new,) = session.run(None, SIGNAL)
    second.reset()

    # Streams with old and new weights still go in one call, in which all advance or none does.
    with pytest.raises(rondel.Error, match="is missing"):
        rondel.push_streams([first, second], [SIGNAL, {}])
    with pytest.raises(rondel.Error, match="is missing"):
        rondel.push_streams([first, second], [{}, SIGNAL])
    for half in (slice(6), slice(6, None)):
        got = rondel.push_streams([first, second], [{"signal": SIGNAL["signal"][half]}] * 2)
        assert_close(got[0]["probabilities"], old[half])
        assert_close(got[1]["probabilities"], new[half])

    for stream in (first, copy):
        stream.reset()
        assert_close(stream.push(SIGNAL)["probabilities"], new)
        session.stream().restore(stream.snapshot())


def test_a_call_sees_one_whole_set_of_weights(morse_model):
    session = rondel.Session(morse_model)
    given = {"probabilities": np.float32(np.arange(12 * 38) % 3).reshape(12, 1, 38)}
    calls = [
        lambda: session.run(None, SIGNAL)[0].tobytes(),
        lambda: session.gradients(SIGNAL, given)["0.head.bias"].tobytes(),
    ]
    sets, allowed = [session.get_weights(), halved(session)], set()
    for weights in sets:
        session.set_weights(weights)
        allowed |= {call() for call in calls}
    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(call) for call in calls * 20]
        for turn, future in enumerate(futures):
            session.set_weights(sets[turn % 2])
            assert future.result() in allowed


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"signal": np.zeros(38, np.float32)}, "expected a weight among '0.head.bias', .*'signal'"),
        (
            {"onnx::MatMul_407": np.zeros(3, np.float32)},
            r"expected float32 \[64, 38\], got float32 \[3\]",
        ),
        ({"onnx::MatMul_407": np.zeros((64, 38))}, "got float64"),
    ],
)
def test_a_bad_weight_changes_nothing(morse_model, bad, cause):
    session = rondel.Session(morse_model)
    with pytest.raises(rondel.Error, match=cause):
        session.set_weights({"0.head.bias": np.zeros(38, np.float32)} | bad)
    assert session.to_onnx() == morse_model.read_bytes()


def test_what_cannot_be_saved_is_refused(morse_model, tmp_path):
    with pytest.raises(rondel.Error, match=r"cannot write .*: No such file"):
        rondel.Session(morse_model).save(tmp_path / "absent" / "m.onnx")
    with pytest.raises(rondel.Error, match=r"cannot write .*: Is a directory"):
        rondel.Session(morse_model).save(tmp_path)
    model = rondel.Model.load(morse_model)
    with pytest.raises(rondel.Error, match="loaded from one ONNX file"):
        rondel.Session(rondel.compose(model, model, {}, "second/")).to_onnx()


@pytest.mark.heavy
def test_the_example_fine_tunes_the_demo(root, tmp_path):
    script = root / "examples" / "demo" / "fine_tune.py"
    command = [sys.executable, script, tmp_path / "tuned.onnx", "--updates", "60"]
    printed = subprocess.check_output(command, text=True)
    before, after = map(float, re.findall(r"loss ([\d.]+)", printed))
    assert after < before / 4
    assert float(printed.split("differs by")[1]) < 1e-4


def test_saving_over_a_private_file_keeps_it_private(morse_model, tmp_path):
    path = tmp_path / "model.onnx"
    path.touch(0o600)
    rondel.Session(morse_model).save(path)
    assert (path.stat().st_mode & 0o777, path.read_bytes()) == (0o600, morse_model.read_bytes())
