"""`rondel run --output` writes the format that the name says."""

import json

import numpy as np
import pytest
import soundfile

from command_runs import identity

TWO = "g (float[T] x) => (float[T] y, int64[1] n) { y = Identity(x) n = Shape(x) }"
VALUES = {"a.csv": "0.1\n-2.5\n"}
# A frame has 4 old samples and 4 new ones, and it doubles the new ones.
DENOISER = """g (float[1, 8] x, float[1] h) => (float[1, 4] y, float[1] level, float[1] next_h)
    <int64[1] first = {4}, int64[1] end = {8}, int64[1] axes = {1}> {
    new = Slice(x, first, end, axes)
    y = Add(new, new)
    level = Neg(h)
    next_h = Identity(h)
}"""


def test_json_has_each_output_by_name(run):
    run(TWO, "--input x=a.csv --output o.JSON", VALUES)
    assert json.loads(run.lines("o.JSON")[0]) == {"y": [0.1, -2.5], "n": [2]}
    assert "which JSON cannot" in run(TWO, "--input x=inf --output o.JSON")
    assert len(run.lines("o.JSON")) == 1


def test_npy_holds_one_output(run, tmp_path):
    assert "name one with --select" in run(TWO, "--input x=a.csv --output o.npy", VALUES)
    assert 'expected one of "y", "n", got "z"' in run(TWO, "--input x=a.csv --select z")
    run(TWO, "--input x=a.csv --select y --output o.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "o.npy"), np.float32([0.1, -2.5]), strict=True)


@pytest.mark.parametrize("name", ["o.xyz", "o", "o.mp3", "o.npz.bak"])
def test_any_other_name_is_refused_with_the_list(run, tmp_path, name):
    said = run(TWO, f"--input x=a.csv --output {name}", VALUES)
    assert ".npz, .npy, .csv, .json, .wav, .flac" in said
    assert not (tmp_path / name).exists()


@pytest.mark.parametrize("suffix", ["wav", "flac"])
@pytest.mark.parametrize("declared", ["float[1, 2, T]", "float[T, 2]", "int16[batch, T, 2]"])
def test_a_recording_comes_back_as_it_was(run, tmp_path, declared, suffix):
    samples = np.random.default_rng(0).integers(-32768, 32768, (100, 2), np.int16)
    samples[0] = -32768, 32767
    soundfile.write(tmp_path / "a.wav", samples, 8000)
    run(identity(declared), f"--input x=a.wav --rate 8000 --output o.{suffix}")
    got, rate = soundfile.read(tmp_path / f"o.{suffix}")
    assert (rate, soundfile.info(tmp_path / f"o.{suffix}").format) == (8000, suffix.upper())
    np.testing.assert_array_equal(got, samples / 32768)


def test_a_denoiser_goes_from_recording_to_recording_and_nothing_is_clipped(run, tmp_path):
    samples = np.arange(-5, 5) / 8
    soundfile.write(tmp_path / "a.wav", samples, 8000, "FLOAT")
    flags = "--stream --input x=a.wav --state h=next_h --rate"
    run(DENOISER, f"{flags} 8000 --context 4 --output o.wav")
    np.testing.assert_array_equal(soundfile.read(tmp_path / "o.wav")[0], 2 * samples)
    run(DENOISER, f"{flags} 16000 --context 4 --output o.wav")
    assert (
        soundfile.info(tmp_path / "o.wav").samplerate,
        soundfile.info(tmp_path / "o.wav").frames,
    ) == (16000, 20)
    assert "FLAC would clip" in run(DENOISER, f"{flags} 8000 --context 4 --output o.flac")
    assert "give --hop 4" in run(DENOISER, f"{flags} 8000 --output p.wav")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.wav", "model.onnx", "o.wav"]


def test_a_recording_needs_a_rate_and_samples(run, tmp_path):
    assert "give --rate" in run(TWO, "--input x=a.csv --output o.wav", VALUES)
    run(TWO, "--input x=a.csv --output o.wav", metadata={"sample_rate": "22050"})
    got, rate = soundfile.read(tmp_path / "o.wav", dtype="float32")
    assert (got.tolist(), rate) == (np.float32([0.1, -2.5]).tolist(), 22050)
    said = run(TWO, "--input x=o.wav --rate 22050 --select n --output p.wav")
    assert "no output has the shape of samples" in said


def test_a_table_drops_no_output_that_was_not_left_out_by_name(run):
    model = """g (float[T, 1, 1] x) => (float[T, 1, 1, 1] y, float[1, 1, 1] last)
        <float[1, 1, 1] one = {1}> {
        y, last = RNN<hidden_size = 1, activations = ["Relu"]>(x, one, one)
    }"""
    for stream in ("", "--stream"):
        flags = f"--input x=a.csv {stream} --output o.csv"
        assert "--select" in run(model, flags, {"a.csv": "time,v\n10,1\n20,2\n"})
        run(model, flags + " --select y")
        assert run.lines("o.csv") == ["time,y", "10,1", "20,3"]
