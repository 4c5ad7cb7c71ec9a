"""What the engine does not run, it refuses by name."""

from typing import Annotated

import pytest
from langgraph.cache.memory import InMemoryCache
from langgraph.channels import LastValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.types import RetryPolicy, interrupt
from typing_extensions import TypedDict

from agno_port import ToolNode, port
from agno_port.errors import UnsupportedFeatureError
from tests.engine.arms import OURS, Arm, State, logs, returns
from tests.engine.chat import asks, call


@pytest.fixture(params=OURS, ids=lambda arm: f"{arm.engine}-{'async' if arm.is_async else 'sync'}")
def arm(request):
    return request.param


def refused(feature):
    return pytest.raises(UnsupportedFeatureError, match=feature)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("checkpointer", InMemorySaver()),
        ("cache", InMemoryCache()),
        ("interrupt_before", ["a"]),
        ("interrupt_after", ["a"]),
        ("debug", True),
    ],
)
def test_compile_options(arm, option, value):
    with refused(option):
        arm.compile(arm.graph("> a"), **{option: value})


@pytest.mark.parametrize("as_default", [False, True])
@pytest.mark.parametrize(
    ("option", "value"), [("retry_policy", RetryPolicy()), ("timeout", 5), ("error_handler", logs("handled"))]
)
def test_node_policies(arm, option, value, as_default):
    async def a(state):
        return {}

    builder = arm.StateGraph(State).add_node(a, **({} if as_default else {option: value}))
    if as_default:
        builder.set_node_defaults(**{option: value})
    with refused(option):
        arm.compile(arm.graph("> a", builder))


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *(("stream_mode", mode) for mode in ("messages", "custom", "tasks", "checkpoints", "debug", "tools")),
        ("stream_mode", ["values", "custom"]),
        ("version", "v2"),
        ("subgraphs", True),
        ("interrupt_before", ["a"]),
        ("interrupt_after", ["a"]),
        ("print_mode", "values"),
    ],
)
def test_run_options_before_any_node_runs(arm, option, value):
    ran = []
    with refused(option):
        arm.invoke(arm.graph("> a", a=ran.append), {}, **{option: value})
    assert ran == []


@pytest.mark.parametrize("prefix", ["", "a"])
@pytest.mark.parametrize("method", ["get_state", "get_state_history", "update_state", "stream_events"])
def test_methods(arm, prefix, method):
    with refused(prefix + method):
        getattr(arm.compile(arm.graph("> a")), prefix + method)({})


def test_an_interrupt_in_a_node(arm):
    with refused("interrupt"):
        arm.log(arm.graph("> a", a=lambda state: arm.interrupt("?")))


def test_an_interrupt_in_a_langgraph_graph_that_a_node_calls(arm):
    child = OURS[-1].graph("> b", b=lambda state: interrupt("?")).compile()
    with refused("interrupt"):
        arm.log(arm.graph("> a", a=lambda state: child.invoke({})))


def test_an_interrupt_in_a_tool_is_not_handled_as_its_error(arm):
    def ask():
        """Asks a person."""
        return arm.interrupt("?")

    graph = arm.graph("> tools", arm.MessagesState, tools=arm.ToolNode([ask], handle_tool_errors=True))
    with refused("interrupt"):
        arm.invoke(graph, {"messages": [asks(call("ask"))]})


def test_an_interrupt_in_a_subgraph_is_not_swallowed_by_a_tool(arm):
    child = arm.compile(arm.graph("> b", b=lambda state: arm.interrupt("?")))

    def delegate():
        """Calls a graph."""
        return child.invoke({})

    graph = arm.graph("> tools", arm.MessagesState, tools=arm.ToolNode([delegate], handle_tool_errors=True))
    with refused("interrupt"):
        arm.invoke(graph, {"messages": [asks(call("delegate"))]})


@pytest.mark.parametrize("edges", ["> a", "> a, > sibling"])
def test_a_refusal_gets_out_of_a_calling_langgraph_graph(arm, edges):
    child = arm.compile(arm.graph("> b", b=lambda state: arm.interrupt("?")))
    outer = Arm("langgraph", arm.is_async)
    with refused("interrupt"):
        outer.log(outer.graph(edges, a=lambda state: child.invoke({})))


def test_a_timeout_on_a_send(arm):
    with refused("timeout"):
        arm.log(arm.graph("> a, b", a=returns(arm.Send("b", {}, timeout=5))))


def test_the_functional_api(arm):
    with refused("@task"):
        arm.log(arm.graph("> a", a=lambda state: task(logs("a"))(state).result()))
    with refused("@entrypoint"):
        port(entrypoint()(logs("a")))


def test_a_custom_channel(arm):
    class Custom(LastValue):
        pass

    class WithCustom(TypedDict):
        x: Annotated[int, Custom]

    with refused("Custom"):
        arm.compile(arm.graph("> a", WithCustom))


@pytest.mark.parametrize("option", ["wrap_tool_call", "awrap_tool_call"])
def test_tool_call_wrappers(option):
    with refused(option):
        ToolNode([], **{option: lambda request, execute: execute(request)})
