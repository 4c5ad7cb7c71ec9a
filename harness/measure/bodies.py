"""Coming between an engine and the app's nodes and routers, at the same place on both engines.

Without a probe the hooks only pass calls on. They are never taken out, so time the plain rounds first.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from langchain_core.runnables.config import run_in_executor

from agno_port import observing
from agno_port.compiled import CompiledGraph
from agno_port.graph.actions import is_runnable
from harness.capture.nondeterminism.sequences import running_config
from harness.formats.trace import NESTING
from harness.frameworks import names
from harness.frameworks.langgraph.classes import Pregel
from harness.patching.method_hooks import scoped
from harness.versions import has_langgraph

_MARK = "_agno_port_body"
_ENGINE = object()

# What the calling code runs directly inside: a body's own token, `_ENGINE`, or None outside every graph.
_within: ContextVar[object] = ContextVar("within", default=None)


class Body:
    """One call of a node or a router. A probe may replace any of its parts."""

    __slots__ = ("function", "is_router", "result", "value")

    def __init__(self, function: Callable[..., Any], value: Any, is_router: bool) -> None:
        self.function, self.value, self.is_router = function, value, is_router
        self.result: Any = None


class Probe:
    def graph(self, graph: Any, caller: Body | None) -> AbstractContextManager[None]:
        """Wraps each stretch of time in which a graph that the app called is running."""
        return nullcontext()

    def body(self, body: Body, is_async: bool) -> AbstractContextManager[None]:
        return nullcontext()


_NO_PROBE = Probe()


class Bodies:
    def __init__(self) -> None:
        self.probe = _NO_PROBE
        self.hold_engine_work = False  # as an AgnoWorkflow's do
        self.borrowers: dict[str, list[str]] = {}  # the nodes that run each piece of LangGraph's code
        for cls in (CompiledGraph, *[Pregel] * has_langgraph()):
            for name in ("invoke", "ainvoke", "stream", "astream"):
                scoped(cls, name, self._begin)

    @contextmanager
    def probed(self, probe: Probe) -> Iterator[None]:
        self.probe = probe
        try:
            yield
        finally:
            self.probe = _NO_PROBE

    def _begin(self, graph: Any, _: dict[str, Any]) -> _Running | None:
        if self.probe is _NO_PROBE:
            return None
        if isinstance(graph, CompiledGraph):
            self._enter_ours(graph)
        else:
            self._enter_theirs(graph)
        return None if _within.get() is _ENGINE else _Running(self.probe, graph)

    def _enter_ours(self, graph: CompiledGraph) -> None:
        for node in (graph._plan.entry, *graph._plan.nodes.values()):
            for action in (node.action, *(branch.action for branch in node.branches)):
                is_router = action is not node.action
                if action.source is None or hasattr(action.func or action.afunc, _MARK):
                    continue
                self._note_borrowed(action.source, node.name)
                self.hold_engine_work |= str(getattr(action.afunc, "__module__", "")).startswith(
                    observing.WORKFLOW_PACKAGE
                )
                if is_runnable(action.source):
                    self._wrap_runnable(action.source, is_router)
                    setattr(action.func or action.afunc, _MARK, True)
                else:
                    action.func = action.func and self._wrapped(action.func, is_router)
                    action.afunc = action.afunc and self._awrapped(action.afunc, is_router)

    def _enter_theirs(self, graph: Any) -> None:
        if _MARK in vars(first := next(iter(graph.nodes.values()))):
            return
        vars(first)[_MARK] = True
        from langgraph._internal._runnable import RunnableCallable

        branches = getattr(getattr(graph, "builder", None), "branches", {})
        things = [(node.bound, False) for name, node in graph.nodes.items() if name != "__start__"]
        things += [(router.path, True) for routers in branches.values() for router in routers.values()]
        for thing, is_router in things:
            if type(thing) is not RunnableCallable or thing.kwargs:
                self._wrap_runnable(thing, is_router)
            elif not hasattr(thing.func or thing.afunc, _MARK):
                thing.func = thing.func and self._wrapped(thing.func, is_router)
                if getattr(thing.afunc, "func", None) is run_in_executor:  # the hop is the engine's
                    thing.afunc = functools.partial(run_in_executor, None, thing.func)
                else:
                    thing.afunc = thing.afunc and self._awrapped(thing.afunc, is_router)

    def _wrap_runnable(self, runnable: Any, is_router: bool) -> None:
        """A subgraph is no body: its own nodes are."""
        if not isinstance(runnable, CompiledGraph | Pregel) and not hasattr(runnable.invoke, _MARK):
            vars(runnable).update(
                invoke=self._wrapped(runnable.invoke, is_router),
                ainvoke=self._awrapped(runnable.ainvoke, is_router),
            )

    def _note_borrowed(self, thing: Any, node: str) -> None:
        named = thing if hasattr(thing, "__qualname__") else type(thing)
        if str(named.__module__).partition(".")[0] == "langgraph":
            nodes = self.borrowers.setdefault(f"{named.__module__}.{named.__qualname__}", [])
            name = NESTING.join(filter(None, (running_node(), node)))
            nodes += [name] * (name not in nodes)

    def _wrapped(self, function: Callable[..., Any], is_router: bool) -> Callable[..., Any]:
        def call(input: Any, *args: Any, **options: Any) -> Any:
            if _within.get() is not _ENGINE:
                return function(input, *args, **options)
            token = _within.set(body := Body(function, input, is_router))
            try:
                with self.probe.body(body, False):
                    body.result = body.function(body.value, *args, **options)
            finally:
                _within.reset(token)
            return body.result

        return _marked(call, function)

    def _awrapped(self, function: Callable[..., Any], is_router: bool) -> Callable[..., Any]:
        async def call(input: Any, *args: Any, **options: Any) -> Any:
            if _within.get() is not _ENGINE:
                return await function(input, *args, **options)
            token = _within.set(body := Body(function, input, is_router))
            try:
                with self.probe.body(body, True):
                    body.result = await body.function(body.value, *args, **options)
            finally:
                _within.reset(token)
            return body.result

        return _marked(call, function)


def running_node() -> str:
    """Its name in a trace. Both engines publish the way to it as "outer:id|inner:id"."""
    namespace = running_config().get("metadata", {}).get(names.TASK_NAMESPACE, "")
    return NESTING.join(part.rpartition(":")[0] for part in namespace.split("|") if ":" in part)


def _marked(wrapper: Callable[..., Any], function: Callable[..., Any]) -> Callable[..., Any]:
    setattr(functools.update_wrapper(wrapper, function), _MARK, True)
    return wrapper


class _Running:
    turn: Future[None] | None = None

    def __init__(self, probe: Probe, graph: Any) -> None:
        self._probe, self._graph = probe, graph

    @contextmanager
    def inside(self) -> Iterator[None]:
        caller = _within.get()
        token = _within.set(_ENGINE)
        try:
            with self._probe.graph(self._graph, caller if isinstance(caller, Body) else None):
                yield
        finally:
            _within.reset(token)

    def start(self) -> None: ...

    def gave(self, item: Any) -> None: ...

    def end(self, error: BaseException | None) -> None: ...
