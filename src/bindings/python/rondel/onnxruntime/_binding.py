"""Inputs and outputs that stay bound to a session from run to run."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rondel.onnxruntime._values import OrtValue, dtype_of, require_cpu, unwrap
from rondel.onnxruntime.capi import onnxruntime_pybind11_state as errors

if TYPE_CHECKING:
    from rondel.onnxruntime._options import RunOptions
    from rondel.onnxruntime._session import InferenceSession


def _array_at(address: int, element_type: DTypeLike | int, shape: Sequence[int]) -> NDArray[Any]:
    dtype = dtype_of(element_type)
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        return np.empty(shape, dtype)
    if not address or dtype.hasobject:
        raise errors.InvalidArgument(f"expected the address of numbers, got {address} of {dtype}")
    return np.ndarray(shape, dtype, memoryview((ctypes.c_char * size).from_address(address)))


class IOBinding:
    """The inputs and outputs for InferenceSession.run_with_iobinding().

    Bound inputs are read in place at each run. Outputs are copied into the buffers that are bound.
    """

    def __init__(self, session: InferenceSession) -> None:
        self._inputs: dict[str, Any] = {}
        # None stands for an output that each run allocates.
        self._buffers: dict[str, OrtValue | None] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        """Binds an input to an array."""
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """Binds an input to an OrtValue."""
        self._inputs[name] = unwrap(ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Binds an input to memory that the caller keeps alive."""
        require_cpu(device_type)
        self._inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Asks for an output: in memory that the caller keeps alive, or else in a new array."""
        require_cpu(device_type)
        if buffer_ptr is None:
            self._buffers[name] = None
            self._results.pop(name, None)
        elif element_type is None or shape is None:
            raise ValueError("an output with a buffer needs `element_type` and `shape` too")
        else:
            self.bind_ortvalue_output(name, OrtValue(_array_at(buffer_ptr, element_type, shape)))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Asks for an output in an OrtValue of its type and shape."""
        self._buffers[name] = self._results[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        """The outputs of the last run, in the order in which they were bound."""
        return [self._results.get(name, OrtValue(None)) for name in self._buffers]

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        """Copies of the outputs of the last run, as arrays."""
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        """Forgets every input."""
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        """Forgets every output."""
        self._buffers.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Returns at once, since the CPU's memory is always up to date."""

    def synchronize_outputs(self) -> None:
        """Returns at once, since a run ends only when its outputs are written."""

    def _run(self, session: InferenceSession, run_options: RunOptions | None) -> None:
        if not self._buffers:
            raise errors.InvalidArgument("expected at least one output to be bound")
        outputs = session.run(list(self._buffers), self._inputs, run_options)
        for (name, buffer), output in zip(self._buffers.items(), outputs, strict=True):
            if buffer is None:
                self._results[name] = OrtValue(output)
                continue
            target = buffer.numpy()
            if (target.dtype, target.shape) != (output.dtype, output.shape):
                raise errors.InvalidArgument(
                    f"output {name!r} is {output.dtype} {list(output.shape)}, "
                    f"but its buffer is {target.dtype} {list(target.shape)}"
                )
            target[...] = output
