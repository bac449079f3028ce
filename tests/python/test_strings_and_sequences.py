"""Strings, the operators of ai.onnx.ml, and sequences as inputs and outputs."""

import numpy as np
import pytest
from onnx import helper

import rondel
from onnx_models import Net, assert_close, ints

WORDS = np.array([["red", "füchsin", ""], ["x" * 100, "unknown", "red"]], object)
KNOWN = ["", "red", "füchsin", "x" * 100]
NUMBERS = np.float32([[1, -2, np.nan], [0, 0, 0], [-3, 4, 0.5]])
ML = {"domain": "ai.onnx.ml"}


def same_as_oracle(net, *outputs):
    """The outputs declare no types, so these are inferred too."""
    session = rondel.Session(net.model(*outputs, dtypes=[]).SerializeToString())
    for got, wanted in zip(session.run(None, net.feeds), net.oracle(*outputs), strict=True):
        for pair in zip(got, wanted, strict=True) if isinstance(wanted, list) else [(got, wanted)]:
            assert_close(*pair)


@pytest.mark.parametrize(
    ("op_type", "x", "attributes"),
    [
        ("Scaler", NUMBERS, {"offset": [1.0, 2.0, 3.0], "scale": [0.5, 2.0, -1.0]}),
        ("Scaler", ints(1, 5), {"offset": [1.0], "scale": [0.5]}),
        ("Scaler", np.float64([[2**25 + 1]]), {"offset": [2.0**25], "scale": [3.0]}),
        *(("Normalizer", np.nan_to_num(NUMBERS), {"norm": norm}) for norm in ["MAX", "L1", "L2"]),
        ("Binarizer", NUMBERS[1:], {"threshold": 0.5}),
        (
            "Imputer",
            NUMBERS,
            {"imputed_value_floats": [7.0, 8.0, 9.0], "replaced_value_float": np.nan},
        ),
        ("Imputer", NUMBERS, {"imputed_value_floats": [7.0], "replaced_value_float": 0.0}),
        ("Imputer", ints([1, -1]), {"imputed_value_int64s": [7, 8], "replaced_value_int64": -1}),
        ("OneHotEncoder", WORDS, {"cats_strings": KNOWN}),
        ("OneHotEncoder", NUMBERS[1:], {"cats_int64s": [4, 0]}),
        ("CategoryMapper", WORDS, {"cats_strings": KNOWN, "cats_int64s": [5, 6, 7, 8]}),
        ("CategoryMapper", ints(8, 1, 5), {"cats_strings": KNOWN, "cats_int64s": [5, 6, 7, 8]}),
        ("LabelEncoder", WORDS, {"keys_strings": KNOWN, "values_floats": [1.0, 2.0, 3.0, 4.0]}),
        (
            "LabelEncoder",
            WORDS,
            {"keys_strings": KNOWN, "values_strings": KNOWN[::-1], "default_string": "?"},
        ),
        (
            "LabelEncoder",
            NUMBERS,
            {"keys_floats": [np.nan, -0.0], "values_int64s": [3, 4], "default_int64": 9},
        ),
    ],
)
@pytest.mark.parametrize("is_fed", [True, False])
def test_preprocessing(op_type, x, attributes, is_fed):
    net = Net()
    same_as_oracle(net, net.op(op_type, net.feed(x) if is_fed else x, **attributes, **ML))


def test_picking_and_joining_features():
    net = Net()
    x, row = net.x(2, 3), net.x(4)
    picked = [net.op("ArrayFeatureExtractor", v, ints(2, 0), **ML) for v in (x, row)]
    same_as_oracle(net, *picked, net.op("FeatureVectorizer", x, x, inputdimensions=[2, 5], **ML))


def test_strings_are_moved_and_compared():
    net = Net()
    x, table = net.feed(WORDS), np.array(KNOWN, object)
    turned = net.op("Concat", net.op("Transpose", x), np.array([["a", "b"]], object), axis=0)
    is_red = net.op("Equal", x, net.op("Constant", value_string="red"))
    chosen = net.op("Where", is_red, net.op("Gather", table, ints(3)), x)
    same_as_oracle(net, turned, chosen, net.op("Gather", table, net.feed(ints(2, 0))))


def test_any_bytes_come_back():
    net = Net()
    x = net.parameter(object, [None])
    session = rondel.Session(net.model(net.op("Identity", x), dtypes=[object]).SerializeToString())
    assert [(i.type, i.dtype) for i in session.get_inputs()] == [("tensor(string)", "object")]
    for given in [["a\0b\0", "é"], np.array(["ab", "c"])[::-1], np.array([], object)]:
        assert session.run(None, {x: given})[0].tolist() == list(given)
    (raw,) = session.run(None, {x: [b"\xff"]})
    assert session.run(None, {x: raw})[0][0].encode("utf-8", "surrogateescape") == b"\xff"


def tagger():
    """From words to tags, with the state as an input and an output."""
    net = Net()
    words, state = net.parameter(object, ["steps", 1]), net.parameter(shape=[1, 1, 4])
    ids = net.op(
        "CategoryMapper", words, cats_strings=KNOWN, cats_int64s=[1, 2, 3, 4], default_int64=0, **ML
    )
    x = net.op("Gather", net.random(5, 3), ids)
    y, after = net.op(
        "GRU",
        x,
        net.random(1, 12, 3),
        net.random(1, 12, 4),
        None,
        None,
        state,
        hidden_size=4,
        outputs=2,
    )
    tags = net.op(
        "LabelEncoder",
        net.op("ArgMax", y, axis=3),
        keys_int64s=[0, 1, 2, 3],
        values_strings=KNOWN,
        **ML,
    )
    net.feeds = {words: WORDS.reshape(6, 1), state: np.zeros((1, 1, 4), np.float32)}
    return net, words, tags, {state: after}


def test_a_tagger_streams_and_trains():
    net, words, tags, states = tagger()
    (after,) = states.values()
    expected = net.oracle(tags)[0].ravel().tolist()
    session = rondel.Session(net.model(tags, after, dtypes=[]).SerializeToString())
    halves = WORDS.reshape(2, 3, 1)
    assert session.stream(states).push_many({words: halves})[tags].ravel().tolist() == expected
    streams = [session.stream(states) for _ in range(2)]
    assert streams[0].push({words: halves[0]})[tags].ravel().tolist() == expected[:3]
    got = rondel.push_streams(streams, {words: halves[::-1]})[tags]
    assert got.ravel().tolist() == expected[3:] + expected[:3]
    slopes = session.gradients(net.feeds, {after: np.ones((1, 1, 4), np.float32)})
    assert [slope.any() for slope in slopes.values()] == [True] * 3


@pytest.mark.parametrize(
    ("op_type", "attributes", "given", "cause"),
    [
        ("Neg", {}, WORDS, "expected numbers for input 0, got strings"),
        ("Cast", {"to": 7}, WORDS, "cannot convert string to int64"),
        ("Identity", {}, [[1, "a"]], r"expected string \[.*holds int"),
        ("Identity", {}, NUMBERS, r"expected string \[.*holds float"),
        (
            "OneHotEncoder",
            {"cats_strings": KNOWN, "zeros": 0, **ML},
            WORDS,
            "category, got 'unknown'",
        ),
        ("LabelEncoder", {"keys_int64s": [1], "values_int64s": [1], **ML}, WORDS, "like the keys"),
        (
            "LabelEncoder",
            {"keys_strings": KNOWN, "values_int64s": [1], **ML},
            WORDS,
            "each of 4 keys",
        ),
    ],
)
def test_a_misuse_of_strings_is_named(op_type, attributes, given, cause):
    net = Net()
    x = net.feed(WORDS)
    net.feeds[x] = given
    with pytest.raises(rondel.Error, match=cause):
        net.run(net.op(op_type, x, **attributes), dtypes=[])


def sequence_model(dtype):
    """It puts the last item in front too."""
    net = Net()
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    net.inputs.append(helper.make_tensor_sequence_value_info("items", code, None))
    longer = net.op(
        "SequenceInsert", "items", net.op("SequenceAt", "items", np.int64(-1)), np.int64(0)
    )
    return rondel.Session(net.model(longer, dtypes=[]).SerializeToString())


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8, np.int64, bool, object])
def test_sequences_go_in_and_come_out(dtype):
    session, rng = sequence_model(dtype), np.random.default_rng(0)
    assert session.get_inputs()[0].type == session.get_outputs()[0].type
    # The last two have the same number of bytes, so only the items' shapes tell their plans apart.
    for shapes in [[()], [(3,), (3,), (0,), (2, 1)], [(2, 3), (3, 2)], [(3, 2), (2, 3)]]:
        numbers = [np.asarray(rng.integers(0, 9, shape)) for shape in shapes]
        items = [(n.astype(str) if dtype is object else n).astype(dtype) for n in numbers]
        (got,) = session.run(None, {"items": items})
        for pair in zip(got, [items[-1], *items], strict=True):
            assert_close(*pair)


def test_a_sequence_whose_lengths_depend_on_the_data():
    net = Net()
    items = net.op("SplitToSequence", net.x(8, 2), net.feed(ints(5, 0, 3)))
    same_as_oracle(net, items, net.op("SequenceEmpty"))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (NUMBERS, "expected a sequence of float32 as a list, got .*ndarray"),
        ([np.float64([1])], "expected a sequence of float32, got items of float64"),
        ([NUMBERS, ints(1)], "one type, got float32 and int64"),
        ([], "got an empty sequence"),
    ],
)
def test_a_bad_sequence_is_named(given, cause):
    with pytest.raises(rondel.Error, match=cause):
        sequence_model(np.float32).run(None, {"items": given})


def test_what_a_stream_cannot_keep_is_refused():
    with pytest.raises(rondel.Error, match="'items' is a sequence"):
        sequence_model(np.float32).stream({})
    net = Net()
    x, state = net.x(1), net.parameter(object, [1])
    after = net.op("Identity", state)
    session = rondel.Session(net.model(net.op("Neg", x), after, dtypes=[]).SerializeToString())
    with pytest.raises(rondel.Error, match="cannot keep strings"):
        session.stream({state: after})
