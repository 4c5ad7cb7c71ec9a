"""What the engine holds, as memray sees it with Python's small objects included, and what it stores."""

import gc
import os
import subprocess
import sys
import tracemalloc
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import memray
import pytest

from benchmarks.engine.figures import BARE, LANGGRAPH, NATIVE, Row
from benchmarks.engine.sides import SIDES, sides_for
from benchmarks.engine.test_time import IMPORTS, WITH_MESSAGES
from benchmarks.results import Results

GRAPH = Row("memory", "held by a compiled 20-node graph", "KB", 7.5)
WAITING = Row("memory", "held by a waiting async run", "KB", 6)
WAITING_UNPROFILED = Row("memory", "the same, by tracemalloc", "KB", 6.7)
CHAT = Row("memory", "peak of the chat, with no saver", "MB")
SAVED_CHAT = Row("memory", "the same, with the in-memory saver", "MB", 105)
ON_DISK = Row("memory", "the same, on disk in SQLite", "MB", 290)
PROCESS = Row("memory", "a process that has imported the builder", "MB", 4)
CHATTING = Row("memory", "the same, and LangChain's messages", "MB", 1.7)

GRAPHS, RUNS, STEPS = 100, 1000, 1000  # enough that Python's lists of spare objects do not matter
MOST_RETAINED = 1  # bytes a run; an object of any kind would be 16 or more


def _tracked(folder: Path, work: Callable[[Callable[[], Any]], Any]) -> memray.FileReader:
    """`work` is given a function that ends the tracking early."""
    path, form = folder / f"{len(os.listdir(folder))}.bin", memray.FileFormat.AGGREGATED_ALLOCATIONS
    gc.collect()

    def stop() -> None:
        gc.collect()
        tracking.close()

    with ExitStack() as tracking:
        tracking.enter_context(memray.Tracker(path, trace_python_allocators=True, file_format=form))
        work(stop)
    return memray.FileReader(path)


def _held(folder: Path, work: Callable[[Callable[[], Any]], Any]) -> int:
    return sum(record.size for record in _tracked(folder, work).get_leaked_allocation_records())


def _traced(work: Callable[[], Any]) -> Any:
    gc.collect()
    tracemalloc.start()
    try:
        return work()
    finally:
        tracemalloc.stop()


def _traced_now() -> int:
    gc.collect()
    return tracemalloc.get_traced_memory()[0]


@pytest.mark.parametrize("side", sides_for("built"))
def test_compiled_graph(results: Results, tmp_path: Path, side: str) -> None:
    SIDES[side].built(20)
    held = _held(tmp_path, lambda stop: ([SIDES[side].built(20) for _ in range(GRAPHS)], stop()))
    results.engine.samples[GRAPH][side].append(held / GRAPHS)


@pytest.mark.parametrize("side", sides_for("waiting_runs"))
def test_waiting_run(results: Results, tmp_path: Path, side: str) -> None:
    stops: list[Callable[[], Any]] = []
    work = SIDES[side].waiting_runs(RUNS, lambda: stops and stops.pop()())
    assert work.run() == work.expected

    def run(stop: Callable[[], Any]) -> None:
        stops.append(stop)
        work.run()

    results.engine.samples[WAITING][side].append(_held(tmp_path, run) / RUNS)
    # To see calls, memray has Python make an object of each waiting frame, which no plain run holds.
    samples = results.engine.samples[WAITING_UNPROFILED][side]
    _traced(lambda: run(lambda: samples.append(_traced_now() / RUNS)))
    work.close()


@pytest.mark.parametrize(
    ("name", "side"), [(name, side) for name in ("chat", "chat_in_memory") for side in sides_for(name)]
)
def test_chat(results: Results, tmp_path: Path, name: str, side: str) -> None:
    getattr(SIDES[side], name)(20).run()
    work, lengths = getattr(SIDES[side], name)(STEPS), []
    peak = _tracked(tmp_path, lambda _: lengths.append(work.run())).metadata.peak_memory
    assert lengths == [work.expected]
    results.engine.samples[CHAT if name == "chat" else SAVED_CHAT][side].append(peak)


@pytest.mark.parametrize("side", sides_for("chat_on_sqlite"))
def test_chat_on_disk(results: Results, side: str) -> None:
    work = SIDES[side].chat_on_sqlite(STEPS, results.engine.samples[ON_DISK][side].append)
    assert work.run() == work.expected


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("side", "more"),
    [
        *((side, "") for side in (*IMPORTS, BARE)),
        *((side, WITH_MESSAGES) for side in (LANGGRAPH, NATIVE, BARE)),
    ],
)
def test_process(results: Results, side: str, more: str) -> None:
    code = f"{IMPORTS.get(side, 'pass')}{more}; print(open('/proc/self/statm').read().split()[1])"
    for _ in range(3):
        pages = int(subprocess.check_output([sys.executable, "-c", code]))
        results.engine.samples[CHATTING if more else PROCESS][side].append(pages * os.sysconf("SC_PAGE_SIZE"))


@pytest.mark.parametrize("name", ["sync_chain", "async_chain", "chat", "chat_in_memory", "subgraphs"])
def test_10_000_runs_retain_nothing(name: str) -> None:
    work = getattr(SIDES[NATIVE], name)(2)

    def held_after(runs: int) -> int:
        assert all(work.run() == work.expected for _ in range(runs))
        return _traced_now()

    before, after = _traced(lambda: (held_after(200), held_after(10_000)))
    assert after - before < MOST_RETAINED * 10_000
    work.close()


@pytest.mark.parametrize("row", [GRAPH, WAITING, CHAT, SAVED_CHAT, ON_DISK], ids=lambda row: row.title)
def test_floor_is_met(results: Results, row: Row) -> None:
    assert results.engine.ratio(row, LANGGRAPH, NATIVE), "both sides must be measured in the same run"
    assert results.engine.shortfalls(row) == []
