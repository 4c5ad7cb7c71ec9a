"""Processes that update one thread at once. Each writes down which of its updates were accepted."""

import asyncio
import json
import operator
import random
import sqlite3
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypedDict

from agno_port import START, StateGraph
from agno_port.errors import ConflictError
from benchmarks.durability.places import Place
from benchmarks.durability.workers import FORK, PATIENCE, run_together


class State(TypedDict, total=False):
    updates: Annotated[list[str], operator.add]
    count: int  # read, raised and written back, with no reducer


@dataclass(frozen=True)
class Race:
    accepted: int
    refused: int
    lost: int  # accepted, and not in the thread
    stray: int  # in the thread twice, or though refused
    miscounted: int  # how far `count` is from the accepted updates
    turns: int  # how often the thread's updates pass from one process to another

    @property
    def is_sound(self) -> bool:
        return self.accepted > 0 and not (self.lost or self.stray or self.miscounted)


def race(place: Place, policy: str, folder: Path, processes: int, updates: int) -> Race:
    counts = policy != "merge"  # which rightly refuses overlapping writes to such a key

    def graph() -> Any:
        return _builder(StateGraph, counts).compile(checkpointer=place.open(conflicts=policy))

    return _race(graph, folder, policy, processes, updates, counts, has_async=True)


def race_on_langgraph(folder: Path, processes: int, updates: int) -> Race:
    """The control: LangGraph's own engine and SqliteSaver."""
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import StateGraph as TheirGraph

    def graph() -> Any:
        saver = SqliteSaver(
            sqlite3.connect(folder / "langgraph.db", timeout=PATIENCE, check_same_thread=False)
        )
        saver.setup()
        return _builder(TheirGraph, counts=True).compile(checkpointer=saver)

    run_together(graph)  # its setup is not made for a race
    return _race(graph, folder, "langgraph", processes, updates, counts=True, has_async=False)


def _builder(graph_class: Any, counts: bool) -> Any:
    def update(state, config):  # type: ignore[no-untyped-def]  # each engine has its own type for a config
        time.sleep(0.002)
        count = {"count": state.get("count", 0) + 1} if counts else {}
        return {"updates": [config["configurable"]["update"]], **count}

    return graph_class(State).add_node(update).add_edge(START, "update")


def _race(
    open_graph: Callable[[], Any],
    folder: Path,
    thread: str,
    processes: int,
    updates: int,
    counts: bool,
    has_async: bool,
) -> Race:
    start = FORK.Barrier(processes, timeout=PATIENCE)

    def compete(process: int) -> None:
        start.wait()  # so they also race to make the tables
        graph, accepted, refused = open_graph(), list[str](), 0
        start.wait()
        while len(accepted) < updates:
            name = f"{process}/{len(accepted) + refused}"
            call: Any = {"updates": []}, {"configurable": {"thread_id": thread, "update": name}}
            try:
                asyncio.run(graph.ainvoke(*call)) if has_async and process % 2 else graph.invoke(*call)
                accepted.append(name)
            except ConflictError:
                refused += 1
                time.sleep(random.uniform(0, 0.02 * processes))
        (folder / f"{process}.json").write_text(json.dumps([accepted, refused]))

    def read() -> None:
        values = open_graph().get_state({"configurable": {"thread_id": thread}}).values
        (folder / "saved.json").write_text(json.dumps(values))

    run_together(*(partial(compete, process) for process in range(processes)))
    run_together(read)
    reports = [json.loads((folder / f"{process}.json").read_text()) for process in range(processes)]
    values = json.loads((folder / "saved.json").read_text())
    accepted, saved = Counter(name for names, _ in reports for name in names), Counter(values["updates"])
    authors = [name.partition("/")[0] for name in values["updates"]]
    return Race(
        accepted=accepted.total(),
        refused=sum(refused for _, refused in reports),
        lost=(accepted - saved).total(),
        stray=(saved - accepted).total(),
        miscounted=abs(values["count"] - accepted.total()) if counts else 0,
        turns=sum(map(operator.ne, authors, authors[1:])),
    )
