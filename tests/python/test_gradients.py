"""Gradients against finite differences, which are taken on the same model in float64."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

import rondel
from onnx_models import INSTRUCTION_SETS, SCHEDULES, Net, ints, open_session
from test_exported_models import FILES, samples_of

# Of the largest element: float32's roundings over a hundred steps, and the vector functions' error.
TOLERANCE = 1e-4


def widened(graph):
    for tensor in graph.initializer:
        if tensor.data_type == TensorProto.FLOAT:
            wide = numpy_helper.to_array(tensor).astype(np.float64)
            tensor.CopyFrom(numpy_helper.from_array(wide, tensor.name))
    for info in [*graph.input, *graph.output]:
        if info.type.tensor_type.elem_type == TensorProto.FLOAT:
            info.type.tensor_type.elem_type = TensorProto.DOUBLE
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                widened(attribute.g)


def in_float64(arrays):
    return {k: v.astype(np.float64) if v.dtype == np.float32 else v for k, v in arrays.items()}


def assert_near(got, wanted, tolerance=TOLERANCE):
    assert got.keys() == wanted.keys()
    for name, value in wanted.items():
        assert got[name].shape == value.shape, name
        bound = tolerance * np.abs(value).max(initial=1)
        np.testing.assert_allclose(
            got[name], value, rtol=0, atol=bound, equal_nan=False, err_msg=name
        )


def check(net, *outputs, wrt=None, checkpoints=False):
    """Float64 gradients match differences, float32 ones match those, and schedules agree."""
    model = net.model(*outputs)
    narrow = model.SerializeToString()
    widened(model.graph)
    wide = rondel.Session(model.SerializeToString(), threads=1)
    feeds, weights = in_float64(net.feeds), wide.get_weights()
    wrt = wrt or [name for name, v in (feeds | weights).items() if v.dtype.kind == "f"]
    given = {n: net.random(*y.shape) for n, y in zip(outputs, wide.run(None, feeds), strict=True)}
    exact = wide.gradients(feeds, in_float64(given), wrt, checkpoints=checkpoints)

    def loss(name, step):
        if name in weights:
            wide.set_weights(weights | {name: weights[name] + step})
            results = wide.run(None, feeds)
        else:
            wide.set_weights(weights)
            results = wide.run(None, feeds | {name: feeds[name] + step})
        return sum((y * dy).sum() for y, dy in zip(results, given.values(), strict=True))

    for name in wrt:
        direction = net.rng.standard_normal(exact[name].shape)
        slope = (loss(name, 1e-6 * direction) - loss(name, -1e-6 * direction)) / 2e-6
        assert (exact[name] * direction).sum() == pytest.approx(slope, rel=1e-5, abs=1e-6), name

    def gradients(isa, schedule):
        session = open_session(narrow, isa, *schedule)
        return session.gradients(net.feeds, given, wrt, checkpoints=checkpoints)

    for isa in INSTRUCTION_SETS:
        first = gradients(isa, SCHEDULES[0])
        assert_near(first, exact)
    for schedule in SCHEDULES[1:]:
        other = gradients(INSTRUCTION_SETS[-1], schedule)
        assert all(other[name].tobytes() == first[name].tobytes() for name in wrt), schedule


def random_layer(net, x, steps, batch, features, lengths):
    """Returns the next layer's input, its width, and the final states."""
    kind = net.pick("LSTM", "GRU", "RNN")
    direction = net.pick("forward", "forward", "reverse", "bidirectional")
    sides, units = 1 + (direction == "bidirectional"), net.pick(3, 8, 19, 32)
    rows = units * {"LSTM": 4, "GRU": 3, "RNN": 1}[kind]
    attributes = {"linear_before_reset": net.between(0, 1)} if kind == "GRU" else {}
    attributes |= net.pick({}, {}, {}, {}, {"clip": 1.5})
    operands = [
        net.either(net.random(sides, rows, features, scale=features**-0.5)),
        net.either(net.random(sides, rows, units, scale=0.7 * units**-0.5)),
        net.pick(None, net.random(sides, 2 * rows, scale=0.3)),
        lengths,
    ]
    states = 2 if kind == "LSTM" else 1
    operands += [net.x(sides, batch, units) if net.between(0, 1) else None for _ in range(states)]
    if kind == "LSTM" and net.between(0, 4) == 0:
        operands.append(net.random(sides, 3 * units, scale=0.3))
    y, *finals = net.op(
        kind, x, *operands, outputs=1 + states, hidden_size=units, direction=direction, **attributes
    )
    y = net.op("Transpose", y, perm=[0, 2, 1, 3])
    return net.op("Reshape", y, ints(steps, batch, sides * units)), sides * units, finals


@pytest.mark.parametrize("seed", range(40))
def test_random_stacks(seed):
    net = Net(seed)
    checkpoints = seed % 4 == 0
    steps = net.between(64, 110) if checkpoints else net.pick(1, 2, 7, 23)
    batch, width = net.pick(1, 1, 3), net.between(1, 9)
    x = net.x(steps, batch, width)
    lengths = net.feed(np.int32(net.between(0, steps, batch))) if net.between(0, 2) == 0 else None
    finals = []
    for _ in range(net.between(1, 3)):
        x, width, states = random_layer(net, x, steps, batch, width, lengths)
        finals += states
        if net.between(0, 2) == 0:
            x = net.op("Add", x, net.op("MatMul", x, net.random(width, width, scale=0.2)))
    check(net, *net.pick([x], [x, *finals], finals[-1:]), checkpoints=checkpoints)


def random_scan(net, x, batch, width):
    """A cell of random operators. Its weights are outside the body or in it."""
    body = Net(outer=net)
    h, c, item = (body.parameter() for _ in range(3))

    def weight(*shape):
        return net.pick(net.operand, body.operand, net.feed)(net.random(*shape, scale=0.3))

    pool = [h, c, body.op("MatMul", item, weight(width, width))]
    makers = [
        lambda a, b: body.op("Add", body.op("MatMul", a, weight(width, width)), b),
        lambda a, b: body.op("Gemm", a, weight(width, width), weight(width), transB=1),
        lambda a, b: body.op("Mul", body.op("Sigmoid", a), b),
        lambda a, b: body.op("Sub", a, body.op("Mul", b, body.op("Exp", weight(width)))),
        lambda a, b: body.op("LayerNormalization", a, weight(width), weight(width), epsilon=0.1),
        lambda a, b: body.op("Mul", body.op("Softmax", a), b),
        lambda a, b: body.op(
            "Mul",
            *body.op(
                "Split",
                body.op("MatMul", a, weight(width, 2 * width)),
                outputs=2,
                axis=1,
                num_outputs=2,
            ),
        ),
    ]
    for _ in range(net.between(2, 5)):
        pool.append(net.pick(*makers)(pool[-1], net.pick(*pool)))
    nexts = [body.op("Tanh", pool[-1]), net.pick(h, c, body.op("Softsign", net.pick(*pool)))]
    graph = body.graph(*(body.op("Identity", v) for v in [*nexts, net.pick(*nexts, pool[-1])]))
    return net.op(
        "Scan",
        net.x(batch, width),
        net.random(batch, width),
        x,
        outputs=3,
        body=graph,
        num_scan_inputs=1,
        scan_input_directions=[net.pick(0, 0, 1)],
        scan_output_directions=[net.pick(0, 0, 1)],
    )


@pytest.mark.parametrize("seed", range(32))
def test_random_scans(seed):
    net = Net(seed)
    checkpoints = seed % 4 == 0
    steps = net.between(64, 80) if checkpoints else net.pick(1, 3, 12)
    batch, width = net.pick(1, 2), net.pick(4, 8, 11)
    x = net.x(steps, batch, width)
    for _ in range(net.between(1, 2)):
        h, c, x = random_scan(net, x, batch, width)
    check(net, *net.pick([x], [h, c, x], [h]), checkpoints=checkpoints)


def positive(net, *shape):
    return net.feed(np.float32(net.rng.uniform(0.2, 0.9, shape)))


ANYWHERE = """Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish
    LeakyRelu LogSoftmax LpNormalization Mish Neg Relu Round Selu Shrink Sigmoid Sign Sin Sinh
    Softmax Softplus Softsign Tanh ThresholdedRelu Transpose Flatten Trilu Dropout
    GlobalAveragePool GlobalMaxPool"""
REDUCTIONS = "L1 L2 LogSumExp Max Mean Min Prod Sum SumSquare"
OPERATORS = {
    **{op: lambda n, op=op: n.op(op, n.x(2, 3, 9)) for op in ANYWHERE.split()},
    **{
        op: lambda n, op=op: n.op(op, positive(n, 2, 9))
        for op in ["Acos", "Asin", "Atanh", "Log", "Reciprocal", "Sqrt", "Tan", "ReduceLogSum"]
    },
    **{
        op: lambda n, op=op: n.op(op, positive(n, 2, 1, 9), positive(n, 3, 1))
        for op in ["Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Mean", "Sum"]
    },
    **{
        f"Reduce{op}": lambda n, op=op: n.op(f"Reduce{op}", n.x(3, 4, 5), ints(0, 2))
        for op in REDUCTIONS.split()
    },
    "Acosh": lambda n: n.op("Acosh", n.op("Exp", positive(n, 5))),
    "a product with zeros": lambda n: n.op(
        "ReduceProd", n.feed(np.float32([[0, 2, 3], [0, 0, 2]])), ints(1)
    ),
    "Softplus at 0": lambda n: n.op("Softplus", n.feed(np.zeros(3, np.float32))),
    "Celu at 0": lambda n: n.op("Celu", n.feed(np.float32([0, 900]))),
    "Clip": lambda n: n.op("Clip", n.x(40), np.float32(-0.5), np.float32(0.7)),
    "Mod": lambda n: n.op("Mod", n.x(9), positive(n, 9), fmod=1),
    "PRelu": lambda n: n.op("PRelu", n.x(4, 9), n.random(9)),
    "Where": lambda n: n.op("Where", n.feed(n.random(4, 1) > 0), n.x(4, 9), n.x(9)),
    "CumSum": lambda n: n.op("CumSum", n.x(4, 5), ints(1)[0], exclusive=1),
    "Gemm": lambda n: n.op(
        "Gemm", n.x(7, 5), n.random(9, 7), n.x(9), transA=1, transB=1, alpha=0.5
    ),
    "a long product": lambda n: n.op("MatMul", n.x(600, 53), n.random(53, 270, scale=0.1)),
    "a stack of products": lambda n: n.op("MatMul", n.x(2, 1, 3, 4), n.x(5, 4, 6)),
    "a product of vectors": lambda n: n.op("MatMul", n.x(4), n.x(4)),
    "Einsum": lambda n: n.op("Einsum", n.x(2, 3, 3), n.x(3, 4), equation="bii,ij->bj"),
    "Concat": lambda n: n.op("Concat", n.x(2, 3), n.x(2, 0), n.random(2, 4), axis=1),
    "Slice": lambda n: n.op("Slice", n.x(6, 7), ints(5, 1), ints(0, 6), ints(0, 1), ints(-2, 2)),
    "Expand": lambda n: n.op("Expand", n.x(3, 1), ints(2, 3, 4)),
    "Tile": lambda n: n.op("Tile", n.x(2, 3), ints(2, 3)),
    "Pad": lambda n: n.op("Pad", n.x(3, 4), ints(1, 0, 2, -1), n.x()),
    "reflecting": lambda n: n.op("Pad", n.x(3, 4), ints(2, 3, 1, 2), mode="reflect"),
    "Gather": lambda n: n.op("Gather", n.random(6, 5), n.feed(ints(1, -1, 1, 5).reshape(2, 2))),
    "columns": lambda n: n.op("Gather", n.x(2, 6, 3), n.feed(ints(1, 4, 1)), axis=1),
    "fixed indices": lambda n: n.op("Gather", n.x(6, 3), ints(2, 2, 2)),
    "GatherElements": lambda n: n.op(
        "GatherElements", n.x(3, 2), n.feed(ints(0, 2, 0, 1).reshape(2, 2))
    ),
    "GatherND": lambda n: n.op("GatherND", n.x(3, 2, 4), n.feed(ints(0, 1, 2, 0).reshape(2, 2))),
    "ScatterND": lambda n: n.op("ScatterND", n.x(4, 3), ints(1, 1).reshape(2, 1), n.x(2, 3)),
    "ScatterElements": lambda n: n.op(
        "ScatterElements", n.x(5), n.feed(ints(1, 3, 1)), n.x(3), reduction="add"
    ),
    "TopK": lambda n: n.op("TopK", n.x(3, 8), ints(2), outputs=2)[0],
    "ReverseSequence": lambda n: n.op("ReverseSequence", n.x(4, 2, 3), n.feed(ints(2, 4))),
    "LayerNormalization": lambda n: n.op(
        "LayerNormalization", n.x(2, 3, 9), n.random(3, 9), n.x(9), axis=1
    ),
    "GroupNormalization": lambda n: n.op(
        "GroupNormalization", n.x(2, 4, 5), n.x(4), n.x(4), num_groups=2
    ),
    "InstanceNormalization": lambda n: n.op("InstanceNormalization", n.x(2, 3, 6), n.x(3), n.x(3)),
    "BatchNormalization": lambda n: n.op(
        "BatchNormalization",
        n.op("Conv", n.x(2, 2, 6), n.random(3, 2, 2)),
        *(n.random(3) for _ in range(3)),
        np.float32([0.5, 1, 2]),
    ),
    "Conv": lambda n: n.op(
        "Conv",
        n.x(2, 4, 7, 8),
        n.random(6, 2, 3, 2),
        n.random(6),
        group=2,
        pads=[1, 0, 2, 1],
        strides=[2, 1],
        dilations=[1, 2],
    ),
    "ConvTranspose": lambda n: n.op("ConvTranspose", n.x(1, 3, 5), n.random(3, 2, 3), strides=[2]),
    "MaxPool": lambda n: n.op("MaxPool", n.x(1, 2, 9), kernel_shape=[3], strides=[2], pads=[1, 1]),
    "AveragePool": lambda n: n.op(
        "AveragePool", n.x(1, 2, 5, 4), kernel_shape=[2, 2], pads=[1, 0, 0, 1]
    ),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_each_operator(name):
    net = Net(1)
    check(net, OPERATORS[name](net))


@pytest.mark.parametrize("checkpoints", [False, True])
def test_a_loop_that_reads_its_counter_a_table_and_a_scan(checkpoints):
    net = Net()
    tokens, table = net.feed(ints(*net.between(0, 9, 70))), net.operand(net.random(10, 3, 4))
    inner = Net(outer=net)
    state, item = inner.parameter(), inner.parameter()
    mixed = inner.op(
        "Tanh", inner.op("Add", inner.op("MatMul", state, net.random(4, 4, scale=0.3)), item)
    )
    body = Net(outer=net)
    t, goes_on, h = body.parameter(np.int64, []), body.parameter(bool, []), body.parameter()
    rows = body.op("Gather", table, body.op("Gather", tokens, t))
    h = body.op("Scan", h, rows, body=inner.graph(mixed), num_scan_inputs=1)
    y = body.op("Mul", h, body.op("Cos", body.op("CastLike", t, h)))
    graph = body.graph(body.op("Identity", goes_on), h, y)
    outputs = net.op("Loop", ints(70)[0], np.array(True), net.x(4), outputs=2, body=graph)
    check(net, *outputs, checkpoints=checkpoints)


def test_branches_within_a_scan():
    net = Net()
    scale = net.operand(net.random(5))
    body, yes, no = Net(outer=net), Net(outer=net), Net(outer=net)
    h, item = body.parameter(), body.parameter()
    chosen = body.op(
        "If",
        body.op("Greater", body.op("ReduceSum", item), body.op("ReduceSum", h)),
        then_branch=yes.graph(yes.op("Tanh", yes.op("Add", yes.op("Mul", h, scale), item))),
        else_branch=no.graph(no.op("Sin", h)),
    )
    check(net, net.op("Scan", net.x(5), net.x(9, 5), body=body.graph(chosen), num_scan_inputs=1))


@pytest.mark.parametrize(("kind", "batch"), [("LSTM", 1), ("GRU", 1), ("LSTM", 26)])
def test_layers_large_enough_for_threads_to_share(kind, batch):
    net = Net()
    units = 200 if batch == 1 else 64
    rows = units * (4 if kind == "LSTM" else 3)
    weights = [net.random(1, rows, 5), net.random(1, rows, units, scale=0.05)]
    lengths = net.feed(np.int32(net.between(3, 9, batch)))
    form = {"linear_before_reset": 1} if kind == "GRU" else {}
    check(net, net.op(kind, net.x(9, batch, 5), *weights, None, lengths, hidden_size=units, **form))


@pytest.mark.parametrize("steps", [0, 1, 5])
@pytest.mark.parametrize("form", [{}, {"linear_before_reset": 1}, {"clip": 2.0}])
def test_padding_has_no_gradient_whatever_it_holds(steps, form):
    net = Net()
    x = net.random(steps, 2, 3)
    operands = net.random(1, 12, 3), net.random(1, 12, 4), None, net.feed(np.int32([steps, 0]))
    name, first = net.feed(x), net.x(1, 2, 4)
    _, last = net.op("GRU", name, *operands, first, outputs=2, hidden_size=4, **form)
    session = rondel.Session(net.model(last).SerializeToString())
    given, wrt = {last: net.random(1, 2, 4)}, [name, first, *session.get_weights()]
    clean = session.gradients(net.feeds, given, wrt)
    x[:, 1] = np.nan
    assert_near(session.gradients(net.feeds, given, wrt), clean, 0)
    assert not clean[name][:, 1].any()
    np.testing.assert_array_equal(clean[first][0, 1], given[last][0, 1])


@pytest.mark.parametrize("checkpoints", [False, True])
def test_a_state_with_history_in_a_built_net(checkpoints):
    graph = rondel.GraphBuilder()
    x, start = graph.input("x"), graph.input("start")
    net = graph.step_net()
    y = net.state(start, history=2)
    taps = net.constant(np.float32([-0.25, 0.5]))
    row = net.op("Add", net.op("MatMul", taps, net.link(y, 0, 2)), net.sequence(x))
    net.update(y, row)
    graph.output("y", net.collect(row))
    feeds = {"x": np.ones((70, 1), np.float32), "start": np.zeros((2, 1), np.float32)}
    given = np.float32(np.arange(70) % 5).reshape(70, 1)
    found = rondel.Session(graph.build()).gradients(
        feeds, {"y": given}, ["x", "start"], checkpoints=checkpoints
    )
    back = np.zeros((74, 1))  # y[t] = x[t] + y[t-1] / 2 - y[t-2] / 4, from t = -2 on.
    for t in reversed(range(2, 72)):
        back[t] = given[t - 2] + 0.5 * back[t + 1] - 0.25 * back[t + 2]
    wanted = {"x": back[2:72], "start": np.array([-0.25 * back[2], 0.5 * back[2] - 0.25 * back[3]])}
    assert_near(found, wanted)


def test_an_exponent_has_a_gradient_only_where_the_base_is_positive():
    net = Net()
    x, two = net.feed(np.float32([-3, 0, np.e])), net.operand(np.float32(2))
    y = net.op("Pow", x, two)
    found = rondel.Session(net.model(y).SerializeToString()).gradients(
        net.feeds, {y: [1, 1, 1]}, [x, two]
    )
    assert_near(found, {x: 2 * net.feeds[x], two: np.array(np.e**2)})


def test_scalars_are_weights_only_when_named():
    net = Net()
    row, scalar = net.operand(net.random(2)), net.operand(net.random())
    y = net.op("Add", row, scalar)
    session = rondel.Session(net.model(y).SerializeToString())
    assert list(session.gradients({}, {y: [1, 2]})) == [row]
    assert session.gradients({}, {y: [1, 2]}, [scalar])[scalar] == 3


@pytest.mark.parametrize("shape", [(0, 2, 3), (70, 0, 3)])
def test_an_empty_input_gives_the_weights_no_gradient(shape):
    net = Net()
    y = net.op("LSTM", net.x(*shape), net.random(1, 16, 3), net.random(1, 16, 4), hidden_size=4)
    session = rondel.Session(net.model(y).SerializeToString())
    wanted = {n: np.zeros_like(v) for n, v in (net.feeds | session.get_weights()).items()}
    given = {y: session.run(None, net.feeds)[0]}
    assert_near(session.gradients(net.feeds, given, list(wanted), checkpoints=True), wanted, 0)


def check_along_the_gradient(session, feeds):
    """In float32, so only the steepest direction stands out from rounding."""
    rng = np.random.default_rng(0)
    weights = {name: weight for name, weight in session.get_weights().items() if weight.ndim > 0}
    outputs = zip(session.get_outputs(), session.run(None, feeds), strict=True)
    given = {
        o.name: rng.standard_normal(y.shape, np.float32)
        for o, y in outputs
        if y.dtype == np.float32
    }
    found = session.gradients(
        feeds, given, [*weights, *(n for n, x in feeds.items() if x.dtype == np.float32)]
    )
    norm = float(np.sqrt(sum(np.square(g, dtype=float).sum() for g in found.values())))

    def at(step):
        """The loss there, and what the gradient says of the place that the step was rounded to."""
        moved = {n: np.asarray((weights | feeds)[n] + step * g) for n, g in found.items()}
        session.set_weights({name: moved[name] for name in weights})
        results = session.run(list(given), {name: moved.get(name, x) for name, x in feeds.items()})
        loss = sum(
            np.vdot(y.astype(float), dy) for y, dy in zip(results, given.values(), strict=True)
        )
        return np.array([loss, sum(np.vdot(moved[n].astype(float), g) for n, g in found.items())])

    step = min(1e-3, 0.01 / norm) / norm
    rise, expected = at(step) - at(-step)
    assert rise == pytest.approx(expected, rel=0.01)


# PyTorch's translators decode until they choose to stop, which has no gradient.
COUNTED = [p for p in FILES if p.stem not in ("dynamo_translator", "script_translator")]


@pytest.mark.parametrize("path", COUNTED, ids=lambda path: path.stem)
def test_exported_models(path):
    session, (inputs, _) = rondel.Session(path), next(samples_of(path))
    check_along_the_gradient(
        session, {i.name: x for i, x in zip(session.get_inputs(), inputs, strict=True)}
    )


@pytest.mark.parametrize("name", ["dfn3_erb_dec", "dtln_1", "nnsplit_en", "silero_vad"])
def test_real_models(shared_models, name):
    folder = shared_models / name
    check_along_the_gradient(
        rondel.Session(folder / "model.onnx"), dict(np.load(folder / "inputs.npz"))
    )


def test_float16_has_float16_gradients():
    net = Net()
    x, w = net.feed(np.float16([1, 2])), net.operand(np.float16([3, 4]))
    y = net.op("Mul", net.op("Mul", x, w), x)
    session = rondel.Session(net.model(y, dtypes=[np.float16]).SerializeToString())
    found = session.gradients(net.feeds, {y: [1, 0.5]}, [x, w])
    assert (found[x].dtype, found[x].tolist(), found[w].tolist()) == (np.float16, [6, 8], [1, 2])


@pytest.mark.heavy
def test_checkpoints_fit_where_a_whole_tape_does_not(morse_model):
    feeds = {"signal": np.random.default_rng(0).random((6400, 1, 1), np.float32)}
    given = {"probabilities": np.float32(np.arange(6400 * 38) % 7).reshape(-1, 1, 38)}
    session = rondel.Session(morse_model, limits=rondel.Limits(max_memory_bytes=16 << 20))
    with pytest.raises(rondel.Error, match="max_memory_bytes"):
        session.gradients(feeds, given)
    whole = rondel.Session(morse_model).gradients(feeds, given)
    assert_near(session.gradients(feeds, given, checkpoints=True), whole)


def test_a_tape_stands_alone_and_serves_many_passes():
    net = Net()
    x = net.x(3)
    square, cube = net.op("Mul", x, x), net.op("Pow", x, np.float32(3))
    tape = rondel.Session(net.model(square, cube).SerializeToString()).record(net.feeds, [x])
    value = net.feeds[x].copy()
    net.feeds[x][:] = tape.outputs[square][:] = 0
    assert_near(tape.gradients({square: [1, 1, 1]}), {x: 2 * value})
    assert_near(tape.gradients({cube: [1, 1, 1], square: [2, 2, 2]}), {x: 3 * value**2 + 4 * value})


def unbounded_loop(net, x):
    body = Net(outer=net)
    *_, value = body.parameter(np.int64, []), body.parameter(bool, []), body.parameter()
    doubled = body.op("Add", value, value)
    goes_on = body.op("Less", body.op("ReduceSumSquare", doubled, keepdims=0), np.float32(99))
    return net.op("Loop", None, np.array(True), x, body=body.graph(goes_on, doubled), name="odd")


def in_a_scan(net, x):
    body = Net(outer=net)
    running = body.op(
        "CumProd", body.op("Add", body.parameter(), body.parameter()), ints(0)[0], name="odd"
    )
    return net.op("Scan", net.random(4), x, body=body.graph(running), num_scan_inputs=1)


def quantised(net, x):
    levels = net.op("QuantizeLinear", x, np.float32(0.1))
    return net.op("DequantizeLinear", levels, np.float32(0.1), name="odd")


@pytest.mark.parametrize(
    ("operator", "make"),
    [("CumProd", in_a_scan), ("Loop", unbounded_loop), ("DequantizeLinear", quantised)],
)
def test_an_operator_without_a_gradient_is_refused_only_on_the_way(operator, make):
    net = Net()
    x, scale = net.x(3, 4), net.x(4)
    y = net.op("Mul", make(net, x), scale)
    session = rondel.Session(net.model(y).SerializeToString())
    (value,) = session.run(None, net.feeds)
    with pytest.raises(rondel.Error, match=rf"node 'odd' \({operator}\): .* no gradient"):
        session.gradients(net.feeds, {y: value}, [x])
    wanted = (value**2).reshape(-1, 4).sum(axis=0) / net.feeds[scale]
    assert_near(session.gradients(net.feeds, {y: value}, [scale]), {scale: wanted})


@pytest.mark.parametrize(
    ("given", "wrt", "cause"),
    [
        ({"t2": np.ones(2, np.float32)}, ["z"], "an input or a weight among 't0', 't1', got 'z'"),
        ({"t2": np.ones(2, np.float32)}, ["t1"], "input 't1': expected floats"),
        ({"t2": np.ones(2, np.float32)}, [], "expected None or some names"),
        ({"t2": np.ones(2, np.float32)}, None, "the model has no trainable weights"),
        (
            {"t2": np.ones(3, np.float32)},
            ["t0"],
            r"'t2': expected float32 \[2\], got float32 \[3\]",
        ),
        ({"t2": np.ones(2)}, ["t0"], r"expected float32 \[2\], got float64 \[2\]"),
        ({"y": np.ones(2, np.float32)}, ["t0"], "output.*'y'"),
        ({}, ["t0"], "at least one output"),
    ],
)
def test_bad_arguments_are_named(given, wrt, cause):
    net = Net()
    y = net.op("Gather", net.x(4), net.feed(ints(0, 3)))
    with pytest.raises(rondel.Error, match=cause):
        rondel.Session(net.model(y).SerializeToString()).gradients(net.feeds, given, wrt)
