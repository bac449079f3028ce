"""Reading ONNX files: what may vary in a good one, and how a bad one is refused."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import rondel
from onnx_models import Net, assert_close, ints

f32 = np.float32
X = f32([1, -2, 3])
node = helper.make_node


def model_of(*nodes, initializers=(), inputs=("x",), opset=21, ir_version=10):
    def info(name):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, None)

    graph = helper.make_graph(nodes, "g", list(map(info, inputs)), [info("y")], initializers)
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version).SerializeToString()


def run(model, **feeds):
    return rondel.Session(model).run(None, {"x": X, **feeds})[0]


def weights(**fields):
    return TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT, "dims": [3], **fields})


def adding(tensor, **options):
    return model_of(node("Add", ["x", "w"], ["y"]), initializers=[tensor], **options)


def choosing(*nodes):
    body = helper.make_graph(nodes, "b", [], [helper.make_empty_tensor_value_info("z")])
    return node("If", ["x"], ["y"], then_branch=body, else_branch=body)


ONES = weights(float_data=[1, 1, 1])
NEGATE = node("Neg", ["x"], ["y"])


def test_nodes_may_come_in_any_order():
    nodes = node("Add", ["a", "b"], ["y"]), node("Relu", ["a"], ["b"]), node("Neg", ["x"], ["a"])
    assert_close(run(model_of(*nodes)), f32([-1, 4, -3]))


def test_an_output_may_be_an_input_a_constant_or_repeated():
    net = Net()
    x = net.feed(X)
    y = net.op("Neg", x)
    net.check(x, net.operand(2 * X), y, y, expected=[X, 2 * X, -X, -X])


@pytest.mark.parametrize("opset", [7, 29])
def test_oldest_and_newest_opset(opset):
    assert_close(run(model_of(NEGATE, opset=opset)), -X)


@pytest.mark.parametrize(
    "dtype", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
)
def test_typed_data_fields(dtype):
    dtype = np.dtype(dtype)
    limits = np.iinfo(dtype) if dtype.kind in "iu" else None
    values = np.array([limits.min, limits.max] if limits else [0, 0.1], dtype)
    net = Net()
    code = helper.np_dtype_to_tensor_dtype(dtype)
    net.initializers.append(helper.make_tensor("w", code, [2], values, raw=False))
    net.check(net.op("Identity", "w"), expected=[values])


def test_constant_attributes():
    net = Net()
    forms = {"value_float": 1.5, "value_floats": [1.0, 2.0], "value_int": 3, "value_ints": [4, 5]}
    net.check(*(net.op("Constant", **{name: value}) for name, value in forms.items()))


def test_an_initializer_that_is_an_input_is_its_default():
    session = rondel.Session(adding(ONES, inputs=["x", "w"]))
    for feeds, expected in [({}, X + 1), ({"w": X}, 2 * X), ({}, X + 1)]:
        assert_close(session.run(None, {"x": X, **feeds})[0], expected)


def test_before_ir_4_such_an_initializer_is_a_constant():
    model = adding(ONES, inputs=["x", "w"], ir_version=3)
    assert_close(run(model), X + 1)
    with pytest.raises(rondel.Error, match="'w'"):
        run(model, w=X)


BAD_FILES = {
    "0 bytes": b"",
    "another format": b"PK\x03\x04 and so on",
    "truncated": adding(ONES)[:-9],
    "opset 7 to 29, got 6": model_of(NEGATE, opset=6),
    "opset 7 to 29, got 30": model_of(NEGATE, opset=30),
    "cycle": model_of(node("Add", ["x", "a"], ["y"]), node("Neg", ["y"], ["a"])),
    r"\(Neg\) depends on a cycle": model_of(node("Neg", ["y"], ["y"])),
    r"\(If\) depends on a cycle": model_of(choosing(node("Neg", ["y"], ["z"]))),
    "'a' is never defined": model_of(node("Neg", ["a"], ["y"])),
    "'b' is never defined": model_of(choosing(node("Neg", ["b"], ["z"]))),
    "'y' is never defined": model_of(),
    "'y' is defined twice": model_of(NEGATE, NEGATE),
    "'x' is defined twice": model_of(NEGATE, node("Neg", ["y"], ["x"])),
    "'w' is defined twice": model_of(NEGATE, initializers=[ONES, ONES], inputs=["x", "w"]),
    "lacks: 'Det', 'Unique', 'com.example.Relu'": model_of(
        node("Unique", ["x"], ["a"]),
        node("Relu", ["x"], ["b"], domain="com.example"),
        choosing(node("Det", ["x"], ["z"])),
    ),
    "complex64": adding(weights(data_type=TensorProto.COMPLEX64, float_data=[0] * 6)),
    "complex64; and the model uses operators that rondel lacks: 'Det'": model_of(
        node("Det", ["w"], ["y"]), initializers=[weights(data_type=TensorProto.COMPLEX64)]
    ),
    "expected 3 elements": adding(weights(float_data=[1])),
    "expected 12 bytes": adding(weights(raw_data=b"1234")),
    "negative dimension": adding(weights(dims=[-1, -3], float_data=[1, 1, 1])),
    "17 dimensions": adding(weights(dims=[1] * 17, float_data=[1])),
    "expected 268435456 elements": adding(weights(dims=[2**28], float_data=[1])),
    "expected 1073741824 bytes": adding(weights(dims=[2**28], raw_data=b"1234")),
    "over the limit": adding(weights(dims=[2**32, 2**32])),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_bad_files_are_refused_at_load(cause):
    with pytest.raises(rondel.Error, match=cause):
        rondel.Session(BAD_FILES[cause])


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes", "cause"),
    [
        ("Add", [], {}, "input 1 is required"),
        ("Relu", [X], {}, "at most 1 inputs"),
        ("Relu", [], {"outputs": 2}, "at most 1 outputs"),
        ("Concat", [], {}, "'axis' is missing"),
        ("Concat", [], {"axis": 0.5}, "'axis' has the wrong type"),
        ("Softmax", [], {"axis": 2**62}, "axis from -1 to 0"),
        ("Transpose", [], {"perm": [1]}, "order of the axes"),
        ("Cast", [], {"to": 99}, "ONNX type 99"),
        ("Add", [ints(1)], {}, "operand of float32"),
        ("Unsqueeze", [ints(0, 0)], {}, "different axes"),
        ("Split", [ints(2, 2)], {"outputs": 2}, "add up to 3"),
        ("Slice", [ints(0), ints(1), ints(0), ints(0)], {}, "non-zero steps"),
        ("Einsum", [], {"equation": "ij->i"}, "does not fit"),
        ("Expand", [ints(2**40, 2**40, 3)], {}, "over the limit"),
        ("Tile", [ints(2**62)], {}, "over the limit"),
        ("Pad", [ints(2**62, 2**62)], {}, "over the limit"),
        ("Pad", [ints(-2, -2)], {}, "remove more"),
    ],
)
def test_a_bad_node_is_named_with_the_cause(op_type, operands, attributes, cause):
    net = Net()
    net.op(op_type, net.feed(X), *operands, **attributes)
    net.nodes[0].name = "culprit"
    with pytest.raises(rondel.Error, match=rf"'culprit' \({op_type}\).*{cause}"):
        net.run(net.nodes[0].output[0])


NEED_NO_INPUT = {"Optional", "OptionalHasElement", "SequenceEmpty"}


@pytest.mark.parametrize("op_type", sorted({*rondel.supported_operators()} - NEED_NO_INPUT))
def test_no_operator_does_without_its_inputs(op_type):
    for inputs in [[], [""], ["", "x", "x"]]:
        with pytest.raises(rondel.Error, match=op_type):
            run(model_of(node(op_type, inputs, ["y"])))


@pytest.fixture
def with_external_data(tmp_path):
    """Writes a model beside `data`, which holds 4 bytes and then X, and returns its path."""
    folder = tmp_path / "model"
    folder.mkdir()
    for path in [folder / "data", tmp_path / "outside"]:
        path.write_bytes(b"skip" + X.tobytes())
    (folder / "link").symlink_to(tmp_path / "outside")

    def write(**entries):
        tensor = weights(data_location=TensorProto.EXTERNAL)
        for key, value in {"location": "data", "offset": "4", **entries}.items():
            tensor.external_data.add(key=key, value=value.format(parent=tmp_path))
        (folder / "model.onnx").write_bytes(adding(tensor))
        return folder / "model.onnx"

    return write


def test_external_data(with_external_data):
    path = with_external_data(length="12")
    assert_close(run(str(path)), 2 * X)
    with pytest.raises(rondel.Error, match="by its path"):
        run(path.read_bytes())


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "../outside"}, "within the model's folder"),
        ({"location": "{parent}/outside"}, "within the model's folder"),
        ({"location": "link"}, "within the model's folder"),
        ({"location": "."}, "within the model's folder"),
        ({"location": "absent"}, "cannot read"),
        ({"offset": "5"}, "expected 12 bytes"),
        ({"offset": str(2**64 - 1)}, "expected 12 bytes"),
        ({"offset": "-1"}, "count of bytes"),
        ({"length": "8"}, "expected 12 bytes"),
    ],
)
def test_bad_external_data(with_external_data, entries, cause):
    with pytest.raises(rondel.Error, match=cause):
        run(str(with_external_data(**entries)))
