"""What the engine's work takes. A run's fixed cost is included, spread over its units."""

import gc
import os
import subprocess
import sys
from typing import Any

import pytest

from benchmarks.engine.figures import AGNO, LANGGRAPH, NATIVE, Row
from benchmarks.engine.sides import SIDES, sides_for
from benchmarks.engine.work import Work
from benchmarks.results import Results

# The sides take turns, so that a change in the machine's speed falls on all of them.
TURNS = range(3)
MOST_GROWTH = 1.5  # of a unit's cost; caches and the garbage collector account for some
MOST_GROWTH_OF = {"chat": 2.8, "chat_on_sqlite": 12}  # each step passes over all the messages

WORKS = {
    ("sync_chain", 50): Row("time", "a step of a 50-node sync chain", "µs", 48, 45),
    ("async_chain", 50): Row("time", "the same with async nodes", "µs", 42),
    ("sends", 1000): Row("time", "one of 1,000 Sends to a sync node", "µs", 7),
    ("chat", 1000): Row("time", "a step of a 1,000-step chat", "µs", 9.5),
    ("chat_on_sqlite", 1000): Row("time", "the same, committed to SQLite", "µs", 6),
    ("build", 20): Row("time", "building and compiling 20 nodes", "µs", 17),
    ("loop", 200): Row("time", "a step with a router", "µs", 35),
    ("wide_state", 50): Row("time", "a step on 200 keys", "µs", 45),
    ("pydantic_state", 50): Row("time", "a step on a pydantic state", "µs", 26),
    ("subgraphs", 50): Row("time", "one of 50 Sends to a 3-node subgraph", "µs", 5),
    ("tool_agent", 10): Row("time", "a turn of a tool-calling agent", "µs", 1.7),
}
IMPORTS = {
    LANGGRAPH: "from langgraph.graph import StateGraph",
    AGNO: "from agno.workflow import Workflow",
    NATIVE: "from agno_port import StateGraph",
}
IMPORTING = Row("time", "importing the builder", "ms", 14)
WITH_MESSAGES = "; from langchain_core.messages import AIMessage"
IMPORTING_MORE = Row("time", "the same, and LangChain's messages", "ms", 2.9)
GROWTH = {
    ("loop", 200): "the steps of a run",
    ("chat", 1000): "the messages of a chat",
    ("chat_on_sqlite", 1000): "the same on SQLite",
    ("sends", 1000): "the Sends of a step",
    ("sync_chain", 50): "the nodes of a run",
    ("build", 20): "the nodes of a build",
    ("waiting_runs", 300): "concurrent async runs",
}

# Rounds of equal length. Short ones would slip between garbage collections and other processes' turns,
# and so flatter the faster engine's median.
pytestmark = pytest.mark.benchmark(min_time=0.1, max_time=0.4, min_rounds=1)


@pytest.mark.parametrize(
    ("name", "size", "turn", "side"),
    [(name, size, turn, side) for name, size in WORKS for turn in TURNS for side in sides_for(name)],
)
def test_work(benchmark: Any, results: Results, name: str, size: int, turn: int, side: str) -> None:
    samples = _seconds_for_a_unit(benchmark, getattr(SIDES[side], name)(size), is_long="sqlite" in name)
    results.engine.samples[WORKS[name, size]][side] += samples


@pytest.mark.parametrize(
    ("row", "more"), [(IMPORTING, ""), (IMPORTING_MORE, WITH_MESSAGES)], ids=["alone", "more"]
)
def test_import(results: Results, row: Row, more: str) -> None:
    """Timed inside each new process, so that Python's own start is on neither side."""
    environ = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    for turn in range(8):
        for side in (LANGGRAPH, NATIVE) if more else IMPORTS:  # Agno has messages of its own
            code = (
                f"from time import perf_counter as now; at = now(); {IMPORTS[side]}{more}; print(now() - at)"
            )
            seconds = float(subprocess.check_output([sys.executable, "-c", code], env=environ))
            if turn:  # the first caches the bytecode
                results.engine.samples[row][side].append(seconds)
    assert results.engine.shortfalls(row) == []


@pytest.mark.parametrize("row", WORKS.values(), ids=lambda row: row.title)
def test_floor_is_met(results: Results, row: Row) -> None:
    assert results.engine.ratio(row, LANGGRAPH, NATIVE), "both sides must be measured in the same run"
    assert results.engine.shortfalls(row) == []


@pytest.mark.parametrize(
    ("name", "size", "turn", "factor"),
    [(name, size, turn, factor) for name, size in GROWTH for turn in TURNS for factor in (1, 10)],
)
def test_growing(benchmark: Any, results: Results, name: str, size: int, turn: int, factor: int) -> None:
    work = getattr(SIDES[NATIVE], name)(factor * size)
    work.units = factor * size
    samples = _seconds_for_a_unit(benchmark, work, is_long="sqlite" in name)
    results.engine.growth[GROWTH[name, size], size][factor * size] += samples


@pytest.mark.parametrize(("name", "size"), GROWTH)
def test_growth_is_bounded(results: Results, name: str, size: int) -> None:
    assert results.engine.growth_of(GROWTH[name, size], size) <= MOST_GROWTH_OF.get(name, MOST_GROWTH)


def _seconds_for_a_unit(benchmark: Any, work: Work, *, is_long: bool) -> list[float]:
    gc.collect()  # another side's garbage is not this one's cost
    try:
        assert (benchmark.pedantic(work.run) if is_long else benchmark(work.run)) == work.expected
    finally:
        work.close()
    return [seconds / work.units for seconds in benchmark.stats.stats.data]
