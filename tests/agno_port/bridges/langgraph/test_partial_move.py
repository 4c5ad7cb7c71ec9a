"""Our objects in a graph that LangGraph builds, and runs or has ported. Its own objects are the oracle."""

import copy
import dataclasses
import operator
import pickle
import subprocess
import sys
from typing import Annotated, NotRequired

import langgraph.errors
import langgraph.graph.state
import langgraph.prebuilt.tool_node
import langgraph.store.base
import pytest
from langchain_core.messages import AIMessage, RemoveMessage, ToolMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES, push_message
from typing_extensions import TypedDict

import agno_port
import agno_port.store
from tests.agno_port.arms import ARMS, THREAD, Arm, asking, fails, logs, outcome, returns, without_ids
from tests.agno_port.chat import asks, call, contents

THEIRS, OURS = Arm("langgraph", False), Arm("native", False)
HOSTS = [arm for arm in ARMS if arm.engine != "native"]


def with_either(expected):
    """Makes a test of a case that takes the arm that runs the graph and the library of the other names."""

    def decorate(case):
        @pytest.mark.parametrize("arm", HOSTS, ids=lambda arm: f"{arm.engine}-{arm.is_async}")
        def test(arm):
            assert case(arm, THEIRS) == expected
            assert case(arm, OURS) == expected

        return test

    return decorate


@with_either(["over", "b", 1, 2])
def test_commands_sends_and_overwrites(arm, lib):
    command = lib.Command(update={"log": lib.Overwrite(["over"])}, goto=["b", lib.Send("work", 1)])
    builder = arm.graph("> first a, b", a=returns([command]), work=lambda n: {"log": [n]})
    return arm.log(builder.add_conditional_edges("b", returns([lib.Send("work", 2)])))


@with_either(["b"])
def test_a_subclass_of_command(arm, lib):
    class Onward(lib.Command):
        pass

    command = dataclasses.replace(Onward(), goto="b")
    assert type(command) is Onward
    return arm.log(arm.graph("> a, b", a=returns(command)))


@with_either(["up", "b"])
def test_a_command_to_the_parent(arm, lib):
    command = lib.Command(graph=lib.Command.PARENT, update={"log": ["up"]}, goto="b")
    return arm.log(arm.graph("> child, b", child=arm.graph("> a", a=returns(command)).compile()))


@with_either((["Sure?"], ["more", "yes"], True))
def test_questions_and_answers(arm, lib):
    thread = arm.thread(arm.graph("> a", a=asking(lib, "Sure?")))
    [asked] = arm.invoke(thread.graph, {}, THREAD)["__interrupt__"]
    done = thread.invoke(lib.Command(resume={asked.id: "yes"}, update={"log": ["more"]}))
    return [asked.value], done["log"], isinstance(asked, lib.Interrupt)


@with_either([1])
def test_a_stored_send_does_not_name_this_package(arm, lib):
    builder = arm.graph("> a", a=returns(lib.Command(goto=lib.Send("b", 1))), b=lambda n: {"log": [n]})
    thread = arm.thread(builder, interrupt_before=["b"])
    thread.invoke({})
    saver = thread.graph.checkpointer
    assert "agno_port" not in repr([saver.blobs, saver.writes])
    return thread.invoke(None)["log"]


@pytest.mark.filterwarnings("ignore:NodeInterrupt is deprecated")
@with_either({"log": [], "__interrupt__": ["Wait"]})
def test_a_raised_interrupt_pauses(arm, lib):
    class Wait(lib.NodeInterrupt):
        pass

    return without_ids(arm.invoke(arm.graph("> a", a=fails(Wait("Wait"))), {"log": []}))


@with_either([True] * 4)
def test_exceptions_are_caught(arm, lib):
    def node(state):
        return {"log": [isinstance(outcome(arm.interrupt, "?").error, lib.GraphBubbleUp)]}

    return [
        isinstance(
            outcome(arm.log, arm.graph("> a a"), {"recursion_limit": 2}).error, lib.GraphRecursionError
        ),
        isinstance(outcome(arm.log, arm.graph("> a", a=returns(5))).error, lib.InvalidUpdateError),
        isinstance(outcome(arm.invoke, arm.graph("> a"), None).error, lib.EmptyInputError),
        *arm.log(arm.graph("> a", a=node)),
    ]


@with_either((["a"], 2))
def test_retries_and_error_handlers(arm, lib):
    tries = []

    def node(state):
        tries.append(1)
        raise ConnectionError

    def handler(state, error: lib.NodeError = None):
        return {"log": [error.node]}

    policy = lib.RetryPolicy(initial_interval=0, jitter=False, max_attempts=2)
    builder = arm.graph("> b").add_node("a", node, retry_policy=policy, error_handler=handler)
    return arm.log(builder.add_edge("b", "a"))[1:], len(tries)


@with_either(([2], 1))
def test_tasks_and_caches(arm, lib):
    ran = []
    double = lib.task(lambda n: ran.append(n) or 2 * n, name="double")

    async def node(state):
        return {"log": [await double(1)]}

    builder = arm.StateGraph(arm.graph("> a").state_schema).add_edge(arm.START, "a")
    action = node if arm.is_async else lambda state: {"log": [double(1).result()]}
    builder.add_node("a", action, cache_policy=lib.CachePolicy())
    graph = arm.compile(builder, cache=lib.InMemoryCache())
    return [arm.log(graph) for _ in range(2)][-1], len(ran)


@with_either([{"topic": ["t"], "brief": "e", "sum": 1, "delta": [[1]], "left": 3, "last": False}, None])
def test_channels_and_managed_values(arm, lib):
    class State(TypedDict):
        topic: Annotated[list, lib.Topic(str)]
        brief: Annotated[str, lib.EphemeralValue]
        sum: Annotated[int, lib.BinaryOperatorAggregate(int, operator.add)]
        delta: Annotated[list, lib.DeltaChannel(operator.add)]
        left: NotRequired[lib.RemainingSteps]
        last: lib.IsLastStep

    seen = []
    writes = returns({"topic": "t", "brief": "e", "sum": 1, "delta": [1]})
    builder = arm.graph("> a b c", State, a=writes, b=seen.append, c=lambda s: seen.append(s.get("brief")))
    arm.invoke(builder, {}, {"recursion_limit": 5})
    return seen


@with_either((["pushed", "new"], ["new"]))
def test_messages(arm, lib):
    everything, push = (REMOVE_ALL_MESSAGES, push_message)
    if lib is OURS:
        everything, push = agno_port.REMOVE_ALL_MESSAGES, agno_port.push_message

    def node(state):
        push(AIMessage("pushed", id="1"))

    clear = returns({"messages": [RemoveMessage(everything), AIMessage("new", id="2")]})
    builder = arm.graph("> a b", lib.MessagesState, a=node, b=clear)
    events = arm.stream(builder, {"messages": ["old"]}, stream_mode="messages")
    return [one.content for one, _ in events if one.content], contents(arm.invoke(builder, {})["messages"])


def use_tools(arm, lib, tool_node):
    base = agno_port.store.BaseStore if lib is OURS else langgraph.store.base.BaseStore
    store, ran = agno_port.store.InMemoryStore(), []

    class State(arm.MessagesState):
        user: str

    def act(
        user: Annotated[str, lib.InjectedState("user")],
        state: Annotated[dict, lib.InjectedState],
        kept: Annotated[base, lib.InjectedStore()],
        call: lib.ToolRuntime[str, dict],
    ):
        """Takes all that can be injected."""
        text = f"{user} {kept is store and state['user'] == user} {call.context}"
        return lib.Command(update={"messages": [ToolMessage(text, tool_call_id=call.tool_call_id)]}, goto="b")

    def after(state, store: base = None):
        ran.append(store and "next")

    graph = arm.compile(arm.graph("> tools", State, tools=tool_node([act]), b=after), store=store)
    result = arm.invoke(graph, {"messages": [asks(call("act"))], "user": "ada"}, context="ctx")
    return contents(result["messages"]), ran


@with_either([(["", "ada True ctx"], ["next"])] * 2)
def test_tools(arm, lib):
    return [use_tools(arm, lib, owner.ToolNode) for owner in (THEIRS, OURS)]


@with_either(["sent"])
def test_a_sends_timeout(arm, lib):
    async def work(name):
        return {"log": [name]}

    builder = arm.graph("> a, work", a=returns(lib.Send("work", "sent", timeout=5)), work=work)
    thread = Arm(arm.engine, True).thread(builder, interrupt_before=["work"])
    if arm.engine == "ported":
        thread.graph.checkpointer = OURS.InMemorySaver()
    thread.invoke({})
    return thread.invoke(None)["log"]


@pytest.mark.parametrize(
    "value",
    [
        agno_port.Command(goto=agno_port.Send("a", 1), update={"log": agno_port.Overwrite([])}),
        agno_port.Interrupt("?", "1"),
        agno_port.RetryPolicy(max_attempts=5),
        agno_port.TimeoutPolicy(run_timeout=1),
    ],
    ids=lambda value: type(value).__name__,
)
def test_our_values_stay_ours_when_copied(value):
    assert isinstance(value, getattr(THEIRS, type(value).__name__))
    copies = [copy.deepcopy(value), pickle.loads(pickle.dumps(value))]
    assert {(type(one), one == value) for one in copies} == {(type(value), True)}


def test_our_saver_is_refused_by_langgraph():
    with pytest.raises(TypeError, match="Invalid checkpointer"):
        THEIRS.graph("> a", a=logs("a")).compile(OURS.InMemorySaver())


def test_a_command_made_before_langgraph_is_imported():
    app = (
        "import agno_port\n"
        "done = agno_port.Command(update={'x': 1})\n"
        "from typing import TypedDict\n"
        "from langgraph.graph import StateGraph\n"
        "builder = StateGraph(TypedDict('State', {'x': int})).add_node('a', lambda state: done)\n"
        "print(builder.set_entry_point('a').compile().invoke({}))"
    )
    assert subprocess.check_output([sys.executable, "-c", app], text=True) == "{'x': 1}\n"


@pytest.mark.parametrize("name", ["InvalidUpdateError", "GraphBubbleUp", "GraphInterrupt", "ParentCommand"])
def test_a_subclass_of_langgraphs_exception_runs_its_mixins_constructor(name):
    class Coded(Exception):
        def __init__(self, *args):
            super().__init__(*args)
            self.code = 400

    error = type("AppError", (getattr(langgraph.errors, name), Coded), {})("why")
    assert (error.args, error.code) == (("why",), 400)


@pytest.mark.parametrize("name", ["invoke", "astream", "get_state"])
def test_the_methods_of_langgraphs_graph_are_pickled_by_name(name):
    method = getattr(langgraph.graph.state.CompiledStateGraph, name)
    assert pickle.loads(pickle.dumps(method)) is method


def test_a_saver_that_is_all_an_app_imports_of_langgraph():
    app = (
        "from typing import TypedDict\n"
        "from agno_port import StateGraph\n"
        "from langgraph.checkpoint.memory import MemorySaver\n"
        "builder = StateGraph(TypedDict('State', {'x': int})).add_node('a', lambda state: {'x': 1})\n"
        "graph = builder.set_entry_point('a').compile(MemorySaver())\n"
        "config = {'configurable': {'thread_id': 1}}\n"
        "graph.invoke({}, config)\n"
        "print(graph.get_state(config).values)"
    )
    assert subprocess.check_output([sys.executable, "-c", app], text=True) == "{'x': 1}\n"


def test_each_tool_call_request_is_an_instance_of_the_other_class():
    theirs = getattr(langgraph.prebuilt.tool_node, "ToolCallRequest", None) or pytest.skip(
        "not in this release"
    )
    kinds = (theirs, agno_port.ToolCallRequest)
    for kind in kinds:
        request = kind({"name": "a"}, None, {}, None).override(state={"n": 1})
        assert [isinstance(request, one) for one in kinds] == [True, True] and request.state == {"n": 1}
        assert type(request) is kind
