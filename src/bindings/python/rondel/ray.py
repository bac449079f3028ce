"""Runs a model over a Ray dataset whose rows are sequences. Needs `pip install rondel[ray]`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import ray
import ray.data
from numpy.typing import ArrayLike

from rondel._core import Error, Session

__all__ = ["run"]


def run(
    dataset: ray.data.Dataset,
    model: Session | str | os.PathLike[str] | bytes,
    *,
    states: Mapping[str, str] | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
    workers: int | None = None,
    **map_options: Any,
) -> ray.data.Dataset:
    """A lazy dataset in which the model's outputs have taken the place of its inputs' columns.

    For a model with state inputs, a column holds a sequence's frames, stacked on a leading axis,
    and so does each output. Any other model is called once on each row. `states` is as for
    `Session.stream`, and `constants` are inputs that every frame of every row shares.

    Each of the `workers`, which by default grow with the work, loads the model once. It travels
    with the job, so only weights in external files need a shared folder. `map_options` go to
    `Dataset.map`.

    The process must already be connected to a cluster, or this raises `rondel.Error`.
    """
    # Otherwise Ray would start a cluster, whose API server queries cloud metadata addresses.
    if not ray.is_initialized():
        raise Error(
            "rondel.ray starts no Ray cluster: connect to one first, "
            'for example with ray.init(address="auto")'
        )
    session = model if isinstance(model, Session) else Session(model, threads=1)
    if states is None:
        try:
            states = session.stream().states
        except Error as error:
            if str(error).startswith("cannot tell which inputs are state"):
                raise
            states = {}  # It cannot be streamed, which a whole sequence does not need.
    elif states:
        session.stream(states)  # So that wrong pairs are refused here, and not on a worker.
    options = {
        "compute": ray.data.ActorPoolStrategy(size=workers),
        "num_cpus": session.threads,
        "fn_constructor_args": (session, dict(states), dict(constants or {})),
    }
    return dataset.map(_RunSequence, **(options | map_options))


class _RunSequence:
    def __init__(
        self, session: Session, states: dict[str, str], constants: dict[str, ArrayLike]
    ) -> None:
        self.session, self.states = session, states
        dtypes = {info.name: info.dtype for info in session.get_inputs()}
        self.constants = {
            name: np.asarray(value, dtypes.get(name)) for name, value in constants.items()
        }
        self.columns = [name for name in dtypes if name not in states and name not in constants]

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        if missing := [name for name in self.columns if name not in row]:
            raise Error(f"expected columns or constants named {missing}, got {list(row)}")
        feeds = {name: row[name] for name in self.columns}
        others = {name: value for name, value in row.items() if name not in feeds}
        outputs = self.push(feeds) if self.states else self.call(feeds)
        if taken := sorted(others.keys() & outputs.keys()):
            raise Error(f"the outputs {taken} would replace columns of the same names")
        return others | outputs

    def push(self, feeds: dict[str, Any]) -> dict[str, Any]:
        frames = max((len(column) for column in feeds.values() if np.ndim(column)), default=0)
        for name, value in self.constants.items():
            feeds[name] = np.broadcast_to(value, (frames, *value.shape))
        return self.session.stream(self.states).push_many(feeds)

    def call(self, feeds: dict[str, Any]) -> dict[str, Any]:
        names = [info.name for info in self.session.get_outputs()]
        return dict(zip(names, self.session.run(None, feeds | self.constants), strict=True))
