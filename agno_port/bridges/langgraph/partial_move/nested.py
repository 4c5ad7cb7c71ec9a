"""A LangGraph graph that is called within a run on one of our savers is ported for that call.

LangGraph's loop cannot use those savers, so it would start the graph again at every resume.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from contextlib import aclosing
from typing import Any

from langgraph.graph.state import CompiledStateGraph

from agno_port.bridges.langgraph import compat
from agno_port.compat import interop
from agno_port.errors import UnsupportedFeatureError
from agno_port.runtime import config as configs
from agno_port.runtime.context import ambient_config
from agno_port.runtime.thread import OWN_SAVER

# With the position of `config` among their arguments. Each has an async form too.
_METHODS = {"invoke": 1, "stream": 1, "get_state": 0, "get_state_history": 0, "bulk_update_state": 0}


def _has_our_saver(config: Any) -> bool:
    return bool(config) and (config.get("configurable") or {}).get(OWN_SAVER) is not None


def _runner(graph: Any, config: Any) -> Any:
    """What has the method that is to run."""
    is_within = _has_our_saver(config) or _has_our_saver(ambient_config())
    is_saved = is_within and type(graph) is CompiledStateGraph and graph.checkpointer is not False
    # A call that names a thread of its own does not inherit the saver.
    if not (is_saved and _has_our_saver(configs.for_run(graph.config, config, compat.flags()))):
        return super(CompiledStateGraph, graph)
    from agno_port.bridges.langgraph import porting

    try:
        return porting.port(graph)
    except UnsupportedFeatureError as error:  # as the class that LangGraph's `ToolNode` lets through
        raise interop.current().error(UnsupportedFeatureError)(error.feature) from None


def _redirected(name: str, position: int) -> Callable[..., Any]:
    """Of the same kind as the original, since LangChain looks at that to decide how to call it."""
    original = getattr(CompiledStateGraph, name)

    def call(graph: Any, /, *args: Any, **kwargs: Any) -> Any:
        config = args[position] if len(args) > position else kwargs.get("config")
        return getattr(_runner(graph, config), name)(*args, **kwargs)

    def each(*args: Any, **kwargs: Any) -> Any:
        yield from call(*args, **kwargs)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        return await call(*args, **kwargs)

    async def aeach(*args: Any, **kwargs: Any) -> Any:
        async with aclosing(call(*args, **kwargs)) as items:
            async for item in items:
                yield item

    plain = inspect.unwrap(original)
    iterates = inspect.isgeneratorfunction(plain) or inspect.isasyncgenfunction(plain)
    kinds: Any = (acall, aeach) if name not in _METHODS else (call, each)
    method = functools.wraps(original)(kinds[iterates])
    # pickle and cloudpickle look a function up by these names.
    method.__module__, method.__qualname__ = CompiledStateGraph.__module__, f"CompiledStateGraph.{name}"
    return method


for _name, _position in _METHODS.items():
    for _form in (_name, f"a{_name}"):
        setattr(CompiledStateGraph, _form, _redirected(_form, _position))
