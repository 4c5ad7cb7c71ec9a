import asyncio
import threading
from typing import Annotated

import pytest
from typing_extensions import TypedDict

from tests.agno_port.arms import ASYNC, SYNC, Raised, check, fails, gives, returns

UPDATE, FIRST, LAST = {"a": {"log": ["a"]}}, {"log": [], "x": 1}, {"log": ["a"], "x": 1}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [UPDATE]),
        ({"stream_mode": "values"}, [FIRST, LAST]),
        ({"stream_mode": ["updates"]}, [("updates", UPDATE)]),
        ({"stream_mode": ["updates", "values"]}, [("values", FIRST), ("updates", UPDATE), ("values", LAST)]),
        ({"stream_mode": ("updates", "values")}, [FIRST, UPDATE, LAST]),
        ({"stream_mode": "unknown"}, []),
        ({"stream_mode": "values", "output_keys": "log"}, [["a"]]),
        ({"output_keys": ["x"]}, [{"a": None}]),
    ],
)
def test_the_shape_of_events(options, expected):
    check(lambda arm: arm.stream(arm.graph("> a"), {"x": 1}, **options), expected)


@gives([[FIRST, LAST], [UPDATE]])
def test_the_default_is_values_given_a_nodes_config(arm):
    child = arm.compile(arm.graph("> a"))

    def node(state, config):
        return {"log": [list(child.stream({"x": 1}, config)), list(child.stream({"x": 1}))]}

    return arm.log(arm.graph("> node", node=node))


def recording(arm, ran):
    return arm.compile(arm.graph("> a b", a=lambda state: ran.append("a"), b=lambda state: ran.append("b")))


@gives([[], ["a"]], SYNC)
def test_a_stream_runs_only_as_far_as_it_is_read(arm):
    ran = []
    events = recording(arm, ran).stream({})
    before = list(ran)
    next(events)
    events.close()
    return [before, ran]


@gives(["a"], ASYNC)
def test_closing_an_async_stream_stops_the_run(arm):
    ran = []

    async def read_one():
        events = recording(arm, ran).astream({})
        await anext(events)
        await events.aclose()

    asyncio.run(read_one())
    return ran


@gives(["b", "a"])
def test_updates_arrive_as_siblings_finish(arm):
    b_was_read, order = threading.Event(), []
    graph = arm.compile(arm.graph("> a, > b", a=lambda state: {"x": b_was_read.wait(10)}))

    def read(event):
        order.extend(event)
        b_was_read.set()

    async def read_all():
        async for event in graph.astream({}):
            read(event)

    if arm.is_async:
        asyncio.run(read_all())
    else:
        for event in graph.stream({}):
            read(event)
    return order


@gives([{"a": None}, {"b": [{"log": [1]}, {"x": 1}, {"log": [2]}]}, True])
def test_an_update_shows_the_writes_as_they_were_made(arm):
    twice = returns([arm.Command(update={"log": [1], "x": 1}), {"log": [2]}])
    overwrite = {"log": arm.Overwrite([])}
    *events, last = arm.stream(arm.graph("> a b c", a=returns({}), b=twice, c=returns(overwrite)), {})
    return [*events, last == {"c": overwrite}]


@gives([FIRST, FIRST])
def test_values_fire_after_each_step_that_wrote_even_without_a_change(arm):
    graph = arm.graph("> a b", a=returns(None), b=returns({"x": 1}))
    return arm.stream(graph, {"x": 1}, stream_mode="values")


@gives([{"news": [1]}])
def test_publishing_nothing_to_a_topic_fires_no_values(arm):
    class News(TypedDict):
        news: Annotated[list, arm.Topic(int, accumulate=True)]

    return arm.stream(arm.graph("> a", News, a=returns({"news": []})), {"news": 1}, stream_mode="values")


@gives([UPDATE, Raised(KeyError)])
def test_a_nodes_update_is_streamed_even_if_its_router_fails(arm):
    return arm.stream(arm.graph("> a").add_conditional_edges("a", fails(KeyError())), {})


@gives([True, Raised(KeyError)])
def test_a_siblings_update_is_streamed_even_if_its_router_fails(arm):
    *updates, end = arm.stream(arm.graph("> a, > b").add_conditional_edges("a", fails(KeyError())), {})
    return [UPDATE in updates, end]


@gives([])
def test_a_hidden_run_streams_no_updates(arm):
    return arm.stream(arm.graph("> a"), {}, {"tags": ["langsmith:hidden"]})
