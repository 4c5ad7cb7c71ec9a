"""Makes a case's calls on one arm, and notes everything that can be seen from outside."""

from __future__ import annotations

import gc
import logging
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from harness.fuzz.cases import Call, Case
from harness.fuzz.graphs import HANDLER, CaseContext, build, targets_of, update_of
from harness.fuzz.langgraph_probe import PLACEHOLDER_STEP, FaultSign, LoopProbe
from harness.fuzz.libraries import LANGGRAPH, NATIVE, PORTED, Library
from harness.fuzz.scheduler import Deadlock, DeterministicLoop, repeatable_order, run_sync
from harness.fuzz.values import freeze, without_ids

ORACLE = "langgraph"
ARMS = ("native", "ported", "switching")
PLACEHOLDERS = "placeholders"  # their ids, in any namespace: evidence, which is not itself compared

# The libraries that take turns, call by call.
_LIBRARIES = {ORACLE: [LANGGRAPH], "native": [NATIVE], "ported": [PORTED], "switching": [LANGGRAPH, PORTED]}
_THREAD = {"configurable": {"thread_id": "thread"}}

Seen = dict[str, Any]  # of one call: what ran, its events and result, then the state and the history


class Unbuildable(Exception):
    """The arm refused to compile the graph."""


@dataclass
class Observation:
    """What one arm showed of a case."""

    calls: list[Seen]
    features: set[str]
    signs: list[set[FaultSign]]  # of each call, on the oracle


def mark_of(call_index: int) -> str:
    return f"call{call_index}"


def observe(case: Case, arm: str, call_count: int | None = None) -> Observation:
    loop = DeterministicLoop(reverse=case.reverses_siblings) if case.is_async else None
    context = CaseContext(loop, has_cache=case.has_cache)
    libraries = _LIBRARIES[arm][:: -1 if case.starts_ported else 1]
    saver = libraries[0].InMemorySaver() if case.has_saver else None
    try:
        graphs = [library.runnable(build(case.graph, library, context, saver)) for library in libraries]
    except Exception as error:
        raise Unbuildable(f"{type(error).__name__}: {error}") from error

    runner, loop_probe, seen, signs = _CallRunner(case, context), LoopProbe(), [], []

    async def play() -> None:
        for index, call in enumerate(case.calls[:call_count]):
            turn = index % len(graphs)
            parts = await runner.play(index, call, libraries[turn], graphs[turn])
            if case.has_saver:  # when engines take turns, each reads what the other wrote
                parts |= await runner.read(graphs[turn - 1])
                parts[PLACEHOLDERS] = _placeholders_in(saver)
            seen.append(parts)
            signs.append(loop_probe.take_signs())

    with repeatable_order(), loop_probe.installed() if arm == ORACLE else nullcontext():
        try:
            (loop.run if loop else run_sync)(play())
        except Deadlock:
            seen.append({"ran": [], "result": "<Deadlock>"})
            signs.append(loop_probe.take_signs())
    return Observation(seen, context.features, signs)


def _placeholders_in(saver: Any) -> list[str]:
    is_langgraphs = isinstance(saver, LANGGRAPH.InMemorySaver)
    found = saver.list(None, filter={"step": PLACEHOLDER_STEP}) if is_langgraphs else ()
    return [stored.checkpoint["id"] for stored in found]


class _CallRunner:
    def __init__(self, case: Case, context: CaseContext) -> None:
        self.case, self.context = case, context
        self.state: Any = None
        self.history: list[Any] = []

    async def play(self, index: int, call: Call, library: Library, graph: Any) -> Seen:
        self.context.ran.clear()
        events: list[Any] = []
        config, mark = self._address(call), mark_of(index)
        update = update_of(library, call, mark)
        try:
            if call.kind == "edit":
                result = await self._call(graph, "update_state", config, update or None, call.as_node)
            else:
                input = self._input(call, library, update, mark)
                config = {**config, "recursion_limit": call.recursion_limit}
                result = await self._run(graph, call, input, config, events.append)
        except Exception as error:
            result = error
        if self.context.loop:
            await self.context.loop.drain()
        return {
            "ran": sorted(self.context.ran, key=without_ids),
            "result": freeze(result),
            "events": _by_source(events, call.subgraphs),
        }

    async def read(self, graph: Any) -> Seen:
        self.state, self.history = None, []
        try:
            state = self.state = await self._call(graph, "get_state", _THREAD, subgraphs=True)
        except Exception as error:
            state = error
        try:
            await self._each(graph, "get_state_history", self.history.append, _THREAD)
        except Exception as error:
            return {"history": freeze(error), "state": freeze(state)}
        return {"history": freeze(self.history[::-1]), "state": freeze(state)}

    def _address(self, call: Call) -> Any:
        history = [snapshot for snapshot in self.history if snapshot.metadata["step"] != PLACEHOLDER_STEP]
        if call.back is not None and history:
            self.context.features.add(f"fork: {call.kind}")
            return history[call.back % len(history)].config
        for task in self.state.tasks if call.in_subgraph and self.state else ():
            if getattr(task.state, "metadata", None):  # one that has started, and so has an address
                self.context.features.add("call aimed at a subgraph")
                return task.state.config
        return _THREAD

    def _input(self, call: Call, library: Library, update: dict[str, Any], mark: str) -> Any:
        if call.kind != "command":
            return update if call.kind == "input" else None
        pending = self.state.interrupts if self.state else ()
        resume: Any = mark if call.resume else None
        if call.resume not in (None, "bare") and pending:
            chosen = {"first": pending[:1], "last": pending[-1:]}.get(call.resume or "", pending)
            resume = {interrupt.id: f"{mark}.{number}" for number, interrupt in enumerate(chosen)}
        return library.Command(
            resume=resume, update=update or None, goto=targets_of(library, call.goto, mark)
        )

    async def _run(self, graph: Any, call: Call, input: Any, config: Any, keep: Callable[[Any], None]) -> Any:
        if not call.modes:
            return await self._call(graph, "invoke", input, config, durability=call.durability)
        options = {"stream_mode": call.modes, "subgraphs": call.subgraphs, "durability": call.durability}
        return await self._each(graph, "stream", lambda event: keep(freeze(event)), input, config, **options)

    async def _call(self, graph: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        if self.case.is_async:
            return await getattr(graph, f"a{method}")(*args, **kwargs)
        return getattr(graph, method)(*args, **kwargs)

    async def _each(
        self, graph: Any, method: str, keep: Callable[[Any], None], *args: Any, **kwargs: Any
    ) -> None:
        if self.case.is_async:
            async for item in getattr(graph, f"a{method}")(*args, **kwargs):
                keep(item)
        else:
            for item in getattr(graph, method)(*args, **kwargs):
                keep(item)


def _by_source(events: list[Any], has_namespaces: bool) -> list[Any]:
    """Each graph's events in order. Those of parallel subgraphs interleave freely.

    An error handler may start before or after its node's siblings, so its events stand alone.
    """
    graphs: dict[Any, list[Any]] = {}
    alone = []
    for event in events:
        if _is_from_handler(*event[-2:]):
            alone.append(event)
        else:
            graphs.setdefault(event[0] if has_namespaces else (), []).append(event)
    # Those that are alike but for their ids cannot be told apart.
    alike = Counter(map(without_ids, alone))
    alone = [
        event if alike[without_ids(event)] == 1 else without_ids(event)
        for event in sorted(alone, key=without_ids)
    ]
    return [graphs.pop((), []), *sorted(graphs.values(), key=without_ids), alone]


def _is_from_handler(mode: str, data: Any) -> bool:
    if mode == "custom":
        return bool(data.endswith(HANDLER))
    if not isinstance(data, dict):
        return False
    interrupt_values = [interrupt["value"] for interrupt in data.get("__interrupt__", ())]
    names = [data["name"]] if mode == "tasks" else data
    return any(name.startswith("__error_handler__") for name in names) or any(
        f"{HANDLER}?" in interrupt for interrupt in interrupt_values
    )


def prepare() -> None:
    """Set up a process that does nothing but fuzz."""
    # Odd graphs make both engines warn, about routes to unknown nodes for one.
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    # Compiled graphs are cyclic garbage. Collecting it should not scan the imported libraries each time.
    gc.freeze()
    gc.set_threshold(50_000)
