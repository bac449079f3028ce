"""Tensors and the descriptions of a model, as ONNX Runtime presents them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rondel.onnxruntime.capi import onnxruntime_pybind11_state as errors

# NumPy's names for ONNX's element types, by their numbers.
_DTYPES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    8: "object",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
}
_ONNX_NAMES = {"float32": "float", "float64": "double", "object": "string"}


def dtype_of(element_type: DTypeLike | int) -> np.dtype[Any]:
    """From a NumPy type, or from ONNX's number for one."""
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    if element_type not in _DTYPES:
        raise errors.NotImplemented(f"rondel has no ONNX element type {element_type}")
    return np.dtype(_DTYPES[element_type])


def require_cpu(device_type: str) -> None:
    """Raises NotImplemented for the memory of any other device."""
    if device_type.lower() != "cpu":
        raise errors.NotImplemented(
            f"rondel.onnxruntime keeps values on the CPU, not on {device_type!r}"
        )


@dataclass(frozen=True)
class NodeArg:
    """An input or output: its name, its type such as "tensor(float)", and its dimensions."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    """What a model's file says about itself."""

    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


class OrtValue:
    """A tensor in the CPU's memory, or a sequence of them that a model gave."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        """Shares the array's memory, if it is in C order."""
        require_cpu(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], onnx_element_type: int
    ) -> OrtValue:
        """Shares the array's memory, and reads it as elements of that type."""
        return cls(np.asarray(data, order="C").view(dtype_of(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> OrtValue:
        """A new tensor of zeros."""
        require_cpu(device_type)
        return cls(np.zeros(shape, dtype_of(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any) -> OrtValue:
        """Shares the memory of another library's tensor."""
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> NDArray[Any]:
        """The elements, which the array shares with this value."""
        if not self.is_tensor():
            raise RuntimeError("only an OrtValue that is a tensor can become an array")
        return np.asarray(self._value)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.numpy().__dlpack_device__()

    def update_inplace(self, data: NDArray[Any] | OrtValue) -> None:
        """Overwrites the elements with as many others of the same type."""
        source, target = np.asarray(data), self.numpy()
        if (source.dtype, source.size) != (target.dtype, target.size):
            raise RuntimeError(
                f"expected {target.size} elements of {target.dtype}, "
                f"got {source.size} of {source.dtype}"
            )
        target[...] = source.reshape(target.shape)

    def data_ptr(self) -> int:
        """The address of the first element."""
        return self.numpy().ctypes.data

    def device_name(self) -> str:
        """Always "cpu"."""
        return "cpu"

    def shape(self) -> list[int]:
        """The extent of each axis."""
        return list(self.numpy().shape)

    def _dtype_name(self) -> str:
        dtype = (self._value[0] if self.is_tensor_sequence() else self.numpy()).dtype
        return "object" if dtype.kind in "SU" else str(dtype.name)

    def data_type(self) -> str:
        """The type as ONNX spells it, such as "tensor(float)"."""
        tensor = f"tensor({_ONNX_NAMES.get(self._dtype_name(), self._dtype_name())})"
        return tensor if self.is_tensor() else f"seq({tensor})"

    def element_type(self) -> int:
        """ONNX's number for the type of the elements."""
        return {name: number for number, name in _DTYPES.items()}[self._dtype_name()]

    def tensor_size_in_bytes(self) -> int:
        """The size of all the elements together."""
        return self.numpy().nbytes

    def has_value(self) -> bool:
        """False only for an optional output that a model left empty."""
        return self._value is not None

    def is_tensor(self) -> bool:
        """Whether this is one dense tensor."""
        return isinstance(self._value, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        """Whether this is a sequence of tensors."""
        return isinstance(self._value, list)

    def is_sparse_tensor(self) -> bool:
        """Always false."""
        return False


def unwrap(value: Any) -> Any:
    """What an OrtValue holds. Anything else is returned as it is."""
    return value._value if isinstance(value, OrtValue) else value
