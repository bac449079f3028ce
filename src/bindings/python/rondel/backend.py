"""ONNX's standard backend interface, as `onnx.backend.test` drives it. Needs the onnx package.

A Session takes and gives no optional values. Here an empty one is None: a model that has those is
wrapped, on each run, in nodes that build them and take them apart.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from rondel._core import Error, Model, Session


def _is_optional(info: onnx.ValueInfoProto) -> bool:
    return bool(info.type.HasField("optional_type"))


class _Wrapper:
    """A copy of a model, whose optional inputs and outputs are being turned into plain ones."""

    def __init__(self, model: onnx.ModelProto, feeds: Mapping[str, Any], options: dict[str, Any]):
        self.model = onnx.ModelProto()
        self.model.CopyFrom(model)
        self.options = options
        self.names = (f"rondel.backend/{number}" for number in itertools.count())
        self.feeds = dict(feeds)
        del self.model.graph.input[:]
        for info in model.graph.input:
            if not _is_optional(info) or info.name not in feeds:
                self.model.graph.input.append(info)
            else:
                whole = self.give(self.feeds.pop(info.name), info.type)
                self.model.graph.node.append(helper.make_node("Identity", [whole], [info.name]))

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = next(self.names)
        self.model.graph.node.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def give(self, value: Any, declared: onnx.TypeProto) -> str:
        if declared.HasField("optional_type"):
            held = [] if value is None else [self.give(value, declared.optional_type.elem_type)]
            return self.add("Optional", *held)
        name = next(self.names)
        self.model.graph.input.append(helper.make_value_info(name, declared))
        self.feeds[name] = value
        return name

    def take(self, name: str, declared: onnx.TypeProto) -> Any:
        if declared.HasField("optional_type"):
            flag = helper.make_tensor_type_proto(onnx.TensorProto.BOOL, None)
            held = self.take(self.add("OptionalHasElement", name), flag)
            return self.take(name, declared.optional_type.elem_type) if held else None
        del self.model.graph.output[:]
        self.model.graph.output.append(helper.make_value_info(name, declared))
        return Session(self.model.SerializeToString(), **self.options).run(None, self.feeds)[0]


class BackendRep(base.BackendRep):
    """A model that is ready to run."""

    def __init__(self, model: onnx.ModelProto, options: dict[str, Any]) -> None:
        graph = model.graph
        defaults = {tensor.name for tensor in graph.initializer}
        self._model = model
        self._options = options
        self._input_names = [info.name for info in graph.input if info.name not in defaults]
        self._outputs = base.namedtupledict("Outputs", [info.name for info in graph.output])
        is_plain = not any(map(_is_optional, [*graph.input, *graph.output]))
        self._session = Session(model.SerializeToString(), **options) if is_plain else None

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict by name, a list in the model's order, or the only input's array."""
        if not isinstance(inputs, Mapping):
            values = [inputs] if isinstance(inputs, np.ndarray) else list(inputs)
            if len(values) != len(self._input_names):
                raise Error(f"expected the inputs {self._input_names}, got {len(values)} values")
            inputs = dict(zip(self._input_names, values, strict=True))
        if self._session is not None:
            return self._outputs(*self._session.run(None, inputs))
        wrapper = _Wrapper(self._model, inputs, self._options)
        return self._outputs(*(wrapper.take(o.name, o.type) for o in self._model.graph.output))


class Backend(base.Backend):
    """Keyword arguments that a Session has are passed on to it."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Whether the device is the CPU."""
        return device.upper().partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether rondel can load the model, and has all of its operators."""
        bare = onnx.ModelProto()
        bare.CopyFrom(model)
        for info in [*bare.graph.input, *bare.graph.output]:
            if _is_optional(info):
                info.type.ParseFromString(info.type.optional_type.elem_type.SerializeToString())
        try:
            missing = Model.load(bare.SerializeToString(), kwargs.get("limits")).missing_operators()
        except Error:
            return False
        return cls.supports_device(device) and not missing

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Loads the model, with any of the options `threads`, `precision` and their like."""
        if not cls.supports_device(device):
            raise Error(f"expected the device 'CPU', got {device!r}")
        # The test suite passes its tolerances this way too.
        known = {"threads", "precision", "strategy", "partition", "limits", "seed"}
        return BackendRep(model, {name: kwargs[name] for name in known & kwargs.keys()})

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Takes an array for each of the node's inputs that has a name, and `opset_version`."""
        feeds = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in feeds.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid("", kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        model = helper.make_model(
            helper.make_graph([node], "node", declared, outputs), opset_imports=[opset]
        )
        return cls.prepare(onnx.shape_inference.infer_shapes(model), device, **kwargs).run(feeds)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
