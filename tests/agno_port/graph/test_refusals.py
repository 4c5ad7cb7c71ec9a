"""What the engine does not run, it refuses by name."""

from typing import Annotated

import pytest
from langgraph.channels import LastValue
from langgraph.func import entrypoint
from typing_extensions import TypedDict

from agno_port import ToolNode, port
from agno_port.errors import UnsupportedFeatureError
from tests.agno_port.arms import OURS, logs
from tests.agno_port.chat import asks, call


@pytest.fixture(params=OURS, ids=lambda arm: f"{arm.engine}-{'async' if arm.is_async else 'sync'}")
def arm(request):
    return request.param


def refused(feature):
    return pytest.raises(UnsupportedFeatureError, match=feature)


def test_the_third_event_protocol(arm):
    graph = arm.compile(arm.graph("> a"))
    with refused("stream_events"):
        graph.stream_events({}, version="v3")
    with refused("v3"):
        graph.astream_events({}, version="v3")


def test_a_refusal_is_not_handled_as_a_tools_error(arm):
    child = arm.compile(arm.graph("> b"))

    def delegate():
        """Calls a graph."""
        return child.stream_events({})

    graph = arm.graph("> tools", arm.MessagesState, tools=arm.ToolNode([delegate], handle_tool_errors=True))
    with refused("stream_events"):
        arm.invoke(graph, {"messages": [asks(call("delegate"))]})


def test_an_entrypoint():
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
