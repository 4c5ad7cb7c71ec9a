"""What code inside a node can ask for: its config, and the run's context, store and writer."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from agno_port.compat import interop
from agno_port.compat.constants import KEY_PREFIX

Context = TypeVar("Context")
StreamWriter = Callable[[Any], None]

_own_config: ContextVar[Any] = ContextVar("agno_port_config", default=None)
# Set while a tool runs under the `tools` stream mode.
tool_output_writer: ContextVar[StreamWriter | None] = ContextVar("agno_port_tool_writer", default=None)


def discard(chunk: Any) -> None:
    """The stream writer of a run that nobody listens to."""


def _no_heartbeat() -> None:
    """The heartbeat of a node that has no idle timeout."""


class RunControl:
    """Pass one as `control=` to stop a run between steps from outside it."""

    def __init__(self) -> None:
        self.drain_reason: str | None = None
        self.drain_requested = False

    def request_drain(self, reason: str = "shutdown") -> None:
        self.drain_reason, self.drain_requested = reason, True


@dataclass(frozen=True, slots=True)
class ExecutionInfo:
    """Where in its thread a task runs, and which attempt this is."""

    checkpoint_id: str
    checkpoint_ns: str
    task_id: str
    thread_id: str | None = None
    run_id: str | None = None
    node_attempt: int = 1
    node_first_attempt_time: float = field(default_factory=time.time)


@dataclass(frozen=True, slots=True)
class ServerInfo:
    """Which of a server's assistants runs, and for whom."""

    assistant_id: str
    graph_id: str
    user: Any = None


SERVER_KEYS = frozenset({"assistant_id", "graph_id", "langgraph_auth_user", f"{KEY_PREFIX}node_finished"})


def server_info_in(configurable: dict[str, Any]) -> ServerInfo | None:
    assistant, graph = configurable.get("assistant_id"), configurable.get("graph_id")
    user = configurable.get("langgraph_auth_user")
    if user is not None and not hasattr(user, "identity"):
        user = None
    if assistant is None and graph is None and user is None:
        return None
    return ServerInfo(str(assistant or ""), str(graph or ""), user)


@dataclass(frozen=True, slots=True, kw_only=True)
class Runtime(Generic[Context]):
    """What a node gets as `runtime`: the context, store and stream writer of its run."""

    context: Context = None  # type: ignore[assignment]
    store: Any = None
    stream_writer: StreamWriter = discard
    previous: Any = None
    execution_info: ExecutionInfo | None = None
    heartbeat: Callable[[], None] = _no_heartbeat
    control: RunControl | None = None
    server_info: ServerInfo | None = None

    @property
    def drain_requested(self) -> bool:
        return self.control is not None and self.control.drain_requested

    @property
    def drain_reason(self) -> str | None:
        return self.control.drain_reason if self.control else None


def config_variable() -> ContextVar[Any]:
    """Where a task publishes its config: in LangChain's variable if loaded, so that models inherit it."""
    langchain = sys.modules.get("langchain_core.runnables.config")
    return getattr(langchain, "var_child_runnable_config", _own_config)


def ambient_config() -> Any:
    """The config of the task or Runnable that is calling, or None."""
    return config_variable().get() or _own_config.get()


def get_config() -> dict[str, Any]:
    config = ambient_config()
    if config is None:
        raise RuntimeError("get_config() works only inside a running node")
    return dict(config)


def get_runtime(context_schema: type[Context] | None = None) -> Runtime[Context]:
    runtime: Runtime[Context] = get_config()["configurable"][interop.current().keys.runtime]
    return runtime


def get_store() -> Any:
    return get_runtime(object).store


def get_stream_writer() -> StreamWriter:
    return get_runtime(object).stream_writer
