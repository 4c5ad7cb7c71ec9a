import asyncio

import pytest
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.errors import NodeError

from tests.agno_port.arms import ASYNC, THREAD, Raised, check, fails, gives, logs, outcome, raises


class Flaky(Exception):
    pass


def quick(arm, **options):
    return arm.RetryPolicy(initial_interval=0, jitter=False, **options)


def one_node(arm, node, edges="> a", **policies):
    return arm.graph(edges, arm.graph("").add_node("a", node, **policies))


def attempts(arm, error, policy):
    ran = []
    outcome(arm.log, one_node(arm, lambda state: fails(error())(ran.append(1)), retry_policy=policy))
    return len(ran)


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (ConnectionError, 3),
        (AttributeError, 3),
        (AssertionError, 3),
        (Flaky, 3),
        (ValueError, 1),
        (KeyError, 1),
        (TimeoutError, 1),
    ],
)
def test_what_is_retried_by_default(error, expected):
    check(lambda arm: attempts(arm, error, quick(arm)), expected)


@gives((0.5, 2.0, 128.0, 3, True))
def test_the_default_policy(arm):
    return tuple(arm.RetryPolicy()[:5])


@gives(2)
def test_the_first_matching_policy_rules(arm):
    policies = [
        quick(arm, retry_on=KeyError),
        quick(arm, retry_on=Flaky, max_attempts=2),
        quick(arm, max_attempts=5),
    ]
    return attempts(arm, Flaky, policies)


@gives([("custom", 1), ("custom", 2), ("updates", {"a": {"log": [2]}})])
def test_a_retry_covers_the_router_and_discards_writes_but_not_events(arm):
    def node(state, runtime):
        runtime.stream_writer(runtime.execution_info.node_attempt)
        return {"log": [runtime.execution_info.node_attempt]}

    builder = one_node(arm, node, retry_policy=quick(arm))
    builder.add_conditional_edges("a", lambda state: [] if state["log"] == [2] else fails(Flaky())(state))
    return arm.stream(builder, {"log": []}, stream_mode=["updates", "custom"])


@gives([{"__error_handler__a": {"log": [("a", "Flaky", 2, 1)]}}, {"rescue": {"log": ["rescue"]}}])
def test_an_error_handler_runs_after_the_retries_in_the_same_step(arm):
    ran = []

    def handler(state, error: NodeError, config):
        facts = (error.node, type(error.error).__name__, len(ran), config["metadata"]["langgraph_step"])
        return arm.Command(update={"log": [facts]}, goto="rescue")

    policies = {"retry_policy": quick(arm, max_attempts=2), "error_handler": handler}
    builder = one_node(arm, lambda state: fails(Flaky())(ran.append(1)), "> a never, rescue", **policies)
    return arm.stream(builder, {"log": []})


@gives([{"__default_error_handler__": {"log": ["handled"]}}])
def test_the_default_error_handler(arm):
    builder = arm.graph("> a b", a=fails(ValueError())).set_node_defaults(error_handler=logs("handled"))
    return arm.stream(builder, {"log": []})


@raises(ValueError)
def test_a_sync_node_cannot_have_a_timeout(arm):
    return arm.compile(one_node(arm, logs("a"), timeout=1))


@pytest.mark.parametrize("kind", ["run", "idle"])
def test_a_timeout_cancels_an_async_node_and_is_retried(kind):
    def case(arm):
        ran = []

        async def hangs(state):
            ran.append(1)
            await asyncio.Event().wait()

        timeout = arm.TimeoutPolicy(**{f"{kind}_timeout": 0.2})
        failure = outcome(
            arm.log, one_node(arm, hangs, timeout=timeout, retry_policy=quick(arm, max_attempts=2))
        )
        return failure, failure.error.kind, len(ran)

    check(case, (Raised("NodeTimeoutError"), kind, 2), ASYNC)


@raises("NodeTimeoutError", ASYNC)
def test_a_send_can_carry_its_own_timeout(arm):
    async def hangs(state):
        await asyncio.Event().wait()

    return arm.log(arm.graph("> a, b", a=lambda state: arm.Send("b", {}, timeout=0.01), b=hangs))


def cached_twice(arm, cache):
    ran = []

    def node(state, writer):
        writer("working")
        ran.append(1)
        return {"log": ["a"]}

    builder = one_node(arm, node, "> a, first, later", cache_policy=arm.CachePolicy())
    builder.add_conditional_edges("a", lambda state: "first" if len(ran) == 1 else "later")
    graph = arm.compile(builder, cache=cache)
    arm.log(graph)
    return graph, ran, arm.stream(graph, {"log": []}, stream_mode=("updates", "custom"))


@gives(["working", {"a": {"log": ["a"]}}, {"later": {"log": ["later"]}}])
def test_a_cache_policy_is_inert_without_a_cache(arm):
    return cached_twice(arm, None)[2]


@gives(([{"a": {"log": ["a"]}, "__metadata__": {"cached": True}}, {"first": {"log": ["first"]}}], 1, 2))
def test_a_hit_replays_writes_and_route_until_the_cache_is_cleared(arm):
    graph, ran, events = cached_twice(arm, arm.InMemoryCache())
    before = len(ran)
    graph.clear_cache()
    arm.log(graph)
    return events, before, len(ran)


@gives([{"log": ["a"], "x": 1}, {"log": ["a"], "x": 1}, 1])
def test_a_cached_result_is_not_changed_through_the_run_that_made_it(arm):
    made = []

    def node(state):
        made.append({"log": ["a"], "x": 1})
        return made[-1]

    graph = arm.compile(one_node(arm, node, "> a", cache_policy=arm.CachePolicy()), cache=arm.InMemoryCache())
    first = arm.invoke(graph, {"log": []})
    made[0]["log"].append("later")
    return [first, arm.invoke(graph, {"log": []}), len(made)]


@gives((Raised("GraphDrained"), ("b",), {"log": ["b"]}))
def test_a_drained_run_stops_between_steps_and_can_be_continued(arm):
    control = arm.RunControl()
    thread = arm.thread(arm.graph("> a b", a=lambda state: control.request_drain()))
    return (
        outcome(thread.invoke, {"log": []}, THREAD, control=control),
        thread.state().next,
        thread.invoke(None),
    )


@raises(TimeoutError, ASYNC)
def test_a_step_timeout_cancels_the_step(arm):
    async def hangs(state):
        await asyncio.Event().wait()

    graph = arm.compile(arm.graph("> a", a=hangs))
    graph.step_timeout = 0.01
    return arm.log(graph)


@gives(["handled", "b"])
def test_an_error_handler_beside_a_sibling_runs_once(arm):
    return arm.log(one_node(arm, fails(ValueError()), "> a, > b", error_handler=logs("handled")))


@gives([({"log": "hidden"}, {"log": "hidden"})])
def test_a_trace_policy_hides_values_from_tracers(arm):
    def hide(value):
        return {"log": "hidden"}

    tracer = RunCollectorCallbackHandler()
    builder = one_node(
        arm, logs("secret"), trace_policy=arm.TracePolicy(process_inputs=hide, process_outputs=hide)
    )
    assert arm.log(builder, {"callbacks": [tracer]}) == ["secret"]
    return [(run.inputs, run.outputs) for run in tracer.traced_runs[0].child_runs]
