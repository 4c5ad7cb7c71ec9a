"""A graph with parallel branches, Sends and a subgraph, and ports of it with one fault each."""

import contextlib
import operator
import os
import socket
import threading
import uuid
from typing import Annotated

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send
from outside import Talker


class State(MessagesState):
    rating: str
    sources: list
    dumped: dict
    notes: Annotated[list, operator.add]


def build(fault=None):
    model = Talker(temperature=1.0 if fault == "temperature" else 0.0)

    def plan(state):
        ids = [f"call_{uuid.uuid4().hex}" for _ in range(2)]
        asking = AIMessage("", tool_calls=[{"name": "look", "args": {}, "id": id} for id in ids])
        answered = reversed(ids) if fault == "swapped_answers" else ids
        answers = [ToolMessage(str(n), tool_call_id=id) for n, id in enumerate(answered)]
        pinned = HumanMessage("pinned", id="other" if fault == "chosen_id" else "pin")
        return {
            "messages": [asking, *answers, pinned],
            "rating": "sell" if fault == "overwritten" else "hold",
            "sources": ["a"],
            "dumped": HumanMessage("saved").model_dump(),
        }

    def bull(state):
        if fault == "crash":
            os._exit(7)
        if fault == "hang":
            threading.Event().wait()
        if fault == "raises":
            raise KeyError("rating")
        return {"notes": [model.invoke("the same prompt").content]}

    def bear(state):
        note = model.invoke("the same prompt").content
        with contextlib.suppress(Exception):
            if fault == "swallowed_miss":
                model.invoke("one more")
            if fault == "network":
                with socket.create_server(("127.0.0.1", 0)) as own:
                    socket.create_connection(own.getsockname()).close()
        return {"notes": [note]}

    def join(state):
        if fault == "in_place":
            state["sources"].append("b")
        if fault != "call_dropped":
            # Nobody reads the answer. The prompt shows the messages' generated ids, in three spellings.
            first = state["messages"][0]
            model.invoke(f"{first!r} {first.model_dump()} {first.model_dump_json()}")
        return {"rating": "buy"}

    def fan_out(state):
        return [Send("worker", {"n": n}) for n in (0, 1, 3 if fault == "send" else 2)]

    def worker(job):
        return {"notes": [model.invoke("work").content]}

    def draft(state):
        return {"rating": "wrong" if fault == "subgraph" else "draft"}

    def polish(state):
        return {"rating": "final"}

    review = StateGraph(State).add_sequence([draft, polish]).add_edge(START, "draft").compile()
    builder = StateGraph(State).add_node("review", review)
    for node in (plan, bull, bear, join, worker):
        builder.add_node(node)
    builder.add_edge(START, "plan").add_edge("plan", "bull").add_edge("plan", "bear")
    builder.add_edge(["bull", "bear"], "join").add_conditional_edges("join", fan_out, ["worker"])
    return builder.add_edge("worker", "review").compile()


graph = build()


def on_our_engine():
    from agno_port import port

    return port(graph)


def no_graph(input):
    return {"rating": "final"}


def __getattr__(name):
    if name.startswith("with_"):
        return build(name.removeprefix("with_"))
    raise AttributeError(name)
