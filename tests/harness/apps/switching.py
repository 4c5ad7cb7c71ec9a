"""An app that switches engines. The tests replace the words in capitals."""

from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.types import Command, interrupt
from outside import Talker, ask, chain

# BEFORE


@tool
def look_up(city: str) -> str:
    """Emits, and asks outside."""
    get_stream_writer()(ask("event"))
    return "WEATHER " + ask("tool")


def plan(state):
    return {
        "notes": [Talker().invoke(f"PLAN {len(state['notes'])}").content, look_up.invoke({"city": "Oslo"})]
    }


def review(state):
    return {"notes": [interrupt("go on?")]}


def sum_up(state):
    return {"notes": [Talker().invoke(f"SUMMARY {state['notes']}").content]}


saver = InMemorySaver()
builder = chain(plan).add_node("inner", chain(review).compile()).add_node(sum_up)
graph = builder.add_edge("plan", "inner").add_edge("inner", "sum_up").compile(saver)
# AFTER


def chat():
    """Each run goes on with the same thread, and leaves it paused."""
    config, events = {"configurable": {"thread_id": "chat"}}, []
    if graph.get_state(config).next:
        graph.invoke(Command(resume="yes"), config)
    events += graph.stream({"notes": ["hello"]}, config, stream_mode="custom")
    return events, len(list(graph.get_state_history(config)))
