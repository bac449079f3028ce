"""Snapshots, whose format docs/streams.md promises to every later release."""

import struct
import subprocess
import sys
import zlib

import numpy as np
import onnx
import pytest

import rondel
from onnx_models import open_session
from test_stream import LEAKY, session_of

SIGNAL = np.sin(np.arange(40, dtype=np.float32)).reshape(1, 2, 20)


@pytest.fixture
def golden(root):
    """A Pad, a strided Conv and an LSTM, and a snapshot after 11 steps. Never write them again."""
    return root / "tests" / "golden"


def encode(fingerprint, states, version=1):
    """The format, from the manual alone."""
    body = b"RNDLSNAP" + struct.pack("<IQI", version, fingerprint, len(states))
    for *names, value in states:
        for name in names:
            body += struct.pack("<I", len(name.encode())) + name.encode()
        body += value.dtype.kind.encode() + bytes([value.itemsize, value.ndim])
        body += struct.pack(f"<{value.ndim}q", *value.shape) + value.tobytes()
    return sealed(body)


def sealed(body):
    return body + struct.pack("<I", zlib.crc32(body))


@pytest.mark.parametrize("isa", ["avx512", "avx2", "portable"])
def test_the_golden_snapshot_restores(golden, isa):
    session = open_session(golden / "causal.onnx", isa, "auto", 1)
    stream = session.stream()
    stream.restore((golden / "causal.snapshot").read_bytes())
    assert stream.snapshot() == (golden / "causal.snapshot").read_bytes()
    rest = stream.push({"x": SIGNAL[..., 11:]})["y"]
    np.testing.assert_allclose(rest, session.run(None, {"x": SIGNAL})[0][-4:], atol=1e-5)


def test_the_format_is_as_documented(golden):
    file = (golden / "causal.onnx").read_bytes()
    assert rondel.Session(file).fingerprint == len(file) << 32 | zlib.crc32(file)
    session = session_of(LEAKY)
    stream = session.stream({"state": "next"})
    assert stream.snapshot() == encode(session.fingerprint, [])
    stream.push({"row": [1]})
    assert stream.snapshot() == encode(
        session.fingerprint, [("state", "next", np.float32([[[3, 4]]]))]
    )


def test_a_snapshot_restores_in_another_process_on_another_instruction_set(
    morse_model, monkeypatch
):
    session, signal = rondel.Session(morse_model), SIGNAL.reshape(-1, 1, 1)
    stream = session.stream()
    stream.push({"signal": signal[:-1]})
    script = f"""import sys, rondel
stream = rondel.Session(sys.argv[1], threads=1).stream()
stream.restore(sys.stdin.buffer.read())
sys.stdout.buffer.write(stream.push({{"signal": {signal[-1:].tolist()}}})["probabilities"])"""
    monkeypatch.setenv("RONDEL_ISA", "portable")
    got = subprocess.check_output(
        [sys.executable, "-c", script, morse_model], input=stream.snapshot()
    )
    whole = session.run(None, {"signal": signal})[0]
    np.testing.assert_allclose(np.frombuffer(got, np.float32), whole[-1, 0], atol=1e-5)


def test_any_damage_is_refused_and_changes_nothing(golden):
    saved = (golden / "causal.snapshot").read_bytes()
    stream = rondel.Session(golden / "causal.onnx").stream()
    stream.push({"x": SIGNAL})
    before = stream.snapshot()
    damaged = [saved + b"\0", sealed(saved)]
    for at in range(len(saved)):
        damaged += [saved[:at], saved[:at] + bytes([saved[at] ^ 1 << at % 8]) + saved[at + 1 :]]
    damaged += [sealed(saved[:at]) for at in range(len(saved) - 4)]
    for snapshot in damaged:
        with pytest.raises(rondel.Error, match="cannot restore the snapshot"):
            stream.restore(snapshot)
    assert stream.snapshot() == before


def test_a_foreign_snapshot_is_refused_by_cause():
    session, state = session_of(LEAKY), np.zeros((1, 1, 2), np.float32)
    stream, own = session.stream({"state": "next"}), session.fingerprint
    other = session_of(LEAKY.replace("0.5", "0.6")).stream({"state": "next"})
    for snapshot, message in [
        (other.snapshot(), "of another model"),
        (encode(own, [], version=2), "format version 2"),
        (encode(own, [("state", "y", state)]), "'state' from 'next', got 'state' from 'y'"),
        (encode(own, [("state", "next", state[0])]), r"got float32 \[1, 2\]"),
        (encode(own, [("state", "next", state.astype(int))]), "got int64"),
        (b"<html>", "starting '<html>'"),
        ("text", "expected a snapshot's bytes, got str"),
    ]:
        with pytest.raises(rondel.Error, match=message):
            stream.restore(snapshot)


def test_the_fingerprint_covers_external_weights_and_no_option(golden, tmp_path):
    path = tmp_path / "model.onnx"
    external = {"save_as_external_data": True, "location": "weights", "size_threshold": 100}
    onnx.save(onnx.load(golden / "causal.onnx"), path, **external)
    before = rondel.Session(path).fingerprint
    assert rondel.Session(rondel.Model.load(path), strategy="serial").fingerprint == before
    (tmp_path / "weights").write_bytes(b"\1\2\3\4" + (tmp_path / "weights").read_bytes()[4:])
    assert rondel.Session(path).fingerprint != before


def test_a_model_without_a_file_has_a_lasting_fingerprint(morse_model):
    def fingerprint(op="Add", number=1.0):
        graph = rondel.GraphBuilder()
        graph.output("y", graph.op(op, graph.input("x"), number))
        return rondel.Session(graph.build()).fingerprint

    assert fingerprint() == 0x1090A95231
    assert len({fingerprint(), fingerprint("Mul"), fingerprint(number=2.0)}) == 3
    model = rondel.Model.load(morse_model)
    twice = rondel.compose(model, model, {}, "second/")
    assert rondel.Session(twice).fingerprint != rondel.Session(model).fingerprint
