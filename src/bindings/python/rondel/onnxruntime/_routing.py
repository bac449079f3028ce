"""Decides whether rondel or the real ONNX Runtime runs a model."""

from __future__ import annotations

import rondel
from rondel.onnxruntime._options import SessionOptions
from rondel.onnxruntime._real import REAL

RONDEL_PROVIDER = "RondelExecutionProvider"
CPU_PROVIDER = "CPUExecutionProvider"
# The Azure provider runs only operators of its own, so a program that lists it runs on the CPU.
_NO_ACCELERATOR = {RONDEL_PROVIDER, CPU_PROVIDER, "AzureExecutionProvider"}

_RECURRENCES = {"LSTM", "GRU", "RNN", "Scan", "Loop", "com.microsoft.DynamicQuantizeLSTM"}
# ONNX Runtime keeps images in a blocked layout, which beats rondel's convolution once a layer has
# this many weights. The plugin provider has the same rule for parts of a model.
_WIDE_CONVOLUTION_WEIGHTS = 32_768

# The methods of SessionOptions that rondel obeys, or that change nothing for a model it can run.
_ACCEPTED_CALLS = {
    "add_external_initializers",
    "add_free_dimension_override_by_name",
    "add_initializer",
    "add_session_config_entry",
    "register_custom_ops_library",
}


def get_available_providers() -> list[str]:
    """ONNX Runtime's providers where it is installed, with rondel's just ahead of the CPU's."""
    theirs = REAL.get_available_providers() if REAL else [CPU_PROVIDER]
    accelerators = [name for name in theirs if name not in _NO_ACCELERATOR]
    others = [name for name in theirs if name not in (*accelerators, RONDEL_PROVIDER)]
    return [*accelerators, RONDEL_PROVIDER, *others]


def get_all_providers() -> list[str]:
    """The name of every provider, whether or not it is installed."""
    return [RONDEL_PROVIDER, *(REAL.get_all_providers() if REAL else [CPU_PROVIDER])]


def unmet_request(options: SessionOptions, providers: list[str]) -> str | None:
    """What the program asked for that only ONNX Runtime can do, if anything."""
    available = [name for name in providers if name in get_available_providers()]
    if available and available[0] not in _NO_ACCELERATOR:
        return f"the program asks for {available[0]}"
    if options.optimized_model_filepath:
        return "rondel cannot write the file that optimized_model_filepath names"
    if dict(options._arguments_of("add_session_config_entry")).get("ep.context_enable") == "1":
        return "rondel cannot write the file that ep.context_enable asks for"
    for method, _ in options._calls:
        if method not in _ACCEPTED_CALLS:
            return f"rondel cannot obey SessionOptions.{method}()"
    return None


def has_recurrence(model: rondel.Model) -> bool:
    """Whether the outermost graph has a recurrent layer or a loop."""
    return any(node.type in _RECURRENCES for node in model.nodes())


def has_wide_convolutions(model: rondel.Model) -> bool:
    """Whether the model has convolutions of images that ONNX Runtime computes faster."""
    nodes = model.nodes()
    names = {node.inputs[1] for node in nodes if node.type == "Conv" and len(node.inputs) > 1}
    if not names:
        return False
    constants = model.constants() | {
        node.outputs[0]: node.attributes["value"]
        for node in nodes
        if node.type == "Constant" and node.outputs[0] in names and "value" in node.attributes
    }
    weights = [constants[name] for name in names if name in constants]
    return any(w.ndim == 4 and w.size >= _WIDE_CONVOLUTION_WEIGHTS for w in weights)
