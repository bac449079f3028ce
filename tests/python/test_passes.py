"""Graphs that the passes rewrite, and near misses that they must leave, against ONNX Runtime."""

import numpy as np
import pytest

from onnx_models import Net, ints

f32 = np.float32
UNITS = 6


def recurrent(net, x, family="GRU", direction="forward", initial=None, rows=None, features=UNITS):
    """Returns Y of [T, directions, batch, units], and the final h."""
    d, n = 2 if direction == "bidirectional" else 1, {"RNN": 1, "GRU": 3, "LSTM": 4}[family] * UNITS
    weights = [net.random(*s, scale=0.25) for s in [(d, n, features), (d, n, UNITS), (d, 2 * n)]]
    return net.op(
        family, x, *weights, rows, initial, hidden_size=UNITS, direction=direction, outputs=2
    )


def layer(net, x, *arguments, **options):
    """[T, batch, features] to [T, batch, directions * units], as PyTorch exports it."""
    y = recurrent(net, x, *arguments, **options)[0]
    return net.op("Reshape", net.op("Transpose", y, perm=[0, 2, 1, 3]), ints(0, 0, -1))


def swap(net, x):
    return net.op("Transpose", x, perm=[1, 0, 2])


def project(net, x):
    product = net.op("MatMul", x, net.random(UNITS, UNITS, scale=0.4))
    return net.op("Relu", net.op("Add", product, net.random(UNITS)))


def cut(net, x, start, end, axis, step=1):
    return net.op("Slice", x, ints(start), ints(end), ints(axis), ints(step))


def like(net, x, pattern):
    return net.op("Reshape", x, net.op("Shape", pattern))


# What stands between two layers: from the first one's input x and output y, both [T, batch, units].
BETWEEN = {
    "nothing": lambda n, x, y: y,
    "residual": lambda n, x, y: n.op("Add", x, y),
    "projection": lambda n, x, y: project(n, y),
    "flat projection": lambda n, x, y: like(n, project(n, n.op("Flatten", y, axis=2)), y),
    "layer norm": lambda n, x, y: n.op("LayerNormalization", y, n.random(UNITS), epsilon=0.1),
    "batch first": lambda n, x, y: swap(n, project(n, swap(n, y))),
    "batch-first residual": lambda n, x, y: swap(n, n.op("Add", swap(n, y), swap(n, x))),
    "softmax over units": lambda n, x, y: n.op("Softmax", y),
    "softmax over batch": lambda n, x, y: n.op("Softmax", y, axis=1),
    "dense": lambda n, x, y: cut(n, n.op("Concat", x, y, axis=2), 3, 3 + UNITS, 2),
    "mask": lambda n, x, y: n.op("Where", n.op("Less", x, f32(0)), y, x),
    "row mean": lambda n, x, y: n.op("Sub", y, n.op("ReduceMean", y, ints(1))),
    "expanded": lambda n, x, y: n.op("Expand", cut(n, y, 0, 1, 2), ints(UNITS)),
    "both directions of x": lambda n, x, y: n.op("Add", y, layer(n, x, "RNN", "reverse")),
    # These need other timesteps, so the layers must stay apart.
    "reversal": lambda n, x, y: cut(n, y, -1, -(2**62), 0, -1),
    "every other step": lambda n, x, y: cut(n, y, 0, 2**62, 0, 2),
    "delay": lambda n, x, y: n.op("Pad", y, ints(1, 0, 0, -1, 0, 0)),
    "twice": lambda n, x, y: n.op("Concat", y, x, axis=0),
    "last step": lambda n, x, y: n.op("Add", y, n.op("Gather", y, np.int64(-1))),
    "mean over time": lambda n, x, y: n.op("Sub", y, n.op("ReduceMean", y, ints(0))),
    "softmax over time": lambda n, x, y: n.op("Softmax", y, axis=0),
    "norm over time": lambda n, x, y: n.op("LayerNormalization", y, n.random(UNITS), axis=0),
    "time for batch": lambda n, x, y: swap(n, y),
    "time mixed with batch": lambda n, x, y: like(n, swap(n, y), y),
    "time mixed with units": lambda n, x, y: like(n, n.op("Transpose", y, perm=[2, 1, 0]), y),
    "reshaped as swapped": lambda n, x, y: swap(n, like(n, y, swap(n, x))),
    "y as weights": lambda n, x, y: n.op(
        "Softmax", n.op("MatMul", x, n.op("MatMul", n.op("Transpose", y, perm=[0, 2, 1]), y))
    ),
}


@pytest.mark.parametrize(("steps", "batch"), [(UNITS, UNITS), (2, 1), (270, 2)])
@pytest.mark.parametrize("between", BETWEEN)
def test_two_layers(between, steps, batch):
    net = Net()
    x = net.x(steps, batch, UNITS)
    net.check(layer(net, BETWEEN[between](net, x, layer(net, x, "LSTM"))))


@pytest.mark.parametrize("seed", range(60))
def test_random_stacks(seed):
    net = Net(seed)
    shaped_alike = sorted(BETWEEN.keys() - {"every other step", "twice", "time for batch"})
    steps, batch = net.pick(1, 2, 3, UNITS, 90), net.pick(1, 2, 3, UNITS)
    rows = net.pick(None, None, net.feed(np.int32(net.between(1, steps, batch))))
    values, state = [net.x(steps, batch, UNITS)], None
    usual = net.pick("forward", "reverse")
    for _ in range(net.between(2, 4)):
        family, direction = net.pick("RNN", "GRU", "LSTM"), net.pick(usual, usual, usual, "reverse")
        y, state = recurrent(net, values[-1], family, direction, net.pick(None, None, state), rows)
        values.append(net.op("Squeeze", y, ints(1)))
        for _ in range(net.between(0, 2)):
            values.append(BETWEEN[net.pick(*shaped_alike)](net, net.pick(*values), values[-1]))
    also = [value for value in values[1:] if net.pick(False, False, True)]
    net.check(*dict.fromkeys([values[-1], state, *also]))


def test_a_batch_first_value_between_layers_is_also_returned():
    net = Net()
    middle = net.op("Tanh", swap(net, layer(net, net.x(50, 3, UNITS))))
    scaled = net.op("Mul", middle, net.random(50, 1))
    net.check(middle, scaled, layer(net, swap(net, scaled)))


def bidirectional_stack(net, steps, batch):
    y = layer(net, net.x(steps, batch, UNITS), "LSTM", "bidirectional")
    return layer(net, y, "GRU", "bidirectional", features=2 * UNITS)


@pytest.mark.parametrize("steps", [1, 2, 130])
def test_bidirectional_stack(steps):
    net = Net()
    net.check(bidirectional_stack(net, steps, 2))


@pytest.mark.parametrize(("steps", "batch"), [(0, 2), (3, 0)])
def test_bidirectional_stack_on_an_empty_input(steps, batch):
    net = Net()
    y = bidirectional_stack(net, steps, batch)
    net.check(y, expected=[np.zeros((steps, batch, 2 * UNITS), f32)])


def gated(net, y, shift=3, top=6, divisor=6):
    """Returns its stages, of which the last is a hard swish if the numbers are the defaults."""
    shifted = net.op("Add", y, f32(shift))
    gate = net.op("Clip", shifted, f32(0), f32(top))
    product = net.op("Mul", y, gate)
    return [shifted, gate, product, net.op("Div", product, f32(divisor))]


def chain(net, y, *steps):
    stages = [y]
    for op_type, *operands in steps:
        stages.append(net.op(op_type, stages[-1], *operands))
    return stages[1:]


def statistics(net):
    return [net.random(4), net.random(4), net.random(4), np.abs(net.random(4)) + f32(0.5)]


# Each gives [2, 4, 4].
PRODUCERS = {
    "product": lambda n: n.op("MatMul", n.x(2, 4, 3), n.random(3, 4)),
    "batched product": lambda n: n.op("MatMul", n.x(2, 4, 3), n.x(2, 3, 4)),
    "conv": lambda n: n.op("Conv", n.x(2, 2, 4), n.random(4, 2, 3), n.random(4), pads=[1, 1]),
    "transposed": lambda n: n.op("ConvTranspose", n.x(2, 6, 3), n.random(6, 2, 2), group=2),
}
# Each gives the stages that follow y.
EPILOGUES = {
    "bias, activation": lambda n, y: chain(n, y, ["Add", n.random(4)], ["Tanh"]),
    "activation, bias": lambda n, y: chain(n, y, ["Relu"], ["Add", n.random(4)]),
    "two of each": lambda n, y: chain(
        n, y, ["Add", n.random(4)], ["Add", n.random(1, 4)], ["Neg"], ["Relu"]
    ),
    "bias by row": lambda n, y: chain(n, y, ["Add", n.random(4, 1)]),
    "bias that adds an axis": lambda n, y: chain(n, y, ["Add", n.random(1, 1, 1, 4)]),
    "hard swish": gated,
    "other shift": lambda n, y: gated(n, y, shift=1),
    "other divisor": lambda n, y: gated(n, y, divisor=5),
    "hard sigmoid gate": lambda n, y: chain(n, y, ["HardSigmoid"], ["Mul", y]),
    "gate on another": lambda n, y: chain(n, y, ["HardSigmoid"], ["Mul", n.x(4)]),
    "batch norms": lambda n, y: chain(
        n, y, *(["BatchNormalization", *statistics(n)] for _ in range(2)), ["Relu"]
    ),
}


@pytest.mark.parametrize("epilogue", EPILOGUES)
@pytest.mark.parametrize("producer", PRODUCERS)
def test_fusion_spares_what_another_reads(producer, epilogue):
    net = Net()
    y = PRODUCERS[producer](net)
    *stages, last = y, *EPILOGUES[epilogue](net, y)
    net.check(last)
    for stage in stages:
        net.check(last, net.pick(stage, net.op("Abs", stage)))
