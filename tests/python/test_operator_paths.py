"""Operators at the sizes where they change from one kernel to another."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from onnx_models import Net, ints


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.int32, np.int64])
@pytest.mark.parametrize("seed", range(4))
def test_transpose(dtype, seed):
    net = Net(seed)
    shape = [net.pick(1, 2, 3, 17, 70) for _ in range(2)] + [net.pick(2, 3, 33)]
    x = net.rng.integers(-(2**31), 2**31, shape).astype(dtype)
    orders = [[0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]]
    outputs = [net.op("Transpose", net.feed(x), perm=order) for order in orders]
    net.check(*outputs, expected=[x.transpose(order) for order in orders])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("axes", [(0,), (1,), (3,), (1, 2), (0, 2), (1, 3), (0, 1, 2, 3)], ids=str)
def test_reductions_along_any_axes(dtype, axes):
    net = Net()
    x = net.rng.integers(-50, 50, (3, 40, 5, 70)).astype(dtype)
    fed, functions = net.feed(x), {"Max": np.max, "Min": np.min, "Sum": np.sum}
    outputs = [net.op(f"Reduce{name}", fed, ints(*axes), keepdims=0) for name in functions]
    outputs += [net.op(name, fed, axis=axes[0], keepdims=0) for name in ["ArgMax", "ArgMin"]]
    expected = [np.asarray(f(x, axes)) for f in functions.values()]
    net.check(*outputs, expected=[*expected, x.argmax(axes[0]), x.argmin(axes[0])])


@pytest.mark.parametrize("count", [2, 7, 200, 300])
@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_takes_nan_and_then_the_first_of_equals(count, largest):
    net = Net(count)
    x = np.stack([net.rng.integers(0, 40, 300), np.arange(300), -np.arange(300)]).astype(np.float32)
    x[0, [250, 9, 100]] = np.nan
    keys = np.where(np.isnan(x), -np.inf, -x if largest else x)
    positions = net.op("TopK", net.feed(x), ints(count), largest=largest, outputs=2)[1]
    net.check(positions, expected=[np.argsort(keys, kind="stable")[:, :count]])


def test_long_rows_with_repeated_operands():
    net = Net()
    x, column = net.random(3, 1100), net.random(3, 1)
    below = net.op("Less", net.feed(x), net.feed(column))
    chosen = net.op("Where", below, net.feed(column), np.float32(7))
    whole_rows = net.op("Where", net.feed(column > 0), net.feed(x), net.feed(column))
    net.check(below, chosen, whole_rows)


def test_the_remainder_of_floats_is_exact():
    net = Net()
    x = net.random(4000) * np.float32(10) ** net.rng.integers(-3, 12, 4000).astype(np.float32)
    y = net.random(4000)
    x[:500] = y[:500] * np.arange(500, dtype=np.float32)
    [got] = net.run(net.op("Mod", net.feed(x), net.feed(y), fmod=1))
    assert got.tobytes() == np.fmod(x, y).tobytes()


@pytest.mark.parametrize("length", [16, 20, 21])
def test_a_negative_real_bin_has_the_phase_that_pytorch_gives(length):
    """Its exporter writes atan2 so that an imaginary part of 0 gives -π. Training saw π."""
    net = Net()
    x = net.random(1, 400, 1)
    [bins] = net.run(net.op("STFT", net.feed(x), np.int64(5), None, np.int64(length)))
    real, imaginary = bins[0, :, [0, -1] if length % 2 == 0 else [0]].T
    assert (real < 0).any()
    assert ((imaginary > 0) == (real < 0)).all()
    assert np.abs(imaginary).max() < 1e-37


def test_the_operator_benchmark_runs():
    script = Path(__file__).parents[2] / "bench/operators.py"
    command = [sys.executable, script, "^(Sin|ReduceMin) ", "--seconds", "0"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    ratios = [float(line.split()[0]) for line in lines[1:]]
    assert len(ratios) == 4
    assert ratios == sorted(ratios, reverse=True)
