"""The app of a scenario that was recorded in format 1. Never record it again."""

import random
import uuid
from typing import Annotated, TypedDict

from langchain_core.tools import tool
from langgraph.graph import START, StateGraph


def stamped(log, entries):
    return [*log, *([entry, str(uuid.uuid4())] for entry in entries)]


class State(TypedDict):
    notes: Annotated[list, stamped]


@tool
def log_in(user: str, password: str) -> str:
    """Logs in."""
    return f"{user} is number {random.randint(1, 1000)}"


def draws(state):
    notes = [
        log_in.invoke({"user": "ann", "password": one}) for one in ("Summer2024!", "short", uuid.uuid4().hex)
    ]
    notes += [str(uuid.uuid4()), str(uuid.uuid1()), random.random(), random.Random().sample(range(99), 3)]
    return {"notes": [*notes, "password: demo1"]}


graph = StateGraph(State).add_node(draws).add_edge(START, "draws").compile()
