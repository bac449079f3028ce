"""The slow way in, for a feed whose memory the extension cannot use as it is."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def dense_copy(value: ArrayLike, declared: str | None) -> NDArray[Any]:
    """`value` in C order and native byte order.

    An array keeps its element type. Python's own numbers and lists have none, so they take the
    declared one, unless that would turn fractions into integers.
    """
    array = np.asarray(value)
    dtype = array.dtype.newbyteorder("=")
    if declared is not None and not hasattr(value, "dtype"):
        allowed = {"f": "biuf", "b": "b"}.get(np.dtype(declared).kind, "biu")
        if array.dtype.kind in allowed or array.size == 0:
            return np.array(value, dtype=declared, order="C")
    return np.array(array, dtype=dtype, order="C")


def as_constant(value: ArrayLike) -> NDArray[Any]:
    """`value` as an array, in which Python's own floats are float32."""
    array = np.asarray(value)
    if array.dtype.kind == "f" and not hasattr(value, "dtype"):
        return array.astype(np.float32)
    return array
