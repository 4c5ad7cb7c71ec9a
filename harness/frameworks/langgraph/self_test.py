"""A fixed graph with a known trace. It shows whether the probes and the bridge fit the installed LangGraph.

Both work through LangGraph's private names. A release that moves one may raise, or may only leave a
trace empty, and two empty traces are equal.
"""

# Without postponed annotations: LangGraph has to resolve those of the state.
import operator
from typing import Annotated, Any, TypedDict

from harness.formats.trace import AGNO_PORT, LANGGRAPH, Run
from harness.observe.observer import Observer

_THREAD: Any = {"configurable": {"thread_id": "1"}}
# Each step as its task's node, writes, interrupts and custom events, and then its state.
_STEPS = [
    ("__start__", {"log": []}, [], [], {"log": []}),
    ("first", {"log": ["0/first#0"]}, [], ["event"], {"log": ["0/first#0"]}),
    ("sent", {"log": ["item"]}, [], [], {"log": ["0/first#0", "item"]}),
    ("ask", None, ["question"], [], None),
    ("ask", {"log": ["answer"]}, [], [], {"log": ["0/first#0", "item", "answer"]}),
]
_EDGES_TAKEN = [["first"], ["sent"], ["ask"], [], []]


class _State(TypedDict):
    log: Annotated[list[Any], operator.add]


def fault(observer: Observer) -> str | None:
    """What is wrong, if anything. `observer` has its probes installed, and has seen no run yet."""
    for engine in (LANGGRAPH, AGNO_PORT):
        observer.runs.clear()
        try:
            _run(observer, engine)
        except Exception as error:
            return f"on {engine}, {type(error).__name__}: {error}"
        if wrong := _wrong_part(observer.runs, engine):
            return f"on {engine}, the {wrong} of a fixed graph are not seen as they are"
    return None


def _run(observer: Observer, engine: str) -> None:
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.config import get_stream_writer
    from langgraph.graph import START, StateGraph
    from langgraph.types import Command, Send, interrupt

    from agno_port import port

    def first(state: _State) -> Any:
        get_stream_writer()("event")
        return Command(update={"log": [observer.locate().task]}, goto=Send("sent", "item"))

    builder: Any = StateGraph(_State)
    builder.add_node("first", first).add_node("sent", lambda item: {"log": [item]})
    builder.add_node("ask", lambda state: {"log": [interrupt("question")]})
    builder.add_edge(START, "first").add_conditional_edges("sent", lambda state: "ask", ["ask"])
    graph = builder.compile(InMemorySaver())
    graph = port(graph) if engine == AGNO_PORT else graph
    graph.invoke({"log": []}, _THREAD)
    graph.invoke(Command(resume="answer"), _THREAD)


def _wrong_part(runs: list[Run], engine: str) -> str | None:
    tasks = [(task, step.state) for run in runs for step in run.steps for task in step.tasks]
    if [run.engine for run in runs] != [engine, engine]:
        return "runs"
    if [(task.node, task.writes, task.interrupts, task.emits, state) for task, state in tasks] != _STEPS:
        return "steps"
    if [run.thread and run.thread["latest"]["next"] for run in runs] != [["ask"], []]:
        return "checkpoints"
    if engine == LANGGRAPH and [task.next for task, _ in tasks] != _EDGES_TAKEN:
        return "edges"
    return None
