"""Graphs whose state is long, large or deep."""

import functools
import operator
from typing import Annotated, Any, TypedDict

from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph

ATTACHMENT = "0123456789" * 5_000


class Chat(MessagesState):
    steps: int
    report: Annotated[str, operator.add]
    attachment: str


def _chat(slip=None):
    def speak(state):
        number = len(state["messages"])
        reply = FakeListChatModel(responses=[f"Remark {number}. " * 20]).invoke(state["messages"])
        if number == slip:
            state["messages"][3].additional_kwargs["seen"] = None  # which no model is sent
        return {"messages": [reply], "report": f"Finding {number}. " * 20, "attachment": ATTACHMENT}

    builder = StateGraph(Chat).add_node(speak).add_edge(START, "speak")
    builder.add_conditional_edges("speak", lambda s: END if len(s["messages"]) > s["steps"] else "speak")
    return builder.compile(InMemorySaver())


chat = _chat()
chat_that_edits_an_old_message = _chat(slip=35)


class Shapes(TypedDict):
    levels: int
    deep: Any
    answer: Any
    doubled: Any


def _nested(levels, leaf):
    return functools.reduce(lambda inner, _: {"in": inner}, range(levels), leaf)


@tool
def dig(levels: int) -> dict:
    """Gives a deep answer."""
    return _nested(levels, 0)


def _shapes(leaf):
    def build(state):
        # The state itself is one level.
        return {
            "deep": _nested(state["levels"] - 1, leaf),
            "answer": AIMessage("a", additional_kwargs=dig.invoke({"levels": 97})),
            "doubled": functools.reduce(lambda inner, _: [inner, inner], range(60), "leaf"),
        }

    return StateGraph(Shapes).add_node(build).add_edge(START, "build").compile()


shapes = _shapes(0)
shapes_with_another_leaf = _shapes(1)
