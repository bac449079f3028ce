"""`rondel inspect`."""

import json
import re
import subprocess
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from onnx import helper

import rondel

MODELS = ["dfn3_erb_dec", "dtln_1", "gtcrn", "nnsplit_en", "ppocr_en_rec", "silero_vad"]
SVG = "{http://www.w3.org/2000/svg}"


def inspect(*arguments):
    return subprocess.check_output(["rondel", "inspect", *arguments], text=True)


def render(dot_file):
    """The lines of text in the picture. Graphviz may not even warn."""
    done = subprocess.run(["dot", "-Tsvg", dot_file], capture_output=True, check=True)
    assert done.stderr == b""
    return [text.text for text in ElementTree.fromstring(done.stdout).iter(SVG + "text")]


def test_it_shows_the_step_net_of_a_stack(morse_model):
    printed = inspect(morse_model, "--steps", "500", "--threads", "2", "--strategy", "wavefront")
    assert """input "signal": float32 ['steps', 'batch', 1]""" in printed
    _, net = printed.split("net 1: 500 steps forwards\n")
    assert "strategy: wavefront, as asked" in net
    assert re.search(r"memory: [1-9]\d+ bytes", net)
    assert net.count("[1 dynamic, 1 recurrent, frontier, link]") == 8
    assert len(re.findall(r"\(LSTM\) \[4 dynamic, 1 recurrent\] -> \d+, \d+ next", net)) == 4
    assert re.findall(r"chain (\d): operators [\d ]+ -> (.*)", net) == [
        ("0", "1, 0 next"),
        ("1", "2, 1 next"),
        ("2", "3, 2 next"),
        ("3", "3 next"),
    ]


@pytest.mark.parametrize(("partition", "chains"), [("groups", 1), ("single", 17)])
def test_the_partition_decides_the_chains(morse_model, partition, chains):
    net = inspect(morse_model, "--partition", partition).split("net 1:")[-1]
    assert net.count("  chain ") == chains


@pytest.mark.parametrize("name", MODELS)
def test_every_public_model_is_explained_and_drawn_the_same_each_time(
    shared_models, name, tmp_path
):
    folder = shared_models / name
    flags = "--strategy=serial", "--dot"  # The other strategies go by a measurement of the machine.
    first, second = (inspect(folder / "model.onnx", *flags, tmp_path / n) for n in "ab")
    assert first == second
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert "net 0: the model" in first
    assert "cpu, position 0" in render(tmp_path / "a")
    states = dict(re.findall(r'likely state: "(.*)" is fed by "(.*)"', first))
    assert states == json.loads((folder / "model.json").read_text())["states"]
    assert "strategy: " in inspect(folder / "model.onnx", "--inputs", folder / "inputs.npz")


@pytest.mark.parametrize("op", ["Neg", "Unknown"])
def test_any_name_stays_text(tmp_path, op):
    name = 'a"];x->y[\\N &lt;<b>\n\x1b[2J é'
    values = [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [2]) for n in (name, "y")]
    graph = helper.make_graph(
        [helper.make_node(op, [name], ["y"], name)], "g", values[:1], values[1:]
    )
    onnx.save(helper.make_model(graph), tmp_path / "m.onnx")
    printed = inspect(tmp_path / "m.onnx", "--dot", tmp_path / "m.dot")
    assert "\x1b" not in printed
    assert ('missing operator: "Unknown"' in printed) == (op == "Unknown")
    label, place = render(tmp_path / "m.dot")
    assert "];x->y[" in label
    assert "N &lt;<b>\\n\\x1b[2J é" in label
    assert place == "cpu, position 0"


def test_it_does_not_draw_over_the_model(morse_model, tmp_path):
    copy = tmp_path / "m.onnx"
    copy.write_bytes(morse_model.read_bytes())
    done = subprocess.run(["rondel", "inspect", copy, "--dot", copy], capture_output=True)
    assert (done.returncode, copy.read_bytes()) == (1, morse_model.read_bytes())


def test_it_shows_streams_and_events_without_a_gpu(morse_model, tmp_path):
    options = ["--device", "cuda", "--steps", "500", "--cuda-block-steps", "20"]
    part = inspect(morse_model, *options, "--dot", tmp_path / "a").split("\ncuda part 0")[-1]
    assert "step net: 500 steps in blocks of 20" in part
    assert "streams: 4, by layer" in part
    assert re.findall(r"chain (\d), block b: on stream (\d)", part) == [(n, n) for n in "0123"]
    assert re.findall(
        r"waits for chain (\d), block (b - \d|b)", part.split("chain 2, block b:")[0]
    ) == [
        ("1", "b - 4"),
        ("0", "b"),
        ("2", "b - 4"),
    ]
    assert "at the end, stream 0 waits for stream 3" in part
    assert "cuda, position 0" in render(tmp_path / "a")

    rotating = inspect(morse_model, *options, "--cuda-streams=2", "--cuda-assignment=timestep")
    assert rotating.count("on stream b mod 2") == 4
    assert re.findall(r"waits for chain (\d), block b - 1", rotating) == list("0123")
    assert "events: 0" in inspect(morse_model, *options, "--cuda-streams=1")


def test_a_head_after_the_layers_adds_no_memory_with_length(morse_model):
    def working_bytes(steps):
        command = ["rondel", "inspect", morse_model, "--steps", str(steps)]
        return int(re.search(r"memory: (\d+)", subprocess.check_output(command, text=True))[1])

    assert working_bytes(1_000_000) < 1.05 * working_bytes(100_000) < 4 << 20

    signal = np.random.default_rng(0).standard_normal((4500, 2, 1), np.float32)
    session = rondel.Session(morse_model)
    long, short = (session.run(None, {"signal": signal[:steps]})[0] for steps in (4500, 100))
    np.testing.assert_array_equal(long[:100], short)


def test_it_opens_with_what_a_user_asks_and_plans_on_request(morse_model):
    summary = inspect(morse_model)
    lines = summary.splitlines()
    assert lines[0] == """input "signal": float32 ['steps', 'batch', 1]"""
    assert lines[2].startswith('producer: "pytorch ')
    assert len(re.findall(r'(?m)^recurrent layer ".*": LSTM, hidden_size=\d+$', summary)) == 4
    assert lines[-3:] == [
        "streams: yes, in chunks, which give what one long call gives",
        '  time runs along axis 0 of "probabilities"',
        '  time runs along axis 0 of "signal"',
    ]
    assert inspect(morse_model, "--max-rank", "8") == summary
    assert inspect(morse_model, "--plan").startswith(summary + "\nplan for\n")


def test_it_shows_metadata_and_why_a_model_does_not_stream(shared_models):
    printed = inspect(shared_models / "nnsplit_en" / "model.onnx")
    assert re.search(r'metadata "split_sequence": "{\\n.*"\.\.\. \(\d+ bytes\)', printed)
    assert printed.count('LSTM, direction="bidirectional", hidden_size=128') == 3
    assert re.search(r"streams: no\n  cannot stream", printed)
    printed = inspect(shared_models / "silero_vad" / "model.onnx")
    assert "LSTM, hidden_size=128, inside a branch" in printed
    assert "streams: yes, a frame a call" in printed
