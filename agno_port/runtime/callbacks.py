"""LangChain callbacks, which cost nothing unless someone listens."""

from __future__ import annotations

import copy
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from agno_port import sync_async
from agno_port.compat.constants import TAG_HIDDEN
from agno_port.control import START
from agno_port.graph.plan import Branch
from agno_port.runtime.calls import named_arguments
from agno_port.runtime.config import Config, both_callbacks
from agno_port.runtime.context import config_variable
from agno_port.runtime.scope import TaskScope

Call = Callable[[], Awaitable[Any]]

_TRACING_SWITCHES = ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2")


def anyone_listens(config: Config) -> bool:
    callbacks = config.get("callbacks")
    if getattr(callbacks, "handlers", callbacks):
        return True
    # Context managers such as `collect_runs()` and `tracing_v2_enabled()` install listeners here.
    # Another thread may be importing either module right now, and then it lacks some of its names.
    context = sys.modules.get("langchain_core.tracers.context")
    if tracer := getattr(context, "tracing_v2_callback_var", None):
        hooks = (hook[0] for hook in getattr(context, "_configure_hooks", ()))
        if any(variable.get() is not None for variable in (tracer, *hooks)):
            return True
    if (
        is_tracing := getattr(sys.modules.get("langsmith.utils"), "tracing_is_enabled", None)
    ) and is_tracing():
        return True
    return any(os.environ.get(name, "").lower() == "true" for name in _TRACING_SWITCHES)


async def open_span(
    config: Config, name: str, input: Any, is_async: bool, integration: str = "", redact: Any = None
) -> Any:
    """Tell the listeners that `name` starts. Returns its run manager."""
    from langchain_core.callbacks import AsyncCallbackManager, CallbackManager

    kind: Any = AsyncCallbackManager if is_async else CallbackManager
    given = config.get("callbacks")
    # Configuring a manager again would add listeners that asked not to be inherited.
    manager = given.copy() if given is not None and isinstance(given, kind) else kind.configure(given)
    manager.add_tags(config.get("tags") or [])
    manager.add_metadata(config["metadata"])
    if integration and "ls_integration" not in manager.metadata:
        manager.add_metadata({"ls_integration": integration})
    run_id, span = config.get("run_id"), None
    for audience, shown in _audiences(manager, input, redact):
        opened = await sync_async.maybe_await(
            is_async, audience.on_chain_start(None, shown, name=name, run_id=run_id)
        )
        span, run_id = span or opened, opened.run_id
    assert span is not None
    span.handlers = manager.handlers
    return span


async def open_task_span(scope: TaskScope) -> Any:
    run, task = scope.run, scope.task
    if task.caller is None:
        scope["callbacks"] = run.span.get_child(f"graph:step:{run.machine.step}")
    else:
        scope["callbacks"] = task.callbacks or run.span.get_child()
    if task.node.name == START:
        if not task.node.branches:
            return None
        scope["callbacks"].add_tags([TAG_HIDDEN], inherit=False)
    redact = getattr(task.node.spec.trace_policy, "process_inputs", None)
    input = task.input if task.caller is None else named_arguments(task)
    span = await open_span(scope.config, task.node.name, input, run.is_async, redact=redact)
    scope["callbacks"] = both_callbacks(span.get_child("seq:step:1"), list(scope.listeners))
    _make_current_for_langsmith(span)
    return span


async def within_span(config: Config, name: str, input: Any, is_async: bool, call: Call) -> Any:
    """Make `call` a run that listeners hear of. What it runs goes beneath it, unless it is given `config`."""
    span, variable = await open_span(config, name, input, is_async), config_variable()
    token = variable.set({**config, "callbacks": span.get_child()})
    _make_current_for_langsmith(span)
    try:
        result = await call()
    except BaseException as error:
        await sync_async.maybe_await(is_async, span.on_chain_error(error))
        raise
    finally:
        variable.reset(token)
    await sync_async.maybe_await(is_async, span.on_chain_end(result))
    return result


def router_tag(scope: TaskScope, branch: Branch) -> str:
    """On LangGraph a task is a sequence: its node, its writes, each of its edges, and then its routers."""
    node = scope.task.node
    before = (node is not scope.run.plan.entry) + 1 + len(node.next) + len(node.joins)
    return f"seq:step:{before + node.branches.index(branch) + 1}"


async def close_task_span(scope: TaskScope, span: Any, result: Any) -> None:
    is_async = scope.run.is_async
    if is_async and (taps := taps_in(span)):
        chunks = _only(result)
        for handler in taps:
            chunks = handler.tap_output_aiter(span.run_id, chunks)
        async for _ in chunks:
            pass
    redact = getattr(scope.task.node.spec.trace_policy, "process_outputs", None)
    for audience, shown in _audiences(span, result, redact):
        await sync_async.maybe_await(is_async, audience.on_chain_end(shown))


def _audiences(manager: Any, value: Any, redact: Any) -> list[tuple[Any, Any]]:
    """Who is shown what. A trace policy hides values from tracers, not from streams or the app's handlers."""
    if redact is None:
        return [(manager, value)]
    import logging

    from langchain_core.tracers.base import BaseTracer

    try:
        redacted = redact(value)
    except Exception:  # a fault in tracing must not fail the run
        logging.getLogger("agno_port").exception("A trace policy failed; tracing the value as it is")
        redacted = value
    others, tracers = copy.copy(manager), copy.copy(manager)
    tracers.handlers = [h for h in manager.handlers if isinstance(h, BaseTracer) and not _streams(h)]
    others.handlers = [h for h in manager.handlers if h not in tracers.handlers]
    return [(others, value), (tracers, redacted)]


def _make_current_for_langsmith(span: Any) -> None:
    """So that `@traceable` functions called by the node are traced beneath it."""
    for handler in span.handlers:
        if type(handler).__name__ == "LangChainTracer" and (tree := handler.run_map.get(str(span.run_id))):
            from langsmith.run_helpers import _set_tracing_context

            _set_tracing_context({"parent": tree})


def taps_in(span: Any) -> list[Any]:
    """The handlers, such as that of `astream_events`, that want each node's output as a stream."""
    return [h for h in span.handlers if _streams(h) and not hasattr(h, "is_graph_stream")]


def drop_stream_listeners(config: Config) -> None:
    manager = config.get("callbacks")
    for handler in getattr(manager, "inheritable_handlers", ()):
        if hasattr(handler, "is_graph_stream") and not handler.subgraphs:
            config["callbacks"] = config["callbacks"].copy()
            config["callbacks"].remove_handler(handler)


def _streams(handler: Any) -> bool:
    return any(cls.__name__ == "_StreamingCallbackHandler" for cls in type(handler).__mro__)


async def _only(value: Any) -> AsyncIterator[Any]:
    yield value
