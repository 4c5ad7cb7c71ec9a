"""A thread that gains a line at each step. Run as a program, this continues it for one step."""

import operator
import os
import signal
import sys
import time
from typing import Annotated, Any, TypedDict

from agno_port import END, START, StateGraph, checkpoint

CONFIG = {"configurable": {"thread_id": "long"}, "recursion_limit": 10**9}


class State(TypedDict):
    lines: Annotated[list[str], operator.add]


def line(number: int) -> str:
    return f"{number}: " + "word " * 20


def graph(saver: Any, steps: int, *, dies: bool) -> Any:
    """After `steps` lines it ends, or its process dies in the next step."""

    def speak(state: State) -> State:
        if len(state["lines"]) == steps:
            os.kill(os.getpid(), signal.SIGKILL)
        return {"lines": [line(len(state["lines"]))]}

    builder: Any = StateGraph(State)
    builder.add_node(speak).add_edge(START, "speak")
    builder.add_conditional_edges(
        "speak", lambda state: "speak" if dies or len(state["lines"]) < steps else END
    )
    return builder.compile(checkpointer=saver)


if __name__ == "__main__":
    saver_name, address, steps = sys.stdin.read().split("\n")
    with getattr(checkpoint, saver_name)(address) as opened:
        started = time.perf_counter()
        lines = graph(opened, int(steps) + 1, dies=False).invoke(None, CONFIG)["lines"]
        print(time.perf_counter() - started)
    sys.exit(lines != [line(number) for number in range(int(steps) + 1)])
