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


def strip_notes(message: Message) -> None:
    """Exporters record stack traces, with local paths, that outweigh these models' weights."""
    for field, value in message.ListFields():
        if field.name in ("doc_string", "metadata_props"):
            message.ClearField(field.name)
        elif field.message_type is not None:
            for child in [value] if isinstance(value, Message) else value:
                strip_notes(child)


def save(name: str, model: onnx.ModelProto, samples: Sequence[tuple[Arrays, Arrays]]) -> None:
    """Writes NAME.onnx, and NAME.npz with arrays called SAMPLE.in.POSITION, SAMPLE.out.POSITION."""
    strip_notes(model)
    onnx.save(model, FOLDER / f"{name}.onnx")
    arrays: dict[str, Any] = {
        f"{number}.{side}.{position}": array
        for number, sample in enumerate(samples)
        for side, group in zip(["in", "out"], sample, strict=True)
        for position, array in enumerate(group)
    }
    np.savez_compressed(FOLDER / f"{name}.npz", **arrays)
