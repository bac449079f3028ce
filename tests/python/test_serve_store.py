"""What the server does when its state store misbehaves, and the ways to reach that store."""

import contextlib
import select
import socket
import socketserver
import subprocess
import threading

import pytest

from servers import (
    Redis,
    Server,
    free_port,
    make_certificate,
    needs_server,
    save_tally,
    sentinel,
    wait_until,
)

pytestmark = needs_server


@pytest.fixture
def tally(tmp_path):
    return save_tally(tmp_path / "tally.onnx")


@pytest.fixture
def redis(tmp_path):
    with Redis(tmp_path) as running:
        yield running


class Relay(socketserver.ThreadingTCPServer):
    """Stands before Redis. `fault` says what happens to the next write: its "request" or its
    "reply" is lost. With `outage` set, nothing more gets through until `is_down` is cleared."""

    fault, outage, is_down = None, False, False

    def finish_request(self, client, _):
        with socket.create_connection(("127.0.0.1", self.redis_port)) as store:
            fault = None
            while not self.is_down:
                source = select.select([client, store], [], [])[0][0]
                data = source.recv(1 << 16)
                if source is client and b"HSET" in data and self.fault:
                    fault, self.fault = self.fault, None
                if fault == "request" or (fault == "reply" and source is store):
                    self.is_down = self.outage
                    return
                if not data:
                    return
                (store if source is client else client).sendall(data)


@pytest.fixture
def relay(redis):
    with Relay(("127.0.0.1", 0), None) as running:
        running.redis_port = redis.port
        running.url = f"redis://127.0.0.1:{running.server_address[1]}"
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield running
        running.shutdown()


def refusal_at_start(tally, url, *flags):
    command = ["rondel", "serve", tally, "--http-port=0", "--grpc-port=0", "--state-store", url]
    done = subprocess.run([*command, *flags], capture_output=True, text=True, timeout=20)
    assert done.returncode == 1
    return done.stderr


@pytest.mark.parametrize("fault", ["request", "reply"])
def test_the_server_finds_out_whether_a_chunk_was_stored(tally, relay, fault):
    with Server(tally, "--state-store", relay.url) as server:
        sums = []
        for flags in ({"start": True}, {}, {"end": True}):
            relay.fault = fault
            sums.append(server.add(1, "a", **flags))
            assert relay.fault is None
        assert (sums, server.add(1, "a")[0]) == ([1, 2, 3], 400)


@pytest.mark.parametrize("fault", ["request", "reply"])
def test_where_it_cannot_find_out_only_a_numbered_chunk_may_be_repeated(tally, redis, relay, fault):
    with Server(tally, "--state-store", relay.url, "--store-timeout=0.1") as server:

        def add(*arguments, **flags):
            """With so short a timeout, a busy machine makes 503s of its own."""
            outcomes = []
            wait_until(lambda: is_final(outcomes, server.add(*arguments, **flags)))
            return outcomes[-1]

        def is_final(outcomes, outcome):
            outcomes.append(outcome)
            return not isinstance(outcome, tuple) or outcome[0] != 503 or relay.is_down

        assert [add(1, "plain", start=True), add(1, "numbered", start=True, chunk_number=0)] == [
            1,
            1,
        ]
        relay.fault, relay.outage = fault, True
        status, message = add(2, "plain")
        assert (status, "has ended" in message) == (409, True)
        relay.is_down = False
        wait_until(lambda: redis.ask("EXISTS", "rondel/tally/1/plain") == b"0")
        assert add(2, "plain")[0] == 400

        relay.fault = fault
        assert add(2, "numbered", chunk_number=1)[0] == 503
        relay.is_down = False
        assert [add(2, "numbered", chunk_number=1), add(4, "numbered", chunk_number=2)] == [3, 7]


def test_a_write_that_a_failover_loses_is_an_error(tally, tmp_path):
    with contextlib.ExitStack() as stack:
        master = stack.enter_context(Redis(tmp_path / "master"))
        copy = Redis(tmp_path / "copy", "--replicaof", "127.0.0.1", str(master.port))
        stack.enter_context(copy)
        wait_until(lambda: b"state=online" in master.ask("INFO", "replication"))
        port = stack.enter_context(sentinel(tmp_path, master))
        deaf = stack.enter_context(socket.socket())  # It stands for a sentinel that is down.
        deaf.bind(("127.0.0.1", 0))
        url = f"redis+sentinel://127.0.0.1:{deaf.getsockname()[1]},127.0.0.1:{port}/calls/3"
        server = stack.enter_context(Server(tally, "--state-store", url))
        assert server.add(1, "plain", start=True) == 1
        assert [server.add(1, name, start=True, chunk_number=0) for name in ("lost", "kept")] == [
            1,
            1,
        ]
        wait_until(lambda: copy.ask("-n", "3", "EXISTS", "rondel/tally/1/kept") == b"1")
        copy.ask("CONFIG", "SET", "masterauth", "wrong")  # So that it cannot connect again.
        master.ask("CLIENT", "KILL", "TYPE", "replica")
        assert [server.add(2, "plain"), server.add(2, "lost", chunk_number=1)] == [3, 3]
        master.stop()
        wait_until(lambda: server.add(2, "kept", chunk_number=1) == 3)
        outcomes = [server.add(4, "plain"), server.add(4, "lost", chunk_number=2)]
        assert [status for status, _ in outcomes] == [409, 409]
        assert ("failed over" in outcomes[0][1], "expected chunk 1" in outcomes[1][1]) == (
            True,
            True,
        )
        assert [server.add(5, "plain", start=True), server.add(5, "plain")] == [5, 10]


def test_an_error_for_one_key_fails_only_its_chunk(tally, redis):
    redis.ask("SET", "rondel/tally/1/bad", "no hash")
    with Server(tally, "--state-store", redis.url) as server:
        status, message = server.add(1, "bad", start=True)
        assert (status, "WRONGTYPE" in message) == (409, True)
        assert (server.add(1, "good", start=True), server.metric("store_failures_total")) == (1, 0)


def test_a_store_that_may_evict_is_refused(tally, redis):
    redis.ask("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
    assert "maxmemory-policy is 'volatile-lru'" in refusal_at_start(tally, redis.url)


def test_a_store_behind_tls(tally, tmp_path):
    certificate, key = make_certificate(tmp_path)
    port = free_port()
    tls = ["--tls-port", str(port), "--tls-cert-file", certificate, "--tls-key-file", key]
    with Redis(tmp_path, *tls, "--tls-auth-clients", "no"):
        url = f"rediss://127.0.0.1:{port}"
        with Server(tally, "--state-store", url, "--store-ca", certificate) as server:
            assert [server.add(1, 1, start=True), server.add(1, 1)] == [1, 2]
        assert "certificate verify failed" in refusal_at_start(tally, url)
        other_name = url.replace("127.0.0.1", "localhost")
        assert "verify failed" in refusal_at_start(tally, other_name, "--store-ca", certificate)
