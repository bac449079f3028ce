"""Calibration narrows what an error allows, and its choice travels in the file."""

import json
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest

import rondel
from onnx_models import INSTRUCTION_SETS, SCHEDULES, Net, open_session


def error(got, wanted):
    pairs = zip(got, wanted, strict=True)
    return max(np.abs(a - b).max() / max(1, np.abs(b).max()) for a, b in pairs)


def precisions(model):
    chosen = {
        n.name: (n.annotation.precision, n.annotation.recurrent_precision) for n in model.nodes()
    }
    return {name: pair for name, pair in chosen.items() if any(pair)}


def calibrate(model, samples, max_error):
    return rondel.calibrate(model, samples, max_error, threads=1, verbose=False)


def tagger(kind="LSTM"):
    """A layer and a product, each large enough to be narrowed."""
    net, rows = Net(), 256 * {"LSTM": 4, "GRU": 3}[kind]
    weights = [net.random(1, rows, n, scale=0.04) for n in (131, 256)]
    h = net.op(kind, net.x(20, 2, 131), *weights, hidden_size=256, name="layer")
    return net, net.op("MatMul", h, net.random(256, 70, scale=0.1), name="head")


def as_bytes(net, *outputs, **types):
    return net.model(*outputs, **types).SerializeToString()


@pytest.mark.parametrize(
    ("max_error", "chosen"), [(0, None), (1e-7, None), (0.01, "int16"), (0.5, "int8")]
)
def test_the_error_decides_the_precision_and_holds_on_other_inputs(max_error, chosen):
    net, y = tagger()
    model = calibrate(as_bytes(net, y), [net.feeds], max_error)
    assert precisions(model) == (
        {"layer": (chosen, chosen), "head": (chosen, "")} if chosen else {}
    )
    narrow, wide = rondel.Session(model), rondel.Session(as_bytes(net, y))
    for steps in 1, 7, 90:
        feeds = dict.fromkeys(net.feeds, net.random(steps, 3, 131))
        assert error(narrow.run(None, feeds), wide.run(None, feeds)) <= max_error
    assert precisions(calibrate(model, [net.feeds], 0)) == {}


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
@pytest.mark.parametrize("field", ["precision", "recurrent_precision"])
def test_int16_is_close_and_its_bits_do_not_depend_on_threads(field, isa):
    net, y = tagger("GRU")
    model = rondel.Model.load(as_bytes(net, y))
    model.annotate("layer", rondel.Annotation(**{field: "int16"}))
    first, *others = (open_session(model, isa, *s).run(None, net.feeds) for s in SCHEDULES)
    assert 1e-6 < error(first, net.run(y)) < 1e-3
    assert all(other[0].tobytes() == first[0].tobytes() for other in others)


def test_the_choice_is_saved_and_other_runtimes_pass_over_it(tmp_path):
    net, y = tagger()
    original = net.model(y)
    onnx.helper.set_model_props(original, {"author": "someone"})
    session = rondel.Session(calibrate(original.SerializeToString(), [net.feeds], 0.5))
    session.save(tmp_path / "narrow.onnx")
    saved = onnx.load(tmp_path / "narrow.onnx")
    assert saved.graph == original.graph
    assert {entry.key: entry.value for entry in saved.metadata_props} == {
        "author": "someone",
        "rondel.calibrated_error": "0.5",
        "rondel.precision:head": "int8",
        "rondel.precision:layer": "int8",
        "rondel.recurrent_precision:layer": "int8",
    }
    again = rondel.Session(tmp_path / "narrow.onnx").run(None, net.feeds)
    np.testing.assert_array_equal(again, session.run(None, net.feeds))
    assert error(again, net.run(y)) > 1e-4
    theirs = onnxruntime.InferenceSession(tmp_path / "narrow.onnx").run(None, net.feeds)
    assert error(theirs, net.run(y)) < 1e-5

    model = rondel.Model.load(tmp_path / "narrow.onnx")
    for name in "layer", "head":
        model.annotate(name, rondel.Annotation())
    assert rondel.Session(model).to_onnx() == original.SerializeToString()


def test_a_stored_precision_that_cannot_apply_is_refused():
    net, y = tagger()
    model = net.model(y)
    for key, value, cause in [
        ("rondel.precision:head", "int3", "expected a precision of .* got 'int3'"),
        ("rondel.recurrent_precision:head", "int8", "no recurrent weights"),
    ]:
        onnx.helper.set_model_props(model, {key: value})
        with pytest.raises(rondel.Error, match=f"node 'head'.*{cause}"):
            rondel.Session(model.SerializeToString())


def test_what_no_sample_can_bound_stays_in_float32(capsys):
    net, y = tagger()
    labels = as_bytes(net, net.op("ArgMax", y, axis=-1), dtypes=[np.int64])
    assert precisions(rondel.calibrate(labels, [net.feeds], 0.5)) == {}
    assert "'head': it leads to a discrete choice" in capsys.readouterr().err

    net = Net()
    x, branches = net.x(30, 256), {}
    for side in "then_branch", "else_branch":
        inner = Net(outer=net)
        branches[side] = inner.graph(inner.op("MatMul", x, net.random(256, 256), name=side))
    y = net.op("If", net.feed(True), **branches)
    model = calibrate(as_bytes(net, y), [net.feeds], 0.5)
    assert model.metadata().properties == {
        "rondel.calibrated_error": "0.5",
        "rondel.precision:then_branch": "int8",
    }


@pytest.mark.parametrize("form", ["calls", "frames", "stacked", "recorded"])
def test_an_error_that_builds_up_in_a_stream_is_found(form):
    net = Net()
    x, total = net.parameter(shape=[1, 256]), net.parameter(shape=[1, 256])
    net.inputs[-1].name = total = "state_in"
    step = net.op("MatMul", x, net.random(256, 256, scale=1e-4), name="step")
    y = net.op("Add", total, step)
    net.nodes.append(onnx.helper.make_node("Identity", [y], ["state_out"]))
    model = net.model(net.op("Neg", y), "state_out")
    shape = onnx.helper.make_tensor_value_info("state_out", onnx.TensorProto.FLOAT, [1, 256])
    model.graph.output[1].CopyFrom(shape)
    frame = net.random(1, 256)
    samples = {
        "calls": [{x: frame, total: np.zeros_like(frame)}],
        "frames": [{x: frame}] * 3,
        "stacked": [{x: np.stack([frame] * 40)}],
        "recorded": [{f"in:{x}": np.stack([frame] * 40), "out:y": frame}],
    }[form]
    # In int8 one call is off by about 5e-5, and 32 calls by 32 times that.
    narrowed = calibrate(model.SerializeToString(), samples, 4e-3)
    assert precisions(narrowed).get("step") in [("int16", ""), None]


def test_bad_arguments_name_their_cause():
    net, y = tagger()
    for samples, max_error, cause in [
        ([], 0.01, "at least one sample"),
        (net.feeds, 0.01, "a list of feeds"),
        ([net.feeds, {}], 0.01, "sample 2"),
        ([net.feeds], -1, "max_error"),
        ([net.feeds], np.nan, "max_error"),
    ]:
        with pytest.raises(rondel.Error, match=cause):
            calibrate(as_bytes(net, y), samples, max_error)


def test_the_command(tmp_path):
    net, y = tagger()
    (tmp_path / "model.onnx").write_bytes(as_bytes(net, y))
    for name in "a.npz", "b.npz":
        np.savez(tmp_path / name, **dict.fromkeys(net.feeds, net.random(9, 1, 131)))
    words = [
        "rondel",
        "calibrate",
        "model.onnx",
        "--inputs",
        "a.npz",
        "b.npz",
        "--max-error",
        "0.5",
    ]

    def run(output):
        return subprocess.run(
            [*words, "--output", output], cwd=tmp_path, capture_output=True, text=True, check=False
        )

    done = run("narrow.onnx")
    assert done.returncode == 0, done.stderr
    assert "Calibrating: 8 of 8" in done.stderr
    assert "int8       'layer', recurrent" in done.stdout
    assert precisions(rondel.Model.load(tmp_path / "narrow.onnx"))["head"] == ("int8", "")
    assert [run(taken).returncode for taken in ("model.onnx", "b.npz")] == [1, 1]


@pytest.mark.parametrize("name", ["beatnet", "dfn3_erb_dec", "dtln_1", "nnsplit_en", "silero_vad"])
def test_public_models_keep_the_error_on_inputs_that_were_not_seen(shared_models, name):
    folder = shared_models / name
    about = json.loads((folder / "model.json").read_text())
    feeds = dict(np.load(folder / "inputs.npz"))
    axes = about.get("time_axes", {})
    start = {key: np.take(feeds[key], range(24), axis) for key, axis in axes.items()}
    model = calibrate(folder / "model.onnx", [feeds | start], 0.01)

    def outputs(source):
        session = rondel.Session(source)
        if not about["states"]:
            return session.run(None, feeds)
        stored = np.load(folder / "stream.npz")
        frames = {key[3:]: stored[key] for key in stored if key.startswith("in:")}
        return session.stream(states=about["states"]).push_many(frames).values()

    assert error(outputs(model), outputs(folder / "model.onnx")) <= 0.01


def test_a_calibration_goes_with_its_weights_and_its_file():
    net, y = tagger()
    session = rondel.Session(calibrate(as_bytes(net, y), [net.feeds], 0.5))
    assert session.fingerprint == rondel.Session(session.to_onnx()).fingerprint
    plain = rondel.Session(as_bytes(net, y))
    doubled = {name: 2 * weight for name, weight in plain.get_weights().items()}
    for own in (session, plain):
        own.set_weights(doubled)
    assert error(session.run(None, net.feeds), plain.run(None, net.feeds)) == 0
    assert rondel.Session(session.to_onnx()).metadata().properties == {}
