"""What every side has in common: the nodes, and the form in which a piece of work is handed over."""

import asyncio
import operator
import random
import string
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from types import FunctionType
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage

LIMIT: Any = {"recursion_limit": 1_000_000}
THREAD: Any = {**LIMIT, "configurable": {"thread_id": "1"}}


@dataclass
class Work:
    run: Callable[[], Any]
    expected: Any  # of `run`
    units: int = 1  # such as steps; a figure is a run's cost divided by this
    close: Callable[[], Any] = field(default=bool)


class Count(TypedDict):
    count: int


class Total(TypedDict):
    total: Annotated[int, operator.add]


def add_one(state: Count) -> Count:
    return {"count": state["count"] + 1}


async def add_one_async(state: Count) -> Count:
    return {"count": state["count"] + 1}


@cache
def copies_of(function: Any, count: int) -> list[Any]:
    """Each node is a function of its own, as in an app. They are the app's cost, so they are made once."""
    copies = [
        FunctionType(function.__code__.replace(), function.__globals__, closure=function.__closure__)
        for _ in range(count)
    ]
    for copy in copies:
        copy.__annotations__ = dict(function.__annotations__)
    return copies


@cache
def texts(count: int) -> list[bytes]:
    """1 KB of random letters each. They are bytes so that every message gets text of its own."""
    letters, draw = (string.ascii_letters + " ").encode(), random.Random(0)
    return [bytes(draw.choices(letters, k=1024)) for _ in range(count)]


def reply(steps: int, position: int) -> AIMessage:
    """With an id, as a model's has."""
    return AIMessage(texts(steps)[position].decode(), id=f"run-{position:032x}")


def on_one_loop(run: Callable[[], Any], expected: Any, units: int = 1) -> Work:
    """One loop for every round, as in a server."""
    loop = asyncio.new_event_loop()
    return Work(lambda: loop.run_until_complete(run()), expected, units, loop.close)


class Gate:
    """Where async runs wait, until all have come and `while_waiting` has been called."""

    def __init__(self, runs: int, while_waiting: Callable[[], Any]) -> None:
        self._runs, self._while_waiting = runs, while_waiting

    async def run_all(self, start: Callable[[], Any]) -> int:
        self._missing, self._opened = self._runs, asyncio.Event()
        return sum(await asyncio.gather(*(start() for _ in range(self._runs))))

    async def wait(self) -> None:
        self._missing -= 1
        if not self._missing:
            self._while_waiting()
            self._opened.set()
        await self._opened.wait()
