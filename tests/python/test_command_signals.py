"""`rondel run` on audio and tables, whole and with --stream."""

import subprocess
import wave

import numpy as np
import onnx.parser
import pytest

import rondel

TABLE = np.array([[0.5, -1.25], [2, 3e-3], [-0.75, 1234.5]])
CLEAN = "0.5,-1.25\n2,3e-3\n-0.75,1234.5\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAMPLES = (np.arange(10, dtype=np.int16) + 1) * 1024
# It gives its frame back, and counts the frames.
FRAMED = """g (float[?, ?] x, float[1] count) => (float[?, ?] y, float[1] next_count, float[1] n) {
    y = Identity(x)
    one = Constant<value = float {1}>()
    next_count = Add(count, one)
    n = Identity(next_count)
}"""


def identity(declared):
    return f"g ({declared} x) => ({declared} y) {{ y = Identity(x) }}"


@pytest.fixture
def run(tmp_path):
    """Returns the outputs, or the message."""

    def call(model, arguments, files=()):
        if isinstance(model, str):
            parsed = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + model)
            onnx.save(parsed, model := tmp_path / "model.onnx")
        for name, content in dict(files).items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        output = [] if "--output" in arguments else ["--output", "out.npz"]
        command = ["rondel", "run", model, *arguments.split(), *output]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode in (0, 1, 2)
        return (
            dict(np.load(tmp_path / "out.npz")) if output and not done.returncode else done.stderr
        )

    return call


def write_wav(path, samples):
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.size // len(samples), 2, 8000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace(",", ";"),
        EUROPEAN,
        EUROPEAN.replace(";", "\t"),
        EUROPEAN.replace(";", "  "),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "|"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "left,right\n" + CLEAN,
        "ch 1,ch 2\n" + CLEAN,
        'Run 3; "fast", 16 kHz\n"two\nlines",\n\nleft,right\n' + CLEAN,
        "\n\n" + CLEAN.replace("\n", "\n,\n\n  \n"),
        "\ufeffsep=;\r\nMessung 1, Kanal 2;\r\n;\r\nlinks;rechts\r\n"
        + EUROPEAN.replace("\n", ";\r\n"),
        "# from numpy\n" + CLEAN + "# the end, 2 columns\n",
        '"0,5","-1,25"\n"2","3e-3"\n"-0,75","1234,5"\n',
        ",left,right\n0,0.5,-1.25\n1,2,3e-3\n2,-0.75,1234.5\n",
        ",+.5,\u22121.25\n,2.,3E-03\n,-0.75,1234.5\u00a0\n",
    ],
)
def test_a_table_gives_the_same_numbers_however_it_was_saved(run, text):
    got = run(identity("double[?, 2]"), "--input x=a.CSV", {"a.CSV": text})
    np.testing.assert_array_equal(got["y"], TABLE)


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("0,5\n1,05\n", "", [[0.5], [1.05]]),
        ("0,5\n1,25\n2\n", "--decimal ,", [[0.5], [1.25], [2]]),
        ("0,5\n1,25\n", "--decimal .", [[0, 5], [1, 25]]),
        ("a,b\n0,5\n1,25\n", "", [[0, 5], [1, 25]]),
        ("2024\n0.5,1\n", "--skip-lines 1", [[0.5, 1]]),
        ("0,1\n0.5,1\n", "--skip-lines 0", [[0, 1], [0.5, 1]]),
        ("1,234;2,500\n", "", [[1.234, 2.5]]),
    ],
)
def test_a_doubt_is_settled_by_the_file_or_a_flag(run, text, flags, expected):
    got = run(identity("double[]"), f"--input x=a.csv {flags}", {"a.csv": text})
    assert got["y"].tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected rows of numbers, got none"),
        ("a,b\n", 'line 1, column 1: expected a number, got "a"'),
        ("0,5\n1,25\n", "line 1: 0,5 could be two numbers or one with a decimal comma"),
        ('"1,234",2\n', "line 1: the comma could be a decimal mark or part thousands"),
        ("1.234,5;2\n", 'expected a number, got "1.234,5"'),
        ("1.5;2\n1,5;2\n", "line 2, column 1: expected a decimal point, as on line 1"),
        ("0,1\n0.5,1\n", "line 1 could be values or the numbers of the columns"),
        ("1.5,x\n1.5,2\n", 'line 1, column 2: expected a number, got "x"'),
        ("level\n#DIV/0!\n1.5\n", 'line 2, column 1: expected a number, got "#DIV/0!"'),
        ("level\nabout 0.5\n1.5\n", 'line 2, column 1: expected a number, got "about 0.5"'),
        ('level\n0.5\n""\n1.5\n', "line 3, column 1: expected a number"),
        ("NA\n1.5\n", 'line 1, column 1: expected a number, got "NA"'),
        ("1.5,2\n\nTotal,2\n", 'line 3, column 1: expected a number, got "Total"'),
        ("1.5,2,3\n1.5,,3\n", "line 2 has no value in column 2, but line 1 has"),
        ("1.5,2\n1.5,2,3\n", "line 1 has no value in column 3, but line 2 has"),
        ('"title\n1.5,2\n', "line 1: a quote is never closed"),
        (CLEAN.encode("utf-16"), "UTF-16"),
    ],
)
def test_a_bad_or_doubtful_table_is_named_with_its_fault(run, text, message):
    assert message in run(identity("double[]"), "--input x=a.csv", {"a.csv": text})


@pytest.mark.parametrize(
    ("declared", "flags", "expected"),
    [
        ("float[T, batch, 2]", "", TABLE[:, None]),
        ("float[batch, 2, T]", "", TABLE.T[None]),
        ("float[1, 3, 2]", "", TABLE[None]),
        ("float[?, ?, 2]", "--time-axis 1", TABLE[None]),
        ("float[?, ?, 2]", "", "time could be axis 0 or 1: give --time-axis"),
        ("float[T, 3]", "", "got 3 rows of 2 columns or channels"),
        ("int64[T, 2]", "", "got 0.5 in row 1"),
    ],
)
def test_a_signal_takes_the_declared_shape(run, declared, flags, expected):
    got = run(identity(declared), f"--input x=a.csv {flags}", {"a.csv": CLEAN})
    if isinstance(expected, str):
        assert expected in got
    else:
        np.testing.assert_array_equal(got["y"], expected.astype(np.float32), strict=True)


def test_audio_is_read_at_full_scale_one(run, tmp_path, root):
    stereo = np.stack([SAMPLES, -SAMPLES], 1)
    write_wav(tmp_path / "a.wav", stereo)
    flac = (root / "tests" / "golden" / "ramp.flac").read_bytes()  # The same samples.
    model = identity("float[1, 2, T]")
    for name in ("a.wav", "a.flac"):
        got = run(model, f"--input x={name}", {"a.flac": flac})
        np.testing.assert_array_equal(got["y"][0], stereo.T / 32768)
    assert "expected WAV or FLAC" in run(model, "--input x=b.wav", {"b.wav": "text"})
    assert 'file "b.flac": expected' in run(model, "--input x=b.flac", {"b.flac": flac[:-9]})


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
    got = run(FRAMED, f"--stream --input x=a.wav {flags}")
    assert (got["y"][:, 0] * 32).tolist() == frames
    assert got["n"].ravel().tolist() == list(range(1, len(frames) + 1))


def test_a_long_stream_shows_progress_and_writes_a_table(run, tmp_path):
    write_wav(tmp_path / "a.wav", np.resize(SAMPLES, 10000))
    model = FRAMED.replace(" y", ' "=y,"')
    assert "5000 of 5000 frames" in run(model, "--stream --input x=a.wav --frame 2 --output o.csv")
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
    assert "cannot overlap" in run(morse_model, "--stream --input signal=a.csv --context 2")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--input x=a.wav --frame 2", "requires --stream"),
        ("--stream --input x=a.wav --frame 0", "--frame"),
        ("--stream --input x=a.wav", "give --frame"),
        ("--stream --input x=3", "expected an input that is a signal"),
        ("--stream --input x=a.wav --frame 2 --state count", "expected INPUT=OUTPUT"),
        ("--stream --input x=a.wav --frame 2 --output absent/o.csv", "absent/o.csv"),
        ("--input x=a.csv --input count=0 --output a.csv", "would overwrite"),
        ("--input x=a.csv --input count=0 --output o.csv", "make no table"),
    ],
)
def test_misuse_is_named(run, tmp_path, flags, message):
    write_wav(tmp_path / "a.wav", SAMPLES)
    assert message in run(FRAMED, flags, {"a.csv": CLEAN})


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
