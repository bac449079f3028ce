"""How rondel's time changes with threads, with length, and with states that decay to denormals.

    python bench/scaling.py [CELL:LAYERSxUNITS:STEPS:BATCH]...

Each column is a ratio of times:
  threads    one thread, over all of them
  crowded    four times as many threads as cores, forced, over the same strategy on the cores;
             the worse of the wavefront and sharding
  10 x T     ten times the steps, over the steps given
  denormals  a net without biases on inputs near 1e-39, over the same net on ordinary ones
"""

from __future__ import annotations

import argparse
from functools import partial
from typing import Literal

import rondel
from compare import SHAPES, best_seconds, parse_shape, stack

FORCED: list[Literal["wavefront", "sharded"]] = ["wavefront", "sharded"]


def measure(case: str) -> list[float]:
    cell, layers, units, steps, batch = parse_shape(case)
    model, feeds = stack(cell, layers, units, steps, batch, bias=0)
    long_model, long_feeds = stack(cell, layers, units, 10 * steps, batch, bias=0)
    session = rondel.Session(model)
    counts = [session.threads, min(64, 4 * session.threads)]
    runs = [
        (session, feeds),
        (rondel.Session(model, threads=1), feeds),
        (rondel.Session(long_model), long_feeds),
        (session, {name: x * 1e-20 * 1e-19 for name, x in feeds.items()}),
        *((rondel.Session(model, threads=n, strategy=s), feeds) for s in FORCED for n in counts),
    ]
    usual, one, long, tiny, *forced = best_seconds([partial(s.run, None, f) for s, f in runs])
    return [
        one / usual,
        max(forced[1] / forced[0], forced[3] / forced[2]),
        long / usual,
        tiny / usual,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", default=SHAPES)
    print(
        f"{'':24}"
        + "".join(f"{name:>11}" for name in ["threads", "crowded", "10 x T", "denormals"])
    )
    for case in parser.parse_args().cases:
        print(f"{case:24}" + "".join(f"{ratio:11.2f}" for ratio in measure(case)), flush=True)


if __name__ == "__main__":
    main()
