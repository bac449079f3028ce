"""Which tensors are weights, and which of those are trained where none is named."""

import numpy as np
import onnx
import onnxruntime
import pytest

import rondel
from onnx_models import assert_close

X = np.float32([[1, -2], [0.5, 3], [2, 1]])
HEADER = '<ir_version: 10, opset_import: ["": 21, "own": 1]>'
OWN = '<domain: "own", opset_import: ["": 21]>'
PAIR = "Constant<value = float[2] {0.5, 2}>()"
NORM = "y = BatchNormalization(z, scale, bias, mean, var)"


def parse(nodes, initializers="", functions=""):
    """A model from x to y, in which z is x · w."""
    return onnx.parser.parse_model(f"""{HEADER}
        g (float[N, 2] x) => (float[N, 2] y) <float[2, 2] w = {{1, 2, 3, 5}} {initializers}>
        {{ z = MatMul(x, w) \n {nodes} }} {functions}""").SerializeToString()


def gradients(session, wrt=None):
    return session.gradients({"x": X}, {"y": X[::-1]}, wrt)


def branches(nodes, other=None):
    """The attributes of an If whose branches give r."""
    graphs = [f"b () => (float[?] r) {{ {n} }}" for n in (nodes, other or nodes)]
    return f"then_branch = {graphs[0]}, else_branch = {graphs[1]}"


YES = "yes = Constant<value = bool {1}>()"
STATISTICS = {
    "initializers": (NORM, ", float[2] mean = {1, 2}, float[2] var = {1, 2}"),
    "constants": (f"mean = {PAIR} var = {PAIR} {NORM}",),
    "lists": (f"mean = Constant<value_floats = [1.0, 2.0]>() var = Identity(mean) {NORM}",),
    "moved": (
        f"""m = Cast<to = 1>(half) mean = Identity(m) s = Shape<start = 1>(x)
            v = CastLike(column, x) var = Reshape(v, s) {NORM}""",
        ", double[2] half = {1, 2}, float[2, 1] column = {1, 2}",
    ),
    "split": (f"mean, var = Split<num_outputs = 2>(both) {NORM}", ", float[4] both = {1, 2, 3, 4}"),
    "computed": (f"mean = {PAIR} logs = {PAIR} var = Exp(logs) {NORM}",),
    "from a branch": (f"{YES} mean = If<{branches(f'r = {PAIR}')}>(yes) var = {PAIR} {NORM}",),
    "into a branch": (
        f"{YES} mean = {PAIR} var = {PAIR} y = If<{branches(NORM.replace('y =', 'r ='))}>(yes)",
    ),
    "carried": (
        f"""m = {PAIR} v = {PAIR} first = Constant<value = int64[1] {{1}}>() u = Unsqueeze(z, first)
            m2, v2, rows = Scan<num_scan_inputs = 1, body = b (mean, var, row) => (m3, v3, r) {{
                m3 = Identity(mean) v3 = Identity(var)
                r = BatchNormalization(row, scale, bias, mean, var) }}>(m, v, u)
            y = Squeeze(rows, first)""",
    ),
    "in a function": (
        f"m = {PAIR} y = own.Norm(z, scale, bias, m)",
        "",
        f"{OWN} Norm (z, scale, bias, mean) => (y) {{ var = {PAIR} {NORM} }}",
    ),
    "written out": (
        f"""mean = {PAIR} var = {PAIR} e = Constant<value = float[1] {{0.001}}>() v = Add(var, e)
            d = Sqrt(v) g = Div(scale, d) c = Sub(z, mean) s = Mul(c, g) y = Add(s, bias)""",
    ),
    "standardised": (
        f"""mean = {PAIR} d = {PAIR} c = Sub(z, mean) n = Div(c, d) s = Mul(n, scale)
            y = Add(s, bias)""",
    ),
    "of the signal": (
        f"""rows = Constant<value = int64[1] {{0}}>() mean = ReduceMean<keepdims = 0>(z, rows)
            var = {PAIR} {NORM}""",
    ),
}


@pytest.mark.parametrize("form", STATISTICS)
def test_statistics_are_trained_only_by_name(form):
    nodes, *rest = STATISTICS[form]
    session = rondel.Session(parse(f"scale = {PAIR} bias = {PAIR} {nodes}", *rest))
    assert session.trainable_weights() == list(gradients(session)) == ["bias", "scale", "w"]
    named = gradients(session, list(session.get_weights()))
    assert sum(gradient.any() for gradient in named.values()) > 3


@pytest.mark.parametrize(
    "nodes",
    [
        "c = Constant<value = float[2] {1, 1}>() y = Resize(z, , c)",
        """c = Constant<value = float[2] {1, 1}>() s = Shape(z) f = Cast<to = 1>(s) p = Mul(f, c)
           sizes = Cast<to = 7>(p) y = Resize(z, , , sizes)""",
        f"c = {PAIR} above = Less(c, z) y = Where(above, z, x)",
        "c = Constant<value = float[2] {2, 2}>() y = Pow(z, c)",
        "c = Constant<value = float[1] {6}>() y = Div(z, c)",
        "c = Constant<value = float[2] {0, -inf}>() m = Add(z, c) y = Softmax(m)",
        """c = Constant<value = float[2] {0, 0}>()
           last, y = Scan<num_scan_inputs = 1, body = b (sum, row) => (next, r) {
               next = Add(sum, row) r = Identity(next) }>(c, z)""",
        f"c = {PAIR} y = Identity(z)",
    ],
)
def test_the_graphs_own_constants_are_not_trained(nodes):
    session = rondel.Session(parse(nodes))
    assert list(session.get_weights()) == ["c", "w"]
    assert list(gradients(session)) == ["w"]


SCALE = f"{OWN} Scale (a) => (b) {{ c = {PAIR} b = Mul(a, c) }}"
PLACES = {
    "a constant": (["c"], f"c = {PAIR} y = Mul(z, c)"),
    "a list": (["c"], "c = Constant<value_floats = [1.0, 2.0]>() y = Mul(z, c)"),
    "a bias of one": (["c"], "c = Constant<value = float[1] {1}>() y = Add(z, c)"),
    "two branches": (
        ["c", "c#2"],
        f"{YES} y = If<{branches(f'c = {PAIR} r = Mul(z, c)', f'c = {PAIR} r = Add(z, c)')}>(yes)",
    ),
    "two calls": (["Scale/c"], "s = own.Scale(z) y = own.Scale(s)", "", SCALE),
    "calls at two depths": (
        ["Scale/c"],
        f"{YES} s = own.Scale(z) y = If<{branches('r = own.Scale(s)')}>(yes)",
        "",
        SCALE,
    ),
    "an attribute": (
        ["y.by"],
        "y = own.Scale<by = float[2] {2, 3}>(z)",
        "",
        f"{OWN} Scale <by> (a) => (b) {{ c = Constant<value: tensor = @by>() b = Mul(a, c) }}",
    ),
}


@pytest.mark.parametrize("place", PLACES)
def test_a_weight_is_read_trained_and_saved_wherever_it_lies(place):
    names, *parts = PLACES[place]
    original = parse(*parts)
    session = rondel.Session(original)
    assert session.to_onnx() == original
    weights, slopes = session.get_weights(), gradients(session)
    assert list(weights) == list(slopes) == sorted(["w", *names])

    # The loss is at most quadratic in each weight, so a central difference is exact.
    for name in names:
        losses = []
        for step in (1, -1, 0.5):
            session.set_weights({name: weights[name] + np.float32(step)})
            losses.append((session.run(None, {"x": X})[0] * X[::-1]).sum())
        assert (losses[0] - losses[1]) / 2 == pytest.approx(slopes[name].sum())
        session.set_weights({name: weights[name]})

    session.set_weights({name: weights[name] + i + 1 for i, name in enumerate(names)})
    saved = session.to_onnx()
    np.testing.assert_equal(rondel.Session(saved).get_weights(), session.get_weights())
    expected = onnxruntime.InferenceSession(saved).run(None, {"x": X})[0]
    assert_close(session.run(None, {"x": X})[0], expected)


def test_composed_models_keep_their_inner_weights_apart():
    model = rondel.Model.load(parse(PLACES["two branches"][1]))
    whole = rondel.compose(model, model, {"x": "y"})
    assert rondel.Session(whole).trainable_weights() == ["c", "c#2", "c#2'", "c'", "w", "w'"]


@pytest.mark.parametrize(("bad", "cause"), [(np.nan, "NaN"), (np.inf, "infinity")])
@pytest.mark.parametrize(("name", "dtype"), [("w", "f4"), ("half", "f2"), ("wide", "f8")])
def test_a_weight_that_has_diverged_is_refused(name, dtype, bad, cause):
    model = parse(
        "y = Identity(z)", ", float16[2, 2] half = {0, 0, 0, 0}, double[2, 2] wide = {0, 0, 0, 0}"
    )
    session = rondel.Session(model)
    with pytest.raises(rondel.Error, match=f"weight '{name}': expected finite .* got {cause}"):
        session.set_weights({name: np.array([[1, 2], [3, bad]], dtype)})
    assert session.to_onnx() == model


def test_a_mask_may_keep_its_infinities():
    session = rondel.Session(parse("y = Add(z, mask)", ", float[2] mask = {0, -inf}"))
    session.set_weights({"mask": [-np.inf, 0]})
    assert np.isinf(session.run(None, {"x": X})[0][:, 0]).all()
    with pytest.raises(rondel.Error, match="NaN"):
        session.set_weights({"mask": [np.nan, 0]})


@pytest.mark.heavy
@pytest.mark.parametrize(("name", "count"), [("silero_vad", 30), ("ppocr_en_rec", 159)])
def test_a_public_model_with_no_initializers_learns(shared_models, name, count):
    session = rondel.Session(shared_models / name / "model.onnx")
    feeds, output = (
        dict(np.load(shared_models / name / "inputs.npz")),
        session.get_outputs()[0].name,
    )
    assert len(session.trainable_weights()) == count
    tape, weights = session.record(feeds), session.get_weights()
    before = tape.outputs[output]
    slopes = tape.gradients({output: before})
    session.set_weights({n: weights[n] - 1e-4 * np.sign(slope) for n, slope in slopes.items()})
    (after,) = onnxruntime.InferenceSession(session.to_onnx()).run([output], feeds)
    np.testing.assert_allclose(session.run([output], feeds)[0], after, atol=1e-4)
    assert np.square(after).sum() < np.square(before).sum()
