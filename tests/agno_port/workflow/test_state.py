import datetime
import json
import math
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.graph.message import add_messages as their_add_messages
from langgraph.types import Command

from agno_port import (
    REMOVE_ALL_MESSAGES,
    AgnoState,
    AgnoStateManager,
    LangGraphToAgnoAdapter,
    convert_langgraph_updates_to_agno,
)
from agno_port.channels import EphemeralValue
from agno_port.errors import InvalidUpdateError
from tests.agno_port.workflow.desk import Debate, Desk, on_a_loop


@dataclass
class Unreduced(AgnoState):
    messages: list = field(default_factory=list)


def test_a_state_round_trips_through_strict_json():
    state = Desk(
        ticker="贵州茅台",
        messages=[
            AIMessage("", id="1", tool_calls=[{"name": "price", "args": {"days": 3}, "id": "c"}]),
            ToolMessage("1.5", tool_call_id="c", id="2"),
        ],
        debate=Debate("牛: 涨", 1),
        notes={
            "at": datetime.datetime(2025, 1, 2, tzinfo=datetime.UTC),
            "kinds": (Decimal("1.10"), b"\xff", math.inf, {1: {"$": "bytes"}}, {2}),
        },
        state_version=4,
        state_timestamps={"a": 1.5},
        performance_metrics={"tokens": 3},
    )

    again = Desk.from_dict(json.loads(json.dumps(state.to_dict(), allow_nan=False)))

    assert vars(again) == vars(state)


def test_json_from_elsewhere_becomes_the_declared_classes():
    state = Desk.from_dict({"debate": {"count": 2}, "messages": [{"role": "user", "content": "你好"}]})

    assert (state.debate, type(state.messages[0]), state.ticker) == (Debate("", 2), HumanMessage, "")


@pytest.mark.parametrize(
    ("data", "named"),
    [({"tikcer": ""}, "tikcer"), ({"count": "1"}, "count"), ({"debate": {"x": 1}}, "debate")],
)
def test_bad_data_is_refused_by_name(data, named):
    with pytest.raises(InvalidUpdateError, match=named):
        Desk.from_dict(data)


def test_a_value_without_a_json_form_is_named():
    with pytest.raises(TypeError, match="'notes'"):
        Desk(notes={"client": object()}).to_dict()


def test_a_class_that_cannot_be_managed_is_refused():
    class Undecorated(AgnoState):
        count: int = 0

    @dataclass
    class Fleeting(AgnoState):
        count: Annotated[int, EphemeralValue] = 0

    for cls, reason in (
        (Undecorated, "@dataclass"),
        (Fleeting, "'count'"),
        (dict, "AgnoState"),
        (Desk(), ""),
    ):
        with pytest.raises(TypeError, match=reason or None):
            AgnoStateManager(cls)


@pytest.mark.parametrize("cls", [Desk, Unreduced, dict])
@pytest.mark.parametrize(
    "write",
    [
        [AIMessage("new", id="3")],
        AIMessage("edited", id="1"),
        [RemoveMessage(id="1"), {"role": "user", "content": "dict", "id": "4"}],
        [RemoveMessage(id=REMOVE_ALL_MESSAGES), AIMessage("alone", id="5")],
    ],
)
def test_converted_messages_are_what_langgraph_makes_of_them(cls, write):
    earlier = [HumanMessage("a", id="1"), AIMessage("b", id="2")]

    converted = convert_langgraph_updates_to_agno({"messages": write}, cls(messages=earlier))

    assert converted == {"messages": their_add_messages(earlier, write)}
    assert [message.content for message in earlier] == ["a", "b"]


@on_a_loop
async def test_converted_values_are_not_reduced_twice():
    manager = AgnoStateManager(Desk)
    await manager.update_state({"log": ["a"], "messages": [HumanMessage("x", id="1")]})
    update = Command(update={"log": ["b"], "messages": [RemoveMessage(id="1")], "count": 2})

    converted = convert_langgraph_updates_to_agno(update, await manager.get_state())
    await manager.update_state(converted)

    assert converted == {"log": ["a", "b"], "messages": [], "count": 2}
    assert await manager.get_state() == Desk(log=["a", "b"], count=2)


def test_the_adapter_is_a_live_dict_that_listeners_hear():
    manager, heard = AgnoStateManager(Desk), []
    manager.add_listener(lambda updates, node: heard.append(node))
    view = LangGraphToAgnoAdapter(manager, "old code")

    view["log"] = ["a"]
    view["log"] += ["b"]
    view.update(count=view.get("count", 5) + 1)

    assert (view["log"], dict(view)["count"], view.get("nothing"), heard) == (
        ["a", "b"],
        1,
        None,
        3 * ["old code"],
    )
    with pytest.raises(InvalidUpdateError, match="count"):
        view["count"] = "many"


@on_a_loop
async def test_the_adapter_applies_a_nodes_result_as_langgraph_would():
    view = LangGraphToAgnoAdapter(AgnoStateManager(Unreduced))
    for text in ("a", "b"):
        await view.update_state({"messages": [text]})

    assert [message.content for message in (await view.get_state())["messages"]] == ["a", "b"]


def test_messages_that_are_declared_as_dicts_stay_dicts():
    @dataclass
    class Chat(AgnoState):
        messages: list[dict] = field(default_factory=list)

    state = Chat([{"role": "user", "content": "a", "id": "1"}, {"role": "user", "content": "b", "id": "2"}])
    update = {"messages": [RemoveMessage(id="1"), AIMessage("c", id="3")]}

    assert convert_langgraph_updates_to_agno(update, state)["messages"] == [
        {"role": "user", "content": "b", "id": "2"},
        {"role": "assistant", "content": "c", "id": "3"},
    ]


def test_a_state_can_be_read_as_a_dict():
    state = Desk(ticker="X")

    assert (state["ticker"], state.get("count"), state.get("to_dict", 7), "log" in state) == ("X", 0, 7, True)
    with pytest.raises(KeyError):
        state["tikcer"]
