"""A session is pickled as its ONNX file and its options, and loaded again from those."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rondel._core import Error, Limits, Model, Session


def remember(source: Any) -> Path | bytes | None:
    """What a session keeps of the argument that it was made from."""
    if isinstance(source, Model):
        return None
    return Path(source).absolute() if isinstance(source, str | os.PathLike) else bytes(source)


def reduce(
    source: Path | bytes | None, options: dict[str, Any], fingerprint: int
) -> tuple[Callable[..., Session], tuple[Any, ...]]:
    if source is None:
        raise Error("only a session that was made from an ONNX file or its bytes can be pickled")
    if limits := options["limits"]:
        names = [name for name in dir(limits) if name.startswith("max_")]
        options = options | {"limits": {name: getattr(limits, name) for name in names}}
    if isinstance(source, bytes):
        return reopen, (source, None, options, fingerprint)
    try:
        model = source.read_bytes()
    except OSError as error:
        raise Error(f"cannot pickle the session without its file: {error}") from error
    arguments = (model, str(source), options, fingerprint)
    if fingerprint != zlib.crc32(model) | len(model) % 2**32 << 32:
        reopen(*arguments)  # It has external weights, or else this says that it has changed.
    return reopen, arguments


def reopen(model: bytes, path: str | None, options: dict[str, Any], fingerprint: int) -> Session:
    """Pickles name this function, so it keeps its place and its parameters."""
    if options["limits"]:
        options = options | {"limits": Limits(**options["limits"])}
    try:
        session = Session(model, **options)
    except Error:
        if path is None:
            raise
        session = Session(path, **options)  # Its weights may be in files beside it.
    if session.fingerprint != fingerprint:
        raise Error(f"the model {path!r} has changed since the session was made")
    return session
