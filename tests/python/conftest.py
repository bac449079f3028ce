import os
import re
from pathlib import Path

import pytest

# ONNX Runtime's telemetry would contact another host, from a thread that reads the environment
# while tests change it, which can crash the process.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import rondel
from command_runs import Runner
from onnx_models import SANITIZED

ROOT = Path(__file__).resolve().parents[2]
SHARED_MODELS = ROOT.parent / "shared" / "models"


def pytest_addoption(parser):
    parser.addoption("--expected-skips", metavar="REGEX", help="any other skip is a failure")
    parser.addoption("--quick", action="store_true", help="few seeds, and no heavy tests")


def fail_if_unexpected(report, config):
    expected = config.getoption("expected_skips")
    if expected is not None and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if not re.search(expected, reason):
            report.outcome, report.longrepr = "failed", f"this skip was not expected: {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return fail_if_unexpected((yield), collector.config)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return fail_if_unexpected((yield), item.config)


def pytest_collection_modifyitems(config, items):
    """Under a sanitizer, a sample of each test's seeds finds the same faults of memory."""

    def is_left_out(item):
        seed = item.callspec.params.get("seed", 0) if hasattr(item, "callspec") else 0
        is_heavy = item.get_closest_marker("heavy") is not None
        if config.getoption("quick"):
            return seed >= 4 or is_heavy
        return SANITIZED and (seed >= 12 or is_heavy)

    config.hook.pytest_deselected(items=[item for item in items if is_left_out(item)])
    items[:] = [item for item in items if not is_left_out(item)]


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def morse_model():
    return ROOT / "examples" / "demo" / "morse.onnx"


@pytest.fixture
def run(tmp_path):
    return Runner(tmp_path)


@pytest.fixture
def shared_models():
    if not SHARED_MODELS.is_dir():
        pytest.skip("../shared/models does not exist")
    return SHARED_MODELS


@pytest.fixture
def build_folder():
    if "RONDEL_BUILD" not in os.environ:
        pytest.skip("RONDEL_BUILD does not name a build folder")
    return Path(os.environ["RONDEL_BUILD"]).resolve()


@pytest.fixture(params=["avx512", "avx2"] + ([] if SANITIZED else ["portable"]))
def each_instruction_set(request, monkeypatch, morse_model):
    monkeypatch.setenv("RONDEL_ISA", request.param)
    if rondel.Session(morse_model).instruction_set != request.param:
        pytest.skip(f"this processor lacks {request.param}")
