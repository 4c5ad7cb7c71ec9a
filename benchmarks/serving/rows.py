"""What is measured, and the ratios that it is held to."""

from collections.abc import Callable
from typing import NamedTuple

from benchmarks.serving import agno_style, graphs
from benchmarks.serving.engines import Engine
from benchmarks.serving.rounds import Prepare

NO_SAVER = "no saver"


class Row(NamedTuple):
    work: str  # a method of `Threads`, or a key of `WITHOUT_A_SAVER`
    title: str  # with a place for the size
    size: int
    target: float  # LangGraph's time over the native engine's
    ported_target: float = 1

    @property
    def name(self) -> str:
        return f"{self.work}-{self.size}"

    @property
    def floor(self) -> float:
        return _FLOORS.get(self.work, {}).get(self.size, self.target)

    @property
    def ported_floor(self) -> float:
        return _PORTED_FLOORS.get(self.work, {}).get(self.size, self.ported_target)


# Where a target is missed on some database, or is met by less than a run's noise: a little under the lowest
# figure. The benchmark fails under these, and under the targets elsewhere.
_FLOORS: dict[str, dict[int, float]] = {
    "turn": {10: 1.7, 100: 2.6, 1000: 4.0},
    "turn_after_another_worker": {10: 1.3},
    "cold_turn": {10: 1.2, 100: 1.6, 1000: 1.5},
    "saved_run": {3: 1.9, 50: 1.8},
    "saved_tasks": {1: 1.0, 50: 1.1},
    "get_state": {10: 0.9},
    "cold_get_state": {10: 0.4, 500: 0.9},
    "history": {10: 0.8},
    "update_state": {10: 1.0},
    "interrupt_and_resume": {10: 1.2},
    "agent": {1: 1.8, 20: 2.3},
    "agent_in_rounds": {20: 1.7},
    "workflow": {10: 4.2, 5000: 0.4},
    "workflow_reading": {5000: 0.24},
    "workflow_streamed": {5000: 0.11},
    "workflow_saved": {10: 0.85, 100: 0.8, 5000: 0.22},
    "exported_turn": {10: 0.7, 100: 0.75},
}
_PORTED_FLOORS: dict[str, dict[int, float]] = {
    "turn": {1000: 0.8},
    "turn_after_another_worker": {1000: 0.8},
    "cold_turn": {1000: 0.8},
    "saved_run": {50: 1.3},
    "get_state": {10: 0.8, 500: 0.8},
    "cold_get_state": {10: 0.8, 500: 0.8},
    "history": {10: 0.9, 500: 0.8},
    "update_state": {10: 0.9, 500: 0.8},
    "interrupt_and_resume": {500: 0.9},
    "exported_turn": {10: 0.7, 100: 0.75},
}


def _rows(work: str, title: str, targets: dict[int, float], ported_target: float = 1) -> list[Row]:
    return [Row(work, title, size, target, ported_target) for size, target in targets.items()]


ON_THREADS = [
    *_rows("turn", "a chat turn at {:,} turns", {10: 3, 100: 4, 1000: 10}),
    *_rows("turn_after_another_worker", "at {:,} turns, after another worker's", {10: 2, 100: 2, 1000: 2}),
    *_rows("cold_turn", "at {:,} turns, on a cold start", {10: 2, 100: 2, 1000: 2}),
    *_rows("saved_run", "a saved run of {} nodes", {3: 3, 50: 3}, 1.7),
    *_rows("saved_tasks", "a saved entrypoint, tasks: {}", {1: 2, 50: 2}),
    *_rows("get_state", "`get_state` at {} turns", {10: 2, 500: 2}),
    *_rows("cold_get_state", "at {} turns, on a cold start", {10: 2, 500: 2}),
    *_rows("history", "the last 6 checkpoints at {} turns", {10: 2, 500: 2}),
    *_rows("update_state", "`update_state` at {} turns", {10: 2, 500: 2}),
    *_rows("interrupt_and_resume", "interrupt and resume at {} turns", {10: 2, 500: 2}),
]
OTHERS = [
    *_rows("agent", "`create_react_agent`, tool calls in one message: {}", {1: 4, 20: 4}),
    *_rows("agent_in_rounds", "the same, {} one after another", {20: 4}),
    *_rows("tasks", "an entrypoint, tasks one after another: {}", {1: 2, 200: 2}, 2),
    *_rows("tasks_at_once", "the same, {} at once", {200: 2}, 2),
    *_rows("async_tasks", "the same, async, at once: {}", {1: 2, 200: 2}, 2),
    *_rows("workflow", "`AgnoWorkflow`, 10 nodes, {:,} unread dicts", {10: 5, 100: 3, 5000: 1}),
    *_rows("workflow_reading", "the same, each node reading {:,} dicts", {10: 1, 100: 1, 5000: 1}),
    *_rows("workflow_streamed", "the same, streamed, {:,} unread dicts", {10: 1, 100: 1, 5000: 1}),
    *_rows("workflow_saved", "the same, saved, {:,} unread dicts", {10: 1, 100: 1, 5000: 1}),
    *_rows("manager", "`AgnoStateManager`, update and get, {:,} dicts", {10: 2, 100: 2, 5000: 2}),
    *_rows("exported", "`to_agno`, {} nodes", {3: 1, 50: 1}),
    *_rows("exported_turn", "`to_agno`, a saved turn at {} turns", {10: 1, 100: 1}),
    *_rows("tokens", "{:,} streamed tokens", {20: 1, 2000: 1}),
    *_rows("events", "`astream_events`, {} nodes", {3: 1, 50: 1}),
    *_rows("callback_handler", "a callback handler, {} nodes", {3: 1, 50: 1}),
    *_rows("sync_nodes_awaited", "`ainvoke` of {} sync nodes", {3: 1, 50: 1}),
    *_rows("store_search", "a search of a store of {:,} items", {50: 1, 5000: 1}),
]
WITHOUT_A_SAVER: dict[str, Callable[[Engine, int], Prepare]] = {
    row.work: getattr(graphs, row.work, None) or getattr(agno_style, row.work) for row in OTHERS
}
NATIVE_ONLY = (
    "workflow",
    "workflow_reading",
    "workflow_streamed",
    "workflow_saved",
    "manager",
    "store_search",
)
