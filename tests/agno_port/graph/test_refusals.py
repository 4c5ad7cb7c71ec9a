"""What the engine does not run, it refuses by name."""

from typing import Annotated

import pytest
from langgraph.channels import LastValue
from langgraph.pregel import NodeBuilder, Pregel
from typing_extensions import TypedDict

from agno_port import port
from agno_port.errors import UnsupportedFeatureError
from tests.agno_port.arms import OURS
from tests.agno_port.chat import asks, call


@pytest.fixture(params=OURS, ids=lambda arm: f"{arm.engine}-{'async' if arm.is_async else 'sync'}")
def arm(request):
    return request.param


def refused(feature):
    return pytest.raises(UnsupportedFeatureError, match=feature)


def test_sync_events_of_the_older_protocols(arm):
    with refused("stream_events"):
        arm.compile(arm.graph("> a")).stream_events({}, version="v2")


def test_a_refusal_is_not_handled_as_a_tools_error(arm):
    child = arm.compile(arm.graph("> b"))

    def delegate():
        """Calls a graph."""
        return child.stream_events({})

    graph = arm.graph("> tools", arm.MessagesState, tools=arm.ToolNode([delegate], handle_tool_errors=True))
    with refused("stream_events"):
        arm.invoke(graph, {"messages": [asks(call("delegate"))]})


def test_a_graph_made_of_pregel_nodes():
    node = NodeBuilder().subscribe_only("a").do(lambda text: text).write_to("b")
    channels = {"a": LastValue(str), "b": LastValue(str)}
    with refused("Pregel"):
        port(Pregel(nodes={"a": node}, channels=channels, input_channels="a", output_channels="b"))


def test_a_custom_channel(arm):
    class Custom(LastValue):
        pass

    class WithCustom(TypedDict):
        x: Annotated[int, Custom]

    with refused("Custom"):
        arm.compile(arm.graph("> a", WithCustom))
