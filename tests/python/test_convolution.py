"""Convolutions and pools on random geometry, against ONNX Runtime."""

import numpy as np
import pytest

import rondel
from onnx_models import Net


def random_window(net, dilates=True):
    """Returns the kernel's shape, the input's and the attributes."""
    rank = net.between(1, 2)
    taps = [net.pick(1, 2, 3, 3, 5) for _ in range(rank)]
    auto_pad = net.pick("NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    attributes = {"auto_pad": auto_pad, "strides": [net.pick(1, 1, 2, 3) for _ in taps]}
    dilations, pads = [1] * rank, [0] * 2 * rank
    if auto_pad.startswith("SAME"):  # The oracle has no dilation here, and crops past a stride.
        attributes["strides"] = list(map(min, attributes["strides"], taps))
    elif dilates:
        dilations = attributes["dilations"] = [net.pick(1, 1, 2, 3) for _ in taps]
    if auto_pad == "NOTSET":
        pads = attributes["pads"] = [net.between(0, n - 1) for n in taps * 2]
    least = [(n - 1) * dilations[i] + 1 - pads[i] - pads[rank + i] for i, n in enumerate(taps)]
    return taps, [max(n, 1) + net.pick(0, 1, 4, 13, 40) for n in least], attributes


def convolution(net, op_type, images, channels, filters, taps, extents, group=1, **attributes):
    """`channels` and `filters` are those of one group."""
    shape = (group * filters, channels) if op_type == "Conv" else (group * channels, filters)
    weights = net.random(*shape, *taps, scale=(max(channels, 1) * np.prod(taps)) ** -0.5)
    x, bias = net.x(images, group * channels, *extents), net.random(group * filters)
    return [
        net.op(op_type, x, *operands, group=group, **attributes)
        for operands in [(weights, bias), (net.feed(weights), net.feed(bias)), (weights,)]
    ]


def random_sizes(net):
    return net.between(1, 3), net.pick(1, 2, 7), net.pick(1, 3, 8, 21)


@pytest.mark.parametrize("seed", range(80))
def test_conv(seed):
    net = Net(seed, [7, 11, 22][seed % 3])
    taps, extents, attributes = random_window(net)
    group = net.pick(1, 1, 2, 5)
    net.check(*convolution(net, "Conv", *random_sizes(net), taps, extents, group, **attributes))


@pytest.mark.parametrize("seed", range(60))
def test_conv_transpose(seed):
    net = Net(seed, [11, 22][seed % 2])
    taps, extents, attributes = random_window(net)
    extents = [n + 4 for n in extents]  # So that the pads leave something.
    if not attributes["auto_pad"].startswith("SAME"):
        attributes["output_padding"] = [net.between(0, n - 1) for n in attributes["strides"]]
    sizes, group = random_sizes(net), net.pick(1, 1, 3)
    net.check(*convolution(net, "ConvTranspose", *sizes, taps, extents, group, **attributes))


@pytest.mark.parametrize(
    ("op_type", "sizes", "taps", "extents", "attributes"),
    [
        ("Conv", (1, 16, 34), [3, 3], [40, 50], {"pads": [1, 1, 1, 1]}),
        ("Conv", (5, 8, 9), [3, 3], [30, 31], {"strides": [2, 2]}),
        ("Conv", (1, 64, 66), [1, 1], [20, 20], {}),
        ("Conv", (1, 1, 1), [5, 5], [40, 40], {"group": 32, "pads": [2, 2, 2, 2]}),
        ("Conv", (1, 1, 258), [256], [640], {"strides": [128]}),
        ("Conv", (1, 2, 3), [9], [5000], {"dilations": [4]}),
        ("Conv", (2, 3, 40), [7], [1], {"pads": [3, 3]}),
        ("Conv", (2, 3, 2), [3], [2], {"pads": [9, 7], "strides": [4], "dilations": [2]}),
        ("Conv", (1, 3, 40), [1], [1], {"pads": [1, 1], "strides": [2]}),
        ("Conv", (0, 3, 4), [3], [9], {}),
        ("ConvTranspose", (1, 16, 18), [4, 4], [20, 30], {"strides": [2, 2]}),
        ("ConvTranspose", (1, 2, 40), [3], [1], {}),
        ("ConvTranspose", (1, 6, 1), [64], [900], {"strides": [16], "pads": [3, 5]}),
        ("ConvTranspose", (1, 30, 18), [3, 5], [50, 40], {"strides": [2, 3], "dilations": [2, 2]}),
        ("ConvTranspose", (1, 3, 2), [2], [1], {"strides": [500]}),
        ("Conv", (1, 70, 9), [2, 3], [5, 1700], {}),
        ("Conv", (1, 70, 9), [5], [1700], {"strides": [2], "pads": [2, 2]}),
        ("Conv", (2, 40, 30), [2, 2], [90, 21], {}),
        ("ConvTranspose", (1, 2, 3), [3, 3], [4, 5], {"strides": [2, 2], "output_shape": [8, 9]}),
    ],
    ids=str,
)
def test_chosen_sizes(op_type, sizes, taps, extents, attributes):
    net = Net()
    net.check(*convolution(net, op_type, *sizes, taps, extents, **attributes))


@pytest.mark.parametrize("seed", range(16))
def test_depthwise(seed):
    net = Net(seed)
    taps = [net.pick(3, 5), net.pick(1, 3, 5)]
    extents = [net.between(7, 12), net.between(9, 16) if seed % 3 == 1 else net.between(40, 110)]
    attributes = {"strides": [net.pick(1, 2), 1], "dilations": [1, net.pick(1, 2)]}
    pads = net.between(0, 3, 4)
    ys = convolution(net, "Conv", 2, 1, 1, taps, extents, 3, pads=pads, **attributes)
    net.check(net.op("Relu", ys[0]), *ys[1:])


def square_filters(net, x, channels, filters, pads):
    weights = net.random(filters, channels, 3, 3, scale=(9 * channels) ** -0.5)
    return net.op("Conv", x, weights, net.random(filters), pads=pads)


@pytest.mark.parametrize("seed", range(12))
def test_3x3_filters_with_an_activation_and_a_pool(seed):
    """Many channels take Winograd's algorithm, and few the direct one."""
    net = Net(seed)
    channels, filters = [(32, 32), (29, 70), (3, 6)][seed % 3]
    x = net.x(net.between(1, 2), channels, net.between(8, 14), net.pick(9, 30, 61))
    pads = net.pick([1] * 4, [0] * 4, [2, 0, 0, 5])
    plain, gated, pooled, ceiled = (square_filters(net, x, channels, filters, pads) for _ in "1234")
    gated = net.op("Mul", gated, net.op("Sigmoid", gated))
    halves = {"kernel_shape": [2, 2], "strides": [2, 2]}
    net.check(
        plain,
        net.op("MaxPool", gated, **halves),
        net.op("Abs", net.op("MaxPool", pooled, **halves)),
        net.op("MaxPool", ceiled, ceil_mode=1, **halves),
    )


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_pixel_reaches_only_the_outputs_that_read_it(bad):
    net = Net()
    x = net.random(1, 32, 16, 16)
    x[0, 5, 6, 9] = bad
    net.check(square_filters(net, net.feed(x), 32, 32, [1] * 4))


@pytest.mark.parametrize("shape", [(1, 0, 40), (1, 0, 3), (1, 2, 0)], ids=str)
@pytest.mark.parametrize("filters", [1, 9])
def test_an_empty_input_leaves_the_bias(shape, filters):
    net = Net()
    bias = net.random(filters)
    y = net.op("Conv", net.x(*shape), net.random(filters, shape[1], 3), bias, pads=[2, 2])
    net.check(y, expected=[np.tile(bias[:, None], (1, 1, shape[2] + 2))])


@pytest.mark.parametrize("seed", range(48))
def test_pools(seed):
    net = Net(seed, [7, 10, 19, 22][seed % 4])
    taps, extents, attributes = random_window(net, dilates=net.opset >= 19)
    extents = [n + 3 for n in extents]  # So that no dilated window holds only padding.
    if net.opset >= 19 and attributes["auto_pad"] == "NOTSET":
        attributes["ceil_mode"] = net.between(0, 1)
    x = net.x(2, net.pick(1, 3, 20), *extents)
    attributes["kernel_shape"] = taps
    averages = [net.op("AveragePool", x, count_include_pad=n, **attributes) for n in [0, 1]]
    net.check(net.op("MaxPool", x, **attributes), *averages, net.op("GlobalAveragePool", x))


@pytest.mark.parametrize(
    ("extents", "taps", "strides"),
    [
        ([3000], [100], [100]),
        ([3000], [7], [5]),
        ([9, 150], [2, 4], [1, 4]),
        ([70, 90], [3, 3], [2, 2]),
        ([5, 6, 7], [2, 3, 2], [2, 1, 2]),
    ],
    ids=str,
)
def test_pools_of_chosen_sizes(extents, taps, strides):
    net = Net()
    x, pads = net.x(2, 3, *extents), [1] * 2 * len(taps)
    attributes = {"kernel_shape": taps, "strides": strides, "pads": pads}
    net.check(net.op("MaxPool", x, **attributes), net.op("AveragePool", x, **attributes))


@pytest.mark.parametrize(
    ("x", "weights", "attributes", "cause"),
    [
        ((1, 2, 2), (1, 2, 3), {}, "covers a window of 3"),
        ((1, 3, 9), (1, 2, 3), {}, "do not fit"),
        ((1, 0, 9), (0, 0, 3), {"group": 2**62}, "do not fit"),
        ((1, 2, 9), (1, 2, 3), {"kernel_shape": [2]}, "kernel_shape"),
        ((1, 2, 9), (1, 2, 3), {"strides": [0]}, "strides"),
        ((1, 2, 9), (1, 2, 3), {"pads": [1]}, "pads"),
        ((1, 2, 9), (1, 2, 3), {"auto_pad": "SAME"}, "auto_pad"),
    ],
)
def test_refusals(x, weights, attributes, cause):
    net = Net()
    y = net.op("Conv", net.x(*x), net.random(*weights), **attributes)
    with pytest.raises(rondel.Error, match=cause):
        net.run(y)
