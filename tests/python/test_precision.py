"""Narrow weights: close to float32, only when asked, and the same bits on any threads."""

import json

import numpy as np
import pytest

import rondel
from onnx_models import INSTRUCTION_SETS, SCHEDULES, Net
from test_real_models import MODELS, STREAMING, run_by_name

# As a share of the output's largest value, or of 1 if that is larger.
TOLERANCES = {"f16": 5e-3, "bf16": 3e-2, "int8": 5e-2}
# In int8 the instruction sets round differently. The scalar kernels round as those for VNNI do.
ROUNDINGS = [("f16", ""), ("bf16", ""), *(("int8", isa) for isa in INSTRUCTION_SETS)]


def error(got, wanted):
    return np.abs(got - wanted).max() / max(1, np.abs(wanted).max())


def run(net, output, **options):
    return rondel.Session(net.model(output).SerializeToString(), **options).run(None, net.feeds)[0]


def layer(kind, batch, **attributes):
    net, units, rows = Net(), 140, 140 * {"LSTM": 4, "GRU": 3, "RNN": 1}[kind]
    weights = [net.random(2, rows, n, scale=0.05) for n in (123, units)]
    lengths = np.array(net.between(1, 9, batch), np.int32)
    operands = net.x(9, batch, 123), *weights, net.random(2, 2 * rows, scale=0.1), lengths
    return net, net.op(kind, *operands, hidden_size=units, direction="bidirectional", **attributes)


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize(
    ("kind", "batch", "attributes"),
    [
        ("LSTM", 1, {}),
        ("GRU", 5, {}),
        ("GRU", 2, {"linear_before_reset": 1}),
        ("RNN", 26, {"clip": 3.0}),
    ],
)
def test_a_layer_is_close_and_its_bits_do_not_depend_on_threads(
    kind, batch, attributes, precision, isa, monkeypatch
):
    monkeypatch.setenv("RONDEL_ISA", isa)
    net, y = layer(kind, batch, **attributes)
    first, *others = (run(net, y, precision=precision, strategy=s, threads=t) for s, t in SCHEDULES)
    assert 1e-6 < error(first, run(net, y)) < TOLERANCES[precision]
    assert all(other.tobytes() == first.tobytes() for other in others)


@pytest.mark.parametrize("precision", TOLERANCES)
def test_small_or_fed_weights_stay_float(precision):
    net = Net()
    small = net.op("MatMul", net.x(3, 127), net.random(127, 128))
    y = net.op("MatMul", small, net.x(128, 128))
    np.testing.assert_array_equal(run(net, y, precision=precision), run(net, y))


@pytest.mark.parametrize("scale", [1e-30, 1e-7, 1e6, 1e30, np.inf, np.nan])
@pytest.mark.parametrize("precision", TOLERANCES)
def test_weights_of_any_size_keep_their_meaning(precision, scale):
    net = Net()
    y = net.op("MatMul", net.x(3, 128), net.random(128, 128, scale=scale))
    got, wanted = run(net, y, precision=precision), run(net, y)
    bound = TOLERANCES[precision] * np.abs(wanted).max() if np.isfinite(scale) else 0
    np.testing.assert_allclose(got, wanted, rtol=0, atol=bound)


def test_a_sparse_matrix_does_not_drown_small_inputs_in_int8():
    net = Net()
    x = np.logspace(-3, 3, 128, dtype=np.float32)[None]
    y = net.op("MatMul", net.feed(x), np.eye(128, dtype=np.float32))
    np.testing.assert_array_equal(run(net, y, precision="int8"), x)


def test_a_filter_bank_is_not_narrowed_to_int8():
    net = Net()
    y = net.op("Conv", net.x(1, 1, 512), net.random(128, 1, 256), strides=[128])
    np.testing.assert_array_equal(run(net, y, precision="int8"), run(net, y, precision="f16"))


@pytest.mark.parametrize("precision", TOLERANCES)
def test_nan_reaches_only_its_own_row(precision):
    net = Net()
    x = net.random(3, 128)
    x[1, 77] = np.nan
    y = net.op("MatMul", net.feed(x), net.random(128, 128))
    assert np.isnan(run(net, y, precision=precision)).sum(axis=1).tolist() == [0, 128, 0]


def test_an_unknown_precision_lists_the_choices(morse_model):
    with pytest.raises(rondel.Error, match="'fp32', 'f16', 'bf16', 'int8', got 'fp8'"):
        rondel.Session(morse_model, precision="fp8")


@pytest.mark.parametrize(("precision", "isa"), ROUNDINGS)
@pytest.mark.parametrize("name", MODELS)
def test_real_models_stay_within_the_tolerance(shared_models, name, precision, isa, monkeypatch):
    monkeypatch.setenv("RONDEL_ISA", isa)
    got = run_by_name(shared_models / name, precision=precision)
    for output, wanted in np.load(shared_models / name / "expected.npz").items():
        assert error(got[output], wanted) < TOLERANCES[precision], output


@pytest.mark.parametrize(("precision", "isa"), ROUNDINGS)
@pytest.mark.parametrize("name", STREAMING)
def test_the_error_does_not_build_up_in_a_stream(shared_models, name, precision, isa, monkeypatch):
    monkeypatch.setenv("RONDEL_ISA", isa)
    folder = shared_models / name
    stored = np.load(folder / "stream.npz")
    session = rondel.Session(folder / "model.onnx", precision=precision)
    stream = session.stream(states=json.loads((folder / "model.json").read_text())["states"])
    got = stream.push_many({key[3:]: stored[key] for key in stored if key.startswith("in:")})
    for output, value in got.items():
        assert error(value, stored[f"out:{output}"]) < TOLERANCES[precision], output
