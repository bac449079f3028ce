"""One plan serves many lengths, and a model streams only if every length allows it."""

import re
import subprocess
import sys

import numpy as np
import onnx
import pytest

import rondel
from conftest import ROOT
from onnx_models import SANITIZED, Net, assert_close, ints

WIDTH, END = 4, np.iinfo(np.int64).max


def extent(net, x, axis=0):
    return net.op("Shape", x, start=axis, end=axis + 1)


def cut(net, x, start, end, step=1):
    bounds = [ints(bound) if isinstance(bound, int) else bound for bound in (start, end)]
    return net.op("Slice", x, *bounds, ints(0), ints(step))


def lstm(net, x, lengths=None):
    w, r = (net.random(1, 4 * WIDTH, WIDTH, scale=0.5) for _ in range(2))
    if lengths is not None:
        lengths = net.op("Cast", net.op("Expand", lengths, extent(net, x, 1)), to=6)
    return net.op("Squeeze", net.op("LSTM", x, w, r, None, lengths, hidden_size=WIDTH), ints(1))


def conv(net, x):
    taps = net.between(1, 4)
    y = net.op(
        "Conv",
        net.op("Transpose", x, perm=[1, 2, 0]),
        net.random(WIDTH, WIDTH, taps, scale=0.3),
        pads=net.pick([taps - 1, 0], [taps - 1, 0], [taps // 2, taps // 2]),
        strides=[net.pick(1, 1, 2, 3)],
    )
    return net.op("Transpose", y, perm=[2, 0, 1])


def at_least_one(net, length):
    return net.op("Max", length, ints(1))


def as_float(net, length):
    return net.op("Cast", length, to=1)


def in_pairs(net, x):
    x = net.op("Pad", x, ints(1, 0, 0, 0, 0, 0))
    half = net.op("Div", extent(net, x), ints(2))
    shape = net.op("Concat", half, ints(2, -1, WIDTH), axis=0)
    pairs = net.op("Reshape", cut(net, x, 0, net.op("Mul", half, ints(2))), shape)
    return net.op("ReduceMax", pairs, ints(1), keepdims=0)


def with_positions(net, x):
    steps = net.op("Squeeze", extent(net, x))
    positions = as_float(net, net.op("Range", np.int64(0), steps, np.int64(1)))
    return net.op("Add", x, net.op("Unsqueeze", net.op("Sin", positions), ints(1, 2)))


def by_length(net, x):
    branches = [Net(outer=net), Net(outer=net)]
    long, short = (b.graph(b.op(op, x)) for b, op in zip(branches, ["Neg", "Sin"], strict=True))
    is_long = net.op("Greater", extent(net, x), ints(net.pick(3, 20, 100)))
    return net.op("If", is_long, then_branch=long, else_branch=short)


CAUSAL = [
    lstm,
    conv,
    lambda n, x: n.op("Tanh", n.op("MatMul", x, n.random(WIDTH, WIDTH))),
    lambda n, x: lstm(n, x, extent(n, x)),
    lambda n, x: n.op("Pad", x, ints(n.between(1, 3), 0, 0, 0, 0, 0)),
    lambda n, x: cut(n, n.op("Pad", x, ints(2, 0, 0, 0, 0, 0)), 0, extent(n, x)),
    lambda n, x: n.op("Reshape", n.op("Flatten", x, axis=2), n.op("Shape", x)),
]
USING_LENGTH = [
    in_pairs,
    with_positions,
    by_length,
    lambda n, x: cut(n, x, n.op("Div", extent(n, x), ints(n.between(2, 4))), END),
    lambda n, x: cut(n, x, 0, n.op("Min", extent(n, x), ints(n.pick(3, 17, 100)))),
    lambda n, x: cut(n, x, 0, at_least_one(n, n.op("Sub", extent(n, x), ints(2)))),
    lambda n, x: cut(n, x, 0, n.pick(5, 40)),
    lambda n, x: cut(n, x, -n.pick(2, 30), END),
    lambda n, x: cut(n, x, 0, END, n.between(2, 3)),
    lambda n, x: cut(n, x, -1, -END, -1),
    lambda n, x: lstm(n, x, at_least_one(n, n.op("Sub", extent(n, x), ints(2)))),
    lambda n, x: lstm(n, x, n.op("Min", extent(n, x), ints(n.pick(6, 50)))),
    lambda n, x: n.op("Div", x, as_float(n, extent(n, x))),
    lambda n, x: n.op("Add", x, as_float(n, n.op("Mod", extent(n, x), ints(3)))),
    lambda n, x: n.op("Sub", x, n.op("ReduceMean", x, ints(0))),
    lambda n, x: n.op("Concat", x, n.op("Neg", x), axis=0),
    lambda n, x: n.op("Tile", x, ints(2, 1, 1)),
]


def random_model(seed):
    net = Net(seed)
    y = net.parameter(shape=["steps", "batch", WIDTH])
    parts = [lstm] + [net.pick(*CAUSAL) for _ in range(net.between(1, 3))]
    parts += [net.pick(*USING_LENGTH) for _ in range(seed % 3)]
    for place in net.rng.permutation(len(parts)):
        y = parts[place](net, y)
    return net, y


@pytest.mark.parametrize("seed", range(120))
def test_any_lengths_in_any_order_give_the_same_bits_as_alone(seed):
    net, y = random_model(seed)
    model = net.model(y).SerializeToString()
    session = rondel.Session(model, threads=2)
    for steps in net.rng.permutation([1, 2, 3, 4, *net.between(5, 130, 8)]):
        net.feeds = {"t0": net.random(steps, net.pick(1, 2, 2, 3), WIDTH)}
        (got,) = session.run(None, net.feeds)
        assert_close(got, net.oracle(y)[0], f"{steps} steps")
        (alone,) = rondel.Session(model, threads=1).run(None, net.feeds)
        assert got.tobytes() == alone.tobytes(), f"{steps} steps"


def refusal_of(session):
    try:
        session.stream()
    except rondel.Error as error:
        return str(error)
    return ""


@pytest.mark.parametrize("seed", range(120))
def test_a_stream_is_right_or_refused(seed):
    net, y = random_model(seed)
    session = rondel.Session(net.model(y).SerializeToString())
    if refusal := refusal_of(session):
        assert "cannot stream along axis 0 of 't0': node" in refusal
        # Of the causal parts, only a convolution that pads behind looks ahead.
        assert seed % 3 != 0 or "(Conv) looks ahead" in refusal
        return
    stream, signal = session.stream(), net.random(180, 2, WIDTH)
    chunks = np.split(signal, np.sort(net.between(0, 180, 9)))
    got = np.concatenate([stream.push({"t0": chunk})[y] for chunk in chunks])
    assert_close(got, session.run(None, {"t0": signal})[0])


def pins_of(path, *flags):
    printed = subprocess.check_output(["rondel", "inspect", path, "--plan", *flags], text=True)
    assert "net 0" in printed
    return [line.strip() for line in printed.splitlines() if "is pinned by" in line]


@pytest.mark.parametrize(
    "name", ["keras_cell_loop", "keras_masked", "keras_min_gru", "keras_stacked", "trace_stacked"]
)
def test_an_exporters_loops_leave_the_length_free(name):
    assert pins_of(ROOT / "tests" / "exported" / f"{name}.onnx", "--steps=9") == []


def test_inspect_names_the_node_that_pins_a_length(tmp_path):
    net = Net()
    x = net.parameter(shape=[1, "steps", "steps"])
    onnx.save(net.model(net.op("Einsum", x, equation="bii->bi")), tmp_path / "model.onnx")
    np.savez(tmp_path / "inputs.npz", t0=net.random(1, 5, 5))
    pins = pins_of(tmp_path / "model.onnx", f"--inputs={tmp_path}/inputs.npz")
    assert "axis 1 of 't0' is pinned by node 't1' (Einsum)" in pins


MEASURING = """
import ctypes, sys, numpy as np, rondel
rng = np.random.default_rng(0)
def held():
    ctypes.CDLL(None).malloc_trim(0)
    return int(open("/proc/self/smaps_rollup").read().split("Anonymous:")[1].split()[0]) * 1024
def run(steps, batch):
    session.run(None, {"t0": np.ones((steps, batch, int(sys.argv[2])), np.float32)})
before = held()
session = rondel.Session(sys.argv[1], threads=1)
"""
measures_memory = pytest.mark.skipif(SANITIZED, reason="a sanitizer holds freed memory back")


def held_by(tmp_path, model, width, program):
    onnx.save(model, tmp_path / "model.onnx")
    command = [sys.executable, "-c", MEASURING + program, tmp_path / "model.onnx", str(width)]
    return [int(line) for line in subprocess.check_output(command).split()]


def tagger(width):
    net = Net()
    words = net.op("Cast", net.parameter(shape=["steps", "batch", 1]), to=7)
    y = net.op("Gather", net.random(60_000, width), net.op("Squeeze", words, ints(2)))
    for _ in range(2):
        w, r = (net.random(2, 2 * width, depth, scale=0.1) for depth in (width, width // 2))
        y = net.op("LSTM", y, w, r, hidden_size=width // 2, direction="bidirectional")
        y = net.op("Reshape", net.op("Transpose", y, perm=[0, 2, 1, 3]), ints(0, 0, -1))
    return net.model(net.op("Softmax", net.op("MatMul", y, net.random(width, 20))))


def convolved_stack(width):
    net = Net()
    x = net.op("Transpose", net.parameter(shape=["steps", "batch", width]), perm=[1, 2, 0])
    y = net.op("Relu", net.op("Conv", x, net.random(width, width, 3, scale=0.1), pads=[2, 0]))
    w, r = (net.random(1, 4 * width, width, scale=0.1) for _ in range(2))
    y = net.op("Transpose", y, perm=[2, 0, 1])
    return net.model(net.op("LSTM", y, w, r, hidden_size=width, outputs=2)[1])


@measures_memory
@pytest.mark.heavy
def test_many_shapes_take_no_more_memory_than_the_largest(tmp_path):
    """The plans and schedules of other lengths take a megabyte or so, however many come."""
    program = """
run(400, 8)
print(held() - before)
for steps, batch in rng.integers(1, [401, 9], (2000, 2)):
    run(steps, batch)
print(held() - before)
"""
    largest, many = held_by(tmp_path, tagger(64), 1, program)
    assert many <= 1.1 * largest


@measures_memory
def test_a_causal_models_working_memory_does_not_grow_with_its_length(tmp_path):
    program = """
for steps in (100_000, 800_000):
    run(steps, 1)
    print(held() - before)
"""
    short, long = held_by(tmp_path, convolved_stack(16), 16, program)
    assert long <= 1.5 * short < 800_000 * 16 * 4 / 2


def test_a_timeout_ends_planning():
    """Planning counts through this loop's passes, which would take hours."""
    net = Net()
    body = Net(outer=net)
    number = body.parameter(np.int64, [])
    _, state = body.parameter(bool, []), body.parameter(shape=[1])
    goes_on = body.op("Less", body.op("Mul", number, np.int64(2)), np.int64(2**41))
    loop = body.graph(goes_on, body.op("Neg", state))
    y = net.op("Loop", None, np.array(True), net.x(1), body=loop)
    limits = rondel.Limits(max_loop_passes=2**42)
    session = rondel.Session(net.model(y).SerializeToString(), limits=limits)
    with pytest.raises(rondel.TimedOut):
        session.run(None, net.feeds, timeout=0.05)


def test_a_state_may_grow_from_push_to_push():
    net = Net()
    x, past = net.parameter(shape=[1, 2]), net.parameter(shape=["earlier", 2])
    present = net.op("Concat", past, x, axis=0)
    y = net.op("ReduceSum", present, ints(0))
    session = rondel.Session(net.model(y, present).SerializeToString())
    stream, rows = session.stream({past: present}), net.random(20, 1, 2)
    for row, total in zip(rows, np.cumsum(rows, 0), strict=True):
        assert_close(stream.push({x: row})[y], total)
        snapshot, stream = stream.snapshot(), session.stream({past: present})
        stream.restore(snapshot)


def test_branches_do_not_run_side_by_side_at_any_cost_in_memory(tmp_path):
    net = Net()
    y = net.parameter(shape=[1000, 1000])
    for _ in range(30):
        y = net.op("Add", net.op("CumSum", y, ints(0)), net.op("CumSum", y, ints(1)))
    onnx.save(net.model(y), tmp_path / "model.onnx")
    command = ["rondel", "inspect", tmp_path / "model.onnx", "--threads=2"]
    needed = re.search(r"memory: (\d+) bytes", subprocess.check_output(command, text=True))
    assert int(needed[1]) < 8 * 4_000_000
