"""An app whose replay can be made to hang once, at a known moment, with a program of its own running."""

import contextlib
import ctypes
import os
import signal
from pathlib import Path
from typing import TypedDict

from langgraph.graph import END, START, StateGraph


class State(TypedDict):
    word: str


def read(state):
    with contextlib.suppress(FileNotFoundError):
        name = Path(f"hold-{state['word']}").read_bytes()
        if os.fork():
            ctypes.CDLL(None).prctl(15, name)  # PR_SET_NAME: a replay can leave no file as a sign
        signal.pause()
    return {"word": state["word"] + "!"}


def route(state):
    return "short" if len(state["word"]) < 5 else "long"


def build_with(long):
    builder = StateGraph(State).add_node(read).add_node("long", long)
    for name in ("short", "never"):
        builder.add_node(name, lambda state: {})
    builder.add_edge(START, "read").add_conditional_edges("read", route, ["short", "long", "never"])
    return builder.add_edge("long", END).compile()


def build():
    return build_with(lambda state: {"word": state["word"].upper()})


def wrong():
    return build_with(lambda state: {"word": "错 [red]\ud800"})
