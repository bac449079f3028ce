"""Parts of a graph that run on other servers."""

import http.server
import json
import os
import pickle
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.utils
import pytest
from onnx import TensorProto, helper

import rondel
from servers import Server, make_certificate, needs_server, save_model

pytestmark = needs_server
FAR = rondel.Annotation(device="far")


def save_unary(path, op):
    tensors = ([(name, TensorProto.FLOAT, [None] * 3)] for name in "xy")
    return save_model(path, [helper.make_node(op, ["x"], ["y"])], *tensors)


def negating(*urls, annotation=FAR, **options):
    """A session whose Neg is the remote model `part`."""
    graph = rondel.GraphBuilder()
    x = graph.input("x", [None] * 3)
    if annotation.key:
        graph.input("user", [None], np.int64)
    graph.output("out", graph.op("Identity", graph.op("Neg", x, name="y", annotation=annotation)))
    return rondel.Session(
        graph.build(), backends={"far": rondel.RemoteBackend(urls, "part", **options)}
    )


X = np.arange(1, 121, dtype=np.float32).reshape(3, 20, 2)


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    """The second serves another function, so a result shows which one it came from."""
    folder = tmp_path_factory.mktemp("models")
    with (
        Server(save_unary(folder / "a" / "part.onnx", "Neg")) as a,
        Server(save_unary(folder / "b" / "part.onnx", "Abs")) as b,
    ):
        yield [f"http://{server.http}" for server in (a, b)]


def test_a_models_head_runs_remotely(morse_model, tmp_path):
    model = rondel.Model.load(morse_model)
    head = [node for node in model.nodes() if node.name.startswith(("/0/head", "/1"))]
    for node in head:
        model.annotate(node.name, FAR)
    part = tmp_path / "head.onnx"
    onnx.utils.extract_model(morse_model, part, head[0].inputs[:1], ["probabilities"])
    signals = [{"signal": x} for x in np.random.default_rng(0).random((8, 300, 2, 1), np.float32)]
    with Server(part) as server, ThreadPoolExecutor(4) as pool:
        far = rondel.RemoteBackend([f"http://{server.http}/"], "head")
        session = rondel.Session(model, backends={"far": far})
        results = list(pool.map(lambda feeds: session.run(None, feeds), signals))
        assert server.metric("request_seconds_count") == len(signals)
    for feeds, got in zip(signals, results, strict=True):
        np.testing.assert_allclose(got, rondel.Session(morse_model).run(None, feeds), atol=1e-6)


def test_replicas_take_turns(replicas):
    session = negating(*replicas)
    assert [session.run(None, {"x": X})[0][0, 0, 0] for _ in range(4)] == [-1, 1, -1, 1]


def test_under_shard_the_key_picks_the_replica(replicas):
    def signs(keys):
        hashes = [(int(key) * 0x9E3779B97F4A7C15 % 2**64 >> 32) * 2 >> 32 for key in keys]
        return 2 * np.float32(hashes) - 1

    shard = rondel.Annotation(device="far", scheme="shard", key="user")
    session = negating(*replicas, annotation=shard)
    keys = np.arange(-10, 10) * 7
    assert len(set(signs(keys))) == 2
    for user in (keys, keys[::-1], keys[:1], keys[1:2], np.zeros(20, np.int64)):
        (got,) = session.run(None, {"x": X, "user": user})
        np.testing.assert_array_equal(got, X * signs(user)[:, None])
    assert session.run(None, {"x": X[:, :0], "user": keys[:0]})[0].shape == (3, 0, 2)

    with pytest.raises(rondel.Error, match=r"the key has 3 rows, and 'x' is float32 \[3, 20, 2\]"):
        session.run(None, {"x": X, "user": keys[:3]})
    session = negating(*replicas, annotation=shard, batch_axes={"x": 0, "y": 0})
    (got,) = session.run(None, {"x": X, "user": keys[:3]})
    np.testing.assert_array_equal(got, X * signs(keys[:3])[:, None, None])


def test_failures_name_the_replica_and_leave_the_session_usable(tmp_path):
    part = save_unary(tmp_path / "part.onnx", "Neg")
    with Server(part) as server:
        url = f"http://{server.http}"
        session = negating(url)
        np.testing.assert_array_equal(session.run(None, {"x": X})[0], -X)
        with pytest.raises(rondel.Error, match=rf"'part' at {url}: status 400: .*'z'"):
            negating(url, names={"x": "z"}).run(None, {"x": X})
    with Server(part, port=server.port):  # The kept connection is stale.
        np.testing.assert_array_equal(session.run(None, {"x": X})[0], -X)
    with pytest.raises(rondel.Error, match="Connection refused"):
        session.run(None, {"x": X})


def test_a_silent_server_meets_the_deadline():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        session = negating(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=0.05)
        with pytest.raises(rondel.TimedOut, match="no answer came before the deadline"):
            session.run(None, {"x": X})


def test_another_kind_of_server_may_answer_in_json_and_close():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            output = {"name": "y", "datatype": "FP32", "shape": [1, 1, 2], "data": [[[5, 6]]]}
            self.wfile.write(json.dumps({"outputs": [output]}).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        session = negating(f"http://127.0.0.1:{server.server_port}")
        assert session.run(None, {"x": X[:1, :1]})[0].tolist() == [[[5, 6]]]
        with pytest.raises(rondel.Error, match=r"'y' to be float32 \[3, 20, 2\], got float32 \[1,"):
            session.run(None, {"x": X})
        server.shutdown()


def test_tls_and_a_token(tmp_path):
    certificate, key = make_certificate(tmp_path)
    (tmp_path / "token").write_text("s3cret")
    flags = ["--tls-cert", certificate, "--tls-key", key, "--token-file", tmp_path / "token"]
    with Server(save_unary(tmp_path / "part.onnx", "Neg"), *flags) as server:
        url, trust = f"https://{server.http}", {"authority_file": str(certificate)}
        (got,) = negating(url, token="s3cret", **trust).run(None, {"x": X})
        np.testing.assert_array_equal(got, -X)
        for session, cause in [
            (negating(url, **trust), "status 401"),
            (negating(url, token="s3cret"), "certificate verify failed"),
            (negating(url.replace("127.0.0.1", "127.1"), **trust), "certificate verify failed"),
        ]:
            with pytest.raises(rondel.Error, match=cause):
                session.run(None, {"x": X})


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_session_survives_pickling_and_a_fork(replicas, tmp_path):
    backends = {"far": rondel.RemoteBackend(replicas[:1], "part")}
    session = rondel.Session(
        save_unary(tmp_path / "m.onnx", "Abs"), device="far", backends=backends
    )
    session = pickle.loads(pickle.dumps(session))
    np.testing.assert_array_equal(session.run(None, {"x": X})[0], -X)
    if (child := os.fork()) == 0:
        try:
            os._exit(int((session.run(None, {"x": X})[0] != -X).any()))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    ("urls", "options", "cause"),
    [
        ([], {}, "needs a replica"),
        (["127.0.0.1:8000"], {}, "no scheme"),
        (["grpc://127.0.0.1"], {}, "http:// or https://"),
        (["http://127.0.0.1:99999"], {}, "its port"),
        (["http://127.0.0.1"], {"timeout": float("nan")}, "a timeout above 0"),
        (["http://127.0.0.1"], {"token": "a\r\nb"}, "a token of printable"),
        (["http://127.0.0.1"], {"names": 3}, "'names' has its type"),
    ],
)
def test_unusable_options_are_refused(urls, options, cause):
    with pytest.raises(rondel.Error, match=cause):
        negating(*urls, **options)
