"""time_pytorch.py gpu|sim: times PyTorch on the rows of `rondel_gpu_check shapes`, from stdin.

LSTM and GRU layers run as PyTorch calls cuDNN, and the Scan cells as eager loops. As for rondel,
TF32 is off and a call goes from host memory to host memory. With `sim`, it stays on the CPU.
"""

import csv
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch

SIZES = ["layers", "hidden", "steps", "batch", "features", "directions"]


def scan_layer(cell: str, features: int, hidden: int, device: str) -> Callable[[Any], Any]:
    """The cells of timed_shapes.cpp, with the projection hoisted as a careful user would."""
    gates = 2 if cell == "scan_min_gru" else 4
    project = torch.nn.Linear(features, gates * hidden, device=device)
    recurrent = torch.randn(hidden, 4 * hidden, device=device) / hidden
    norm = torch.nn.LayerNorm(4 * hidden, device=device)

    def run(x: Any) -> Any:
        h = c = x.new_zeros(x.shape[1], hidden)
        outputs = []
        for sums in project(x):
            if gates == 2:
                z, candidate = sums.chunk(2, 1)
                h = torch.lerp(h, candidate, z.sigmoid())
            else:
                sums = torch.addmm(sums, h, recurrent)
                i, f, o, u = (norm(sums) if cell == "scan_norm_lstm" else sums).chunk(4, 1)
                c = f.sigmoid() * c + i.sigmoid() * u.tanh()
                h = o.sigmoid() * c.tanh()
            outputs.append(h)
        return torch.stack(outputs)

    return run


def time_torch(row: dict[str, str], device: str) -> float:
    """The median of its calls, in microseconds."""
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    layers, hidden, steps, batch, features, directions = (int(row[name]) for name in SIZES)
    if row["cell"].startswith("scan_"):
        widths = [features] + [hidden] * (layers - 1)
        stack = [scan_layer(row["cell"], width, hidden, device) for width in widths]
    else:
        kind = getattr(torch.nn, row["cell"].upper())
        net = kind(features, hidden, layers, bidirectional=directions == 2).to(device).eval()
        stack = [lambda x: net(x)[0]]
    signal = torch.randn(steps, batch, features)

    times: list[float] = []
    end = time.perf_counter() + (0.2 if device == "cuda" else 0)
    while len(times) < 6 or time.perf_counter() < end:
        start = time.perf_counter()
        x = signal.to(device)
        for layer in stack:
            x = layer(x)
        x.cpu()
        times.append(time.perf_counter() - start)
    return statistics.median(times[3:]) * 1e6


def main(device: str) -> None:
    for row in csv.DictReader(sys.stdin, ["group", "name", "cell", *SIZES], delimiter="\t"):
        microseconds = time_torch(row, "cuda" if device == "gpu" else "cpu")
        print(f"{row['name']}\tpytorch\t{microseconds:.1f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
