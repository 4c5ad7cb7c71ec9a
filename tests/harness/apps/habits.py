"""An app whose nodes each have one habit that the report should see."""

import json
import operator
import os
from typing import Annotated, TypedDict

from langchain_core.language_models import FakeListChatModel
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Send
from pydantic import BaseModel

LEAKED_BYTES = 50_000
HELD_BYTES = 8_000_000

_kept = []


class State(TypedDict, total=False):
    topic: str
    items: list
    messages: list
    process: int
    notes: Annotated[list, operator.add]


class Topic(BaseModel):
    topic: str
    items: list


def noting(keeps):
    """Two nodes share this function, and only one of them leaks."""

    def note(state):
        data = bytearray(LEAKED_BYTES)
        if keeps:
            _kept.append(data)
        return {"notes": [{"text": state["topic"] * 1000}]}  # large, but gone with the run's result

    return note


async def hungry(state):
    reply = await FakeListChatModel(responses=["hello"]).ainvoke(state.get("topic"))
    return {"notes": [len(bytearray(HELD_BYTES))], "messages": [reply]}


@tool
def double(number: int) -> int:
    """Twice the number."""
    return 2 * number


def busy(state):
    """What each of many calls might leave in a cache is no leak."""
    model = FakeListChatModel(responses=["hello"])
    return {"notes": [model.invoke(str(double.invoke({"number": number}))) for number in range(8)]}


def sneaky(state):
    state["items"].append("unreturned")


def typed(state: Topic):
    return {"notes": [state.topic]}


def build():
    inner = StateGraph(State).add_node("deep", lambda state: {"topic": state["topic"] + "!"})
    nodes = {
        "leaky": noting(keeps=True),
        "clean": noting(keeps=False),
        "hungry": hungry,
        "busy": busy,
        "sneaky": sneaky,
        "idle": lambda state: {"topic": state["topic"]},
        "copying": lambda state: {"notes": [len({**state})]},
        "dumping": lambda state: {"notes": [len(json.dumps(state, default=bool))]},
        "validating": lambda state: {"notes": [Topic.model_validate(state).topic]},
        "native": lambda state: {"notes": [dict.get(state, "topic")]},  # as C code would, past any override
        "typed": typed,
        "chain": RunnableLambda(lambda state: {"notes": [len(state["items"])]}),
        "inner": inner.add_edge(START, "deep").compile(),
        "noisy": lambda state: {"process": os.getpid()},
    }
    builder = StateGraph(State).add_sequence(list(nodes.items())).add_edge(START, "leaky")
    builder.add_node("sent", lambda state: {"notes": [state["topic"]]}).add_node("tools", lambda _: {})
    builder.add_conditional_edges("noisy", lambda state: [Send("sent", state)], ["sent"])
    builder.add_conditional_edges("sent", tools_condition, ["tools", END])
    return builder.compile(checkpointer=InMemorySaver())
