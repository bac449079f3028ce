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
