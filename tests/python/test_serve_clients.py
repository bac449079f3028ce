"""The unmodified tritonclient, over HTTP and gRPC."""

import queue
import signal
import ssl
import wave
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from onnx import TensorProto, helper
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException

import rondel
from conftest import ROOT, SHARED_MODELS
from onnx_models import SANITIZED
from servers import (
    Server,
    make_certificate,
    needs_server,
    save_model,
    save_tally,
    triton_inputs,
    wait_until,
)

pytestmark = needs_server
MORSE = ROOT / "examples" / "demo" / "morse.onnx"
SILERO = SHARED_MODELS / "silero_vad" / "model.onnx"
DTYPES = ["bool", "float16", "float32", "float64"]
DTYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    save_tally(folder / "tally" / "3" / "model.onnx")
    codes = {name: helper.np_dtype_to_tensor_dtype(np.dtype(name)) for name in DTYPES}
    save_model(
        folder / "echo all.onnx",
        [helper.make_node("Transpose", [name], [name + "'"]) for name in DTYPES],
        *([(name + mark, code, [None]) for name, code in codes.items()] for mark in ("", "'")),
    )
    with Server(folder, MORSE, *[SILERO][: SILERO.exists()]) as running:
        yield running


@pytest.fixture(params=["http", "grpc"])
def protocol(request):
    return request.param


def client_of(server, protocol, **options):
    module = getattr(tritonclient, protocol)
    return module, module.InferenceServerClient(getattr(server, protocol), **options)


def tally_inputs(module, x, pick=0):
    return triton_inputs(module, {"x": np.float32([x]), "pick": np.int64(pick)})


def run_sequences(server, protocol, model, sequences, output):
    """Interleaves them, from several threads or on one gRPC stream. Gives each one's outputs."""

    def requests(module, numbers):
        for step in range(len(sequences[0])):
            for number in numbers:
                flags = {"sequence_start": step == 0, "sequence_end": step + 1 == len(sequences[0])}
                flags["sequence_id"] = number + 1 if number % 2 else f"speaker {number}"
                yield number, triton_inputs(module, sequences[number][step]), flags

    def call_for(numbers):
        module, client = client_of(server, protocol)
        with client:
            for number, inputs, flags in requests(module, numbers):
                outputs[number].append(client.infer(model, inputs, **flags).as_numpy(output))

    outputs = [[] for _ in sequences]
    if protocol != "stream":
        with ThreadPoolExecutor() as pool:
            list(pool.map(call_for, np.arange(len(sequences)).reshape(2, -1).tolist()))
        return outputs
    module, client = client_of(server, "grpc")
    replies = []
    with client:
        client.start_stream(lambda result, error: replies.append(result or error))
        for number, inputs, flags in requests(module, range(len(sequences))):
            client.async_stream_infer(model, inputs, request_id=str(number), **flags)
    for result in replies:
        outputs[int(result.get_response().id)].append(result.as_numpy(output))
    return outputs


def check_sequences(server, protocol, model, path, sequences, output):
    session = rondel.Session(path)
    got = run_sequences(server, protocol, model, sequences, output)
    for chunks, outputs in zip(sequences, got, strict=True):
        stream = session.stream()
        expected = [stream.push(chunk)[output] for chunk in chunks]
        np.testing.assert_array_equal(np.concatenate(outputs), np.concatenate(expected))
    assert server.metric("open_sequences") == 0


@pytest.mark.parametrize("way", ["http", "stream"])
def test_fifty_sequences_of_speech_give_the_local_results(server, way, shared_models):
    with wave.open(str(shared_models / "speech.wav")) as audio:
        samples = np.frombuffer(audio.readframes(audio.getnframes()), np.int16) / np.float32(32768)
    sequences = []
    for number in range(50):  # Each hears the whole recording, from a place of its own.
        signal_ = np.pad(np.roll(samples, 2500 * number), (64, 0))
        frames = np.lib.stride_tricks.sliding_window_view(signal_, 576)[::512]
        chunks = [{"input": frame[None], "sr": np.int64(16000)} for frame in frames]
        sequences.append(chunks[:10] if SANITIZED else chunks)
    check_sequences(server, way, "silero_vad", SILERO, sequences, "output")


@pytest.mark.parametrize("way", ["http", "grpc", "stream"])
def test_a_whole_sequence_model_takes_chunks_of_any_length(server, way):
    rng = np.random.default_rng(0)
    sequences = [
        [{"signal": rng.random((length, 1, 1), np.float32)} for length in rng.choice([0, 1, 7], 4)]
        for _ in range(50)
    ]
    check_sequences(server, way, "morse", MORSE, sequences, "probabilities")


def extremes(name):
    if name == "bool":
        return np.array([True, False])
    if "int" in name:
        return np.array([np.iinfo(name).min, np.iinfo(name).max, 1], name)
    return np.array([-0.0, 0.1, 1 / 3, np.nan, -np.inf, 6e4], name)


@pytest.mark.parametrize(
    ("way", "sent", "options"),
    [
        ("grpc", {}, {}),
        ("grpc", {}, {"compression_algorithm": "gzip"}),
        ("http", {}, {"request_compression_algorithm": "gzip"}),
        ("http", {}, {"request_compression_algorithm": "deflate"}),
        ("http", {"binary_data": False}, {}),
    ],
)
@pytest.mark.parametrize("copies", [0, 1, 3000])
def test_every_type_comes_back_unchanged(server, way, sent, options, copies):
    module, client = client_of(server, way)
    feeds = {name: np.tile(extremes(name), copies) for name in DTYPES}
    wanted = [module.InferRequestedOutput(name + "'", **sent) for name in DTYPES[::-1]]
    with client:
        inputs = triton_inputs(module, feeds, **sent)
        result = client.infer("echo all", inputs, outputs=wanted, **options)
    for name, fed in feeds.items():
        got = result.as_numpy(name + "'")
        assert (got.tobytes(), got.shape) == (fed.tobytes(), fed.shape), name


def test_strings(tmp_path):
    text = [[(name, TensorProto.STRING, ["n"])] for name in ("x", "y", "id")]
    save_model(tmp_path / "echo.onnx", [helper.make_node("Identity", ["x"], ["y"])], *text[:2])
    joins = [helper.make_node("Concat", ["x", "id"], ["y"], axis=0)]
    outputs = [("y", TensorProto.STRING, ["m"])]
    inputs = [*text[0], ("id", TensorProto.STRING, [1])]
    save_model(tmp_path / "tagged" / "1" / "model.onnx", joins, inputs, outputs)
    (tmp_path / "tagged" / "config.pbtxt").write_text(
        'sequence_batching { control_input [{ name: "id" control '
        "[{ kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_STRING }] }] }"
    )
    words = ["caf\u00e9".encode(), b"", b'a"\0b']
    with Server(tmp_path) as own:
        for way, sent in [("grpc", {}), ("http", {}), ("http", {"binary_data": False})]:
            module, client = client_of(own, way)
            given = words if sent else [*words, b"\xff"]
            inputs = triton_inputs(module, {"x": np.array(given, object)}, **sent)
            wanted = [module.InferRequestedOutput("y", **sent)]
            with client:
                got = client.infer("echo", inputs, outputs=wanted).as_numpy("y").tolist()
                assert [word.encode() if sent else word for word in got] == given
                flags = {"sequence_id": f"{way} {sent}", "sequence_start": True}
                for _ in range(2):  # The second is a repeat.
                    result = client.infer("tagged", inputs, parameters={"chunk_number": 0}, **flags)
                    assert result.as_numpy("y").tolist() == [*given, flags["sequence_id"].encode()]

        request = service_pb2.ModelInferRequest(model_name="echo")
        request.inputs.add(name="x", datatype="BYTES", shape=[1]).contents.bytes_contents.append(
            b"ab"
        )
        with grpc.insecure_channel(own.grpc) as channel:
            infer = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer
            assert infer(request).raw_output_contents == [b"\2\0\0\0ab"]
            request.inputs[0].ClearField("contents")
            for raw, cause in [(b"\3\0\0\0ab", "cut off"), (b"\0", "cut off"), (b"", "got 0")]:
                request.raw_input_contents[:] = [raw]
                with pytest.raises(grpc.RpcError, match=cause):
                    infer(request)
        raw = {"Inference-Header-Content-Length": "0"}
        assert own.call("/v2/models/echo/infer", b"abc", raw)[1].endswith(b"\3\0\0\0abc")
        with tritonclient.http.InferenceServerClient(own.http) as client:
            inputs = triton_inputs(tritonclient.http, {"x": np.array([b"\xff"], object)})
            as_json = [tritonclient.http.InferRequestedOutput("y", binary_data=False)]
            with pytest.raises(InferenceServerException, match="not UTF-8"):
                client.infer("echo", inputs, outputs=as_json)


def test_typed_contents_over_grpc(server):
    request = service_pb2.ModelInferRequest(model_name="tally", id="mine")
    request.inputs.add(name="x", datatype="FP32", shape=[2]).contents.fp32_contents.extend([4, 5])
    request.inputs.add(name="pick", datatype="INT64", shape=[1]).contents.int64_contents.append(1)
    with grpc.insecure_channel(server.grpc) as channel:
        infer = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer
        response = infer(request)
        assert (response.id, response.model_version) == ("mine", "3")
        assert response.raw_output_contents == [np.float32(5).tobytes()]
        request.inputs.add(name="z", datatype="INT8", shape=[1]).contents.int_contents.append(128)
        with pytest.raises(grpc.RpcError, match="value 0 is not one that INT8 can hold"):
            infer(request)
        request.raw_input_contents.append(b"")
        with pytest.raises(grpc.RpcError, match="expected raw_input_contents for each of 3"):
            infer(request)
        service = "/inference.GRPCInferenceService/"
        for method, code in [("ModelInfer", "INVALID_ARGUMENT"), ("TraceSetting", "UNIMPLEMENTED")]:
            with pytest.raises(grpc.RpcError, match=code):
                channel.unary_unary(service + method)(b"\xff\xff")


def test_health_metadata_configuration_and_statistics(server, protocol):
    module, client = client_of(server, protocol)
    as_json = {"as_json": True} if protocol == "grpc" else {}
    with client:
        assert client.is_server_live()
        assert client.is_server_ready()
        models = [("tally", ""), ("tally", "3"), ("tally", "1"), ("absent", "")]
        assert [client.is_model_ready(*model) for model in models] == [True, True, False, False]
        about = client.get_server_metadata(**as_json)
        assert (about["version"], "sequence" in about["extensions"]) == (rondel.__version__, True)

        metadata = client.get_model_metadata("tally", **as_json)
        tensors = [*metadata["inputs"], *metadata["outputs"]]
        described = [
            (t["name"], t["datatype"], list(map(int, t.get("shape", [])))) for t in tensors
        ]
        assert described == [("x", "FP32", [-1]), ("pick", "INT64", [1]), ("y", "FP32", [1])]
        config = client.get_model_config("tally", **as_json)
        config = config.get("config", config)
        tensors = [*config["input"], *config["output"]]
        assert described == [
            (t["name"], t["data_type"][5:], list(map(int, t.get("dims", [])))) for t in tensors
        ]
        assert config["input"][1]["reshape"] in ({}, {"shape": []})
        assert int(config["sequence_batching"]["max_sequence_idle_microseconds"]) == 60_000_000
        config = client.get_model_config("echo all", **as_json)
        metadata = client.get_model_metadata("echo all", **as_json)
        assert [t["data_type"][5:] for t in config.get("config", config)["input"]] == [
            t["datatype"] for t in metadata["inputs"]
        ]

        def counts():
            (own,) = client.get_inference_statistics("tally", **as_json)["model_stats"]
            totals = own["inference_stats"]
            return np.array([int(totals[kind].get("count", 0)) for kind in ("success", "fail")])

        before = counts()
        client.infer("tally", tally_inputs(module, 1))
        with pytest.raises(InferenceServerException, match="must specify the START flag"):
            client.infer("tally", tally_inputs(module, 1), sequence_id=404)
        assert (counts() - before).tolist() == [1, 1]
        assert len(client.get_inference_statistics(**as_json)["model_stats"]) >= 3
        with pytest.raises(InferenceServerException, match="--allow-load"):
            client.unload_model("tally")
        classes = [module.InferRequestedOutput("y", class_count=2)]
        with pytest.raises(InferenceServerException, match="classification"):
            client.infer("tally", tally_inputs(module, 1), outputs=classes)


def test_a_faulty_chunk_fails_alone_and_the_stream_stays_open(server):
    module, client = client_of(server, "grpc")
    rng = np.random.default_rng(0)
    replies, expected, sums = [], [], {}
    with client:
        client.start_stream(lambda result, error: replies.append(error or result.as_numpy("y")[0]))
        for step in range(1000):
            sequence = step % 40 + 1
            is_faulty = step >= 40 and rng.random() < 0.1
            sums[sequence] = sums.get(sequence, 0) + (0 if is_faulty else step)
            expected.append(None if is_faulty else sums[sequence])
            # A faulty start must not replace the sequence, nor a faulty end close it.
            flags = {"sequence_start": step < 40 or (is_faulty and step % 3 == 0)}
            flags["sequence_end"] = bool(is_faulty and step % 3 == 1)
            inputs = tally_inputs(module, step, pick=5 * is_faulty)
            client.async_stream_infer("tally", inputs, sequence_id=sequence, **flags)
    assert [None if isinstance(r, Exception) else r for r in replies] == expected
    assert all("Gather" in str(r) for r in replies if isinstance(r, Exception))
    for sequence, total in sums.items():
        assert server.add(0, sequence, end=True) == total


def test_grpc_health_and_the_final_response(server):
    with grpc.insecure_channel(server.grpc) as channel:
        check = channel.unary_unary("/grpc.health.v1.Health/Check")
        assert check(b"") == b"\x08\x01"  # Field 1, the status, is SERVING.
        with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
            check(b"\x0a\x05other")
    module, client = client_of(server, "grpc")
    replies = []
    with client:
        client.start_stream(lambda result, error: replies.append(result.get_response()))
        client.async_stream_infer(
            "tally", tally_inputs(module, 1), enable_empty_final_response=True
        )
    assert [reply.parameters["triton_final_response"].bool_param for reply in replies] == [True]


def test_an_error_can_end_the_stream_with_a_status(server):
    module, client = client_of(server, "grpc")
    errors = queue.Queue()
    with client:
        client.start_stream(
            lambda result, error: errors.put(error), headers={"triton_grpc_error": "true"}
        )
        client.async_stream_infer("absent", tally_inputs(module, 1))
        assert errors.get(timeout=20).status() == "StatusCode.NOT_FOUND"


def test_loading_and_unloading(protocol, tmp_path):
    repository = tmp_path / "repository"
    save_tally(repository / "tally" / "9" / "model.onnx")
    (repository / "tally" / "config.pbtxt").write_text("sequence_batching { state [] }")
    with Server(repository, "--allow-load") as server:
        _, client = client_of(server, protocol)
        assert server.add(2, "a", start=True) == 2
        client.load_model("tally")
        assert server.add(2, "a") == 4  # It was unchanged.

        (repository / "tally" / "10").mkdir()
        (repository / "tally" / "10" / "model.onnx").write_text("half a file")
        with pytest.raises(InferenceServerException, match="cannot load model 'tally'"):
            client.load_model("tally")
        assert server.add(2, "a") == 6
        save_tally(repository / "tally" / "10" / "model.onnx", "Neg")
        client.load_model("tally")
        assert (server.add(2, "a"), server.add(2, "a", start=True)) == (8, -2)

        client.unload_model("tally")
        assert server.add(1)[0] == 404
        index = client.get_model_repository_index(**{"as_json": True} if protocol == "grpc" else {})
        assert (index["models"] if protocol == "grpc" else index) == [
            {"name": "tally", "version": "10", "state": "UNAVAILABLE", "reason": "unloaded"}
        ]

        outside = save_tally(tmp_path / "outside" / "model.onnx").parent
        (repository / "link").symlink_to(outside)
        for name in ["../outside", str(outside), "..", "link"]:
            with pytest.raises(InferenceServerException, match=r"no '|link out of|there is no"):
                client.load_model(name)
        with pytest.raises(InferenceServerException, match="files of its own"):
            client.load_model("tally", config="{}")
        client.close()


def test_sighup_reads_the_repository_again(tmp_path):
    save_tally(tmp_path / "tally.onnx")
    gone = save_tally(tmp_path / "gone.onnx")
    with Server(tmp_path) as server:
        assert server.add(1, "a", start=True) == 1
        gone.unlink()
        (tmp_path / "broken.onnx").write_text("no model")
        save_tally(tmp_path / "new" / "model.onnx", "Neg")
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: server.add(1, model="new") == -1)
        assert (server.add(1, "a"), server.add(1, model="gone")[0]) == (2, 404)
        wait_until(lambda: "cannot load model 'broken'" in server.log())


def test_tls_and_a_token(protocol, tmp_path):
    certificate, key = make_certificate(tmp_path)
    (tmp_path / "token").write_text("s3cret\r\n", "utf-8-sig")
    flags = ["--tls-cert", certificate, "--tls-key", key, "--token-file", tmp_path / "token"]
    trust = {"root_certificates": str(certificate)}
    if protocol == "http":
        trust = {"ssl_context_factory": lambda **_: ssl.create_default_context(cafile=certificate)}
    with Server(save_tally(tmp_path / "tally.onnx"), *flags) as server:
        module, client = client_of(server, protocol, ssl=True, **trust)
        with client:
            assert client.is_server_ready()
            for wrong in [None, *({"authorization": f"Bearer {t}"} for t in ("s3cre", "s3creT"))]:
                with pytest.raises(InferenceServerException, match="the server's token"):
                    client.infer("tally", tally_inputs(module, 3), headers=wrong)
                with pytest.raises(InferenceServerException, match="the server's token"):
                    client.get_model_metadata("tally", headers=wrong)
            right = {"authorization": "Bearer s3cret"}
            assert client.infer("tally", tally_inputs(module, 3), headers=right).as_numpy("y") == 3
        with pytest.raises(ConnectionError):
            server.call("/v2/health/live")


def test_grpc_limits(tmp_path):
    flags = ["--max-body-bytes=1kB", "--max-connections=2", "--client-timeout=0.3"]
    with Server(save_tally(tmp_path / "tally.onnx"), *flags) as server:
        module, client = client_of(server, "grpc")
        with client, grpc.insecure_channel(server.grpc) as channel:
            large = triton_inputs(module, {"x": np.ones(300, np.float32), "pick": np.int64(0)})
            with pytest.raises(InferenceServerException, match="RESOURCE_EXHAUSTED"):
                client.infer("tally", large)
            silence = queue.Queue()

            def open_call(method):
                call = channel.stream_stream(f"/inference.GRPCInferenceService/{method}")
                return call(iter(silence.get, None))

            assert open_call("ModelInfer").code() == grpc.StatusCode.CANCELLED
            wait_until(lambda: server.metric("grpc_calls") == 0)
            streams = [open_call("ModelStreamInfer") for _ in range(2)]
            wait_until(lambda: server.metric("grpc_calls") == 2)
            with pytest.raises(InferenceServerException, match=r"UNAVAILABLE.*limit of 2 calls"):
                client.infer("tally", tally_inputs(module, 1))
            streams[0].cancel()
            wait_until(lambda: server.metric("grpc_calls") == 1)
            assert client.infer("tally", tally_inputs(module, 1)).as_numpy("y") == 1
            for _ in range(3):
                silence.put(None)
