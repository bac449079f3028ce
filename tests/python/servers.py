"""Starts servers on free loopback ports, and talks to them."""

import contextlib
import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

needs_server = pytest.mark.skipif(
    not Path(shutil.which("rondel")).resolve().with_name("rondel-serve").exists(),
    reason="rondel was built without serving",
)
# For programs that are not ours, which must not get a sanitizer's runtime.
PLAIN_ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.01)


@contextlib.contextmanager
def paused(process):
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def save_model(path, nodes, inputs, outputs):
    """Inputs and outputs are (name, type, shape)."""
    infos = [
        [helper.make_tensor_value_info(*entry) for entry in side] for side in (inputs, outputs)
    ]
    graph = helper.make_graph(nodes, "graph", *infos)
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)
    return path


def save_tally(path, output="Identity"):
    """y is the sum of a sequence's x[pick] so far, so a lost or doubled chunk shows."""
    real = TensorProto.FLOAT
    nodes = [
        helper.make_node("Gather", ["x", "pick"], ["picked"]),
        helper.make_node("Add", ["sum_in", "picked"], ["sum_out"]),
        helper.make_node(output, ["sum_out"], ["y"]),
    ]
    inputs = [("x", real, ["n"]), ("pick", TensorProto.INT64, []), ("sum_in", real, [1])]
    return save_model(path, nodes, inputs, [("y", real, [1]), ("sum_out", real, [1])])


def tally_request(x, sequence=None, *, start=False, end=False, pick=0, **parameters):
    if sequence is not None:
        parameters |= {"sequence_id": sequence, "sequence_start": start, "sequence_end": end}
    inputs = [
        {"name": "x", "datatype": "FP32", "shape": [1], "data": [x]},
        {"name": "pick", "datatype": "INT64", "shape": [], "data": [pick]},
    ]
    return {"inputs": inputs, "parameters": parameters}


class Endpoint:
    """Plain HTTP, with a connection for each call."""

    def __init__(self, port):
        self.port = port
        self.http = f"127.0.0.1:{port}"

    def call(self, path, body=None, headers=None, method=None):
        """The status, and the body as JSON if that is its type."""
        body = json.dumps(body) if isinstance(body, dict) else body
        with contextlib.closing(http.client.HTTPConnection(self.http, timeout=20)) as connection:
            connection.request(
                method or ("GET" if body is None else "POST"), path, body, headers or {}
            )
            response = connection.getresponse()
            data = response.read()
        is_json = data and response.getheader("Content-Type") == "application/json"
        return response.status, json.loads(data) if is_json else data

    def infer(self, model, feeds, outputs=(), **parameters):
        """For float inputs. Gives the outputs as lists, or else the status and the message."""
        inputs = [
            {"name": name, "datatype": "FP32", "shape": np.shape(x), "data": np.ravel(x).tolist()}
            for name, x in feeds.items()
        ]
        request = {"inputs": inputs, "parameters": parameters}
        request["outputs"] = [{"name": name} for name in outputs]
        status, body = self.call(f"/v2/models/{model}/infer", request)
        if status != 200:
            return status, body["error"]
        return {o["name"]: np.reshape(o["data"], o["shape"]).tolist() for o in body["outputs"]}

    def add(self, *arguments, model="tally", **keywords):
        """The sum, or else the status and the message."""
        status, body = self.call(f"/v2/models/{model}/infer", tally_request(*arguments, **keywords))
        return body["outputs"][0]["data"][0] if status == 200 else (status, body["error"])

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=20)

    def metric(self, name, prefix="rondel_"):
        text = self.call("/metrics")[1].decode()
        return sum(map(float, re.findall(rf"^{prefix}{name}(?:{{.*}})? (\S+)$", text, re.M)))

    def index(self):
        """The state of each model's versions."""
        entries = self.call("/v2/repository/index", {})[1]
        return {(entry["name"], entry["version"]): entry["state"] for entry in entries}


class Server(Endpoint):
    """`rondel serve`. Leaving it checks that SIGTERM ends it with status 0."""

    def __init__(self, *arguments, port=0, program=("rondel", "serve")):
        self.log_file = tempfile.TemporaryFile("a+")  # noqa: SIM115 (closed on leaving)
        command = [*program, f"--http-port={port}", "--grpc-port=0", *map(str, arguments)]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=self.log_file, text=True
        )
        lines = [self.process.stdout.readline() for _ in range(2)]
        assert all(lines), self.log()
        self.grpc = lines[1].split()[-1]
        super().__init__(int(lines[0].rpartition(":")[2]))

    def log(self):
        self.log_file.seek(0)
        return self.log_file.read()

    def reload(self, *ready):
        """Sends SIGHUP, and waits for these (name, version) pairs to be ready."""
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: all(self.index().get(key) == "READY" for key in ready))

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process, self.log_file:
            if self.process.returncode is None:
                self.process.terminate()
                try:
                    assert self.process.wait(20) == 0, self.log()
                finally:
                    self.process.kill()


class Redis:
    """It keeps its data across stop() and start()."""

    def __init__(self, folder, *arguments):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port)]
        Path(folder).mkdir(exist_ok=True)
        self.command += ["--repl-diskless-sync-delay", "0"]
        self.command += ["--dir", folder, "--appendonly", "yes", "--appendfsync", "no", *arguments]
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command, stdout=subprocess.PIPE, env=PLAIN_ENVIRONMENT)
        assert any(b"Ready to accept" in line for line in self.process.stdout)

    def stop(self):
        with self.process:
            self.process.kill()

    def ask(self, *words, data=None):
        """`data` is a last argument, which may be any bytes."""
        command = ["redis-cli", "-h", "127.0.0.1", "-p", str(self.port), "--raw"]
        command += ["-x"] * (data is not None) + list(words)
        return subprocess.check_output(command, input=data, env=PLAIN_ENVIRONMENT)[:-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


@contextlib.contextmanager
def sentinel(folder, master):
    """Watches the master under the name "calls". Gives its port."""
    port = free_port()
    settings = Path(folder) / "sentinel.conf"
    settings.write_text(
        f"bind 127.0.0.1\nport {port}\ndir {folder}\nlogfile sentinel.log\n"
        f"sentinel monitor calls 127.0.0.1 {master.port} 1\n"
        "sentinel down-after-milliseconds calls 700\nsentinel failover-timeout calls 2000\n"
    )
    log = Path(folder) / "sentinel.log"
    command = ["redis-server", settings, "--sentinel"]
    with subprocess.Popen(command, env=PLAIN_ENVIRONMENT) as process:
        try:
            wait_until(lambda: log.exists() and "+slave" in log.read_text())
            yield port
        finally:
            process.kill()


def make_certificate(folder):
    """For 127.0.0.1. Gives its file and its key's."""
    files = Path(folder) / "cert.pem", Path(folder) / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1"
    words = [*command.split(), "-out", files[0], "-keyout", files[1]]
    subprocess.run(words, check=True, capture_output=True, env=PLAIN_ENVIRONMENT)
    return files


def triton_inputs(module, feeds, **options):
    """For tritonclient.http or tritonclient.grpc."""
    from tritonclient.utils import np_to_triton_dtype

    return [
        module.InferInput(name, list(x.shape), np_to_triton_dtype(x.dtype)).set_data_from_numpy(
            x, **options
        )
        for name, x in ((name, np.asarray(value)) for name, value in feeds.items())
    ]
