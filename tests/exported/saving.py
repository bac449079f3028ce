"""Saves an exported model beside samples of what its framework computes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import Message
from numpy.typing import NDArray

FOLDER = Path(__file__).parent
Arrays = Sequence[NDArray[Any]]


def shrink(message: Message, names: dict[str, str]) -> None:
    """Exporters write stack traces, with local paths, and names that outweigh these weights."""

    def short(name: str) -> str:
        return name and names.setdefault(name, f"n{len(names)}")

    for field, value in message.ListFields():
        if field.name in ("doc_string", "metadata_props"):
            message.ClearField(field.name)
        elif field.message_type is not None:
            for child in [value] if isinstance(value, Message) else value:
                shrink(child, names)
        elif field.name in ("input", "output"):
            value[:] = map(short, value)
        elif field.name == "name" and not isinstance(message, onnx.AttributeProto):
            setattr(message, field.name, short(value))


def save(name: str, model: onnx.ModelProto, samples: Sequence[tuple[Arrays, Arrays]]) -> None:
    """Writes NAME.onnx, and NAME.npz with arrays called SAMPLE.in.POSITION, SAMPLE.out.POSITION."""
    shrink(model, {})
    onnx.save(model, FOLDER / f"{name}.onnx")
    arrays: dict[str, Any] = {
        f"{number}.{side}.{position}": array
        for number, sample in enumerate(samples)
        for side, group in zip(["in", "out"], sample, strict=True)
        for position, array in enumerate(group)
    }
    np.savez_compressed(FOLDER / f"{name}.npz", **arrays)
