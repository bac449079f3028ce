"""A child that is forked while other threads are in the middle of calls."""

import itertools
import os
import signal
import threading
import time

import numpy as np
import pytest

import rondel
from onnx_models import SANITIZED, Net

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
    pytest.mark.skipif(SANITIZED, reason="the sanitizer's allocator does not survive such a fork"),
]


def in_child(work):
    """What `work` returns there, as a number. A child that hangs gives minus SIGALRM."""
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(30)
            os._exit(work())
        finally:
            os._exit(99)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def test_a_child_forked_during_first_calls_works():
    """First calls hold locks for longest: they pack weights, and make plans and engines."""
    net = Net()
    x = net.parameter(shape=["steps", 1, 8])
    y = net.op(
        "GRU", x, net.random(1, 1536, 8), net.random(1, 1536, 512, scale=0.03), hidden_size=512
    )
    first = rondel.Session(net.model(y).SerializeToString(), threads=2)
    feeds, weights = {x: net.random(3, 1, 8)}, first.get_weights()
    (expected,) = first.run(None, feeds)
    calls = [
        lambda: first.run(None, feeds)[0],
        lambda: first.stream().push(feeds)[y],
        lambda: first.record(feeds, [x]).outputs[y],
    ]

    def all_agree():
        assert first.fingerprint != 0
        return int(not all(np.allclose(call(), expected, atol=1e-5) for call in calls))

    for delay, call in itertools.product([0, 0.0005, 0.002, 0.005], calls):
        first.set_weights(weights)
        thread = threading.Thread(target=call)
        thread.start()
        time.sleep(delay)
        status = in_child(all_agree)
        thread.join()
        assert status == 0


def test_a_stream_that_was_being_pushed_is_refused_in_the_child(morse_model):
    session = rondel.Session(morse_model, threads=1)
    stream, inside, forked = session.stream(), threading.Event(), threading.Event()
    feeds = {"signal": np.zeros((200_000, 1, 1), np.float32)}

    class Pause:
        """A `cancel` that holds the push where it is, once the push has its stream."""

        def __init__(self):
            self.asked = 0

        def is_set(self):
            self.asked += 1
            if self.asked > 1:
                inside.set()
                forked.wait()
            return inside.is_set()

    def push():
        with pytest.raises(rondel.Cancelled):
            stream.push(feeds, cancel=Pause())

    def is_refused():
        with pytest.raises(rondel.Error, match="when the process forked"):
            stream.reset()
        return len(session.stream().push({"signal": feeds["signal"][:5]})["probabilities"])

    thread = threading.Thread(target=push)
    thread.start()
    inside.wait(30)
    status = in_child(is_refused)
    forked.set()
    thread.join()
    assert status == 5
