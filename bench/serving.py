"""Loads one server core with streams of Silero VAD, from another core.

    python bench/serving.py build/release/bench/serve_load silero_vad.onnx speech.wav

`rondel` must be on the path. The peer needs `pip install onnxruntime starlette uvicorn[standard]`.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import wave
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

CHUNK_MS = 32
SERVER_CORE, CLIENT_CORE = sorted(os.sched_getaffinity(0))[:2]
INPUTS: list[dict[str, object]] = [
    {"name": "input", "shape": [1, 576], "datatype": "FP32"},
    {"name": "sr", "shape": [], "datatype": "INT64"},
]

Load = Callable[[int, float, float], dict[str, float]]


def tensors_from(recording: Path) -> list[bytes]:
    with wave.open(str(recording)) as audio:
        audio.setpos(16000)
        samples = np.frombuffer(audio.readframes(576), np.int16)
    return [(samples / np.float32(32768)).tobytes(), np.int64(16000).tobytes()]


@contextmanager
def loaded(command: list[str], args: argparse.Namespace) -> Iterator[tuple[Load, int]]:
    """Starts a server. Gives load(streams, period in ms, seconds), and its process's id."""
    tensors = tensors_from(args.recording)
    inputs = [
        entry | {"parameters": {"binary_data_size": len(data)}}
        for entry, data in zip(INPUTS, tensors, strict=True)
    ]
    name = args.model.parent.name if args.model.name == "model.onnx" else args.model.stem
    pinned = ["taskset", "-c", str(SERVER_CORE), *command]
    with (
        subprocess.Popen(pinned, stdout=subprocess.PIPE, text=True) as server,
        tempfile.NamedTemporaryFile() as file,
    ):
        assert server.stdout is not None
        port = server.stdout.readline().rpartition(":")[2].strip()
        Path(file.name).write_bytes(b"".join(tensors))

        def load(streams: int, period_ms: float, seconds: float) -> dict[str, float]:
            words = ["taskset", "-c", CLIENT_CORE, args.generator, port, f"/v2/models/{name}/infer"]
            words += [json.dumps(inputs, separators=(",", ":")), file.name]
            words += [streams, period_ms, 1, seconds]
            return dict(json.loads(subprocess.check_output([str(word) for word in words])))

        try:
            yield load, server.pid
        finally:
            server.terminate()


def resident_mib(process: int) -> float:
    status = Path(f"/proc/{process}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1024


def report(name: str, command: list[str], streams: list[int], args: argparse.Namespace) -> None:
    with loaded(command, args) as (load, _):
        for count, period in [(64, 0), *((count, CHUNK_MS) for count in streams)]:
            row = load(count, period, args.seconds)
            print(
                f"{name}, {count} streams {'in real time' if period else 'flat out'}: "
                f"{row['per_second']:,.0f} a second, p50 {row['p50_ms']:.2f} ms, "
                f"p99 {row['p99_ms']:.2f} ms, worst {row['max_ms']:.1f} ms",
                flush=True,
            )


def report_memory(command: list[str], args: argparse.Namespace) -> None:
    with loaded(command, args) as (load, process):
        requests = 0.0
        while requests < 1_200_000:
            requests += load(1000, 0, args.seconds)["requests"]
            print(f"after {requests:,.0f} requests: {resident_mib(process):.1f} MiB", flush=True)


def main() -> None:
    def counts(text: str) -> list[int]:
        return [int(count) for count in text.split(",")]

    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("generator", "model", "recording"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--parts", default="rondel,peer,memory")
    parser.add_argument("--seconds", type=float, default=10, help="for each row")
    parser.add_argument("--streams", type=counts, default=[100, 500, 700, 1000])
    parser.add_argument("--peer-streams", type=counts, default=[100, 200])
    parser.add_argument("--flags", default="", help="more for rondel serve")
    args = parser.parse_args()
    rondel = ["rondel", "serve", str(args.model), "--http-port=0", "--grpc-port=0"]
    rondel += args.flags.split()
    if "rondel" in args.parts:
        report("rondel", rondel, args.streams, args)
    if "peer" in args.parts:
        peer = [sys.executable, str(Path(__file__).with_name("serving_peer.py")), str(args.model)]
        report("ONNX Runtime", peer, args.peer_streams, args)
    if "memory" in args.parts:
        report_memory(rondel, args)


if __name__ == "__main__":
    main()
