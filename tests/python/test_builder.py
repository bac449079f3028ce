"""Step nets built by hand, against the same loops in NumPy."""

import numpy as np
import pytest

import rondel

WAYS = [
    {"strategy": "serial"},
    {"threads": 1},
    {"threads": 3, "strategy": "wavefront"},
    {"threads": 3, "partition": "groups"},
    {"threads": 3, "partition": "single"},
]


def run_every_way(graph, feeds):
    results = [rondel.Session(graph.build(), **way).run(None, feeds) for way in WAYS]
    for result in results[1:]:
        np.testing.assert_equal(result, results[0])
    return results[0]


@pytest.mark.parametrize("seed", range(60))
def test_links_show_the_rows_that_they_name(seed):
    rng = np.random.default_rng(seed)
    steps = int(rng.choice([0, 1, 2, 5, 40, 1300]))
    history, backward = int(rng.choice([1, 2, 5, 70])), bool(rng.integers(2))
    offset = int(rng.integers(history))
    window = int(rng.integers(1, history - offset + 1))
    x, initial = rng.integers(9, size=(steps, 2)), rng.integers(9, size=(history, 2))
    longer = rng.integers(9, size=(steps + 4, 2))

    graph = rondel.GraphBuilder()
    net = graph.step_net(backward=backward, max_steps_in_flight=int(rng.choice([0, 1, 3, 20])))
    state = net.state(graph.constant(initial), history=history)
    past = net.op("ReduceSum", net.link(state, offset, window), [0], keepdims=0)
    ahead = net.link(graph.input("longer", dtype="int64"), offset=2, window=3)
    total = net.op("Sum", past, net.sequence(graph.input("x", ["T", 2], np.int64)), net.timestep())
    net.update(state, net.op("Add", total, net.op("ReduceMax", ahead, [0], keepdims=0)))
    graph.output("pairs", net.collect(net.link(state, history - 1, 2)), "int64")
    graph.output("last", net.final_value(state), "int64")
    pairs, last = run_every_way(graph, {"x": x, "longer": longer})

    rows, expected = list(initial), np.zeros((steps, 2, 2), np.int64)
    for p, t in enumerate(range(steps)[:: -1 if backward else 1]):
        seen = np.sum(rows[p + offset : p + offset + window], axis=0)
        rows.append(seen + x[t] + t + longer[t + 2 : t + 5].max(axis=0))  # It may wrap round.
        expected[t] = rows[-2:]
    np.testing.assert_array_equal(pairs, expected, strict=True)
    np.testing.assert_array_equal(last, rows[-history:])


def test_a_cell_with_weights_from_outside():
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(30, 2, 4)).astype("f"), rng.normal(size=(4, 6)).astype("f")
    graph = rondel.GraphBuilder()
    net = graph.step_net()
    h = net.state(graph.constant(np.zeros((2, 3), "f")))
    product = net.op("MatMul", net.sequence(graph.input("x")), graph.input("w"))
    z, candidate = net.op("Split", product, outputs=2, axis=1, num_outputs=2)
    moved = net.op(
        "Mul", net.op("HardSigmoid", z, alpha=0.25), net.op("Sub", candidate, net.link(h))
    )
    net.update(h, net.op("Clip", net.op("Add", net.link(h), moved), None, 0.5))
    graph.output("h", net.final_value(h))

    state = np.zeros((2, 3))
    for row in x @ w:
        state = np.minimum(state + np.clip(row[:, :3] / 4 + 0.5, 0, 1) * (row[:, 3:] - state), 0.5)
    np.testing.assert_allclose(run_every_way(graph, {"x": x, "w": w})[0], state, atol=1e-5)


def test_step_nets_nest():
    graph = rondel.GraphBuilder()
    outer = graph.step_net()
    carried = outer.state(graph.constant(0.0))
    inner = outer.step_net()
    total = inner.state(outer.link(carried))
    item = inner.sequence(outer.sequence(graph.input("x")))
    inner.update(total, inner.op("Add", inner.link(total), item))
    outer.update(carried, inner.final_value(total))
    graph.output("sums", outer.collect(inner.collect(inner.link(total, 1))))
    x = np.arange(12, dtype="f").reshape(3, 4)
    np.testing.assert_array_equal(run_every_way(graph, {"x": x})[0], x.cumsum().reshape(3, 4))


def test_a_view_that_ends_outside_its_buffer_is_refused():
    graph = rondel.GraphBuilder()
    net = graph.step_net(name="scan")
    net.sequence(graph.input("x"))
    with pytest.raises(rondel.Error, match=r"offset 1 and window 2 ends outside .* T \+ 1 rows"):
        net.link(net.state(graph.constant(0.0)), 1, 2)

    graph = rondel.GraphBuilder()
    net = graph.step_net(name="scan")
    net.sequence(graph.input("x"))
    graph.output("y", net.collect(net.link(graph.input("longer"), 1, 2)))
    with pytest.raises(rondel.Error, match=r"'scan'.* over 4 steps needs 6 rows, got 5"):
        run_every_way(graph, {"x": np.zeros(4, "f"), "longer": np.zeros(5, "f")})


def test_misuse_is_named():
    graph = rondel.GraphBuilder()
    x, net = graph.input("x"), graph.step_net()
    with pytest.raises(rondel.Error, match="needs a sequence"):
        graph.build()
    item, state = net.sequence(x), net.state(x)
    for call, message in [
        (graph.build, "state 0 is never updated"),
        (lambda: graph.output("y", item), r"comes out through collect\(\)"),
        (lambda: rondel.GraphBuilder().op("Neg", x), "expected a value of this graph"),
        (lambda: graph.input("x"), "expected a new name"),
        (lambda: net.op("Neg", item, name="x"), "expected a new name, got 'x' again"),
        (lambda: graph.input("z", dtype="real"), "expected a NumPy type, got 'real'"),
        (lambda: net.link(state, 1), "must come after the state's update"),
        (lambda: net.link(state, -1), "expected an offset from 0"),
        (lambda: net.op("Neg", state), r"link\(\) it first"),
        (lambda: net.op("Neg", item, alpha={}), "expected an attribute .* got dict"),
        (lambda: rondel.Annotation(scheme="spread"), "'split_by_batch'.* got 'spread'"),
    ]:
        with pytest.raises(rondel.Error, match=message):
            call()
    net.update(state, net.final_value(state))
    with pytest.raises(rondel.Error, match="updated twice"):
        net.update(state, item)
    with pytest.raises(rondel.Error, match="cycle"):
        graph.build()


def test_a_loaded_model_can_be_annotated_and_composed(morse_model):
    model, signal = rondel.Model.load(morse_model), np.ones((20, 4, 1), "f")
    for node in model.nodes():
        if node.type == "LSTM":
            model.annotate(node.name, rondel.Annotation(scheme="split_by_batch", count=2))
    assert sum(node.annotation.count for node in model.nodes()) == 8
    head = rondel.GraphBuilder()
    head.output("best", head.op("ReduceMax", head.input("p"), [-1], keepdims=False))
    whole = rondel.compose(model, head.build(), {"p": "probabilities"})
    (expected,) = rondel.Session(morse_model).run(None, {"signal": signal})
    np.testing.assert_equal(rondel.Session(whole).run(None, {"signal": signal}), [expected.max(-1)])


def test_attributes_are_checked_by_name_and_whole_numbers_serve_as_floats():
    def run(**attributes):
        graph = rondel.GraphBuilder()
        graph.output("y", graph.op("LeakyRelu", graph.input("x"), **attributes))
        assert graph.build().nodes()[0].attributes == attributes
        return rondel.Session(graph.build()).run(None, {"x": -2.0})[0]

    assert run(alpha=3) == -6
    with pytest.raises(rondel.Error, match=r"among \[alpha\], got 'alfa'"):
        run(alfa=3.0)


def layer(weights, annotation=None):
    """h = tanh(x·W + h·W), with `annotation` on both products."""
    graph = rondel.GraphBuilder()
    x, _ = graph.input("x"), graph.input("key", dtype="int64")
    w = graph.constant(weights)
    net = graph.step_net()
    h = net.state(graph.constant(np.zeros((5, len(weights)), "f")))
    fed = net.op("MatMul", net.sequence(x), w, annotation=annotation, name="fed")
    kept = net.op("MatMul", net.link(h), w, annotation=annotation)
    net.update(h, net.op("Tanh", net.op("Add", fed, kept)))
    graph.output("y", net.collect(net.link(h, 1)))
    return graph.build()


@pytest.mark.parametrize("scheme", ["split_by_batch", "shard", "shard_by_number"])
def test_schemes_inside_stacked_step_nets_change_no_bit(scheme):
    rng = np.random.default_rng(0)
    weights = rng.normal(0, 0.2, (2, 40, 40)).astype("f")
    feeds = {"x": rng.normal(size=(70, 5, 40)).astype("f")}
    feeds |= {"key": rng.integers(99, size=5), "top/key": rng.integers(99, size=5)}
    annotation = rondel.Annotation(scheme=scheme, count=3, key="key" if scheme == "shard" else "")
    plain, divided = (
        rondel.compose(layer(weights[0], a), layer(weights[1], a), {"x": "y"}, "top/")
        for a in (None, annotation)
    )
    divided.annotate(
        "top/fed",
        rondel.Annotation(scheme="shard", key="top/key") if scheme == "shard" else annotation,
    )
    expected = rondel.Session(plain).run(None, feeds)
    for way in [{}, *WAYS]:
        np.testing.assert_equal(rondel.Session(divided, **way).run(None, feeds), expected)


def test_composed_models_keep_their_own_weights_apart():
    def scaling(factor):
        graph = rondel.GraphBuilder()
        graph.output("y", graph.op("Mul", graph.input("x"), factor))
        return graph.build()

    whole = rondel.compose(scaling(2.0), scaling(3.0), {"x": "y"})
    assert [whole.constants()[node.inputs[1]] for node in whole.nodes()] == [2, 3]
