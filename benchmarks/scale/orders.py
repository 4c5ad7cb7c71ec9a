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


def price(order: Order) -> dict[str, Any]:
    return {"prices": [price_of.invoke({"item": order["items"][len(order["prices"])]})]}


def decide(order: Order) -> Literal["price", "accept", "refer"]:
    if len(order["prices"]) < len(order["items"]):
        return "price"
    return "accept" if sum(order["prices"]) < 1000 else "refer"


def accept(order: Order) -> dict[str, Any]:
    return {"answer": f"{', '.join(order['items'])}: {sum(order['prices'])} cents"}


def refer(order: Order) -> dict[str, Any]:
    return {"answer": f"{sum(order['prices'])} cents needs approval"}


builder = StateGraph(Order).add_node(price).add_node(accept).add_node(refer)
builder.add_edge(START, "price").add_conditional_edges("price", decide)
graph = builder.add_edge("accept", END).add_edge("refer", END).compile()
