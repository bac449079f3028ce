"""The options of a remote back end, which the extension reads when a session is made."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field


@dataclass(frozen=True)
class RemoteBackend:
    """Runs a part of a graph on servers of the Open Inference protocol, which serve it as `model`.

    Calls take the `replicas`, which are URLs, in turn. Under a `shard` annotation each row goes to
    the one that its key hashes to.
    """

    replicas: Sequence[str]
    model: str
    _: KW_ONLY
    timeout: float = 10.0
    """Seconds for each call. Past it, the run raises TimedOut."""
    names: Mapping[str, str] = field(default_factory=dict)
    """The served model's names for the part's inputs and outputs, where they differ."""
    batch_axes: Mapping[str, int | None] = field(default_factory=dict)
    """Under `shard`, the axis of a tensor's rows, or None for an input that goes whole."""
    token: str = field(default="", repr=False)
    authority_file: str = ""
    """For https, PEM certificates to trust in place of the system's."""
