"""A sequence on a WebSocket."""

import json
import ssl

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import rondel
from conftest import ROOT
from servers import Server, make_certificate, needs_server, save_tally, tally_request, wait_until

pytestmark = needs_server
MORSE = ROOT / "examples" / "demo" / "morse.onnx"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    tally = save_tally(tmp_path_factory.mktemp("models") / "tally.onnx")
    with Server(tally, MORSE, "--max-body-bytes=200kB") as running:
        yield running


def open_socket(server, path="tally/stream?pick=0", scheme="ws", **options):
    return connect(f"{scheme}://{server.http}/v2/models/{path}", proxy=None, **options)


def ask(socket, message):
    socket.send(message if isinstance(message, str) else np.float32(message).tobytes())
    answer = json.loads(socket.recv(20))
    return answer.get("error") or answer["outputs"][0]["data"]


def close_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        socket.recv(20)
    return closed.value.rcvd.code


def status_of_opening(*arguments, **options):
    try:
        with open_socket(*arguments, **options):
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


def test_frames_give_what_a_local_stream_gives(server):
    chunks = np.split(np.random.default_rng(0).random((30, 1, 1), np.float32), [1, 1, 12])
    stream = rondel.Session(MORSE).stream()
    with open_socket(server, "morse/stream") as socket:
        for chunk in chunks:  # A client need not wait for the answers.
            socket.send(chunk.tobytes())
        for chunk in chunks:
            (output,) = json.loads(socket.recv(20))["outputs"]
            assert (
                output["data"] == stream.push({"signal": chunk})["probabilities"].ravel().tolist()
            )


def test_each_socket_is_a_sequence_that_ends_with_it(server):
    with open_socket(server) as one, open_socket(server, "tally/stream?pick=1&shape=-1") as other:
        assert [ask(one, [1]), ask(other, [0, 10]), ask(one, [2] * 20_000)] == [[1], [10], [3]]
        assert ask(other, json.dumps(tally_request(5))) == [15]
        assert server.metric("open_sequences") >= 2
        assert {server.add(1, number)[0] for number in range(1, 6)} == {400}
    wait_until(lambda: server.metric("open_sequences") == 0)


def test_a_refused_frame_closes_the_socket(server):
    for path, message, cause in [
        ("tally/stream?pick=3", [1], "Gather"),
        ("tally/stream", [1], "2 are lacking"),
        ("tally/stream?pick=0&shape=2", [1], "expected 8 bytes"),
        ("tally/stream?pick=0&shape=-1,-1", [1], "more than one free extent"),
        ("tally/stream", "{", "malformed JSON"),
    ]:
        with open_socket(server, path) as socket:
            assert (cause in ask(socket, message), close_code(socket)) == (True, 1008)
    with open_socket(server) as socket, pytest.raises(ConnectionClosed):
        ask(socket, [0] * 60_000)
    paths = [
        "absent/stream",
        "tally/versions/2/stream",
        "tally/stream?pik=0",
        "tally/stream?pick=x",
    ]
    assert [status_of_opening(server, path) for path in paths] == [404, 404, 400, 400]
    assert server.call("/v2/models/tally/stream")[0] == 400


def test_the_token_the_origin_and_tls(tmp_path):
    certificate, key = make_certificate(tmp_path)
    (tmp_path / "token").write_text("s3&cret")
    flags = ["--tls-cert", certificate, "--tls-key", key, "--token-file", tmp_path / "token"]
    with Server(
        save_tally(tmp_path / "tally.onnx"), *flags, "--allow-origin=https://app.test"
    ) as own:
        tls = {"scheme": "wss", "ssl": ssl.create_default_context(cafile=certificate)}
        path = "tally/stream?pick=0&access_token=s3%26cret"
        header = {"Authorization": "Bearer s3&cret"}
        assert [status_of_opening(own, **tls), status_of_opening(own, path[:-1], **tls)] == [
            401,
            401,
        ]
        assert status_of_opening(own, additional_headers=header, **tls) == 101
        origins = ["https://app.test", f"https://{own.http}", "https://app.test.evil.test", "null"]
        statuses = [status_of_opening(own, path, origin=origin, **tls) for origin in origins]
        assert statuses == [101, 101, 403, 403]
        with open_socket(own, path, **tls) as socket:
            assert [ask(socket, [1]), ask(socket, [2])] == [[1], [3]]
            assert not socket.socket.session.has_ticket, "a ticket can stall this client"


def test_a_socket_keeps_its_version_and_is_closed_when_the_server_stops(tmp_path):
    save_tally(tmp_path / "tally" / "1" / "model.onnx")
    with Server(tmp_path) as own, open_socket(own) as old:
        assert ask(old, [100]) == [100]
        save_tally(tmp_path / "tally" / "2" / "model.onnx", "Neg")
        own.reload(("tally", "2"))
        with open_socket(own) as new:
            assert [ask(old, [1]), ask(new, [1])] == [[101], [-1]]
            old.close()
            wait_until(lambda: own.index() == {("tally", "2"): "READY"})
            own.process.terminate()
            assert (close_code(new), own.process.wait(20)) == (1001, 0)
