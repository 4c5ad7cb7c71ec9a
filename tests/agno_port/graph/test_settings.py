"""What can be set on a compiled graph takes effect as on LangGraph, or is refused by name."""

from dataclasses import dataclass

import pytest

from agno_port import port
from agno_port.errors import UnsupportedFeatureError
from tests.agno_port.arms import ARMS, SYNC, Arm, check, gives, logs, raises, returns

LANGGRAPH, PORTED = Arm("langgraph", False), Arm("ported", False)
each_of_ours = pytest.mark.parametrize("arm", SYNC[1:], ids=lambda arm: arm.engine)


def flaky(tries, result=None):
    def body(state):
        tries.append(1)
        if len(tries) == 1:
            raise ConnectionError
        return result

    return body


def quick_retries(arm):
    return [arm.RetryPolicy(initial_interval=0, jitter=False)]


def setting(arm, graph, name, value):
    setattr(graph := arm.compile(graph), name, value)
    return graph


def copying(arm, graph, name, value):
    return arm.compile(graph).copy({name: value})


def before_porting(arm, graph, name, value):
    setattr(graph := graph.compile(), name, value)
    return port(graph) if arm.engine == "ported" else graph


every_way = pytest.mark.parametrize("change", [setting, copying, before_porting])


@every_way
def test_a_retry_policy_covers_nodes_the_entry_router_and_tasks(change):
    def case(arm):
        node, router, task = [], [], []
        called = arm.task(flaky(task), name="called")

        async def acalls(state):
            node.append(await called(1))

        calls = acalls if arm.is_async else lambda state: node.append(called(1).result())
        builder = arm.graph("a b", a=flaky(node), b=calls).set_conditional_entry_point(flaky(router, "a"))
        arm.log(change(arm, builder, "retry_policy", quick_retries(arm)))
        return len(node), len(router), len(task)

    check(case, (3, 2, 2))


@raises(ConnectionError)
def test_a_copy_leaves_the_original_as_it_was(arm):
    graph = arm.compile(arm.graph("> a", a=flaky([])))
    graph.copy({"retry_policy": quick_retries(arm)})
    arm.log(graph)


@every_way
def test_a_cache_policy(change):
    def case(arm):
        ran = []
        graph = change(arm, arm.graph("> a", a=ran.append), "cache_policy", arm.CachePolicy())
        graph.cache = arm.InMemoryCache()
        return [arm.log(graph) for _ in range(2)], len(ran)

    check(case, ([[], []], 1))


@every_way
def test_the_keys_that_are_shown(change):
    def case(arm):
        builder = arm.graph("> a", a=returns({"log": ["secret"], "x": 1}))
        thread = arm.thread(builder)
        saver, thread.graph = thread.graph.checkpointer, change(arm, builder, "stream_channels", ["x"])
        thread.graph.checkpointer = saver
        single = arm.invoke(change(arm, builder, "output_channels", "x"), {})
        return thread.stream({}), thread.state().values, single

    check(case, ([{"a": {"x": 1}}], {"x": 1}, 1))


@every_way
def test_a_context_schema(change):
    @dataclass
    class Context:
        user: str

    def case(arm):
        builder = arm.graph("> a", a=lambda state, runtime: {"log": [runtime.context.user]})
        return arm.invoke(change(arm, builder, "context_schema", Context), {}, context={"user": "ada"})["log"]

    check(case, ["ada"])


@gives((["other", "b"], 2), [arm for arm in ARMS if arm.engine != "native"])
def test_a_node_changed_in_place(arm):
    tries = []
    graph = arm.compile(arm.graph("> a b", b=flaky(tries, {"log": ["b"]})))
    bound = graph.with_config(tags=["copy"])
    graph.nodes["a"].bound = arm.graph("> a", a=logs("other")).compile().nodes["a"].bound
    graph.nodes["b"].retry_policy = quick_retries(arm)
    return arm.log(bound), len(tries)


def test_a_node_added_in_place_is_refused():
    graph = PORTED.compile(PORTED.graph("> a"))
    graph.nodes["b"] = graph.nodes["a"]
    with pytest.raises(UnsupportedFeatureError, match="`nodes`"):
        graph.invoke({})


@pytest.mark.filterwarnings("ignore:`checkpoint_during`")
@raises(ValueError)
def test_both_spellings_of_durability(arm):
    arm.invoke(arm.graph("> a"), {}, durability="exit", checkpoint_during=True)


@each_of_ours
def test_each_of_langgraphs_attributes_is_either_ours_too_or_refused(arm):
    """So that a release with a new one fails here."""
    theirs, graph = LANGGRAPH.graph("> a").compile(), arm.compile(arm.graph("> a"))
    fixed = {"builder", "channels", "input_channels", "node_error_handler_map", "nodes"}
    fixed |= {"schema_to_mapper", "trigger_to_nodes"}
    for name in fixed:
        with pytest.raises(UnsupportedFeatureError, match=f"`{name}`"):
            graph.copy({name: getattr(theirs, name)})
    settings = [name for name in vars(theirs).keys() - fixed if not name.startswith("_")]
    assert {name: getattr(graph, name) for name in settings} == {
        name: getattr(theirs, name) for name in settings
    }
