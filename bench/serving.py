"""Loads one server core with streams of Silero VAD, from another core.

    python bench/serving.py build/release/bench/serve_load silero_vad.onnx speech.wav

With `--stateless MODEL.onnx INPUTS.npz` it also sends that model requests without a sequence, 32 at
a time. Each figure is the median of `--runs` runs.

`rondel` must be on the path. The peer needs `pip install onnxruntime starlette uvicorn[standard]`.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import wave
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

CHUNK_MS = 32
SERVER_CORE, CLIENT_CORE = sorted(os.sched_getaffinity(0))[:2]
STATELESS_CLIENTS = 32

Feeds = dict[str, NDArray[Any]]
Load = Callable[[int, float, float], dict[str, float]]


def speech_from(recording: Path) -> Feeds:
    with wave.open(str(recording)) as audio:
        audio.setpos(16000)
        samples = np.frombuffer(audio.readframes(576), np.int16)
    return {"input": samples[None] / np.float32(32768), "sr": np.array(16000, np.int64)}


@contextmanager
def loaded(
    command: list[str], model: Path, feeds: Feeds, kind: str, generator: Path
) -> Iterator[tuple[Load, int]]:
    """Starts a server. Gives load(streams, period in ms, seconds), and its process's id."""
    tensors = [x.tobytes() for x in feeds.values()]
    inputs = [
        {"name": name, "shape": x.shape, "datatype": x.dtype.name.replace("float", "fp").upper()}
        | {"parameters": {"binary_data_size": x.nbytes}}
        for name, x in feeds.items()
    ]
    name = model.parent.name if model.name == "model.onnx" else model.stem
    pinned = ["taskset", "-c", str(SERVER_CORE), *command]
    with (
        subprocess.Popen(pinned, stdout=subprocess.PIPE, text=True) as server,
        tempfile.NamedTemporaryFile() as file,
    ):
        assert server.stdout is not None
        port = server.stdout.readline().rpartition(":")[2].strip()
        Path(file.name).write_bytes(b"".join(tensors))

        def load(streams: int, period_ms: float, seconds: float) -> dict[str, float]:
            words = ["taskset", "-c", CLIENT_CORE, generator, port, f"/v2/models/{name}/infer"]
            words += [json.dumps(inputs, separators=(",", ":")), file.name]
            words += [streams, period_ms, 1, seconds, kind]
            return dict(json.loads(subprocess.check_output([str(word) for word in words])))

        try:
            yield load, server.pid
        finally:
            server.terminate()


def resident_mib(process: int) -> float:
    status = Path(f"/proc/{process}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1024


def report(label: str, load: Load, count: int, period_ms: float, args: argparse.Namespace) -> None:
    runs = [load(count, period_ms, args.seconds) for _ in range(args.runs)]
    row = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
    print(
        f"{label}, {count} {'in real time' if period_ms else 'flat out'}: "
        f"{row['per_second']:,.0f} a second, p50 {row['p50_ms']:.2f} ms, "
        f"p99 {row['p99_ms']:.2f} ms, worst {row['max_ms']:.1f} ms",
        flush=True,
    )


def report_memory(load: Load, process: int, seconds: float) -> None:
    requests = 0.0
    while requests < 1_200_000:
        requests += load(1000, 0, seconds)["requests"]
        print(f"after {requests:,.0f} requests: {resident_mib(process):.1f} MiB", flush=True)


def main() -> None:
    def counts(text: str) -> list[int]:
        return [int(count) for count in text.split(",")]

    def serve(model: Path) -> list[str]:
        return [
            "rondel",
            "serve",
            str(model),
            "--http-port=0",
            "--grpc-port=0",
            *args.flags.split(),
        ]

    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("generator", "model", "recording"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--parts", default="rondel,flat,peer,memory")
    parser.add_argument("--seconds", type=float, default=5, help="for each run")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--stateless", type=Path, nargs=2, metavar=("MODEL", "INPUTS"))
    parser.add_argument("--streams", type=counts, default=[100, 500, 700, 1000])
    parser.add_argument("--peer-streams", type=counts, default=[100, 200])
    parser.add_argument("--flags", default="", help="more for rondel serve")
    args = parser.parse_args()
    parts = args.parts.split(",")
    speech = args.model, speech_from(args.recording), "sequences", args.generator
    peer = [sys.executable, str(Path(__file__).with_name("serving_peer.py")), str(args.model)]
    for part, command, streams in [
        ("rondel", serve(args.model), args.streams),
        ("peer", peer, args.peer_streams),
    ]:
        if part in parts:
            with loaded(command, *speech) as (load, _):
                if "flat" in parts:
                    report(f"{part}, streams", load, 64, 0, args)
                for count in streams:
                    report(f"{part}, streams", load, count, CHUNK_MS, args)
    if args.stateless:
        model, inputs = args.stateless
        feeds = dict(np.load(inputs))
        with loaded(serve(model), model, feeds, "stateless", args.generator) as (load, _):
            report("rondel, stateless clients", load, STATELESS_CLIENTS, 0, args)
    if "memory" in parts:
        with loaded(serve(args.model), *speech) as (load, process):
            report_memory(load, process, args.seconds)


if __name__ == "__main__":
    main()
