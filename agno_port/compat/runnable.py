"""Fitting a graph into LangChain chains without inheriting `Runnable`, whose import alone costs 60 MiB."""

from __future__ import annotations

import inspect
from typing import Any

# What `Runnable` builds from `invoke` and `stream` alone.
_BORROWED = frozenset(
    {
        "abatch",
        "abatch_as_completed",
        "as_tool",
        "assign",
        "astream_log",
        "atransform",
        "batch",
        "batch_as_completed",
        "bind",
        "config_specs",
        "get_input_schema",
        "get_prompts",
        "input_schema",
        "map",
        "output_schema",
        "pick",
        "pipe",
        "transform",
        "with_alisteners",
        "with_fallbacks",
        "with_listeners",
        "with_retry",
        "with_types",
    }
)


def _runnable() -> Any:
    from langchain_core.runnables import Runnable

    return Runnable


class RunnableMixin:
    """Gives a graph the methods of LangChain's `Runnable`, which is loaded when one is first used.

    A graph must not be callable, or servers take it for a function that makes one.
    """

    def __getattr__(self, name: str) -> Any:
        if name in _BORROWED or name.startswith(
            ("_astream_events", "_call_with", "_acall_with", "_transform_", "_atransform_")
        ):
            return inspect.getattr_static(_runnable(), name).__get__(self)
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")

    def __or__(self, other: Any) -> Any:
        return _runnable().__or__(self, other)

    def __ror__(self, other: Any) -> Any:
        return _runnable().__ror__(self, other)

    def astream_events(self, input: Any, config: Any = None, *, version: str = "v2", **options: Any) -> Any:
        return _runnable().astream_events(self, input, config, version=version, **options)
