"""With inferred states, or none, a stream gives what one long call gives or is refused."""

import numpy as np
import onnx.parser
import pytest
from onnx import numpy_helper

import rondel
from onnx_models import assert_close

RNG = np.random.default_rng(0)
SHAPES = {"w": (1, 6, 2), "r": (1, 6, 2), "lw": (1, 8, 2), "lr": (1, 8, 2), "table": (100, 1, 2)}
SHAPES |= {"k2": (2, 2, 2), "k3": (2, 2, 3), "k4": (2, 2, 4)}
CONSTANTS = {name: RNG.standard_normal(shape, np.float32) for name, shape in SHAPES.items()}
CONSTANTS |= {f"at{i}": np.array([i]) for i in range(3)} | {"end": np.array([2**62])}
CONSTANTS |= {f"back{i}": np.array([-i]) for i in range(1, 5)}


def session_of(inputs, outputs, body):
    text = f'<ir_version: 8, opset_import: ["": 17]> g ({inputs}) => ({outputs}) {{ {body} }}'
    model = onnx.parser.parse_model(text)
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in CONSTANTS.items())
    return rondel.Session(model.SerializeToString())


def gru(x, state, y, final):
    return f'{y}, {final} = GRU<hidden_size = 2>({x}, w, r, "", "", {state}) '


def recurrent(layers, body):
    state = f"float[{layers}, 1, 2]"
    return session_of(f"float[T, 1, 2] x, {state} s", f"float[] y, {state} next", body)


def cached(items, body):
    state = f"float[1, 2, {items}]"
    body = "a = Concat<axis = 2>(s, x) " + body
    return session_of(f"float[1, 2, T] x, {state} s", f"float[] y, {state} next", body)


SPLIT = "a, b = Split(s) "
STACK = gru("x", "a", "p", "an") + "q = Squeeze(p, at1) " + gru("q", "b", "y", "bn")
LSTM = 'y, an, bn = LSTM<hidden_size = 2>(x, lw, lr, "", "", a, b) '
POSITIONS = "n = Shape<end = 1>(x) p = Slice(table, at0, n) z = Add(x, p) "
KEEP_2 = " next = Slice(a, back2, end, at2)"


@pytest.mark.parametrize(
    ("make", "size", "body"),
    [
        (recurrent, 2, SPLIT + STACK + "next = Concat<axis = 0>(an, bn)"),
        (recurrent, 2, SPLIT + LSTM + "next = Concat<axis = 0>(an, bn)"),
        (cached, 2, "y = Conv(a, k3)" + KEEP_2),
        (cached, 2, "y = Conv<strides = [2]>(a, k4)" + KEEP_2),
        (cached, 4, "b = Conv(a, k3) y = Conv(b, k3) next = Slice(a, back4, end, at2)"),
    ],
)
def test_states_that_hold_all_memory_stream(make, size, body):
    session, axis = make(size, body), 0 if make is recurrent else 2
    x = np.moveaxis(np.random.default_rng(1).random((24, 1, 2), np.float32), 0, axis)
    zeros = np.zeros(session.get_inputs()[1].shape, np.float32)
    stream = session.stream()
    assert stream.states == {"s": "next"}
    pieces = [stream.push({"x": chunk})["y"] for chunk in np.split(x, [2, 8, 12], axis)]
    assert_close(np.concatenate(pieces, axis), session.run(["y"], {"x": x, "s": zeros})[0])


@pytest.mark.parametrize(
    ("make", "size", "body"),
    [
        (recurrent, 2, SPLIT + STACK + "next = Concat<axis = 0>(bn, an)"),
        (recurrent, 2, SPLIT + LSTM + "next = Concat<axis = 0>(bn, an)"),
        (recurrent, 1, "a = Identity(s) b = Identity(s) " + STACK + "next = Identity(bn)"),
        (recurrent, 1, gru("x", "s", "p", "next") + "y = Add(p, s)"),
        (recurrent, 1, POSITIONS + gru("z", "s", "y", "next")),
        (cached, 2, "y = Conv(a, k3) next = Slice(a, back3, back1, at2)"),
        (cached, 2, "y = Conv(a, k2)" + KEEP_2),
        (cached, 2, "y = Conv(a, k4)" + KEEP_2),
        (cached, 2, "b = Conv(a, k3) m = ReduceMean<axes = [2]>(b) y = Sub(b, m)" + KEEP_2),
        (cached, 2, 'b = Conv(a, k3) y = Conv<auto_pad = "SAME_UPPER">(b, k3)' + KEEP_2),
    ],
)
def test_states_that_lose_something_are_refused_unless_named(make, size, body):
    session = make(size, body)
    with pytest.raises(rondel.Error, match=r"cannot stream.*[Nn]ame the pairs"):
        session.stream()
    assert session.stream({"s": "next"}).states == {"s": "next"}


def test_a_chunk_that_would_split_a_stride_is_refused():
    session = cached(2, "y = Conv<strides = [2]>(a, k4)" + KEEP_2)
    feeds = {"x": np.ones((1, 2, 3), np.float32)}
    with pytest.raises(rondel.Error, match="a multiple of the model's stride, 2, on axis 2, got 3"):
        session.stream().push(feeds)
    assert session.stream({"s": "next"}).push(feeds)["y"].shape == (1, 2, 1)


def test_a_branch_on_the_batch_is_proved_for_each_batch():
    body = """c = Conv<pads = [2, 0]>(x, k3) n = Shape<end = 1>(x) alone = Equal(n, at1)
    y = If(alone) <
        then_branch = t () => (float[] p) { m = ReduceMean<axes = [2]>(c) p = Sub(c, m) },
        else_branch = e () => (float[] q) { q = Identity(c) }>"""
    session = session_of("float[B, 2, T] x", "float[] y", body)
    assert session.stream().push({"x": np.ones((3, 2, 5), np.float32)})["y"].shape == (3, 2, 5)
    with pytest.raises(rondel.Error, match=r"other free axes are \[1\].*\(If\)"):
        session.stream().push({"x": np.ones((1, 2, 5), np.float32)})
    # A call this long would run in chunks if the model streamed.
    ramp = np.linspace(0, 5, 1_400_000, dtype=np.float32).reshape(1, 2, -1)
    (y,) = session.run(None, {"x": ramp})
    np.testing.assert_allclose(y.mean(2, dtype=float), 0, atol=1e-3)


@pytest.mark.parametrize("batch", [1, 2, 3])
def test_a_squeeze_of_the_batch_streams_as_it_runs(batch):
    session = session_of(
        "float[T, B, 2] x", "float[] y", gru("x", '""', "p", "h") + "y = Squeeze(p)"
    )
    x, stream = np.random.default_rng(1).random((9, batch, 2), np.float32), session.stream()
    pieces = [stream.push({"x": chunk})["y"] for chunk in np.split(x, [1, 4])]
    assert_close(np.concatenate(pieces), session.run(None, {"x": x})[0])


def test_fed_filters_of_any_width_stream():
    session = session_of("float[1, 2, T] x, float[2, 2, K] k", "float[] y", "y = Conv(x, k)")
    x, k = np.random.default_rng(1).random((1, 2, 20), np.float32), CONSTANTS["k4"]
    stream = session.stream(time_axes={"x": 2})
    pieces = [stream.push({"x": chunk, "k": k})["y"] for chunk in np.split(x, [5, 6], 2)]
    assert_close(np.concatenate(pieces, 2), session.run(None, {"x": x, "k": k})[0])


@pytest.mark.parametrize("steps", ["1", "T"])
def test_a_free_batch_is_not_taken_for_time(steps):
    inputs, outputs = f"float[{steps}, B, 2] x, float[1, B, 2] s", "float[] y, float[1, B, 2] next"
    assert session_of(inputs, outputs, gru("x", "s", "y", "next")).stream().states == {"s": "next"}
