import asyncio
import operator
import sys
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest

from agno_port import (
    START,
    AgnoState,
    AgnoStateManager,
    AgnoWorkflow,
    Send,
    StateGraph,
    get_stream_writer,
    interrupt,
    observing,
    to_agno,
)
from agno_port.checkpoint import InMemorySaver
from agno_port.errors import UnsupportedFeatureError

THREAD = {"configurable": {"thread_id": "1"}}


class Notes:
    """An observer that writes down what it is told."""

    def __init__(self):
        self.moments, self.steps, self.written = [], [], []

    def tasks_due(self, step):
        if not self.steps:
            step.wrap_stream_writer(lambda _: self.written.append)
        self.steps.append(step)
        self.filled_in = step.filled_in_defaults()
        self.moments.append(("due", step.number, [task.node for task in step.tasks()]))

    def about_to_commit(self):
        self.moments.append(("writes", [list(task.writes) for task in self.steps[-1].tasks()]))

    def committed(self, values):
        self.moments.append(("state", dict(values)))

    def paused(self):
        tasks = self.steps[-1].tasks()
        self.moments.append(
            ("paused", [(task.error, [one.value for one in task.interrupts]) for task in tasks])
        )

    def refused(self, feature):
        self.moments.append(("refused", feature))


@pytest.fixture
def notes():
    notes = Notes()
    previous = observing.set_observer(notes)
    yield notes
    assert observing.set_observer(previous) is notes


class Log(TypedDict):
    log: Annotated[list, operator.add]


@dataclass
class Counter(AgnoState):
    count: int = 3


def first(state):
    get_stream_writer()("hello")
    return {"log": ["first"]}


def fan_out(state):
    return [Send("echo", 1), Send("echo", 2)]


def echo(number):
    return {"log": [number]}


def fanning():
    builder = StateGraph(Log).add_node(first).add_node(echo).add_edge(START, "first")
    return builder.add_conditional_edges("first", fan_out).compile()


def lone(node, schema=Log, **options):
    return StateGraph(schema).add_node("only", node).add_edge(START, "only").compile(**options)


def on_agno(graph, given):
    pytest.importorskip("agno")
    to_agno(graph).run(given)


@pytest.mark.parametrize(
    "drive",
    [
        lambda graph, given: graph.invoke(given),
        lambda graph, given: asyncio.run(graph.ainvoke(given)),
        on_agno,
    ],
    ids=["sync", "async", "agno"],
)
def test_every_driver_reports_the_three_moments_of_each_step(notes, drive):
    drive(fanning(), {"log": []})
    assert notes.moments == [
        ("due", 0, [START]),
        ("writes", [[("log", [])]]),
        ("state", {"log": []}),
        ("due", 1, ["first"]),
        ("writes", [[("log", ["first"])]]),
        ("state", {"log": ["first"]}),
        ("due", 2, ["echo", "echo"]),
        ("writes", [[("log", [1])], [("log", [2])]]),
        ("state", {"log": ["first", 1, 2]}),
    ]
    assert notes.written == ["hello"]
    assert [task.input for task in notes.steps[-1].tasks()] == [1, 2]


def test_an_interrupt_is_a_pause_and_no_error(notes):
    lone(lambda state: interrupt("ok?"), checkpointer=InMemorySaver()).invoke({"log": []}, THREAD)
    assert notes.moments[-2:] == [("due", 1, ["only"]), ("paused", [(None, ["ok?"])])]


def test_a_failed_step_is_not_committed(notes):
    with pytest.raises(ZeroDivisionError) as caught:
        lone(lambda state: 1 / 0).invoke({"log": []})
    assert notes.moments[-1] == ("due", 1, ["only"])
    assert notes.steps[-1].tasks()[0].error is caught.value


def test_a_refusal_is_reported_even_if_it_is_never_raised(notes):
    UnsupportedFeatureError("time travel")
    assert notes.moments == [("refused", "time travel")]


def test_an_observer_that_was_removed_hears_nothing():
    notes = Notes()
    observing.set_observer(observing.set_observer(notes))
    fanning().invoke({"log": []})
    UnsupportedFeatureError("time travel")
    assert notes.moments == []


def test_defaults_that_a_dataclass_fills_in(notes):
    @dataclass
    class State:
        given: int
        left_out: int = 7

    lone(lambda state: None, State).invoke({"given": 1})
    step = notes.steps[-1]
    assert notes.filled_in == {"left_out": 7}
    assert (step.state_class, step.bookkeeping_keys, step.managed_defaults) == (State, (), {})


def test_a_workflow_reports_its_steps_and_takes_a_lent_saver(notes):
    manager = AgnoStateManager(Counter, thread_id="1")
    workflow = AgnoWorkflow(manager).add_node("up", lambda state: {"count": state.count + 1})
    workflow.set_entry_point("up")
    observing.lend_saver(manager, InMemorySaver())

    async def main():
        await workflow.ainvoke({})
        graph = observing.graph_of(workflow)
        await graph.aupdate_state(THREAD, {"count": 9}, "editor")
        return await graph.aget_state(THREAD), await manager.get_state_history()

    snapshot, history = asyncio.run(main())
    assert notes.moments[-1][1]["count"] == 4
    assert notes.steps[0].managed_defaults["count"] == 3
    assert "state_version" in notes.steps[0].bookkeeping_keys
    assert (snapshot.values["count"], history[-1].node_name) == (9, "editor")
    action = observing.actions(observing.graph_of(workflow))[-1].action
    assert action.afunc.__module__.startswith(observing.WORKFLOW_PACKAGE)


def test_a_graph_is_described():
    graph = fanning()
    assert observing.node_names(graph) == ["first", "echo"]
    assert observing.callables(graph) == [first, fan_out, echo]
    assert [one.is_router for one in observing.actions(graph)] == [False, False, True, False]
    assert observing.reducers(graph) == [operator.add]
    assert observing.context_schema(graph) is None
    assert observing.identity(graph.with_config(tags=["a"])) is observing.identity(graph)


def test_the_named_frames_are_those_that_call_the_app():
    callers = {}

    def reducer(old, new):
        callers["reducer"] = sys._getframe(1).f_globals["__name__"]
        return new

    @dataclass
    class State:
        value: Annotated[int, reducer]

        def __post_init__(self):
            frame = sys._getframe(2)
            callers["state"] = frame.f_globals["__name__"], frame.f_code.co_name

    def node(state):
        callers["node"] = sys._getframe(1).f_globals["__name__"]

    lone(node, State).invoke({"value": 1})
    assert callers["reducer"] == observing.REDUCING_MODULE
    assert callers["state"] == observing.BUILDING_STATE
    assert callers["node"].startswith(f"{observing.RUNTIME_PACKAGE}.")
