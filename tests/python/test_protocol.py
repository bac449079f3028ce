"""Spin searches the models in tests/protocol exhaustively, and finds the bugs planted in them."""

import re
import shutil
import subprocess

import pytest

from onnx_models import SANITIZED

TWO_CHAINS = "CHAINS=2 BLOCKS=3 SEATS=2"
LARGE = pytest.mark.slow


def search(root, folder, model, sizes):
    if SANITIZED or shutil.which("spin") is None:
        pytest.skip("spin is not installed, or this is a sanitized run")
    source = root / "tests" / "protocol" / f"{model}.pml"
    subprocess.run(
        ["spin", "-a", *(f"-D{s}" for s in sizes.split()), source], cwd=folder, check=True
    )
    subprocess.run(["cc", "-Og", "-w", "-DSAFETY", "-DCOLLAPSE", "pan.c"], cwd=folder, check=True)
    return subprocess.run(["./a.out", "-n"], cwd=folder, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("model", "sizes"),
    [
        ("wavefront", "CHAINS=2 BLOCKS=4 SEATS=2 WINDOW=2"),
        ("wavefront", f"{TWO_CHAINS} WINDOW=1 ASYNC"),
        ("pool", "OWNERS=1 WORKERS=2 SEATS=3 JOBS=2"),
        ("pool", "OWNERS=2 WORKERS=1 SEATS=2 JOBS=2"),
        pytest.param("wavefront", "CHAINS=3 BLOCKS=3 SEATS=2 WINDOW=1", marks=LARGE),
        pytest.param("wavefront", "CHAINS=2 BLOCKS=3 SEATS=3 WINDOW=1", marks=LARGE),
        pytest.param("wavefront", f"{TWO_CHAINS} WINDOW=2 ASYNC", marks=LARGE),
        pytest.param("pool", "OWNERS=2 WORKERS=2 SEATS=2 JOBS=2", marks=LARGE),
    ],
)
def test_no_interleaving_breaks_the_protocol(root, tmp_path, model, sizes):
    report = search(root, tmp_path, model, sizes)
    assert "errors: 0" in report
    assert not re.search("too small|not completed|out of memory", report)
    print(re.search(r"\S+ states, stored", report)[0])


@pytest.mark.parametrize(
    ("model", "sizes", "broken"),
    [
        ("wavefront", f"{TWO_CHAINS} WINDOW=1 PLANT_WIDE_WINDOW", "done"),
        (
            "wavefront",
            "CHAINS=2 BLOCKS=4 SEATS=2 WINDOW=2 PLANT_NO_SPARE_SLOT",
            r"counter\[to\]==0",
        ),
        ("wavefront", f"{TWO_CHAINS} WINDOW=1 PLANT_FIRST_COUNT", "over"),
        ("wavefront", f"{TWO_CHAINS} WINDOW=1 PLANT_WAKE_WITHOUT_LOCK", "caller.waiting"),
        ("pool", "OWNERS=1 WORKERS=1 SEATS=2 JOBS=1 PLANT_NO_WAIT_FOR_HELPERS", "taken"),
    ],
)
def test_a_planted_bug_is_found(root, tmp_path, model, sizes, broken):
    assert re.search(f"assertion violated.*{broken}", search(root, tmp_path, model, sizes))
