"""The callbacks, tags, run name, metadata and `configurable` that reach a model or a tool.

A seam sits below LangChain's callbacks and is told of none of these. So the start of each run is noted in a
context variable, from which the seam takes it. What an engine or LangChain adds for itself is left out.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

from langchain_core.callbacks import AsyncCallbackManager, CallbackManager
from langchain_core.runnables.config import var_child_runnable_config

from harness.capture.arguments import objects_among
from harness.capture.details.settings import setting
from harness.frameworks.names import ENGINE_CONFIG_KEYS, ENGINE_TAGS, GRAPH_PACKAGES, package_of
from harness.patching.wrapping import wrap_method
from harness.values.frozen import Frozen

if TYPE_CHECKING:
    from harness.capture.tape import Tape

_STARTS = ("on_chat_model_start", "on_llm_start", "on_tool_start")
# Their handlers feed `astream_events` and `astream_log`.
_STREAM_MODULES = ("langchain_core.tracers.event_stream", "langchain_core.tracers.log_stream")
_LANGCHAINS_KEYS = ("ls_", "lc_")


class Started(NamedTuple):
    """The run of a model or a tool."""

    manager: Any
    name: str | None
    tool: str | None
    inside: tuple[object, ...]  # the calls that were open
    outer: Started | None  # the latest that was not inside the last of them


_started: ContextVar[Started | None] = ContextVar("started", default=None)


def watch_starts(tape: Tape) -> None:
    def note(is_tool: bool, managers: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        inside, outer = tape.open_calls(), _started.get()
        while outer and len(outer.inside) >= len(inside):
            outer = outer.outer
        tool = ((args[0] if args else None) or {}).get("name", "") if is_tool else None
        if manager := managers if is_tool else next(iter(managers), None):
            _started.set(Started(manager, kwargs.get("name"), tool, inside, outer))
        return managers

    def start(is_tool: bool, original: Callable[..., Any], manager: Any, /, *args: Any, **kwargs: Any) -> Any:
        return note(is_tool, original(manager, *args, **kwargs), args, kwargs)

    async def astart(
        is_tool: bool, original: Callable[..., Any], manager: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        return note(is_tool, await original(manager, *args, **kwargs), args, kwargs)

    for name in _STARTS:
        wrap_method(CallbackManager, name, functools.partial(start, name == "on_tool_start"))
        wrap_method(AsyncCallbackManager, name, functools.partial(astart, name == "on_tool_start"))


def run_of(tool: str | None, inside: tuple[object, ...]) -> Started | None:
    """The run of this tool, or with None of a model, that has started directly inside these calls."""
    started = _started.get()
    while started and len(started.inside) > len(inside):
        started = started.outer
    if started and started.tool == tool and list(map(id, started.inside)) == list(map(id, inside)):
        return started
    return None


def ambient() -> Mapping[str, Any]:
    """The config that the running code would inherit."""
    return var_child_runnable_config.get() or {}


def own_entries(entries: Mapping[str, Any] | None) -> dict[str, Any]:
    """Those of the app in `metadata` or `configurable`."""
    return {
        str(key): value
        for key, value in (entries or {}).items()
        if not str(key).startswith((*ENGINE_CONFIG_KEYS, *_LANGCHAINS_KEYS))
    }


def objects_in(config: Mapping[str, Any]) -> dict[str, object]:
    """The values of `configurable` that may bring code, or settings which a detail does not show."""
    objects = objects_among(own_entries(config.get("configurable")))
    return {f"configurable.{key}": value for key, value in objects.items()}


def is_an_engines(handler: object) -> bool:
    module = type(handler).__module__
    return package_of(module) in GRAPH_PACKAGES or module in _STREAM_MODULES


def describe(run: Started | None, config: Mapping[str, Any]) -> Frozen:
    configurable = own_entries(config.get("configurable"))
    handlers, tags, metadata = (
        (run.manager.handlers, run.manager.tags, run.manager.metadata) if run else ((), (), {})
    )
    # Which of `configurable` is copied into the metadata depends on the release.
    own = {key: held for key, held in own_entries(metadata).items() if configurable.get(key, run) is not held}
    if isinstance(copied := own.get("tags"), list) and all(tag in tags for tag in copied):
        del own["tags"]  # the `messages` stream mode has put them there
    return {
        "callbacks": dict(Counter(sorted(type(one).__name__ for one in handlers if not is_an_engines(one)))),
        "tags": sorted({str(tag) for tag in tags if not str(tag).startswith(ENGINE_TAGS)}),
        "run_name": run.name if run else None,
        "metadata": setting("", own),
        "configurable": setting("", configurable),
    }
