"""Times rondel beside ONNX Runtime on whole models: warm, at new lengths, and from a cold start.

    pip install . onnx onnxruntime matplotlib
    python bench/public_models.py FOLDER... [--chart chart.svg]

Each folder has model.onnx and inputs.npz. A model.json there may give `time_axes`, from each input
to the axis whose length varies, with `length_multiple` and `length_input` where the model needs
them. Rounds are interleaved, and ONNX Runtime keeps its better time of one thread and all.
"""

from __future__ import annotations

import argparse
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import rondel
from compare import Feeds, best_seconds, largest_error, open_peer

ROUNDS, REST = 5, 0.05
KINDS = ["warm", "new lengths", "cold start"]


@dataclass
class Row:
    name: str
    warm_seconds: float
    gains: dict[str, float]  # ONNX Runtime's time over rondel's, for each kind of call.
    unseen: float | None  # rondel's time at a new length, over that of a second call at it.
    error: float


def varied_feeds(feeds: Feeds, about: dict[str, Any]) -> list[Feeds]:
    """Up to 40 different lengths from half to twice the given one, in a random order."""
    axes, multiple = about["time_axes"], about.get("length_multiple", 1)
    first = next(iter(axes))
    drawn = feeds[first].shape[axes[first]] * np.geomspace(0.5, 2, 40) // multiple * multiple
    calls = []
    for length in np.random.default_rng(0).permutation(np.unique(drawn.astype(int).clip(1))):
        cut = {name: feeds[name].take(range(length), axes[name], mode="wrap") for name in axes}
        if name := about.get("length_input"):
            cut[name] = np.full_like(feeds[name], length)
        calls.append(feeds | cut)
    return calls


def seconds_of(call: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def new_and_repeated(load: Callable[[], Any], warm: Feeds, calls: list[Feeds]) -> list[list[float]]:
    time.sleep(REST)
    session = load()
    session.run(None, warm)
    return [[seconds_of(session.run, None, feeds) for _ in range(2)] for feeds in calls]


def cold_seconds(load: Callable[[], Any], feeds: Feeds) -> float:
    time.sleep(REST)
    start = time.perf_counter()
    session = load()
    session.run(None, feeds)
    return time.perf_counter() - start


def measure(folder: Path) -> Row:
    model, feeds = folder / "model.onnx", dict(np.load(folder / "inputs.npz"))
    ours = rondel.Session(model)
    loads: list[Callable[[], Any]] = [partial(rondel.Session, model)]
    loads += [partial(open_peer, model, threads) for threads in (1, ours.threads)]
    sessions = [ours, *(load() for load in loads[1:])]
    error = largest_error(ours.run(None, feeds), sessions[1].run(None, feeds))
    times = {"warm": best_seconds([partial(s.run, None, feeds) for s in sessions], ROUNDS, REST)}
    del sessions
    colds = [[cold_seconds(load, feeds) for load in loads] for _ in range(ROUNDS)]
    times["cold start"] = list(np.min(colds, 0))
    unseen, described = None, folder / "model.json"
    about = json.loads(described.read_text()) if described.exists() else {}
    if about.get("time_axes"):
        calls = varied_feeds(feeds, about)
        rounds = [[new_and_repeated(load, feeds, calls) for load in loads] for _ in range(ROUNDS)]
        new, repeated = np.min(rounds, 0).sum(1).T
        times["new lengths"], unseen = list(new), new[0] / repeated[0]
    gains = {kind: min(seconds[1:]) / seconds[0] for kind, seconds in times.items()}
    return Row(folder.name, times["warm"][0], gains, unseen, error)


def draw(rows: list[Row], path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "rondel"})
    rows = sorted(rows, key=lambda row: row.gains["warm"])
    figure, panels = plt.subplots(1, 3, sharex=True, sharey=True, figsize=(9, 4), layout="tight")
    for panel, kind in zip(panels, KINDS, strict=True):
        gains = [row.gains.get(kind, 0) for row in rows]
        colours = ["#2a6fb0" if gain >= 1 else "#c0392b" for gain in gains]
        bars = panel.barh([row.name for row in rows], gains, color=colours)
        panel.bar_label(bars, [f"{gain:.1f}" if gain else "" for gain in gains], padding=2)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.margins(x=0.12)
        panel.set_title(kind.capitalize())
        panel.spines[["top", "right"]].set_visible(False)
    panels[1].set_xlabel("Times as fast as ONNX Runtime. Left of the line, rondel is slower.")
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--chart", type=Path, help="also draw the gains, in this SVG file")
    args = parser.parse_args()
    print(f"{'':18}{'warm µs':>9}", *(f"{kind:>12}" for kind in [*KINDS, "new/repeat", "error"]))
    rows = []
    for folder in args.folders:
        rows.append(row := measure(folder))
        ratios = [*(row.gains.get(kind) for kind in KINDS), row.unseen]
        cells = [f"{ratio:12.2f}" if ratio else " " * 12 for ratio in ratios]
        print(f"{row.name:18}{row.warm_seconds * 1e6:9.0f}", *cells, f"{row.error:12.0e}")
    if args.chart:
        draw(rows, args.chart)


if __name__ == "__main__":
    main()
