"""Ranking, indexing, resizing and transforms, on random shapes, against ONNX Runtime or NumPy."""

import math

import numpy as np
import pytest

import rondel
from onnx_models import Net, ints

f32, i64 = np.float32, np.int64
seeds = pytest.mark.parametrize("seed", range(12))


def random_shape(net, least_rank=1):
    return net.between(1, 5, net.between(least_rank, 4))


@pytest.mark.parametrize(
    ("op_type", "exact"),
    [("Log", np.log), ("Erf", np.vectorize(math.erf)), ("Softplus", lambda x: np.logaddexp(x, 0))],
)
def test_series_keep_their_relative_error_everywhere(op_type, exact):
    net = Net()
    sizes = np.concatenate(
        [np.geomspace(1e-30, 3e38, 20_000), np.linspace(0, 5, 20_001), [np.inf, np.nan]]
    )
    x = f32(np.concatenate([sizes, -sizes, [1]]))
    with np.errstate(all="ignore"):
        wanted = exact(x.astype(np.float64))
    np.testing.assert_allclose(
        net.run(net.op(op_type, net.feed(x)))[0], wanted, rtol=5e-7, atol=1e-37
    )


@seeds
def test_ranking_and_running_sums(seed):
    net = Net(seed)
    shape = random_shape(net)
    axis = net.between(-len(shape), len(shape) - 1)
    x = net.feed(net.rng.integers(-2, 3, shape).astype(net.pick(f32, np.int32)))  # With ties.
    flags = {"axis": axis, "keepdims": net.between(0, 1), "select_last_index": net.between(0, 1)}
    top = net.op(
        "TopK",
        x,
        net.either(ints(net.between(1, shape[axis]))),
        axis=axis,
        largest=net.between(0, 1),
        outputs=2,
    )
    sums = net.op(
        "CumSum", x, net.either(i64(axis)), exclusive=net.between(0, 1), reverse=net.between(0, 1)
    )
    net.check(net.op("ArgMax", x, **flags), net.op("ArgMin", x, **flags), *top, sums)


def test_nan_ranks_first():
    net = Net()
    x = net.feed(f32([1, np.nan, 3, np.nan, -np.inf]))
    outputs = [net.op("ArgMax", x), net.op("ArgMin", x), net.op("TopK", x, ints(5), outputs=2)[1]]
    net.check(*outputs, expected=[ints(1), ints(1), ints(1, 3, 2, 0, 4)])


@seeds
def test_gathering_and_scattering_elements(seed):
    net = Net(seed)
    shape = random_shape(net)
    axis = net.between(0, len(shape) - 1)
    extents = [net.between(1, 7 if i == axis else n) for i, n in enumerate(shape)]
    x, indices = net.x(*shape), net.either(net.rng.integers(-shape[axis], shape[axis], extents))
    reduction = net.pick("none", "add", "mul", "min", "max")
    shared = net.between(0, len(shape) - 1)
    addressed = shape[shared : net.between(shared + 1, len(shape))]
    tuples = net.rng.integers(0, addressed, (*shape[:shared], 3, len(addressed)))
    net.check(
        net.op("GatherElements", x, indices, axis=axis),
        net.op("ScatterElements", x, indices, net.x(*extents), axis=axis, reduction=reduction),
        net.op("GatherND", x, net.either(tuples), batch_dims=shared),
    )


@seeds
def test_selecting(seed):
    net = Net(seed)
    shape = random_shape(net, 2)
    x, time = net.x(*shape), net.between(0, 1)
    lengths = net.either(
        net.rng.integers(net.pick(1, shape[time]), shape[time] + 1, shape[1 - time])
    )
    net.check(
        net.op("NonZero", net.op("Relu", x)),
        net.op("Compress", x, net.feed(net.random(shape[1]) > 0), axis=1),
        net.op("Trilu", x, net.either(i64(net.between(-2, 2))), upper=net.between(0, 1)),
        net.op("ReverseSequence", x, lengths, time_axis=time, batch_axis=1 - time),
        net.op("OneHot", net.feed(net.rng.integers(-6, 6, shape)), i64(4), f32([-1, 2]), axis=time),
    )


@pytest.mark.parametrize("seed", range(40))
def test_resize(seed):
    net = Net(seed, 19)
    x = net.x(1, 2, *net.between(2, 9, 2))
    mode = net.pick("nearest", "nearest", "linear", "cubic")
    attributes = {
        "coordinate_transformation_mode": net.pick(
            "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"
        ),
        "nearest_mode": net.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    }
    if net.pick(True, False):
        size = [None, ints(1, 2, *net.between(2, 14, 2))]
    else:
        size = [net.either(f32([1, 1, net.pick(0.5, 0.75, 2, 3), net.pick(0.5, 1, 1.5, 4)]))]
    net.check(net.op("Resize", x, None, *size, mode=mode, **attributes))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(("opset", "op_type"), [(7, "Upsample"), (9, "Upsample"), (10, "Resize")])
def test_early_forms_of_resize(opset, op_type, mode):
    net, scales = Net(opset=opset), [1.0, 1.0, 2.0, 1.5]
    x = net.x(1, 2, 3, 4)
    net.check(
        net.op(op_type, x, scales=scales, mode=mode)
        if opset == 7
        else net.op(op_type, x, f32(scales), mode=mode)
    )


@pytest.mark.parametrize("length", [1, 2, 7, 64, 400, 1031])
def test_fourier_transforms_keep_float64_accuracy(length):
    net = Net()
    x = net.rng.standard_normal((2, 300, 3, 2))
    whole, real = x @ [1, 1j], x[..., 0]
    forms = [
        (x, {}, np.fft.fft(whole, length, 1)),
        (x, {"inverse": 1}, np.fft.ifft(whole, length, 1)),
        (x[..., :1].copy(), {"onesided": 1}, np.fft.rfft(real, length, 1)),
        (x, {"inverse": 1, "onesided": 1}, np.fft.irfft(whole, length, 1)),
    ]
    outputs = [net.op("DFT", net.feed(a), i64(length), i64(1), **flags) for a, flags, _ in forms]
    for got, (_, _, wanted) in zip(net.run(*outputs, dtypes=["f8"] * 4), forms, strict=True):
        np.testing.assert_allclose(got @ [1, 1j][: got.shape[-1]], wanted, atol=1e-11)


@pytest.mark.parametrize("length", [16, 20])
@pytest.mark.parametrize("last_axis", [(), (1,)])
def test_stft(length, last_axis):
    net = Net()
    x = net.random(2, 70)
    frames = (
        np.lib.stride_tricks.sliding_window_view(x, length, 1)[:, ::7] * np.hanning(length + 1)[:-1]
    )
    spectrum = np.fft.rfft(frames)
    y = net.op(
        "STFT", net.feed(x.reshape(2, 70, *last_axis)), i64(7), net.op("HannWindow", i64(length))
    )
    net.check(y, expected=[f32(np.stack([spectrum.real, spectrum.imag], -1))])


@seeds
def test_windows_of_three_axes(seed):
    net = Net(seed)
    groups, taps = net.between(1, 2), net.between(2, 3, 3)
    x = net.x(2, 4, *net.between(5, 7, 3))
    window = {
        "strides": net.between(1, 2, 3),
        "pads": net.between(0, 1, 6),
        "dilations": net.between(1, 2, 3),
    }
    net.check(
        net.op(
            "Conv",
            x,
            net.random(6, 4 // groups, *taps, scale=0.2),
            net.random(6),
            group=groups,
            **window,
        ),
        net.op("ConvTranspose", x, net.random(4, 3, *taps, scale=0.2), group=groups, **window),
        net.op("AveragePool", x, kernel_shape=taps, count_include_pad=net.between(0, 1), **window),
        *net.op("MaxPool", x, kernel_shape=taps, outputs=2, **window),
    )


@seeds
def test_sequences(seed):
    net = Net(seed)
    shape = random_shape(net)
    axis = net.between(0, len(shape) - 1)
    x = net.x(*shape)
    items = net.op(
        "SplitToSequence", x, net.pick(None, i64(2), ints(1, shape[axis] - 1)), axis=axis
    )
    items = net.op("SequenceInsert", items, x, net.either(i64(net.between(-1, 1))))
    items = net.op("SequenceErase", items, net.pick(None, i64(0), i64(-2)))
    item = net.op("SequenceAt", items, net.either(i64(net.between(-1, 0))))
    stacked = net.op(
        "ConcatFromSequence", net.op("SequenceConstruct", x, net.op("Neg", x)), axis=-1, new_axis=1
    )
    net.check(item, net.op("ConcatFromSequence", items, axis=axis), stacked)


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes", "cause"),
    [
        ("GatherElements", [ints(3)], {}, "index from -3 to 2, got 3"),
        ("GatherND", [ints(-4)], {}, "index from -3 to 2, got -4"),
        ("ScatterElements", [ints(3), f32([1])], {}, "index from -3 to 2, got 3"),
        ("ScatterND", [i64([[3]]), f32([1])], {"reduction": "add"}, "index from -3 to 2, got 3"),
        ("ScatterND", [i64([[0]]), f32([1])], {"reduction": "sum"}, "reduction of 'none', 'add'"),
        ("Compress", [np.ones(4, bool)], {}, "index from -3 to 2, got 3"),
        ("TopK", [ints(4)], {}, "cannot take 4 elements"),
        ("Resize", [None, f32([-1])], {}, "positive scale"),
        ("Resize", [], {}, "scales or sizes"),
        ("SequenceLength", [], {}, "expected a sequence, got float32"),
    ],
)
def test_refusals(op_type, operands, attributes, cause):
    net = Net()
    y = net.op(
        op_type, net.x(3), *(None if a is None else net.feed(a) for a in operands), **attributes
    )
    with pytest.raises(rondel.Error, match=cause):
        net.run(y)


def test_a_sequence_is_no_tensor():
    net = Net()
    items = net.op("SequenceConstruct", net.x(3))
    with pytest.raises(rondel.Error, match=r"output .*: expected a tensor, got a sequence"):
        net.run(items)
    with pytest.raises(
        rondel.Error, match=r"\(Neg\): expected a tensor for input 0, got a sequence"
    ):
        net.run(net.op("Neg", items))


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align", [0, 1])
@pytest.mark.parametrize(
    ("mode", "axes"), [("linear", 2), ("nearest", 2), ("cubic", 2), ("linear", 3)]
)
def test_grid_sample(mode, axes, align, padding):
    net = Net()
    x, grid = net.x(2, 3, *[4, 5, 2][:axes]), net.feed(net.random(2, *[3] * axes, axes, scale=1.5))
    net.check(net.op("GridSample", x, grid, mode=mode, align_corners=align, padding_mode=padding))


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_grid_sample_stays_inside_for_any_place(mode, padding):
    net = Net()
    grid = net.feed(np.float32([[[[np.nan, 0], [1e30, -1e30], [np.inf, -np.inf]]]]))
    ones = np.ones((1, 1, 2, 2), np.float32)
    (y,) = net.run(net.op("GridSample", ones, grid, mode=mode, padding_mode=padding))
    assert np.isnan(y.flat[0])
    assert y.flat[1] == pytest.approx(float(padding != "zeros"))
