"""Times rondel beside ONNX Runtime on stacks of LSTM or GRU layers, or on your own model.

    pip install . onnx onnxruntime
    python bench/compare.py                       # the built-in shapes
    python bench/compare.py lstm:4x128:256:1      # CELL:LAYERSxUNITS:STEPS:BATCH
    python bench/compare.py model.onnx=inputs.npz
    python bench/compare.py --precision int8      # rondel's; ONNX Runtime stays in float32

Rounds are interleaved, and a figure is the best round's median. ONNX Runtime is tried with one
thread and with all, and keeps its better time.
"""

from __future__ import annotations

import argparse
import re
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper

import rondel

SHAPES = [
    "lstm:1x256:150:1",
    "lstm:4x128:256:1",
    "lstm:8x64:1000:1",
    "gru:3x200:300:1",
    "gru:2x20:2048:1",
    "lstm:2x256:50:32",
]
PRECISIONS = ["fp32", "f16", "bf16", "int8"]
Feeds = dict[str, NDArray[Any]]


def stack(
    cell: str, layers: int, units: int, steps: int, batch: int, bias: float = 1
) -> tuple[bytes, Feeds]:
    """Layers with random weights, joined as PyTorch's exporter joins them."""
    rng, rows = np.random.default_rng(0), units * {"lstm": 4, "gru": 3}[cell]
    form: dict[str, Any] = {"linear_before_reset": 1} if cell == "gru" else {}
    weights, nodes = [numpy_helper.from_array(np.array([1]), "axis")], []
    for i in range(layers):
        shapes = {f"w{i}": (1, rows, units), f"r{i}": (1, rows, units), f"b{i}": (1, 2 * rows)}
        for name, shape in shapes.items():
            values = rng.normal(0, units**-0.5 * (bias if name[0] == "b" else 1), shape).astype(
                np.float32
            )
            weights.append(numpy_helper.from_array(values, name))
        nodes += [
            helper.make_node(
                cell.upper(), [f"x{i}", *shapes], [f"y{i}"], hidden_size=units, **form
            ),
            helper.make_node("Squeeze", [f"y{i}", "axis"], [f"x{i + 1}"]),
        ]
    x = rng.standard_normal((steps, batch, units), np.float32)
    first, last = (
        helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, x.shape) for i in (0, layers)
    )
    graph = helper.make_graph(nodes, cell, [first], [last], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return model.SerializeToString(), {"x0": x}


def parse_shape(case: str) -> tuple[str, int, int, int, int]:
    shape = re.fullmatch(r"(lstm|gru):(\d+)x(\d+):(\d+):(\d+)", case)
    if not shape:
        raise SystemExit(f"expected CELL:LAYERSxUNITS:STEPS:BATCH, got {case!r}")
    layers, units, steps, batch = map(int, shape.groups()[1:])
    return shape[1], layers, units, steps, batch


def load(case: str) -> tuple[bytes | Path, Feeds]:
    if "=" not in case:
        return stack(*parse_shape(case))
    model, _, inputs = case.rpartition("=")
    return Path(model), dict(np.load(inputs))


def open_peer(model: bytes | Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def median_seconds(call: Callable[[], object], rest: float) -> float:
    time.sleep(rest)  # The other engine's threads stop spinning.
    times: list[float] = []
    end = time.perf_counter() + 0.08
    while (start := time.perf_counter()) < end or len(times) < 6:
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[len(times) // 3 :])


def best_seconds(
    calls: Sequence[Callable[[], object]], rounds: int = 5, rest: float = 0
) -> list[float]:
    times = [[median_seconds(call, rest) for call in calls] for _ in range(rounds)]
    return [min(own) for own in zip(*times, strict=True)]


def largest_error(ours: Sequence[NDArray[Any]], theirs: Sequence[NDArray[Any]]) -> float:
    """As a share of the output's largest value, or of 1 if that is more."""
    pairs = zip(ours, theirs, strict=True)
    return float(
        max(np.abs(a.astype(float) - b).max(initial=0) / np.abs(b).max(initial=1) for a, b in pairs)
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", default=SHAPES)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--precision", choices=PRECISIONS, default="fp32")
    args = parser.parse_args()
    print(f"{'microseconds a call':28}{'rondel':>10}{'ONNX Runtime':>14}{'ratio':>8}{'error':>10}")
    for case in args.cases:
        model, feeds = load(case)
        ours = rondel.Session(model, precision=args.precision)
        sessions = [ours, open_peer(model, 1), open_peer(model, ours.threads)]
        error = largest_error(ours.run(None, feeds), sessions[1].run(None, feeds))
        calls = [partial(session.run, None, feeds) for session in sessions]
        mine, *theirs = (1e6 * seconds for seconds in best_seconds(calls, args.rounds, rest=0.1))
        peer = min(theirs)
        print(f"{case[-27:]:28}{mine:10.1f}{peer:14.1f}{peer / mine:8.2f}{error:10.1e}", flush=True)


if __name__ == "__main__":
    main()
