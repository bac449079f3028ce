"""Times every operator beside ONNX Runtime, on shapes that models use, and lists the worst first.

    python bench/operators.py               # all cases
    python bench/operators.py 'Conv|Pool'   # those whose description matches

A case is a model of one node, and a figure is the least time of a call on one thread. The
ratio is rondel's time over ONNX Runtime's, and the error is the largest difference between their
outputs, as a share of the largest value or of 1 if that is more.
"""

from __future__ import annotations

import argparse
import math
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

import rondel
from compare import Feeds, largest_error, open_peer

SEQUENCE = (200, 8, 128)  # Time, batch and features.
SIGNAL = (1, 128, 1000)  # Channels, then time.
IMAGE = (1, 32, 40, 150)
LOGITS = (100, 5000)


@dataclass(frozen=True)
class Random:
    """An operand of uniform noise, which is an input unless it is a weight."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    low: float = -3
    high: float = 3
    is_weight: bool = False

    def draw(self, rng: np.random.Generator) -> NDArray[Any]:
        values = rng.uniform(self.low, self.high, self.shape)
        return np.asarray(values > 0 if self.dtype == "bool" else values).astype(self.dtype)

    def __str__(self) -> str:
        dtype = "" if self.dtype == "float32" else f":{self.dtype}"
        return "x".join(map(str, self.shape or [1])) + dtype


def x(*shape: int, dtype: str = "float32", low: float = -3, high: float = 3) -> Random:
    return Random(shape, dtype, low, high)


def weights(*shape: int, is_fed: bool = False) -> Random:
    bound = math.prod(shape[1:] if len(shape) > 2 else shape[:1]) ** -0.5
    return Random(shape, "float32", -bound, bound, not is_fed)


def indices(*shape: int, below: int) -> Random:
    return Random(shape, "int64", 0, below)


class Case:
    """One node. An operand is a Random, a constant that NumPy can read, or None if left out."""

    def __init__(
        self, op: str, *operands: Any, outputs: int = 1, opset: int = 21, **attributes: Any
    ) -> None:
        self.op, self.operands, self.attributes = op, operands, attributes
        self.outputs, self.opset = outputs, opset

    def __str__(self) -> str:
        operands = [str(v) for v in self.operands if v is not None and np.size(v) < 9]
        words = operands + [f"{name}={value}" for name, value in self.attributes.items()]
        return " ".join([self.op, *(word.replace(" ", "") for word in words)])

    def build(self) -> tuple[bytes, Feeds]:
        rng = np.random.default_rng(0)
        names = ["" if v is None else f"x{i}" for i, v in enumerate(self.operands)]
        feeds, constants = {}, []
        for name, operand in zip(names, self.operands, strict=True):
            if isinstance(operand, Random) and not operand.is_weight:
                feeds[name] = operand.draw(rng)
            elif operand is not None:
                value = operand.draw(rng) if isinstance(operand, Random) else np.asarray(operand)
                narrow = value.astype(np.float32) if value.dtype == float else value
                constants.append(numpy_helper.from_array(narrow, name))
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
            for name, v in feeds.items()
        ]
        results = [f"y{i}" for i in range(self.outputs)]
        node = helper.make_node(self.op, names, results, **self.attributes)
        outputs = [helper.make_empty_tensor_value_info(name) for name in results]
        graph = helper.make_graph([node], self.op, inputs, outputs, constants)
        opsets = [helper.make_opsetid("", self.opset)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        peer_outputs = open_peer(model.SerializeToString(), 1).run(None, feeds)
        for info, value in zip(model.graph.output, peer_outputs, strict=True):
            info.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(value.dtype)
        return model.SerializeToString(), feeds


def maps() -> Iterator[Case]:
    any_number = """Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish
        Identity IsInf IsNaN LeakyRelu Mish Neg Relu Round Selu Shrink Sigmoid Sign Sin Sinh
        Softplus Softsign Tanh ThresholdedRelu Dropout"""
    yield from (Case(op, x(*SEQUENCE)) for op in any_number.split())
    for op in ["Acos", "Asin", "Atanh", "Tan"]:
        yield Case(op, x(*SEQUENCE, low=-0.99, high=0.99))
    yield from (Case(op, x(*SEQUENCE, low=1)) for op in ["Acosh", "Log", "Reciprocal", "Sqrt"])
    yield Case("Sin", x(*SEQUENCE, low=0, high=1e5))
    yield Case("Gelu", x(*SEQUENCE), approximate="tanh")
    yield Case("Clip", x(*SEQUENCE), 0.0, 6.0)
    yield Case("Clip", x(*SEQUENCE, dtype="int64"), 0, 2)
    yield from (Case("Pow", x(*SEQUENCE, low=0.1), p) for p in [2.0, 3.0, 0.5, 0.3, -1.0, 2])
    yield Case("Pow", x(*SEQUENCE, low=0.1), x(*SEQUENCE))
    yield Case("PRelu", x(*IMAGE), weights(32, 1, 1))
    for other in [SEQUENCE, (128,), (200, 8, 1), (200, 1, 128), ()]:
        for op in ["Add", "Mul", "Div", "Max", "Less"]:
            yield Case(op, x(*SEQUENCE), x(*other, low=1))
    yield Case("Mul", x(1, 257, 200, 2), x(1, 257, 200, 1))
    yield Case("Add", x(1, 257, 200, 2), x(2))
    yield Case("Add", x(16, 40, 1), x(40, 40))
    for op in ["Sub", "Min", "Sum", "Mean", "Equal", "Greater", "GreaterOrEqual", "LessOrEqual"]:
        yield Case(op, x(*SEQUENCE), x(*SEQUENCE))
    yield Case("Mod", x(*SEQUENCE), x(low=1), fmod=1)
    for dtype in ["int32", "int64", "float64", "float16"]:
        for op in ["Add", "Mul", "Div", "Max", "Equal", "Less"]:
            yield Case(op, x(*SEQUENCE, dtype=dtype), x(dtype=dtype, low=1))
        yield from (Case(op, x(*SEQUENCE, dtype=dtype)) for op in ["Abs", "Neg"])
    yield from (Case(op, x(*SEQUENCE, dtype="float64", low=0)) for op in ["Exp", "Sqrt", "Tanh"])
    whole = x(*SEQUENCE, dtype="uint32", low=1, high=30)
    yield from (Case(op, whole, whole) for op in ["Mod", "BitwiseAnd", "BitwiseOr", "BitwiseXor"])
    yield Case("BitwiseNot", whole)
    yield Case("BitShift", whole, whole, direction="LEFT")
    mask = x(*SEQUENCE, dtype="bool")
    yield from (Case(op, mask, mask) for op in ["And", "Or", "Xor"])
    yield Case("Not", mask)
    yield Case("Where", mask, x(*SEQUENCE), x(*SEQUENCE))
    yield Case("Where", mask, x(*SEQUENCE), 0.0)
    yield Case("Where", x(200, 8, 1, dtype="bool"), x(*SEQUENCE), x(*SEQUENCE))
    for dtype in ["float16", "float64", "int64", "int32", "int16", "uint8", "bool"]:
        yield Case("Cast", x(*SEQUENCE, low=0), to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
        yield Case("Cast", x(*SEQUENCE, dtype=dtype, low=0), to=TensorProto.FLOAT)
    yield Case("Cast", x(*SEQUENCE, dtype="int64"), to=TensorProto.INT32)
    yield Case("Cast", mask, to=TensorProto.INT64)
    yield Case("CastLike", x(*SEQUENCE), np.float16(0))


def reductions() -> Iterator[Case]:
    places = [(SEQUENCE, 0), (SEQUENCE, 1), (SEQUENCE, 2), ((16, 40, 40), 1), ((50000, 2), 1)]
    for shape, axis in places:
        for op in ["ReduceMax", "ReduceMean", "ReduceSum", "ReduceL2", "ReduceLogSumExp"]:
            yield Case(op, x(*shape), [axis])
        for op in ["ArgMax", "Softmax", "LogSoftmax"]:
            yield Case(op, x(*shape), axis=axis)
        yield Case("CumSum", x(*shape), axis)
    for op in ["Min", "Prod", "L1", "SumSquare", "LogSum"]:
        yield from (Case(f"Reduce{op}", x(*SEQUENCE, low=0.9, high=1.1), [a]) for a in [0, 2])
    for op in ["ReduceMax", "ReduceMean"]:
        yield from (Case(op, x(*IMAGE), axes) for axes in [None, [1], [2], [2, 3], [1, 3]])
    for op in ["ReduceMax", "ReduceSum"]:
        yield from (Case(op, x(*SEQUENCE, dtype="int64"), [axis]) for axis in [0, 2])
    for op in ["ArgMax", "ArgMin", "Hardmax", "Softmax", "LogSoftmax"]:
        yield Case(op, x(*LOGITS), axis=1)
    yield Case("ArgMax", x(*LOGITS), axis=1, select_last_index=1)
    yield from (Case("TopK", x(*LOGITS), [k], outputs=2) for k in [1, 5, 50])
    yield Case("TopK", x(8, 1000), [1000], outputs=2)
    yield from (
        Case(op, x(*IMAGE)) for op in ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"]
    )
    yield Case("LayerNormalization", x(*SEQUENCE), weights(128), weights(128))
    yield Case("RMSNormalization", x(*SEQUENCE), weights(128), opset=23)
    each = weights(128)
    yield Case("InstanceNormalization", x(*SIGNAL), each, each)
    yield Case("GroupNormalization", x(*SIGNAL), each, each, num_groups=8)
    yield Case("BatchNormalization", x(*SIGNAL), each, each, each, np.ones(128))
    yield from (Case("LpNormalization", x(*SIGNAL), axis=axis) for axis in [1, 2])
    yield Case("MeanVarianceNormalization", x(*IMAGE))


def windows() -> Iterator[Case]:
    def conv(shape: Sequence[int], filters: int, *taps: int, **given: Any) -> Case:
        pads = [n // 2 * d for n, d in zip(taps, given.get("dilations", [1, 1]), strict=False)]
        kernel = weights(filters, shape[1] // given.get("group", 1), *taps)
        return Case("Conv", x(*shape), kernel, weights(filters), pads=2 * pads, **given)

    yield from (conv(IMAGE, 64, n, n) for n in [1, 3, 5])
    yield conv((1, 1, 80, 300), 32, 3, 3)
    yield conv((1, 3, 32, 320), 16, 3, 3, strides=[2, 2])
    yield conv((1, 64, 20, 40), 128, 3, 3)
    yield conv((1, 256, 4, 80), 256, 3, 3)
    yield conv((8, 128, 7, 7), 128, 3, 3)
    yield conv(IMAGE, 32, 3, 3, strides=[2, 2])
    yield conv(IMAGE, 32, 3, 3, dilations=[2, 2])
    yield conv(IMAGE, 32, 2, 3, strides=[1, 2])
    yield conv((1, 256, 2, 80), 512, 1, 1)
    yield from (conv(IMAGE, 32, n, n, group=32) for n in [3, 5])
    yield conv(IMAGE, 32, 3, 3, group=32, strides=[2, 2])
    yield conv((1, 240, 4, 80), 240, 5, 5, group=240, strides=[2, 1])
    yield conv((1, 256, 7, 7), 256, 3, 3, group=256)
    yield from (conv(SIGNAL, 128, n) for n in [1, 3, 7])
    yield conv(SIGNAL, 128, 11, dilations=[5])
    yield conv(SIGNAL, 128, 31, group=128)
    yield conv(SIGNAL, 128, 4, strides=[2])
    yield conv((1, 512, 50), 512, 5)
    yield conv((1, 1, 16000), 258, 256, strides=[128])
    yield conv((1, 8, 8, 16, 16), 16, 3, 3, 3, dilations=[1, 1, 1])
    for shape, kernel, strides, group in [
        ((1, 256, 100), (256, 128, 20), [10], 1),
        (SIGNAL, (128, 64, 4), [2], 1),
        (SIGNAL, (128, 1, 3), [2], 128),
        ((1, 514, 100), (514, 1, 512), [128], 1),
        ((1, 22, 10000), (22, 1, 20), [5], 1),
        (IMAGE, (32, 16, 2, 2), [2, 2], 1),
        (IMAGE, (32, 16, 4, 4), [2, 2], 1),
        (IMAGE, (32, 32, 2, 3), [1, 2], 1),
        (IMAGE, (32, 32, 3, 3), [1, 1], 1),
        ((1, 64, 1, 8), (64, 64, 1, 3), [1, 2], 1),
    ]:
        yield Case("ConvTranspose", x(*shape), weights(*kernel), strides=strides, group=group)
    for op in ["MaxPool", "AveragePool"]:
        yield Case(op, x(*IMAGE), kernel_shape=[2, 2], strides=[2, 2])
        yield Case(op, x(*IMAGE), kernel_shape=[2, 1], strides=[2, 1])
        yield Case(op, x(*IMAGE), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        yield Case(op, x(*IMAGE), kernel_shape=[3, 3], pads=[1] * 4)
        yield Case(op, x(*IMAGE), kernel_shape=[1, 5], strides=[1, 5])
        yield Case(op, x(1, 256, 8, 8), kernel_shape=[2, 2], strides=[2, 2])
        yield from (Case(op, x(*SIGNAL), kernel_shape=[n], strides=[n]) for n in [2, 3, 100])
        yield Case(op, x(1, 8, 8, 32, 32), kernel_shape=[2, 2, 2], strides=[2, 2, 2])
    yield Case("MaxPool", x(*IMAGE), kernel_shape=[2, 2], strides=[2, 2], outputs=2)
    yield Case("LpPool", x(*IMAGE), kernel_shape=[2, 2], strides=[2, 2])
    yield Case("Col2Im", x(1, 512, 100), [1, 13184], [1, 512], strides=[1, 128])
    for mode in ["nearest", "linear"]:
        yield Case("Resize", x(*IMAGE), None, [1.0, 1, 2, 2], mode=mode)
        yield Case("Resize", x(*SIGNAL), None, [1.0, 1, 2], mode=mode)
        yield Case("Resize", x(1, 9, 200), None, [1.0, 1, 300], mode=mode)
    yield Case("Resize", x(*IMAGE), None, [1.0, 1, 0.5, 0.5], mode="cubic")
    for length, hop in [(512, 128), (400, 160), (20, 5)]:
        yield Case("STFT", x(1, 16000, 1), hop, np.hanning(length), length)
    yield Case("DFT", x(100, 512, 1), onesided=1)
    yield Case("DFT", x(100, 320, 2), inverse=1)


def movements() -> Iterator[Case]:
    for perm in [[1, 0, 2], [0, 2, 1], [1, 2, 0], [2, 0, 1], [2, 1, 0]]:
        yield Case("Transpose", x(*SEQUENCE), perm=perm)
    for perm in [[0, 2, 3, 1], [0, 3, 1, 2], [0, 1, 3, 2], [0, 2, 1, 3], [3, 0, 1, 2]]:
        yield Case("Transpose", x(*IMAGE), perm=perm)
    yield Case("Transpose", x(1, 257, 200, 2), perm=[0, 3, 2, 1])
    yield Case("Transpose", x(1, 257, 200, 2), perm=[0, 2, 1, 3])
    yield Case("Transpose", x(1, 2, 257, 200), perm=[0, 2, 3, 1])
    yield Case("Transpose", x(1, 64, 320, 3), perm=[0, 3, 1, 2])
    yield from (Case("Transpose", x(512, 512, dtype=t)) for t in ["float32", "uint8", "int64"])
    for axis in [0, 1, 2]:
        yield Case("Concat", x(*SEQUENCE), x(*SEQUENCE), axis=axis)
        yield Case("Split", x(*SEQUENCE), axis=axis, num_outputs=2, outputs=2)
        yield Case("Slice", x(*SEQUENCE), [1], [-1], [axis])
        yield Case("Slice", x(*SEQUENCE), [-1], [-1000], [axis], [-1])
        yield Case("Gather", x(*SEQUENCE), indices(SEQUENCE[axis], below=8), axis=axis)
    yield Case("Concat", x(257, 200, 1), x(257, 200, 1), axis=2)
    yield Case("Slice", x(*SEQUENCE), [0], [128], [2], [2])
    yield Case("Gather", x(257, 200, 2), 1, axis=2)
    yield Case("Gather", weights(10000, 256), indices(50, 8, below=10000))
    yield Case("GatherElements", x(*SEQUENCE), indices(*SEQUENCE, below=128), axis=2)
    yield Case("GatherND", x(*SEQUENCE), indices(1000, 2, below=8))
    for reduction in ["none", "add"]:
        update = indices(200, 8, 16, below=128), x(200, 8, 16)
        yield Case("ScatterElements", x(*SEQUENCE), *update, axis=2, reduction=reduction)
    yield Case("ScatterND", x(*SEQUENCE), indices(1, 1, below=200), x(1, 8, 128))
    for mode in ["constant", "reflect", "edge"]:
        yield Case("Pad", x(*IMAGE), [0, 0, 1, 1] * 2, mode=mode)
    yield Case("Expand", x(200, 1, 128), list(SEQUENCE))
    yield Case("Expand", x(200, 8, 1), list(SEQUENCE))
    yield from (Case("Tile", x(*SIGNAL), repeats) for repeats in [[2, 1, 1], [1, 1, 2]])
    yield Case("Reshape", x(*SEQUENCE), [200, -1])
    yield Case("Flatten", x(*SEQUENCE))
    yield from (Case(op, x(*SIGNAL), [0]) for op in ["Squeeze", "Unsqueeze"])
    yield from (Case(op, x(*IMAGE), blocksize=2) for op in ["DepthToSpace", "SpaceToDepth"])
    yield Case("ReverseSequence", x(*SEQUENCE), indices(8, below=200))
    yield Case("Trilu", x(4, 200, 200))
    yield Case("OneHot", indices(200, 8, below=128), 128, [0.0, 1.0])
    yield Case("NonZero", x(200, 128, dtype="bool"))
    yield Case("Compress", x(*SEQUENCE), x(200, dtype="bool"), axis=0)
    yield Case("EyeLike", x(200, 200))
    yield from (Case(op, x(*SEQUENCE)) for op in ["Shape", "Size"])


def products() -> Iterator[Case]:
    yield from (Case("MatMul", x(rows, 256), weights(256, 512)) for rows in [1, 8, 200])
    yield from (Case("MatMul", x(rows, 256), x(256, 512)) for rows in [1, 200])
    yield Case("MatMul", x(1000, 256), weights(256, 1))
    yield Case("MatMul", x(8, 200, 128), x(8, 128, 1))
    yield Case("MatMul", x(8, 1, 200), x(8, 200, 128))
    yield Case("MatMul", x(12, 100, 64), x(12, 64, 100))
    yield Case("MatMul", weights(80, 257), x(1, 257, 200))
    yield Case("MatMul", x(100, 128, dtype="float64"), x(128, 128, dtype="float64"))
    yield Case("Gemm", x(8, 256), weights(512, 256), weights(512), transB=1)
    yield Case("Gemm", x(1, 256), x(512, 256), x(512), transB=1)
    yield Case("Einsum", x(8, 100, 64), x(8, 100, 64), equation="bqd,bkd->bqk")
    yield Case("Einsum", x(8, 100, 64), x(8, 64), equation="btd,bd->bt")
    for op, gates in [("LSTM", 4), ("GRU", 3), ("RNN", 1)]:
        for steps, fed in [(50, ""), (50, "B"), (50, "WRB"), (1, "WRB")]:
            layer = [weights(1, gates * 128, 128, is_fed=name in fed) for name in "WR"]
            bias = weights(1, gates * 256, is_fed="B" in fed)
            yield Case(op, x(steps, 1, 128), *layer, bias, hidden_size=128, doc_string=f"fed:{fed}")


def quantisers() -> Iterator[Case]:
    levels = x(*SEQUENCE, dtype="uint8", low=0, high=255)
    yield Case("QuantizeLinear", x(*SEQUENCE), 0.03, np.uint8(128))
    yield Case("DequantizeLinear", levels, 0.03, np.uint8(128))
    yield Case("DynamicQuantizeLinear", x(*SEQUENCE), outputs=3)
    yield Case("MatMulInteger", levels, Random((128, 256), "int8", -60, 60, True), np.uint8(128))
    image = x(*IMAGE, dtype="uint8", low=0, high=255)
    yield Case("ConvInteger", image, Random((32, 32, 3, 3), "uint8", 0, 100, True), pads=[1] * 4)


def all_cases() -> list[Case]:
    return [*maps(), *reductions(), *windows(), *movements(), *products(), *quantisers()]


def least_seconds(calls: Sequence[Callable[[], object]], seconds: float) -> list[float]:
    """The calls take turns, each for a few times in a row so that it finds its data in cache."""
    best = [math.inf] * len(calls)
    end = time.process_time() + seconds
    while math.inf in best or time.process_time() < end:
        for side, call in enumerate(calls):
            for _ in range(4):
                start = time.perf_counter()
                call()
                best[side] = min(best[side], time.perf_counter() - start)
    return best


def measure(case: Case, seconds: float) -> tuple[float, float, float]:
    """Returns rondel's time, ONNX Runtime's, and the error."""
    model, feeds = case.build()
    sessions = rondel.Session(model, threads=1), open_peer(model, 1)
    calls = [partial(session.run, None, feeds) for session in sessions]
    error = largest_error(calls[0](), calls[1]())
    ours, theirs = least_seconds(calls, seconds)
    return ours, theirs, error


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression")
    parser.add_argument("--seconds", type=float, default=0.2, help="for each case")
    args = parser.parse_args()
    cases = [case for case in all_cases() if re.search(args.pattern, str(case))]
    rows = [(*measure(case, args.seconds), case) for case in cases]
    print(f"{'ratio':>6}{'rondel µs':>11}{'ONNX Runtime':>14}{'error':>8}  case")
    for ours, theirs, error, case in sorted(rows, key=lambda row: row[1] / row[0]):
        print(f"{ours / theirs:6.2f}{ours * 1e6:11.1f}{theirs * 1e6:14.1f}{error:8.0e}  {case}")


if __name__ == "__main__":
    main()
