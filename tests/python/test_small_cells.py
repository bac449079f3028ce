"""Small cells have a kernel of their own, also when a file spells them out as a Scan."""

import subprocess

import numpy as np
import onnx
import pytest

import rondel
from onnx_models import Net


def audio_model(net, family, units, features, outputs):
    """A layer and its output layer, with the states as inputs and outputs."""
    rows = {"RNN": 1, "GRU": 3, "LSTM": 4}[family] * units
    x = net.parameter(shape=["steps", 1, features])
    states = [net.parameter(shape=[1, 1, units]) for _ in range(2 if family == "LSTM" else 1)]
    weights = [net.random(1, rows, n, scale=n**-0.5) for n in (features, units)]
    extra = {"linear_before_reset": 1} if family == "GRU" else {}
    y, *finals = net.op(
        family,
        x,
        *weights,
        net.random(1, 2 * rows, scale=0.3),
        None,
        *states,
        hidden_size=units,
        outputs=1 + len(states),
        **extra,
    )
    y = net.op("Add", net.op("MatMul", y, net.random(units, outputs)), net.random(outputs))
    net.feeds = {x: net.random(37, 1, features)} | {s: net.random(1, 1, units) for s in states}
    return x, y, dict(zip(states, finals, strict=True))


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("family", ["RNN", "GRU", "LSTM"])
@pytest.mark.parametrize("units", [1, 2, 5, 8, 9, 16, 20, 24, 32, 39, 48])
def test_every_way_to_run_a_small_cell_gives_the_same_bits(family, units):
    net = Net(units)
    x, y, states = audio_model(net, family, units, net.pick(1, 2, 7, 60), net.pick(1, 2, 3))
    session = rondel.Session(net.model(y, *states.values()).SerializeToString())
    np.testing.assert_allclose(session.run([y], net.feeds)[0], net.oracle(y)[0], atol=2e-5)

    signal = net.feeds[x]
    zeros = {state: np.zeros_like(net.feeds[state]) for state in states}
    (whole,) = session.run([y], {x: signal} | zeros)
    stream = session.stream(states=states)
    pieces = [stream.push({x: piece})[y] for piece in np.split(signal, [1, 2, 20])]
    np.testing.assert_array_equal(np.concatenate(pieces), whole)
    frames = session.stream(states=states).push_many({x: signal[:, None]})[y]
    np.testing.assert_array_equal(frames.reshape(whole.shape), whole)
    for count in (2, 5):  # Few rows take the small cell's kernel, and more the general one.
        streams = [session.stream(states=states) for _ in range(count)]
        for result in rondel.push_streams(streams, [{x: signal}] * count):
            np.testing.assert_array_equal(result[y], whole)


def lstm_body(b, units, features, x, h, c, flaw):
    if b.pick(True, False):
        joined = b.op("Concat", h, x, axis=1)
        weights = b.random(4 * units, units + features, scale=0.3)
        sums = b.op("Gemm", joined, weights, b.random(4 * units), transB=1)
    else:
        from_x = b.op("MatMul", x, b.random(features, 4 * units, scale=0.3))
        from_h = b.op("MatMul", h, b.random(units, 4 * units, scale=0.3))
        sums = b.op("Add", b.op("Add", b.random(4 * units), from_x), from_h)
    gates = b.op("Split", sums, axis=1, num_outputs=4, outputs=4)
    i, f, o, g = (gates[k] for k in b.rng.permutation(4))
    f = b.op("Add", f, c if flaw == "a peephole" else np.float32(1))
    kept = b.op("Mul", h if flaw == "the other state" else c, b.op("Sigmoid", f))
    added = b.op("Mul", b.op("Sigmoid", i), b.op("Tanh", g))
    next_c = b.op("Sub" if flaw == "a sign" else "Add", added, kept)
    return b.op("Mul", b.op("Tanh", next_c), b.op("Sigmoid", o)), next_c


def gru_body(b, units, features, x, h, flaw):
    def gates_of(value, depth):
        sums = b.op("Gemm", value, b.random(depth, 3 * units, scale=0.3), b.random(3 * units))
        return b.op("Split", sums, axis=1, num_outputs=3, outputs=3)

    xs, hs = gates_of(x, features), gates_of(h, units)
    r, z = (b.op("Sigmoid", b.op("Add", xs[k], hs[k])) for k in range(2))
    direct, gated = (hs[2], xs[2]) if flaw == "the other state" else (xs[2], hs[2])
    if flaw == "a peephole":
        direct = b.op("Add", direct, h)
    n = b.op("Tanh", b.op("Add", direct, b.op("Mul", r, gated)))
    shut, opened = b.pick((n, h), (h, n))
    last = "Sub" if flaw == "a sign" else "Add"
    if b.pick(True, False):
        return [b.op(last, shut, b.op("Mul", z, b.op("Sub", opened, shut)))]
    rest = b.op("Sub", np.float32(1), z)
    return [b.op(last, b.op("Mul", rest, shut), b.op("Mul", opened, z))]


@pytest.mark.parametrize("flaw", [None, "a peephole", "the other state", "a sign"])
@pytest.mark.parametrize("seed", range(8))
def test_a_scan_becomes_a_cell_only_if_it_computes_one(tmp_path, seed, flaw):
    net = Net(seed)
    units, features, batch = net.pick(3, 8, 20), net.pick(1, 6), net.pick(1, 4)
    body = Net(outer=net)
    states = [body.parameter(shape=[batch, units]) for _ in range(1 + seed % 2)]
    x = body.parameter(shape=[batch, features])
    order = net.pick(1, -1)
    build = lstm_body if seed % 2 else gru_body
    nexts = build(body, units, features, x, *states[::order], flaw)
    outputs = net.op(
        "Scan",
        *(net.random(batch, units) for _ in states),
        net.x(9, batch, features),
        body=body.graph(*nexts[::order], body.op("Identity", nexts[0])),
        num_scan_inputs=1,
        scan_input_directions=[net.pick(0, 1)],
        outputs=len(states) + 1,
    )
    net.check(*outputs)
    onnx.save(net.model(*outputs), tmp_path / "model.onnx")
    np.savez(tmp_path / "inputs.npz", **net.feeds)
    command = ["rondel", "inspect", "model.onnx", "--inputs=inputs.npz", "--strategy=serial"]
    plan = subprocess.check_output(command, cwd=tmp_path, text=True).split("net 1:")[1]
    assert ("(Tanh)" in plan) == (flaw is not None)
