"""Replays the inputs that the fuzzers start from, and those on which they once found a fault."""

import subprocess

import pytest

from conftest import ROOT

FUZZ = ROOT / "tests" / "fuzz"


@pytest.mark.parametrize(
    "target", sorted(p.name.removesuffix("_target.cpp") for p in FUZZ.glob("*_target.cpp"))
)
def test_corpus(target, build_folder):
    if target == "wire" and not (build_folder / "src" / "tools" / "serve").exists():
        pytest.skip("rondel was built without serving")
    files = sorted((FUZZ / "corpus" / target).iterdir())
    done = subprocess.run(
        [build_folder / "tests" / "fuzz" / f"fuzz_{target}", *files],
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    assert done.returncode == 0, done.stdout[-200:] + done.stderr
    assert len(done.stdout.splitlines()) == len(files) > 0
