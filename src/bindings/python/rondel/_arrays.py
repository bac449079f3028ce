"""The slow way in, for a feed whose memory the extension cannot use as it is."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_DLPACK_HOST = (1, 3)  # The CPU's memory, and the same pinned for CUDA.


def _from_dlpack(value: Any) -> NDArray[Any]:
    kind, index = value.__dlpack_device__()
    if kind not in _DLPACK_HOST:
        raise ValueError(f"it is on DLPack device {int(kind)}:{index}; move it to the CPU")
    return np.from_dlpack(value)


def _has_element_type(value: Any) -> bool:
    """Arrays have one, whether they are NumPy's, another library's or a buffer such as ctypes'."""
    if any(hasattr(value, name) for name in ("dtype", "__array__", "__array_interface__")):
        return True
    try:
        memoryview(value).release()
    except TypeError:
        return False
    return True


def dense_copy(value: ArrayLike, declared: str | None) -> NDArray[Any]:
    """`value` in C order and native byte order.

    An array keeps its element type. Python's own numbers and lists have none, so they take the
    declared one, unless that would turn fractions into integers. A DLPack tensor is copied only
    if its layout needs it.
    """
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        return np.require(_from_dlpack(value), requirements=["C", "A"])
    array = np.asarray(value)
    dtype = array.dtype.newbyteorder("=")
    if declared is not None and not _has_element_type(value):
        allowed = {"f": "biuf", "b": "b"}.get(np.dtype(declared).kind, "biu")
        if array.dtype.kind in allowed or array.size == 0:
            return np.array(value, dtype=declared, order="C")
    return np.array(array, dtype=dtype, order="C")


def encode_strings(value: ArrayLike) -> tuple[tuple[int, ...], list[bytes]]:
    """The shape of an array of str or bytes, and its elements as UTF-8."""
    array = np.asarray(value, dtype=object)
    encoded = []
    for item in array.flat:
        if not isinstance(item, str | bytes):
            raise TypeError(f"it holds {type(item).__name__}")
        encoded.append(item.encode("utf-8", "surrogateescape") if isinstance(item, str) else item)
    return array.shape, encoded


def decode_strings(shape: list[int], encoded: list[bytes]) -> NDArray[np.object_]:
    """The reverse. Bytes that are not UTF-8 become surrogates, and so can be fed again."""
    texts = [item.decode("utf-8", "surrogateescape") for item in encoded]
    return np.array(texts, dtype=object).reshape(shape)


def as_constant(value: ArrayLike) -> NDArray[Any]:
    """`value` as an array, in which Python's own floats are float32."""
    array = np.asarray(value)
    if array.dtype.kind == "f" and not _has_element_type(value):
        return array.astype(np.float32)
    return array
