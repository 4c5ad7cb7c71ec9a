"""Names for annotations, and LangGraph's older ways of doing things."""

import asyncio
from typing import get_args

import pytest
from langchain_core.messages import AIMessage
from langgraph import constants
from langgraph import types as their_types
from langgraph.graph import message as their_messages
from langgraph.prebuilt import interrupt as their_questions
from langgraph.store.memory import InMemoryStore as TheirStore

import agno_port
from agno_port import types
from agno_port.cache import BaseCache
from agno_port.checkpoint import AsyncSqliteSaver, BaseCheckpointSaver
from agno_port.errors import UnsupportedFeatureError
from agno_port.store import BaseStore, InMemoryStore
from tests.agno_port.arms import SYNC, THREAD, Arm, State, check, gives, raises
from tests.agno_port.chat import contents

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def push_message(arm):
    return (agno_port if arm.engine == "native" else their_messages).push_message


def test_objects_of_either_library_are_instances_of_the_base_classes():
    bases = (types.CompiledStateGraph, BaseCheckpointSaver, BaseCache, BaseStore)

    def case(arm):
        store = InMemoryStore() if arm.engine == "native" else TheirStore()
        things = (arm.compile(arm.graph("> a")), arm.InMemorySaver(), arm.InMemoryCache(), store)
        return [[base for base in bases if isinstance(thing, base)] for thing in things]

    check(case, [[base] for base in bases], SYNC)
    assert not isinstance(TheirStore(), InMemoryStore)
    assert get_args(types.CompiledStateGraph[State, None] | BaseCheckpointSaver[str])[1].__args__ == (str,)


def test_the_literals_tags_and_questions_are_langgraphs():
    for name in ("All", "Durability", "StreamMode"):
        assert getattr(types, name) == getattr(their_types, name)
    for name in ("ActionRequest", "HumanInterrupt", "HumanInterruptConfig", "HumanResponse"):
        assert getattr(types, name).__required_keys__ == getattr(their_questions, name).__required_keys__
    assert (types.TAG_HIDDEN, types.TAG_NOSTREAM) == (constants.TAG_HIDDEN, constants.TAG_NOSTREAM)


def test_a_saver_of_the_apps_own_is_refused_where_it_is_defined():
    with pytest.raises(UnsupportedFeatureError, match="derive Mine from LangGraph's"):
        type("Mine", (BaseCheckpointSaver,), {})


def test_an_async_saver_opens_as_langgraphs_does(tmp_path):
    async def run():
        async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
            await saver.setup()
            return await Arm("native", True).graph("> a").compile(saver).ainvoke({"log": []}, THREAD)

    assert [asyncio.run(run())["log"] for _ in range(2)] == [["a"], ["a", "a"]]
    with pytest.raises(TypeError, match="path"):
        AsyncSqliteSaver(object())


@gives(["hi", "1 so far"])
def test_a_message_graphs_state_is_a_list(arm):
    graph = arm.graph("> a", arm.MessageGraph(), a=lambda messages: ("ai", f"{len(messages)} so far"))
    return contents(arm.invoke(graph, "hi"))


@gives(({"log": [], "x": 0, "__interrupt__": ["too small"]}, ("a",), {"log": ["a"], "x": 1}))
def test_a_node_interrupt_pauses_until_the_state_suits(arm):
    def node(state):
        if not state["x"]:
            raise arm.NodeInterrupt("too small")
        return {"log": ["a"]}

    thread = arm.thread(arm.graph("> a", a=node))
    paused, waiting = thread.invoke({"log": [], "x": 0}), thread.state().next
    thread.update({"x": 1})
    return paused, waiting, thread.invoke(None)


@gives(([("kept", "a"), ("shown", "a")], ["hi", "kept"]))
def test_a_pushed_message_is_streamed_and_written(arm):
    def node(state):
        push_message(arm)(AIMessage("kept", id="1"))
        push_message(arm)({"role": "ai", "content": "shown", "id": "2"}, state_key=None)

    graph = arm.graph("> a", arm.MessagesState, a=node)
    events = arm.stream(graph, {"messages": ["hi"]}, stream_mode=["messages", "values"])
    pushed = [(event[0].content, event[1]["langgraph_node"]) for mode, event in events if mode == "messages"]
    return pushed, contents(events[-1][1]["messages"])


@raises(ValueError)
def test_a_pushed_message_needs_an_id(arm):
    arm.log(arm.graph("> a", a=lambda state: push_message(arm)("hi")))
