"""The public models in ../shared/models, against outputs stored from ONNX Runtime."""

import json
import re
import subprocess

import numpy as np
import pytest

import rondel

STREAMING = ["bsrnn", "dtln_1", "fastenhancer_b", "gtcrn", "silero_vad"]
MODELS = [*STREAMING, "aecmos", "beatnet", "dfn3_erb_dec", "nnsplit_en", "openutau_g2p"]
MODELS += ["ppocr_en_rec", "rawi_int8", "turbofan_rul"]


def assert_close(got, expected, folder):
    tolerance = json.loads((folder / "model.json").read_text()).get("tolerance", 1e-4)
    assert sorted(got) == sorted(expected)
    for name, want in expected.items():
        assert (got[name].dtype, got[name].shape) == (want.dtype, want.shape)
        assert np.abs(got[name] - want).max() <= tolerance * np.abs(want).max(), name


def run_by_name(folder, **options):
    session = rondel.Session(folder / "model.onnx", **options)
    outputs = session.run(None, dict(np.load(folder / "inputs.npz")))
    return {info.name: value for info, value in zip(session.get_outputs(), outputs, strict=True)}


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("name", MODELS)
def test_python_gives_the_expected_outputs(shared_models, name):
    folder = shared_models / name
    assert_close(run_by_name(folder), np.load(folder / "expected.npz"), folder)


@pytest.mark.parametrize("name", MODELS)
def test_every_strategy_gives_the_same_bits(shared_models, name):
    reference = run_by_name(shared_models / name, strategy="serial")
    for strategy, threads in [("auto", 1), ("wavefront", 3), ("sharded", 2), ("sharded", 5)]:
        got = run_by_name(shared_models / name, strategy=strategy, threads=threads)
        np.testing.assert_equal(got, reference)


@pytest.mark.parametrize("name", MODELS)
def test_the_command_gives_the_expected_outputs(shared_models, name, tmp_path):
    folder, result = shared_models / name, tmp_path / "out.npz"
    files = ["--inputs", folder / "inputs.npz", "--output", result]
    subprocess.run(["rondel", "run", folder / "model.onnx", *files], check=True)
    assert_close(np.load(result), np.load(folder / "expected.npz"), folder)


@pytest.mark.parametrize("strategy", ["auto", "wavefront"])
@pytest.mark.parametrize("name", STREAMING)
def test_a_stream_reproduces_the_stored_calls(shared_models, name, strategy):
    folder = shared_models / name
    stored = np.load(folder / "stream.npz")
    feeds = {key[3:]: value for key, value in stored.items() if key.startswith("in:")}
    expected = {key[4:]: value for key, value in stored.items() if key.startswith("out:")}
    session = rondel.Session(folder / "model.onnx", threads=3, strategy=strategy)
    stream = session.stream(states=json.loads((folder / "model.json").read_text())["states"])

    at_once = stream.push_many(feeds)
    assert_close(at_once, expected, folder)
    stream.reset()
    frames = zip(*feeds.values(), strict=True)
    singly = [stream.push(dict(zip(feeds, frame, strict=True))) for frame in frames]
    np.testing.assert_equal({key: np.stack([s[key] for s in singly]) for key in expected}, at_once)


def test_the_example_finds_the_speech(shared_models, build_folder):
    files = [shared_models / "silero_vad" / "model.onnx", shared_models / "speech.wav"]
    printed = subprocess.check_output(
        [build_folder / "examples" / "find_speech", *files], text=True
    )
    spans = [(float(a), float(b)) for a, b in re.findall(r"from (\S+) s to (\S+) s", printed)]

    def speaking(second):
        return any(start <= second < end for start, end in spans)

    # "And so, my fellow Americans" ... "ask not" ... "what your country can do for you".
    assert [speaking(second) for second in (1.0, 3.5, 6.5)] == [True] * 3
    assert [speaking(second) for second in (0.1, 2.8, 4.9)] == [False] * 3
