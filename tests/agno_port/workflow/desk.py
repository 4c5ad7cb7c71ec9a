"""A state for these tests, and the means to run them."""

import asyncio
import functools
import operator
from dataclasses import dataclass, field
from typing import Annotated, Any

from langchain_core.messages import AnyMessage

from agno_port import END, START, AgnoState, AgnoWorkflow, add_messages


@dataclass
class Debate:
    history: str = ""
    count: int = 0


@dataclass
class Desk(AgnoState):
    ticker: str = ""
    count: int = 0
    log: Annotated[list[str], operator.add] = field(default_factory=list)
    total: Annotated[int, operator.add] = 0
    messages: Annotated[list[AnyMessage], add_messages] = field(default_factory=list)
    debate: Debate = field(default_factory=Debate)
    notes: dict[str, Any] = field(default_factory=dict)


def on_a_loop(test):
    """The limit only turns a deadlock into a failure."""

    @functools.wraps(test)
    def run(*arguments, **named):
        asyncio.run(asyncio.wait_for(test(*arguments, **named), 60))

    return run


def chain(manager=Desk, /, **nodes):
    workflow, previous = AgnoWorkflow(manager), START
    for name, node in nodes.items():
        workflow.add_node(name, node).add_edge(previous, name)
        previous = name
    return workflow.add_edge(previous, END)


def side_by_side(workflow, **nodes):
    for name, node in nodes.items():
        workflow.add_node(name, node).add_edge(START, name)
    return workflow


def logs(text):
    return lambda state: {"log": [text]}
