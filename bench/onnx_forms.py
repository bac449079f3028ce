"""Times Loops against ONNX Runtime on one thread, and loading against the number of nodes."""

import multiprocessing
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import helper, numpy_helper

import rondel

STEPS, UNITS, WORDS = 1000, 128, 500

# Each is a Loop over x of [steps, 1, units], whose body gives `going`, the next h and c, and y.
BODIES = {
    "LSTMCell in a Loop": """
        from_x = Gemm <transB = 1> (row, W, bias)
        from_h = Gemm <transB = 1> (h, R, bias)
        sums = Add(from_x, from_h)
        i, f, g, o = Split <axis = 1, num_outputs = 4> (sums)
        si = Sigmoid(i)  sf = Sigmoid(f)  tg = Tanh(g)  so = Sigmoid(o)
        kept = Mul(sf, c)  added = Mul(si, tg)  c1 = Add(kept, added)
        tc = Tanh(c1)  h1 = Mul(so, tc)  going = Identity(was)""",
    "Linear recurrence in a Loop": """
        a = Sigmoid(row)  kept = Mul(a, h)  h1 = Add(kept, row)
        c1 = Identity(c)  going = Identity(was)""",
    "Greedy decoder": """
        scores = MatMul(h, head)  word = ArgMax <axis = 1, keepdims = 0> (scores)
        e = Gather(embedding, word)  from_h = MatMul(h, square)
        sums = Sum(e, from_h, row)  h1 = Tanh(sums)  c1 = Identity(c)
        going = Less(word, words)""",
}


def loop_model(body: str) -> bytes:
    state = f"float[1, {UNITS}]"
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 20]>
        graph (float[T, 1, {UNITS}] x) => (float[T, 1, {UNITS}] ys) {{
            n = Shape <end = 1> (x)
            yes = Constant <value = bool {{1}}> ()
            last_h, last_c, ys = Loop(n, yes, zeros, zeros) <body = pass
                (int64 t, bool was, {state} h, {state} c)
                => (bool going, {state} h1, {state} c1, {state} y) {{
                row = Gather(x, t) {body} y = Identity(h1)
            }}>
        }}""")
    rng = np.random.default_rng(0)
    shapes = {
        "W": (4 * UNITS, UNITS),
        "R": (4 * UNITS, UNITS),
        "bias": (4 * UNITS,),
        "head": (UNITS, WORDS),
        "embedding": (WORDS, UNITS),
        "square": (UNITS, UNITS),
    }
    arrays = {name: 0.05 * rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    arrays |= {"zeros": np.zeros((1, UNITS), np.float32), "words": np.array(WORDS)}
    model.graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in arrays.items())
    return bytes(model.SerializeToString())


def chain_model(count: int) -> bytes:
    nodes = [
        helper.make_node("Add", [f"t{i}", "t0"], [f"t{i + 1}"])
        if i % 2
        else helper.make_node("Tanh", [f"t{i}"], [f"t{i + 1}"])
        for i in range(count)
    ]
    first, last = (helper.make_tensor_value_info(f"t{i}", 1, [4]) for i in [0, count])
    model = helper.make_model(helper.make_graph(nodes, "chain", [first], [last]))
    return bytes(model.SerializeToString())


def best_ms(work: Callable[[], Any], repeats: int = 15) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        kept = work()
        times.append(time.perf_counter() - start)
        del kept
    return 1e3 * min(times)


def time_loop(name: str, model: bytes) -> None:
    feeds = {"x": np.random.default_rng(1).standard_normal((STEPS, 1, UNITS), np.float32)}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    ours, theirs = rondel.Session(model, threads=1), onnxruntime.InferenceSession(model, options)
    np.testing.assert_allclose(
        ours.run(None, feeds)[0], theirs.run(None, feeds)[0], rtol=1e-4, atol=1e-4
    )
    own_ms, other_ms = (
        best_ms(lambda: ours.run(None, feeds)),
        best_ms(lambda: theirs.run(None, feeds)),
    )
    print(f"{name}: {own_ms:.2f} ms, ONNX Runtime {other_ms:.2f} ms, {other_ms / own_ms:.1f} times")


def load_ms(model: bytes, repeats: int) -> float:
    return best_ms(lambda: rondel.Session(model), repeats)


def time_loading(counts: list[int]) -> None:
    """The sizes take turns, so that a drift in the machine's speed touches them alike."""
    models = [chain_model(count) for count in counts]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        first = np.min([[pool.apply(load_ms, (m, 1)) for m in models] for _ in range(7)], axis=0)
    again = np.min([[load_ms(model, 3) for model in models] for _ in range(15)], axis=0)
    for when, ms in [("in a new process", first), ("again", again)]:
        times = ", ".join(f"{n} nodes {t:.1f} ms" for n, t in zip(counts, ms, strict=True))
        print(f"Loading {when}: {times}, {ms[-1] / ms[0]:.1f} times")


if __name__ == "__main__":
    for title, text in BODIES.items():
        time_loop(title, loop_model(text))
    time_loading([5_000, 50_000])
