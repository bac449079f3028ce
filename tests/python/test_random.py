"""Operators that draw random numbers. The bounds are five standard errors or more."""

import pickle

import numpy as np
import pytest

import rondel
from onnx_models import SCHEDULES, Net

COUNT = 40_000


def session_of(net, *outputs, **options):
    return rondel.Session(net.model(*outputs, dtypes=[]).SerializeToString(), **options)


def draw(net, *outputs):
    return session_of(net, *outputs, seed=1).run(None, net.feeds)


@pytest.mark.parametrize("is_like", [False, True])
def test_the_distributions(is_like):
    net = Net()
    given, suffix = ([net.x(COUNT)], "Like") if is_like else ([], "")
    shape = {} if is_like else {"shape": [COUNT]}
    uniform, other, normal = draw(
        net,
        net.op("RandomUniform" + suffix, *given, low=1.0, high=3.0, **shape),
        net.op("RandomUniform" + suffix, *given, low=1.0, high=3.0, **shape),
        net.op("RandomNormal" + suffix, *given, mean=1.0, scale=2.0, dtype=11, **shape),
    )
    assert (uniform.dtype, normal.dtype) == (np.float32, np.float64)
    assert uniform.min() >= 1
    assert uniform.max() <= 3
    np.testing.assert_allclose(np.quantile(uniform, [0.1, 0.5, 0.9]), [1.2, 2, 2.8], atol=0.03)
    np.testing.assert_allclose(np.quantile(normal, [0.1587, 0.5, 0.9772]), [-1, 1, 5], atol=0.15)
    for a, b in [(uniform, other), (uniform[1:], uniform[:-1]), (normal[1:], normal[:-1])]:
        assert abs(np.corrcoef(a, b)[0, 1]) < 0.03


def test_coins_dice_and_dropout():
    net = Net()
    logits = np.float32([[0, -np.inf, np.log(3)], [-np.inf, 50, -np.inf]])
    coins, dice, dropped, kept = draw(
        net,
        net.op("Bernoulli", np.tile(np.float32([0, 0.25, 1]), (COUNT, 1))),
        net.op("Multinomial", net.feed(logits), sample_size=COUNT),
        *net.op("Dropout", np.ones(COUNT, np.float32), np.float32(0.75), net.feed(True), outputs=2),
    )
    np.testing.assert_allclose(coins.mean(0), [0, 0.25, 1], rtol=0.05)
    shares = [np.bincount(row, minlength=3) / COUNT for row in dice]
    np.testing.assert_allclose(shares, [[0.25, 0, 0.75], [0, 1, 0]], rtol=0.05)
    assert dice.dtype == np.int32
    assert (dropped == 4 * kept).all()
    assert kept.mean() == pytest.approx(0.25, rel=0.05)


def noisy_loop(kind):
    """Each pass of a Scan within an outer loop of that kind gives its own noise."""
    net = Net()
    outer = Net(outer=net)
    inner = Net(outer=outer)
    noise = inner.graph(inner.op("RandomUniformLike", inner.parameter()))
    x = net.x(40, 3, 8)
    if kind == "Scan":
        rows = outer.op("Scan", outer.parameter(), body=noise, num_scan_inputs=1)
        return net, net.op("Scan", x, body=outer.graph(rows), num_scan_inputs=1)
    number, going = outer.parameter(np.int64, []), outer.parameter(bool, [])
    rows = outer.op("Scan", outer.op("Gather", x, number), body=noise, num_scan_inputs=1)
    if kind == "a Loop that ends itself":
        going = outer.op("Less", outer.op("ReduceMax", rows, keepdims=0), np.float32(2))
    return net, net.op("Loop", np.int64(40), np.bool_(True), body=outer.graph(going, rows))


@pytest.mark.parametrize("kind", ["Scan", "Loop", "a Loop that ends itself"])
def test_every_pass_and_call_draws_anew_and_a_seed_fixes_the_bits(kind):
    net, y = noisy_loop(kind)

    def two_calls(**options):
        session = session_of(net, y, **options)
        return np.stack([session.run(None, net.feeds)[0] for _ in range(2)])

    first = two_calls(seed=7)
    assert len(np.unique(first.reshape(-1, 8), axis=0)) == 2 * 40 * 3
    for strategy, threads in SCHEDULES:
        np.testing.assert_array_equal(two_calls(seed=7, strategy=strategy, threads=threads), first)
    assert (two_calls(seed=8) != first).mean() > 0.99
    assert (two_calls() != two_calls()).mean() > 0.99


def test_a_seed_in_the_file_or_in_a_pickle_fixes_the_bits():
    net = Net()
    own, free = (net.op("RandomNormal", shape=[4], **seed) for seed in ({"seed": 3.0}, {}))
    first, second = (session_of(net, own, free).run(None, {}) for _ in range(2))
    assert (first[0] == second[0]).all()
    assert (first[1] != second[1]).all()
    session = session_of(net, free, seed=2**64 - 1)
    np.testing.assert_equal(
        pickle.loads(pickle.dumps(session)).run(None, {}), session.run(None, {})
    )


def test_a_shape_that_depends_on_a_draw_sees_the_same_draw():
    net = Net()
    coins = net.op("Bernoulli", net.feed(np.full(50, 0.5, np.float32)))
    session = session_of(net, coins, net.op("NonZero", coins))
    for _ in range(5):
        drawn, places = session.run(None, net.feeds)
        np.testing.assert_array_equal(places, np.nonzero(drawn))


def test_gradients_use_the_mask_of_their_forward_pass():
    net = Net()
    body = Net(outer=net)
    total, row = body.parameter(), body.parameter()
    dropped = body.op("Dropout", row, np.float32(0.5), np.bool_(True))
    x = net.feed(np.ones((100, 4), np.float32))
    step = body.graph(body.op("Add", total, dropped), dropped)
    _, y = net.op("Scan", np.zeros(4, np.float32), x, body=step, num_scan_inputs=1, outputs=2)
    for checkpoints in (False, True):
        tape = session_of(net, y).record(net.feeds, [x], checkpoints=checkpoints)
        assert set(tape.outputs[y].flat) == {0, 2}
        np.testing.assert_array_equal(tape.gradients({y: net.feeds[x]})[x], tape.outputs[y])


def test_streams_draw_anew_for_each_push_and_each_stream():
    net = Net()
    x, state = net.x(4), net.parameter(shape=[4])
    y = net.op("Add", x, net.op("RandomNormalLike", x))
    after, frames = net.op("Add", state, y), np.zeros((6, 4), np.float32)
    first, second, third = (session_of(net, y, after, seed=1) for _ in range(3))
    stream = first.stream({state: after})
    singly = np.stack([stream.push({x: frame})[y] for frame in frames])
    assert len(np.unique(singly)) == 24
    np.testing.assert_array_equal(second.stream({state: after}).push_many({x: frames})[y], singly)
    streams = [third.stream({state: after}) for _ in frames]
    np.testing.assert_array_equal(rondel.push_streams(streams, {x: frames})[y], singly)
    with pytest.raises(rondel.Error, match="draws random numbers"):
        first.stream({})


def test_a_step_net_built_by_hand_draws_anew_in_each_step():
    graph = rondel.GraphBuilder()
    net = graph.step_net()
    graph.output("y", net.collect(net.op("RandomUniformLike", net.sequence(graph.input("x")))))
    (y,) = rondel.Session(graph.build(), seed=0).run(None, {"x": np.zeros((9, 2), np.float32)})
    assert len(np.unique(y)) == 18
