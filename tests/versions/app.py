"""A small ordinary app: a model with tools, a subgraph, an interrupt, a saver, a stream and an HTTP call."""

import os
from typing import Annotated

import httpx
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode, tools_condition
from langgraph.types import Command, interrupt

URL = os.environ["DESK_URL"]


class State(MessagesState):
    customer: str
    opinion: str
    is_approved: bool


@tool
def quote(symbol: str, days: int = 5, currency: str | None = None) -> str:
    """A share's price."""
    return f"{symbol} {days} {currency} 101.5"


@tool
def holdings(state: Annotated[dict, InjectedState]) -> str:
    """What the customer owns."""
    return f"{state['customer']} owns 3"


model = ChatOpenAI(model="scripted", base_url=URL).bind_tools([quote, holdings])


def think(state):
    return {"messages": [model.invoke(state["messages"])]}


def consult(state):
    body = {"messages": [{"role": "system", "content": "第二意见"}]}
    answer = httpx.post(f"{URL}/chat/completions", json=body).json()
    return {"opinion": answer["choices"][0]["message"]["content"], "messages": [HumanMessage("Go on.")]}


def approve(state):
    is_approved = interrupt({"buy": state["opinion"]})
    return Command(update={"is_approved": is_approved, "messages": [("user", "Approved.")]})


def close(state):
    return {"messages": "Closed."}


research = StateGraph(State).add_node(think).add_node("tools", ToolNode([quote, holdings]))
research.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")

desk = StateGraph(State).add_node("research", research.compile()).add_sequence([consult, approve, close])
desk.add_edge(START, "research").add_edge("research", "consult").add_edge("close", END)


def main(customer):
    graph, thread = desk.compile(checkpointer=InMemorySaver()), {"configurable": {"thread_id": "1"}}
    opening = [("human", "Should I buy?"), HumanMessage("Be brief."), {"role": "user", "content": "NVDA"}]
    updates = graph.stream({"messages": opening, "customer": customer}, thread, stream_mode="updates")
    nodes = [node for update in updates for node in update]
    waiting = graph.get_state(thread).next
    final = graph.invoke(Command(resume=True), thread)
    return {"nodes": nodes, "waiting": list(waiting), "said": [one.content for one in final["messages"]]}
