"""The CUDA back end through Python and the commands, on the simulator."""

import ctypes
import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from onnx import TensorProto, helper

import rondel
from onnx_models import SANITIZED
from servers import Server, save_model

STREAMING = ["dtln_1", "gtcrn", "silero_vad"]
MODELS = [*STREAMING, "dfn3_erb_dec", "nnsplit_en", "ppocr_en_rec"]
SIGNAL = {"signal": np.random.default_rng(0).normal(size=(40, 2, 1)).astype(np.float32)}


def has_driver():
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.fixture
def check_program(build_folder):
    return build_folder / "tests" / "cuda" / "rondel_gpu_check"


def test_random_step_nets_match_the_cpu(check_program):
    nets = 50 if SANITIZED else 1000  # A sample finds the same faults of memory.
    done = run(check_program, "sim", "nets", str(nets))
    assert done.returncode == 0, done.stderr
    assert int(re.match(r"(\d+) runs, 0 failures", done.stderr)[1]) >= nets * 2 * 4


@pytest.mark.parametrize("name", MODELS)
def test_every_public_model_matches_the_cpu(check_program, shared_models, name, tmp_path):
    if SANITIZED and name not in STREAMING:
        pytest.skip("the release build runs the larger models")
    shutil.copy(shared_models / name / "model.onnx", tmp_path)
    shutil.unpack_archive(shared_models / name / "inputs.npz", tmp_path / "inputs", "zip")
    done = run(check_program, "sim", "model", tmp_path)
    assert done.returncode == 0, done.stderr
    assert int(re.match(r"(\d+) parts are on the device", done.stdout)[1]) > 0


@pytest.mark.parametrize("name", STREAMING)
def test_a_stream_carries_its_state(shared_models, name):
    folder = shared_models / name
    stored = np.load(folder / "stream.npz")
    feeds = {key[3:]: value[:6] for key, value in stored.items() if key.startswith("in:")}
    session = rondel.Session(folder / "model.onnx", device="cuda:sim")
    stream = session.stream(states=json.loads((folder / "model.json").read_text())["states"])

    at_once = stream.push_many(feeds)
    stream.reset()
    singly = [stream.push({key: value[t] for key, value in feeds.items()}) for t in range(6)]
    for key, got in at_once.items():
        expected = stored["out:" + key]
        assert np.abs(got - expected[:6]).max() <= 1e-4 * np.abs(expected).max()
        np.testing.assert_equal(np.stack([outputs[key] for outputs in singly]), got)


@pytest.mark.usefixtures("each_instruction_set")
def test_the_options_reach_the_device(morse_model):
    def error(**options):
        got = rondel.Session(morse_model, device="cuda:sim", **options).run(None, SIGNAL)
        return np.abs(got[0] - expected).max() / np.abs(expected).max()

    expected = rondel.Session(morse_model).run(None, SIGNAL)[0]
    assert error(cuda_streams=3, cuda_assignment="timestep", cuda_block_steps=7) < 1e-5
    assert 2e-5 < error(cuda_tf32=True) < 1e-2


@pytest.mark.parametrize("shape", [(0, 1, 1), (1, 1, 1), (5, 0, 1)])
def test_empty_and_single_steps_match_the_cpu(morse_model, shape):
    feeds = {"signal": np.ones(shape, np.float32)}
    got, expected = (
        rondel.Session(morse_model, device=d).run(None, feeds) for d in ("cuda:sim", "cpu")
    )
    np.testing.assert_allclose(got[0], expected[0], atol=1e-4, strict=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "f16"}, "expected precision 'fp32' on device 'cuda', got 'f16'"),
        ({"cuda_streams": 0}, "1 to 32 CUDA streams, got 0"),
        ({"cuda_streams": 33}, "1 to 32 CUDA streams, got 33"),
        ({"cuda_block_steps": 257}, "1 to 256 steps in a CUDA block.* got 257"),
        ({"cuda_assignment": "both"}, "'layer', 'timestep', got 'both'"),
        ({"device": "gpu"}, "'cpu', 'cuda', got 'gpu'"),
        ({"device": "cuda:99"}, "cannot use GPU 99: "),
        *[({"device": "cuda:" + n}, "'cuda:N'") for n in ("", "-1", "0x", "9" * 20)],
    ],
)
def test_bad_options_are_refused(morse_model, options, message):
    with pytest.raises(rondel.Error, match=message):
        rondel.Session(morse_model, **{"device": "cuda", **options})


@pytest.mark.skipif(has_driver(), reason="this machine has a driver")
def test_without_a_driver_only_the_gpu_is_refused(morse_model):
    cause = "cannot use GPU 0: (no NVIDIA driver is installed|rondel was built without the CUDA)"
    with pytest.raises(rondel.Error, match=cause):
        rondel.Session(morse_model, device="cuda")
    assert rondel.Session(morse_model).run(None, SIGNAL)[0].shape[0] > 0


def test_there_is_machine_code_for_each_generation(build_folder):
    kernels = build_folder / "cuda" / "kernels.cu.o"
    if not kernels.exists():
        pytest.skip("this build has no CUDA toolkit")
    known = run(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc", "--list-gpu-code").stdout
    wanted = {"sm_75", "sm_80", "sm_90", "sm_100", "sm_120"} & set(known.split())
    assert set(re.findall(r"-arch (sm_\d+)", kernels.read_text("latin-1"))) == wanted


@pytest.mark.parametrize("job", ["kernels", "callers", "streams", "host", "fault"])
def test_the_calls_of_cuda_pass_the_checks_on_the_mock_runtime(check_program, job):
    program = check_program.with_name("rondel_gpu_check_on_mock")
    if not program.exists():
        pytest.skip("this build has no CUDA toolkit")
    done = run(program, "gpu", job)
    assert done.returncode == 0, done.stderr


def test_after_a_sticky_error_the_server_is_neither_live_nor_ready(check_program, tmp_path):
    program = check_program.with_name("rondel_serve_on_mock")
    if not program.exists():
        pytest.skip("this build has no CUDA toolkit, or no server")
    grpc = pytest.importorskip("tritonclient.grpc")
    ports = ([(name, TensorProto.FLOAT, [1])] for name in "xy")
    save_model(tmp_path / "m" / "1" / "model.onnx", [helper.make_node("Neg", "x", "y")], *ports)
    with (
        Server(tmp_path, "--device=cuda:1", program=[program]) as server,
        grpc.InferenceServerClient(server.grpc) as client,
    ):

        def health():
            paths = ["/v2/health/live", "/v2/health/ready", "/v2/models/m/ready"]
            answers = [
                client.is_server_live(),
                client.is_server_ready(),
                client.is_model_ready("m"),
            ]
            return {*answers, *(server.call(path)[0] for path in paths)}

        assert server.infer("m", {"x": [2.0]}) == {"y": [-2.0]}
        assert health() == {True, 200}
        faulting_input = 2.0**100  # See mock_runtime.h.
        assert "cudaErrorIllegalAddress" in server.infer("m", {"x": [faulting_input]})[1]
        assert health() == {False, 503}
        assert "GPU 1 is unusable" in server.call("/v2/health/ready")[1]["error"]


def test_nothing_is_linked_to_a_cuda_library():
    for file in (rondel._core.__file__, shutil.which("rondel")):
        assert "libcu" not in subprocess.check_output(["ldd", file], text=True)


def test_the_command_runs_on_a_device(morse_model, tmp_path):
    np.savez(tmp_path / "in.npz", **SIGNAL)
    files = ["--inputs", tmp_path / "in.npz", "--output", tmp_path / "out.npz"]
    run("rondel", "run", morse_model, *files, "--device=cuda:sim", "--cuda-tf32", check=True)
    (got,) = np.load(tmp_path / "out.npz").values()
    session = rondel.Session(morse_model, device="cuda:sim", cuda_tf32=True)
    np.testing.assert_equal(got, session.run(None, SIGNAL)[0])
