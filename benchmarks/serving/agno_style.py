"""Our Agno-style APIs, each beside a LangGraph graph that does the same work."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypedDict

from agno.db.base import SessionType
from agno.db.in_memory import InMemoryDb
from langgraph.checkpoint.memory import InMemorySaver

from agno_port import END, AgnoState, AgnoStateManager, AgnoWorkflow, checkpoint, to_agno
from benchmarks.engine.work import LIMIT
from benchmarks.serving import chat
from benchmarks.serving.engines import OURS, THEIRS, Engine
from benchmarks.serving.graphs import awaiting, chain
from benchmarks.serving.rounds import Prepare, repeating

_NODES = 10
_new_db: Callable[[], InMemoryDb] = InMemoryDb  # Agno has left it untyped
_THREAD = {"configurable": {"thread_id": "1"}}


@dataclass
class _Desk(AgnoState):
    count: int = 0
    rows: list[dict[str, Any]] = field(default_factory=list)


class _TheirDesk(TypedDict):
    count: int
    rows: list[dict[str, Any]]


def _rows(count: int) -> list[dict[str, Any]]:
    return [{"day": day, "ticker": "NVDA", "close": 100 + day / 8, "tags": ["us"]} for day in range(count)]


async def _count(state: Any) -> dict[str, int]:
    return {"count": state["count"] + 1}


async def _count_rises(state: Any) -> dict[str, int]:
    return {"count": state["count"] + sum(row["close"] > 101 for row in state["rows"])}


def _ten_nodes(engine: Engine, node: Any, state: Any = _Desk) -> Any:
    if engine is THEIRS:
        return chain(engine, _NODES, node, _TheirDesk).compile()
    app: Any = AgnoWorkflow(state)
    for name, following in itertools.pairwise([*map(str, range(_NODES)), END]):
        app.add_node(name, node).add_edge(name, following)
    return app.set_entry_point("0")


def _invoked(app: Any, rows: int) -> Prepare:
    given = {"count": 0, "rows": _rows(rows)}

    async def run() -> Any:
        result = await app.ainvoke(given)
        return result["count"], result["rows"][-1]

    return awaiting(run)


def workflow(engine: Engine, rows: int) -> Prepare:
    """Ten nodes, none of which reads the rows."""
    return _invoked(_ten_nodes(engine, _count), rows)


def workflow_reading(engine: Engine, rows: int) -> Prepare:
    """Each of the nodes reads every row."""
    return _invoked(_ten_nodes(engine, _count_rises), rows)


def workflow_saved(engine: Engine, rows: int) -> Prepare:
    """Each run starts a thread on a saver in memory. For that we need a new manager, and so a workflow."""
    given = {"count": 0, "rows": _rows(rows)}

    def prepare(number: int) -> Callable[[], Any]:
        saver, threads = (checkpoint.InMemorySaver if engine is OURS else InMemorySaver)(), itertools.count()
        graph = chain(THEIRS, _NODES, _count, _TheirDesk).compile(saver) if engine is THEIRS else None

        async def run() -> Any:
            thread = str(next(threads))
            app = graph or _ten_nodes(OURS, _count, AgnoStateManager(_Desk, saver=saver, thread_id=thread))
            result = await app.ainvoke(given, {"configurable": {"thread_id": thread}})
            return result["count"], result["rows"][-1]

        return awaiting(run)(number)

    return prepare


def workflow_streamed(engine: Engine, rows: int) -> Prepare:
    """The reader gets the whole state after each node."""
    app, given = _ten_nodes(engine, _count), {"count": 0, "rows": _rows(rows)}

    async def run() -> Any:
        async for event in app.astream(given) if engine is OURS else app.astream(given, stream_mode="values"):
            state = next(iter(event.values())) if engine is OURS else event
        return state["count"], state["rows"][-1]

    return awaiting(run)


def manager(engine: Engine, rows: int) -> Prepare:
    """An update of one field, and a read of the whole state. LangGraph needs a saver for that."""
    given, counts = {"count": 0, "rows": _rows(rows)}, itertools.count()
    held = AgnoStateManager(_Desk)
    graph = chain(THEIRS, 1, _count, _TheirDesk).compile(InMemorySaver())

    async def update_and_get(update: dict[str, Any]) -> Any:
        if engine is OURS:
            await held.update_state(update, "node_0")
            state: Any = await held.get_state()
        else:
            await graph.aupdate_state(_THREAD, update, "node_0")
            state = (await graph.aget_state(_THREAD)).values
        return state["count"], state["rows"][-1]

    awaiting(lambda: update_and_get(given))(0)()
    return awaiting(lambda: update_and_get({"count": next(counts)}))


def exported(engine: Engine, nodes: int) -> Prepare:
    graph = engine.ready(chain(engine, nodes).compile())
    if engine is THEIRS:
        return repeating(lambda: graph.invoke({"count": 0}, LIMIT))
    app = to_agno(graph, config=LIMIT)
    return repeating(lambda: app.result(app.run({"count": 0})))


def exported_turn(engine: Engine, turns: int) -> Prepare:
    """The export keeps its session in Agno's database in memory, with a stored run for each earlier turn."""

    def on_langgraph(number: int) -> Callable[[], int]:
        graph = chat.chat_graph(engine, InMemorySaver())
        graph.invoke({"messages": chat.conversation(0, 2 * turns - 1)}, _THREAD)
        return lambda: len(graph.invoke({"messages": [chat.question(0)]}, _THREAD)["messages"])

    def on_agno(db: InMemoryDb) -> Callable[[], int]:
        app = to_agno(chat.chat_graph(engine, None), db=db)
        return lambda: len(app.result(app.run({"messages": [chat.question(0)]}, session_id="1"))["messages"])

    if engine is THEIRS:
        return on_langgraph
    say = on_agno(filled := _new_db())
    for _ in range(turns):
        say()

    def on_a_copy(number: int) -> Callable[[], int]:
        session: Any = filled.get_session("1", SessionType.WORKFLOW)
        (db := _new_db()).upsert_session(session)
        return on_agno(db)

    return on_a_copy
