"""A config.pbtxt means what it means to Triton, or keeps its model from loading."""

import numpy as np
import pytest
import tritonclient.grpc
from onnx import TensorProto, helper

from servers import Server, needs_server, save_model, wait_until

pytestmark = needs_server
REAL = TensorProto.FLOAT
STATE = 'input_name: "a" output_name: "b" data_type: TYPE_FP32 dims: [1]'
FROM_FILE = 'initial_state { name: "first" data_type: TYPE_FP32 dims: [1] data_file: "first" }'
X = 'input [{ name: "x" data_type: TYPE_FP32 dims: [1] }]'
Y = 'output [{ name: "y" data_type: TYPE_FP32 dims: [1] }]'
TUNING = """\ufeff# As a team would have it.\r
name: "tuned" platform: "onnxruntime_onnx" backend: "onnxruntime"
instance_group [{ count: 2 kind: KIND_GPU gpus: [0, 1] rate_limiter { priority: 1 } }]
dynamic_batching { preferred_batch_size: [4, 8] default_queue_policy { max_queue_size: 9 } }
optimization { graph { level: 1 } execution_accelerators { cpu_execution_accelerator: [
  { name: "openvino" parameters { key: "a" value: "b" } }] } }
parameters { key: "intra_op_thread_count" value: { string_value: "1" } }
response_cache { enable: true } model_transaction_policy { decoupled: False }
"""
CONTROLS = """max_batch_size: 4
sequence_batching { oldest { max_candidate_sequences: 8 } control_input [
  { name: "start" control [{ kind: CONTROL_SEQUENCE_START fp32_false_true: [2, 3] }] },
  { name: "end" control [{ kind: CONTROL_SEQUENCE_END bool_false_true: [false, true] }] },
  { name: "ready" control [{ kind: CONTROL_SEQUENCE_READY int32_false_true: [0, 7] }] },
  { name: "id" control [{ kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_UINT64 }] }] }"""
RESHAPES = """max_batch_size: 2
input [{ name: "x" data_type: TYPE_FP32 dims: [-1, 4] reshape { shape: [-1, 2, 2] } }]
output [{ name: "y" data_type: TYPE_FP32 dims: [-1, 1, 2] reshape { shape: [-1, 2] } }]"""


def sequences(state=STATE, more=""):
    return f"sequence_batching {{ {more} state [{{ {state} }}] }}"


def warmup(dims):
    entry = f'key: "x" value {{ data_type: TYPE_FP32 dims: {dims} random_data: true }}'
    return f'model_warmup [{{ name: "sample" batch_size: 1 inputs {{ {entry} }} }}]'


# Each with what its reason must name.
REFUSED = {
    'platform: "ensemble" ensemble_scheduling { step [{ model_name: "a" }] }': "ensemble",
    'backend: "python"': "backend 'python'",
    'platform: "tensorrt_plan"': "platform 'tensorrt_plan'",
    "model_transaction_policy { decoupled: true }": "decoupled",
    'batch_input [{ kind: BATCH_ELEMENT_COUNT target_name: "a" }]': "batch_input",
    'input [{ name: "x" allow_ragged_batch: true }]': "allow_ragged_batch",
    "sequence_batching { iterative_sequence: true }": "iterative_sequence",
    "\nmax_bach_size: 8": 'no field named "max_bach_size"',
    "version_policy { specific { versions: [1, 4] } }": "version 4",
    'default_model_filename: "absent.onnx"': "absent.onnx",
    'default_model_filename: "../../tuned/1/model.onnx"': "leads out",
    X.replace("FP32", "INT32"): "'x' is int32",
    X + " max_batch_size: 8": "max_batch_size",
    X.replace('"x"', '"z"'): "no input 'z'",
    X.replace("[1]", "[4] reshape { shape: [1] }"): "reshape cannot make",
    sequences(STATE.replace('"b"', '"c"')): "'c'",
    sequences(STATE + FROM_FILE.replace('file: "first"', 'file: "absent"')): "absent",
    sequences(STATE + FROM_FILE.replace("[1]", "[2]")): "expected 8 bytes",
    sequences(STATE + FROM_FILE.replace("FP32", "INT32")): "initial_state",
    'sequence_batching { control_input [{ name: "x" control [{ int32_false_true: [0, 1] }] }] }': (
        "control_input 'x'"
    ),
    sequences() + warmup([3]): "model_warmup 'sample'",
}


def save_sum(path, output="Identity", shape=(1,)):
    """y is the sum of x so far, in a state whose names give no hint."""
    nodes = [helper.make_node("Add", ["a", "x"], ["b"]), helper.make_node(output, ["b"], ["y"])]
    save_model(path, nodes, *([(name, REAL, shape) for name in side] for side in ("xa", "yb")))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")

    def configure(name, text):
        (folder / name / "initial_state").mkdir(parents=True)
        (folder / name / "initial_state" / "first").write_bytes(np.float32([100]).tobytes())
        (folder / name / "config.pbtxt").write_text(text)
        return folder / name / "1" / "model.onnx"

    both = f'{Y} output [{{ name: "b" data_type: TYPE_FP32 dims: [1] }}]'
    explicit = f"{X} {X.replace('x', 'a')} {both}"
    for name, text in {
        "initial": sequences(STATE + FROM_FILE) + warmup([1]),
        "shown": both + sequences(STATE + FROM_FILE),
        "idle": sequences(more="max_sequence_idle_microseconds: 1000"),
        "explicit": explicit + " sequence_batching {}",
        "tuned": TUNING + explicit,
        **{f"refused {n}": text for n, text in enumerate(REFUSED)},
    }.items():
        save_sum(configure(name, text))
    save_sum(
        configure("rows", f"max_batch_size: 8 {X} {Y}" + sequences(STATE + FROM_FILE)),
        shape=("n", 1),
    )
    save_sum(configure("free", sequences(STATE.replace("[1]", "[3]"))), shape=("n",))
    named = configure("named", sequences() + ' default_model_filename: "mine.onnx"')
    save_sum(named)
    save_sum(named.with_name("mine.onnx"), "Neg")
    for name, policy in [
        ("pinned", "specific { versions: [2] }"),
        ("two", "latest { num_versions: 2 }"),
        ("all", "all {}"),
    ]:
        configure(name, sequences() + f" version_policy {{ {policy} }}")
        for version, output in [("1", "Identity"), ("2", "Neg"), ("10", "Sign")]:
            save_sum(folder / name / version / "model.onnx", output)

    controls = {"start": REAL, "end": TensorProto.BOOL}
    controls |= {"ready": TensorProto.INT32, "id": TensorProto.UINT64}
    nodes = [helper.make_node("Cast", [name], [name + "'"], to=REAL) for name in controls]
    nodes.append(helper.make_node("Concat", ["x", *(n + "'" for n in controls)], ["y"], axis=1))
    inputs = [(name, code, ["n", 1]) for name, code in ({"x": REAL} | controls).items()]
    save_model(configure("controls", CONTROLS), nodes, inputs, [("y", REAL, ["n", 5])])
    save_model(
        configure("reshapes", RESHAPES),
        [
            helper.make_node("Constant", [], ["axes"], value_ints=[3]),
            helper.make_node("ReduceSum", ["x", "axes"], ["y"], keepdims=0),
        ],
        [("x", REAL, ["n", "t", 2, 2])],
        [("y", REAL, ["n", "t", 2])],
    )
    with Server(folder) as running:
        yield running


def three_chunks(server, model, x=(1,), sequence=1):
    return [
        server.infer(
            model, {"x": x}, sequence_id=sequence, sequence_start=n == 0, sequence_end=n == 2
        )
        for n in range(3)
    ]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("initial", [101, 102, 103]),
        ("named", [-1, -2, -3]),
        ("pinned", [-1, -2, -3]),
        ("all", [1, 1, 1]),
        ("all/versions/1", [1, 2, 3]),
        ("two/versions/2", [-1, -2, -3]),
    ],
)
def test_states_files_and_versions(server, model, expected):
    assert three_chunks(server, model) == [{"y": [y]} for y in expected]


def test_the_policy_chooses_the_versions_and_each_has_its_own_sequences(server):
    versions = [
        server.call(f"/v2/models/{name}")[1]["versions"] for name in ("pinned", "two", "all")
    ]
    assert versions == [["2"], ["2", "10"], ["1", "2", "10"]]
    assert [outcome[0] for outcome in three_chunks(server, "two/versions/1")] == [404] * 3
    outcomes = [
        server.infer(f"all/versions/{version}", {"x": [x]}, sequence_id=9, sequence_start=starts)
        for starts in (True, False)
        for version, x in ((1, 1), (2, 10))
    ]
    assert [outcome["y"] for outcome in outcomes] == [[1], [-10], [2], [-20]]


def test_a_state_has_its_configured_shape_where_the_model_leaves_that_open(server):
    assert three_chunks(server, "free")[2] == {"y": [3, 3, 3]}


def test_a_state_can_be_an_output_too(server):
    assert three_chunks(server, "shown") == [{"y": [y], "b": [y]} for y in (101, 102, 103)]
    flags = {"sequence_id": 2, "sequence_start": True, "chunk_number": 0}
    assert [server.infer("shown", {"x": [5]}, ["b"], **flags) for _ in "12"] == [{"b": [105]}] * 2


def test_a_stateful_model_needs_an_id_and_has_its_own_idle_time(server):
    status, message = server.infer("initial", {"x": [1]})
    assert (status, "must specify a sequence_id" in message) == (400, True)
    assert server.infer("idle", {"x": [1]}, sequence_id=1, sequence_start=True) == {"y": [1]}
    wait_until(lambda: server.metric("sequences_expired_total") == 1)
    assert server.infer("idle", {"x": [1]}, sequence_id=1)[0] == 400


def test_an_input_that_is_listed_is_not_taken_for_a_state(server):
    feeds, expected = {"x": [1], "a": [4]}, {"y": [5], "b": [5]}
    assert server.infer("tuned", feeds) == expected
    assert (
        "no sequence_batching"
        in server.infer("tuned", feeds, sequence_id=1, sequence_start=True)[1]
    )
    for starts in (True, False):
        assert server.infer("explicit", feeds, sequence_id=1, sequence_start=starts) == expected


def test_a_memory_along_time_is_not_carried_unless_the_configuration_names_it(
    morse_model, tmp_path
):
    (tmp_path / "morse" / "1").mkdir(parents=True)
    (tmp_path / "morse" / "1" / "model.onnx").symlink_to(morse_model)
    (tmp_path / "morse" / "config.pbtxt").write_text("sequence_batching {}")
    with Server(tmp_path) as own:
        first, second = (
            own.infer("morse", {"signal": np.ones((3, 1, 1))}, sequence_id=1, sequence_start=starts)
            for starts in (True, False)
        )
    assert first["probabilities"] == second["probabilities"]


def test_control_inputs(server):
    assert [outcome["y"] for outcome in three_chunks(server, "controls", [[5]], 42)] == [
        [[5, 3, 0, 7, 42]],
        [[5, 2, 0, 7, 42]],
        [[5, 2, 1, 7, 42]],
    ]
    assert "not a value that UINT64 can hold" in three_chunks(server, "controls", [[5]], "a")[0][1]
    assert [entry["name"] for entry in server.call("/v2/models/controls")[1]["inputs"]] == ["x"]


def test_the_batch_axis_and_reshape(server):
    assert three_chunks(server, "rows", [[1]]) == [{"y": [[y]]} for y in (101, 102, 103)]
    assert "1 to 1 rows (in a sequence)" in three_chunks(server, "rows", [[1], [2]])[0][1]
    x = np.arange(24).reshape(2, 3, 4)
    assert server.infer("reshapes", {"x": x}) == {"y": x.reshape(2, 3, 1, 2, 2).sum(-1).tolist()}
    assert "max_batch_size" in server.infer("reshapes", {"x": np.ones((3, 3, 4))})[1]
    assert (
        "expected the shape [-1, -1, 4]" in server.infer("reshapes", {"x": np.ones((2, 4, 3))})[1]
    )

    assert server.call("/v2/models/reshapes")[1]["outputs"][0]["shape"] == [-1, -1, 1, 2]
    assert server.call("/v2/models/reshapes/stats")[1]["model_stats"][0]["inference_count"] == 2
    config = server.call("/v2/models/reshapes/config")[1]
    with tritonclient.grpc.InferenceServerClient(server.grpc) as client:
        message = client.get_model_config("reshapes").config
    (entry,), (port,) = config["input"], message.input
    expected = (2, [-1, 4], [-1, 2, 2])
    assert (config["max_batch_size"], entry["dims"], entry["reshape"]["shape"]) == expected
    assert (message.max_batch_size, port.dims, port.reshape.shape) == expected


def test_what_rondel_would_not_obey_is_listed_with_its_reason(server):
    index = {entry["name"]: entry for entry in server.call("/v2/repository/index", {})[1]}
    for number, cause in enumerate(REFUSED.values()):
        entry = index[f"refused {number}"]
        assert (entry["state"], cause in entry["reason"]) == ("UNAVAILABLE", True), entry
        status, message = server.infer(f"refused%20{number}", {"x": [1]})
        assert (status, cause in message) == (404, True)
