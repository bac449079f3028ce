"""The ONNX standard's own node tests, for every operator and element type that rondel has."""

import fnmatch
import importlib
import pkgutil
import warnings

import numpy as np
import onnx
import onnx.backend.test.case.node as node_cases
import pytest
from onnx import TensorProto, numpy_helper

import rondel

OPERATORS = set(rondel.supported_operators())
TYPE_NAMES = "FLOAT DOUBLE INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 BOOL"
TYPES = {getattr(TensorProto, name) for name in TYPE_NAMES.split()}
# Cases by name, and what the refusal must say.
REFUSED = {
    "test_*pool_3d_*": "one or two spatial axes",
    "test_convtranspose_3d": "one or two spatial axes",
    "test_maxpool_with_argmax_*": "at most 1 outputs",
    "test_maxpool_2d_uint8": "expected float32",
    "test_batchnorm_*_training_mode": "training_mode",
    "test_training_dropout*": "training_mode",
    "test_scatternd_[am]*": "reduction",
    "test_scatternd_*_add_*": "reduction",
    "test_einsum_inner_prod": "expected float32",
    "test_einsum_batch_matmul": "expected float32",
    "test_logsoftmax_*_float64_*": "expected float32",
    "test_logsoftmax_tied_maxima*": "expected float32",
}
# These want log(1 + 3e-8) to three digits, and a float32 sum of exponentials rounds it to 0.
INEXACT = "test_logsoftmax_small_log_probability_float32_*"


def is_in_reach(graph):
    if any(v.type.tensor_type.elem_type not in TYPES for v in [*graph.input, *graph.output]):
        return False
    return all(
        node.op_type in OPERATORS
        and not node.domain
        and all(is_in_reach(a.g) for a in node.attribute if a.HasField("g"))
        for node in graph.node
    )


def collect():
    """Importing a module makes its cases. collect_testcases() would make all, which is slow."""
    wanted = {name.lower() for name in OPERATORS} | {"rangeop"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for module in pkgutil.iter_modules(node_cases.__path__):
            if module.name.replace("_", "") in wanted:
                importlib.import_module(f"{node_cases.__name__}.{module.name}")
    return [case for case in node_cases._NodeTestCases if is_in_reach(case.model.graph)]


CASES = collect()


def as_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return numpy_helper.to_array(value) if is_proto else np.asarray(value)


def run(case, inputs):
    feeds = {v.name: as_array(a) for v, a in zip(case.model.graph.input, inputs, strict=True)}
    return rondel.Session(case.model.SerializeToString()).run(None, feeds)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, request):
    if fnmatch.fnmatch(case.name, INEXACT):
        request.applymarker(pytest.mark.xfail(raises=AssertionError, reason="off by 3e-8"))
    causes = [cause for name, cause in REFUSED.items() if fnmatch.fnmatch(case.name, name)]
    for inputs, outputs in case.data_sets:
        if causes:
            with pytest.raises(rondel.Error, match=causes[0]):
                run(case, inputs)
            continue
        for got, wanted in zip(run(case, inputs), map(as_array, outputs), strict=True):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(got, wanted, rtol=case.rtol, atol=case.atol)
            else:
                np.testing.assert_array_equal(got, wanted)


def test_every_operator_has_a_case():
    assert {node.op_type for case in CASES for node in case.model.graph.node} == OPERATORS
