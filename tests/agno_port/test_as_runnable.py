import asyncio
from typing import Literal

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.runnables import RunnableLambda

from tests.agno_port.arms import ARMS, ASYNC, SYNC, gives


@gives([{"log": [1, "a"]}, {"log": [2, "a"]}])
def test_batch(arm):
    graph, inputs = arm.compile(arm.graph("> a")), [{"log": [1]}, {"log": [2]}]
    return asyncio.run(graph.abatch(inputs)) if arm.is_async else graph.batch(inputs)


@gives(["in", "a"])
def test_inside_a_chain(arm):
    chain = (
        RunnableLambda(lambda text: {"log": [text]})
        | arm.compile(arm.graph("> a"))
        | (lambda state: state["log"])
    )
    return arm.invoke(chain, "in")


@gives(["a"], SYNC)
def test_at_the_head_of_a_chain_with_runnable_helpers(arm):
    return (arm.compile(arm.graph("> a")).with_retry() | (lambda state: state["log"])).invoke({"log": []})


def test_astream_events_shows_what_it_does_on_langgraph():
    async def events(arm):
        async def inner(state):
            return {"log": [(await GenericFakeChatModel(messages=iter(["one two"])).ainvoke("hi")).content]}

        builder = arm.graph("> a, child", child=arm.compile(arm.graph("> inner", inner=inner)))
        graph = arm.compile(builder.add_conditional_edges("a", lambda state: "child"))
        return [
            (e["event"], e["name"], len(e["parent_ids"]), getattr(c := e["data"].get("chunk"), "content", c))
            async for e in graph.astream_events({"log": []})
        ]

    oracle, *ours = (asyncio.run(events(arm)) for arm in ASYNC)
    assert ("on_chat_model_stream", "GenericFakeChatModel", 4, "two") in oracle
    assert ours == [oracle, oracle]


def loop(arm):
    builder = arm.graph("> a, b a, c").set_finish_point("c")
    return arm.compile(
        builder.add_conditional_edges("a", lambda state: "done", {"again": "b", "done": "c"}),
        interrupt_before=["c"],
    )


def join(arm):
    return arm.compile(arm.graph("> a, > b, c, lost").add_edge(["a", "b"], "c"))


def command(arm):
    def choose(state):
        return arm.Command(goto="b")

    choose.__annotations__["return"] = arm.Command[Literal["b", "__end__"]]
    return arm.compile(arm.graph("> a, b", a=choose))


def nested(arm):
    return arm.compile(arm.graph("> a child b", child=arm.compile(arm.graph("> x y"))))


def nested_single(arm):
    return arm.compile(arm.graph("> a child", child=arm.compile(arm.graph("> x"))))


@pytest.mark.parametrize("xray", [False, True])
@pytest.mark.parametrize("build", [loop, join, command, nested, nested_single])
def test_the_drawing_is_langgraphs(build, xray):
    oracle, *ours = (build(arm).get_graph(xray=xray).draw_mermaid() for arm in ARMS[::2])
    assert "__start__ --> a" in oracle
    assert ours == [oracle, oracle]


@pytest.mark.filterwarnings("ignore:.*beta")
@gives({"log": ["a"], "x": 1}, SYNC)
def test_as_a_tool(arm):
    return arm.compile(arm.graph("> a")).as_tool(name="a", description="Logs.").invoke({"x": 1, "log": []})
