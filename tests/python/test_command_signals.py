"""`rondel run --stream`."""

import wave

import numpy as np
import pytest

import rondel

SAMPLES = (np.arange(10, dtype=np.int16) + 1) * 1024
# It gives its frame back, and counts the frames.
FRAMED = """g (float[?, ?] x, float[1] count) => (float[?, ?] y, float[1] next_count, float[1] n) {
    y = Identity(x)
    one = Constant<value = float {1}>()
    next_count = Add(count, one)
    n = Identity(next_count)
}"""


def write_wav(path, samples):
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.size // len(samples), 2, 8000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())


@pytest.mark.parametrize(
    ("flags", "frames"),
    [
        ("--frame 5", [[1, 2, 3, 4, 5], [6, 7, 8, 9, 10]]),
        ("--hop 4 --context 1", [[0, 1, 2, 3, 4], [4, 5, 6, 7, 8], [8, 9, 10, 0, 0]]),
        ("--frame 6 --hop 3", [[1, 2, 3, 4, 5, 6], [4, 5, 6, 7, 8, 9], [7, 8, 9, 10, 0, 0]]),
        ("--frame 1 --hop 4 --state count=next_count", [[1], [5], [9]]),
    ],
)
def test_a_signal_is_cut_into_frames(run, tmp_path, flags, frames):
    write_wav(tmp_path / "a.wav", SAMPLES)
    got = run(FRAMED, f"--stream --input x=a.wav --rate 8000 {flags}")
    assert (got["y"][:, 0] * 32).tolist() == frames
    assert got["n"].ravel().tolist() == list(range(1, len(frames) + 1))


def test_a_long_stream_shows_progress_and_writes_a_table(run, tmp_path):
    write_wav(tmp_path / "a.wav", np.resize(SAMPLES, 10000))
    model = FRAMED.replace(" y", ' "=y,"')
    flags = "--stream --input x=a.wav --rate 8000 --frame 2 --output o.csv"
    assert "5000 of 5000 frames" in run(model, flags)
    lines = (tmp_path / "o.csv").read_text().splitlines()
    assert lines[:2] == ['seconds,"\'=y,[0]","\'=y,[1]",n', "0,0.03125,0.0625,1"]
    assert lines[5000:] == ["1.24975,0.28125,0.3125,5000"]


def test_a_whole_sequence_model_streams_in_chunks(run, morse_model):
    signal = np.random.default_rng(0).random((50, 1, 1), np.float32)
    files = {"a.csv": "\n".join(map(str, signal.ravel()))}
    expected = rondel.Session(morse_model).run(None, {"signal": signal})[0]
    for flags in ("", "--stream", "--stream --frame 7", "--stream --state none --time-axis 0"):
        got = run(morse_model, f"--input signal=a.csv {flags}", files)
        np.testing.assert_allclose(got["probabilities"], expected, atol=1e-5)
    dated = "time,level\n" + "".join(f"{i / 4},{v}\n" for i, v in enumerate(signal.ravel()))
    for flags in ("", "--stream --frame 7"):
        run(morse_model, f"--input signal=a.csv {flags} --output o.csv", {"a.csv": dated})
        table = np.loadtxt(run.lines("o.csv")[1:], delimiter=",")
        np.testing.assert_allclose(table, np.c_[np.arange(50) / 4, expected[:, 0]], atol=1e-5)
    assert "cannot overlap" in run(morse_model, "--stream --input signal=a.csv --context 2")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--input x=a.csv --state none", "requires --stream"),
        ("--stream --input x=a.wav --rate 8000 --frame 0", "--frame"),
        ("--stream --input x=a.wav --rate 8000", "give --frame"),
        ("--stream --input x=3", "expected an input that is a signal"),
        ("--stream --input x=a.wav --rate 8000 --frame 2 --state count", "expected INPUT=OUTPUT"),
        ("--stream --input x=a.wav --rate 8000 --frame 2 --output absent/o.csv", "absent/o.csv"),
        ("--input x=a.csv --input count=0 --output a.csv", "would overwrite"),
        ("--input x=a.csv --input count=0 --time-axis 0 --output o.csv", "make no table"),
    ],
)
def test_misuse_is_named(run, tmp_path, flags, message):
    write_wav(tmp_path / "a.wav", SAMPLES)
    assert message in run(FRAMED, flags, {"a.csv": "0.5\n2\n"})


def test_silero_finds_speech_in_one_line(run, shared_models, tmp_path):
    folder = shared_models / "silero_vad"
    stored = np.load(folder / "stream.npz")
    flags = f"--stream --input input={shared_models}/speech.wav --frame 512 --context 64"
    run(folder / "model.onnx", flags + " --output speech.csv")
    table = np.loadtxt(tmp_path / "speech.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(table[:, 0], np.arange(250) * 0.032)
    np.testing.assert_allclose(table[:100, 1], stored["out:output"].ravel(), atol=1e-4)
    np.savez(tmp_path / "in.npz", input=stored["in:input"], sr=stored["in:sr"])
    got = run(folder / "model.onnx", "--stream --inputs in.npz")
    np.testing.assert_allclose(got["output"], stored["out:output"], atol=1e-4)
