"""An app that leaves three mishaps to the defaults: bad arguments, a tool that raises, and a long loop."""

import os

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.errors import GraphRecursionError
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent


@tool
def quote(symbol: str) -> str:
    """A share's price."""
    raise LookupError(symbol)


def ask(tools, question):
    agent = create_react_agent(ChatOpenAI(model="scripted", base_url=os.environ["DESK_URL"]), tools)
    try:
        return agent.invoke({"messages": [("user", question)]})["messages"][2].content[:30]
    except LookupError:
        return "raised"


def count():
    builder = StateGraph(int).add_node("add", lambda number: number + 1).add_edge(START, "add")
    builder.add_conditional_edges("add", lambda number: "add" if number < 26 else END)
    try:
        return builder.compile().invoke(0)
    except GraphRecursionError:
        return "stopped"


def main():
    return [ask([quote], "{}"), ask(ToolNode([quote]), '{"symbol": "X"}'), count()]
