"""New versions, restarts and failovers, while sequences are live."""

import contextlib
import http.client
import itertools
import json
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rondel
from servers import Redis, Server, needs_server, save_tally, sentinel, tally_request, wait_until

pytestmark = needs_server


@pytest.fixture
def repository(tmp_path):
    save_tally(tmp_path / "models" / "tally" / "1" / "model.onnx")
    return tmp_path / "models"


def add_version(repository, number):
    """It gives the sum's negative."""
    save_tally(repository / "tally" / str(number) / "model.onnx", "Neg")


@pytest.fixture(params=["memory", "store"])
def flags(request, tmp_path):
    if request.param == "memory":
        yield []
    else:
        with Redis(tmp_path) as redis:
            yield ["--state-store", redis.url]


def test_a_sequence_finishes_on_its_version_which_then_goes(repository, flags):
    with Server(repository, *flags) as server:
        assert [server.add(100, name, start=True) for name in ("old", "again")] == [100, 100]
        assert server.add(100, "named", start=True, chunk_number=0) == 100
        add_version(repository, 2)
        server.reload(("tally", "2"))
        shutil.rmtree(repository / "tally" / "1")
        assert server.index() == {("tally", "1"): "UNLOADING", ("tally", "2"): "READY"}
        assert [server.add(1, "old"), server.add(1, "new", start=True), server.add(1)] == [
            101,
            -1,
            -1,
        ]
        assert [server.add(5, "again", start=True), server.add(5, "again")] == [-5, -10]
        assert server.add(100, "named", start=True, chunk_number=0) == 100
        assert server.add(1, "named", start=True)[0] == 409
        assert server.add(1, "other", start=True, model="tally/versions/1")[0] == 404
        assert server.add(1, "old", end=True, model="tally/versions/1") == 102
        assert server.add(2, "named", end=True, chunk_number=1) == 102
        assert server.add(1, "old")[0] == 400

        wait_until(lambda: server.index() == {("tally", "2"): "READY"})
        assert server.add(2, "named", end=True, chunk_number=1) == 102
        assert server.metric("inference_request_success", "nv_") == 12
        assert server.metric("open_sequences") == 2


def test_a_file_that_is_replaced_under_its_number_and_one_that_fails(repository, flags):
    with Server(repository, *flags) as server:
        assert server.add(100, "old", start=True) == 100
        add_version(repository, 1)
        server.reload()
        wait_until(lambda: server.add(1) == -1)
        (repository / "tally" / "2").mkdir()
        (repository / "tally" / "2" / "model.onnx").write_text("half a file")
        server.reload()
        wait_until(lambda: server.index().get(("tally", "2")) == "UNAVAILABLE")
        assert [server.add(1, "old"), server.add(1, "new", start=True)] == [101, -1]


def test_a_replica_loads_the_version_that_a_sequence_began_on(repository, tmp_path):
    with Redis(tmp_path) as redis, Server(repository, "--state-store", redis.url) as behind:
        assert [behind.add(100, name, start=True) for name in ("old", "older")] == [100, 100]
        redis.ask("DEL", "rondel/tally/version/older")  # Release 0.1.0 wrote only the record.
        add_version(repository, 2)
        with Server(repository, "--state-store", redis.url) as ahead:
            assert [ahead.add(1, "old"), ahead.add(2, "older")] == [101, 102]
            assert [ahead.add(1, "new", start=True), behind.add(1, "new")] == [-1, -2]
            assert behind.add(1, "newest", start=True) == 1


class Calls:
    """Advances live sequences in turn on any replica, and repeats a chunk until it is answered."""

    def __init__(self, ports, sessions, names):
        self.ports, self.sessions, self.names = ports, sessions, names
        self.connections = {}
        self.rng = np.random.default_rng(names[0])
        self.rounds = 0
        self.versions, self.lost = set(), []

    def send(self, request):
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            port = self.ports[self.rng.integers(len(self.ports))]
            if port not in self.connections:
                self.connections[port] = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
            connection = self.connections[port]
            try:
                connection.request("POST", "/v2/models/tally/infer", json.dumps(request).encode())
                response = connection.getresponse()
                body = json.loads(response.read())
            except (OSError, http.client.HTTPException):
                connection.close()
                continue
            if response.status != 503:
                return response.status, body
            time.sleep(0.02)
        raise TimeoutError

    def run(self, done, store_has_failed):
        live = {}
        while not done.is_set():
            for name in self.names:
                stream, version, chunk = live.pop(name, (None, None, 0))
                x, ends = (
                    float(self.rng.integers(100)),
                    bool(chunk > 0 and self.rng.random() < 0.03),
                )
                sequence = f"{name} from {self.rounds - chunk}"
                request = tally_request(x, sequence, start=chunk == 0, end=ends, chunk_number=chunk)
                status, body = self.send(request)
                if status != 200:
                    assert (status in (400, 409), store_has_failed.is_set()) == (True, True), body
                    self.lost.append(body)
                    continue
                version = version or body["model_version"]
                stream = stream or self.sessions[version].stream()
                expected = stream.push({"x": np.float32([x]), "pick": 0})["y"].tolist()
                assert (body["model_version"], body["outputs"][0]["data"]) == (version, expected)
                self.versions.add(version)
                if not ends:
                    live[name] = stream, version, chunk + 1
            self.rounds += 1
        for connection in self.connections.values():
            connection.close()


@pytest.mark.heavy
def test_500_sequences_outlive_a_deploy_restarts_and_a_failover(repository, tmp_path):
    add_version(tmp_path / "staged", 2)
    sessions = {
        "1": rondel.Session(repository / "tally" / "1" / "model.onnx"),
        "2": rondel.Session(tmp_path / "staged" / "tally" / "2" / "model.onnx"),
    }
    done, store_has_failed = threading.Event(), threading.Event()

    def let_every_sequence_advance():
        for calls, goal in [(calls, calls.rounds + 2) for calls in clients]:
            while calls.rounds < goal:
                for future in futures:
                    assert not future.done(), future.result()
                time.sleep(0.01)

    with contextlib.ExitStack() as stack:
        master = stack.enter_context(Redis(tmp_path / "master"))
        stack.enter_context(Redis(tmp_path / "copy", "--replicaof", "127.0.0.1", str(master.port)))
        wait_until(lambda: b"state=online" in master.ask("INFO", "replication"))
        port = stack.enter_context(sentinel(tmp_path, master))
        command = [repository, "--state-store", f"redis+sentinel://127.0.0.1:{port}/calls"]
        replicas = [stack.enter_context(Server(*command)) for _ in range(2)]
        ports = [replica.port for replica in replicas]
        clients = [Calls(ports, sessions, range(first, 500, 10)) for first in range(10)]
        pool = stack.enter_context(ThreadPoolExecutor(len(clients)))
        futures = [pool.submit(calls.run, done, store_has_failed) for calls in clients]
        try:
            let_every_sequence_advance()
            (tmp_path / "staged" / "tally" / "2").rename(repository / "tally" / "2")
            replicas[0].reload(("tally", "2"))
            let_every_sequence_advance()
            for number, stop in enumerate(["terminate", "kill"]):
                getattr(replicas[number].process, stop)()
                assert replicas[number].process.wait(20) == (0, -9)[number]
                ports[number] = stack.enter_context(Server(*command)).port
                let_every_sequence_advance()
            store_has_failed.set()
            master.stop()
            let_every_sequence_advance()
        finally:
            done.set()
        for future in futures:
            future.result()
    assert set(itertools.chain(*(calls.versions for calls in clients))) == {"1", "2"}
    assert sum(len(calls.lost) for calls in clients) < 50
