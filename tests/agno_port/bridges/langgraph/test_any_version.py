"""Ordinary apps, on every supported release of LangGraph. The installed release is the oracle."""

import asyncio
import copy
import subprocess
import sys
import uuid
from dataclasses import dataclass
from importlib.metadata import version
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId
from langgraph import channels
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.errors import GraphRecursionError, InvalidUpdateError
from langgraph.graph import END, START, MessagesState, StateGraph, message
from langgraph.runtime import Runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, RetryPolicy, Send, interrupt

import agno_port.checkpoint
from agno_port.bridges.langgraph import compat
from tests.agno_port.bridges.langgraph.conversations import converse, says, texts
from tests.agno_port.bridges.langgraph.engines import THREAD, described, history, on_both, places
from tests.agno_port.bridges.langgraph.models import call, script
from tests.agno_port.bridges.langgraph.savers import hand_over, opened
from tests.agno_port.bridges.langgraph.stories import BEGIN, STORIES, State

pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent has been moved")


@pytest.fixture
def prebuilt():
    """Some releases of LangGraph accept a langgraph-prebuilt that cannot be imported beside them."""
    try:
        from langgraph import prebuilt
    except ImportError as error:
        pytest.skip(str(error))
    return prebuilt


def needs(change):
    return pytest.mark.skipif(not compat.has(change), reason=f"this release has no {change}")


def logs(name):
    return lambda state: {"log": [name]}


def chain(*nodes, schema=State, **options):
    """The functions in a row, as nodes `n0`, `n1` and so on."""
    graph = StateGraph(schema).add_sequence([(f"n{index}", node) for index, node in enumerate(nodes)])
    return graph.add_edge(START, "n0").compile(**options)


def test_langgraphs_loop_takes_our_objects(prebuilt):
    def act(left: Annotated[int, agno_port.InjectedState("left")], id: Annotated[str, InjectedToolCallId]):
        """Asks, then sends."""
        answer = ToolMessage(f"{agno_port.interrupt('?')} {left}", tool_call_id=id)
        return agno_port.Command(update={"messages": [answer]}, goto=agno_port.Send("echo", "sent"))

    class Moved(agno_port.MessagesState):
        left: agno_port.RemainingSteps

    graph = StateGraph(Moved).add_node("tools", prebuilt.ToolNode([act])).add_edge(START, "tools")
    graph = graph.add_node("echo", lambda text: {"messages": [text]}).compile(InMemorySaver())
    graph.invoke({"messages": [AIMessage("", tool_calls=[{**call("act"), "id": "1"}])]}, THREAD)
    result = graph.invoke(agno_port.Command(resume="yes"), {**THREAD, "recursion_limit": 5})
    assert texts(result) == ["", "yes 6", "sent"]


def test_a_graph_of_langgraphs_resumes_within_a_run_on_our_saver():
    ran = []
    inner = chain(ran.append, lambda state: {"log": [interrupt("?")]})
    outer = agno_port.port(chain(lambda state: inner.invoke(state)))
    outer.checkpointer = agno_port.checkpoint.InMemorySaver()
    outer.invoke({"log": []}, THREAD)
    assert (outer.invoke(Command(resume="yes"), THREAD)["log"], len(ran)) == (["yes"], 1)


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
def test_a_tool_node_handles_errors_as_its_release_does(asked, prebuilt):
    def case():
        model = script(asked, "Done")
        graph = StateGraph(MessagesState).add_node("tools", prebuilt.ToolNode([divide]))
        graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        graph.add_edge(START, "model").add_conditional_edges("model", prebuilt.tools_condition)
        try:
            return graph.add_edge("tools", "model").compile().invoke(says("Go"))
        except ZeroDivisionError:
            return "raised"

    result = on_both(case)
    assert result == "raised" or texts(result)[-1] == "Done"


def test_a_react_agent_pauses_in_a_tool(prebuilt):
    def build(saver):
        model = script(call("approve", what="Write it?"), call("approve", what="Send it?"), "All done")
        return prebuilt.create_react_agent(model, [approve], checkpointer=saver), model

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


def side_by_side(checkpointer=None, **nodes):
    graph = StateGraph(State)
    for name, node in nodes.items():
        graph.add_node(name, node).add_edge(START, name)
    return graph.compile(checkpointer)


def asks(*questions):
    return lambda state: {"log": [interrupt(question) for question in questions]}


def fails(state):
    raise KeyError("failed")


def until_it_fails(events, kind):
    seen = []
    with pytest.raises(kind):
        for event in events:
            seen.append(event)
    return seen


class Fleeting(State):
    note: Annotated[str, channels.EphemeralValue]


def test_whether_a_router_sees_the_last_steps_ephemeral_value():
    def case():
        seen = []
        graph = StateGraph(Fleeting).add_node("a", logs("a")).add_edge(START, "a")
        graph.add_conditional_edges("a", lambda state: seen.append(state.get("note")) or END)
        graph.compile().invoke({**BEGIN, "note": "for one step"})
        return seen

    assert on_both(case) in (["for one step"], [None])


def test_the_order_of_a_resumed_steps_tasks():
    def case():
        graph = side_by_side(InMemorySaver(), b=logs("b"), a=logs("a"))
        graph.invoke(BEGIN, THREAD, interrupt_before=["a"])
        return [
            event["name"] for event in graph.stream(None, THREAD, stream_mode="tasks") if "input" in event
        ]

    assert sorted(on_both(case)) == ["a", "b"]


def test_the_state_of_a_task_that_asks_again():
    def case():
        graph = chain(asks("1?", "2?"), schema=Fleeting, checkpointer=InMemorySaver())
        graph.invoke({**BEGIN, "note": "for one step"}, THREAD)
        graph.invoke(Command(resume="a"), THREAD)
        return described(graph.get_state(THREAD))

    assert [asked.value for asked in on_both(case)["interrupts"]] == ["2?"]


def test_the_state_after_one_of_two_questions_is_answered():
    def case():
        graph = side_by_side(InMemorySaver(), a=asks("a?"), b=asks("b?"))
        graph.invoke(BEGIN, THREAD)
        graph.invoke(Command(resume={graph.get_state(THREAD).interrupts[0].id: "yes"}), THREAD)
        return described(graph.get_state(THREAD))

    assert on_both(case)["next"] == ("b",)


def test_one_answer_while_a_second_question_and_a_first_are_open():
    def case():
        graph = side_by_side(InMemorySaver(), a=asks("1?", "2?"), b=asks("b?"))
        graph.invoke(BEGIN, THREAD)
        graph.invoke(Command(resume={graph.get_state(THREAD).interrupts[0].id: "one"}), THREAD)
        try:
            return graph.invoke(Command(resume="two"), {**THREAD, "max_concurrency": 1})["log"]
        except RuntimeError:
            return "refused"

    # In the first releases of 0.6, LangGraph's interrupt() forgets the first answer, so neither task ends.
    assert on_both(case) in (["one", "two"], "refused", [])


def test_the_result_of_a_pause_before_any_write():
    result = on_both(lambda: chain(asks("?"), checkpointer=InMemorySaver()).invoke({}, THREAD))
    assert result["__interrupt__"][0].value == "?"


@pytest.mark.parametrize("modes", [["values"], ["values", "updates"]])
def test_a_subgraphs_question_in_the_values(modes):
    def case():
        graph = chain(chain(asks("?")), checkpointer=InMemorySaver())
        return [places(event) for event in graph.stream(BEGIN, THREAD, stream_mode=modes, subgraphs=True)]

    assert on_both(case)


@pytest.mark.parametrize("where", ["at the root", "in a subgraph", "at a named checkpoint"])
def test_whether_a_resume_runs_a_finished_sibling_again(where):
    def case():
        runs, saver = [], InMemorySaver()
        nodes = {"ask": asks("?"), "work": lambda state: runs.append(1) or {"log": ["work"]}}
        is_nested = where == "in a subgraph"
        graph = (
            chain(side_by_side(**nodes), checkpointer=saver) if is_nested else side_by_side(saver, **nodes)
        )
        graph.invoke(BEGIN, THREAD)
        config = graph.get_state(THREAD).config if where == "at a named checkpoint" else THREAD
        return graph.invoke(Command(resume="yes"), config)["log"], len(runs)

    assert on_both(case)[0] == ["yes", "work"]


@pytest.mark.parametrize("is_nested", [False, True])
def test_whether_a_rerun_asks_again(is_nested):
    def case():
        runs = []
        inner = chain(lambda state: runs.append(1), asks("?"))
        graph = chain(inner if is_nested else asks("?"), checkpointer=InMemorySaver())
        graph.invoke(BEGIN, THREAD)
        paused = graph.get_state(THREAD).config
        graph.invoke(Command(resume="yes"), THREAD)
        result = graph.invoke(None, paused)
        return result["log"], "__interrupt__" in result, len(runs)

    assert on_both(case)[:2] in ((["yes"], False), ([], True))


def test_a_command_at_an_old_checkpoint():
    def case():
        graph = chain(logs("a"), logs("b"), checkpointer=InMemorySaver())
        graph.invoke(BEGIN, THREAD)
        old = next(state.config for state in graph.get_state_history(THREAD) if state.next == ("n1",))
        return graph.invoke(Command(update={"log": ["late"]}), old), history(graph)

    assert on_both(case)[0]["log"] == ["a", "late", "b"]


def test_the_result_of_a_task_that_writes_a_key_twice():
    def case():
        twice = [Command(update={"log": [1]}), Command(update={"log": [2]})]
        graph = chain(lambda state: twice, checkpointer=InMemorySaver())
        return graph.invoke(BEGIN, THREAD), history(graph)

    assert on_both(case)[0]["log"] == [1, 2]


def test_the_checkpoints_streamed_before_a_stop():
    def case():
        graph = chain(logs("a"), logs("b"), logs("c"), checkpointer=InMemorySaver())
        paused = list(graph.stream(BEGIN, THREAD, stream_mode="checkpoints", interrupt_after=["n0"]))
        limited = {"configurable": {"thread_id": "2"}, "recursion_limit": 2}
        cut = until_it_fails(graph.stream(BEGIN, limited, stream_mode="checkpoints"), GraphRecursionError)
        return [[event["next"] for event in events] for events in (paused, cut)]

    assert on_both(case)[0][:2] == [["__start__"], ["n0"]]


def test_the_events_of_a_step_that_fails():
    def case():
        graph = StateGraph(State).add_node("a", logs("a")).add_edge(START, "a")
        graph = graph.add_conditional_edges("a", fails).compile()
        events = graph.stream(BEGIN, stream_mode=["updates", "tasks"])
        return [mode for mode, _ in until_it_fails(events, KeyError)]

    assert on_both(case)[0] == "tasks"


@needs("error handlers")
def test_the_history_of_a_handled_error():
    def case():
        graph = StateGraph(State).add_node("a", fails, error_handler=logs("handled")).add_edge(START, "a")
        graph = graph.compile(InMemorySaver())
        return graph.invoke(BEGIN, THREAD), history(graph)

    assert on_both(case)[0]["log"] == ["handled"]


def test_which_settings_reach_the_metadata():
    def case():
        graph = chain(lambda state, config: {"log": sorted(config["metadata"])}, checkpointer=InMemorySaver())
        config = {"configurable": {"thread_id": "1", "user": "Ann", "API_KEY": "hidden"}}
        return graph.invoke(BEGIN, config)["log"], history(graph)

    assert "thread_id" in on_both(case)[0]


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("given", [{}, {"tags": ["b"], "metadata": {"b": 2}, "configurable": {"d": 4}}])
def test_a_calls_config_over_the_graphs_own(given, is_nested):
    def look(state, config):
        letters = [key for part in ("metadata", "configurable") for key in "abcd" if key in config[part]]
        return {"log": [config.get("tags") or [], letters]}

    def case():
        graph = chain(look).with_config({"tags": ["a"], "metadata": {"a": 1}, "configurable": {"c": 3}})
        return (chain(graph) if is_nested else graph).invoke(BEGIN, given)["log"]

    assert ("b" if given else "a") in on_both(case)[0]


def test_a_graph_that_a_node_calls_with_a_thread_of_its_own():
    def case():
        inner, other = (
            chain(logs("inner"), checkpointer=InMemorySaver()),
            {"configurable": {"thread_id": "2"}},
        )
        result = chain(lambda state: inner.invoke(BEGIN, other), checkpointer=InMemorySaver()).invoke(
            BEGIN, THREAD
        )
        return result["log"], inner.get_state(other).values

    assert on_both(case)[0] == ["inner"]


def test_whether_a_retry_asks_again():
    def case():
        failures = [ConnectionError()]

        def flaky(state):
            answer = interrupt("?")
            if failures:
                raise failures.pop()
            return {"log": [answer]}

        graph = StateGraph(State).add_node(flaky, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
        graph = graph.add_edge(START, "flaky").compile(InMemorySaver())
        graph.invoke(BEGIN, THREAD)
        return graph.invoke(Command(resume="yes"), THREAD)["log"]

    assert on_both(case) in (["yes"], [])


def has_ids(value):
    """`value` with each message as its type and whether it has an id yet."""
    if isinstance(value, (list, tuple)):
        return [has_ids(item) for item in value]
    if isinstance(value, dict):
        is_message = "content" in value
        return ("dict", "id" in value) if is_message else {key: has_ids(item) for key, item in value.items()}
    return (value.type, value.id is not None) if hasattr(value, "content") else value


WRITTEN = {
    "object": [AIMessage("Hello")],
    "dict": [{"role": "assistant", "content": "Hello"}],
    "pair": [("assistant", "Hello")],
    "bare dict": {"role": "assistant", "content": "Hello"},
}


@pytest.mark.parametrize("written", WRITTEN)
@pytest.mark.parametrize("channel", ["add_messages", pytest.param("delta", marks=needs("DeltaChannel"))])
@pytest.mark.parametrize("mode", ["updates", "values", "tasks"])
def test_when_a_written_message_gets_its_id(written, channel, mode):
    def case():
        is_delta = channel == "delta"
        reducer = channels.DeltaChannel(message._messages_delta_reducer) if is_delta else message.add_messages
        schema = TypedDict("Chat", {"messages": Annotated[list, reducer]})  # noqa: UP013
        seen = []

        def speak(state):
            return {"messages": copy.deepcopy(WRITTEN[written])}

        for graph in (chain(speak, schema=schema), chain(speak, schema=schema, checkpointer=InMemorySaver())):
            for event in graph.stream(says("Hi"), THREAD, stream_mode=mode):
                seen.append(has_ids(event.get("result") if mode == "tasks" else event))
        return seen

    assert any(on_both(case))


@pytest.mark.parametrize("written", ["dict", "pair"])
def test_whether_saved_writes_have_message_ids(written):
    def case():
        graph = chain(
            lambda state: {"messages": WRITTEN[written]}, schema=MessagesState, checkpointer=InMemorySaver()
        )
        graph.invoke(says("Hi"), THREAD)
        saved = list(graph.checkpointer.list(THREAD))
        results = [task.result for state in graph.get_state_history(THREAD) for task in state.tasks]
        return has_ids([saved[-1].checkpoint["channel_values"]["__start__"], results])

    assert len(on_both(case)[1]) == 2


def test_whether_input_ids_follow_from_the_run_id():
    def case():
        graph = chain(lambda state: None, schema=MessagesState)
        config = {"configurable": {"run_id": str(uuid.UUID(int=1))}}
        return len({graph.invoke(says("Hi"), config)["messages"][0].id for _ in range(2)})

    assert on_both(case) in (1, 2)


@needs("TranscriptChannel")
def test_a_transcript_is_saved():
    def case():
        from langgraph.channels.transcript import TranscriptChannel

        schema = TypedDict("Chat", {"messages": Annotated[list, TranscriptChannel]})  # noqa: UP013
        graph = chain(
            lambda state: {"messages": [AIMessage("Hello")]}, schema=schema, checkpointer=InMemorySaver()
        )
        for text in ("Hi", "Again"):
            graph.invoke(says(text), THREAD)
        return texts(graph.get_state(THREAD).values)

    assert on_both(case) == ["Hi", "Hello", "Again", "Hello"]


@pytest.mark.parametrize(
    ("text", "release"),
    [("1.2.13", (1, 2, 13)), ("1.3rc1", (1, 3, 0)), ("1.2.0a7", (1, 2, 0)), ("2.0.dev4+g1f", (2, 0, 0))],
)
def test_a_version_counts_as_the_release_that_it_names(text, release):
    assert compat.release_of(text) == release


def test_a_missing_private_name_is_an_error_but_a_broken_prebuilt_is_not():
    program = """
import sys
sys.modules["langgraph.prebuilt"] = None
from langgraph._internal import _typing
from langgraph.graph import StateGraph
import agno_port

builder = StateGraph(dict).add_node("a", lambda state: {"x": 1}).set_entry_point("a")
kept = vars(_typing).pop("MISSING")
try:
    agno_port.port(builder)
except ImportError as error:
    print(error)
_typing.MISSING = kept
with agno_port.takeover():
    print(builder.compile().invoke({}), agno_port.port(builder).invoke({}))
"""
    error, results = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert error.startswith(f"LangGraph {version('langgraph')} ")
    assert "is not supported" in error and "MISSING" in error
    assert results == "{'x': 1} {'x': 1}"


@pytest.fixture(scope="module", params=["memory", "sqlite"])
def storage(request):
    with opened(request.param, request) as storage:
        yield storage


@pytest.mark.parametrize("story", STORIES)
def test_a_thread_changes_engine(story, storage):
    hand_over(story, storage)
