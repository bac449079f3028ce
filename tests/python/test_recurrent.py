"""RNN, GRU and LSTM against their equations in float64. ONNX Runtime mishandles the edges."""

import numpy as np
import pytest

import rondel
from onnx_models import Net

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
USUAL = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
# Each function's count of parameters, and its formula.
FUNCTIONS = {
    "Sigmoid": (0, lambda x: 0.5 + 0.5 * np.tanh(x / 2)),
    "Tanh": (0, np.tanh),
    "Relu": (0, lambda x: np.maximum(x, 0)),
    "Softsign": (0, lambda x: x / (1 + np.abs(x))),
    "Softplus": (0, lambda x: np.logaddexp(x, 0)),
    "LeakyRelu": (1, lambda x, a: np.where(x < 0, a * x, x)),
    "ThresholdedRelu": (1, lambda x, a: np.where(x > a, x, 0)),
    "Elu": (1, lambda x, a: np.where(x < 0, a * np.expm1(x), x)),
    "Affine": (2, lambda x, a, b: a * x + b),
    "ScaledTanh": (2, lambda x, a, b: a * np.tanh(b * x)),
    "HardSigmoid": (2, lambda x, a, b: np.clip(a * x + b, 0, 1)),
}
families = pytest.mark.parametrize("family", GATES)


def activations_of(family, attributes):
    lists = [iter(attributes.get(name, [])) for name in ["activation_alpha", "activation_beta"]]
    bound = []
    for name in attributes.get("activations", USUAL[family] * 2):
        count, formula = FUNCTIONS[name]
        values = [next(source) for source in lists[:count]]
        bound.append(lambda x, formula=formula, values=values: formula(x, *values))
    return bound


def step(family, attributes, functions, from_x, r, r_bias, peepholes, h, c):
    limit = attributes.get("clip", np.inf)

    def activate(index, total):
        return functions[index](np.clip(total, -limit, limit))

    xs, hs = np.split(from_x, GATES[family], 1), np.split(h @ r.T + r_bias, GATES[family], 1)
    if family == "RNN":
        return activate(0, xs[0] + hs[0]), c
    if family == "GRU":
        update, reset = activate(0, xs[0] + hs[0]), activate(0, xs[1] + hs[1])
        if attributes.get("linear_before_reset"):
            recurrent = reset * hs[2]
        else:
            recurrent = (reset * h) @ np.split(r, 3)[2].T + np.split(r_bias, 3)[2]
        return (1 - update) * activate(1, xs[2] + recurrent) + update * h, c
    p = np.split(peepholes, 3)
    i = activate(0, xs[0] + hs[0] + p[0] * c)
    f = 1 - i if attributes.get("input_forget") else activate(0, xs[2] + hs[2] + p[2] * c)
    c = f * c + i * activate(1, xs[3] + hs[3])
    return activate(0, xs[1] + hs[1] + p[1] * c) * functions[2](c), c


def reference(family, attributes, operands):
    """On time-major operands, all present."""
    x, w, r, bias, lengths, h, c, peepholes = (a.astype(np.float64) for a in operands)
    y = np.zeros((len(x), *h.shape))
    for d in range(len(w)):
        functions = activations_of(family, attributes)[d * len(USUAL[family]) :]
        w_bias, r_bias = np.split(bias[d], 2)
        backwards = d == 1 or attributes.get("direction") == "reverse"
        from_x = x @ w[d].T + w_bias
        for t in range(len(x))[:: -1 if backwards else 1]:
            weights = r[d], r_bias, peepholes[d]
            next_h, next_c = step(family, attributes, functions, from_x[t], *weights, h[d], c[d])
            live = t < lengths
            y[t, d, live] = h[d, live] = next_h[live]
            c[d, live] = next_c[live]
    return [a.astype(operands[0].dtype) for a in [y, h, c][: 3 if family == "LSTM" else 2]]


def layer(net, family, x, units, given=("B", "h", "c"), place=None, **attributes):
    """Adds a layer with the optional inputs in `given`. Returns its outputs and their values."""
    steps, batch, features = x.shape
    d, rows = 2 if attributes.get("direction") == "bidirectional" else 1, GATES[family] * units
    optional = {
        "B": net.random(d, 2 * rows, scale=0.3),
        "lengths": net.rng.integers(0, steps + 1, batch).astype(np.int32),
        "h": net.random(d, batch, units, scale=0.5),
        "c": net.random(d, batch, units, scale=0.5),
        "P": net.random(d, 3 * units, scale=0.3),
    }
    # Small recurrent weights make the layer forget, so that rounding does not build up.
    weights = [
        net.random(d, rows, features, scale=max(features, 1) ** -0.5),
        net.random(d, rows, units, scale=0.4 * units**-0.5),
    ]
    weights = [a.astype(x.dtype) for a in weights]
    optional = {name: a if name == "lengths" else a.astype(x.dtype) for name, a in optional.items()}
    for name in optional.keys() - set(given):
        optional[name][...] = steps if name == "lengths" else 0
    expected = reference(family, attributes, [x, *weights, *optional.values()])
    if attributes.get("layout"):
        x, optional["h"], optional["c"] = (
            a.swapaxes(0, 1).copy() for a in [x, optional["h"], optional["c"]]
        )
        expected = [expected[0].transpose(2, 0, 1, 3), *(a.swapaxes(0, 1) for a in expected[1:])]
    operands = weights + [a if name in given else None for name, a in optional.items()]
    operands = operands[: 7 if family == "LSTM" else 5]
    operands = [a if a is None or place is None else place(a) for a in operands]
    outputs = net.op(
        family, net.feed(x), *operands, hidden_size=units, outputs=len(expected), **attributes
    )
    return outputs, expected


def random_attributes(net, family):
    attributes = {"direction": net.pick("forward", "reverse", "bidirectional")}
    if net.opset >= 14:
        attributes["layout"] = net.between(0, 1)
    if family == "GRU":
        attributes["linear_before_reset"] = net.between(0, 1)
    if family == "LSTM":
        attributes["input_forget"] = net.pick(0, 0, 0, 1)
    if net.pick(0, 0, 0, 1):
        attributes["clip"] = 0.75
    return attributes


@families
@pytest.mark.parametrize("seed", range(30))
def test_random_layers(family, seed):
    net = Net(seed, [7, 14, 22][seed % 3])
    x = net.random([0, 1, 2, 7, 19][seed % 5], net.pick(0, 1, 1, 2, 3, 31), net.pick(1, 5, 16))
    given = [name for name in ["B", "lengths", "h", "c", "P"] if net.pick(True, False)]
    units, attributes = net.pick(1, 3, 8, 13, 33), random_attributes(net, family)
    outputs, expected = layer(net, family, x, units, given, net.either, **attributes)
    net.check(*outputs, expected=expected)


@families
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)])
def test_every_attribute_at_random(family, dtype, tolerance):
    for seed in range(150):
        net = Net(seed, 22)
        attributes = random_attributes(net, family)
        if net.pick(True, False):
            count = len(USUAL[family]) * (2 if attributes["direction"] == "bidirectional" else 1)
            # ThresholdedRelu jumps, so rounding could put a sum on its other side.
            smooth = [name for name in FUNCTIONS if name != "ThresholdedRelu"]
            attributes["activations"] = [net.pick(*smooth) for _ in range(count)]
            for name in ["activation_alpha", "activation_beta"]:
                attributes[name] = [net.between(1, 6) / 16 for _ in range(count)]
            attributes["clip"] = 1.0  # Unbounded gates would make the state explode.
        x = net.random(net.between(0, 8), net.between(1, 4), net.between(1, 9)).astype(dtype)
        given = [name for name in ["B", "lengths", "h", "c", "P"] if net.pick(True, False)]
        outputs, expected = layer(
            net, family, x, net.between(1, 20), given, net.either, **attributes
        )
        for got, wanted in zip(net.run(*outputs, dtypes=[dtype] * 3), expected, strict=True):
            np.testing.assert_allclose(
                got, wanted, rtol=tolerance, atol=tolerance, err_msg=f"seed {seed}", strict=True
            )


@families
@pytest.mark.parametrize("function", FUNCTIONS)
def test_activations(family, function):
    net = Net()
    names = [*USUAL[family][:-1], function, "HardSigmoid", *[function] * (len(USUAL[family]) - 1)]
    outputs, expected = layer(
        net,
        family,
        net.random(4, 2, 3),
        5,
        direction="bidirectional",
        activations=names,
        activation_alpha=[0.5, 0.25, 0.75, 0.375],
        activation_beta=[0.125, 0.625, 0.875, 0.25],
    )
    net.check(*outputs, expected=expected)


@pytest.mark.parametrize(
    ("family", "attributes"),
    [("RNN", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("LSTM", {})],
    ids=str,
)
@pytest.mark.parametrize(
    ("steps", "batch", "units", "direction", "given"),
    [
        (1100, 1, 11, "forward", ["B", "h", "c"]),
        (301, 3, 20, "bidirectional", ["B", "lengths", "h", "c", "P"]),
        (9, 1, 203, "reverse", ["B", "h", "c"]),
        (6, 37, 70, "bidirectional", ["B", "lengths"]),
    ],
    ids=["long", "long-ragged", "wide", "many-rows"],
)
def test_large_layers(family, attributes, steps, batch, units, direction, given):
    net = Net()
    x = net.random(steps, batch, 6)
    outputs, expected = layer(net, family, x, units, given, direction=direction, **attributes)
    net.check(*outputs, expected=expected)


@families
def test_any_one_output_alone(family):
    net = Net()
    outputs, expected = layer(net, family, net.random(70, 2, 3), 5, direction="bidirectional")
    for index, name in enumerate(outputs):
        net.nodes[0].output[:] = [""] * index + [name]
        net.check(name, expected=[expected[index]])


@families
@pytest.mark.parametrize("clip", [{}, {"clip": 3.0}], ids=str)
def test_nan_reaches_the_later_steps_of_its_row_only(family, clip):
    net = Net()
    x = net.random(6, 3, 4)
    x[2, 1, 0] = np.nan
    outputs, expected = layer(net, family, x, 5, **clip)
    assert np.isnan(expected[0]).sum() == 4 * 5
    net.check(*outputs, expected=expected)


@pytest.mark.parametrize(
    ("attributes", "lengths", "cause"),
    [
        ({}, [4, 1], "sequence_lens from 0 to 3, got 4"),
        ({}, [1, -1], "sequence_lens from 0 to 3, got -1"),
        ({}, [1], "sequence_lens of int32"),
        ({"hidden_size": -4}, [3, 3], "hidden_size must be positive"),
        ({"layout": 2}, [3, 3], "layout must be 0 or 1"),
        ({"clip": -1.0}, [3, 3], "clip must be positive"),
        ({"direction": "up"}, [3, 3], "direction must be"),
        ({"direction": "bidirectional"}, [3, 3], "expected W of shape"),
        ({"activations": ["Tanh"]}, [3, 3], "expected 2 activations"),
        ({"activations": ["Tanh", "Sine"]}, [3, 3], "'Sine' is unknown"),
        ({"activations": ["Tanh", "Affine"]}, [3, 3], "needs an alpha and a beta"),
    ],
)
def test_refusals(attributes, lengths, cause):
    net = Net()
    weights = net.random(1, 15, 4), net.random(1, 15, 5)
    y = net.op("GRU", net.x(3, 2, 4), *weights, None, net.feed(np.int32(lengths)), **attributes)
    with pytest.raises(rondel.Error, match=cause):
        net.run(y)
