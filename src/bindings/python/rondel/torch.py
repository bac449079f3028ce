"""An ONNX model as a torch.nn.Module whose forward and backward passes run in rondel."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

import torch

from rondel._core import Error, Model, Session

__all__ = ["Module"]


def _array(name: str, value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    if value.device.type != "cpu":
        raise Error(f"{name!r}: expected a tensor on the CPU, got one on {value.device}")
    return value.detach().numpy()


class _Run(torch.autograd.Function):
    """Takes the tensors to differentiate, and gives the model's float outputs."""

    @staticmethod
    def forward(
        ctx: Any, module: Module, feeds: dict[str, Any], wrt: list[str], *_: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        names = module.output_names
        tape = module._session.record(feeds, wrt, names, checkpoints=module.checkpoints)
        outputs = tape.outputs
        # Saved as a tensor is, so that it goes back when the graph's buffers do.
        holder = torch.empty(0)
        holder.tape = tape  # type: ignore[attr-defined, unused-ignore]
        ctx.save_for_backward(holder)
        ctx.names, ctx.wrt = names, wrt
        ctx.set_materialize_grads(False)
        return tuple(torch.from_numpy(outputs[name]) for name in names)

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator, unused-ignore]
    def backward(ctx: Any, *given: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        pairs = zip(ctx.names, given, strict=True)
        found = ctx.saved_tensors[0].tape.gradients(
            {n: _array(n, g) for n, g in pairs if g is not None}
        )
        return None, None, None, *(torch.from_numpy(found[name]) for name in ctx.wrt)


class Module(torch.nn.Module):
    """The model's weights are the module's parameters, and `weight(name)` finds one.

    `trainable` names those that are, by default the session's `trainable_weights()`; the rest stay
    as they are in the model. `output_names` are the float outputs to give. Other keywords are the
    Session's. The parameter for a float16 weight is float32, since in float16 small updates are
    lost and Adam divides by zero.
    """

    def __init__(
        self,
        model: Model | str | os.PathLike[str] | bytes,
        trainable: Iterable[str] | None = None,
        output_names: Iterable[str] | None = None,
        *,
        checkpoints: bool = False,
        **session_options: Any,
    ) -> None:
        super().__init__()
        self._session = Session(model, **session_options)
        self.checkpoints = checkpoints
        self.input_names = [info.name for info in self._session.get_inputs()]
        floats = [i.name for i in self._session.get_outputs() if i.dtype.startswith("float")]
        self.output_names = floats if output_names is None else list(output_names)
        weights = self._session.get_weights()
        if trainable is None:
            trainable = self._session.trainable_weights()
        self.weight_names = list(dict.fromkeys(trainable))
        if unknown := [name for name in self.weight_names if name not in weights]:
            raise Error(f"expected weights among {list(weights)}, got {unknown}")
        stored = [torch.from_numpy(weights[name]) for name in self.weight_names]
        self._stored_types = [weight.dtype for weight in stored]
        # A list, since PyTorch allows no dot in a parameter's name, and exporters write them.
        self.weights = torch.nn.ParameterList(
            torch.nn.Parameter(w.to(torch.promote_types(w.dtype, torch.float32))) for w in stored
        )

    def _as_stored(self) -> dict[str, torch.Tensor]:
        rows = zip(self.weight_names, self.weights, self._stored_types, strict=True)
        return {name: parameter.to(dtype) for name, parameter, dtype in rows}

    def weight(self, name: str) -> torch.Tensor:
        """The parameter for the weight of that name."""
        if name not in self.weight_names:
            raise Error(f"expected a weight among {self.weight_names}, got {name!r}")
        parameter: torch.Tensor = self.weights[self.weight_names.index(name)]
        return parameter

    def forward(self, *inputs: Any, **named: Any) -> torch.Tensor | tuple[torch.Tensor, ...]:
        """Takes the inputs in the model's order, or by name. Several outputs come as a tuple."""
        given = dict(zip(self.input_names, inputs, strict=False))
        if len(given) < len(inputs) or given.keys() & named.keys():
            raise Error(
                f"expected each of the inputs {self.input_names} once, "
                f"got {len(inputs)} in order and {list(named)} by name"
            )
        given = self._as_stored() | given | named
        # Frozen parameters too, since only the weights in `wrt` can be fed.
        weights = set(self.weight_names)
        wrt = [n for n, v in given.items() if n in weights or getattr(v, "requires_grad", False)]
        feeds = {name: _array(name, value) for name, value in given.items()}
        if wrt:
            outputs = _Run.apply(self, feeds, wrt, *(given[name] for name in wrt))
        else:
            outputs = tuple(map(torch.from_numpy, self._session.run(self.output_names, feeds)))
        result: torch.Tensor | tuple[torch.Tensor, ...] = (
            outputs[0] if len(outputs) == 1 else outputs
        )
        return result

    def session(self) -> Session:
        """The module's session, brought up to the present parameters: to run, stream or save."""
        self._session.set_weights({n: _array(n, w) for n, w in self._as_stored().items()})
        return self._session
