"""A model's own functions."""

import numpy as np
import onnx.parser
import pytest

import rondel
from onnx_models import assert_close

X = np.float32([1, -2, 3])
HEADER = '<domain: "own", opset_import: ["": 21, "own": 1]{}>\n'


def model_of(nodes, *functions, overloads=()):
    text = '<ir_version: 10, opset_import: ["": 21, "own": 1]>\n'
    text += f"graph (float[3] x) => (float[3] y) {{ {nodes} }}\n"
    for index, function in enumerate(functions):
        text += (
            HEADER.format(f', overload: "{overloads[index]}"' if overloads else "")
            + function
            + "\n"
        )
    return onnx.parser.parse_model(text).SerializeToString()


def run(model):
    return rondel.Session(model).run(None, {"x": X})[0]


LEAKY = "Leaky <slope: float = 0.5> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }"


def test_attributes_are_passed_on_or_take_their_defaults():
    outer = "Outer <s> (x) => (y) { t = own.Leaky <slope: float = @s> (x) \n y = Neg(t) }"
    nodes = "t = own.Outer <s = 0.25> (x) \n u = own.Outer (x) \n y = Add(t, u)"
    assert_close(run(model_of(nodes, outer, LEAKY)), np.float32([-2, 1.5, -6]))


def test_inputs_and_outputs_may_be_left_out_or_returned_as_they_are():
    bound = "Bound (a, low, high) => (b, a) { b = Clip(a, low, high) }"
    nodes = """one = Constant <value_float = 1.0> ()
        t = own.Bound(x, "", one)
        "", u = own.Bound(x)
        y = Add(t, u)"""
    assert_close(run(model_of(nodes, bound)), np.float32([2, -4, 4]))


def test_a_function_may_hold_a_loop_that_calls_another():
    repeat = """Repeat (a) => (b) {
        n = Constant <value_int = 2> ()
        b = Loop(n, "", a) <body = g (int64 t, bool c, float[3] s) => (bool c, float[3] r) {
            l = own.Leaky(s)
            r = Add(l, a)
        }>
    }"""
    assert_close(run(model_of("y = own.Repeat(x)", repeat, LEAKY)), np.float32([3, -3.5, 9]))


def test_overloads():
    functions = [f"F (a) => (b) {{ b = {op}(a) }}" for op in ["Neg", "Relu"]]
    model = model_of("t = own.F:neg(x) \n y = own.F:relu(t)", *functions, overloads=["neg", "relu"])
    assert_close(run(model), np.float32([0, 2, 0]))


def doubling(levels):
    calls = [
        f"F{i} (a) => (b) {{ t = own.F{i + 1}(a) \n b = own.F{i + 1}(t) }}" for i in range(levels)
    ]
    return [*calls, f"F{levels} (a) => (b) {{ b = Neg(a) }}"]


@pytest.mark.parametrize(
    ("functions", "cause"),
    [
        (
            ["F0 (a) => (b) { b = own.F1(a) }", "F1 (a) => (b) { b = own.F0(a) }"],
            "'F0': the function calls itself",
        ),
        (["F0 (a) => (b) { b = Neg(x) }"], r"\(Neg\).*/x' is never defined"),
        (["F0 () => (b) { b = Constant <value_int = 1> () }"], "at most 0 inputs"),
        (["F0 (a) => (b) { b = Det(a) }"], "lacks: 'Det'"),
        (doubling(0) * 2, "defined twice"),
        (doubling(30), "max_nodes"),
        (doubling(40), "max_nesting"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(functions, cause):
    with pytest.raises(rondel.Error, match=cause):
        rondel.Session(
            model_of("y = own.F0(x)", *functions), limits=rondel.Limits(max_nodes=10_000)
        )
