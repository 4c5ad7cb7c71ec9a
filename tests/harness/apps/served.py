"""A shop's assistant, and the server around it. Its model, clock and draws never give the same twice."""

import asyncio
import datetime
import os
import secrets
import sqlite3
import uuid

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import interrupt


class Clerk(BaseChatModel):
    _llm_type = property(lambda self: "clerk")

    def _reply(self, messages):
        said = messages[-1]
        if said.type == "human" and "price" in said.content:
            return AIMessage(
                "", tool_calls=[{"name": "price", "args": {"item": said.content}, "id": secrets.token_hex()}]
            )
        return AIMessage(f"{said.content} {secrets.token_hex(3)}")

    def _generate(self, messages, stop=None, run_manager=None, **options):
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages))])

    async def _astream(self, messages, stop=None, run_manager=None, **options):
        await asyncio.sleep(0.05)
        reply = self._reply(messages)
        for word in reply.content.split():
            yield ChatGenerationChunk(message=AIMessageChunk(f"{word} "))
        yield ChatGenerationChunk(message=AIMessageChunk("", tool_calls=reply.tool_calls))


@tool
def price(item: str) -> str:
    """Look a price up."""
    return f"{secrets.randbelow(1000)} yuan"


class State(MessagesState):
    ticket: str


async def answer(state):
    await asyncio.sleep(float(os.environ.get("PAUSE", 0)))
    prompt = f"We are open. It is {datetime.datetime.now()}."
    reply = await Clerk().ainvoke([("system", prompt), *state["messages"]])
    return {"messages": [reply], "ticket": str(uuid.uuid4())}


def order(state):
    is_approved = interrupt("Order it?")
    with sqlite3.connect("orders.db", timeout=30) as orders:
        orders.execute("create table if not exists orders (ticket text)")
        orders.execute("insert into orders values (?)", [state["ticket"]])
        ((count,),) = orders.execute("select count(*) from orders")
    return {"messages": [AIMessage(f"order {count}: {is_approved}")]}


def route(state):
    last = state["messages"][-1]
    return "tools" if last.tool_calls else "order" if "buy" in last.content else END


builder = StateGraph(State).add_node(answer).add_node(order).add_node("tools", ToolNode([price]))
builder.add_edge(START, "answer").add_edge("tools", "answer")
builder.add_conditional_edges("answer", route, ["tools", "order", END])
graph = builder.compile()


def build(checkpointer=None):
    return builder.compile(checkpointer)
