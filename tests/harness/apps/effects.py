"""Tools that do something to the graph's run, for either engine."""

import importlib
from contextlib import suppress
from typing import Annotated

import pandas
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.config import get_config, get_stream_writer
from langgraph.graph import START, MessagesState
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command, interrupt
from outside import Talker, ask


class Handle:
    def __init__(self):
        self.rows = iter([1])

    def __repr__(self):
        return "a handle"


def pages():
    for _ in range(2):
        get_stream_writer()(ask("before"))
        yield ask("page")


@tool
def progress(runtime: ToolRuntime) -> str:
    """Writes events both ways."""
    get_stream_writer()({"done": (1, ask("event"))})
    runtime.stream_writer(ask("event"))
    return ask("progress")


@tool(response_format="content_and_artifact")
def prices() -> tuple:
    """Has a table as its artifact."""
    return "table", pandas.DataFrame({"close": [ask("close")]})


@tool
def approve() -> str:
    """Pauses, and then acts."""
    return ask(f"paid {interrupt('pay?')}")


@tool
def hand_over(tool_call_id: Annotated[str, InjectedToolCallId]) -> Command:
    """Routes."""
    return Command(goto="review", update={"messages": [ToolMessage(ask("over"), tool_call_id=tool_call_id)]})


@tool
def connect() -> Handle:
    """Returns what cannot be rebuilt."""
    return Handle()


def run(graphs, tools, use_handle=repr, before_approval=lambda: None):
    def think(state):
        return {"messages": [Talker().invoke("think")]}

    @tool
    def research() -> str:
        """Runs a graph."""
        inner = graphs.StateGraph(MessagesState).add_node(think).add_edge(START, "think").compile()
        return inner.invoke({"messages": []})["messages"][0].content

    box = [progress, prices, research, hand_over]

    def agent(state):
        for page in pages():
            get_stream_writer()(page)
        calls = [{"name": tool.name, "args": {}, "id": f"call_{tool.name}"} for tool in box]
        return {"messages": [AIMessage(use_handle(connect.func()), tool_calls=calls)]}

    def review(state):
        before_approval()
        return {"messages": [AIMessage(f"{approve.invoke({})}, {interrupt('more?')}")]}

    builder = graphs.StateGraph(MessagesState).add_sequence([agent, ("tools", tools.ToolNode(box))])
    graph = (
        builder.add_node(review)
        .add_edge(START, "agent")
        .compile(InMemorySaver(serde=JsonPlusSerializer(pickle_fallback=True)))
    )
    config = {"configurable": {"thread_id": "1"}}
    events = list(graph.stream({"messages": []}, config, stream_mode="custom"))
    graph.invoke(Command(resume="yes"), config)
    return {"events": events, **graph.invoke(Command(resume="no"), config)}


def on_langgraph(**changes):
    return run(*map(importlib.import_module, ("langgraph.graph", "langgraph.prebuilt")), **changes)


def main():
    return on_langgraph()


def ported():
    return run(*map(importlib.import_module, ("agno_port", "agno_port")))


def wants_more_than_text():
    def use(handle):
        with suppress(Exception):
            next(handle.rows)
        return repr(handle)

    return on_langgraph(use_handle=use)


def garbles_the_answer():
    def garble():
        """As an engine would that mixed up its answers."""
        pad = get_config()["configurable"]["__pregel_scratchpad"]
        if pad.get_null_resume(False) == "yes":
            pad.resume.append(pad.get_null_resume(True).upper())

    return on_langgraph(before_approval=garble)
