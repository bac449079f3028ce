"""Streams over models that were exported on whole sequences."""

import re

import numpy as np
import pytest

import rondel
from onnx_models import Net, ints

WIDTH = 5
END = np.iinfo(np.int64).max


def weights(net, *shape):
    return net.random(*shape, scale=0.4)


def layer(net, x, kind, initial=None, outputs=1, directions=1, **attributes):
    """On [steps, batch, WIDTH]. Returns the node's outputs."""
    rows = {"RNN": 1, "GRU": 3, "LSTM": 4}[kind] * WIDTH
    w, r = (weights(net, directions, rows, WIDTH) for _ in range(2))
    bias = weights(net, directions, 2 * rows)
    operands = [x, w, r, bias, None, initial] if initial is not None else [x, w, r, bias]
    return net.op(kind, *operands, outputs=outputs, hidden_size=WIDTH, **attributes)


def extent(net, x, axis):
    return net.op("Gather", net.op("Shape", x), ints(axis))


def conv(net, x, taps, kind="Conv", **attributes):
    return net.op(kind, x, weights(net, WIDTH, WIDTH, taps), weights(net, WIDTH), **attributes)


def cut(net, x, start, end):
    return net.op("Slice", x, ints(start), end if isinstance(end, str) else ints(end), ints(2))


def pad(net, x, front, back, **attributes):
    return net.op("Pad", x, ints(0, 0, front, 0, 0, back), **attributes)


# Each of these takes and gives [batch, WIDTH, steps].


def recurrent(net, x):
    kind = net.pick("RNN", "GRU", "LSTM")
    shape = net.op("Concat", ints(1), extent(net, x, 0), ints(WIDTH), axis=0)
    initial = net.pick(None, net.op("Expand", weights(net, 1, 1, WIDTH), shape))
    (y,) = layer(net, net.op("Transpose", x, perm=[2, 0, 1]), kind, initial)
    y = net.pick(net.op("Squeeze", y, ints(1)), net.op("Reshape", y, ints(0, -1, WIDTH)))
    return net.op("Transpose", y, perm=[1, 2, 0])


def batch_first(net, x):
    (y,) = layer(net, net.op("Transpose", x, perm=[0, 2, 1]), "LSTM", layout=1)
    return net.op("Transpose", net.op("Squeeze", y, ints(2)), perm=[0, 2, 1])


def scan(net, x, direction=0):
    body = Net(outer=net)
    state, item = body.parameter(), body.parameter()
    new = body.op(
        "Tanh", body.op("Add", body.op("MatMul", state, weights(net, WIDTH, WIDTH)), item)
    )
    graph = body.graph(new, body.op("Identity", new))
    shape = net.op("Concat", extent(net, x, 0), ints(WIDTH), axis=0)
    initial = net.op("Expand", weights(net, WIDTH), shape)
    axes = {"scan_input_axes": [2], "scan_output_axes": [2], "scan_input_directions": [direction]}
    return net.op("Scan", initial, x, outputs=2, body=graph, num_scan_inputs=1, **axes)[1]


def across_channels(net, x):
    """A bidirectional layer for each time, which is merged with the batch."""
    rows = net.op("Reshape", net.op("Transpose", x, perm=[1, 0, 2]), ints(WIDTH, -1, 1))
    rows = net.op("Mul", rows, weights(net, WIDTH))
    shape = net.op("Concat", ints(2), extent(net, rows, 1), ints(WIDTH), axis=0)
    zeros = net.op("ConstantOfShape", shape)
    (y,) = layer(net, rows, "GRU", zeros, directions=2, direction="bidirectional")
    y = net.op("ReduceMean", y, ints(1, 3), keepdims=0)
    shape = net.op("Concat", ints(WIDTH), extent(net, x, 0), extent(net, x, 2), axis=0)
    return net.op("Transpose", net.op("Reshape", y, shape, allowzero=1), perm=[1, 0, 2])


def dense(net, x):
    rows = net.op("Reshape", net.op("Transpose", x, perm=[0, 2, 1]), ints(-1, WIDTH))
    rows = net.op("Softmax", net.op("Gemm", rows, weights(net, WIDTH, WIDTH)))
    shape = net.op("Concat", extent(net, x, 0), extent(net, x, 2), ints(-1), axis=0)
    return net.op("Add", x, net.op("Transpose", net.op("Reshape", rows, shape), perm=[0, 2, 1]))


def causal(net, x):
    taps, dilation = net.between(2, 3), net.between(1, 3)
    reach = (taps - 1) * dilation

    def window(source, front=0, back=0):
        return conv(net, source, taps, dilations=[dilation], pads=[front, back])

    shape = net.op("Concat", extent(net, x, 0), ints(WIDTH, reach), axis=0)
    forms = [
        lambda: window(x, reach),
        lambda: window(pad(net, x, reach, 0)),
        lambda: window(net.op("Concat", net.op("Expand", weights(net, reach), shape), x, axis=2)),
        lambda: cut(net, net.op("Relu", window(x, reach, reach)), 0, -reach),
        lambda: cut(net, window(pad(net, x, reach, reach)), 0, extent(net, x, 2)),
        lambda: pad(net, x, reach, -reach),
        lambda: net.op("MaxPool", pad(net, x, 1, 0), kernel_shape=[2]),
    ]
    return net.op("Tanh", net.op("Add", x, net.pick(*forms)()))


def resampled(net, x):
    forms = [
        lambda: conv(
            net, x, net.between(1, 4), strides=[net.between(2, 3)], pads=[net.between(0, 2), 0]
        ),
        lambda: conv(net, x, 3),
        lambda: net.op("AveragePool", x, kernel_shape=[2], strides=[2]),
        lambda: cut(net, conv(net, x, 5, "ConvTranspose", strides=[2]), 0, -3),
        lambda: net.op("Sub", cut(net, x, 1, END), cut(net, x, 0, -1)),
    ]
    return net.pick(*forms)()


def session_for(net, build, shape=(None, WIDTH, None), **options):
    outputs = build(net, net.parameter(shape=shape))
    outputs = [outputs] if isinstance(outputs, str) else outputs
    return rondel.Session(net.model(*outputs).SerializeToString(), **options)


def random_model(net, x):
    blocks = [net.pick(recurrent, batch_first, scan, causal), net.pick(resampled, causal)]
    blocks += [net.pick(recurrent, across_channels, dense, causal, resampled) for _ in range(2)]
    for index in net.rng.permutation(len(blocks)):
        x = blocks[index](net, x)
    return x


def random_chunks(rng, x, axis):
    return np.split(x, np.sort(rng.integers(x.shape[axis], size=12)), axis)


@pytest.mark.parametrize("seed", range(120))
def test_random_chunks_and_snapshots_match_one_call(seed):
    net = Net(seed)
    session = session_for(net, random_model)
    x, name = net.random(net.between(1, 3), WIDTH, 90), session.get_outputs()[0].name
    stream, pieces = session.stream(), []
    assert stream.time_axes == {"t0": 2, name: 2}
    for chunk in random_chunks(net.rng, x, 2):
        if net.pick(True, False):
            saved = stream.snapshot()
            stream.push({"t0": net.random(*x.shape[:2], 3)})
            stream = net.pick(stream, session.stream())
            stream.restore(saved)
        pieces.append(stream.push({"t0": chunk})[name])
    whole = session.run(None, {"t0": x})[0]
    np.testing.assert_allclose(np.concatenate(pieces, 2), whole, atol=1e-5, strict=True)


@pytest.mark.parametrize("seed", range(30))
def test_push_many_and_push_streams_give_the_bits_of_push(seed):
    net = Net(seed)
    session = session_for(net, lambda net, x: recurrent(net, net.pick(causal, scan)(net, x)))
    frames = net.random(7, 6, 2, WIDTH, net.between(1, 4))  # Streams, pushes, and a chunk.
    name = session.get_outputs()[0].name
    apart = [session.stream() for _ in frames]
    expected = [
        [s.push({"t0": f})[name] for f in own] for s, own in zip(apart, frames, strict=True)
    ]
    np.testing.assert_array_equal(session.stream().push_many({"t0": frames[0]})[name], expected[0])
    together = [session.stream() for _ in frames]
    got = [rondel.push_streams(together, {"t0": frames[:, t]})[name] for t in range(6)]
    np.testing.assert_array_equal(np.stack(got, 1), expected)


def test_final_states_and_last_steps_are_as_of_the_latest_push():
    def build(net, x):
        y, h, c = layer(net, x, "LSTM", outputs=3)
        last = net.op("Relu", net.op("Gather", y, np.int64(-1)))
        return [h, c, last, net.op("Slice", y, ints(-1), ints(END))]

    net = Net()
    session, x = session_for(net, build, ["steps", "batch", WIDTH]), net.random(9, 2, WIDTH)
    stream = session.stream({})
    for begin, end in [(0, 1), (1, 5), (5, 9)]:
        got = stream.push({"t0": x[begin:end]})
        for info, whole in zip(
            session.get_outputs(), session.run(None, {"t0": x[:end]}), strict=True
        ):
            np.testing.assert_allclose(got[info.name], whole, atol=1e-5, strict=True)


def test_a_fixed_length_need_not_be_kept_to():
    def build(net, x):
        return net.op("Squeeze", layer(net, net.op("Gather", weights(net, 9, WIDTH), x), "GRU")[0])

    net = Net()
    tokens = net.rng.integers(9, size=(20, 1))
    model = net.model(build(net, net.parameter(np.int64, [20, 1])))
    session = rondel.Session(model.SerializeToString())
    stream = session.stream()
    pieces = [stream.push({"t0": chunk}).popitem()[1] for chunk in np.split(tokens, [1, 8])]
    np.testing.assert_allclose(
        np.concatenate(pieces), session.run(None, {"t0": tokens})[0], atol=1e-5
    )


def test_a_step_net_built_by_hand_keeps_its_history():
    graph = rondel.GraphBuilder()
    x = graph.input("x", ["steps", 2])
    net = graph.step_net()
    state = net.state(graph.constant(np.ones((2, 2), np.float32)), history=2)
    new = net.op("Add", net.sequence(x), net.op("Sub", net.link(state, 0), net.link(state, 1)))
    net.update(state, net.op("Tanh", new))
    graph.output("y", net.collect(new))
    session, signal = rondel.Session(graph.build()), Net().random(12, 2)
    streams = [session.stream() for _ in range(2)]
    chunks = np.split(signal, [1, 1, 4, 5])
    pieces = [rondel.push_streams(streams, [{"x": chunk}] * 2)[1]["y"] for chunk in chunks]
    np.testing.assert_array_equal(np.concatenate(pieces), session.run(None, {"x": signal})[0])


def time_first(net, x):
    return net.op("Transpose", x, perm=[2, 0, 1])


def length_of(net, x):
    return net.op("Cast", extent(net, x, 2), to=1)


@pytest.mark.parametrize(
    ("build", "culprit", "cause"),
    [
        (
            lambda n, x: layer(n, time_first(n, x), "GRU", directions=2, direction="bidirectional"),
            "GRU",
            "backwards",
        ),
        (lambda n, x: layer(n, time_first(n, x), "RNN", direction="reverse"), "RNN", "backwards"),
        (lambda n, x: scan(n, x, direction=1), "Scan", "backwards"),
        (lambda n, x: n.op("ReduceMean", x, ints(2)), "ReduceMean", "reduces over time"),
        (lambda n, x: n.op("GlobalAveragePool", x), "GlobalAveragePool", "reduces over time"),
        (lambda n, x: n.op("Softmax", x), "Softmax", "combines different times"),
        (
            lambda n, x: n.op("MatMul", n.op("Transpose", x, perm=[0, 2, 1]), x),
            "MatMul",
            "combines",
        ),
        (
            lambda n, x: n.op("Slice", x, ints(-1), ints(-END), ints(2), ints(-1)),
            "Slice",
            "combines",
        ),
        (lambda n, x: n.op("Reshape", x, ints(0, -1, WIDTH)), "Reshape", "combines"),
        (lambda n, x: n.op("Concat", x, x, axis=2), "Concat", "combines"),
        (lambda n, x: n.op("Tile", x, ints(1, 1, 2)), "Tile", "combines"),
        (lambda n, x: n.op("Relu", conv(n, x, 3, pads=[1, 1])), "Conv", "looks ahead"),
        (lambda n, x: n.op("Add", x, conv(n, x, 3, pads=[1, 1])), "Conv", "looks ahead"),
        (lambda n, x: conv(n, x, 3, auto_pad="SAME_UPPER"), "Conv", "looks ahead"),
        (lambda n, x: conv(n, pad(n, x, 2, 0, mode="reflect"), 3), "Pad", "looks ahead"),
        (lambda n, x: pad(n, cut(n, x, 1, END), 0, 1), "Pad", "looks ahead"),
        (lambda n, x: n.op("Sub", x, cut(n, x, -1, END)), "Slice", "looks ahead"),
        (lambda n, x: n.op("Div", x, length_of(n, x)), "Div", "sequence's length"),
    ],
)
def test_a_model_that_looks_ahead_is_refused_by_node(build, culprit, cause):
    net = Net()
    session = session_for(
        net, lambda net, x: build(net, batch_first(net, x)), ["batch", WIDTH, "T"]
    )
    node = [node for node in net.nodes if node.op_type == culprit][-1]
    message = re.escape(f"axis 2 of 't0': node '{node.output[0]}' ({culprit})") + f".*{cause}"
    with pytest.raises(rondel.Error, match=message):
        session.stream()


def test_a_doubtful_time_axis_must_be_named():
    net = Net()
    kernel = weights(net, 1, 1, 2, 2)
    session = session_for(net, lambda net, x: net.op("Conv", x, kernel), [1, 1, "a", "b"])
    with pytest.raises(rondel.Error, match="whether time is axis 2 of 't0', or axis 3"):
        session.stream()
    with pytest.raises(rondel.Error, match=r"expected a time axis of .* got 4"):
        session.stream(time_axes={"t0": 4})
    stream, x = session.stream(time_axes={"t0": -1}), net.random(1, 1, 3, 8)
    pieces = [stream.push({"t0": chunk}).popitem()[1] for chunk in np.split(x, [1, 4], 3)]
    np.testing.assert_allclose(
        np.concatenate(pieces, 3), session.run(None, {"t0": x})[0], atol=1e-5
    )


def test_the_demo_model_streams(morse_model):
    session, rng = rondel.Session(morse_model), np.random.default_rng(0)
    stream, signal = session.stream(), rng.random((200, 2, 1), np.float32)
    pieces = [stream.push({"signal": c})["probabilities"] for c in random_chunks(rng, signal, 0)]
    whole = session.run(None, {"signal": signal})[0]
    np.testing.assert_allclose(np.concatenate(pieces), whole, atol=1e-5)


def test_real_models_stream_unless_they_look_ahead(shared_models):
    folder = shared_models / "dfn3_erb_dec"
    stream, feeds = rondel.Session(folder / "model.onnx").stream(), np.load(folder / "inputs.npz")
    pieces = [
        stream.push({k: v.take(range(a, b), stream.time_axes[k]) for k, v in feeds.items()})["m"]
        for a, b in [(0, 1), (1, 1), (1, 18), (18, 50)]
    ]
    expected = np.load(folder / "expected.npz")["m"]
    np.testing.assert_allclose(np.concatenate(pieces, 2), expected, atol=1e-5)
    for name in ("nnsplit_en", "ppocr_en_rec"):
        with pytest.raises(rondel.Error, match=r"cannot stream along .* node '"):
            rondel.Session(shared_models / name / "model.onnx").stream()


@pytest.mark.parametrize(
    "options", [{"precision": "int8"}, {"precision": "f16"}, {"device": "cuda:sim"}]
)
def test_streams_batch_and_restore_under_other_options(morse_model, options):
    session, signal = rondel.Session(morse_model, **options), Net().random(9, 2, 4, 1, 1)
    plain = rondel.Session(morse_model).stream()
    plain.push({"signal": signal[0, 0]})
    together, apart = ([session.stream() for _ in signal] for _ in range(2))
    for stream in together + apart:
        stream.restore(plain.snapshot())
    got = rondel.push_streams(together, {"signal": signal[:, 1]})["probabilities"]
    expected = [
        s.push({"signal": x})["probabilities"] for s, x in zip(apart, signal[:, 1], strict=True)
    ]
    np.testing.assert_allclose(got, expected, atol=1e-5)
