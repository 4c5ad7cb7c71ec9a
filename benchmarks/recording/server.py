"""A chat agent behind FastAPI. Each turn makes two calls to an OpenAI endpoint, and one to a tool."""

from collections.abc import AsyncIterator
from typing import Any

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


@tool
def price(item: str) -> str:
    """Look a price up."""
    return f"{item} costs 7"


model = ChatOpenAI(model="scripted").bind_tools([price])


async def agent(state: MessagesState) -> dict[str, Any]:
    return {"messages": [await model.ainvoke(state["messages"])]}


builder = StateGraph(MessagesState).add_node(agent).add_node("tools", ToolNode([price]))
builder.add_edge(START, "agent").add_conditional_edges("agent", tools_condition).add_edge("tools", "agent")
graph: Any = builder.compile(InMemorySaver())
app = FastAPI()


def _given(thread: str) -> tuple[dict[str, Any], dict[str, Any]]:
    return {"messages": [("user", "What does tea cost? " * 10)]}, {"configurable": {"thread_id": thread}}


@app.get("/other/{thread}")
async def other(thread: str) -> str:
    return thread


@app.get("/invoke/{thread}")
async def invoke(thread: str) -> Any:
    return (await graph.ainvoke(*_given(thread)))["messages"][-1].content


@app.get("/stream/{thread}")
async def stream(thread: str) -> StreamingResponse:
    async def words() -> AsyncIterator[str]:
        async for message, _ in graph.astream(*_given(thread), stream_mode="messages"):
            yield message.content

    return StreamingResponse(words())
