"""What a model says about itself, and about its subgraphs."""

import onnx.parser
import pytest

import rondel

TEXT = """<ir_version: 8, opset_import: ["": 17], producer_name: "exporter",
    producer_version: "2.1", domain: "com.example", model_version: 7, doc_string: "It negates.",
    metadata_props: ["alphabet": "old", "alphabet": "aé", "stray": "xxxx"]>
main (bool c, float x) => (float y) {
    y = If(c) <
        then_branch = t () => (float a) <float two = {2}> { a = Mul(x, two) },
        else_branch = e () => (float b) { b = Neg(x) }>
}"""


@pytest.fixture
def file():
    model = onnx.parser.parse_model(TEXT)
    model.graph.doc_string = "Or doubles."
    return model.SerializeToString().replace(b"xxxx", b"ab\xffc")


@pytest.mark.parametrize("load", [rondel.Model.load, rondel.Session])
def test_metadata_is_what_the_file_says(file, load):
    got = load(file).metadata()
    assert (got.producer_name, got.producer_version) == ("exporter", "2.1")
    assert (got.domain, got.version, got.description) == ("com.example", 7, "It negates.")
    assert (got.graph_name, got.graph_description) == ("main", "Or doubles.")
    assert got.properties == {"alphabet": "aé", "stray": "ab\ufffdc"}


def test_a_composed_model_has_no_metadata(file):
    model = rondel.Model.load(file)
    assert rondel.compose(model, model, {"x": "y"}, "second/").metadata().properties == {}


def test_a_node_shows_its_subgraphs(file):
    (node,) = rondel.Model.load(file).nodes()
    otherwise, then = node.subgraphs
    assert (otherwise.attribute, [inner.type for inner in otherwise.nodes]) == (
        "else_branch",
        ["Neg"],
    )
    assert (then.nodes[0].inputs, then.constants) == (["x", "two"], {"two": 2})
