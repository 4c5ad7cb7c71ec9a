"""What code inside a node can ask for: its config, and the run's context, store and writer."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from agno_port import dialect

Context = TypeVar("Context")
StreamWriter = Callable[[Any], None]

_own_config: ContextVar[Any] = ContextVar("agno_port_config", default=None)


def discard(chunk: Any) -> None:
    """The stream writer of a run that nobody listens to."""


@dataclass(frozen=True, slots=True)
class ExecutionInfo:
    checkpoint_id: str
    checkpoint_ns: str
    task_id: str
    thread_id: str | None = None
    run_id: str | None = None
    node_attempt: int = 1


@dataclass(frozen=True, slots=True, kw_only=True)
class Runtime(Generic[Context]):
    context: Context
    store: Any = None
    stream_writer: StreamWriter = discard
    previous: Any = None
    execution_info: ExecutionInfo | None = None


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
    runtime: Runtime[Context] = get_config()["configurable"][dialect.current().runtime_key]
    return runtime


def get_store() -> Any:
    return get_runtime(object).store


def get_stream_writer() -> StreamWriter:
    return get_runtime(object).stream_writer
