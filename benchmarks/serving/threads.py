"""The work on saved threads. A round gets new threads, whose length varies around the size by 15%."""

import itertools
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from agno_port.checkpoint import InMemorySaver
from agno_port.checkpoint.backends.base import LogEntry
from agno_port.checkpoint.log import maintenance
from benchmarks.engine.work import LIMIT
from benchmarks.serving import chat
from benchmarks.serving.engines import OURS, Engine
from benchmarks.serving.graphs import chain, tasks
from benchmarks.serving.rounds import ROUNDS, Prepare, repeating

CALLS = 4  # in a round
_CHECKPOINTS_A_TURN = 3


@dataclass
class Threads:
    engine: Engine
    new_saver: Callable[[], Any]  # as a new worker has

    def turn(self, turns: int) -> Prepare:
        return self._on_a_thread(turns, _turn)

    def turn_after_another_worker(self, turns: int) -> Prepare:
        return self._on_a_thread(turns, _turn, workers=2)

    def cold_turn(self, turns: int) -> Prepare:
        return self._on_a_thread(turns, _turn, workers=CALLS, is_warm=False)

    def get_state(self, turns: int) -> Prepare:
        return self._on_a_thread(turns, _get_state)

    def cold_get_state(self, turns: int) -> Prepare:
        return self._on_a_thread(turns, _get_state, workers=CALLS, is_warm=False)

    def history(self, turns: int) -> Prepare:
        def read(graph: Any, thread: Any) -> Any:
            # Older ones differ, since LangGraph's thread was filled in one step.
            return [_seen(one.values) for one in graph.get_state_history(thread, limit=6)]

        return self._on_a_thread(turns, read)

    def update_state(self, turns: int) -> Prepare:
        def edit(graph: Any, thread: Any) -> Any:
            return sorted(graph.update_state(thread, {"messages": [chat.answer(1)]})["configurable"])

        return self._on_a_thread(turns, edit)

    def interrupt_and_resume(self, turns: int) -> Prepare:
        def ask(graph: Any, thread: Any) -> Any:
            (asked,) = graph.invoke({"messages": [("user", chat.ASKS)]}, thread)["__interrupt__"]
            return asked.value, _seen(graph.invoke(self.engine.types.Command(resume="Yes."), thread))

        return self._on_a_thread(turns, ask)

    def saved_run(self, nodes: int) -> Prepare:
        graph = self.engine.ready(chain(self.engine, nodes).compile(self.new_saver()))
        return repeating(lambda: graph.invoke({"count": 0}, _new_thread() | LIMIT))

    def saved_tasks(self, count: int) -> Prepare:
        return tasks(self.engine, count, self.new_saver())

    def _on_a_thread(
        self, turns: int, work: Callable[[Any, Any], Any], *, workers: int = 1, is_warm: bool = True
    ) -> Prepare:
        def prepare(number: int) -> Callable[[], Any]:
            graphs = [chat.chat_graph(self.engine, self.new_saver()) for _ in range(workers)]
            first = chat.chat_graph(self.engine, self.new_saver())
            length = round(turns * (0.85 + 0.3 * max(number, 0) / (ROUNDS - 1)))
            thread = _filled(first, length - 4, turns)  # two turns follow here, and the round's add more
            for graph in (graphs[0], graphs[-1]) if is_warm else (first, first):
                _turn(graph, thread)
            taking_turns = itertools.cycle(graphs)
            return lambda: work(next(taking_turns), thread)

        return prepare


def _new_thread() -> dict[str, Any]:
    return {"configurable": {"thread_id": str(uuid.uuid4())}}


def _turn(graph: Any, thread: Any) -> Any:
    return _seen(graph.invoke({"messages": [chat.question(0)]}, thread))


def _get_state(graph: Any, thread: Any) -> Any:
    return _seen(graph.get_state(thread).values)


def _seen(values: dict[str, Any]) -> tuple[int, str, str]:
    messages = values["messages"]
    return len(messages), messages[len(messages) // 2].content, messages[-1].content


def _filled(graph: Any, turns: int, size: int) -> dict[str, Any]:
    """Our savers get the log of that many real turns. LangGraph's newest checkpoint needs no such past."""
    thread = _new_thread()
    if backend := getattr(graph.checkpointer, "backend", None):
        entries = [one for one in _log(round(1.15 * size)) if one.number < _CHECKPOINTS_A_TURN * turns]
        maintenance.replace(backend, thread["configurable"]["thread_id"], None, "0:", entries)
    else:
        graph.invoke({"messages": chat.conversation(0, 2 * turns - 1)}, thread)
    return thread


@cache
def _log(turns: int) -> list[LogEntry]:
    graph = chat.chat_graph(OURS, saver := InMemorySaver())
    for turn in range(turns):
        graph.invoke({"messages": [chat.question(2 * turn)]}, {"configurable": {"thread_id": "1"}})
    return saver.backend.dump("1")[1]
