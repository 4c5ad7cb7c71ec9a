"""Apps that read their graph's streams and keep nothing of them."""

import threading
import time
from typing import TypedDict

from langchain_core.callbacks import adispatch_custom_event
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Send
from outside import Talker, chain

MODES = ["updates", "values", "custom", "messages", "tasks", "debug"]


def desk(*, progress=("started", "done"), tags=()):
    def plan(state):
        for note in progress:
            get_stream_writer()({"progress": note})
        return {
            "messages": [
                GenericFakeChatModel(messages=iter(["one two"])).invoke("Plan.", {"tags": list(tags)})
            ]
        }

    def work(number):
        get_stream_writer()(number)
        return {"messages": [("ai", f"part {number}")]}

    def review(state):
        return {"messages": [Talker().invoke("Review.")]}

    graph = StateGraph(MessagesState).add_node(plan).add_node(work)
    graph.add_node("team", chain(review, state=MessagesState).compile())
    graph.add_edge(START, "plan").add_edge("work", "team")
    return graph.add_conditional_edges("plan", lambda _: [Send("work", n) for n in range(4)]).compile()


def read(graph, modes=MODES, **options):
    for _ in graph.stream({"messages": ["go"]}, stream_mode=modes, subgraphs=True, **options):
        pass


def main():
    read(desk())


def second_format():
    read(desk(), version="v2")


def silenced_model():
    read(desk(tags=["nostream"]))


def fewer_modes():
    read(desk(), MODES[1:])


def progress_reordered():
    return desk(progress=("done", "started"))


async def listen(event="halfway"):
    async def announce(state):
        await adispatch_custom_event("progress", event)
        return {"messages": [await Talker().ainvoke("Announce.")]}

    graph = chain(announce, state=MessagesState).compile()
    async for _ in graph.astream_events({"messages": ["go"]}, version="v2"):
        pass


async def listen_to_another():
    await listen("finished")


def third_format():
    def plan(state):
        return {"messages": [GenericFakeChatModel(messages=iter(["one two"])).invoke("Plan.")]}

    run = chain(plan, state=MessagesState).compile().stream_events({"messages": ["go"]}, version="v3")
    return ["".join(message.text) for message in run.messages]


def follows_tools():
    @tool
    def wait(seconds: float) -> float:
        """Live, the first call ends last."""
        time.sleep(seconds)
        return seconds

    def plan(state):
        wait.invoke({"seconds": 0})
        calls = [{"name": "wait", "args": {"seconds": one}, "id": f"call_{one}"} for one in (0.2, 0.01)]
        return {"messages": [AIMessage("", tool_calls=calls)]}

    graph = chain(plan, state=MessagesState).add_node("tools", ToolNode([wait])).add_edge("plan", "tools")
    read(graph.compile(), ["tools"])


class Nothing(TypedDict):
    unused: int


def both_fail(*, first="left", right_error="right"):
    """Each waits for the other to start, and `first` fails before the other."""
    both, gone = threading.Barrier(2, timeout=10), threading.Event()

    def failing(name, message):
        def node(state):
            both.wait()
            if name == first:
                threading.Timer(0.1, gone.set).start()
            else:
                gone.wait()
            raise ValueError(message)

        return node

    graph = StateGraph(Nothing).add_node("left", failing("left", "left"))
    graph.add_node("right", failing("right", right_error))
    return graph.add_edge(START, "left").add_edge(START, "right")


def right_fails_first():
    return both_fail(first="right")


def right_fails_otherwise():
    return both_fail(right_error="other")
