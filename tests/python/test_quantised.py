"""Quantised files: sums of integers are exact, and rounding is as in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from onnxruntime.quantization import (
    CalibrationDataReader,
    QuantFormat,
    QuantType,
    quantize_dynamic,
    quantize_static,
)

import rondel
from conftest import ROOT
from onnx_models import INSTRUCTION_SETS, SCHEDULES, Net, assert_close, ints, open_session

WRITES = {
    "trace_words": {
        "DynamicQuantizeLSTM",
        "DynamicQuantizeLinear",
        "MatMulInteger",
        "DequantizeLinear",
    },
    "trace_stacked": {"DynamicQuantizeLSTM"},
    "trace_ocr": {"ConvInteger", "MatMulInteger"},
    "keras_translator": {"DynamicQuantizeLSTM", "MatMulInteger"},
}


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weight_type", [QuantType.QInt8, QuantType.QUInt8])
@pytest.mark.parametrize("name", WRITES)
def test_quantised_models(name, weight_type, per_channel, tmp_path):
    source, path = ROOT / "tests" / "exported" / f"{name}.onnx", tmp_path / "model.onnx"
    # Without VNNI, ONNX Runtime's products saturate unless the weights keep to 7 bits.
    quantize_dynamic(
        onnx.load(source), path, per_channel=per_channel, weight_type=weight_type, reduce_range=True
    )
    assert {node.op_type for node in onnx.load(path).graph.node} >= WRITES[name]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    oracle = onnxruntime.InferenceSession(path, options)
    samples = np.load(source.with_suffix(".npz"))
    feeds = {info.name: samples[f"0.in.{i}"] for i, info in enumerate(oracle.get_inputs())}
    for file in [path, *[tmp_path / "fused.onnx"] * (name == "trace_words")]:
        for got, wanted in zip(
            rondel.Session(file).run(None, feeds), oracle.run(None, feeds), strict=True
        ):
            assert_close(got, wanted)


@pytest.mark.parametrize("depth", [0, 256, 257, 1500])
def test_long_sums_of_the_largest_products_are_exact(depth):
    net = Net()
    x = net.rng.integers(250, 256, (3, depth)).astype(np.uint8)
    w = net.rng.integers(120, 128, (depth, 5)).astype(np.int8)
    expected = (x.astype(np.int64) @ (w.astype(np.int64) + 128)).astype(np.int32)
    outputs = [
        net.op("MatMulInteger", net.feed(x), weights, None, np.int8(-128))
        for weights in [w, net.feed(w)]
    ]
    net.check(*outputs, expected=[expected, expected])


@pytest.mark.parametrize("groups", [1, 2])
def test_long_convolutions_are_exact(groups):
    net = Net()
    x = net.rng.integers(250, 256, (1, 140, 4, 5)).astype(np.uint8)
    w = net.rng.integers(250, 256, (2, 140 // groups, 3, 3)).astype(np.uint8)
    net.check(net.op("ConvInteger", net.feed(x), w, np.uint8(1), group=groups, pads=[1, 0, 1, 0]))


class ContribNet(Net):
    def model(self, *outputs, dtypes=None):
        model = super().model(*outputs, dtypes=dtypes)
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        return model

    def contrib(self, op_type, *operands, **attributes):
        return self.op(op_type, *operands, domain="com.microsoft", **attributes)

    def levels(self, dtype, *shape):
        limits = np.iinfo(dtype)
        return np.asarray(self.rng.integers(limits.min, limits.max + 1, shape), dtype)

    def scales(self, *shape, size=0.01):
        return np.asarray(self.rng.uniform(size / 2, size, shape), np.float32)

    def check_within(self, *outputs, most, share=1.0):
        """Where a value lies between two levels, the two runtimes may round it differently."""
        expected = self.oracle(*outputs)
        model = self.model(*outputs, dtypes=[e.dtype for e in expected]).SerializeToString()
        for isa in INSTRUCTION_SETS:
            first, *others = (open_session(model, isa, *s).run(None, self.feeds) for s in SCHEDULES)
            for index, (got, wanted) in enumerate(zip(first, expected, strict=True)):
                assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
                error = np.abs(got.astype(float) - wanted)
                assert error.max() <= most, f"output {index} on {isa}"
                assert (error > 1e-4).mean() <= share, f"output {index} on {isa}"
                assert all(other[index].tobytes() == got.tobytes() for other in others)


@pytest.mark.parametrize("seed", range(24))
def test_products_of_any_levels_are_exact(seed):
    net = ContribNet(seed)
    rows, depth, columns = (net.pick(1, 3, 7, 33, 130, 301) for _ in range(3))
    x_type, w_type = net.pick(np.uint8, np.int8), net.pick(np.uint8, np.int8)
    x = net.levels(x_type, *net.pick([], [2]), rows, depth)
    w = net.levels(w_type, depth, columns)
    x_zero, w_zero = net.levels(x_type), net.levels(w_type, *net.pick([], [columns]))
    expected = (x.astype(np.int64) - x_zero) @ (w.astype(np.int64) - w_zero)
    y = net.op("MatMulInteger", net.feed(x), net.either(w), net.either(x_zero), net.either(w_zero))
    net.check(y, expected=[expected.astype(np.int32)])


@pytest.mark.parametrize("seed", range(40))
def test_convolutions_of_any_levels_are_exact(seed):
    net = ContribNet(seed)
    axes, groups = net.pick(1, 1, 2, 2, 3), net.pick(1, 1, 2)
    channels, filters = net.pick(1, 3, 8, 21), net.pick(1, 4, 13, 40)
    taps, dilations = net.between(1, 4, axes), net.between(1, 3, axes)
    longest = [net.pick(3, 700), net.pick(3, 40), 3][axes - 1]
    extents = [(t - 1) * d + net.between(1, longest) for t, d in zip(taps, dilations, strict=True)]
    window = {
        "group": groups,
        "dilations": dilations,
        "strides": net.pick([1] * axes, net.between(1, 4, axes)),
        "pads": net.between(0, 3, 2 * axes),
    }
    x_type, w_type = net.pick(np.uint8, np.int8), net.pick(np.uint8, np.int8)
    x = net.levels(x_type, net.pick(1, 2), groups * channels, *extents)
    w = net.levels(w_type, groups * filters, channels, *taps)
    x_zero, w_zero = net.levels(x_type), net.levels(w_type, *net.pick([], [groups * filters]))
    plain = Net()
    centred = w.astype(np.float32) - w_zero.reshape(-1, *[1] * (axes + 1))
    y = plain.op("Conv", plain.feed(x.astype(np.float32) - x_zero), centred, **window)
    expected = plain.oracle(y)[0]
    assert np.abs(expected).max() < 2**22  # So float32 holds every partial sum.
    weights = net.feed(w) if net.pick(False, False, True) else w
    y = net.op("ConvInteger", net.feed(x), weights, net.either(x_zero), w_zero, **window)
    net.check(y, expected=[np.rint(expected).astype(np.int32)])


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("axis", [None, 0, 2])
@pytest.mark.parametrize("length", [1, 5, 16, 37])
def test_levels_round_to_even_and_saturate(dtype, axis, length):
    net = ContribNet()
    shape = (3, 4, length)
    count = [] if axis is None else [shape[axis]]
    scale = np.float32(2.0) ** net.rng.integers(-3, 3, count).astype(np.float32)
    zero = net.levels(dtype, *count)
    x = net.rng.integers(-1200, 1200, shape).astype(np.float32) / 4
    x.flat[:2] = np.inf, -1e30
    along = {} if axis is None else {"axis": axis}
    levels = net.op("QuantizeLinear", net.feed(x), scale, zero, **along)
    back = net.contrib("DequantizeLinear", levels, scale, zero, **along)
    again = net.contrib("QuantizeLinear", back, scale, zero, **along)
    net.check(levels, back, again, *net.op("DynamicQuantizeLinear", net.x(*shape), outputs=3))


@pytest.mark.parametrize("seed", range(16))
def test_quantised_lstm_with_every_option(seed):
    net = ContribNet(seed)
    steps, batch, features = net.pick(1, 6), net.pick(1, 3, 8), net.pick(5, 70)
    units, directions = net.pick(3, 20, 130), net.pick(1, 2)
    each = [directions, *net.pick([], [4 * units])]
    operands = []
    for depth in features, units:
        # ONNX Runtime's sums of uint8 weights never saturate.
        zero = np.broadcast_to(np.uint8(net.between(120, 135)), each)
        levels = net.levels(np.uint8, directions, depth, 4 * units)
        operands.append((net.either(levels), net.scales(*each, size=0.01 / depth**0.5), zero))
    lengths = net.pick(None, np.int32([steps, *net.between(1, steps, batch - 1)]))
    outputs = net.contrib(
        "DynamicQuantizeLSTM",
        net.x(steps, batch, features),
        operands[0][0],
        operands[1][0],
        net.either(net.random(directions, 8 * units, scale=0.3)),
        lengths,
        net.feed(net.random(directions, batch, units, scale=0.3)),
        net.x(directions, batch, units),
        net.pick(None, None, net.random(directions, 3 * units)),
        *operands[0][1:],
        *operands[1][1:],
        outputs=3,
        hidden_size=units,
        direction="bidirectional" if directions == 2 else net.pick("forward", "reverse"),
    )
    net.check_within(*outputs, most=0.01)


@pytest.mark.parametrize("scale_shape", [[], [1, 1, 1, 1], [6], [4, 1]])
@pytest.mark.parametrize("bias_shape", [[6], [4, 6], [2, 1, 1, 6]])
def test_any_scale_and_bias_after_an_integer_product(scale_shape, bias_shape):
    net = ContribNet()
    x, x_scale, x_zero = net.op("DynamicQuantizeLinear", net.x(3, 4, 9), outputs=3)
    sums = net.op("MatMulInteger", x, net.levels(np.uint8, 9, 6), x_zero, np.uint8(130))
    scale = net.op("Mul", net.scales(*scale_shape), x_scale)
    y = net.op("Mul", scale, net.op("Cast", sums, to=onnx.TensorProto.FLOAT))
    net.check(net.op("Add", net.random(*bias_shape), y))


def static_model(net):
    """A graph with most of the operators that the static quantiser has a form for."""
    x = net.x(2, 4, 10, 12)
    a = net.op("Conv", x, net.random(8, 4, 3, 3, scale=0.2), net.random(8), pads=[1] * 4)
    a = net.op("MaxPool", net.op("Relu", a), kernel_shape=[2, 2], strides=[2, 2])
    b = net.op("Conv", a, net.random(8, 1, 3, 3, scale=0.3), group=8, pads=[1] * 4)
    c = net.op("Add", net.op("LeakyRelu", b, alpha=0.2), net.op("Mul", a, net.op("Sigmoid", b)))
    d = net.op("Concat", c, net.op("AveragePool", a, kernel_shape=[1, 1]), axis=1)
    e = net.op("Reshape", net.op("GlobalAveragePool", d), ints(2, 16))
    f = net.op("Gemm", e, net.random(24, 16, scale=0.2), net.random(24), transB=1)
    return net.op("Softmax", net.op("MatMul", f, net.random(24, 5, scale=0.1)), axis=-1), d


def quantise_statically(net, outputs, path, **options):
    class Reader(CalibrationDataReader):
        feeds = iter([net.feeds])

        def get_next(self):
            return next(self.feeds, None)

    quantize_static(net.model(*outputs), path, Reader(), reduce_range=True, **options)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("activation_type", [QuantType.QInt8, QuantType.QUInt8])
@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
def test_statically_quantised_models(form, activation_type, per_channel, tmp_path):
    net, path = Net(opset=17), tmp_path / "model.onnx"
    options = {"quant_format": form, "activation_type": activation_type, "per_channel": per_channel}
    quantise_statically(net, static_model(net), path, **options)
    expected = onnxruntime.InferenceSession(path).run(None, net.feeds)
    for isa in INSTRUCTION_SETS:
        got = open_session(path, isa, "auto", 2).run(None, net.feeds)
        for ours, theirs in zip(got, expected, strict=True):
            levels = np.abs(ours - theirs) / (max(1, np.ptp(theirs)) / 255)
            assert levels.max() < 4
            assert levels.mean() < 0.5


def test_a_dequantised_convolution_streams(tmp_path):
    net, path = Net(opset=17), tmp_path / "model.onnx"
    x = net.parameter(shape=[1, 6, "time"])
    net.feeds[x] = net.random(1, 6, 60)
    y = net.op("Conv", x, net.random(8, 6, 3, scale=0.2), net.random(8), pads=[4, 0], dilations=[2])
    y = net.op("MatMul", net.op("Transpose", y, perm=[0, 2, 1]), net.random(8, 5))
    quantise_statically(net, [y], path, activation_type=QuantType.QUInt8)
    session = rondel.Session(path)
    stream = session.stream()
    chunks = [stream.push({x: part})[y] for part in np.split(net.feeds[x], [1, 4, 40], axis=2)]
    assert np.array_equal(np.concatenate(chunks, 1), session.run(None, net.feeds)[0])


@pytest.mark.parametrize("seed", range(8))
def test_qgemm(seed):
    net = ContribNet(seed)
    trans_a, trans_b, each = net.pick(0, 1), net.pick(0, 1), net.pick([], [9])
    a = net.levels(np.uint8, *[4, 30][:: 1 - 2 * trans_a])
    b = net.levels(np.uint8, *[30, 9][:: 1 - 2 * trans_b])
    offsets = net.rng.integers(-9999, 9999, net.pick([9], [4, 9], [4, 1], [])).astype(np.int32)
    result = net.pick([], [np.float32(0.1), np.uint8(120)])
    operands = [net.feed(a), net.scales(), np.uint8(125), b, net.scales(*each)]
    operands += [net.levels(np.uint8, *each), offsets, *result]
    y = net.contrib("QGemm", *operands, alpha=0.75, transA=trans_a, transB=trans_b)
    net.check_within(y, most=1, share=0.03)


def test_qlinear_operators_that_the_quantiser_seldom_writes():
    net = ContribNet()
    x = [net.feed(net.levels(np.uint8, 2, 5, 6, 4)), np.float32(0.02), np.uint8(100)]
    y = [net.feed(net.levels(np.uint8, 2, 5, 6, 4)), np.float32(0.03), np.uint8(140)]
    w = [net.levels(np.uint8, 7, 4, 2, 2), net.scales(7), np.uint8(128)]
    result = [np.float32(0.04), np.uint8(120)]
    outputs = [
        net.contrib("QLinearWhere", net.random(6, 1) > 0, *x, *y, *result),
        net.contrib("QLinearConv", *x, *w, *result, channels_last=1),
        net.contrib("QLinearAveragePool", *x, *result, kernel_shape=[3, 3], channels_last=1),
        net.contrib("QLinearGlobalAveragePool", *x, *result, channels_last=1),
        net.contrib("QLinearSoftmax", *x, np.float32(1 / 256), np.uint8(0), axis=2, opset=11),
    ]
    net.check_within(*outputs, most=1, share=0.1)


@pytest.mark.parametrize("zeros", [None, np.uint8, np.float32])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_weights_of_a_few_bits_in_blocks(bits, zeros):
    net = ContribNet()
    depth, columns, blocks = 70, 9, 3

    def packed(numbers):
        numbers = np.pad(numbers, [(0, 0), (0, -numbers.shape[1] % (8 // bits))])
        shifted = numbers.reshape(columns, -1, 8 // bits) << np.arange(0, 8, bits)
        return shifted.sum(2).astype(np.uint8)

    levels = net.rng.integers(0, 2**bits, (columns, blocks * 32))
    zero = net.rng.integers(0, 2**bits, (columns, blocks)) if zeros else 2 ** (bits - 1)
    scales, x, bias = net.scales(columns, blocks), net.random(2, 3, depth), net.random(columns)
    weights = (levels.reshape(columns, blocks, 32).T - np.transpose(zero)).T * scales[:, :, None]
    given = zeros and (packed(zero) if zeros is np.uint8 else zero.astype(zeros))
    operands = [net.feed(x), packed(levels).reshape(columns, blocks, -1), scales, given, None, bias]
    y = net.contrib("MatMulNBits", *operands, K=depth, N=columns, bits=bits, block_size=32)
    expected = x @ weights.reshape(columns, -1)[:, :depth].T + bias
    net.check(y, expected=[expected.astype(np.float32)])
    if bits == 4:
        assert_close(net.oracle(y)[0], expected.astype(np.float32))


def test_operands_that_do_not_fit_are_refused():
    x, w, one = np.zeros((1, 2, 20), np.uint8), np.zeros((4, 2, 3), np.int8), np.float32(1)
    floats = np.zeros((1, 16), np.float32)
    blocks = {"K": 16, "N": 4, "block_size": 16, "domain": "com.microsoft"}
    for op_type, operands, attributes, cause in [
        ("ConvInteger", [x, w, None, np.int8([1, 2])], {}, "one for each of 4 filters"),
        ("ConvInteger", [x, w, np.int8(1)], {}, "operand of uint8"),
        ("ConvInteger", [x, w[:, :1]], {}, "do not fit"),
        ("MatMulInteger", [x, w[0]], {}, "can be multiplied"),
        ("MatMulInteger", [x, x[0].T, None, np.uint8([1, 2, 3])], {}, "broadcast together"),
        ("MatMulNBits", [floats, x, one], blocks, "expected B with 32 elements"),
        ("MatMulNBits", [floats, x, one], blocks | {"bits": 3}, "2, 4 or 8 bits"),
    ]:
        net = ContribNet()
        y = net.op(op_type, net.feed(operands[0]), *operands[1:], **attributes)
        with pytest.raises(rondel.Error, match=cause):
            net.run(y)
