"""The world outside the test apps. It never answers the same twice, so only a recording can repeat it."""

import operator
import os
import secrets
from pathlib import Path
from typing import Annotated, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, StateGraph

# Only a replay has this switch. Through a copy, so that the recording does not list it.
IS_REPLAY = "LANGSMITH_TRACING_V2" in os.environ.copy()


def ask(what):
    with Path("live.log").open("a", encoding="utf-8") as log:
        log.write(f"{what}\n")
    return f"{what} {secrets.token_hex(4)}"


class Talker(BaseChatModel):
    temperature: float = 0.0
    _llm_type = property(lambda self: "talker")

    def _generate(self, messages, stop=None, run_manager=None, **options):
        return ChatResult(generations=[ChatGeneration(message=AIMessage(ask("model")))])


class Notes(TypedDict):
    notes: Annotated[list, operator.add]


def chain(*nodes, state=Notes):
    return StateGraph(state).add_sequence(nodes).add_edge(START, nodes[0].__name__)
