"""rondel.ray, on two nodes of a cluster on this machine."""

import os
from unittest import mock

import numpy as np
import pytest

import rondel
from servers import save_tally

# Ray reads these when it is imported. They keep it to loopback, and from reporting its use.
LOCAL = {
    "RAY_DATA_USAGE_DISABLED": "1",
    "RAY_DATA_USAGE_CLUSTER_METRICS_DISABLED": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
with mock.patch.dict(os.environ, LOCAL):
    ray = pytest.importorskip("ray", reason="the ray extra is not installed")


@pytest.fixture(scope="module", autouse=True)
def cluster():
    # Ray's API server asks cloud metadata services where it is, even with usage statistics off.
    no_api_server = mock.patch("ray._private.node.Node.start_api_server")
    with mock.patch.dict(os.environ, LOCAL), no_api_server:
        from ray.cluster_utils import Cluster

        nodes = Cluster()
        node = {"num_cpus": 2, "node_ip_address": "127.0.0.1", "object_store_memory": 200 << 20}
        try:
            # With one slot each, two workers cannot share a node.
            nodes.add_node(**node, resources={"slot": 1}, include_dashboard=False)
            nodes.add_node(**node, resources={"slot": 1})
            ray.init(address=nodes.address, _node_ip_address="127.0.0.1")
            yield
        finally:
            ray.shutdown()
            nodes.shutdown()


def run_rows(rows, model, **options):
    dataset = ray.data.from_items([row | {"id": n} for n, row in enumerate(rows)])
    results = rondel.ray.run(dataset, model, workers=2, resources={"slot": 1}, **options)
    return sorted(results.take_all(), key=lambda row: row["id"])


def test_whole_sequences_match_local_results_on_both_nodes(morse_model, tmp_path):
    class Traced(rondel.Session):
        """Leaves a file named after each node on which it runs."""

        def __reduce__(self):
            return Traced, (str(morse_model), 1)

        def run(self, *arguments):
            (tmp_path / ray.get_runtime_context().get_node_id()).touch()
            return rondel.Session.run(self, *arguments)

    rng = np.random.default_rng(0)
    rows = [{"signal": rng.random((n, 1, 1), np.float32)} for n in rng.integers(1, 900, 100)]
    session = rondel.Session(morse_model)
    for row, got in zip(rows, run_rows(rows, Traced(morse_model, 1)), strict=True):
        assert sorted(got) == ["id", "probabilities"]
        np.testing.assert_array_equal(got["probabilities"], session.run(None, row)[0])
    assert len(list(tmp_path.iterdir())) == 2


def test_frames_of_speech_match_a_local_stream(shared_models):
    model = shared_models / "silero_vad" / "model.onnx"
    frames = np.load(model.with_name("stream.npz"))["in:input"]
    rows = [{"input": frames[start:]} for start in range(0, 100, 9)]
    session = rondel.Session(model)
    for row, got in zip(rows, run_rows(rows, model, constants={"sr": 16000}), strict=True):
        stream = session.stream()
        local = [stream.push({"input": frame, "sr": 16000})["output"] for frame in row["input"]]
        np.testing.assert_array_equal(got["output"], local)


def test_mistakes_are_named(tmp_path):
    model = save_tally(tmp_path / "tally.onnx")
    with pytest.raises(rondel.Error, match="'z'"):
        run_rows([{}], model, states={"sum_in": "z"})
    with pytest.raises(Exception, match=r"expected columns or constants named \['pick'\]"):
        run_rows([{"x": np.ones((3, 1), np.float32)}], model)


def test_the_example_in_the_docs(root, monkeypatch, capsys):
    monkeypatch.chdir(root)
    page = (root / "docs" / "distributed.md").read_text()
    exec(page.rpartition("```python")[2].partition("```")[0], {})
    printed = capsys.readouterr().out
    assert all(f"('call {n}', ({n}, 1, 38))" in printed for n in (100, 250))
