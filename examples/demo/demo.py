"""Reads noisy Morse code with a stacked LSTM, or runs your model, and times it three ways."""

from __future__ import annotations

import argparse
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import morse
import numpy as np
from numpy.typing import NDArray

import rondel

MESSAGE = "RONDEL RUNS ITS LAYERS SIDE BY SIDE 73"
Feeds = dict[str, NDArray[Any]]


def read_morse(model: Path) -> Feeds:
    signal, _ = morse.transmit(MESSAGE, np.random.default_rng(0), dot_steps=4, noise=0.25)
    feeds = {"signal": signal.reshape(-1, 1, 1)}
    (probabilities,) = rondel.Session(model).run(None, feeds)
    levels = np.clip((signal[:72] + 0.4) / 1.8 * 8, 0, 7).astype(int)
    print(f"model     4 LSTM layers of 64 units, {model.stat().st_size // 1000} kB")
    print(f"signal    {''.join('_.,:-=*#'[level] for level in levels)}... {len(signal)} steps")
    print(f"sent      {MESSAGE}")
    print(f"read      {morse.read(probabilities[:, 0])}")
    return feeds


def generate(inputs: list[rondel.TensorInfo], steps: int, time_is_last: bool) -> Feeds:
    """Random inputs. In each, one free dimension is taken for time and the others are 1."""
    rng, feeds = np.random.default_rng(0), {}
    for info in inputs:
        declared = info.shape or []
        shape = [d if isinstance(d, int) else 1 for d in declared]
        free = [axis for axis, d in enumerate(declared) if not isinstance(d, int)]
        free = [axis for axis in free if "batch" not in str(declared[axis]).lower()]
        if free and not any(word in info.name.lower() for word in ("state", "cache", "hidden")):
            shape[free[-1 if time_is_last else 0]] = steps
        values = rng.normal(size=shape) if info.dtype.startswith("float") else np.ones(shape)
        feeds[info.name] = np.asarray(values).astype(info.dtype)
    return feeds


def run_own_model(model: Path, steps: int | None, given: Path | None) -> tuple[Feeds, int]:
    """The inputs that the model accepted, and the length of their time axis, or 0 if unknown."""
    session = rondel.Session(model)
    lengths = [steps] if steps else [256, 1]
    tries = [
        (generate(session.get_inputs(), n, last), n) for n in lengths for last in (True, False)
    ]
    errors = []
    for feeds, length in [(dict(np.load(given)), 0)] if given else tries:
        try:
            outputs = session.run(None, feeds)
        except rondel.Error as error:
            errors.append(error)
            continue
        for name, value in feeds.items():
            print(f"input     {name!r} {value.dtype} {list(value.shape)}")
        for info, value in zip(session.get_outputs(), outputs, strict=True):
            start = np.array2string(value.ravel()[:4], precision=4)
            print(f"output    {info.name!r} {value.dtype} {list(value.shape)}, starting {start}")
        declared = [d for info in session.get_inputs() for d in info.shape or []]
        used = [d for value in feeds.values() for d in value.shape]
        return feeds, length if used.count(length) > declared.count(length) and length > 1 else 0
    hint = "" if given else "; generated inputs do not suit it, so try --steps N or --inputs"
    raise rondel.Error(f"{errors[0]}{hint}")


def time_calls(sessions: list[rondel.Session], feeds: Feeds) -> list[float]:
    """Seconds a call for each: the best median of several interleaved rounds."""
    best = [float("inf")] * len(sessions)
    for _ in range(5):
        for i, session in enumerate(sessions):
            times: list[float] = []
            end = time.perf_counter() + 0.1
            while (start := time.perf_counter()) < end or not times:
                session.run(None, feeds)
                times.append(time.perf_counter() - start)
            best[i] = min(best[i], statistics.median(times))
    return best


def report_times(model: Path, feeds: Feeds, steps: int) -> None:
    default = rondel.Session(model)
    ways = {
        "a step at a time, one thread": rondel.Session(model, strategy="serial"),
        "blocks of steps, one thread": rondel.Session(model, threads=1),
        f"timesteps overlapped, {default.threads} threads": rondel.Session(
            model, strategy="wavefront"
        ),
        "rondel's own choice": default,
    }
    seconds = time_calls(list(ways.values()), feeds)
    heading = f"microseconds ({default.instruction_set})"
    print(f"\n{heading:38}{'a call':>10}{'an input step' if steps else '':>15}")
    for way, spent in zip(ways, seconds, strict=True):
        each = f"{spent * 1e6 / steps:15.2f}" if steps else ""
        print(f"  {way:36}{spent * 1e6:10.1f}{each}")
    print(f"gain from overlapping timesteps: {seconds[1] / seconds[2]:.2f}x")


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, help="an ONNX file (default: Morse)")
    parser.add_argument("--steps", type=int, help="the length of generated input (default: 256)")
    parser.add_argument("--inputs", type=Path, metavar="FILE.npz", help="in place of generated")
    args = parser.parse_args()
    try:
        if args.model is None:
            model = Path(__file__).with_name("morse.onnx")
            feeds = read_morse(model)
            report_times(model, feeds, len(feeds["signal"]))
        else:
            report_times(args.model, *run_own_model(args.model, args.steps, args.inputs))
    except (rondel.Error, OSError, ValueError) as error:
        print(f"demo: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
