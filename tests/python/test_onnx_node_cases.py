"""The ONNX standard's own node tests, through rondel.backend, for all that rondel lists."""

import fnmatch
import subprocess
import sys
import unittest
import warnings

import numpy as np
import onnx
import onnx.backend.test
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator

import rondel
import rondel.backend

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    ALL_CASES = load_model_tests(kind="node")
OPERATORS = {name for name in rondel.supported_operators() if onnx.defs.has(name)}
ML_OPERATORS = {name[11:] for name in rondel.supported_operators() if name[:11] == "ai.onnx.ml."}
BY_DOMAIN = {"": OPERATORS, "ai.onnx.ml": ML_OPERATORS}
TYPE_NAMES = "FLOAT16 FLOAT DOUBLE INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 BOOL STRING"
TYPES = {getattr(onnx.TensorProto, name) for name in TYPE_NAMES.split()}


def has_listed_type(declared):
    kind = declared.WhichOneof("value")
    if kind in ["sequence_type", "optional_type"]:
        return has_listed_type(getattr(declared, kind).elem_type)
    return kind is None or declared.tensor_type.elem_type in TYPES


def is_in_reach(graph):
    attributes = [a for node in graph.node for a in node.attribute]
    return (
        all(node.op_type in BY_DOMAIN.get(node.domain, ()) for node in graph.node)
        and all(has_listed_type(info.type) for info in [*graph.input, *graph.output])
        and all(is_in_reach(a.g) for a in attributes if a.HasField("g"))
    )


CASES = [case for case in ALL_CASES if is_in_reach(case.model.graph)]


def feeds_of(model, inputs):
    return dict(zip([info.name for info in model.graph.input], inputs, strict=True))


def by_reference(model, inputs):
    return ReferenceEvaluator(model).run(None, feeds_of(model, inputs))


def by_onnx_runtime(model, inputs):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(
        None, feeds_of(model, inputs)
    )


def by_exact_inverse(model, inputs):
    result = np.fft.ifft(inputs[0].astype(np.float64) @ [1, 1j], axis=1)
    return [np.stack([result.real, result.imag], -1).astype(np.float32)]


def by_float32_attention(model, inputs):
    q, k, v = (a.astype(np.float32) for a in inputs)
    weights = np.tril(np.exp(q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])))
    return [(weights / weights.sum(3, keepdims=True) @ v).astype(np.float16)]


# Cases whose stored outputs rondel does not give, and what it is held to instead, with the same
# tolerance. docs/operators.md has the reasons.
DISPUTED = {
    "test_logsoftmax_small_log_probability_float[36]*_expanded": by_reference,
    "test_logsoftmax_small_log_probability_float[36]*_expanded_ver18": by_reference,
    "test_averagepool_3d_*_count_include_pad_is_1_ceil_mode_is_True": by_onnx_runtime,
    "test_dft_inverse": by_exact_inverse,
    "test_dft_inverse_opset19": by_exact_inverse,
    "test_attention_4d_causal_fp16_expanded": by_float32_attention,
}
# These hold the draws of NumPy's generator, so only their types and shapes can be compared.
RANDOM = [f"test_training_dropout{suffix}" for suffix in ["", "_mask", "_default", "_default_mask"]]
RANDOM += [case.name for case in CASES if case.name.startswith("test_bernoulli")]


def as_value(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def assert_same(got, wanted, case):
    if wanted is None or isinstance(wanted, list):
        assert (got is None) == (wanted is None)
        for pair in zip(got or [], wanted or [], strict=True):
            assert_same(*pair, case)
        return
    wanted = np.asarray(as_value(wanted))
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    if wanted.dtype.kind == "f":
        np.testing.assert_allclose(got, wanted, rtol=case.rtol, atol=case.atol)
    else:
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case):
    for given, outputs in case.data_sets:
        inputs = [as_value(value) for value in given]
        if case.name in RANDOM:
            got = rondel.backend.run_model(case.model, inputs)
            assert [(a.dtype, a.shape) for a in got] == [(a.dtype, a.shape) for a in outputs]
            continue
        for pattern, oracle in DISPUTED.items():
            if fnmatch.fnmatch(case.name, pattern):
                outputs = oracle(case.model, inputs)
        assert_same(list(rondel.backend.run_model(case.model, inputs)), list(outputs), case)


def test_every_operator_has_a_case():
    def operators_in(graph):
        for node in graph.node:
            yield node.op_type
            yield from (name for a in node.attribute for name in operators_in(a.g))

    # ONNX tests the first two in its suite of simple models, which runs below.
    elsewhere = {"ConcatFromSequence", "SequenceErase"}
    elsewhere |= {"Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform"}
    tested = {name for case in CASES for name in operators_in(case.model.graph)}
    assert tested | elsewhere >= OPERATORS


def test_the_types_of_outputs_are_inferred_as_the_cases_declare_them():
    for case in CASES:
        ports = [*case.model.graph.input, *case.model.graph.output]
        if any(info.type.HasField("optional_type") for info in ports):
            continue
        bare = onnx.ModelProto()
        bare.CopyFrom(case.model)
        for info in bare.graph.output:
            info.ClearField("type")
        declared, inferred = (
            [info.type for info in rondel.Model.load(model.SerializeToString()).get_outputs()]
            for model in (case.model, bare)
        )
        assert inferred == declared, case.name


def test_onnx_runs_its_own_suite_on_the_backend():
    suite = onnx.backend.test.BackendTest(rondel.backend, __name__)
    suite.include(r"^test_(lstm|gru|rnn|simple_rnn|scan|if|loop1[13]|sequence_(model|insert))")
    result = suite.test_suite.run(unittest.TestResult())
    assert result.wasSuccessful(), result.errors + result.failures
    assert result.testsRun - len(result.skipped) >= 25


def test_the_rest_of_the_backend():
    x = np.float32([1, -2])
    assert rondel.backend.run_node(helper.make_node("Neg", ["x"], ["y"]), [x])["y"].tolist() == [
        -1,
        2,
    ]
    models = {case.name: case.model for case in ALL_CASES}
    assert rondel.backend.is_compatible(models["test_loop13_seq"])
    assert not rondel.backend.is_compatible(models["test_det_2d"])
    assert not rondel.backend.supports_device("CUDA")
    with pytest.raises(rondel.Error, match="device 'CPU'"):
        rondel.backend.prepare(models["test_neg"], "CUDA")
    with pytest.raises(rondel.Error, match="got 2 values"):
        rondel.backend.prepare(models["test_neg"], threads=1).run([x, x])


def test_the_backend_needs_no_import_of_its_own():
    code = "import sys, rondel; assert 'onnx' not in sys.modules; rondel.backend.prepare"
    subprocess.run([sys.executable, "-c", code], check=True)
