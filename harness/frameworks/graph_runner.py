"""The runner for anything with LangGraph's interface: `invoke`, `get_state`, `update_state` and `copy`.

A graph without a saver or turns is simply invoked. Any other runs on one new thread, in an empty saver that
is lent to a copy of it. The code is written once, as coroutines. In a sync run they call the graph's sync
methods and never suspend, so `run_sync` finishes them without an event loop.
"""

from __future__ import annotations

import functools
import inspect
import itertools
from collections import deque
from collections.abc import Callable, Coroutine, Iterable, Sequence
from contextlib import aclosing, closing
from dataclasses import dataclass, replace
from typing import Any, TypeVar
from weakref import WeakSet

from harness.errors import BadInput
from harness.frameworks.protocol import THREAD_ID, Framework, Graph, RunInputs, Runner, Server, Store
from harness.frameworks.saved_threads import in_place_of
from harness.patching.wrapping import annotations_of

PAUSES = ("interrupt_before", "interrupt_after")  # options of a run, which a scenario keeps in its config
# Likewise, a table of all other options. `method` may be "stream" or "stream_events", and `events` is how
# many of those the caller reads.
RUN_OPTIONS = "run_options"

_T = TypeVar("_T")
_lent: WeakSet[Any] = WeakSet()


def run_sync(coroutine: Coroutine[Any, Any, _T]) -> _T:
    """Finish a coroutine that never suspends. The graph in it sees no running loop, as in the app."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: _T = stop.value
        return result
    coroutine.close()
    raise RuntimeError("a sync run tried to wait for the event loop")


def on_a_thread(config: dict[str, Any]) -> dict[str, Any]:
    return {**config, "configurable": {"thread_id": THREAD_ID, **config.get("configurable", {})}}


def is_lent(storage: object) -> bool:
    """Whether the judge brought this saver or store, so that the app does not depend on it."""
    return any(storage is one for one in _lent)


def with_a_store(thing: Graph, frameworks: Sequence[Framework]) -> Graph:
    """The graph, or if it has no store a copy that is lent an empty one."""
    if thing.store is not None:
        return thing
    new_store = first_given(framework.store_factory(None) for framework in frameworks)
    assert new_store is not None
    return thing.copy({"store": _as_lent(new_store())})


def first_given(answers: Iterable[_T | None]) -> _T | None:
    """The first answer that is not None. A saver or a store may be falsy while it is empty."""
    return next((answer for answer in answers if answer is not None), None)


@dataclass
class GraphRunner(Runner):
    graph: Graph
    frameworks: Sequence[Framework]
    command: Callable[..., Any]  # the class of the input that resumes it

    def is_async(self, wanted: bool | None) -> bool:
        return self._needs_async(self._compiled()) if wanted is None else wanted

    async def run(self, inputs: RunInputs, *, is_async: bool) -> Any:
        if self._needs_a_thread(inputs):
            return await self._run_on_a_thread(self.graph, inputs, is_async)
        options = {} if inputs.context is None else {"context": inputs.context}
        return await _run(self.graph, is_async, inputs.input, inputs.config, **options)

    def plain_call(self, inputs: RunInputs) -> Callable[[], Any] | None:
        if self._needs_a_thread(inputs) or RUN_OPTIONS in inputs.config:
            return None
        options = {} if inputs.context is None else {"context": inputs.context}
        return functools.partial(self.graph.invoke, inputs.input, inputs.config, **options)

    async def serve(self, inputs: RunInputs, server: Server) -> Any:
        if inputs.context is None:
            inputs = inputs._replace(context=self._context_from(server.configurable))
        graph = self.graph.copy({"store": self.graph.store or _as_lent(server.new_store())})
        return await self._run_on_a_thread(graph, inputs, self.is_async(server.is_async is not False))

    def with_own_storage(self) -> Runner:
        store, cache = self.graph.store, self.graph.cache
        if cache is not None:  # from a shared one, the candidate would be served the baseline's writes
            cache = first_given(framework.empty_cache(cache) for framework in self.frameworks)
        return replace(self, graph=self.graph.copy({"store": self._copy_of(store), "cache": cache}))

    def _needs_a_thread(self, inputs: RunInputs) -> bool:
        return bool(inputs.turns or inputs.caller.saver or getattr(self.graph, "checkpointer", None))

    def _compiled(self) -> Graph:
        """What an adapter can look into, where `graph` only acts like it."""
        return self.graph

    def _framework_of(self, thing: object) -> Framework | None:
        return next((framework for framework in self.frameworks if framework.is_graph(thing)), None)

    def _needs_async(self, thing: Any) -> bool:
        """Whether it is, or holds, a node, router or tool that only `ainvoke` can run."""
        if framework := self._framework_of(thing):
            return any(map(self._needs_async, framework.callables(thing)))
        if isinstance(getattr(thing, "tools_by_name", None), dict):
            return any(map(self._needs_async, thing.tools_by_name.values()))
        if getattr(thing, "afunc", None) or getattr(thing, "coroutine", None):
            return getattr(thing, "func", None) is None
        return inspect.iscoroutinefunction(thing) or inspect.iscoroutinefunction(type(thing).__call__)

    def _context_from(self, configurable: dict[str, Any]) -> dict[str, Any]:
        """The server makes a run's context of its `configurable`, as far as the graph's schema names it."""
        framework = self._framework_of(self._compiled())
        schema = framework.context_schema(self._compiled()) if framework else None
        fields = {name for cls in getattr(schema, "__mro__", ()) for name in annotations_of(cls)}
        return {name: value for name, value in configurable.items() if not fields or name in fields}

    def _copy_of(self, store: Store | None) -> Store | None:
        if store is None:
            return None
        duplicate = first_given(framework.copy_of_store(store) for framework in self.frameworks)
        if duplicate is None:
            raise TypeError(
                f"each graph needs its own copy of the store, and a {type(store).__name__} cannot be copied; "
                "compile the graph with an InMemoryStore"
            )
        return duplicate

    async def _run_on_a_thread(self, graph: Graph, inputs: RunInputs, is_async: bool) -> Any:
        """The result of the input and of each turn."""
        # A graph made for a server has no saver and is lent one. A port that has lost its own must not pass.
        has_own_saver = bool(graph.checkpointer)
        saver = first_given(framework.empty_saver(graph) for framework in self.frameworks)
        if inputs.checkpoints:
            saver = first_given(one.saver_with(graph, inputs.checkpoints) for one in self.frameworks)
            if saver is None:
                raise BadInput("`checkpoints` are from a kind of saver that this graph cannot be given")
        saver = in_place_of(graph.checkpointer, saver)
        graph = graph.copy({"checkpointer": saver if has_own_saver else _as_lent(saver)})
        config, results = on_a_thread(inputs.config), []
        thread = {"thread_id": config["configurable"]["thread_id"]}
        is_resumed = inputs.checkpoints and inputs.turns and inputs.input is None
        for turn in itertools.chain([] if is_resumed else [{"input": inputs.input}], inputs.turns):
            own = dict(turn.get("config", config))
            own["configurable"] = own.get("configurable", {}) | thread
            context = own.pop("context", None) if "config" in turn else inputs.context
            results.append(await self._run_turn(graph, turn, own, context, is_async))
        return {"has_own_saver": has_own_saver, "turns": results}

    async def _run_turn(
        self, graph: Graph, turn: dict[str, Any], config: dict[str, Any], context: Any, is_async: bool
    ) -> Any:
        """The result of an edit is the state that it leaves."""
        pauses = {name: config.pop(name) for name in PAUSES if name in config}
        if "update" in turn:
            config.pop(RUN_OPTIONS, None)
            await _call(graph, "update_state", is_async, config, turn["update"], turn.get("as_node"))
            state = await _call(graph, "get_state", is_async, config)
            return {"values": state.values, "next": list(state.next)}
        input = turn.get("input")
        if "resume" in turn:
            input = self.command(resume=turn["resume"])
        elif "answers" in turn:
            ids = [one.id for one in (await _call(graph, "get_state", is_async, config)).interrupts]
            if len(ids) != len(turn["answers"]):
                raise ValueError(
                    f"the turn has {len(turn['answers'])} answers, but {len(ids)} interrupts are open"
                )
            input = self.command(resume=dict(zip(ids, turn["answers"], strict=True)))
        return await _run(graph, is_async, input, config, context=context, **pauses)


async def _run(graph: Graph, is_async: bool, input: Any, config: dict[str, Any], /, **options: Any) -> Any:
    """A stream has no result. Its events are in the trace."""
    config = dict(config)
    options |= config.pop(RUN_OPTIONS, {})
    method, count = options.pop("method", "invoke"), options.pop("events", None)
    if method == "invoke":
        return await _call(graph, method, is_async, input, config, **options)
    if method not in ("stream", "stream_events"):
        raise BadInput(f'config.{RUN_OPTIONS}.method: expected "invoke", "stream" or "stream_events"')
    if not is_async:
        with closing(graph.stream(input, config, **options)) as events:
            deque(itertools.islice(events, count), 0)
        return None
    async with aclosing(getattr(graph, f"a{method}")(input, config, **options)) as events:
        read = 0
        async for _ in events:
            if (read := read + 1) == count:
                break
    return None


async def _call(graph: Graph, method: str, is_async: bool, /, *args: Any, **kwargs: Any) -> Any:
    if is_async:
        return await getattr(graph, f"a{method}")(*args, **kwargs)
    return getattr(graph, method)(*args, **kwargs)


def _as_lent(storage: _T) -> _T:
    _lent.add(storage)
    return storage
