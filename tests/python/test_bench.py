"""`rondel bench`. Its times are checked only against each other's arithmetic, never for speed."""

import itertools
import json
import subprocess
from xml.etree import ElementTree

import numpy as np
import onnx
import onnx.parser
import pytest

from onnx_models import Net, ints


def bench(model, *arguments):
    command = ["rondel", "bench", model, "--seconds", "0", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def cases(model, *arguments):
    result = bench(model, "--json", *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["cases"]


def stack(path, layers, units, name="layer"):
    net = Net()
    x = net.parameter(shape=["time", "batch", units])
    for layer in range(layers):
        weights = [net.random(1, 4 * units, units, scale=0.05) for _ in range(2)]
        y = net.op("LSTM", x, *weights, hidden_size=units)
        net.nodes[-1].name = f"{name}{layer}"
        x = net.op("Squeeze", y, ints(1))
    onnx.save(net.model(x), path)
    return path


@pytest.fixture
def model(tmp_path):
    return stack(tmp_path / "model.onnx", 4, 32)


def test_every_combination_is_timed(model):
    sweep = ["--steps", "3,20", "--batch", "1,2", "--threads", "1,3"]
    found = cases(model, *sweep, "--strategy", "serial,wavefront", "--partition", "chains,single")
    assert [(c["steps"], c["batch"]) for c in found] == [(3, 1), (3, 2), (20, 1), (20, 2)]
    assert "float32 [20, 2, 32]" in found[3]["inputs"]
    rows = found[3]["rows"]
    wanted = [
        ("serial", "single", 1),
        *itertools.product(["wavefront"], ["chains", "single"], [1, 3]),
    ]
    assert [(r["strategy"], r["partition"], r["threads_used"]) for r in rows] == wanted
    for row in rows:
        assert 0 < row["p50_us"] <= row["p99_us"]
        assert 0 < row["critical_path_us"] <= row["work_us"] * (1 + 1e-9)
        assert row["speed_up"] == pytest.approx(found[3]["one_thread_us"] / row["p50_us"])
        assert row["best_speed_up"] == pytest.approx(
            min(row["threads"], row["work_us"] / row["critical_path_us"])
        )
        assert {f"node 'layer{i}' (LSTM)" for i in range(4)} <= {
            o["name"] for o in row["operators"]
        }
    assert rows[-1]["critical_path_us"] < rows[-1]["work_us"]


@pytest.mark.parametrize("how", [["--threads", "3"], ["--threads", "1", "--simulate", "3"]])
def test_the_trace_has_each_task_once_and_in_order(model, tmp_path, how):
    trace = tmp_path / "trace.json"
    row = cases(model, "--strategy", "wavefront", "--steps", "101", "--trace", trace, *how)[0][
        "rows"
    ][-1]
    events = json.loads(trace.read_text())["traceEvents"]
    assert ("simulated" in events[0]["args"]["name"]) == row["simulated"] == ("--simulate" in how)
    tasks = [e for e in events if e.get("cat") == "task" and e["args"]["net"] == 1]
    assert {task["tid"] for task in tasks} <= {0, 1, 2}

    def follow_each_other(some):
        return all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in itertools.pairwise(some))

    for chain in range(row["chains"]):
        own = [task for task in tasks if task["args"]["chain"] == chain]
        assert sum(task["args"]["steps"] for task in own) == 101
    assert follow_each_other([task for task in tasks if task["args"]["first_step"] == 0][:4])
    for thread in range(3):
        assert follow_each_other([task for task in tasks if task["tid"] == thread])


def test_a_simulation_is_labelled_and_obeys_its_bounds(model):
    rows = cases(model, "--strategy", "auto", "--threads", "1", "--simulate", "2,8,64")[0]["rows"]
    assert [(row["threads"], row["simulated"]) for row in rows] == [
        (1, False),
        (2, True),
        (8, True),
        (64, True),
    ]
    for row in rows[1:]:
        assert "p50_us" not in row
        assert row["simulated_us"] >= max(row["critical_path_us"], row["work_us"] / row["threads"])
    assert bench(model, "--simulate", "8").stdout.count("simulated") == 1


@pytest.mark.parametrize("cores", ["2", "8", "64"])
@pytest.mark.parametrize(
    ("layers", "units", "steps", "batch", "plan"),
    [
        (8, 64, 200, 1, "wavefront"),
        (1, 512, 8, 1, "sharded"),
        (4, 8, 4, 1, "one thread"),
        (1, 32, 1, 1536, "a split batch"),
    ],
)
@pytest.mark.heavy
def test_the_plan_suits_the_shape_on_any_cores(tmp_path, cores, layers, units, steps, batch, plan):
    model = stack(tmp_path / "model.onnx", layers, units)
    size = ["--steps", str(steps), "--batch", str(batch)]
    row = cases(model, *size, "--strategy", "auto", "--threads", "1", "--simulate", cores)[0][
        "rows"
    ][1]
    assert row["plan"].startswith(plan + ",")
    assert row["block_steps"] > 1 or steps == 1


def test_names_stay_text(tmp_path):
    name = "<b>&\"'\x01\n" + "é" * 30
    model = stack(tmp_path / "<m>&.onnx", 2, 32, name)
    files = ["--plot", tmp_path / "p.svg", "--trace", tmp_path / "t.json"]
    result = bench(model, "--strategy", "wavefront", "--threads", "1,2", "--simulate", "4", *files)
    assert "\x01" not in result.stdout
    texts = [e.text for e in ElementTree.parse(files[1]).findall(".//{*}text")]
    assert any("<b>&" in text for text in texts)
    assert any("<m>&.onnx" in text and "simulated" in text for text in texts)
    assert any("<b>&" in e["name"] for e in json.loads(files[3].read_text())["traceEvents"])


def test_inputs_from_a_file_may_have_no_steps(model, tmp_path):
    name = onnx.load(model).graph.input[0].name
    np.savez(tmp_path / "in.npz", **{name: np.zeros((0, 1, 32), np.float32)})
    [case] = cases(
        model, "--inputs", tmp_path / "in.npz", "--simulate", "4", "--plot", tmp_path / "p.svg"
    )
    assert (case["steps"], case["inputs"]) == (None, f'"{name}" float32 [0, 1, 32]')
    assert "nan" not in (tmp_path / "p.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["--threads", "0"], 2, "--threads"),
        (["--threads", "1,x"], 2, "--threads"),
        (["--simulate", "65"], 2, "--simulate"),
        (["--strategy", "fast"], 2, "wavefront"),
        (["--precision", "fp8"], 2, "int8"),
        (["--seconds", "nan"], 2, "--seconds"),
        (["--steps", "4", "--inputs", "x.npz"], 2, "excludes"),
        (["--plot", "/nowhere/p.svg"], 1, "cannot write"),
        (["--steps", "2000000000", "--batch", "2000000000"], 1, "limit"),
    ],
)
def test_bad_usage_names_the_cause(model, arguments, status, cause):
    result = subprocess.run(["rondel", "bench", model, *arguments], capture_output=True, text=True)
    assert (result.returncode, cause in result.stderr) == (status, True), result.stderr


def test_a_fixed_shape_refuses_a_sweep_and_the_model_is_never_overwritten(tmp_path):
    net = Net()
    model = net.model(net.op("Relu", net.parameter(shape=[4, 4])))
    onnx.save(model, path := tmp_path / "model.onnx")
    assert "no free dimension" in bench(path, "--steps", "8").stderr
    assert "no free dimension" in bench(path, "--batch", "8").stderr
    assert bench(path, "--trace", path).returncode == 1
    assert cases(path)[0]["steps"] is None


def test_inspect_shows_the_planners_choice_as_an_annotation(tmp_path):
    model = stack(tmp_path / "model.onnx", 1, 256)
    command = ["rondel", "inspect", model, "--strategy", "sharded", "--threads", "3"]
    plan = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert plan.count("shard_by_number 3]") == 2  # The projection and the cell.


def test_a_loop_that_decides_its_own_end_counts_as_serial_work(tmp_path):
    text = """<ir_version: 8, opset_import: ["": 17]>
    g (float x) => (float[n] y) <bool yes = {1}, float one = {1}, float end = {50}> {
      last, all = Loop("", yes, x) <body = b (i, c, v) => (d, w, s) {
        w = Add(v, one)  d = Less(w, end)  s = Identity(w)
      }>
      y = Tanh(all)
    }"""
    onnx.save(onnx.parser.parse_model(text), model := tmp_path / "model.onnx")
    for row in cases(model, "--simulate", "8")[0]["rows"]:
        [loop] = [o["us"] for o in row["operators"] if "Loops" in o["name"]]
        assert 0 < loop <= row["critical_path_us"] <= row.get("simulated_us", np.inf)
