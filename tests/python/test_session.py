"""The Python front door."""

import gc
import os
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import onnxruntime
import pytest

import rondel

SIGNAL = np.random.default_rng(0).random((40, 3, 1), dtype=np.float32)


def session_of(text):
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + text)
    return rondel.Session(model.SerializeToString())


def test_it_describes_a_model_and_runs_it_as_onnx_runtime_does(morse_model):
    ours, theirs = rondel.Session(morse_model), onnxruntime.InferenceSession(morse_model)
    for method in ("get_inputs", "get_outputs"):
        mine, other = (
            [(i.name, i.shape, i.type) for i in getattr(s, method)()] for s in (ours, theirs)
        )
        assert mine == other
    for names in (None, ["probabilities"]):
        got, expected = (s.run(names, {"signal": SIGNAL}) for s in (ours, theirs))
        assert isinstance(got, list)
        np.testing.assert_allclose(got, expected, atol=1e-5)


@pytest.mark.parametrize("form", [str, bytes, bytearray, memoryview])
def test_a_model_may_be_a_path_or_bytes(morse_model, form):
    source = str(morse_model) if form is str else form(morse_model.read_bytes())
    assert rondel.Session(source).get_inputs()[0].name == "signal"


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.repeat(x, 3, axis=1)[:, ::3],
        lambda x: x.astype(">f4"),
        lambda x: np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape),
        lambda x: np.frombuffer(x.tobytes(), np.float32).reshape(x.shape),
        np.ndarray.tolist,
    ],
    ids=["fortran", "reversed", "strided", "big-endian", "misaligned", "read-only", "list"],
)
def test_any_layout_gives_the_same_bits(morse_model, form):
    session = rondel.Session(morse_model)
    np.testing.assert_equal(*(session.run(None, {"signal": x}) for x in (form(SIGNAL), SIGNAL)))


@pytest.mark.parametrize(
    ("onnx_type", "dtype"),
    [("float", "float32"), ("double", "float64"), ("bool", "bool")]
    + [(f"{sign}int{bits}",) * 2 for sign in ("", "u") for bits in (8, 16, 32, 64)],
)
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_every_type_comes_back_as_an_array_of_its_own(onnx_type, dtype, shape):
    session = session_of(f"g ({onnx_type}[] x) => ({onnx_type}[] y) {{ y = Identity(x) }}")
    x = np.ones(shape, dtype)
    (y,) = session.run(None, {"x": x})
    del session
    gc.collect()
    np.testing.assert_array_equal(y, x, strict=True)
    assert y.flags.writeable
    assert not np.shares_memory(x, y)


def test_numbers_take_the_declared_type_unless_that_would_change_them():
    session = session_of("g (uint8 x) => (uint8 y) { y = Identity(x) }")
    assert [session.run(None, {"x": x})[0] for x in (7, np.uint8(7))] == [7, 7]
    for value, came in [(1.5, "float64"), (300, "out of bounds"), (np.int64(7), "int64")]:
        with pytest.raises(rondel.Error, match=f"expected uint8 .*{came}"):
            session.run(None, {"x": value})


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({}, "input 'signal' is missing: expected float32 ['steps', 'batch', 1]"),
        ({"signal": SIGNAL.astype(float)}, "1], got float64 [40, 3, 1]"),
        ({"signal": SIGNAL[:, :, 0]}, "1], got float32 [40, 3]"),
        ({"signal": SIGNAL.astype(np.complex64)}, "1], got elements of complex64"),
        ({"signal": None}, "1], got elements of object"),
        ({"signal": "text"}, "1], got elements of <U4"),
        ({"signal": [[1.0], [1.0, 2.0]]}, "1], got list"),
        ({"signal": SIGNAL, "extra": SIGNAL}, "('signal'), got 'extra'"),
        ([SIGNAL], "expected a dict of input names and arrays, got list"),
    ],
)
def test_a_bad_feed_says_what_was_expected_and_what_came(morse_model, feeds, message):
    session = rondel.Session(morse_model)
    with pytest.raises(rondel.Error, match=re.escape(message)):
        session.run(None, feeds)
    assert session.run(None, {"signal": SIGNAL})[0].shape == (40, 3, 38)


def test_a_bad_file_says_what_was_expected_and_what_came(morse_model, tmp_path):
    (tmp_path / "cut.onnx").write_bytes(morse_model.read_bytes()[:1000])
    (tmp_path / "image.onnx").write_bytes(b"\x89PNG\r\n\x1a\n\xff\xfe")
    for source, message in [
        (tmp_path / "absent.onnx", "absent.onnx': expected a readable ONNX file, got: No such"),
        (tmp_path / "cut.onnx", "expected a whole ONNX model, got 1000 bytes .* truncated"),
        (tmp_path / "image.onnx", "expected an ONNX model, got 10 bytes of another .*PNG"),
        (None, "expected a model's path or bytes, got NoneType"),
    ]:
        with pytest.raises(rondel.Error, match=message):
            rondel.Session(source)


def test_an_output_must_have_its_declared_type():
    session = session_of("g (float[2] x) => (float[1] y) { y = Shape(x) }")
    with pytest.raises(rondel.Error, match="'y': expected float32 as declared, got int64"):
        session.run(None, {"x": [1, 2]})


def test_an_unknown_strategy_is_refused(morse_model):
    with pytest.raises(rondel.Error, match=r"'wavefront'.* got 'fast'"):
        rondel.Session(morse_model, strategy="fast")


def test_run_releases_the_gil(morse_model):
    session, feeds = rondel.Session(morse_model, threads=1), {"signal": SIGNAL.repeat(20, axis=0)}
    session.run(None, feeds)
    witnessed = threading.Event()

    def call():
        for _ in range(500):
            session.run(None, feeds)
            if witnessed.is_set():
                overlapped.append(True)
                return

    # With no switching by the clock, the main thread resumes only if run() lets go.
    overlapped, interval = [], sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        caller = threading.Thread(target=call)
        caller.start()
        witnessed.set()
        caller.join()
    finally:
        sys.setswitchinterval(interval)
    assert overlapped


def test_many_threads_may_call_one_session(morse_model):
    session = rondel.Session(morse_model)

    def call(steps):
        return session.run(None, {"signal": SIGNAL[:steps]})[0]

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(call, range(41)))
    for steps, result in enumerate(results):
        np.testing.assert_array_equal(result, results[-1][:steps])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_session_made_before_a_fork_works_in_the_child(morse_model):
    session = rondel.Session(morse_model, threads=2, strategy="wavefront")
    (expected,) = session.run(None, {"signal": SIGNAL})
    if (child := os.fork()) == 0:
        try:
            os._exit(int(not np.array_equal(session.run(None, {"signal": SIGNAL})[0], expected)))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
