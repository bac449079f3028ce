"""ONNX Runtime behind Starlette and uvicorn: what bench/serving.py compares `rondel serve` with.

It is what a careful team would write for Silero VAD on one core: binary tensors, uvloop and
httptools, no validation, no access log, and no thread to hand the call to.

    python bench/serving_peer.py silero_vad.onnx
"""

import json
import socket
import sys
from typing import Any

import numpy as np
import onnxruntime
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

DTYPES = {"FP32": np.float32, "INT64": np.int64}


def main(model: str) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    states: dict[int, Any] = {}

    async def infer(request: Request) -> Response:
        body = await request.body()
        offset = int(request.headers["inference-header-content-length"])
        header = json.loads(body[:offset])
        feeds: dict[str, Any] = {}
        for entry in header["inputs"]:
            end = offset + entry["parameters"]["binary_data_size"]
            values = np.frombuffer(body[offset:end], DTYPES[entry["datatype"]])
            feeds[entry["name"]], offset = values.reshape(entry["shape"]), end
        flags = header["parameters"]
        key = flags["sequence_id"]
        start = flags["sequence_start"]
        feeds["state"] = np.zeros((2, 1, 128), np.float32) if start else states[key]
        output, states[key] = session.run(None, feeds)
        if flags["sequence_end"]:
            del states[key]
        entry = {"name": "output", "datatype": "FP32", "shape": output.shape}
        entry["parameters"] = {"binary_data_size": output.nbytes}
        text = json.dumps({"model_name": request.path_params["name"], "outputs": [entry]}).encode()
        length = {"Inference-Header-Content-Length": str(len(text))}
        return Response(text + output.tobytes(), headers=length)

    app = Starlette(routes=[Route("/v2/models/{name}/infer", infer, methods=["POST"])])
    listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
    print(f"HTTP on 127.0.0.1:{listener.getsockname()[1]}", flush=True)
    config = uvicorn.Config(
        app, loop="uvloop", http="httptools", log_level="warning", timeout_keep_alive=60
    )
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main(sys.argv[1])
