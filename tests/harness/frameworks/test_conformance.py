"""What every adapter must do. A new framework needs an entry in `APPS`: the same small app, written for it.

The app doubles `n`, adds one, and then may pause or fail.
"""

import asyncio
from typing import TypedDict

import langgraph.graph
import langgraph.types
import pytest
from agno.workflow import Step, Workflow
from agno.workflow.types import HumanReview, StepOutput
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

import agno_port
import agno_port.cache
import agno_port.checkpoint
import agno_port.store
from harness.formats.port import Port
from harness.formats.trace import ENTRY
from harness.frameworks import adapters
from harness.frameworks.graph_runner import run_sync
from harness.frameworks.protocol import RunInputs, Scheduling
from harness.observe.observer import Observer
from harness.patching.registry import undoing


class State(TypedDict, total=False):
    n: int
    note: str


def double(state):
    return {"n": state["n"] * 2}


def add(state):
    return {"n": state["n"] + 1, "note": "added"}


def fail(state):
    raise ValueError("no luck")


class GraphApp:
    def __init__(self, builder, interrupt, saver, store, cache):
        self._builder, self._interrupt = builder, interrupt
        self.saver, self.store, self.cache = saver, store, cache

    def build(self, *nodes, pauses_at=None, **options):
        builder, previous = self._builder(State), ENTRY
        for node in nodes:
            builder.add_node(node.__name__, self._pausing(node) if node is pauses_at else node)
            builder.add_edge(previous, previous := node.__name__)
        return builder.compile(**options)

    def _pausing(self, node):
        return lambda state: self._interrupt("go on?") and node(state)


class WorkflowApp:
    def build(self, *nodes, pauses_at=None):
        return Workflow(steps=[self._step(node, node is pauses_at) for node in nodes], telemetry=False)

    def _step(self, node, pauses):
        def execute(step_input, run_context):
            run_context.session_state.update(node(run_context.session_state))
            return StepOutput()

        review = HumanReview(requires_confirmation=pauses, on_error="fail")
        return Step(name=node.__name__, executor=execute, human_review=review, max_retries=0)


APPS = {
    "langgraph": GraphApp(
        langgraph.graph.StateGraph, langgraph.types.interrupt, InMemorySaver, InMemoryStore, InMemoryCache
    ),
    "agno_port": GraphApp(
        agno_port.StateGraph,
        agno_port.interrupt,
        agno_port.checkpoint.InMemorySaver,
        agno_port.store.InMemoryStore,
        agno_port.cache.InMemoryCache,
    ),
    "agno": WorkflowApp(),
}
either_way = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])


@pytest.fixture(params=adapters.FRAMEWORKS, ids=lambda framework: framework.name)
def framework(request, monkeypatch):
    monkeypatch.setenv("AGNO_TELEMETRY", "false")
    return request.param


@pytest.fixture
def app(framework):
    return APPS[framework.name]


def install(framework):
    observer = Observer()
    framework.observe(observer, Scheduling(Port()))
    return observer


def run(framework, graph, *turns, is_async=False):
    runner = framework.runner(graph, adapters.FRAMEWORKS)
    return (asyncio.run if is_async else run_sync)(
        runner.run(RunInputs({"n": 3}, list(turns), {}), is_async=is_async)
    )


def steps_of(run):
    """Without the step in which a graph takes its input."""
    return [step for step in run.steps if step.tasks[0].node != ENTRY]


def test_it_recognises_its_own_graphs_and_nothing_else(framework):
    known = [name for name, app in APPS.items() if framework.is_graph(app.build(double))]

    assert known == [framework.name]
    assert not any(map(framework.is_graph, (None, double, object(), {})))


def test_a_ported_graph_is_the_engines():
    assert adapters.framework_of(agno_port.port(APPS["langgraph"].build(double))).name == "agno_port"


@either_way
def test_each_step_has_its_task_input_writes_and_state(framework, app, is_async):
    with undoing():
        observer = install(framework)
        run(framework, app.build(double, add), is_async=is_async)

    [traced] = observer.runs
    steps = [
        (task.node, task.input, task.writes, step.state) for step in steps_of(traced) for task in step.tasks
    ]
    assert steps == [
        ("double", {"n": 3}, {"n": 6}, {"n": 6}),
        ("add", {"n": 6}, {"n": 7, "note": "added"}, {"n": 7, "note": "added"}),
    ]
    assert (traced.engine, traced.error, traced.output) == (framework.name, None, {"n": 7, "note": "added"})
    assert observer.faults == []


@either_way
def test_a_node_is_located_in_its_task(framework, app, is_async):
    def locate(state):
        places.append(observer.locate())
        return {}

    with undoing():
        observer, places = install(framework), []
        run(framework, app.build(double, locate), is_async=is_async)

    assert [(place.node, place.task, place.address) for place in places] == [
        ("locate", "0/locate#0", [0, 2, 0, 0])
    ]


@either_way
def test_an_error_is_its_tasks_and_its_runs(framework, app, is_async):
    with undoing(), pytest.raises(ValueError, match="no luck"):
        observer = install(framework)
        run(framework, app.build(double, fail, add), is_async=is_async)

    [traced], error = observer.runs, {"raises": "ValueError", "message": "no luck"}
    tasks = [(task.node, task.error) for step in steps_of(traced) for task in step.tasks]
    assert (tasks, traced.error) == ([("double", None), ("fail", error)], error)


@either_way
def test_a_pause_shows_in_the_thread_and_a_turn_resumes_it(framework, app, is_async):
    with undoing():
        observer = install(framework)
        run(framework, app.build(double, add, pauses_at=add), {"resume": True}, is_async=is_async)

    threads = [traced.thread["latest"] for traced in observer.runs]
    assert [(thread["next"], thread["values"]) for thread in threads] == [
        (["add"], {"n": 6}),
        ([], {"n": 7, "note": "added"}),
    ]


def test_it_says_whether_a_graph_needs_an_event_loop(framework, app):
    runner = framework.runner(app.build(double), adapters.FRAMEWORKS)

    assert [runner.is_async(wanted) for wanted in (None, False, True)] == [False, False, True]


def test_turns_never_reach_the_users_own_saver(framework, app):
    if isinstance(app, GraphApp):
        graph = app.build(double, checkpointer=app.saver())
        assert type(framework.empty_saver(graph)) is app.saver
        run(framework, graph, {"input": {"n": 1}})
        assert graph.get_state({"configurable": {"thread_id": "scenario"}}).values == {}
    else:
        from agno.db.in_memory import InMemoryDb

        graph, own = app.build(double), InMemoryDb()
        graph.db = own
        assert run(framework, graph, {"input": {"n": 1}})["has_own_db"]
        assert own.get_sessions() == []


def test_a_store_and_a_cache_are_lent_by_the_framework_that_made_them(framework):
    for name, app in APPS.items():
        if not isinstance(app, GraphApp):
            continue
        (store := app.store()).put(("users",), "ada", {"tea": ["green"]})
        duplicate = framework.copy_of_store(store)
        if name != framework.name:
            assert duplicate is None
            continue
        duplicate.get(("users",), "ada").value["tea"].append("black")
        assert store.get(("users",), "ada").value == {"tea": ["green"]}
        assert type(framework.store_factory(None)()) is app.store
        assert type(empty := framework.empty_cache(cache := app.cache())) is app.cache and empty is not cache


def test_the_probe_can_be_undone_and_leaves_no_patch_behind(framework, app):
    def members():
        classes, pending = set(), [object]
        while pending:
            classes.add(cls := pending.pop())
            pending += set(type.__subclasses__(cls)) - classes
        return {
            (cls, name): member
            for cls in classes
            for name, member in vars(cls).items()
            if callable(member) or isinstance(member, classmethod)
        }

    graph = app.build(double)
    with undoing():  # so that whatever loads on first use has loaded
        install(framework)
        run(framework, graph)
    before = members()

    with undoing():
        observer = install(framework)
        assert changed(before, members())
    run(framework, graph)

    assert changed(before, members()) == []
    assert observer.runs == []


def changed(before, after):
    classes = {cls for cls, _ in before} & {cls for cls, _ in after}
    return [
        key
        for key in before.keys() | after.keys()
        if key[0] in classes and before.get(key) is not after.get(key)
    ]
