"""How `rondel run` reads recordings, and which rate it gives them."""

import io
import struct

import numpy as np
import pytest
import soundfile

from command_runs import identity

MONO = identity("float[batch, samples]")
CODED = [("OGG", "VORBIS"), ("OGG", "OPUS"), ("MP3", None)]
PLAIN = [(name, None) for name in ["WAV", "WAVEX", "RF64", "W64", "AIFF", "AU", "NIST", "FLAC"]]


def tone(rate, seconds=1.0):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(round(rate * seconds)) / rate)


def recording(samples, rate, container="WAV", subtype=None, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=container, **options)
    return file.getvalue()


def assert_is_the_tone(got, rate, atol=2e-4):
    assert got["y"].shape == (1, rate)
    inner = slice(rate // 10, -rate // 10)  # A filter or a codec rings at the abrupt ends.
    np.testing.assert_allclose(got["y"][0, inner], tone(rate)[inner], atol=atol)


def rate_tester(*rates):
    """It returns the samples and the rate. Each further rate is tested inside a branch."""
    test = f"ok{len(rates)} = Equal(sr, sr)"
    for i, rate in reversed(list(enumerate(rates))):
        test = f"""rate{i} = Constant<value_int = {rate}>()
            copy{i} = Cast<to = 7>(sr)
            is{i} = Equal(rate{i}, copy{i})
            ok{i} = If(is{i}) <then_branch = t () => (bool yes{i}) {{ yes{i} = Identity(is{i}) }},
                               else_branch = e () => (bool ok{i + 1}) {{ {test} }}>"""
    return f"""g (float[batch, T] x, int64 sr) => (float[batch, T] y, int64 fed, bool ok0) {{
        y = Identity(x)
        fed = Identity(sr)
        {test}
    }}"""


def test_audio_is_read_at_full_scale_one(run, root):
    ramp = np.arange(1, 11) / 32
    flac = (root / "tests" / "golden" / "ramp.flac").read_bytes()
    got = run(identity("float[1, 2, T]"), "--input x=a.flac --rate 8000", {"a.flac": flac})
    np.testing.assert_array_equal(got["y"][0], [ramp, -ramp])
    files = {"a.wav": recording(np.int16(ramp * 32768), 8000)}
    got = run(identity("int16[1, T]"), "--input x=a.wav --rate 8000", files)
    np.testing.assert_array_equal(got["y"][0], ramp * 32768)
    assert "a recording (WAV, FLAC" in run(MONO, "--input x=b.wav", {"b.wav": "text"})
    assert "no samples" in run(MONO, "--input x=b.wav", {"b.wav": recording(ramp[:0], 8000)})


@pytest.mark.parametrize(("container", "subtype"), PLAIN + CODED)
def test_a_recording_is_resampled_whatever_its_format_unless_it_is_cut_off(run, container, subtype):
    file = recording(tone(48000), 48000, container, subtype)
    got = run(MONO, "--input x=a --rate 16000", {"a": file})
    assert_is_the_tone(got, 16000, 0.03 if (container, subtype) in CODED else 2e-4)
    for length in (len(file) * 2 // 3, len(file) - 40):
        said = run(MONO, "--input x=a --rate 16000", {"a": file[:length]})
        assert 'file "a": the recording is' in said
        assert "cut off" in said


def test_an_ogg_file_must_have_its_last_page_and_no_second_recording(run):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 48000)
    file = recording(noise, 16000, "OGG")
    flags = "--input x=a.ogg --rate 16000"
    assert "cut off" in run(MONO, flags, {"a.ogg": file[: file.rindex(b"OggS")]})
    assert "several in a chain" in run(
        MONO, flags, {"a.ogg": file + recording(noise, 16000, "OGG")}
    )


@pytest.mark.parametrize("mode", ["CONSTANT", "VARIABLE"])
def test_an_mp3_file_that_declares_no_length_is_read_to_its_end(run, mode):
    samples = np.r_[np.random.default_rng(0).uniform(-0.5, 0.5, 3000), tone(44100)]
    file = recording(samples, 44100, "MP3", bitrate_mode=mode, compression_level=0.5)
    frames = file[file.index(file[:2], 100) :]  # The first frame holds only the length.
    tagged = b"ID3\3\0\0\0\0\x40\0" + bytes(8192) + frames + b"TAG" + bytes(125)
    flags = "--input x=a.mp3 --rate 44100"
    for content in (frames, tagged):
        assert 0 <= run(MONO, flags, {"a.mp3": content})["y"].size - samples.size < 3 * 1152
    assert run(MONO, flags, {"a.mp3": file + file})["y"].size >= 2 * samples.size
    assert "cut off" in run(MONO, flags, {"a.mp3": frames[:-50]})


@pytest.mark.parametrize("length", [0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000])
def test_a_wav_file_from_a_pipe_is_not_cut_off(run, length):
    file = bytearray(recording(tone(8000), 8000))
    file[4:8] = file[40:44] = struct.pack("<I", length)
    assert_is_the_tone(run(MONO, "--input x=a.wav --rate 8000", {"a.wav": bytes(file)}), 8000)


@pytest.mark.parametrize("declared", ["[batch, samples]", "[?, ?]", "[1, 1, T]", "[1, 8000]"])
@pytest.mark.parametrize("channels", [2, 6])
def test_channels_are_mixed_down_for_a_model_of_one(run, declared, channels):
    samples = np.outer(tone(8000), np.linspace(0.5, 1.5, channels))
    got = run(
        identity("float" + declared), "--input x=a --rate 8000", {"a": recording(samples, 8000)}
    )
    assert got["y"].size == 8000
    np.testing.assert_allclose(got["y"].ravel(), tone(8000), atol=1e-4)


@pytest.mark.parametrize(
    ("tested", "metadata", "flags", "expected"),
    [
        ((16000,), {}, "", 16000),
        ((16000,), {}, "--input sr=8000", 8000),
        ((16000,), {}, "--rate 8000", 8000),
        ((16000,), {}, "--inputs sr.npz", 8000),
        ((16000,), {}, "--rate 16000 --input sr=8000", "but --rate or another input says 16000"),
        ((16000,), {}, "--input sr=0.5", "a whole number of hertz"),
        ((8000, 22050), {}, "", 22050),
        ((8000, 16000), {}, "", "the model takes 8000 or 16000 Hz: choose one with --rate"),
        ((), {}, "", "give --rate HZ (the recording has 22050 Hz)"),
        ((), {"sample_rate": "24000"}, "", 24000),
        ((), {"Sampling Rate": "44.1 kHz"}, "", 44100),
        ((), {"sr": "fast"}, "", "which is no rate: give --rate"),
        ((), {"sr": "fast"}, "--rate 8000", 8000),
    ],
)
def test_the_rate_is_the_models(run, tmp_path, tested, metadata, flags, expected):
    np.savez(tmp_path / "sr.npz", sr=np.int64(8000))
    files = {"a.wav": recording(tone(22050), 22050)}
    got = run(rate_tester(*tested), f"--input x=a.wav {flags}", files, metadata)
    if isinstance(expected, str):
        assert expected in got
    else:
        assert got["fed"] == expected
        assert_is_the_tone(got, expected)


def test_resampling_removes_what_the_new_rate_cannot_hold(run):
    high = 0.4 * np.sin(2 * np.pi * 12000 * np.arange(44100) / 44100)
    got = run(MONO, "--input x=a --rate 16000", {"a": recording(tone(44100) + high, 44100)})
    assert_is_the_tone(got, 16000)


def test_a_table_of_a_recording_has_its_seconds(run):
    files = {"a.wav": recording(tone(44100), 44100)}
    for flags, seconds in [("", 1 / 8000), ("--frame 2000", 0.25)]:
        run(MONO, f"--input x=a.wav --rate 8000 {flags} --output o.csv", files)
        times = [float(line.split(",")[0]) for line in run.lines("o.csv")[1:]]
        np.testing.assert_allclose(times, np.arange(0, 1, seconds))


@pytest.mark.parametrize(("rate", "container"), [(44100, "MP3"), (48000, "FLAC"), (22050, "OGG")])
def test_silero_finds_the_same_speech_in_any_recording(run, shared_models, rate, container):
    samples, _ = soundfile.read(shared_models / "speech.wav")
    count = len(samples) * rate // 16000
    other = np.fft.irfft(np.fft.rfft(samples), count) * count / len(samples)
    files = {"a": recording(np.c_[other, other], rate, container), "b": recording(samples, 16000)}
    model = shared_models / "silero_vad" / "model.onnx"
    got, expected = (
        run(model, f"--stream --input input={name} --frame 512 --context 64", files)["output"] > 0.5
        for name in "ab"
    )
    assert got.shape == expected.shape
    assert (got != expected).mean() < 0.02
