"""Loop and its sequences, against ONNX Runtime unless that departs from the standard."""

import subprocess

import numpy as np
import pytest
from onnx import helper

import rondel
from onnx_models import Net, assert_close, ints

f32, i64 = np.float32, np.int64
TRUE = np.array(True)


class Body(Net):
    """A Loop's body, with the pass's number `t` and the condition `going`."""

    def __init__(self, outer):
        super().__init__(outer=outer)
        self.t, self.going = self.parameter(i64, []), self.parameter(bool, [])

    def sequence(self):
        self.inputs.append(helper.make_tensor_sequence_value_info(self.name(), 1, None))
        return self.inputs[-1].name

    def loop(self, outer, most, condition, carried, outputs):
        graph = self.graph(*(self.op("Identity", output) for output in outputs))
        return outer.op("Loop", most, condition, *carried, body=graph, outputs=len(outputs) - 1)


def length_of(net, x, axis=0):
    return net.op("Gather", net.op("Shape", x), i64(axis))


def cell(body, h, row):
    return body.op("Tanh", body.op("Add", body.op("MatMul", h, body.random(4, 4, scale=0.4)), row))


def plan_of(net, outputs, tmp_path):
    (tmp_path / "model.onnx").write_bytes(net.model(*outputs).SerializeToString())
    np.savez(tmp_path / "in.npz", **net.feeds)
    command = [
        "rondel",
        "inspect",
        "model.onnx",
        "--inputs",
        "in.npz",
        "--threads",
        "2",
        "--strategy",
        "wavefront",
    ]
    return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout


def window_at(body, x, first, size=1):
    start = body.op("Unsqueeze", first, ints(0))
    return body.op("Slice", x, start, body.op("Add", start, ints(size)), ints(0))


ROWS = {
    "x[t]": lambda body, x: body.op("Gather", x, body.t),
    "x[-1-t]": lambda body, x: body.op("Gather", x, body.op("Sub", i64(-1), body.t)),
    "x[t//2]": lambda body, x: body.op("Gather", x, body.op("Div", body.t, i64(2))),
    "x[t:t+1]": lambda body, x: body.op("Squeeze", window_at(body, x, body.t), ints(0)),
    "(-x)[t]": lambda body, x: body.op("Gather", body.op("Neg", x), body.t),
    "x[t:t+3]": lambda body, x: body.op(
        "ReduceSum", window_at(body, x, body.t, 3), ints(0), keepdims=0
    ),
}


@pytest.mark.parametrize("steps", [1, 2, 40])
@pytest.mark.parametrize("row", ROWS)
def test_ways_to_read_a_row(row, steps):
    net = Net()
    x, body = net.x(steps, 2, 4), Body(net)
    h = cell(body, body.parameter(), ROWS[row](body, x))
    net.check(*body.loop(net, length_of(net, x), TRUE, [net.x(2, 4)], [body.going, h, h]))


@pytest.mark.parametrize("row", ["x[t]", "x[t:t+1]"])
def test_stacked_loops_share_one_step_net(row, tmp_path):
    net = Net()
    x = net.x(300, 2, 4)
    for _ in range(2):
        body = Body(net)
        h = cell(body, body.parameter(), ROWS[row](body, x))
        _, x = body.loop(net, length_of(net, x), TRUE, [net.random(2, 4)], [body.going, h, h])
    net.check(x)
    plan = plan_of(net, [x], tmp_path)
    assert "merged with it" in plan
    assert "wavefront" in plan


@pytest.mark.parametrize("count", [0, 1, 5, 9])
@pytest.mark.parametrize("most", [None, 7])
def test_a_counter_in_the_condition(count, most):
    """As tf2onnx and while_loop write it. The weights are carried, unchanged."""
    net = Net()
    x, end, body = net.x(9, 4), net.feed(np.int32(count)), Body(net)
    i, h, w = body.parameter(np.int32), body.parameter(), body.parameter()
    h = body.op("Tanh", body.op("MatMul", body.op("Add", h, body.op("Gather", x, i)), w))
    after = body.op("Add", i, np.int32(1))
    carried = [np.int32(0), net.random(4), net.random(4, 4, scale=0.4)]
    starts = net.op("Less", np.int32(0), end)
    net.check(
        *body.loop(
            net, most and i64(most), starts, carried, [body.op("Less", after, end), after, h, w]
        )
    )


def decoder(net, collect):
    """Halves a vector until it is small. `collect` returns more carried values and outputs."""
    body = Body(net)
    h = body.op("Mul", body.parameter(), f32(0.5))
    goes_on = body.op("Greater", body.op("ReduceMax", h, keepdims=0), f32(1))
    carried, outputs = collect(body, h)
    return body.loop(net, i64(50), TRUE, [net.feed(f32([3, 20])), *carried], [goes_on, h, *outputs])


def test_a_condition_on_the_data_gives_each_run_its_own_length():
    net = Net()
    outputs = decoder(net, lambda body, h: ([], [h]))
    net.check(*outputs)
    session = rondel.Session(net.model(outputs[0], net.op("Neg", outputs[1])).SerializeToString())
    for top, passes in [(20, 5), (2, 1), (17, 5), (2.0**70, 50), (20, 5)]:
        _, rows = session.run(None, dict.fromkeys(net.feeds, f32([1, top])))
        assert_close(rows, f32(-np.outer(0.5 ** np.arange(1, passes + 1), [1, top])))


def test_a_loop_may_feed_another():
    net = Net()
    _, rows = decoder(net, lambda body, h: ([], [h]))
    _, more = decoder(net, lambda body, h: ([], [body.op("Mul", rows, h)]))
    net.check(rows, more)


def grow(body, h, read):
    tokens = body.parameter()
    seen = body.op("Add", h, body.op("ReduceSum", tokens)) if read else h
    return [np.zeros(0, f32)], [body.op("Concat", tokens, seen, axis=0)]


@pytest.mark.parametrize("read", [False, True])
def test_a_carried_value_may_grow(read):
    net = Net()
    net.check(*decoder(net, lambda body, h: grow(body, h, read)))
    body = Body(net)
    carried, outputs = grow(body, body.op("Gather", net.x(6, 2), body.t), read)
    net.check(*body.loop(net, i64(6), TRUE, carried, [body.going, *outputs]))


def append(body, items, h):
    return body.op("SequenceInsert", items, h)


def append_if_even(body, items, h):
    yes, no = Net(outer=body), Net(outer=body)
    is_even = body.op("Equal", body.op("Mod", body.t, i64(2)), i64(0))
    return body.op(
        "If",
        is_even,
        then_branch=yes.graph(append(yes, items, h)),
        else_branch=no.graph(no.op("Identity", items)),
    )


def append_in_a_loop(body, items, h):
    inner = Body(body)
    added = append(inner, inner.sequence(), inner.op("Mul", h, inner.op("Cast", inner.t, to=1)))
    return inner.loop(body, body.t, TRUE, [items], [inner.going, added])[0]


LISTS = {
    "append": append,
    "append twice": lambda body, items, h: append(body, append(body, items, h), body.op("Neg", h)),
    "append if": append_if_even,
    "append in a loop": append_in_a_loop,
    "length": lambda body, items, h: append(
        body, items, body.op("Mul", h, body.op("Cast", body.op("SequenceLength", items), to=1))
    ),
    "last": lambda body, items, h: append(
        body, items, body.op("Add", h, body.op("SequenceAt", items, i64(-1)))
    ),
    "any item": lambda body, items, h: append(
        body, items, body.op("Add", h, body.op("SequenceAt", items, body.t))
    ),
    "prepend": lambda body, items, h: body.op("SequenceInsert", items, h, i64(0)),
    "replace": lambda body, items, h: append(
        body,
        body.op("SequenceErase", items, i64(0)),
        body.op("Add", h, body.op("SequenceAt", items, i64(0))),
    ),
    "ragged": lambda body, items, h: append(
        body, items, body.op("Tile", h, body.op("Unsqueeze", body.t, ints(0)))
    ),
}


@pytest.mark.parametrize("is_counted", [False, True])
@pytest.mark.parametrize("change", LISTS)
def test_carried_sequences(change, is_counted):
    net = Net()
    first = net.op("SequenceConstruct", net.x(2), net.random(2))
    if is_counted:
        rows, body = net.op("SplitToSequence", net.x(5, 2), keepdims=0), Body(net)
        changed = LISTS[change](body, body.sequence(), body.op("SequenceAt", rows, body.t))
        (items,) = body.loop(
            net, net.op("SequenceLength", rows), TRUE, [first], [body.going, changed]
        )
    else:
        _, items = decoder(
            net, lambda body, h: ([first], [LISTS[change](body, body.sequence(), h)])
        )
    net.check(net.op("ConcatFromSequence", items, axis=0), net.op("SequenceLength", items))


@pytest.mark.parametrize("read", [False, True])
def test_writing_rows_in_place(read):
    net = Net()
    x, body = net.x(7, 4), Body(net)
    y = body.parameter()
    row = body.op("Gather", x, body.op("Unsqueeze", body.t, ints(0)))
    if read:
        row = body.op("Add", row, body.op("ReduceSum", y, ints(0)))
    place = body.op("Reshape", body.op("Mod", body.t, i64(5)), ints(1, 1))
    net.check(
        *body.loop(
            net, i64(7), TRUE, [net.x(6, 4)], [body.going, body.op("ScatterND", y, place, row)]
        )
    )


@pytest.mark.parametrize("how", ["append", "concat", "scatter", "decode"])
def test_long_loops_take_one_plan_and_no_more_memory_than_their_rows(how):
    steps = 20_000
    net = Net()
    x, body = net.x(steps, 1), Body(net)
    row = body.op("Gather", x, body.op("Unsqueeze", body.t, ints(0)))
    going = body.op("Less", row, f32(100)) if how == "decode" else body.going
    if how == "scatter":
        first, kept = (
            x,
            body.op("ScatterND", body.parameter(), body.op("Reshape", body.t, ints(1, 1)), row),
        )
    elif how == "concat":
        first, kept = np.zeros((0, 1), f32), body.op("Concat", body.parameter(), row, axis=0)
    else:
        first, kept = net.op("SequenceEmpty"), append(body, body.sequence(), row)
    (y,) = body.loop(net, i64(steps), TRUE, [first], [going, kept])
    if how in ["append", "decode"]:
        y = net.op("ConcatFromSequence", y, axis=0)
    limits = rondel.Limits(max_nodes=100, max_memory_bytes=40 * steps, max_loop_passes=10)
    session = rondel.Session(net.model(y).SerializeToString(), limits=limits)
    assert_close(session.run(None, net.feeds)[0], net.feeds[x])


@pytest.mark.parametrize("most", [0, -3])
@pytest.mark.parametrize("on_data", [False, True])
def test_no_pass_gives_the_initial_values_and_empty_outputs(most, on_data):
    net = Net()
    x, body = net.x(2), Body(net)
    h = body.op("Neg", body.parameter())
    going = body.op("Less", body.op("ReduceMax", h), f32(9)) if on_data else body.going
    outputs = body.loop(net, net.feed(i64(most)), TRUE, [x], [going, h, body.op("ArgMax", h)])
    net.check(*outputs, expected=[net.feeds[x], np.zeros((0, 1), i64)])


def test_without_a_condition_the_body_cannot_stop_it():
    """ONNX Runtime stops after one pass."""
    net = Net()
    body = Body(net)
    outputs = body.loop(net, i64(3), None, [], [body.operand(np.array(False)), body.t])
    net.check(*outputs, expected=[ints(0, 1, 2)])


def test_loops_and_scans_nest():
    net = Net()
    scan = Net(outer=net)
    state, row = scan.parameter(f32, [2, 4]), scan.parameter(f32, [3, 2, 4])
    body = Body(scan)
    h = cell(body, body.parameter(), body.op("Gather", row, body.t))
    (h,) = body.loop(scan, i64(3), TRUE, [state], [body.going, h])
    graph = scan.graph(h, scan.op("Neg", h))
    for output in graph.output:  # ONNX Runtime cannot infer their shapes.
        output.type.CopyFrom(graph.input[0].type)
    net.check(
        *net.op("Scan", net.x(2, 4), net.x(5, 3, 2, 4), body=graph, num_scan_inputs=1, outputs=2)
    )


@pytest.mark.parametrize("kind", ["no condition", "constant", "counter", "data", "nested"])
def test_an_endless_loop_is_refused(kind):
    net = Net()
    body = Body(net)
    h = body.op("Abs", body.parameter())
    going = {"counter": body.op("Less", i64(-1), body.t), "data": body.op("Less", f32(-1), h)}.get(
        kind, body.going
    )
    if kind == "nested":
        inner = Body(body)
        (h,) = inner.loop(
            body, i64(60), TRUE, [h], [inner.going, inner.op("Neg", inner.parameter())]
        )
    most = i64(60) if kind == "nested" else None
    outputs = body.loop(net, most, None if kind == "no condition" else TRUE, [net.x()], [going, h])
    model = net.model(*outputs).SerializeToString()
    with pytest.raises(rondel.Error, match=r"\(Loop\).*limit of 1000 passes \(max_loop_passes\)"):
        rondel.Session(model, limits=rondel.Limits(max_loop_passes=1000)).run(None, net.feeds)


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (lambda body, x: body.op("Gather", x, body.t), r"\(Gather\).*index from -3 to 2, got 3"),
        (
            lambda body, x: window_at(body, x, body.t, 2),
            r"keep its shape, got \[2\] and then \[1\]",
        ),
        (
            lambda body, x: body.op("Squeeze", window_at(body, x, body.t), ints(0)),
            r"in pass 3.*\(Squeeze\)",
        ),
    ],
)
def test_a_fault_in_a_later_pass_is_named(output, cause):
    net = Net()
    body = Body(net)
    outputs = body.loop(net, i64(4), TRUE, [], [body.going, output(body, net.x(3))])
    with pytest.raises(rondel.Error, match=cause):
        net.run(*outputs)


def test_a_stream_may_hold_a_loop_on_its_data():
    net = Net()
    body = Body(net)
    h = body.op("Mul", body.parameter(), f32(0.5))
    goes_on = body.op("Greater", h, f32(1))
    x, state = net.parameter(f32, [1]), net.parameter(f32, [1])
    left, halves = body.loop(net, None, TRUE, [net.op("Add", x, state)], [goes_on, h, h])
    total = net.op("ReduceSum", halves, ints(0), keepdims=0)
    stream = rondel.Session(net.model(total, left).SerializeToString()).stream({state: left})
    frames, expected = f32([[8], [3], [3], [31]]), f32([[7], [3], [3], [31]])
    assert_close(np.stack([stream.push({x: frame})[total] for frame in frames]), expected)
    stream.reset()
    assert_close(stream.push_many({x: frames})[total], expected)
