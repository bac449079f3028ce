"""Operators on random shapes and attributes, against ONNX Runtime. A test's seed is in its id."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

import rondel
from onnx_models import Net, ints

f32 = np.float32
INT64 = np.iinfo(np.int64)


def seeds(count):
    return pytest.mark.parametrize("seed", range(count))


def random_net(seed, *opsets):
    return Net(seed, opsets[seed % len(opsets)])


def random_shape(net, least_rank=1, extents=(1, 2, 3, 5, 9, 17)):
    return [net.pick(*extents) for _ in range(net.between(least_rank, 4))]


def broadcastable(net, shape):
    return [net.pick(1, extent, extent) for extent in shape[net.between(0, len(shape)) :]]


def some_axes(net, rank, negative):
    axes = net.rng.permutation(rank)[: net.between(1, rank)].tolist()
    return [axis - rank * net.pick(0, negative) for axis in axes]


def with_axes(net, op_type, x, axes, input_since, **attributes):
    if net.opset >= input_since:
        return net.op(op_type, x, net.either(ints(*axes)), **attributes)
    return net.op(op_type, x, axes=axes, **attributes)


@pytest.mark.parametrize("shape", [(), (0, 3), (7,), (3, 37), (40, 1001)], ids=str)
def test_functions_of_one_element(shape):
    net = Net()
    x = net.feed(net.random(*shape, scale=4))
    plain = "Abs Ceil Elu Erf Exp Floor HardSigmoid HardSwish Identity LeakyRelu Neg Reciprocal"
    plain += " Relu Sigmoid Softplus Softsign Tanh ThresholdedRelu Dropout"
    net.check(
        *(net.op(name, x) for name in plain.split()),
        *(net.op(name, net.op("Abs", x)) for name in ["Log", "Sqrt"]),
        *(net.op(n, x, alpha=0.3) for n in ["Elu", "HardSigmoid", "LeakyRelu", "ThresholdedRelu"]),
        *(net.op("Pow", net.op("Abs", x), f32(power)) for power in [2, 3, 0.5, -1.5]),
        net.op("Clip", x, f32(-1), f32(2)),
        net.op("Clip", x, None, net.feed(f32(2))),
        net.op("Clip", x, f32(2), f32(-1)),
    )


def test_clip_by_attributes():
    net = Net(opset=7)
    net.check(net.op("Clip", net.x(3, 9), min=-0.5), net.op("Clip", net.x(5), min=0.0, max=0.3))


@seeds(24)
def test_broadcasting(seed):
    net = Net(seed)
    shape = [30, 50, 70] if seed < 3 else random_shape(net, 0, (0, 1, 2, 3, 5, 9, 17, 17))
    dtype = [f32, f32, f32, np.float64, np.int32, np.int64][seed % 6]

    def operand():
        values = net.random(*broadcastable(net, shape), scale=5).astype(dtype)
        return np.where(values == 0, dtype(3), values)

    a, b, c = net.feed(operand()), net.either(operand()), net.either(operand())
    less, greater = net.op("Less", a, b), net.op("Greater", b, c)
    pairs = ["Add", "Sub", "Mul", "Div", "Equal", "LessOrEqual", "GreaterOrEqual"]
    outputs = [net.op(name, a, b) for name in pairs]
    outputs += [net.op(name, less, greater) for name in ["And", "Or", "Xor"]]
    outputs += [net.op(name, a, b, c) for name in ["Min", "Max"]]
    outputs += [net.op("Where", net.op("Not", less), a, c), net.op("Neg", a), net.op("Abs", a)]
    if dtype is f32:
        outputs += [net.op("Sum", a, b, c), net.op("PRelu", net.x(*shape), b)]
    net.check(*outputs)


def test_casts():
    net = Net()
    x = net.feed(np.abs(net.random(40, scale=20)))
    types = "FLOAT DOUBLE INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 BOOL"
    codes = [getattr(TensorProto, name) for name in types.split()]
    casts = [net.op("Cast", x, to=code) for code in codes]
    net.check(*(net.op("CastLike", a, b) for a in casts for b in casts))


@pytest.mark.parametrize("odd_one", [1.5, 2.0**31, -(2.0**31), 2.0**40])
def test_a_cast_to_int64_keeps_what_32_bits_cannot(odd_one):
    net = Net()
    x = np.append(net.random(70, scale=1e8), f32(odd_one))
    net.check(net.op("Cast", net.feed(x), to=TensorProto.INT64), expected=[x.astype(np.int64)])


@pytest.mark.parametrize("odd_one", [1, -1])
def test_int32_quotients_are_exact(odd_one):
    net = Net()
    ends = [-(2**31), -(2**31) + 1, -46341, -7, -2, odd_one, 2, 3, 46341, 2**31 - 2, 2**31 - 1]
    a, b = (grid.ravel() for grid in np.meshgrid(ends, ends))
    quotients = (np.abs(a) // np.abs(b) * np.sign(a * b)).astype(np.int32)
    operands = (net.feed(v.astype(np.int32)) for v in [a, b])
    net.check(net.op("Div", *operands), expected=[quotients])


def test_tanh_in_float64_is_right_to_its_last_places():
    net = Net()
    sizes = np.concatenate([np.geomspace(1e-300, 1e300, 2000), np.linspace(0, 25, 20_000)])
    x = np.concatenate([sizes, -sizes, [np.inf, -np.inf, np.nan]])
    model = net.model(net.op("Tanh", net.feed(x)), dtypes=[x.dtype])
    (y,) = rondel.Session(model.SerializeToString()).run(None, net.feeds)
    np.testing.assert_allclose(y, np.tanh(x), rtol=1e-15)
    assert (np.signbit(y) == np.signbit(x))[:-1].all()


@pytest.mark.parametrize("k", [INT64.min, -2, 0, 3, INT64.max])
def test_a_triangle_at_any_diagonal(k):
    net = Net()
    x, near = net.random(2, 5, 7), int(np.clip(k, -9, 9))
    outputs = [net.op("Trilu", net.feed(x), net.feed(np.array(k)), upper=n) for n in [0, 1]]
    net.check(*outputs, expected=[np.tril(x, near), np.triu(x, near)])


@seeds(8)
def test_pairs_of_floats_move_together(seed):
    net = Net(seed)
    x = net.x(net.pick(1, 3), net.pick(7, 33), net.pick(9, 40), 2)
    odd = net.op("Slice", net.op("Reshape", x, ints(0, 0, -1)), ints(1), ints(3), ints(2))
    turned = net.op("Transpose", x, perm=[*net.rng.permutation(3).tolist(), 3])
    net.check(turned, odd, net.op("Concat", x, x, axis=3), net.op("Concat", odd, odd, axis=2))


@seeds(12)
def test_col2im(seed):
    """By the definition, since ONNX Runtime gets dilations wrong on one or three axes."""
    net = Net(seed)
    rank = 1 + seed % 3
    taps, dilations, strides = (np.array(net.between(1, 3, rank)) for _ in range(3))
    pads, image = np.array(net.between(0, 2, 2 * rank)), np.array(net.between(7, 11, rank))
    blocks = (image + pads[:rank] + pads[rank:] - (taps - 1) * dilations - 1) // strides + 1
    x = net.random(2, 3, *taps, *blocks)
    padded = np.zeros((2, 3, *(image + pads[:rank] + pads[rank:])), f32)
    for tap in np.ndindex(*taps):
        starts = tap * dilations
        padded[(..., *map(slice, starts, starts + blocks * strides, strides))] += x[
            np.s_[:, :] + tap
        ]
    expected = padded[(..., *map(slice, pads[:rank], pads[:rank] + image))]
    columns = net.feed(x.reshape(2, -1, blocks.prod()))
    lists = {"dilations": dilations.tolist(), "strides": strides.tolist(), "pads": pads.tolist()}
    net.check(net.op("Col2Im", columns, ints(*image), ints(*taps), **lists), expected=[expected])


@seeds(40)
def test_slice(seed):
    net = random_net(seed, 9, 10, 13, 21)
    shape = random_shape(net)
    axes = some_axes(net, len(shape), net.opset > 10)
    starts = [net.between(-shape[axis], shape[axis] + 2) for axis in axes]
    ends = [net.pick(*net.between(-20, 20, 3), 1000, INT64.min) for _ in axes]
    if net.opset < 10:
        y = net.op("Slice", net.x(*shape), starts=starts, ends=ends, axes=axes)
    else:
        steps = [net.pick(1, 1, 2, 3, -1, -2, 100) for _ in axes]
        lists = (net.either(ints(*values)) for values in [starts, ends, axes, steps])
        y = net.op("Slice", net.x(*shape), *lists)
    net.check(y)


@seeds(48)
def test_pad(seed):
    net = random_net(seed, 7, 11, 18, 19, 21)
    mode = ["constant", "edge", "reflect", "wrap"][seed % (4 if net.opset >= 19 else 3)]
    shape = random_shape(net, 1, (5, 6, 9))
    axes = some_axes(net, len(shape), True) if net.opset >= 18 else None
    pads = net.between(-1, 2, 2 * len(axes or shape))
    if net.opset < 11:
        y = net.op("Pad", net.x(*shape), pads=pads, mode=mode, value=1.5)
    else:
        rest = [net.either(f32(1.5))] + ([ints(*axes)] if axes else [])
        y = net.op("Pad", net.x(*shape), net.either(ints(*pads)), *rest, mode=mode)
    net.check(y)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 3)], ids=str)
def test_pad_longer_than_the_input(mode, shape):
    net = Net()
    x = net.random(*shape)
    y = net.op("Pad", net.feed(x), ints(5, 0, 2, 11), mode=mode)
    net.check(y, expected=[np.pad(x, [(5, 2), (0, 11)], mode)])


@pytest.mark.parametrize(
    ("pads", "result"), [((-4, 3), [9, 9]), ((3, -4), [9, 9]), ((-4, 1), []), ((-2, 2), [3, 9, 9])]
)
def test_a_crop_may_reach_into_the_padding(pads, result):
    net = Net()
    y = net.op("Pad", net.feed(ints(1, 2, 3)), ints(*pads), np.int64(9))
    net.check(y, expected=[ints(*result)])


def test_integer_power_is_exact():
    net = Net()
    y = net.op("Pow", net.feed(ints(3, -7, 2**31 + 1, 0, -1)), ints(39, 21, 2, 0, 101))
    net.check(y, expected=[ints(3**39, -(7**21), (2**31 + 1) ** 2, 1, -1)])


@seeds(30)
def test_gather(seed):
    net = random_net(seed, 11, 21)
    shape = random_shape(net)
    axis = net.between(-len(shape), len(shape) - 1)
    n = shape[axis]
    drawn = net.rng.integers(-n, n, net.pick((), (0,), (1,), (2, 3), (20,)))
    regular = [np.arange(n), np.arange(n)[::-2], np.zeros(9), np.tile(np.arange(n), (2, 1))]
    lists = [np.array(i, net.pick(np.int32, np.int64)) for i in [drawn, *regular]]
    x = net.x(*shape)
    net.check(*(net.op("Gather", x, i, axis=axis) for i in [*lists, net.feed(lists[0])]))


@seeds(20)
def test_scatter_nd(seed):
    net = random_net(seed, 11, 18)
    shape = random_shape(net)
    depth = net.between(1, len(shape))
    slots = int(np.prod(shape[:depth]))
    flat = net.pick(net.rng.permutation(slots)[:7], np.arange(slots)[::-2], np.arange(slots))
    indices = np.stack(np.unravel_index(flat, shape[:depth]), -1) - net.pick(
        0, ints(*shape[:depth])
    )
    x, updates = net.x(*shape), net.x(len(flat), *shape[depth:])
    net.check(*(net.op("ScatterND", x, i, updates) for i in [indices, net.feed(indices)]))


@seeds(24)
def test_layout(seed):
    net = random_net(seed, 9, 11, 13, 18)
    shape = random_shape(net, 1, (0, 1, 1, 2, 3, 5, 9, 17) if seed % 3 == 0 else (1, 2, 5, 17))
    rank = len(shape)
    x = net.feed(net.random(*shape, scale=30).astype(net.pick(f32, np.int64, np.int32)))
    axis = net.between(0, rank - 1)
    cut = net.between(0, shape[axis])
    sizes = [cut, shape[axis] - cut]
    if net.opset < 13:
        parts = net.op("Split", x, axis=axis, split=sizes, outputs=2)
    else:
        parts = net.op("Split", x, net.either(ints(*sizes)), axis=axis, outputs=2)
    added = some_axes(net, rank, False)
    widened = with_axes(net, "Unsqueeze", x, added, 13)
    net.check(
        *parts,
        widened,
        with_axes(net, "Squeeze", widened, added, 13),
        net.op("Concat", parts[1], x, parts[0], axis=axis),
        net.op("Transpose", x, perm=net.rng.permutation(rank).tolist()),
        net.op("Transpose", x),
        net.op("Tile", x, net.either(ints(*net.between(1, 2, rank)))),
        net.op("Expand", x, ints(2, *(3 if n == 1 else 1 for n in shape))),
        net.op("Flatten", x, axis=net.between(0, rank)),
        net.op("Reshape", x, ints(-1)),
        net.op("Size", x),
        net.op("ConstantOfShape", net.op("Shape", x), value=numpy_helper.from_array(ints(7))),
    )


@pytest.mark.parametrize("rows", [3, 4, 5, 66])
def test_transpositions_and_short_rows_of_every_width(rows):
    net = Net()
    outputs = []
    for columns in [*range(1, 10), 64, 65, 131]:
        x = net.x(2, rows, columns)
        backwards = net.op("Slice", x, ints(-1), ints(INT64.min), ints(1), ints(-1))
        outputs += [
            net.op("Transpose", x, perm=[0, 2, 1]),
            net.op("Concat", x, backwards, axis=2),
            net.op("Slice", x, ints(1), ints(columns), ints(2)),
        ]
    net.check(*outputs)


@pytest.mark.parametrize(
    ("shape", "asked", "result"),
    [
        ((0, 3, 2, 5), (0, 0, -1), (0, 3, 10)),
        ((4, 0, 2, 5), (0, 0, -1), (4, 0, 10)),
        ((0, 0, 2, 5), (0, 0, -1), (0, 0, 10)),
        ((0, 3, 4), (-1, 4), (0, 4)),
        ((3, 0), (0, -1), (3, 0)),
    ],
)
def test_reshape_infers_an_extent_of_an_empty_tensor(shape, asked, result):
    net = Net()
    net.check(net.op("Reshape", net.x(*shape), ints(*asked)), expected=[np.zeros(result, f32)])


@pytest.mark.parametrize(
    "bounds",
    [
        (0, 10, 3),
        (10, -3, -4),
        (5, 5, 1),
        (5, 0, 1),
        (2**60 + 1, 2**60 + 4, 1),
        (INT64.min, INT64.max, 2**62),
        (INT64.max, INT64.min, INT64.min),
    ],
    ids=str,
)
def test_integer_range_is_exact(bounds):
    net = Net()
    y = net.op("Range", *(net.either(np.int64(n)) for n in bounds))
    net.check(y, expected=[ints(*range(*bounds))])


EQUATIONS = """ij,jk->ik ij,kj ij->ji ii->i ii ij-> i,i i,j bij,bjk->bik ...ij,...jk->...ik
    bhid,bhjd->bhij ij,jk,kl->il ijk,ik->j ij,ij->ij b...i,i->b... iij,jk->ki ij,kl->ik"""


@pytest.mark.parametrize("equation", EQUATIONS.split())
def test_einsum(equation):
    net = Net()
    extents = dict(zip("bhijkld.", [2, 3, 4, 5, 9, 1, 7, 3], strict=True))
    terms = equation.split("->")[0].replace("...", "..").split(",")
    arrays = [net.random(*(extents[label] for label in term)) for term in terms]
    y = net.op("Einsum", net.feed(arrays[0]), *map(net.either, arrays[1:]), equation=equation)
    net.check(y, expected=[np.asarray(np.einsum(equation, *arrays))])


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((1, 300), (300, 515)),
        ((301, 70), (70, 33)),
        ((7, 1100), (1100, 17)),
        ((2, 1, 7, 9), (3, 9, 20)),
        ((7, 9), (1, 1, 9, 1)),
        ((3, 40, 64), (3, 64, 50)),
        ((0, 4), (4, 3)),
        ((3, 0), (0, 5)),
        ((2, 3, 0), (2, 0, 5)),
    ],
    ids=str,
)
def test_matmul(left, right):
    net = Net()
    a, b = net.random(*left), net.random(*right, scale=max(left[-1], 1) ** -0.5)
    outputs = [net.op("MatMul", x, y) for x in [a, net.feed(a)] for y in [b, net.feed(b)]]
    net.check(*outputs, expected=[np.asarray(a.astype(np.float64) @ b, f32)] * 4)


@seeds(20)
def test_gemm(seed):
    net = random_net(seed, 7, 11, 13)
    m, k, n = (net.pick(1, 3, 16, 41) for _ in range(3))
    flip_a, flip_b = net.between(0, 1, 2)
    a = net.x(*((k, m) if flip_a else (m, k)))
    b = net.either(net.random(*((n, k) if flip_b else (k, n)), scale=0.3))
    c = [net.either(net.random(*broadcastable(net, [m, n])))]
    c = c if net.opset < 11 else net.pick(c, c, [])
    factors = {"alpha": net.pick(1.0, 0.5), "beta": net.pick(1.0, 0.0, -2.0)}
    net.check(net.op("Gemm", a, b, *c, transA=flip_a, transB=flip_b, **factors))


@seeds(24)
def test_reductions(seed):
    net = random_net(seed, 7, 11, 13, 18)
    shape = [70, 40, 33] if seed < 4 else random_shape(net)
    x = net.feed(net.random(*shape, scale=0.1) if seed % 3 else net.rng.integers(-1, 2, shape))
    axes = some_axes(net, len(shape), net.opset > 10)
    outputs = []
    for name in ["Sum", "Mean", "Max", "Min", "Prod"]:
        since, keep = 13 if name == "Sum" else 18, net.between(0, 1)
        outputs.append(with_axes(net, "Reduce" + name, x, axes, since, keepdims=keep))
        outputs.append(net.op("Reduce" + name, x, keepdims=keep))
    net.check(*outputs)


@seeds(16)
def test_softmax(seed):
    net = random_net(seed, 7, 11, 13, 21)
    shape = random_shape(net, 2)
    x = net.feed(net.random(*shape, scale=net.pick(1, 50)))
    axes = [None, *range(-len(shape) if net.opset > 10 else 0, len(shape))]
    net.check(*(net.op(name, x, axis=axis) for name in ["Softmax", "LogSoftmax"] for axis in axes))


@seeds(16)
def test_layer_norm(seed):
    net = Net(seed, 17)
    shape = random_shape(net, 1, (3, 5, 9, 17))
    axis = net.between(-len(shape), len(shape) - 1)
    affine = [net.either(net.random(*shape[axis:])) for _ in range(net.between(1, 2))]
    attributes = {"axis": axis, "epsilon": 0.01, "outputs": net.pick(1, 3)}
    net.check(*net.op("LayerNormalization", net.x(*shape), *affine, **attributes))


@seeds(9)
def test_batch_norm(seed):
    net = random_net(seed, 7, 9, 15)
    shape = random_shape(net, 2)
    statistics = [net.either(np.abs(net.random(shape[1])) + f32(0.1)) for _ in range(4)]
    net.check(net.op("BatchNormalization", net.x(*shape), *statistics, epsilon=0.01))


@pytest.mark.parametrize(
    ("op_type", "second", "cause"),
    [
        ("Gather", ints(0, 3), "index from -3 to 2, got 3"),
        ("Gather", ints(INT64.min), "index from -3 to 2"),
        ("Div", ints(1, 0, 1), "division by zero"),
        ("Add", ints(1, 2), "broadcast"),
        ("Reshape", ints(2, -1), "fills shape"),
    ],
)
@pytest.mark.parametrize("fed", [False, True])
def test_bad_data_is_refused(op_type, second, cause, fed):
    net = Net()
    y = net.op(op_type, net.feed(ints(1, 2, 3)), net.feed(second) if fed else second)
    with pytest.raises(rondel.Error, match=cause):
        net.run(y, dtypes=[np.int64])
