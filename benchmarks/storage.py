"""What the savers store: `python -m benchmarks.storage` prints its tables in reports/benchmarks.md."""

import operator
import random
import sqlite3
import statistics
import string
import tempfile
import timeit
from collections import Counter
from contextlib import closing
from importlib import import_module
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage
from langgraph import graph as langgraph
from langgraph.checkpoint.sqlite import SqliteSaver as TheirSqliteSaver
from ormsgpack import packb

import agno_port
from agno_port.checkpoint import InMemorySaver, SqliteSaver
from agno_port.checkpoint.codec.envelope import Envelope
from agno_port.checkpoint.codec.plain import to_plain
from fixtures.catalog import all_scenarios, app_of
from harness.formats import trace
from harness.values.thaw import thaw

THREAD: Any = {"configurable": {"thread_id": "1"}, "recursion_limit": 100_000}


def compression() -> None:
    """Of each scenario's last state, and of the log that its states make step by step."""
    totals: dict[str, Counter[str]] = {}
    for scenario in all_scenarios():
        import_module(f"fixtures.{app_of(scenario)}.graph")
        steps = [step for run in trace.load(scenario / "trace.json").runs for step in run.steps]
        states = [thaw(step.state) for step in steps if step.state]
        packed, records = packb(to_plain(states[-1])), _log_of(states)
        for name in (app_of(scenario), "all"):
            totals.setdefault(name, Counter()).update(
                state=len(packed),
                sealed_state=len(Envelope().wrap(packed)),
                log=sum(len(Envelope().unwrap(record)) for record in records),
                sealed_log=sum(map(len, records)),
            )
    print(
        "| App | Last states, KB | Compressed to | Log records, KB | Compressed to |\n|---|---|---|---|---|"
    )
    for name, size in sorted(totals.items(), key=lambda entry: entry[0] == "all"):
        cells = (
            f"{size[part] / 1e3:.0f} | {size[f'sealed_{part}'] / size[part]:.0%}" for part in ("state", "log")
        )
        print(f"| {name} | {' | '.join(cells)} |")


def _log_of(states: list[dict[str, Any]]) -> list[bytes]:
    saver, waiting = InMemorySaver(), states[::-1]
    graph = (
        agno_port.StateGraph(dict).add_node("step", lambda _: waiting.pop()).add_edge(agno_port.START, "step")
    )
    graph.add_conditional_edges("step", lambda _: "step" if waiting else agno_port.END)
    graph.compile(saver).invoke({}, THREAD)
    return [entry.data for entry in saver.backend.dump("1")[1]]


def growth() -> None:
    print("\n| State | Saver | Steps | On disk, MB | Opening, ms |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        with TheirSqliteSaver.from_conn_string(path := f"{folder}/theirs.db") as theirs:
            _measure("chat", "LangGraph's", _chat(langgraph, 1000).compile(theirs), 1000, path)
        for name, build in (("chat", _chat), ("counter", _counter)):
            for steps in (1000, 10_000):
                with SqliteSaver(path := f"{folder}/{name}{steps}.db", cache_mib=0) as ours:
                    _measure(name, "ours", build(agno_port, steps).compile(ours), steps, path)


def _chat(library: Any, steps: int) -> Any:
    def speak(state: Any) -> Any:
        return {"messages": [AIMessage("".join(random.choices(string.ascii_letters + " ", k=1024)))]}

    return _loop(library, library.MessagesState, speak, lambda state: len(state["messages"]) < steps)


class _Count(TypedDict):
    count: Annotated[int, operator.add]


def _counter(library: Any, steps: int) -> Any:
    return _loop(library, _Count, lambda state: {"count": 1}, lambda state: state["count"] < steps)


def _loop(library: Any, schema: Any, node: Any, goes_on: Any) -> Any:
    graph = library.StateGraph(schema).add_node("step", node).add_edge(library.START, "step")
    return graph.add_conditional_edges("step", lambda state: "step" if goes_on(state) else library.END)


def _measure(name: str, saver: str, graph: Any, steps: int, path: str) -> None:
    graph.invoke({}, THREAD, durability="sync")
    opening = statistics.median(timeit.repeat(lambda: graph.get_state(THREAD), "gc.enable()", number=1))
    with closing(sqlite3.connect(path)) as database:
        [(size,)] = database.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    print(f"| {name} | {saver} | {steps:,} | {size / 1e6:.2f} | {opening * 1e3:.1f} |", flush=True)


if __name__ == "__main__":
    compression()
    growth()
