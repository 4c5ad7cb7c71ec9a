"""A graph that does whatever its input names, for `helpdesk_driver.py`. No call gives the same twice."""

import datetime
import os
import uuid
from pathlib import Path
from typing import TypedDict

import httpx
from langgraph.config import get_store
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send, interrupt
from outside import Notes, Talker

STARTED = datetime.datetime.now()
GREETING = Talker().invoke("greet").content


class State(Notes):
    do: str


class Question(TypedDict):
    question: str


def talk(state):
    return {"notes": [Talker().invoke(f"{GREETING} {STARTED} {state['notes']}").content]}


def fail(state):
    raise ValueError("no such thing")


def ask(question: Question):
    return {"notes": [f"{question['question']} {interrupt(question['question'])}"]}


def count(state):
    path = Path("count.txt")
    path.write_text(text := str(int(path.read_text()) + 1))
    return {"notes": [text]}


def remember(state):
    found = get_store().get(("user",), "visits")
    get_store().put(("user",), "visits", {"n": (visits := found.value["n"] + 1 if found else 1)})
    return {"notes": [visits]}


def log_in(state):
    token = httpx.get(f"{os.environ['SITE']}/login").json()["access_token"]
    return {"notes": [f"got {token}"]}


def draw(state):
    return {"notes": [uuid.uuid4().hex]}


def send_key(state):
    httpx.get(f"{os.environ['SITE']}/quote", headers={"Authorization": f"Bearer {state['notes'][-1]}"})


def route(state):
    return [Send("ask", {"question": one}) for one in "ab"] if state["do"] == "ask" else state["do"]


def build(checkpointer=None, store=None):
    builder = StateGraph(State).add_conditional_edges(START, route)
    for node in (talk, fail, ask, count, remember, log_in, draw, send_key):
        builder.add_node(node).add_edge(node.__name__, END)
    return builder.compile(checkpointer, store=store)
