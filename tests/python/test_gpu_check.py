"""scripts/gpu-check, from a bundle that was carried to another checkout with no network."""

import re
import shutil
import subprocess

import numpy as np
import pytest

from test_cuda import SIGNAL, has_driver, run

pytestmark = pytest.mark.heavy


class Checkout:
    def __init__(self, folder):
        self.folder = folder
        self.bundle = folder / "build" / "gpu-check"
        isolated = ["unshare", "--map-root-user", "--net"]
        self.prefix = isolated if run(*isolated, "true").returncode == 0 else []

    def check(self, *options):
        done = run(*self.prefix, self.folder / "scripts" / "gpu-check", *options)
        assert "making the bundle" not in done.stdout
        return done

    def outcomes(self):
        rows = (self.bundle / "results" / "steps.tsv").read_text().splitlines()
        return dict(row.split("\t")[:2] for row in rows)

    def edit(self, file, old, new):
        text = (self.folder / file).read_text()
        assert old in text
        (self.folder / file).write_text(text.replace(old, new))


@pytest.fixture
def checkout(root, build_folder, morse_model, tmp_path):
    for name, model in [("bad", b"not a model"), ("good", morse_model.read_bytes())]:
        (tmp_path / name).mkdir()
        (tmp_path / name / "model.onnx").write_bytes(model)
        np.savez(tmp_path / name / "inputs.npz", **SIGNAL)
    where = ["--from", build_folder, "--models", tmp_path, "--bundle", tmp_path / "first"]
    run(root / "scripts" / "gpu-check", "--prepare", *where, check=True)
    carried = Checkout(tmp_path / "carried here")
    for folder in ["bench/gpu", "cuda", "include", "scripts", "src", "tests/cuda"]:
        shutil.copytree(root / folder, carried.folder / folder)
    shutil.move(tmp_path / "first", carried.bundle)
    return carried


def test_it_runs_to_its_end_past_a_failure(checkout):
    linked = subprocess.check_output(["ldd", checkout.bundle / "rondel_gpu_check"], text=True)
    assert f"{checkout.bundle}/libprotobuf" in linked
    done = checkout.check("--simulate", "--nets", "2")
    assert (done.returncode, re.findall("== FAILED: (.*)", done.stdout)) == (1, ["model bad"])
    passed = {name for name, outcome in checkout.outcomes().items() if outcome == "passed"}
    assert passed >= {"model good", "concurrent callers", "streams", "stress", "resident kernel"}
    assert len(re.findall(r"^(stack|cell)/\S+( +\d+\.\d){3}", done.stdout, re.M)) == 8
    assert "stack: rondel" not in done.stdout  # There is no verdict without cuDNN's times.
    assert checkout.check("--nets", "many").returncode == 2

    if not has_driver():
        done = checkout.check("--only", "^(kernels|stress|resident kernel)$")
        assert (done.returncode, done.stdout.count("== FAILED")) == (1, 3)
        assert "cannot use GPU 0" in done.stdout


def test_steps_that_hang_share_one_deadline_and_keep_their_results(checkout):
    for program in ["rondel_gpu_check", "resident_bench"]:
        (checkout.bundle / program).write_text(
            '#!/bin/sh\n[ "$2" = shapes ] && exit\nprintf "shape\\tcpu 1\\t1.5\\n"\nsleep 600\n'
        )
    assert checkout.check("--simulate", "--seconds", "2").returncode == 1
    outcomes = checkout.outcomes()
    assert outcomes["kernels"].startswith("stopped after")
    assert outcomes["model good"] == "not run by the deadline"
    assert (checkout.bundle / "results" / "times.tsv").read_text().startswith("shape\tcpu 1\t1.5")


@pytest.mark.parametrize(
    ("file", "old", "new", "step"),
    [
        ("bench/gpu/resident_kernel.h", "sigmoid(sum(3))", "sigmoid(sum(2))", "resident kernel"),
        pytest.param("cuda/arithmetic.h", "fabsf(x);", "x;", "kernels", marks=pytest.mark.slow),
    ],
)
def test_an_edit_is_built_and_checked(checkout, file, old, new, step):
    checkout.edit(file, old, new)
    done = checkout.check("--simulate", "--only", f"^{step}$")
    assert "== rebuilding" in done.stdout
    assert re.findall("== FAILED: (.*)", done.stdout) == [step], done.stdout
    assert "rebuilding" not in checkout.check("--simulate", "--only", "nothing").stdout


def test_the_table_takes_the_best_of_cudnn(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "scripts")
    from gpu_check.report import table

    times = {"resident": 10, "cudnn standard": 90, "cudnn persist_static graph": 15}
    times |= {"rondel": 30, "cpu 1": 80, "cpu 16": 20}
    rows = "".join(f"a\t{method}\t{time}\n" for method, time in times.items())
    text = "\n".join(table("stack\ta\tlstm\t2\t8\t5\t1\t8\t1\n", rows))
    assert re.search(r"15.0 +- +80.0 +20.0  cudnn persist_static graph, cpu 16", text)
    assert "1: 1.00  16: 4.00" in text
    assert re.search(r"rondel is 3.00x cudnn standard .* met", text)
    assert re.search(r"resident is 1.50x cudnn .* MISSED", text)
