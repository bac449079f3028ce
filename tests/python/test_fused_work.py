"""Fused element-wise runs, and ragged batches that skip their padding."""

import numpy as np
import pytest

from onnx_models import Net, ints


@pytest.mark.parametrize("seed", range(25))
def test_a_random_cell_of_maps(seed):
    net = Net(seed)
    batch, width, steps = net.pick(1, 1, 3), net.pick(1, 5, 16, 35), net.pick(2, 7, 300)
    body = Net(outer=net)
    states = [body.parameter() for _ in range(net.between(1, 3))]
    values = [*states, body.parameter()]
    for _ in range(net.pick(3, 10, 70)):
        a, b = net.pick(*values[-3:]), net.pick(*values)
        kind = net.pick(
            "Add", "Sub", "Mul", "Max", "Tanh", "Sigmoid", "Neg", "scale", "split", "product"
        )
        if kind == "scale":
            value = body.op("Mul", a, net.random(*net.pick((), (width,), (batch, 1)), scale=0.3))
        elif kind == "split":  # Its halves are views at batch 1.
            both = body.op("Tanh", body.op("Concat", a, b, axis=1))
            value = body.op("Sub", *body.op("Split", both, ints(width, width), axis=1, outputs=2))
        elif kind == "product":
            value = body.op("MatMul", a, net.random(width, width, scale=0.3 / width))
        else:
            value = body.op(kind, *([a] if kind in ("Tanh", "Sigmoid", "Neg") else [a, b]))
        values.append(body.op("Mul", value, np.float32(0.5)))
    outputs = [body.op("Tanh", net.pick(*values[-3:])) for _ in states]
    outputs += [body.op("Identity", net.pick(*values)) for _ in range(2)]
    operands = [*(net.x(batch, width) for _ in states), net.x(steps, batch, width)]
    scan = net.op(
        "Scan", *operands, body=body.graph(*outputs), num_scan_inputs=1, outputs=len(outputs)
    )
    net.check(*scan)


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("LSTM", {}),
        ("LSTM", {"clip": 2.0}),
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1}),
        ("RNN", {}),
    ],
)
@pytest.mark.parametrize(("batch", "units"), [(250, 9), (3, 130)])
def test_padding_is_never_read(kind, attributes, batch, units):
    net, steps = Net(), 6
    rows = units * {"LSTM": 4, "GRU": 3, "RNN": 1}[kind]
    lengths = np.array(net.between(1, steps, batch), np.int32)
    x = net.x(steps, batch, 4)
    weights = [net.random(2, rows, n, scale=0.5 * n**-0.5) for n in (4, units)]
    outputs = net.op(
        kind,
        x,
        *weights,
        None,
        net.feed(lengths),
        hidden_size=units,
        direction="bidirectional",
        outputs=2,
        **attributes,
    )
    expected = net.oracle(*outputs)
    net.feeds[x][np.arange(steps)[:, None] >= lengths] = np.nan
    net.check(*outputs, expected=expected)
