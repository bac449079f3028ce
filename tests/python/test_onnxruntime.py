"""rondel.onnxruntime, beside the real ONNX Runtime and without it."""

import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import Future
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as real
import pytest

import rondel
import rondel.onnxruntime as ort
from onnx_models import SANITIZED, Net, assert_close, ints
from rondel.onnxruntime.capi.onnxruntime_pybind11_state import (
    Fail,
    InvalidArgument,
    InvalidProtobuf,
    NoSuchFile,
)

RONDEL, CPU = "RondelExecutionProvider", "CPUExecutionProvider"
X = np.float32([[1, 2, 3], [4, 5, 6]])
FEEDS = {"x": X, "gain": np.array(2, np.float32)}


def small_model(last="Identity"):
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 21, "com.microsoft": 1], producer_name: "a test",
         domain: "org.example", model_version: 7, doc_string: "Scales.",
         metadata_props: ["alphabet": "abc"]>
        scaling (float[rows, 3] x, float gain, float[3] bias = {{1, 1, 1}})
            => (float[rows, 3] y, float[rows, 3] z) <float[3] w = {{1, 10, 100}}> {{
            scaled = Mul(x, gain)
            y = Add(scaled, bias)
            weighted = Mul(x, w)
            z = {last}(weighted)
        }}""")
    return model.SerializeToString()


MODEL, LACKING = small_model(), small_model("com.microsoft.Trilu")


def test_a_session_describes_itself_as_onnx_runtime_does():
    ours, theirs = ort.InferenceSession(MODEL, providers=[CPU]), real.InferenceSession(MODEL)
    for getter in ("get_inputs", "get_outputs", "get_overridable_initializers"):
        a, b = ([(v.name, v.type, v.shape) for v in getattr(s, getter)()] for s in (ours, theirs))
        assert a == b
    for name, value in vars(ours.get_modelmeta()).items():
        assert value == getattr(theirs.get_modelmeta(), name)
    assert ours.get_providers() == list(ours.get_provider_options()) == [RONDEL, CPU]
    assert {RONDEL, CPU} <= set(ort.get_available_providers())


def test_the_options_have_onnx_runtimes_names_and_defaults():
    for kind in ("SessionOptions", "RunOptions"):
        ours, theirs = getattr(ort, kind)(), getattr(real, kind)()
        for name in dir(theirs):
            if not name.startswith("_") and not callable(value := getattr(theirs, name)):
                assert getattr(ours, name) == getattr(value, "value", value), name
    for kind in ("GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"):
        theirs = {name: member.value for name, member in getattr(real, kind).__members__.items()}
        assert dict(getattr(ort, kind).__members__) == theirs


@pytest.mark.parametrize("model", [MODEL, LACKING], ids=["rondel", "handed over"])
@pytest.mark.parametrize(
    ("names", "changes"),
    [
        (None, {}),
        ([], {}),
        (["z"], {"x": X.tolist()}),
        (["z", "y"], {"gain": np.float32([3])}),
        (None, {"gain": [3.0]}),
        (None, {"bias": np.float32([0, 1, 2]), "x": np.asfortranarray(X)}),
    ],
)
def test_it_takes_the_calls_that_onnx_runtime_takes(model, names, changes):
    got = ort.InferenceSession(model).run(names, FEEDS | changes, None)
    wanted = real.InferenceSession(model).run(names, FEEDS | changes)
    for a, b in zip(got, wanted, strict=True):
        assert_close(a, b)


@pytest.mark.parametrize(
    ("names", "feeds", "error"),
    [
        (None, {"x": X}, ValueError),
        (None, FEEDS | {"x": X.astype(np.float64)}, InvalidArgument),
        (None, FEEDS | {"x": X.T}, InvalidArgument),
        (None, FEEDS | {"other": X}, InvalidArgument),
        (["other"], FEEDS, InvalidArgument),
    ],
)
def test_a_wrong_call_raises_what_onnx_runtime_raises(names, feeds, error):
    ours = ort.InferenceSession(MODEL)
    for session in (ours, real.InferenceSession(MODEL)):
        with pytest.raises(error):
            session.run(names, feeds)
    assert ours.get_providers()[0] == RONDEL


def test_a_bad_file_raises_what_onnx_runtime_raises(tmp_path):
    with pytest.raises(NoSuchFile):
        ort.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(InvalidProtobuf):
        ort.InferenceSession(b"not a model")


@pytest.mark.parametrize("model", [MODEL, LACKING], ids=["rondel", "handed over"])
def test_options_that_change_a_result_are_obeyed(model):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_initializer("w", ort.OrtValue.ortvalue_from_numpy(np.zeros(3, np.float32)))
    options.add_free_dimension_override_by_name("rows", 2)
    session = ort.InferenceSession(model, options)
    assert session.get_providers()[0] == (RONDEL if model is MODEL else CPU)
    assert session.get_inputs()[0].shape == [2, 3]
    assert_close(session.run(["z"], FEEDS)[0], 0 * X)
    with pytest.raises(InvalidArgument):
        session.run(None, FEEDS | {"x": X[:1]})

    stopped = ort.RunOptions()
    stopped.terminate = True
    with pytest.raises(Fail):
        session.run(None, FEEDS, stopped)
    stopped.terminate = False
    assert len(session.run(None, FEEDS, stopped)) == 2


def test_another_thread_can_terminate_a_run():
    net = Net()
    body = Net(outer=net)
    _, go_on, state = body.parameter(np.int64, []), body.parameter(bool, []), body.parameter()
    graph = body.graph(body.op("Identity", go_on), body.op("Tanh", state))
    last = net.op("Loop", net.feed(np.int64(900_000)), np.array(True), net.x(500_000), body=graph)
    session, options = ort.InferenceSession(net.model(last).SerializeToString()), ort.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(Fail, match="cancelled"):
        session.run(None, net.feeds, options)


def test_what_rondel_cannot_do_goes_to_onnx_runtime_with_one_line(caplog, tmp_path):
    def reason_for(*arguments, feeds=FEEDS):
        caplog.clear()
        session = ort.InferenceSession(*arguments)
        for _ in range(2):
            session.run(None, feeds)
        assert session.get_providers() == [CPU]
        [line] = caplog.messages
        return line

    assert "Trilu" in reason_for(LACKING)
    assert "options that ONNX Runtime made" in reason_for(MODEL, real.SessionOptions())

    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    assert "optimized_model_filepath" in reason_for(MODEL, options)
    assert (tmp_path / "optimised.onnx").exists()

    net = Net()
    deep = net.model(net.op("Reshape", net.x(4), net.feed(ints(*[1] * 17, -1))))
    assert "max_rank" in reason_for(deep.SerializeToString(), feeds=net.feeds)

    net = Net()
    wide = net.model(net.op("Conv", net.x(1, 64, 3, 3), net.random(64, 64, 3, 3)))
    assert "convolutions" in reason_for(wide.SerializeToString(), feeds=net.feeds)


def test_a_provider_that_is_absent_is_ignored_with_a_warning():
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ort.InferenceSession(MODEL, None, [("CUDAExecutionProvider", {}), CPU])
    assert session.get_providers()[0] == RONDEL


@pytest.mark.parametrize("model", [MODEL, LACKING], ids=["rondel", "handed over"])
def test_values_and_bindings_share_the_callers_memory(model):
    session = ort.InferenceSession(model)
    x, y = X.copy(), np.empty_like(X)
    gain = ort.OrtValue.ortvalue_from_shape_and_type([], np.float32)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_ortvalue_input("gain", gain)
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    binding.bind_output("z")
    for factor in (2, 3):
        x += 1
        gain.update_inplace(np.array(factor, np.float32))
        session.run_with_iobinding(binding)
        assert_close(y, factor * x + 1)
    assert [value.shape() for value in binding.get_outputs()] == [[2, 3], [2, 3]]
    assert_close(binding.copy_outputs_to_cpu()[0], y)

    values = {"x": ort.OrtValue.ortvalue_from_numpy(x), "gain": gain}
    [result] = session.run_with_ort_values(["y"], values)
    assert (result.data_type(), result.device_name()) == ("tensor(float)", "cpu")
    assert_close(result.numpy(), y)
    assert_close(session.run(["y"], values)[0], y)

    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(X.T.copy()))
    with pytest.raises(InvalidArgument, match=r"its buffer is float32 \[3, 2\]"):
        session.run_with_iobinding(binding)


def test_strings_and_sequences_pass_through():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        passing (string[n] words, seq(float[2]) rows) => (string[n] same, seq(float[2]) more) {
            same = Identity(words)
            row = Constant<value_floats = [5.0, 6.0]>()
            more = SequenceInsert(rows, row)
        }""").SerializeToString()
    ours, theirs = ort.InferenceSession(model), real.InferenceSession(model)
    feeds = {"words": np.array(["één", "two"], object), "rows": [np.float32([1, 2])]}
    np.testing.assert_equal(ours.run(None, feeds), theirs.run(None, feeds))
    types = [value.data_type() for value in ours.run_with_ort_values(None, feeds)]
    assert types == [v.type for v in ours.get_outputs()] == [v.type for v in theirs.get_outputs()]
    assert ours.get_providers()[0] == RONDEL


def test_a_seed_repeats_random_numbers():
    net = Net()
    model = net.model(net.op("RandomNormalLike", net.x(8))).SerializeToString()
    draws = []
    for seed in (1, 1, 2):
        ort.set_seed(seed)
        draws.append(ort.InferenceSession(model).run(None, net.feeds)[0].tolist())
    assert draws[0] == draws[1] != draws[2]


def test_an_asynchronous_run_calls_back():
    def call(feeds):
        done = Future()
        ort.InferenceSession(MODEL).run_async(["y"], feeds, lambda *got: done.set_result(got), 7)
        return done.result(timeout=60)

    [y], user_data, failure = call(FEEDS)
    assert (y.tolist(), user_data, failure) == ((2 * X + 1).tolist(), 7, "")
    assert "missing" in call({})[2]


APPLICATION = """
import multiprocessing, subprocess, sys
import numpy as np
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
import neighbour

session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])

def work(gain):
    [y] = session.run(["y"], {"x": np.ones((1, 3), "f"), "gain": np.array(gain, "f")})
    return session.get_providers()[0], float(y[0, 0])

if __name__ == "__main__":
    assert sys.argv[1:] == ["-m", "--", "two words"], sys.argv
    print(work(1))
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(*pool.map(work, [2]))
    child = "import onnxruntime; print(onnxruntime.__name__)"
    print(subprocess.check_output([sys.executable, "-c", child], text=True), end="")
    try:
        session.run(["other"], {"x": np.ones((1, 3), "f"), "gain": np.array(1, "f")})
    except InvalidArgument:
        print("refused")
    try:
        print(onnxruntime.InferenceSession("lacking.onnx").get_providers()[0])
    except Exception as error:
        print(type(error).__name__, "Trilu" in str(error))
"""


@pytest.mark.skipif(SANITIZED, reason="the release build is enough")
@pytest.mark.parametrize("has_real", [True, False])
def test_an_unchanged_program_and_its_workers_switch(has_real, tmp_path):
    (tmp_path / "model.onnx").write_bytes(MODEL)
    (tmp_path / "lacking.onnx").write_bytes(LACKING)
    for folder, name, text in [
        ("application", "main.py", APPLICATION),
        ("application", "neighbour.py", ""),
        ("hidden", "onnxruntime.py", "raise ImportError('not installed')"),
    ]:
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / name).write_text(text)
    path = [str(Path(rondel.__file__).parents[1]), *([] if has_real else [tmp_path / "hidden"])]
    command = [sys.executable, "-m", "rondel.onnxruntime", "application/main.py"]
    printed = subprocess.check_output(
        [*command, "-m", "--", "two words"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, reversed(path)))},
        text=True,
        timeout=100,
    )
    assert printed.splitlines() == [
        str((RONDEL, 2.0)),
        *[str((RONDEL, 3.0))] * 2,
        "rondel.onnxruntime",
        "refused",
        CPU if has_real else "NotImplemented True",
    ]


@pytest.mark.skipif(SANITIZED, reason="the release build is enough")
def test_onnx_runtimes_other_modules_survive_install():
    program = """
        import rondel.onnxruntime
        rondel.onnxruntime.install()
        import onnxruntime, onnxruntime.datasets, onnxruntime.capi._pybind_state as inner
        session = onnxruntime.InferenceSession(onnxruntime.datasets.get_example("sigmoid.onnx"))
        print(session.get_providers()[0], onnxruntime.OrtAllocatorType is inner.OrtAllocatorType)
    """
    printed = subprocess.check_output([sys.executable, "-c", textwrap.dedent(program)], text=True)
    assert printed == f"{RONDEL} True\n"
