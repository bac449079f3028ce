import re
import subprocess
import sys

import pytest


@pytest.fixture
def demo(root):
    def call(*arguments):
        command = [sys.executable, root / "examples" / "demo" / "demo.py", *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    return call


@pytest.mark.heavy
def test_it_reads_the_message(demo, morse_model):
    printed = demo().stdout
    sent, read = (re.search(rf"^{word} +(.+)$", printed, re.M)[1] for word in ("sent", "read"))
    assert read == sent
    assert "an input step" in printed
    assert "gain from overlapping timesteps" in printed
    assert morse_model.stat().st_size < 1_000_000


def test_it_generates_input_for_another_model(demo, morse_model):
    printed = demo(morse_model, "--steps", "30").stdout
    assert "'probabilities' float32 [30, 1, 38]" in printed
    assert "an input step" in printed


def test_it_explains_a_bad_model(demo):
    done = demo("absent.onnx")
    assert done.returncode == 1
    assert "expected a readable ONNX file" in done.stderr
