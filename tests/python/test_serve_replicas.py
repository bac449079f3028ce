"""Several replicas, with Redis and HAProxy. A paused Redis also holds requests in the queue."""

import contextlib
import json
import struct
import subprocess
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http

import rondel
from servers import (
    PLAIN_ENVIRONMENT,
    Endpoint,
    Redis,
    Server,
    free_port,
    needs_server,
    paused,
    save_tally,
    triton_inputs,
    wait_until,
)

pytestmark = needs_server
SIGNAL = (np.arange(40, dtype=np.float32) % 7 / 8).reshape(1, 2, 20)


@pytest.fixture
def tally(tmp_path):
    return save_tally(tmp_path / "tally.onnx")


@pytest.fixture
def redis(tmp_path):
    with Redis(tmp_path) as running:
        yield running


@contextlib.contextmanager
def haproxy(root, replicas):
    front = Endpoint(free_port())
    front.grpc = f"127.0.0.1:{free_port()}"
    places = {"RONDEL_HTTP": front.http, "RONDEL_GRPC": front.grpc}
    for number, replica in enumerate(replicas, 1):
        places |= {f"RONDEL_HTTP_{number}": replica.http, f"RONDEL_GRPC_{number}": replica.grpc}

    def is_ready():
        assert process.poll() is None
        with contextlib.suppress(ConnectionError):
            return front.call("/v2/health/ready")[0] == 200

    # Few connections, to stay within any limit on open files.
    command = ["haproxy", "-db", "-n", "200", "-f", root / "deploy" / "haproxy.cfg"]
    with subprocess.Popen(command, env=PLAIN_ENVIRONMENT | places) as process:
        try:
            wait_until(is_ready)
            yield front
        finally:
            process.kill()


def test_killing_a_replica_in_mid_stream_loses_nothing(root, redis, morse_model):
    signals = np.random.default_rng(0).random((16, 30, 5, 1, 1), np.float32)
    under_way = threading.Event()

    def run_sequence(number):
        outputs = []
        with tritonclient.http.InferenceServerClient(front.http) as client:
            for step, chunk in enumerate(signals[number]):
                result = client.infer(
                    "morse",
                    triton_inputs(tritonclient.http, {"signal": chunk}),
                    sequence_id=10**12 + number if number % 2 else f"call {number}",
                    sequence_start=step == 0,
                    sequence_end=step == 29,
                    parameters={"chunk_number": step},
                )
                outputs.append(result.as_numpy("probabilities"))
                if step == 0:
                    all_started.wait()
                if step == 10:
                    under_way.set()
        return np.concatenate(outputs)

    def note_shares():
        shares.extend(replica.metric("open_sequences") for replica in (doomed, survivor))

    shares = []
    all_started = threading.Barrier(len(signals), note_shares, timeout=20)
    with (
        Server(morse_model, "--state-store", redis.url) as doomed,
        Server(morse_model, "--state-store", redis.url) as survivor,
        haproxy(root, [doomed, survivor]) as front,
        ThreadPoolExecutor(len(signals)) as pool,
    ):
        results = pool.map(run_sequence, range(len(signals)))
        assert under_way.wait(20)
        # It dies with requests in hand, of which the store then applies some.
        with paused(redis.process):
            wait_until(lambda: doomed.metric("queued_requests") > 0)
            # Each sequence has kept to one replica, and both have some.
            assert [replica.metric("open_sequences") for replica in (doomed, survivor)] == shares
            assert min(shares) > 0
            doomed.kill()
        results = list(results)
        with tritonclient.grpc.InferenceServerClient(front.grpc) as client:
            assert client.is_model_ready("morse")
    session = rondel.Session(morse_model)
    for chunks, got in zip(signals, results, strict=True):
        stream = session.stream()
        unbroken = [stream.push({"signal": chunk})["probabilities"] for chunk in chunks]
        np.testing.assert_array_equal(got, np.concatenate(unbroken))


def test_any_replica_continues_a_sequence_and_a_stale_one_cannot_overwrite(tally, redis):
    flags = ["--state-store", redis.url, "--store-timeout=20"]
    with Server(tally, *flags) as a, Server(tally, *flags) as b, ThreadPoolExecutor() as pool:
        assert [a.add(1, 1, start=True), b.add(2, 1), a.add(4, 1)] == [1, 3, 7]
        assert [server.add(8, 1, chunk_number=3) for server in (a, b)] == [15, 15]
        assert b.add(8, 1, chunk_number=5)[0] == 409

        # Both read the same state, and wait to write.
        redis.ask("CLIENT", "PAUSE", "20000", "WRITE")
        racing = [pool.submit(server.add, x, 1) for server, x in ((a, 100), (b, 200))]
        wait_until(lambda: b"blocked_clients:2" in redis.ask("INFO", "clients"))
        redis.ask("CLIENT", "UNPAUSE")
        won, lost = sorted((call.result() for call in racing), key=lambda r: isinstance(r, tuple))
        assert (won in (115, 215), lost[0], "another replica" in lost[1]) == (True, 409, True)
        assert b.add(0, 1, end=True) == won
        assert (a.add(1, 1)[0], redis.ask("DBSIZE")) == (400, b"0")


def test_with_the_store_down_chunks_are_refused_and_none_is_half_applied(tally, redis):
    with Server(tally, "--state-store", redis.url, "--store-timeout=0.5") as server:

        def add(x, chunk):
            return server.add(x, "a", start=chunk == 0, chunk_number=chunk)

        def is_refused(outcome):
            return outcome[0] == 503 and "the state store is unavailable" in outcome[1]

        assert add(1, 0) == 1
        redis.stop()
        assert is_refused(add(100, 1))
        assert is_refused(server.add(1, "b", start=True))
        assert server.add(5) == 5  # It needs no store.
        redis.start()
        assert (add(2, 1), server.add(1, "b")[0]) == (3, 400)

        redis.ask("CONFIG", "SET", "maxmemory", "1")  # It reads, and refuses to write.
        assert is_refused(add(100, 2))
        redis.ask("CONFIG", "SET", "maxmemory", "0")
        with paused(redis.process):
            assert is_refused(add(100, 2))
        assert add(4, 2) == 7

        redis.stop()  # A restart between two chunks goes unnoticed.
        redis.start()
        assert add(8, 3) == 15
        assert server.metric("store_failures_total") == 4


def test_a_record_of_format_1_is_read_and_written(tally, redis):
    """Built here from docs/serving.md, so that the format cannot drift."""
    stream = rondel.Session(tally).stream()
    stream.push({"x": np.float32([40]), "pick": 0})
    digested = b"\0\0" + b"pick" + struct.pack("<q", 0) + b"x" + struct.pack("<qf", 1, 30)
    answer = b'{"outputs":[{"name":"y","datatype":"FP32","shape":[1],'
    answer += b'"parameters":{"binary_data_size":4}}]}'
    fields = {
        "format": b"1",
        "revision": b"anything",
        "chunk": b"6",
        "state": stream.snapshot(),
        "digest": b"%d" % zlib.crc32(digested),
        "answer": answer + struct.pack("<f", 40),
        "answer_json": b"%d" % len(answer),
    }
    key = "rondel/tally/1/old"
    for name, value in fields.items():
        redis.ask("HSET", key, name, data=value)
    with Server(tally, "--state-store", redis.url) as server:
        assert server.add(30, "old", chunk_number=6) == 40
        assert server.add(2, "old", chunk_number=7) == 42
        stream.push({"x": np.float32([2]), "pick": 0})
        assert redis.ask("HGET", key, "state") == stream.snapshot()
        assert sorted(redis.ask("HKEYS", key).decode().split()) == sorted(fields)
        assert 0 < int(redis.ask("PTTL", key)) <= 60_000
        for name, cause in [("state", "snapshot"), ("chunk", "damaged"), ("format", "format '9x'")]:
            redis.ask("HSET", key, name, "9x")
            status, message = server.add(1, "old")
            assert (status, cause in message) == (409, True)
        assert server.add(1, "old", start=True) == 1


def test_the_golden_record_is_continued(root, redis):
    """A server of format 1 wrote it, for SIGNAL's first 11 steps. It must never be made again."""
    golden = root / "tests" / "golden"
    for name, value in json.loads((golden / "causal.record.json").read_text()).items():
        redis.ask("HSET", "rondel/causal/1/golden", name, data=bytes.fromhex(value))
    with (
        Server(golden / "causal.onnx", "--state-store", redis.url) as server,
        tritonclient.http.InferenceServerClient(server.http) as client,
    ):
        outputs = [
            client.infer(
                "causal",
                triton_inputs(tritonclient.http, {"x": chunk}),
                sequence_id="golden",
                sequence_start=number == 0,
                parameters={"chunk_number": number},
            ).as_numpy("y")
            for number, chunk in enumerate(np.split(SIGNAL, [11], axis=-1))
        ]
        assert server.metric("repeated_chunks_total") == 1
    (whole,) = rondel.Session(golden / "causal.onnx").run(None, {"x": SIGNAL})
    np.testing.assert_allclose(np.concatenate(outputs), whole, atol=1e-5)


def test_a_store_with_a_password(tally, tmp_path):
    with Redis(tmp_path, "--requirepass", "p@ss") as redis:
        with Server(tally, "--state-store", redis.url.replace("//", "//:p%40ss@") + "/2") as server:
            assert [server.add(1, 1, start=True), server.add(1, 1)] == [1, 2]
        wrong = redis.url.replace("//", "//default:hidden@")
        command = [
            "rondel",
            "serve",
            tally,
            "--http-port=0",
            "--grpc-port=0",
            "--state-store",
            wrong,
        ]
        done = subprocess.run(command, capture_output=True, text=True, timeout=20)
    assert (done.returncode, "WRONGPASS" in done.stderr, "hidden" in done.stderr) == (
        1,
        True,
        False,
    )


def test_overload_is_refused_and_sigterm_finishes_what_was_accepted(tally, redis):
    flags = ["--state-store", redis.url, "--store-timeout=20", "--max-queue=5"]
    replies = []
    with (
        Server(tally, *flags) as server,
        ThreadPoolExecutor(3) as pool,
        tritonclient.grpc.InferenceServerClient(server.grpc) as client,
        server.connect() as idle,
    ):
        client.start_stream(lambda result, error: replies.append(error or result.as_numpy("y")[0]))
        with paused(redis.process):
            accepted = [pool.submit(server.add, n, n, start=True) for n in (1, 2)]
            inputs = triton_inputs(tritonclient.grpc, {"x": np.float32([3]), "pick": np.int64(0)})
            for starts in (True, False):
                client.async_stream_infer("tally", inputs, sequence_id=3, sequence_start=starts)
            wait_until(lambda: server.metric("queued_requests") == 4)
            impatient = pool.submit(server.add, 100, 1, timeout=1)
            wait_until(lambda: server.metric("queued_requests") == 5)
            status, message = server.add(1, 4, start=True)
            assert (status, "overloaded" in message) == (503, True)

            server.process.terminate()
            assert idle.recv(1) == b""
            with pytest.raises(ConnectionRefusedError):
                server.connect()
        assert server.process.wait(20) == 0
        assert ([call.result() for call in accepted], impatient.result()[0]) == ([1, 2], 504)
        wait_until(lambda: len(replies) == 3)
    assert (replies[:2], replies[2].status()) == ([3, 6], "StatusCode.UNAVAILABLE")
