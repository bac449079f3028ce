"""Times a forward and a backward pass in rondel and in PyTorch, and compares their gradients.

    pip install . onnx onnxruntime torch
    python bench/gradients.py              # every shape
    python bench/gradients.py scan         # those whose name has that in it

A pass gives the gradients of the input and of every weight. rondel takes the weights as inputs, and
packs them again in each pass, as it must when they change. PyTorch runs torch.nn.LSTM or GRU, and a
custom cell as a Python loop with the input's product taken out of it. It is tried with one thread
and with all, and keeps its better time. Rounds are interleaved, and a figure is the best round's
median.
"""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

import rondel
from compare import best_seconds, largest_error

Arrays = dict[str, NDArray[Any]]


class Case(NamedTuple):
    cell: str
    layers: int
    units: int
    steps: int
    features: int
    directions: int = 1
    batch: int = 1

    def __str__(self) -> str:
        cell = "bi" * (self.directions - 1) + self.cell
        return f"{cell}:{self.layers}x{self.units}:{self.steps}:{self.batch}"


GROUPS = {
    "stacks": [
        Case("lstm", 4, 128, 256, 128),
        Case("lstm", 4, 256, 100, 256),
        Case("lstm", 8, 64, 1000, 64),
        Case("gru", 3, 200, 300, 80),
        Case("lstm", 2, 192, 100, 96, directions=2),
    ],
    "custom cells": [
        Case("scan_lstm", 4, 128, 256, 128),
        Case("scan_norm_lstm", 3, 96, 400, 96),
        Case("scan_min_gru", 4, 128, 1000, 128),
    ],
    "batches": [Case("lstm", 2, 256, 50, 256, batch=32), Case("gru", 2, 512, 30, 512, batch=16)],
}


class Twins(NamedTuple):
    """One network in both. The model has an input for each of the parameters."""

    model: rondel.Model
    parameters: dict[str, torch.Tensor]
    forward: Callable[[torch.Tensor], torch.Tensor]
    # Takes the parameters, or their gradients, to the model's layout.
    convert: Callable[[Arrays], Arrays] = dict


def layers(case: Case) -> Twins:
    kind, sides = case.cell.upper(), ["", "_reverse"][: case.directions]
    net = getattr(torch.nn, kind)(
        case.features, case.units, case.layers, bidirectional=len(sides) > 1
    )
    graph = rondel.GraphBuilder()
    x = graph.input("x")
    form: dict[str, Any] = {"linear_before_reset": 1} if kind == "GRU" else {}
    for i in range(case.layers):
        operands = (graph.input(f"{role}{i}") for role in "wrb")
        y = graph.op(
            kind, x, *operands, direction="bidirectional" if len(sides) > 1 else "forward", **form
        )
        x = graph.op("Reshape", graph.op("Transpose", y, perm=[0, 2, 1, 3]), np.array([0, 0, -1]))
    graph.output("y", x)

    def convert(arrays: Arrays) -> Arrays:
        order = [0, 3, 1, 2] if kind == "LSTM" else [1, 0, 2]

        def joined(names: list[str], side: str) -> NDArray[Any]:
            parts = [np.split(arrays[name + side], len(order)) for name in names]
            return np.concatenate([gates[gate] for gates in parts for gate in order])

        roles = {"w": ["weight_ih"], "r": ["weight_hh"], "b": ["bias_ih", "bias_hh"]}
        return {
            f"{role}{i}": np.stack([joined([f"{n}_l{i}" for n in names], side) for side in sides])
            for role, names in roles.items()
            for i in range(case.layers)
        }

    return Twins(graph.build(), dict(net.named_parameters()), lambda x: net(x)[0], convert)


def scans(case: Case) -> Twins:
    n, is_lstm = case.units, case.cell != "scan_min_gru"
    rows, has_norm = n * (4 if is_lstm else 2), case.cell == "scan_norm_lstm"
    graph = rondel.GraphBuilder()
    p: dict[str, torch.Tensor] = {}

    def weight(name: str, fan_in: int, *shape: int) -> rondel.Value:
        p[name] = ((torch.rand(shape) * 3 - 1.5) / fan_in**0.5).requires_grad_()
        return graph.input(name)

    x = graph.input("x")
    for i in range(case.layers):
        net = graph.step_net()
        op, zeros = net.op, graph.constant(np.zeros((case.batch, n), np.float32))
        state = net.state(zeros)
        h = net.link(state)
        gates = op("MatMul", net.sequence(x), weight(f"w{i}", n, n if i else case.features, rows))
        gates = op("Add", gates, weight(f"b{i}", n, rows))
        if is_lstm:
            gates = op("Add", gates, op("MatMul", h, weight(f"r{i}", n, n, rows)))
            if has_norm:
                gates = op(
                    "LayerNormalization", gates, weight(f"g{i}", 4, rows), weight(f"s{i}", n, rows)
                )
            *openings, u = op("Split", gates, outputs=4, axis=1, num_outputs=4)
            enter, keep, leave = (op("Sigmoid", gate) for gate in openings)
            memory = net.state(zeros)
            c = op("Add", op("Mul", keep, net.link(memory)), op("Mul", enter, op("Tanh", u)))
            net.update(memory, c)
            h = op("Mul", leave, op("Tanh", c))
        else:
            z, u = op("Split", gates, outputs=2, axis=1, num_outputs=2)
            h = op("Add", h, op("Mul", op("Sigmoid", z), op("Sub", u, h)))
        net.update(state, h)
        x = net.collect(h)
    graph.output("y", x)

    def forward(x: torch.Tensor) -> torch.Tensor:
        for i in range(case.layers):
            h = c = torch.zeros(case.batch, n)
            projected, ys = x @ p[f"w{i}"] + p[f"b{i}"], []
            if is_lstm:
                for gates in projected:
                    gates = torch.addmm(gates, h, p[f"r{i}"])
                    if has_norm:
                        gates = torch.layer_norm(gates, [rows], p[f"g{i}"], p[f"s{i}"])
                    enter, keep, leave, u = gates.chunk(4, 1)
                    c = keep.sigmoid() * c + enter.sigmoid() * u.tanh()
                    ys.append(h := leave.sigmoid() * c.tanh())
            else:
                zs, us = projected.chunk(2, 2)
                for z, u in zip(zs.sigmoid(), us, strict=True):
                    ys.append(h := h + z * (u - h))
            x = torch.stack(ys)
        return x

    return Twins(graph.build(), p, forward)


def passes(case: Case, **options: Any) -> tuple[Callable[[], Arrays], Callable[[int], Any], float]:
    """rondel's pass, PyTorch's for a number of threads, and how far their gradients differ."""
    torch.manual_seed(0)
    twins = (scans if case.cell.startswith("scan") else layers)(case)
    x = torch.randn(case.steps, case.batch, case.features, requires_grad=True)
    dy = torch.randn(case.steps, case.batch, case.units * case.directions)

    def converted(first: torch.Tensor, *others: torch.Tensor) -> Arrays:
        named = {n: t.detach().numpy() for n, t in zip(twins.parameters, others, strict=True)}
        return {"x": first.detach().numpy(), **twins.convert(named)}

    def theirs(threads: int) -> Any:
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)
        return torch.autograd.grad(twins.forward(x), [x, *twins.parameters.values()], dy)

    feeds = converted(x, *twins.parameters.values())
    ours = partial(
        rondel.Session(twins.model).gradients, feeds, {"y": dy.numpy()}, list(feeds), **options
    )
    found, wanted = ours(), converted(*theirs(1))
    return ours, theirs, largest_error([found[name] for name in wanted], list(wanted.values()))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", nargs="?", default="")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--checkpoints", action="store_true", help="in rondel")
    args = parser.parse_args()
    threads = sorted({1, torch.get_num_threads()})
    torch.set_flush_denormal(True)
    print(f"{'milliseconds a pass':28}{'rondel':>10}{'PyTorch':>10}{'ratio':>8}{'error':>10}")
    for group, cases in GROUPS.items():
        ratios = []
        for case in (case for case in cases if args.part in f"{group} {case}"):
            ours, theirs, error = passes(case, checkpoints=args.checkpoints)
            calls: list[Callable[[], Any]] = [ours, *(partial(theirs, count) for count in threads)]
            mine, *peer = (1e3 * seconds for seconds in best_seconds(calls, args.rounds, rest=0.1))
            ratios.append(min(peer) / mine)
            print(
                f"{case!s:28}{mine:10.2f}{min(peer):10.2f}{ratios[-1]:8.2f}{error:10.1e}",
                flush=True,
            )
        if ratios:
            print(f"{group}: {statistics.geometric_mean(ratios):.2f}x (geometric mean)")


if __name__ == "__main__":
    main()
