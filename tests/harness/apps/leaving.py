"""An app that is recorded on LangGraph and then migrated, with each kind of value that the engines twin."""

import sqlite3
from typing import Annotated

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.config import get_stream_writer
from langgraph.errors import GraphRecursionError, InvalidUpdateError
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.store.base import BaseStore, Item
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Overwrite, Send, interrupt
from outside import ask, chain


class Archive(BaseStore):
    """A store of the app's own, which outlives the process."""

    def batch(self, ops):
        times = dict.fromkeys(("created_at", "updated_at"), "2025-01-01T00:00:00+00:00")
        return [Item(namespace=op.namespace, key=op.key, value={"v": ask("archive")}, **times) for op in ops]

    async def abatch(self, ops):
        return self.batch(ops)


@tool
def hand_over(tool_call_id: Annotated[str, InjectedToolCallId]) -> Command:
    """Emits, asks and routes."""
    told = ToolMessage(ask(interrupt("pay?")), tool_call_id=tool_call_id)
    get_stream_writer()(ask("event"))
    return Command(goto=[Send("review", {"drink": "tea"})], update={"messages": [told]})


@tool
def fail() -> str:
    """Raises an error of the engine's."""
    raise InvalidUpdateError(ask("failure"))


def agent(state):
    try:
        fail.invoke({})
    except InvalidUpdateError as error:
        text = f"{error} {Archive().get(('old',), 'k')}"
    return {"messages": [AIMessage(text, tool_calls=[{"name": "hand_over", "args": {}, "id": "c1"}])]}


def review(order, *, store):
    store.put(("users",), "likes", order)
    try:
        chain(agent).add_edge("agent", "agent").compile(False).invoke({"notes": []}, {"recursion_limit": 1})
    except GraphRecursionError:
        get_stream_writer()([Send("later", 1, timeout=5), Command(resume=1), Overwrite([])])
    return {"messages": [AIMessage(interrupt(store.get(("users",), "likes").value))]}


def graph():
    builder = StateGraph(MessagesState).add_sequence([agent, ToolNode([hand_over])]).add_node(review)
    saver = SqliteSaver(sqlite3.connect("chat.db", check_same_thread=False))
    return builder.add_edge(START, "agent").compile(saver, store=InMemoryStore())
