"""The app behind the scenarios: a loop, a branch, and a tool call for each item of an order."""

import operator
from typing import Annotated, Any, Literal, TypedDict

from langchain_core.tools import tool
from langgraph.graph import END, START, StateGraph


class Order(TypedDict):
    items: list[str]
    prices: Annotated[list[int], operator.add]
    answer: str


@tool
def price_of(item: str) -> int:
    """The price of an item, in cents."""
    return sum(item.encode()) % 900


def price(state: Order) -> dict[str, Any]:
    return {"prices": [price_of.invoke({"item": state["items"][len(state["prices"])]})]}


def decide(state: Order) -> Literal["price", "accept", "refer"]:
    if len(state["prices"]) < len(state["items"]):
        return "price"
    return "accept" if sum(state["prices"]) < 1000 else "refer"


def accept(state: Order) -> dict[str, Any]:
    return {"answer": f"{', '.join(state['items'])}: {sum(state['prices'])} cents"}


def refer(state: Order) -> dict[str, Any]:
    return {"answer": f"{sum(state['prices'])} cents needs approval"}


builder = StateGraph(Order).add_node(price).add_node(accept).add_node(refer)
builder.add_edge(START, "price").add_conditional_edges("price", decide)
graph = builder.add_edge("accept", END).add_edge("refer", END).compile()
