"""The baseline of an app that has switched engines: its own `port` and `takeover` do nothing.

LangGraph cannot run on our savers, so a graph that is given one gets a LangGraph saver in memory instead.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import agno_port
from agno_port import observing
from harness.formats.outcome import Unported
from harness.frameworks.langgraph import classes as langgraph
from harness.frameworks.saved_threads import standing_for
from harness.patching.registry import patch
from harness.patching.wrapping import wrap_method


def install(unported: Unported) -> None:
    @functools.cache
    def ask() -> None:
        unported.was_asked = True
        _replace_savers(unported)

    def port(original: Callable[..., Any], graph: Any, **options: Any) -> Any:
        is_native = isinstance(graph, agno_port.StateGraph | agno_port.CompiledGraph)
        if is_native or not isinstance(graph, langgraph.StateGraph | langgraph.Pregel):
            return original(graph, **options)
        ask()
        return graph.compile() if isinstance(graph, langgraph.StateGraph) else graph

    def takeover(original: Callable[..., Any], **options: Any) -> Any:
        ask()
        return nullcontext()

    def use_saver(original: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        unported.uses_engine_saver = True
        return original(*args, **options)

    wrap_method(agno_port, "port", port)
    wrap_method(agno_port, "takeover", takeover)
    for name in ("for_thread", "list_threads", "prune"):
        wrap_method(observing.saver_base(), name, use_saver)


def _replace_savers(unported: Unported) -> None:
    stand_ins: dict[object, Any] = {}  # by backend, which the savers of all databases share in a replay

    def replaced(saver: Any) -> Any:
        if not isinstance(saver, observing.saver_base()):
            return saver
        own: Any = saver
        unported.has_replaced_saver = True
        return stand_ins.setdefault(own.backend, standing_for(own, langgraph.InMemorySaver()))

    def compile(original: Callable[..., Any], builder: Any, checkpointer: Any = None, **options: Any) -> Any:
        options.pop("strict", None)  # which a taken-over `compile` accepts
        options.pop("overlap", None)
        return original(builder, replaced(checkpointer), **options)

    def initialise(original: Callable[..., None], graph: Any, **options: Any) -> None:
        original(graph, **options | {"checkpointer": replaced(options.get("checkpointer"))})

    def assign(graph: Any, name: str, value: Any) -> None:
        object.__setattr__(graph, name, replaced(value) if name == "checkpointer" else value)

    wrap_method(langgraph.StateGraph, "compile", compile)
    wrap_method(langgraph.Pregel, "__init__", initialise)  # `copy` calls it
    patch(langgraph.Pregel, "__setattr__", assign)
