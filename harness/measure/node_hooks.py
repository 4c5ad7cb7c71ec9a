"""Hooks between an engine and the app's nodes and routers, at the same place on both engines.

When a graph first runs with a listener, its nodes are wrapped. A context variable then says whose code is at
work: the engine's, a node's or neither's. So a hook fires only when the engine calls it, and not when one
node calls another's function. A graph that is itself a node counts as the engine's work.

Without a listener the hooks only pass calls on. They are never taken out, so time the plain rounds first.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from harness.capture.nondeterminism.sequences import running_config
from harness.formats.trace import NESTING
from harness.frameworks import adapters, names
from harness.measure import profilers
from harness.patching.method_hooks import Arguments, MethodScope, in_scope

_MARK = "_agno_port_node_hook"
_ENGINE = object()
RUN_METHODS = ("invoke", "ainvoke", "stream", "astream")

# What the calling code runs directly inside: a `NodeCall`, `_ENGINE`, or None outside every graph.
_within: ContextVar[object] = ContextVar("within", default=None)


class NodeCall:
    """One call of a node or a router. A listener may replace any of its parts."""

    __slots__ = ("function", "is_router", "result", "value")

    def __init__(self, function: Callable[..., Any], value: Any, is_router: bool) -> None:
        self.function, self.value, self.is_router = function, value, is_router
        self.result: Any = None


class NodeListener:
    """What a measurement does around each graph and each node. This one does nothing."""

    def graph(self, graph: Any, caller: NodeCall | None) -> AbstractContextManager[None]:
        """Wraps each stretch of time in which a graph that the app called is running."""
        return nullcontext()

    def node(self, call: NodeCall, is_async: bool) -> AbstractContextManager[None]:
        """Wraps each call of a node or a router."""
        return nullcontext()


_NO_LISTENER = NodeListener()


class NodeInterceptor:
    """Makes the hooks that each framework's profiler puts in, and passes their calls to a listener."""

    def __init__(self) -> None:
        self.listener = _NO_LISTENER
        self.hold_engine_work = False  # as an AgnoWorkflow's do
        self.borrowers: dict[str, list[str]] = {}  # the nodes that run each piece of LangGraph's code
        wraps = dict.fromkeys(RUN_METHODS, functools.partial(in_scope, self._begin))
        profilers.when_loaded(lambda profiler: profiler.wrap_runs(wraps))

    @contextmanager
    def listening(self, listener: NodeListener) -> Iterator[None]:
        self.listener = listener
        try:
            yield
        finally:
            self.listener = _NO_LISTENER

    def _begin(self, graph: Any, _: Arguments) -> _Running | None:
        if self.listener is _NO_LISTENER:
            return None
        profilers.of_graph(graph).wrap_nodes(graph, self)
        return None if _within.get() is _ENGINE else _Running(self.listener, graph)

    def is_wrapped(self, function: Any) -> bool:
        return hasattr(function, _MARK)

    def mark_as_wrapped(self, thing: Any) -> None:
        setattr(thing, _MARK, True)

    def wrap_runnable(self, runnable: Any, is_router: bool) -> None:
        """Hook a node that is a Runnable. A subgraph is left alone, since its own nodes get hooks."""
        if adapters.framework_of(runnable) is None and not hasattr(runnable.invoke, _MARK):
            vars(runnable).update(
                invoke=self.wrap(runnable.invoke, is_router),
                ainvoke=self.wrap_async(runnable.ainvoke, is_router),
            )

    def note_borrowed(self, name: str, node: str) -> None:
        nodes = self.borrowers.setdefault(name, [])
        path = NESTING.join(filter(None, (running_node(), node)))
        nodes += [path] * (path not in nodes)

    def note_engine_work(self) -> None:
        self.hold_engine_work = True

    def wrap(self, function: Callable[..., Any], is_router: bool) -> Callable[..., Any]:
        def hook(input: Any, *args: Any, **options: Any) -> Any:
            if _within.get() is not _ENGINE:
                return function(input, *args, **options)
            token = _within.set(call := NodeCall(function, input, is_router))
            try:
                with self.listener.node(call, False):
                    call.result = call.function(call.value, *args, **options)
            finally:
                _within.reset(token)
            return call.result

        return _marked(hook, function)

    def wrap_async(self, function: Callable[..., Any], is_router: bool) -> Callable[..., Any]:
        async def hook(input: Any, *args: Any, **options: Any) -> Any:
            if _within.get() is not _ENGINE:
                return await function(input, *args, **options)
            token = _within.set(call := NodeCall(function, input, is_router))
            try:
                with self.listener.node(call, True):
                    call.result = await call.function(call.value, *args, **options)
            finally:
                _within.reset(token)
            return call.result

        return _marked(hook, function)


def running_node() -> str:
    """The node's name in a trace. Both engines publish the way to it as "outer:id|inner:id"."""
    namespace = running_config().get("metadata", {}).get(names.TASK_NAMESPACE, "")
    return NESTING.join(part.rpartition(":")[0] for part in namespace.split("|") if ":" in part)


def _marked(wrapper: Callable[..., Any], function: Callable[..., Any]) -> Callable[..., Any]:
    setattr(functools.update_wrapper(wrapper, function), _MARK, True)
    return wrapper


class _Running(MethodScope):
    """One run of a graph that the app has called."""

    def __init__(self, listener: NodeListener, graph: Any) -> None:
        self._listener, self._graph = listener, graph

    @contextmanager
    def inside(self) -> Iterator[None]:
        caller = _within.get()
        token = _within.set(_ENGINE)
        try:
            with self._listener.graph(self._graph, caller if isinstance(caller, NodeCall) else None):
                yield
        finally:
            _within.reset(token)
