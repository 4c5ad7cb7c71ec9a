"""Graphs with an overlap plan against LangGraph, with every model call taking the same time.

python -m benchmarks.side_by_side [SECONDS]

The models are a server on loopback that sleeps. It exits 1 if a row is under its floor, which is 5% short of
the critical path.
"""

import asyncio
import json
import os
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from langgraph.graph import START, StateGraph

from agno_port import port
from benchmarks import manual
from fixtures.model import chat_model
from fixtures.scripted_server import API_KEY, Json, Reply, contents, serve
from fixtures.trading_desk import graph as desk
from fixtures.trading_desk.script import script as desk_script

_SHORTFALL = 1.05
_TOPICS = ("a", "b", "c")


class App(NamedTuple):
    name: str
    build: Callable[[], Any]
    plan: str
    input: dict[str, Any]
    script: Callable[[Json], Reply]
    stage_of: Callable[[Json], str | None]  # of a request; None outside the group


class Notes(TypedDict):
    a: str
    b: str
    c: str
    summary: str


def three_stages() -> Any:
    model, builder, previous = chat_model(), StateGraph(Notes), START

    def asking(reads: tuple[str, ...], key: str) -> Any:
        return lambda state: {key: model.invoke(f"{key}: {[state[one] for one in reads]}").text}

    for topic in _TOPICS:
        for number in range(3):
            builder.add_node(f"{topic}{number}", asking((topic,), topic))
            builder.add_edge(previous, previous := f"{topic}{number}")
    return builder.add_node("last", asking(_TOPICS, "summary")).add_edge(previous, "last").compile()


def _analyst(request: Json) -> str | None:
    found = re.search(r"You are the (\w+) analyst", contents(request, "system")[0])
    return found and found[1]


def _topic(request: Json) -> str | None:
    return key if (key := contents(request, "user")[0].partition(":")[0]) in _TOPICS else None


APPS = [
    App(
        "Trading desk, one debate round",
        desk.build_graph,
        Path(desk.__file__).with_name("overlap.toml").read_text(encoding="utf-8"),
        {"company_of_interest": "QLCN", "trade_date": "2025-03-14"},
        desk_script,
        _analyst,
    ),
    App(
        "Three stages of three calls, then one call",
        three_stages,
        "[[groups]]\n"
        + "".join(f"[[groups.stages]]\nnodes = {[f'{t}{n}' for n in range(3)]}\n" for t in _TOPICS),
        dict.fromkeys(_TOPICS, "begin"),
        lambda request: Reply(f"more on {contents(request, 'user')[0]}"),
        _topic,
    ),
]


def measure(app: App, seconds: float, *, is_async: bool) -> tuple[tuple[str, ...], bool]:
    """A row of the table, and whether it meets its floor."""
    requests: list[Json] = []
    wait = 0.0

    def script(request: Json) -> Reply:
        requests.append(request)
        time.sleep(wait)
        return app.script(request)

    def timed(graph: Any) -> tuple[float, Any]:
        requests.clear()
        config, started = {"recursion_limit": 100}, time.perf_counter()
        result = (
            asyncio.run(graph.ainvoke(app.input, config)) if is_async else graph.invoke(app.input, config)
        )
        took = time.perf_counter() - started
        sent = sorted(re.sub(r"call_\w+", "call", json.dumps(request)) for request in requests)
        return took, (sent, result | {"messages": [one.content for one in result.get("messages", ())]})

    with serve(script) as url, tempfile.TemporaryDirectory() as folder:
        os.environ.update(OPENAI_BASE_URL=url, OPENAI_API_KEY=API_KEY)
        (plan := Path(folder, "overlap.toml")).write_text(app.plan, encoding="utf-8")
        graphs = app.build(), port(app.build(), overlap=plan)
        for graph in graphs:  # so that neither pays for imports
            timed(graph)
        wait = seconds
        (before, expected), (after, actual) = map(timed, graphs)
    if actual != expected:
        raise SystemExit(f"{app.name}: the overlapped run has other requests or another result")
    calls = Counter(map(app.stage_of, requests))
    in_sequence = calls.pop(None) + max(calls.values())
    best = len(requests) / in_sequence
    figures = (f"{one:.2f}" for one in (before, after, before / after, best, best / _SHORTFALL))
    row = (app.name, "async" if is_async else "sync", f"{len(requests)}, {in_sequence}", *figures)
    return row, before / after >= best / _SHORTFALL


def main(apps: list[App], seconds: float) -> int:
    rows = [measure(app, seconds, is_async=is_async) for app in apps for is_async in (False, True)]
    heads = ("Graph", "Run", "Calls, in sequence", "LangGraph, s", "With the plan, s", "Times as fast")
    print(f"{manual.setting('langgraph')}.\n")
    print(manual.table((*heads, "Critical path", "Floor"), [row for row, _ in rows]))
    return 0 if all(is_met for _, is_met in rows) else 1


if __name__ == "__main__":
    sys.exit(main(APPS, float(sys.argv[1]) if len(sys.argv) > 1 else 1.0))
