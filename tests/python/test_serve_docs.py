"""Runs the commands and programs of the pages on serving, as they stand but for their ports."""

import contextlib
import os
import re
import signal
import subprocess

import numpy as np

import rondel
from servers import PLAIN_ENVIRONMENT, Endpoint, Server, free_port, needs_server, wait_until

pytestmark = needs_server


def blocks(page, language, ports):
    text = re.sub(r"\b(80\d\d|6379)\b", lambda port: str(ports[int(port[0])]), page.read_text())
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


@contextlib.contextmanager
def running(script, environment, ports):
    def is_ready(port):
        assert process.poll() is None
        with contextlib.suppress(ConnectionError):
            return Endpoint(port).call("/v2/health/ready")[0] == 200

    with subprocess.Popen(
        ["bash", "-ec", script], env=environment, start_new_session=True
    ) as process:
        try:
            wait_until(lambda: all(map(is_ready, ports)))
            yield
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def test_from_one_command_to_several_replicas(root, tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(root / "examples")
    (tmp_path / "deploy").symlink_to(root / "deploy")
    monkeypatch.chdir(tmp_path)
    ports = {port: free_port() for port in (6379, 8000, 8001, 8010, 8011, 8020, 8021)}
    page = root / "docs" / "serving.md"
    one, curl, several = blocks(page, "sh", ports)[:3]
    (client,) = blocks(page, "python", ports)
    defaults = re.findall(r"\{(\w+)-127.0.0.1:(\d+)", (root / "deploy" / "haproxy.cfg").read_text())
    places = {name: f"127.0.0.1:{ports[int(port)]}" for name, port in defaults}
    for script, listening in [
        (f"{one.strip()} --http-port {ports[8000]} --grpc-port 0", [8000]),
        (several.replace("haproxy -f", "haproxy -n 200 -f"), [8010, 8020, 8000]),
    ]:
        with running(script, PLAIN_ENVIRONMENT | places, [ports[port] for port in listening]):
            answer = subprocess.check_output(curl, shell=True, text=True, env=PLAIN_ENVIRONMENT)
            assert '"shape":[2,1,38]' in answer
            exec(client, {})
            assert capsys.readouterr().out == "(20, 1, 38)\n" * 5


def test_a_part_on_another_server(root, morse_model, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(root / "examples")
    monkeypatch.chdir(tmp_path)
    page = root / "docs" / "distributed.md"
    exec(blocks(page, "python", {8000: 0})[0], {})
    with Server("head.onnx") as server:
        exec(blocks(page, "python", {8000: server.port})[1], names := {})
        assert server.metric("request_seconds_count") == 1
    (local,) = rondel.Session(morse_model).run(None, {"signal": np.ones((100, 1, 1), np.float32)})
    np.testing.assert_allclose(names["probabilities"], local, atol=1e-6)
