"""Ordinary apps, on every supported release of LangGraph. The installed release is the oracle."""

import asyncio
from dataclasses import dataclass
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.errors import GraphRecursionError, InvalidUpdateError
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent, tools_condition
from langgraph.runtime import Runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, RetryPolicy, Send, interrupt

from tests.bridge.conversations import converse, says, texts
from tests.bridge.engines import THREAD, history, on_both, places
from tests.bridge.models import call, script
from tests.bridge.savers import hand_over, opened
from tests.bridge.stories import BEGIN, STORIES, State

pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent has been moved")


def logs(name):
    return lambda state: {"log": [name]}


def chain(*nodes, schema=State, **options):
    """The functions in a row, as nodes `n0`, `n1` and so on."""
    graph = StateGraph(schema).add_sequence([(f"n{index}", node) for index, node in enumerate(nodes)])
    return graph.add_edge(START, "n0").compile(**options)


def test_routers_sends_commands_and_joins():
    def case():
        graph = StateGraph(State)
        graph.add_node("plan", lambda state: Command(update={"x": 2}, goto="side"))
        graph.add_node("work", lambda number: {"log": [number]})
        graph.add_node("side", logs("side")).add_node("end", logs("end"))
        graph.add_conditional_edges("plan", lambda state: [Send("work", n) for n in range(state["x"])])
        graph = graph.add_edge(START, "plan").add_edge(["work", "side"], "end").compile()
        return [graph.invoke(BEGIN), asyncio.run(graph.ainvoke(BEGIN))]

    assert on_both(case) == [{"log": ["side", 0, 1, "end"], "x": 2}] * 2


def test_conflicting_writes_raise_langgraphs_error():
    def case():
        graph = StateGraph(State)
        for name in "ab":
            graph.add_node(name, lambda state: {"x": 1}).add_edge(START, name)
        with pytest.raises(InvalidUpdateError) as caught:
            graph.compile().invoke(BEGIN)
        return type(caught.value).__name__

    assert on_both(case) == "InvalidUpdateError"


@pytest.mark.parametrize("config", [None, {"recursion_limit": 5}])
def test_the_recursion_limit(config):
    def case():
        steps = []
        graph = StateGraph(State).add_node("a", lambda state: steps.append(1)).add_edge(START, "a")
        graph.add_conditional_edges("a", lambda state: "a" if len(steps) < 30 else END)
        try:
            graph.compile().invoke(BEGIN, config)
        except GraphRecursionError:
            return len(steps)
        return "finished"

    assert on_both(case) in ((5,) if config else (25, "finished"))


def test_a_retry():
    def case():
        failures = [ConnectionError()]

        def flaky(state):
            if failures:
                raise failures.pop()
            return {"x": 1}

        policy = RetryPolicy(initial_interval=0, jitter=False)
        return (
            StateGraph(State)
            .add_node(flaky, retry_policy=policy)
            .add_edge(START, "flaky")
            .compile()
            .invoke(BEGIN)
        )

    assert on_both(case)["x"] == 1


@dataclass
class User:
    name: str


def test_a_node_is_given_the_context_and_the_store():
    def greet(state, runtime: Runtime[User]):
        assert isinstance(runtime, Runtime)
        runtime.store.put(("users",), "last", {"name": runtime.context.name})
        return {"log": [runtime.store.get(("users",), "last").value]}

    result = on_both(lambda: chain(greet, store=InMemoryStore()).invoke(BEGIN, context=User("Ann")))
    assert result == {"log": [{"name": "Ann"}]}


def test_a_nodes_config():
    def look(state, config):
        shown = {key: config.get(key) for key in ("recursion_limit", "tags")}
        return {"log": [config["configurable"]["user"], shown, places(dict(config["metadata"]))]}

    config = {"configurable": {"user": "Ann", "thread_id": "1"}}
    assert on_both(lambda: chain(look).invoke(BEGIN, config))["log"][0] == "Ann"


def divide(a: int, b: int):
    """Divides."""
    return a / b


def approve(what: str, call_id: Annotated[str, InjectedToolCallId]):
    """Asks the user."""
    # 0.6 saves a write on one thread while another names its messages, so a generated id is saved by luck.
    return ToolMessage(interrupt(what), tool_call_id=call_id, id=f"answer-to-{call_id}")


@pytest.mark.parametrize(
    "asked",
    [call("divide", a=1, b=2), call("divide", a=1, b=0), call("divide", a="one"), call("unknown")],
    ids=["fine", "the tool fails", "bad arguments", "unknown tool"],
)
def test_a_tool_node_handles_errors_as_its_release_does(asked):
    def case():
        model = script(asked, "Done")
        graph = StateGraph(MessagesState).add_node("tools", ToolNode([divide]))
        graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        graph.add_edge(START, "model").add_conditional_edges("model", tools_condition)
        try:
            return graph.add_edge("tools", "model").compile().invoke(says("Go"))
        except ZeroDivisionError:
            return "raised"

    result = on_both(case)
    assert result == "raised" or texts(result)[-1] == "Done"


def test_a_react_agent_pauses_in_a_tool():
    def build(saver):
        model = script(call("approve", what="Write it?"), call("approve", what="Send it?"), "All done")
        return create_react_agent(model, [approve], checkpointer=saver), model

    # Under the usual config, which allows one task at a time, 0.6 deadlocks while it streams.
    result = converse(build, says("Go"), Command(resume="yes"), Command(resume="no"), config=THREAD)[-1]
    assert texts(result) == ["Go", "", "yes", "", "no", "All done"]


@pytest.mark.parametrize("mode", ["values", "updates", "custom", "messages", "tasks", "checkpoints"])
def test_a_stream_through_a_subgraph_and_a_pause(mode):
    def speak(state):
        get_stream_writer()("speaking")
        return {"messages": [AIMessage("Hello")]}

    def ask(state):
        return {"messages": [("user", interrupt("Name?"))]}

    def case():
        graph = chain(
            chain(speak, schema=MessagesState), ask, schema=MessagesState, checkpointer=InMemorySaver()
        )
        options = {"stream_mode": mode, "subgraphs": True, "durability": "sync"}
        inputs = says("Hi"), Command(resume="Ann")
        return [places(event) for input in inputs for event in graph.stream(input, THREAD, **options)]

    assert on_both(case)


def test_which_questions_share_an_id():
    def case():
        graph = chain(lambda state: {"log": [interrupt("1?"), interrupt("2?")]}, checkpointer=InMemorySaver())
        (first,) = graph.invoke(BEGIN, THREAD)["__interrupt__"]
        (second,) = graph.invoke(Command(resume={first.id: "a"}), THREAD)["__interrupt__"]
        return second.value, first.id == second.id, graph.invoke(Command(resume={second.id: "b"}), THREAD)

    assert on_both(case)[0] == "2?"


def test_one_answer_to_parallel_questions():
    def case():
        graph = StateGraph(State)
        for name in "ab":
            graph.add_node(name, lambda state: {"log": [interrupt("?")]}).add_edge(START, name)
        graph, config = graph.compile(InMemorySaver()), {**THREAD, "max_concurrency": 1}
        graph.invoke(BEGIN, config)
        try:
            return graph.invoke(Command(resume="yes"), config)["log"]
        except RuntimeError:
            return "refused"

    assert on_both(case) in (["yes"], "refused")


def test_a_rerun_from_an_old_checkpoint():
    def case():
        graph = chain(logs("a"), logs("b"), checkpointer=InMemorySaver())
        graph.invoke(BEGIN, THREAD)
        old = next(state.config for state in graph.get_state_history(THREAD) if state.next == ("n1",))
        results = [graph.invoke(None, old), graph.invoke(None, graph.update_state(old, {"log": ["edit"]}))]
        return [result["log"] for result in results], history(graph)

    rerun, edited = on_both(case)[0]
    assert rerun == ["a", "b"]
    assert sorted(edited) == ["a", "b", "edit"]  # some releases put the edit after what had followed


@pytest.fixture(scope="module", params=["memory", "sqlite"])
def storage(request):
    with opened(request.param, request) as storage:
        yield storage


@pytest.mark.parametrize("story", STORIES)
def test_a_thread_changes_engine(story, storage):
    hand_over(story, storage)
