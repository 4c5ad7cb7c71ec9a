"""Apps that pick up where an earlier run left their database."""

import os

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import MessagesState
from langgraph.store.postgres import PostgresStore
from langgraph.store.sqlite import AsyncSqliteStore, SqliteStore
from langgraph.types import Command, interrupt
from outside import Talker, chain

from agno_port import checkpoint, port

THREAD = {"configurable": {"thread_id": "客户"}}


def reply(state, *, store):
    known = [(item.key, item.value, item.created_at) for item in store.search(("notes",))]
    store.put(("notes",), f"note {len(known)}", {"seen": len(state["messages"])})
    return {"messages": [Talker().invoke([*state["messages"], f"{known}"])]}


def approve(state):
    return {"messages": [interrupt("Send it?")]}


def _graph(saver, store):
    return chain(reply, approve, state=MessagesState).compile(saver, store=store)


def _visit(graph):
    if graph.get_state(THREAD).interrupts:
        graph.invoke(Command(resume="yes"), THREAD)
    return graph.invoke({"messages": ["hello"]}, THREAD)


def on_sqlite():
    for _ in range(2):  # the second connection has to find what the first left
        with (
            SqliteSaver.from_conn_string("chat.db") as saver,
            SqliteStore.from_conn_string("notes.db") as store,
        ):
            store.setup()
            result = _visit(_graph(saver, store))
    return result


def on_our_sqlite():
    for _ in range(2):
        with checkpoint.SqliteSaver("ours.db") as saver, SqliteStore.from_conn_string("notes.db") as store:
            result = _visit(port(_graph(None, store)).copy({"checkpointer": saver}))
    return result


async def on_async_sqlite():
    async with (
        AsyncSqliteSaver.from_conn_string("chat.db") as saver,
        AsyncSqliteStore.from_conn_string("notes.db") as store,
    ):
        await store.setup()
        graph = _graph(saver, store)
        if (await graph.aget_state(THREAD)).interrupts:
            await graph.ainvoke(Command(resume="yes"), THREAD)
        return await graph.ainvoke({"messages": ["hello"]}, THREAD)


def on_postgres():
    url = os.environ["DATABASE_URL"]
    with PostgresSaver.from_conn_string(url) as saver, PostgresStore.from_conn_string(url) as store:
        saver.setup()
        store.setup()
        return _visit(_graph(saver, store))
