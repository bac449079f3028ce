"""The time and the error of each precision on your own models, against float32.

    python bench/precision.py model.onnx=inputs.npz ...

Arrays named in:NAME are frames of the input NAME, stacked on a leading axis, and go through a
stream. An error is the largest difference, as a share of the output's largest value or of 1 if that
is more.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import rondel
from compare import PRECISIONS, Feeds, best_seconds, largest_error, load


def runner(model: bytes | Path, feeds: Feeds, precision: str) -> Callable[[], list[NDArray[Any]]]:
    session = rondel.Session(model, precision=precision)
    frames = {name[3:]: value for name, value in feeds.items() if name.startswith("in:")}
    if not frames:
        return lambda: session.run(None, feeds)
    stream = session.stream()

    def push_all() -> list[NDArray[Any]]:
        stream.reset()
        return list(stream.push_many(frames).values())

    return push_all


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="+")
    print(f"{'speed-up, error':40}" + "".join(f"{name:>18}" for name in PRECISIONS[1:]))
    for case in parser.parse_args().cases:
        calls = [runner(*load(case), precision) for precision in PRECISIONS]
        errors = [largest_error(call(), calls[0]()) for call in calls[1:]]
        seconds = best_seconds(calls)
        pairs = zip(seconds[0] / np.array(seconds[1:]), errors, strict=True)
        print(
            f"{case[-39:]:40}" + "".join(f"{gain:10.2f}{error:8.0e}" for gain, error in pairs),
            flush=True,
        )


if __name__ == "__main__":
    main()
