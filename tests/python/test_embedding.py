"""What a program that embeds the module needs: stopping calls, pickling, DLPack, idling."""

import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import onnx
import pytest

import rondel
from onnx_models import SANITIZED

SIGNAL = np.random.default_rng(0).random((40, 3, 1), dtype=np.float32)
ENDLESS = np.zeros((1_000_000, 1, 1), np.float32)  # Seconds of work.


@pytest.fixture(params=["run", "push", "push_many", "push_streams"])
def long_call(request, morse_model):
    """A call to end early, after which its stream is unchanged and its session works."""
    session = rondel.Session(morse_model)
    stream = session.stream()
    expected = stream.push({"signal": SIGNAL[:, :1]})["probabilities"]
    before = stream.snapshot()
    yield {
        "run": lambda **ways: session.run(None, {"signal": ENDLESS}, **ways),
        "push": lambda **ways: stream.push({"signal": ENDLESS}, **ways),
        "push_many": lambda **ways: stream.push_many({"signal": ENDLESS[:, None]}, **ways),
        "push_streams": lambda **ways: rondel.push_streams([stream], [{"signal": ENDLESS}], **ways),
    }[request.param]
    assert stream.snapshot() == before
    np.testing.assert_array_equal(session.run(None, {"signal": SIGNAL[:, :1]})[0], expected)


def test_a_timeout_ends_a_call(long_call):
    for seconds in (0, 0.02):
        with pytest.raises(rondel.TimedOut, match="deadline"):
            long_call(timeout=seconds)
    with pytest.raises(rondel.Error, match="0 seconds or more, got nan"):
        long_call(timeout=float("nan"))


def test_an_event_cancels_a_call(long_call):
    event = threading.Event()
    threading.Timer(0.02, event.set).start()
    for _ in range(2):
        with pytest.raises(rondel.Cancelled):
            long_call(cancel=event)


def test_ctrl_c_ends_a_call(long_call):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        long_call()
    signal.signal(signal.SIGINT, previous)


def test_a_signal_handler_may_save_the_stream_that_it_interrupts(morse_model):
    stream, saved = rondel.Session(morse_model).stream(), []

    def handler(*_):
        saved.append(stream.snapshot())
        stream.reset()

    previous = signal.signal(signal.SIGUSR1, handler)
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGUSR1)).start()
    with pytest.raises(rondel.Error, match="in the middle of a push"):
        stream.push({"signal": ENDLESS})
    signal.signal(signal.SIGUSR1, previous)
    assert saved == [stream.snapshot()]


def test_an_idle_session_uses_no_cpu(morse_model):
    session = rondel.Session(morse_model, threads=2, strategy="wavefront")
    session.run(None, {"signal": SIGNAL})

    def workers_time():
        """Not that of the threads that other libraries in this process have."""
        ticks = 0
        for task in os.scandir("/proc/self/task"):
            with open(f"{task.path}/stat") as file:
                fields = file.read().split()
            ticks += int(fields[13]) + int(fields[14]) if fields[1] == "(rondel)" else 0
        return ticks

    time.sleep(0.2)
    before = workers_time()
    time.sleep(0.3)
    assert workers_time() == before


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_stream_made_before_a_fork_goes_on_in_the_child(morse_model):
    stream = rondel.Session(morse_model, threads=2, strategy="wavefront").stream()
    stream.push({"signal": SIGNAL})
    expected = stream.copy().push({"signal": SIGNAL})["probabilities"]
    if (child := os.fork()) == 0:
        try:
            got = stream.push({"signal": SIGNAL})["probabilities"]
            os._exit(int(not np.array_equal(got, expected)))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("form", ["path", "bytes", "external"])
def test_a_session_can_be_pickled(morse_model, tmp_path, form):
    path = tmp_path / "model.onnx"
    onnx.save(onnx.load(morse_model), path, save_as_external_data=form == "external")
    source = path.read_bytes() if form == "bytes" else path
    session = rondel.Session(source, 3, strategy="sharded", limits=rondel.Limits(max_nodes=9999))
    pickled = pickle.dumps(session)
    if form != "external":
        path.unlink()
    other = pickle.loads(pickled)
    assert (other.threads, other.fingerprint) == (3, session.fingerprint)
    np.testing.assert_equal(*(s.run(None, {"signal": SIGNAL}) for s in (other, session)))


def test_pickling_says_what_it_lacks(morse_model, tmp_path):
    with pytest.raises(rondel.Error, match="made from an ONNX file or its bytes"):
        pickle.dumps(rondel.Session(rondel.Model.load(morse_model)))
    path, model = tmp_path / "model.onnx", onnx.load(morse_model)
    onnx.save(model, path)
    session = rondel.Session(path)
    model.doc_string = "another"
    onnx.save(model, path)
    with pytest.raises(rondel.Error, match="has changed"):
        pickle.loads(pickle.dumps(session))
    path.unlink()
    with pytest.raises(rondel.Error, match="without its file"):
        pickle.dumps(session)


class Foreign:
    """Another library's tensor, which speaks only DLPack."""

    def __init__(self, array, device=(1, 0)):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device


def test_dlpack_tensors_on_the_cpu_are_taken(morse_model):
    session = rondel.Session(morse_model)
    expected = session.run(None, {"signal": SIGNAL})
    for array in (SIGNAL, np.asfortranarray(SIGNAL)):
        np.testing.assert_equal(session.run(None, {"signal": Foreign(array)}), expected)
    assert np.shares_memory(rondel._arrays.dense_copy(Foreign(SIGNAL), None), SIGNAL)
    with pytest.raises(rondel.Error, match=r"'signal'.* DLPack device 2:0; move it to the CPU"):
        session.run(None, {"signal": Foreign(SIGNAL, (2, 0))})


def test_every_kind_of_array_keeps_its_element_type(morse_model):
    session = rondel.Session(morse_model)
    floats = np.ctypeslib.as_ctypes(SIGNAL.copy())
    np.testing.assert_equal(*(session.run(None, {"signal": x}) for x in (floats, SIGNAL)))
    doubles = SIGNAL.astype(np.float64)

    class Wrapper:
        def __array__(self, dtype=None, copy=None):
            return doubles

    strided = memoryview(np.repeat(doubles, 2, axis=0)[::2])
    for array in (doubles, np.ctypeslib.as_ctypes(doubles), strided, Wrapper()):
        with pytest.raises(rondel.Error, match=r"expected float32 .*, got float64") as refusal:
            session.run(None, {"signal": array})
        assert refusal.value.code == "invalid_input"


def test_importing_rondel_loads_no_tls_library():
    program = "import rondel; print(open('/proc/self/maps').read())"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "rondel/_core" in loaded
    assert [name for name in ("libssl", "libcrypto") if name in loaded] == []


@pytest.mark.skipif(SANITIZED, reason="the sanitizer makes system calls of its own")
def test_the_real_time_contract_holds(build_folder):
    program = build_folder / "tests" / "session" / "real_time_tests"
    printed = subprocess.check_output(program, text=True)
    if skipped := re.search("Skipped\n(.*)", printed):
        pytest.skip(skipped[1])
