"""The command around the suite. scripts/test runs the suite itself, in each build."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest


def stress(*arguments, **options):
    command = ["rondel", "stress", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def reports(folder):
    return ["--json", folder / "out.json", "--junit", folder / "out.xml"]


def read_reports(folder):
    results = json.loads((folder / "out.json").read_text())
    return results, ElementTree.parse(folder / "out.xml").getroot()


def start(*arguments):
    """The command once it has shown progress, and the process that runs its cases."""
    command = ["rondel", "stress", "--seconds", "100", *map(str, arguments)]
    parent = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert re.match(r"seed \d+: \d+ of 100 s, \d+ cases", parent.stderr.readline())
    return parent, int(Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text())


def test_each_scenario_gets_a_case_and_the_reports_agree(morse_model, tmp_path):
    done = stress("--seconds", 0, "--seed", 7, "--model", morse_model, *reports(tmp_path))
    assert done.returncode == 0, done.stderr
    results, suite = read_reports(tmp_path)
    assert (results["seed"], results["fault"], suite.get("failures")) == (7, None, "0")
    assert [row["name"] for row in results["scenarios"]] == [c.get("name") for c in suite[1:]]
    for row in results["scenarios"]:
        if row["name"] == "gpu" and row["result"] == "skipped":
            continue
        assert (row["result"], row["cases"], row["checks"] > 0) == ("passed", 1, True)
        assert re.search(rf"^{row['name']} +1 +{row['checks']} +{row['tasks']} ", done.stdout, re.M)


def test_a_seed_and_a_number_fix_a_case(tmp_path):
    def tasks(seed, case):
        stress(
            "--seconds", 0, "--seed", seed, "--scenario", "nets", "--case", case, *reports(tmp_path)
        )
        return read_reports(tmp_path)[0]["scenarios"][0]["tasks"]

    assert tasks(1, 5) == tasks(1, 5)
    assert len({tasks(1, 5), tasks(2, 5), tasks(1, 6)}) == 3


def test_a_crash_is_reported_with_a_command_that_runs(morse_model, tmp_path):
    model = shutil.copy(morse_model, tmp_path / "it's <a> $(model).onnx")
    parent, child = start("--scenario", "model", "--model", model, *reports(tmp_path))
    os.kill(child, signal.SIGKILL)
    printed, errors = parent.communicate(timeout=60)
    assert (parent.returncode, "failed" in printed, "SIGKILL" in errors) == (1, True, True)
    results, suite = read_reports(tmp_path)
    replay = errors.split("To replay it: ")[1].strip()
    assert replay == results["fault"]["replay"] == suite.find(".//failure").get("message")
    assert f"--model={model}" in shlex.split(replay)
    assert stress(*shlex.split(replay)[2:], "--seconds", 0).returncode == 0


@pytest.mark.heavy
def test_the_watchdog_reports_a_run_that_makes_no_progress(morse_model, tmp_path):
    np.savez(tmp_path / "long.npz", signal=np.zeros((10_000, 16, 1), np.float32))
    given = ["--model", morse_model, "--inputs", tmp_path / "long.npz"]
    done = stress("--scenario", "model", "--hang-seconds", 0.1, *given)
    assert done.returncode == 1
    assert "in case 0 of model: a hang: no task started in 0.1 s" in done.stderr
    assert "the pool: " in done.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_it_leaves_no_process(stop):
    parent, child = start("--scenario", "nets")
    parent.send_signal(stop)
    printed, _ = parent.communicate(timeout=60)  # The child holds the pipes too.
    if stop != signal.SIGKILL:
        assert (parent.returncode, "interrupted" in printed) == (1, True)
        assert not Path(f"/proc/{child}").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("--scenario none", 2, "none not in"),
        ("--seconds nan", 2, "expected 0 to"),
        ("--seed -1", 2, "--seed"),
        ("--case 3", 2, "requires --scenario"),
        ("--scenario model", 1, "needs --model"),
        ("--model absent.onnx", 1, "expected a readable ONNX file"),
        ("--json absent/out.json", 1, "cannot write"),
    ],
)
def test_bad_usage_is_refused_before_the_run(arguments, status, cause, tmp_path):
    done = stress(*arguments.split(), cwd=tmp_path)
    assert (done.returncode, done.stdout, cause in done.stderr) == (status, "", True)
