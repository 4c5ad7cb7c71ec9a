"""LangChain callbacks, which cost nothing unless someone listens."""

from __future__ import annotations

import os
import sys
from typing import Any

from agno_port.runtime.config import Config

HIDDEN = "langsmith:hidden"  # the tag of work that trace viewers and `updates` leave out

_TRACING_SWITCHES = ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2")


def anyone_listens(config: Config) -> bool:
    callbacks = config.get("callbacks")
    if getattr(callbacks, "handlers", callbacks):
        return True
    # Context managers such as `collect_runs()` and `tracing_v2_enabled()` install listeners here.
    if context := sys.modules.get("langchain_core.tracers.context"):
        hooks = (hook[0] for hook in getattr(context, "_configure_hooks", ()))
        if any(variable.get() is not None for variable in (context.tracing_v2_callback_var, *hooks)):
            return True
    return any(os.environ.get(name, "").lower() == "true" for name in _TRACING_SWITCHES)


def open_span(config: Config, name: str, input: Any, *, is_async: bool) -> Any:
    """Tell the listeners that `name` starts. Gives its run manager, to be awaited if `is_async`."""
    from langchain_core.callbacks import AsyncCallbackManager, CallbackManager

    kind: Any = AsyncCallbackManager if is_async else CallbackManager
    given = config.get("callbacks")
    # Configuring a manager again would add listeners that asked not to be inherited.
    manager = given.copy() if given is not None and isinstance(given, kind) else kind.configure(given)
    manager.add_tags(config.get("tags") or [])
    manager.add_metadata(config["metadata"])
    if "ls_integration" not in manager.metadata:
        manager.add_metadata({"ls_integration": "langgraph"})
    return manager.on_chain_start(None, input, name=name, run_id=config.get("run_id"))
