"""Calls `rondel run` on models that are written as text."""

import subprocess

import numpy as np
import onnx.parser


def identity(declared):
    return f"g ({declared} x) => ({declared} y) {{ y = Identity(x) }}"


class Runner:
    """A call returns the outputs, or else what the command said on standard error."""

    def __init__(self, folder):
        self.folder = folder
        self.said = ""

    def __call__(self, model, arguments, files=(), metadata=None):
        if isinstance(model, str):
            parsed = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + model)
            onnx.helper.set_model_props(parsed, metadata or {})
            onnx.save(parsed, model := self.folder / "model.onnx")
        for name, content in dict(files).items():
            data = content.encode() if isinstance(content, str) else content
            (self.folder / name).write_bytes(data)
        output = [] if "--output" in arguments else ["--output", "out.npz"]
        command = ["rondel", "run", model, *arguments.split(), *output]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode in (0, 1, 2)
        self.said = done.stderr
        if output and not done.returncode:
            return dict(np.load(self.folder / "out.npz"))
        return done.stderr

    def lines(self, name):
        assert (self.folder / name).exists(), self.said
        return (self.folder / name).read_text().splitlines()
