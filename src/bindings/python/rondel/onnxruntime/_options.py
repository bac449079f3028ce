"""The options of a session and of a run. They only record what the program asked for."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Any


class GraphOptimizationLevel(enum.IntEnum):
    """How far ONNX Runtime rewrites a graph. rondel always optimises."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """Whether ONNX Runtime runs nodes side by side. rondel decides that for itself."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    """The order in which ONNX Runtime takes nodes. rondel decides that for itself."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True, eq=False)
class SessionOptions:
    """Options for an InferenceSession.

    rondel obeys `intra_op_num_threads`, replaced initializers and overrides of named dimensions.
    The other attributes only tune ONNX Runtime, which gets them if it runs the model.
    """

    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    intra_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    # The methods that were called, in order, with their arguments.
    _calls: tuple[tuple[str, tuple[Any, ...]], ...] = field(default=(), init=False, repr=False)

    def _record(self, method: str, *arguments: Any) -> None:
        self._calls += ((method, arguments),)

    def _arguments_of(self, method: str) -> list[Any]:
        return [arguments for name, arguments in self._calls if name == method]

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Sets one of ONNX Runtime's named options."""
        self._record("add_session_config_entry", key, value)

    def get_session_config_entry(self, key: str) -> str:
        """The value that add_session_config_entry() set. Raises RuntimeError if there is none."""
        entries: dict[str, str] = dict(self._arguments_of("add_session_config_entry"))
        if key not in entries:
            raise RuntimeError(f"the session's options have no entry {key!r}")
        return entries[key]

    def add_free_dimension_override_by_name(self, name: str, extent: int) -> None:
        """Fixes the extent of every dimension that has this name."""
        self._record("add_free_dimension_override_by_name", name, extent)

    def add_free_dimension_override_by_denotation(self, denotation: str, extent: int) -> None:
        """Fixes dimensions by their denotation, which only ONNX Runtime can do."""
        self._record("add_free_dimension_override_by_denotation", denotation, extent)

    def add_initializer(self, name: str, value: Any) -> None:
        """Replaces the model's initializer of this name with an OrtValue."""
        self._record("add_initializer", name, value)

    def add_external_initializers(self, names: list[str], values: list[Any]) -> None:
        """Supplies initializers that the model keeps in other files, as OrtValues."""
        self._record("add_external_initializers", names, values)

    def add_external_initializers_from_files_in_memory(self, *files: Any) -> None:
        """Supplies the contents of the model's other files, which only ONNX Runtime can take."""
        self._record("add_external_initializers_from_files_in_memory", *files)

    def register_custom_ops_library(self, path: str) -> None:
        """Names a library of operators. A model that uses them goes to ONNX Runtime."""
        self._record("register_custom_ops_library", path)

    def add_provider(self, name: str, options: dict[str, str]) -> None:
        """Chooses an execution provider, which sends the model to ONNX Runtime."""
        self._record("add_provider", name, options)

    def add_provider_for_devices(self, devices: list[Any], options: dict[str, str]) -> None:
        """Chooses a provider by its devices, which sends the model to ONNX Runtime."""
        self._record("add_provider_for_devices", devices, options)

    def set_provider_selection_policy(self, policy: Any) -> None:
        """Lets ONNX Runtime choose the providers, which sends the model to it."""
        self._record("set_provider_selection_policy", policy)

    def has_providers(self) -> bool:
        """Whether these options choose any execution provider."""
        return any("provider" in method for method, _ in self._calls)


class RunOptions:
    """Options for a run. Setting `terminate`, from any thread, ends the runs that use them."""

    def __init__(self) -> None:
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}
        self._terminate = False
        # ONNX Runtime's own options, once a run of its own has used these.
        self._counterpart: Any = None

    @property
    def terminate(self) -> bool:
        """While this is true, every run with these options raises Fail."""
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminate = value
        if self._counterpart is not None:
            self._counterpart.terminate = value

    def is_set(self) -> bool:
        """The value of `terminate`, under the name by which rondel asks an event for it."""
        return self._terminate

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Sets one of ONNX Runtime's named options for a run."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        """The value that add_run_config_entry() set. Raises RuntimeError if there is none."""
        if key not in self._entries:
            raise RuntimeError(f"the run's options have no entry {key!r}")
        return self._entries[key]
