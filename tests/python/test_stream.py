import copy
import json

import numpy as np
import onnx.parser
import pytest

import rondel

# A leaky sum of the rows of a table, with the batch on the state's second axis.
LEAKY = """g (float[1, ?, 2] state, int64[?] row) => (float[?, ?, 2] next, float[?, ?, 2] y) {
    table = Constant<value = float[3, 2] {1, 2, 3, 4, 5, 6}>()
    half = Constant<value = float {0.5}>()
    x = Gather(table, row)
    kept = Mul(state, half)
    next = Add(kept, x)
    y = Neg(next)
}"""
# An integer input picks the branch, so frames may need different plans.
SWITCHED = """g (float[1] state, int64 mode) => (float[1] next, float[1] y) {
    one = Constant<value = float {1}>()
    up = Cast<to = 9>(mode)
    next = If(up) <then_branch = t () => (float[1] a) { a = Add(state, one) },
                   else_branch = e () => (float[1] b) { b = Add(state, state) }>
    y = Identity(next)
}"""


def session_of(text, **options):
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + text)
    return rondel.Session(model.SerializeToString(), **options)


def leaky_sums(rows):
    state, results = 0, []
    for row in rows:
        state = state * np.float32(0.5) + np.arange(1, 7, dtype=np.float32).reshape(3, 2)[row]
        results.append(-state[None])
    return np.array(results)


@pytest.mark.parametrize("strategy", ["auto", "serial", "wavefront"])
@pytest.mark.parametrize("batch", [1, 3])
def test_any_chunking_gives_the_same_outputs(strategy, batch):
    rows = np.random.default_rng(0).integers(3, size=(2000, batch))
    stream = session_of(LEAKY, threads=3, strategy=strategy).stream(states={"state": "next"})
    for _ in range(2):
        pieces = [stream.push({"row": rows[0]})["y"][None]]
        for chunk in np.split(rows[1:], [0, 1, 3, 3, 40]):
            outputs = stream.push_many({"row": chunk})
            assert list(outputs) == ["y"]
            pieces.append(outputs["y"])
        np.testing.assert_array_equal(np.concatenate(pieces), leaky_sums(rows))
        stream.reset()


def test_streams_are_independent_and_outlive_their_session():
    session = session_of(LEAKY)
    first, second = (session.stream({"state": "next"}) for _ in range(2))
    del session
    first.push({"row": [2]})
    assert second.push({"row": [0]})["y"].tolist() == [[[-1, -2]]]
    assert first.push({"row": [0]})["y"].tolist() == [[[-3.5, -5]]]


def test_a_failed_push_leaves_the_state_as_it_was():
    stream = session_of(LEAKY).stream({"state": "next"})
    stream.push({"row": [1]})
    with pytest.raises(rondel.Error, match=r"Gather.* expected an index from -3 to 2, got 9"):
        stream.push_many({"row": [[0], [1], [9]]})
    with pytest.raises(rondel.Error, match=r"state 'state': expected .*\[1, 1, 2\].*\[1, 2, 2\]"):
        stream.push({"row": [0, 1]})
    np.testing.assert_array_equal(stream.push({"row": [2]})["y"], leaky_sums([[1], [2]])[-1])


@pytest.mark.parametrize(
    ("modes", "expected"), [([1, 1, 1], [1, 2, 3]), ([1, 0, 1, 0], [1, 2, 3, 6])]
)
def test_frames_may_take_different_branches(modes, expected):
    stream = session_of(SWITCHED).stream({"state": "next"})
    assert stream.push_many({"mode": modes})["y"].ravel().tolist() == expected
    assert stream.push({"mode": 1})["y"] == expected[-1] + 1


def test_misuse_is_named():
    session = session_of(LEAKY)
    stream = session.stream({"state": "next"})
    for call, message in [
        (lambda: session.stream({}), "got no pair"),
        (lambda: session.stream({"h": "next"}), r"\('state', 'row'\), got 'h'"),
        (lambda: session.stream({"state": "hn"}), r"\('next', 'y'\), got 'hn'"),
        (lambda: stream.push({}), "'row' is missing"),
        (lambda: stream.push({"row": [0], "state": [[[0, 0]]]}), "'state' is a state"),
        (lambda: stream.push_many({"row": [0]}), r"stacked on a new leading axis, got int64 \[1\]"),
    ]:
        with pytest.raises(rondel.Error, match=message):
            call()


def pairs_of(inputs, outputs, body):
    return session_of(f"g ({inputs}) => ({outputs}) {{ {body} }}").stream().states


def updates(*pairs):
    """Each pair's second is a gated update of its first, and y is computed from them all."""
    lines = [f"kept_{p} = Mul({a}, gate) {p} = Add(kept_{p}, fresh)" for a, p in pairs]
    total = ", ".join(p for _, p in pairs)
    return f"gate = Sigmoid(x) fresh = Tanh(x) {' '.join(lines)} all = Sum({total}) y = Tanh(all)"


@pytest.mark.parametrize(
    "pairs",
    [
        [("h0", "hn"), ("c0", "cn")],
        [("a", "q"), ("b", "p")],
        [("h_in", "c_out"), ("c_in", "h_out")],
    ],
)
def test_pairs_follow_the_data_whatever_their_names_and_order(pairs):
    inputs = ", ".join(f"float[2] {name}" for name in ["x", *(a for a, _ in pairs)])
    outputs = ", ".join(f"float[2] {name}" for name in ["y", *(p for _, p in pairs[::-1])])
    assert pairs_of(inputs, outputs, updates(*pairs)) == dict(pairs)


def test_names_break_a_tie_that_the_graph_leaves():
    body = "sum = Add(h_in, x) h_out = Tanh(sum) y = Sin(sum)"
    inputs, outputs = "float[2] h_in, float[2] x", "float[2] y, float[2] h_out"
    assert pairs_of(inputs, outputs, body) == {"h_in": "h_out"}


def test_doubtful_pairs_are_listed():
    body = "sum = Add(a, x) p = Tanh(sum) q = Sin(sum)"
    with pytest.raises(rondel.Error, match=r"which inputs are state.*'a' could be fed by 'p', 'q'"):
        pairs_of("float[2] x, float[2] a", "float[2] p, float[2] q", body)


def test_a_second_signal_is_not_taken_for_state():
    with pytest.raises(rondel.Error, match="got no pair"):
        pairs_of("float[T,2] x, float[T,2] z", "float[T,2] y", "y = Add(x, z)")


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, rondel.Stream.copy])
def test_a_copy_goes_on_alone(duplicate):
    stream = session_of(LEAKY).stream({"state": "next"})
    stream.push({"row": [1]})
    other = duplicate(stream)
    for own, row in [(stream, 0), (other, 2)]:
        np.testing.assert_array_equal(own.push({"row": [row]})["y"], leaky_sums([[1], [row]])[-1])


def test_the_batch_may_change_after_a_reset():
    stream = session_of(LEAKY).stream({"state": "next"})
    for rows in [[0, 1, 2], [1], [0, 1, 2], [1]]:
        np.testing.assert_array_equal(stream.push({"row": rows})["y"], leaky_sums([rows])[0])
        stream.reset()


@pytest.mark.parametrize("threads", [1, 3])
def test_any_subset_of_streams_may_be_pushed_together(threads):
    rng = np.random.default_rng(0)
    session = session_of(LEAKY, threads=threads, strategy="sharded")
    streams = [session.stream({"state": "next"}) for _ in range(90)]
    history = [[] for _ in streams]
    for count in [0, 1, 2, 5, 17, 33, 90, 64]:
        chosen = rng.permutation(len(streams))[:count]
        rows = [rng.integers(3, size=1 + i % 2) for i in chosen]  # Two batch sizes, so two groups.
        outputs = rondel.push_streams([streams[i] for i in chosen], [{"row": r} for r in rows])
        for i, row, output in zip(chosen, rows, outputs, strict=True):
            history[i].append(row)
            np.testing.assert_array_equal(output["y"], leaky_sums(history[i])[-1])


def test_streams_in_one_call_may_take_different_branches():
    session = session_of(SWITCHED)
    streams = [session.stream({"state": "next"}) for _ in range(4)]
    for modes in ([1, 1, 1, 1], [1, 1, 0, 1]):
        rondel.push_streams(streams, {"mode": modes})
    outputs = rondel.push_streams(streams, {"mode": [0, 1, 1, 0]})
    assert outputs["y"].tolist() == [[4], [3], [3], [4]]


def test_if_one_stream_fails_none_advances():
    session = session_of(LEAKY)
    first, second = streams = [session.stream({"state": "next"}) for _ in range(2)]
    rondel.push_streams(streams, {"row": [[0], [1]]})
    before = [stream.snapshot() for stream in streams]
    stranger = session_of(LEAKY).stream({"state": "next"})
    for others, feeds, message in [
        ([second], {"row": [[0], [9]]}, "expected an index from -3 to 2, got 9"),
        ([second], [{"row": [0]}, {}], "stream 1: input 'row' is missing"),
        ([second], [{"row": [0]}], "feeds for each of 2 streams, got 1"),
        ([second], {"row": [[0]]}, r"expected 2 streams stacked .* got int64 \[1, 1\]"),
        ([first], {"row": [[0], [0]]}, "stream 1 is in the call twice"),
        ([stranger], {"row": [[0], [0]]}, "stream 1 is of another session"),
        ([None], {"row": [[0], [0]]}, "expected streams, got NoneType"),
    ]:
        with pytest.raises(rondel.Error, match=message):
            rondel.push_streams([first, *others], feeds)
    assert [stream.snapshot() for stream in streams] == before


@pytest.mark.parametrize("name", ["dtln_1", "gtcrn", "silero_vad"])
def test_real_streams_give_the_same_bits_together_as_apart(shared_models, name):
    folder = shared_models / name
    stored = np.load(folder / "stream.npz")
    feeds = {key[3:]: value for key, value in stored.items() if key.startswith("in:")}
    session = rondel.Session(folder / "model.onnx")
    together, apart = ([session.stream() for _ in range(19)] for _ in range(2))
    assert together[0].states == json.loads((folder / "model.json").read_text())["states"]
    for first in (0, 19, 38):
        outputs = rondel.push_streams(
            together, {k: v[first : first + 19] for k, v in feeds.items()}
        )
        for i, stream in enumerate(apart):
            own = stream.push({key: value[first + i] for key, value in feeds.items()})
            np.testing.assert_equal({key: value[i] for key, value in outputs.items()}, own)
    assert [s.snapshot() for s in together] == [s.snapshot() for s in apart]
