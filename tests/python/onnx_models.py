"""Builds small ONNX models, and runs them in rondel and in ONNX Runtime, the oracle."""

import itertools
import os

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import rondel

SANITIZED = "asan" in os.environ.get("LD_PRELOAD", "")
# Ceilings: a processor that lacks one uses the next that it has. Under a sanitizer only the best is
# run, since the C++ tests take every kernel through it.
INSTRUCTION_SETS = ["avx512"] if SANITIZED else ["portable", "avx2", "avx512"]
# Three threads divide most sizes unevenly.
SCHEDULES = [("serial", 1), ("auto", 2), ("wavefront", 3), ("sharded", 3)]
# A few roundings of float32 on values near 1, and the vector functions' own error.
TOLERANCE = 2e-5


def ints(*values):
    return np.array(values, np.int64)


class Net:
    """A graph under construction. Operands are names, arrays (constants) or None (left out)."""

    def __init__(self, seed=0, opset=21, outer=None):
        self.rng = outer.rng if outer else np.random.default_rng(seed)
        self.numbers = outer.numbers if outer else itertools.count()
        self.opset = opset
        self.nodes, self.inputs, self.initializers, self.feeds = [], [], [], {}

    def name(self):
        return f"t{next(self.numbers)}"

    def random(self, *shape, scale=1.0):
        return np.asarray(self.rng.standard_normal(shape) * scale, np.float32)

    def between(self, low, high, count=None):
        """An integer, or a list of them, from low to high inclusive."""
        return np.asarray(self.rng.integers(low, high + 1, count)).tolist()

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def parameter(self, dtype=np.float32, shape=None):
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(self.name(), code, shape))
        return self.inputs[-1].name

    def feed(self, array):
        array = np.asarray(array)
        name = self.parameter(array.dtype, [None] * array.ndim)
        self.feeds[name] = array
        return name

    def x(self, *shape):
        return self.feed(self.random(*shape))

    def either(self, array):
        """The array as an input or as a constant, by chance."""
        return self.feed(array) if self.pick(True, False) else array

    def operand(self, value):
        if value is None or isinstance(value, str):
            return value or ""
        self.initializers.append(numpy_helper.from_array(np.asarray(value), self.name()))
        return self.initializers[-1].name

    def op(self, op_type, *operands, outputs=None, **attributes):
        """Returns the output's name, or a list of names if a count of outputs is given."""
        names = [self.name() for _ in range(outputs or 1)]
        node = helper.make_node(op_type, [self.operand(v) for v in operands], names, **attributes)
        self.nodes.append(node)
        return names if outputs else names[0]

    def graph(self, *outputs):
        """With untyped outputs, as a body or a branch may have."""
        infos = [helper.make_empty_tensor_value_info(name) for name in outputs]
        return helper.make_graph(self.nodes, self.name(), self.inputs, infos, self.initializers)

    def model(self, *outputs, dtypes=None):
        """Outputs are float32 unless `dtypes` is given. An empty list leaves them untyped."""
        graph = self.graph(*outputs)
        dtypes = [np.float32] * len(outputs) if dtypes is None else dtypes
        for info, dtype in zip(graph.output, dtypes, strict=False):
            info.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        others = {"ai.onnx.ml": 4, "com.microsoft": 1}
        used = sorted({node.domain for node in self.nodes} & others.keys())
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [helper.make_opsetid(domain, others[domain]) for domain in used]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def run(self, *outputs, dtypes=None):
        model = self.model(*outputs, dtypes=dtypes)
        return rondel.Session(model.SerializeToString()).run(None, self.feeds)

    def oracle(self, *outputs):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        model = self.model(*outputs, dtypes=[]).SerializeToString()
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        return session.run(None, self.feeds)

    def check(self, *outputs, expected=None):
        """Every instruction set gives `expected`, or what the oracle does; schedules agree."""
        expected = self.oracle(*outputs) if expected is None else expected
        model = self.model(*outputs, dtypes=[e.dtype for e in expected]).SerializeToString()
        for isa in INSTRUCTION_SETS:
            first, *others = (open_session(model, isa, *s).run(None, self.feeds) for s in SCHEDULES)
            for index, (got, wanted) in enumerate(zip(first, expected, strict=True)):
                assert_close(got, wanted, f"output {index} on {isa}")
            for schedule, other in zip(SCHEDULES[1:], others, strict=True):
                same = [a.tobytes() == b.tobytes() for a, b in zip(first, other, strict=True)]
                assert all(same), f"{schedule} differs from serial on {isa}"


def open_session(model, isa, strategy, threads):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RONDEL_ISA", isa)
        return rondel.Session(model, threads=threads, strategy=strategy)


def assert_close(got, wanted, context=""):
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), context
    if wanted.dtype.kind == "f":
        np.testing.assert_allclose(got, wanted, rtol=TOLERANCE, atol=TOLERANCE, err_msg=context)
    else:
        np.testing.assert_array_equal(got, wanted, err_msg=context)
