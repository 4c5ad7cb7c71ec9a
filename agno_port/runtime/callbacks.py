"""LangChain callbacks, which cost nothing unless someone listens."""

from __future__ import annotations

import os
from typing import Any

from agno_port.runtime.config import Config

_TRACING_SWITCHES = ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2")


def anyone_listens(config: Config) -> bool:
    callbacks = config.get("callbacks")
    if getattr(callbacks, "handlers", callbacks):
        return True
    return any(os.environ.get(name, "").lower() == "true" for name in _TRACING_SWITCHES)


def open_span(config: Config, name: str, input: Any, *, is_async: bool) -> Any:
    """Tell the listeners that `name` starts. Gives its run manager, to be awaited if `is_async`."""
    from langchain_core.callbacks import AsyncCallbackManager, CallbackManager

    manager = (AsyncCallbackManager if is_async else CallbackManager).configure(
        config.get("callbacks"),
        inheritable_tags=config.get("tags"),
        inheritable_metadata={"ls_integration": "langgraph", **config["metadata"]},
    )
    # `configure` passes on only inheritable tags, and the step's tag is not one.
    manager.add_tags(getattr(config.get("callbacks"), "tags", []), inherit=False)
    return manager.on_chain_start(None, input, name=name, run_id=config.get("run_id"))
