"""The table of times, from rows of a shape, a method and the microseconds of a call."""

import statistics
from collections import defaultdict

COLUMNS = ["rondel", "one stream", "by timestep", "resident", "cudnn", "pytorch", "cpu 1", "cpu"]
# At batch 1: the group of shapes, our method, the other, and how many times faster ours should be.
AIMS = [
    ("stack", "rondel", "cudnn standard", 1.5),
    ("cell", "rondel", "pytorch", 5.0),
    ("layer", "resident", "cudnn", 2.0),
    ("stack", "resident", "cudnn", 2.0),
    ("tiny", "resident", "cudnn", 2.0),
]


def best(times: dict[str, float], method: str) -> tuple[float, str] | None:
    """The fastest variant of a method, such as of cuDNN's algorithms, and its name."""
    variants = [(time, name) for name, time in times.items() if f"{name} ".startswith(f"{method} ")]
    return min(variants, default=None)


def table(shapes: str, rows: str) -> list[str]:
    times: dict[str, dict[str, float]] = defaultdict(dict)
    for name, method, microseconds in (row.split("\t") for row in rows.splitlines()):
        times[name][method] = float(microseconds)
    listed = [row.split("\t") for row in shapes.splitlines()]

    lines = [f"{'microseconds a call':36}" + "".join(f"{column:>12}" for column in COLUMNS)]
    for group, name, *_ in listed:
        found = {column: best(times[name], column) for column in COLUMNS}
        cells = "".join(f"{own[0]:12.1f}" if own else f"{'-':>12}" for own in found.values())
        winners = [own[1] for own in (found["cudnn"], found["cpu"]) if own]
        lines.append(f"{group + '/' + name:36}{cells}  {', '.join(winners)}")

    lines.append("The CPU's speed over that of one thread:")
    for group, name, *_ in listed:
        if one := times[name].get("cpu 1"):
            gains = [f"{m[4:]}: {one / t:.2f}" for m, t in times[name].items() if m[:4] == "cpu "]
            lines.append(f"  {group + '/' + name:34}{'  '.join(gains)}")

    for group, ours, other, aim in AIMS:
        names = [row[1] for row in listed if row[0] == group and row[6] == "1"]
        pairs = [(best(times[name], ours), best(times[name], other)) for name in names]
        ratios = [theirs[0] / own[0] for own, theirs in pairs if own and theirs]
        if ratios:
            mean = statistics.geometric_mean(ratios)
            verdict = "open" if len(ratios) < len(names) else "met" if mean >= aim else "MISSED"
            lines.append(
                f"{group}: {ours} is {mean:.2f}x {other} on {len(ratios)} of {len(names)} shapes, "
                f"at worst {min(ratios):.2f}x; the aim of {aim}x is {verdict}"
            )
    return lines
