"""Scan, If, and shapes that depend on the inputs' values."""

import numpy as np
import pytest

import rondel
from onnx_models import Net, assert_close, ints

f32 = np.float32
lengths = pytest.mark.parametrize("steps", [1, 2, 9, 700])


def subgraph(net, parameters, build):
    """build(inner net, *its inputs) returns the outputs."""
    inner = Net(outer=net)
    results = build(inner, *(inner.parameter() for _ in range(parameters)))
    # The oracle wants each output to be written by a node of the subgraph.
    return inner.graph(*(inner.op("Identity", result) for result in results))


def scan(net, states, sequences, build, **attributes):
    body = subgraph(net, len(states) + len(sequences), build)
    operands = [None] * (net.opset == 8) + states + sequences
    counts = {"num_scan_inputs": len(sequences), "outputs": len(body.output)}
    return net.op("Scan", *operands, body=body, **counts, **attributes)


def branch(net, condition, if_true, if_false):
    yes, no = (subgraph(net, 0, lambda b, f=f: [f(b)]) for f in [if_true, if_false])
    return net.op("If", condition, then_branch=yes, else_branch=no)


def is_positive(net, x):
    return net.op("Greater", net.op("ReduceSum", x, keepdims=0), f32(0))


def leaky_sum(b, state, x):
    total = b.op("Tanh", b.op("Add", b.op("Mul", state, f32(0.5)), x))
    return [total, total]


@pytest.mark.parametrize("seed", range(24))
def test_scan_axes_and_directions(seed):
    net = Net(seed, [9, 11, 21][seed % 3])
    steps, low = net.pick(1, 2, 3, 4, 150), -3 if net.opset > 9 else 0
    axes = net.between(low, 2, 2)
    sequences = [net.either(np.moveaxis(net.random(steps, 3, 4), 0, a).copy()) for a in axes]

    def body(b, state, x, y):
        return [*leaky_sum(b, state, b.op("Sub", x, y)), b.op("Mul", state, y)]

    outputs = scan(
        net,
        [net.either(net.random(3, 4))],
        sequences,
        body,
        scan_input_axes=axes,
        scan_input_directions=net.between(0, 1, 2),
        scan_output_axes=net.between(low, 2, 2),
        scan_output_directions=net.between(0, 1, 2),
    )
    net.check(*outputs)


def shifted(b, line, x):
    return b.op(
        "Concat", b.op("Slice", line, ints(1), ints(3)), b.op("Slice", x, ints(0), ints(1)), axis=0
    )


# From states p and q and the item x, all of [3, 5]: the two next states, then what is collected.
BODIES = {
    "swapped": lambda b, p, q, x: [q, p, b.op("Add", p, x)],
    "passed through": lambda b, p, q, x: [p, q, x, p],
    "delay line": lambda b, p, q, x: [x, p, q],
    "shift register": lambda b, p, q, x: [shifted(b, p, x), q, p],
    "one value for all": lambda b, p, q, x: [leaky_sum(b, b.op("Mul", p, q), x)[0]] * 4,
    "constants": lambda b, p, q, x: [b.random(3, 5), p, q, b.random(2)],
    "nothing collected": lambda b, p, q, x: [leaky_sum(b, q, x)[0], p],
    "views": lambda b, p, q, x: [
        *b.op("Split", b.op("Concat", x, p, axis=0), num_outputs=2, outputs=2),
        q,
    ],
    "state as weights": lambda b, p, q, x: [x, p, b.op("Gemm", p, q, transB=1)],
    "empty item": lambda b, p, q, x: [x, p, b.op("Slice", q, ints(0), ints(0)), q],
}


@lengths
@pytest.mark.parametrize("body", BODIES)
def test_scan_states(body, steps):
    net = Net()
    net.check(*scan(net, [net.x(3, 5), net.x(3, 5)], [net.x(steps, 3, 5)], BODIES[body]))


def test_scan_of_no_steps_keeps_its_state():
    net = Net()
    state = net.random(5)
    outputs = scan(net, [net.feed(state)], [net.x(0, 5)], leaky_sum)
    net.check(*outputs, expected=[state, np.zeros((0, 5), f32)])


@lengths
def test_scan_reads_outer_values(steps):
    net = Net()
    weights = net.op("Mul", net.x(6, 6), f32(0.2))
    bias = net.operand(net.random(6))

    def body(b, h, x):
        return [*leaky_sum(b, b.op("Add", b.op("MatMul", h, weights), bias), x), weights]

    net.check(*scan(net, [net.x(2, 6)], [net.x(steps, 2, 6)], body))


@lengths
def test_nested_scan(steps):
    net = Net()
    far = net.x(4)

    def outer(b, state, rows):
        def inner(c, s, x):
            return leaky_sum(c, s, c.op("Add", c.op("Mul", x, far), c.op("Mul", state, f32(0.1))))

        return scan(b, [state], [rows], inner, scan_input_directions=[1])

    net.check(*scan(net, [net.x(4)], [net.x(steps, 3, 4)], outer))


@lengths
@pytest.mark.parametrize("inner_steps", [1, 3])
def test_lstm_in_a_scan(steps, inner_steps):
    net = Net()
    weights = net.random(1, 20, 4, scale=0.4), net.random(1, 20, 5, scale=0.2)
    rows = net.feed(np.int32([inner_steps, 1]))

    def body(b, h, c, x):
        y, h, c = b.op("LSTM", x, *weights, None, rows, h, c, hidden_size=5, outputs=3)
        return [h, c, y]

    states = [net.x(1, 2, 5), net.x(1, 2, 5)]
    net.check(*scan(net, states, [net.x(steps, inner_steps, 2, 4)], body))


@lengths
def test_if_in_a_scan(steps):
    net = Net()

    def body(b, state, x):
        y = branch(b, is_positive(b, x), lambda c: leaky_sum(c, state, x)[0], lambda c: state)
        return [y, y, branch(b, is_positive(b, x), lambda c: x, lambda c: c.random(5))]

    net.check(*scan(net, [net.x(5)], [net.x(steps, 5)], body))


@pytest.mark.parametrize("direction", [0, 1])
def test_scan_of_opset_8_has_a_batch_axis(direction):
    net = Net(opset=8)
    net.check(*scan(net, [net.x(3, 5)], [net.x(3, 7, 5)], leaky_sum, directions=[direction]))


@pytest.mark.parametrize(
    ("body", "second_length", "attributes", "cause"),
    [
        (lambda b, s, x, y: [s], 4, {}, "sequences of one length"),
        (lambda b, s, x, y: [s], 3, {"scan_input_directions": [0, 2]}, "must be 0 or 1"),
        (lambda b, s, x, y: [s], 3, {"scan_input_axes": [0]}, "2 values in scan_input_axes"),
        (lambda b, s, x, y: [b.op("Concat", s, x, axis=0)], 3, {}, "keep a state as"),
        (
            lambda b, s, x, y: [b.op("Reshape", s, b.op("Cast", x, to=7))],
            3,
            {},
            "inside the body of a Scan",
        ),
    ],
)
def test_scan_refusals(body, second_length, attributes, cause):
    net = Net()
    outputs = scan(net, [net.x(2)], [net.x(3, 2), net.x(second_length, 2)], body, **attributes)
    with pytest.raises(rondel.Error, match=cause):
        net.run(*outputs)


CONDITIONS = {
    "constant": lambda net, truth: np.array(truth),
    "fed": lambda net, truth: net.feed(np.array([truth])),
    "integer": lambda net, truth: net.op("Equal", net.feed(np.int64(truth)), np.int64(1)),
    "signal": lambda net, truth: is_positive(net, net.feed(f32([truth, -0.5]))),
}


@pytest.mark.parametrize("truth", [False, True])
@pytest.mark.parametrize("kind", CONDITIONS)
def test_if(kind, truth):
    net = Net()
    x, condition = net.x(4, 3), CONDITIONS[kind](net, truth)
    negated = net.op("Not", condition)
    net.check(
        branch(net, condition, lambda b: b.op("Tanh", x), lambda b: x),
        branch(net, condition, lambda b: b.op("Transpose", x), lambda b: b.random(7)),
        branch(
            net,
            condition,
            lambda b: scan(b, [b.random(3)], [x], leaky_sum)[1],
            lambda b: branch(b, negated, lambda c: c.op("Neg", x), lambda c: x),
        ),
    )


@pytest.mark.parametrize("kind", CONDITIONS)
def test_the_branch_not_taken_need_not_suit_the_inputs(kind):
    net = Net()
    x = net.random(4, 3)
    fed = net.feed(x)
    y = branch(net, CONDITIONS[kind](net, True), lambda b: fed, lambda b: b.op("MatMul", fed, fed))
    net.check(y, expected=[x])


def test_one_session_follows_the_values_that_decide_shapes():
    net = Net()
    x = net.parameter()
    count = net.op("Cast", net.op("Slice", x, ints(0), ints(1)), to=7)
    head = net.op("Slice", x, ints(0), count)
    y = branch(net, is_positive(net, head), lambda b: b.op("Tile", head, count), lambda b: head)
    session = rondel.Session(net.model(y).SerializeToString())
    for values in [[2, 1, 5], [3, 1, 5], [2, -7, 5], [0, 1, 5], [2, 4, 5]]:
        kept = f32(values[: values[0]])
        expected = np.tile(kept, values[0]) if kept.sum() > 0 else kept
        assert_close(session.run(None, {x: f32(values)})[0], expected)
