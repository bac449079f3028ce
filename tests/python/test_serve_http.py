"""Sequences, limits and bad clients, over plain HTTP."""

import gzip
import http.client
import json
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rondel
from onnx_models import SANITIZED
from servers import Server, needs_server, paused, save_tally, tally_request, wait_until

pytestmark = needs_server
INFER = "/v2/models/tally/infer"


@pytest.fixture(scope="module")
def tally(tmp_path_factory):
    return save_tally(tmp_path_factory.mktemp("models") / "tally.onnx")


@pytest.fixture(scope="module")
def server(tally):
    with Server(tally, "--max-body-bytes=100kB") as running:
        yield running


@pytest.fixture
def bystander(server):
    """A sequence that is open across the test, and must be unharmed."""
    assert server.add(1, "bystander", start=True) == 1
    yield
    assert server.add(1, "bystander", end=True) == 2


def wire(body, *headers):
    body = json.dumps(body).encode() if isinstance(body, dict) else body
    lines = [f"POST {INFER} HTTP/1.1", f"Content-Length: {len(body)}", *headers, "", ""]
    return "\r\n".join(lines).encode() + body


def reply_on(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read())


def refused(outcome, status, cause):
    return outcome[0] == status and re.search(cause, str(outcome[1]))


def test_a_sequence_starts_goes_on_and_ends(server):
    assert refused(server.add(1, 7), 400, "sequence '7' is unknown")
    assert [server.add(1, 7, start=True), server.add(2, "7"), server.add(4, 7)] == [1, 3, 7]
    assert server.add(5, 7, start=True) == 5  # As in Triton, a start replaces it.
    assert server.add(1, 7, end=True) == 6
    assert refused(server.add(1, 7), 400, "has ended")
    assert server.add(3, 2**64 - 1, start=True, end=True) == 3
    assert refused(server.add(1, 0, start=True), 400, "need a sequence_id")


def test_a_request_without_an_id_keeps_nothing(server):
    assert [server.add(2), server.add(2)] == [2, 2]
    assert server.call(INFER, json.dumps(tally_request(2), indent=2).encode("utf-8-sig"))[0] == 200
    request = tally_request(2)
    request["inputs"].append({"name": "sum_in", "datatype": "FP32", "shape": [1], "data": [[40]]})
    outputs = server.call(INFER, request)[1]["outputs"]
    assert [(o["name"], o["data"]) for o in outputs] == [("y", [42]), ("sum_out", [42])]


def test_chunk_numbers_make_a_retry_safe(server):
    def add(x, chunk, **flags):
        return server.add(x, "numbered", chunk_number=chunk, **flags)

    assert [add(1, 1, start=True), add(1, 1, start=True), add(2, 2), add(2, 2)] == [1, 1, 3, 3]
    assert refused(add(4, 4), 409, "expected chunk 3, got 4")
    assert refused(add(1, 1), 409, "expected chunk 3, got 1")
    assert refused(add(9, 2), 409, "chunk 2 has been applied, with other inputs")
    assert refused(add(1, 1, start=True), 409, "is open, at chunk 2")
    assert refused(server.add(1, "numbered", start=True), 409, "is open, at chunk 2")
    assert refused(add(4, 3, pick=1), 400, "Gather")
    assert [add(4, 3), add(8, 4, end=True), add(8, 4, end=True)] == [7, 15, 15]
    assert refused(add(1, 5), 400, "has ended")
    assert add(5, 0, start=True, end=True) == 5


def edited(**changes):
    request = tally_request(100, "bystander")
    request["inputs"][0] |= changes
    return request


def binary(size, data, length=None):
    text = json.dumps(edited(data=None, parameters={"binary_data_size": size})).encode()
    return text + data, {"Inference-Header-Content-Length": str(length or len(text))}


GOOD = tally_request(100, "bystander")


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (json.dumps(GOOD)[:-1], {}, 400, "malformed JSON at byte"),
        (json.dumps(GOOD) + "\0}", {}, 400, "malformed JSON"),
        (b'{"id": "\xf0', {}, 400, "malformed JSON"),
        (r'{"id": "\udc00"}', {}, 400, "malformed JSON"),
        ("", {}, 400, "malformed JSON"),
        ("[" * 90_000, {}, 400, "nested more than 40"),
        ("[]", {}, 400, "expected a JSON object"),
        ({}, {}, 400, "'inputs' is missing"),
        ({"inputs": [3]}, {}, 400, "expected an object"),
        (edited(datatype="BF16"), {}, 400, "expected a datatype"),
        (edited(datatype="BYTES"), {}, 400, "value 0 is not a string"),
        (edited(datatype="BYTES", data=["a"]), {}, 400, "expected float32"),
        (edited(datatype="FP64"), {}, 400, "expected float32"),
        (edited(datatype="UINT8", data=[256]), {}, 400, "not one that UINT8 can hold"),
        (edited(data=["1"]), {}, 400, "value 0 is not"),
        (edited(shape=[2]), {}, 400, "expected 2 values"),
        (edited(shape=[-1]), {}, 400, "negative"),
        (edited(shape=[2**40, 2**40]), {}, 400, "over the limit"),
        (edited(name="pick"), {}, 400, "given twice"),
        (edited(name="z"), {}, 400, "'z'"),
        (GOOD | {"outputs": [{"name": "sum_out"}]}, {}, 400, "expected an output of 'y'"),
        (GOOD | {"outputs": [{"name": "y"}] * 2}, {}, 400, "asked for twice"),
        (tally_request(1, -1), {}, 400, "'sequence_id' to be an integer from 0"),
        (tally_request(1, "a" * 257), {}, 400, "at most 256 bytes"),
        (tally_request(1, "bystander", end="yes"), {}, 400, "true or false"),
        (*binary(4, b"123"), 400, "3 bytes are left"),
        (*binary(3, b"123"), 400, "expected 4 bytes"),
        (*binary(4, b"12345"), 400, "1 bytes after the JSON"),
        (*binary(4, b"1234", 9999), 400, "Inference-Header-Content-Length"),
        (*binary(4, b"1234", "-1"), 400, "Inference-Header-Content-Length"),
        (b" " * 3_000_000, {}, 413, "limit of 100000 bytes"),
        ([b" " * 60_000] * 2, {}, 413, "limit of 100000 bytes"),
        (gzip.compress(b" " * 10**6), {"Content-Encoding": "gzip"}, 413, "inflates"),
        (gzip.compress(b"{}")[:-5], {"Content-Encoding": "gzip"}, 400, "not whole gzip"),
        (GOOD, {"Content-Encoding": "br"}, 415, "gzip or deflate"),
        (GOOD, {"Padding": "a" * 20_000}, 431, "header is over"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and value.isprintable() else "",
)
@pytest.mark.usefixtures("bystander")
def test_a_bad_request_is_told_why(server, body, headers, status, cause):
    outcome = server.call(INFER, body, headers)
    assert refused(outcome, status, cause), outcome


@pytest.mark.usefixtures("bystander")
def test_paths_and_methods(server):
    assert server.call("/v2/models/%74ally/versions/1/ready/?a=b")[0] == 200
    assert server.call("/v2/health/live", method="HEAD") == (200, b"")
    assert refused(server.call(INFER), 405, "expected POST")
    assert refused(server.call("/v2/models/%ff%0a"), 404, r"\\xff.*x0a")
    assert refused(server.call("/v2/models/%f"), 400, "hexadecimal")
    assert refused(server.call("/v1"), 404, "there is no '/v1'")
    with server.connect() as connection:
        connection.sendall(b"no HTTP at all\r\n\r\n")
        assert refused(reply_on(connection), 400, "malformed HTTP")
        assert connection.recv(1) == b""


def test_requests_may_come_in_any_pieces(server):
    with server.connect() as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in wire(tally_request(1, "pieces", start=True)):
            connection.send(bytes([byte]))
        assert reply_on(connection)[1]["outputs"][0]["data"] == [1]
        head, _, body = wire(tally_request(1, "pieces"), "Expect: 100-continue").partition(b"{")
        connection.sendall(head)
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        last = wire(tally_request(1, "pieces", end=True), "Connection: close")
        connection.sendall(b"{" + body + wire(tally_request(1, "pieces")) * 50 + last)
        with connection.makefile() as replies:
            sums = re.findall(r'"data":\[(\d+)', replies.read())
    assert list(map(int, sums)) == list(range(2, 54))


@pytest.mark.usefixtures("bystander")
def test_a_disconnect_in_mid_request_applies_nothing(server):
    request = wire(GOOD)
    for cut in (5, 60, len(request) - 1):
        with server.connect() as connection:
            connection.sendall(request[:cut])
    # One that leaves before its answer has been applied, and its retry finds that out.
    with server.connect() as connection:
        connection.sendall(wire(tally_request(3, "left", start=True, chunk_number=0)))
    assert server.add(3, "left", start=True, chunk_number=0) == 3
    wait_until(lambda: server.metric("http_connections") == 1)
    assert server.add(0, "left", end=True) == 3


def test_stalled_clients_and_idle_sequences_time_out(tally):
    flags = ["--client-timeout=0.3", "--idle-timeout=0.3", "--sequence-timeout=0.3"]
    with Server(tally, *flags, "--max-body-bytes=1MB") as server:
        assert server.add(1, "idle", start=True) == 1
        silent, in_header, in_body, answered = (server.connect() for _ in range(4))
        in_header.sendall(wire(GOOD)[:20])
        in_body.sendall(wire(GOOD)[:-1])
        answered.sendall(wire(tally_request(1)))
        assert reply_on(answered)[0] == 200
        for stalled in (in_header, in_body):
            assert refused(reply_on(stalled), 408, "did not arrive within 0.3 s")
        for connection in (silent, in_header, in_body, answered):
            with connection:
                assert connection.recv(1) == b""
        with server.connect() as deaf, pytest.raises(ConnectionError):
            deaf.sendall(wire(tally_request(1) | {"id": "a" * 500_000}) * 100)
        wait_until(lambda: server.metric("sequences_expired_total") == 1)
        assert refused(server.add(1, "idle"), 400, "has expired")
        assert server.metric("open_sequences") == 0


def test_limits_on_sequences_and_connections(tally):
    with Server(tally, "--max-sequences=2", "--max-connections=3") as server:
        with server.connect() as connection:

            def add(*arguments, **flags):
                connection.sendall(wire(tally_request(*arguments, **flags)))
                return reply_on(connection)

            assert [add(1, name, start=True)[0] for name in "aba"] == [200] * 3
            assert refused(add(1, "c", start=True), 503, "limit of 2 open sequences")
            assert [add(1, "a", end=True)[0], add(1, "c", start=True)[0]] == [200] * 2
            with server.connect(), server.connect():
                assert refused(server.add(1, "c"), 503, "limit of 3 connections")
                assert add(1, "c")[1]["outputs"][0]["data"] == [2]
        wait_until(lambda: server.add(0, "c") == 2)


def test_metrics_are_prometheus_text(tmp_path):
    with Server(save_tally(tmp_path / 'a"b.onnx')) as server:
        assert server.add(1, 1, start=True, model="a%22b") == 1
        assert server.add(1, 2, model="a%22b")[0] == 400
        lines = server.call("/metrics")[1].decode().splitlines()
    sample = r'(rondel|nv)_\w+(\{(\w+="([^"\\]|\\.)*",?)+\})? [\d.e+-]+'
    assert [x for x in lines if not re.fullmatch(rf"# (HELP|TYPE) \w+ .+|{sample}", x)] == []
    assert {
        r'rondel_request_seconds_bucket{model="a\"b",le="+Inf"} 1',
        r'rondel_open_sequences{model="a\"b"} 1',
        r'rondel_requests_failed_total{model="a\"b"} 1',
        'rondel_refusals_total{status="400"} 1',
        r'nv_inference_request_success{model="a\"b",version="1"} 1',
        r'nv_inference_request_failure{model="a\"b",version="1",reason="OTHER"} 1',
    } <= set(lines)


@pytest.mark.parametrize("form", ["text", "json"])
def test_the_log_names_its_subject_and_keeps_text_as_text(tally, form):
    hostile = 'a"\n2020-01-01T00:00:00.000Z error \x1b[2J{}'
    with Server(tally, f"--log-format={form}", "--log-level=debug") as server:
        assert server.add(1, hostile, start=True) == 1
        assert server.add(1, hostile, chunk_number=5)[0] == 409
        wait_until(lambda: "expected chunk 1" in server.log())
        lines = server.log().splitlines()
    time = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z"
    if form == "text":
        heads = [re.match(rf'{time} (\w+) model="tally" version="1" ', line) for line in lines]
        assert [head[1] for head in heads] == ["info", "debug", "warning"]
        assert (r'sequence="a\"\n2020' in lines[2], lines[2].isprintable()) == (True, True)
    else:
        entries = [json.loads(line) for line in lines]
        assert all(re.fullmatch(time, entry["time"]) for entry in entries)
        assert [(e["level"], e["model"], e.get("sequence")) for e in entries] == [
            ("info", "tally", None),
            ("debug", "tally", hostile),
            ("warning", "tally", hostile),
        ]


def test_a_raw_binary_request(server, morse_model):
    raw = {"Inference-Header-Content-Length": "0"}
    assert refused(server.call(INFER, b"1234", raw), 400, "can fill one input, but 2 are lacking")
    signal = np.float32([0, 1, 1]).reshape(3, 1, 1)
    (expected,) = rondel.Session(morse_model).run(None, {"signal": signal})
    with Server(morse_model) as morse:
        status, body = morse.call("/v2/models/morse/infer", signal.tobytes(), raw)
        assert (status, body.endswith(expected.tobytes()), b"[3,1,38]" in body) == (200, True, True)
        assert refused(morse.call("/v2/models/morse/infer", b"12345", raw), 400, "got 5")


def test_requests_without_a_sequence_are_batched_and_keep_their_bits(morse_model):
    rng = np.random.default_rng(0)
    signals = [rng.random((length, 1, 1), np.float32) for length in [40] * 47 + [9]]
    signals[20] = np.ones((40, 1, 2), np.float32)  # It is refused by itself.
    session = rondel.Session(morse_model)

    def request_for(signal):
        entry = {"name": "signal", "datatype": "FP32", "shape": signal.shape}
        body = json.dumps({"inputs": [entry | {"data": signal.ravel().tolist()}]})
        return wire(body.encode()).replace(b"/tally/", b"/morse/")

    with Server(morse_model) as server, ThreadPoolExecutor() as pool:
        connections = [server.connect() for _ in signals]
        wait_until(lambda: server.metric("http_connections") > len(signals))
        with paused(server.process):  # So that all arrive at once.
            for connection, signal in zip(connections, signals, strict=True):
                connection.sendall(request_for(signal))
        replies = list(pool.map(reply_on, connections))
        for connection in connections:
            connection.close()
        assert server.metric("batches_total") < len(signals) / 2
    assert [status for status, _ in replies] == [200] * 20 + [400] + [200] * 27
    for signal, (status, body) in zip(signals, replies, strict=True):
        if status == 200:
            (alone,) = session.run(None, {"signal": signal})
            assert body["outputs"][0]["data"] == alone.ravel().tolist()


@pytest.mark.skipif(SANITIZED, reason="a sanitizer holds freed memory back")
def test_memory_is_given_back(tally):
    with Server(tally, "--max-sequences=100") as server, server.connect() as connection:

        def resident_kib_after(numbers):
            for group in np.reshape(numbers, (-1, 100)).tolist():
                requests = [
                    tally_request(1, n, start=True, end=True, chunk_number=0, pick=n % 2)
                    for n in group
                ]
                connection.sendall(b"".join(map(wire, requests)))
                received = b""
                while received.count(b"HTTP/1.1") < len(group):
                    received += connection.recv(1 << 16)
            with open(f"/proc/{server.process.pid}/status") as status:
                return int(re.search(r"VmRSS:\s*(\d+)", status.read())[1])

        warm = resident_kib_after(range(1, 1001))
        assert resident_kib_after(range(1001, 7001)) - warm < 400


def test_states_by_flag_and_a_model_without_sequences(root, tally):
    looks_ahead = root / "tests" / "exported" / "trace_ocr.onnx"
    with Server(tally, looks_ahead, "--state", "sum_in=y") as server:
        outputs = server.call("/v2/models/tally")[1]["outputs"]
        assert [output["name"] for output in outputs] == ["sum_out"]
        assert [server.add(2, 1, start=True), server.add(2, 1)] == [2, 4]
        assert "sequence_batching" not in server.call("/v2/models/trace_ocr/config")[1]
        assert refused(server.add(1, 1, start=True, model="trace_ocr"), 400, "takes no sequences")
        session = rondel.Session(looks_ahead)
        (info,) = session.get_inputs()
        x = np.ones([n if isinstance(n, int) else 16 for n in info.shape], np.float32)
        entry = {"name": info.name, "datatype": "FP32", "shape": x.shape, "data": x.tolist()}
        output = server.call("/v2/models/trace_ocr/infer", {"inputs": [entry]})[1]["outputs"][0]
        assert output["data"] == session.run(None, {info.name: x})[0].ravel().tolist()


def test_a_server_that_cannot_start_says_why(server, tally, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "text.onnx").write_text("two words")
    text = tmp_path / "text.onnx"
    for arguments, status, cause in [
        ([], 2, "MODEL is required"),
        ([tally, "--max-queue=0"], 2, "--max-queue"),
        ([tally, "--client-timeout=nan"], 2, "expected 0.001 to"),
        ([tally, "--token-file", text], 2, "expected one word"),
        ([tally, "--tls-cert", text], 2, "requires --tls-key"),
        ([tally, "--tls-cert", text, "--tls-key", text], 1, "as the TLS certificate"),
        ([tmp_path / "absent.onnx"], 1, "absent.onnx.*No such file"),
        ([tmp_path / "empty"], 1, "found no model"),
        ([text], 1, "cannot load model 'text'"),
        ([tally, tally.parent], 1, "would be served as 'tally'"),
        ([tally, "--state=h=y"], 1, "no model has an input 'h'"),
        ([tally, "--state=sum_in=z"], 1, "'z'"),
        (
            [tally, "--state-store=redis+sentinel://127.0.0.1"],
            1,
            "expected a state store of redis://",
        ),
        ([tally, "--host=here"], 1, "cannot listen for HTTP on here"),
        ([tally, f"--http-port={server.port}"], 1, "Address already in use"),
        ([tally, "--grpc-port=" + server.grpc.split(":")[1]], 1, "cannot listen for gRPC"),
    ]:
        words = list(map(str, arguments))
        words += [f"--{p}-port=0" for p in ("http", "grpc") if f"--{p}-port" not in " ".join(words)]
        done = subprocess.run(
            ["rondel", "serve", *words], capture_output=True, text=True, timeout=20
        )
        assert refused((done.returncode, done.stderr), status, cause), done
