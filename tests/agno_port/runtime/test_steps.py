import asyncio
import threading
from contextvars import ContextVar
from typing import Annotated

from typing_extensions import TypedDict

from tests.agno_port.arms import ARMS, ASYNC, OURS, SYNC, check, gives, logs, outcome, raises, returns

PATIENCE = 10  # seconds; reached only when a test is about to fail
variable = ContextVar("variable", default="unset")


@gives(["B", "a10", "a2", "sent 2", "sent 1"])
def test_writes_apply_by_node_name_then_in_send_order(arm):
    graph = arm.graph("> a2, > B, > a10", A=lambda n: {"log": [f"sent {n}"]})
    return arm.log(graph.add_conditional_edges(arm.START, returns([arm.Send("A", 2), arm.Send("A", 1)])))


@gives([["a", "b"], []])
def test_a_late_sibling_keeps_its_place_and_sees_no_sibling_write(arm):
    b_ran, seen = threading.Event(), []

    def a(state):
        assert b_ran.wait(PATIENCE)
        seen.extend(state["log"])
        return {"log": ["a"]}

    graph = arm.graph("> a, > b", a=a).add_conditional_edges("b", lambda state: b_ran.set() or [])
    return [arm.log(graph), seen]


@gives([["a", "b", "c"], ["a", "b", "b2", "c", "c"]])
def test_several_edges_run_a_node_once_per_step(arm):
    return [arm.log(arm.graph("> a c, > b c")), arm.log(arm.graph("> a c, > b b2 c"))]


def on_callers_thread(arm):
    caller = threading.current_thread()

    def where(state):
        return {"log": [threading.current_thread() is caller]}

    return arm.log(arm.graph("> a b, a c", a=where, b=where, c=where))


def test_only_a_lone_task_runs_on_the_callers_thread():
    check(on_callers_thread, [True, False, False], SYNC)


def test_sync_nodes_stay_off_the_event_loop():
    check(on_callers_thread, [False, False, False], ASYNC)


@gives([["caller's"] * 3, "caller's"])
def test_context_variables_reach_nodes_and_do_not_leak(arm):
    def node(state):
        return {"log": [variable.set("node's").old_value]}

    async def async_node(state):
        await asyncio.sleep(0)
        return node(state)

    token = variable.set("caller's")
    try:
        graph = arm.graph("> a b, a c", a=async_node if arm.is_async else node, b=node, c=node)
        return [arm.log(graph), variable.get()]
    finally:
        variable.reset(token)


@gives("[{'a': {'log': ['a']}}, Raised(TypeError)]", SYNC)
def test_a_sync_run_fails_on_reaching_an_async_node(arm):
    async def b(state):
        return {}

    return repr(arm.stream(arm.graph("> a b", b=b), {}))


@gives([{"x": 1, "items": ["changed"], "seen": 1}, ["changed"]])
def test_values_are_shared_but_the_state_dict_is_not(arm):
    def a(state):
        state["x"] = 2
        state["items"].append("changed")

    schema, items = TypedDict("S", {"x": int, "items": list, "seen": int}), []
    graph = arm.graph("> a b", schema, a=a, b=lambda state: {"seen": len(state["items"])})
    return [arm.invoke(graph, {"x": 1, "items": items}), items]


def extend(left, right):
    left.extend(right)
    return left


class InPlace(TypedDict):
    log: Annotated[list, extend]


def test_unlike_langgraph_a_mutating_reducer_applies_a_routed_write_once():
    def lone(arm):
        return arm.log(arm.graph("> a", InPlace).add_conditional_edges("a", returns(arm.END)))

    def with_sibling(arm):
        return arm.log(arm.graph("> a, > b", InPlace).add_conditional_edges("a", returns(arm.END)))

    check(lone, ["a", "a"], ARMS[:2])
    check(lone, ["a"], OURS)
    check(with_sibling, ["a", "b"], OURS)


@gives([["a"], ["a"]])
def test_runs_of_one_graph_share_nothing(arm):
    graph = arm.compile(arm.graph("> a", InPlace))
    return [arm.log(graph), arm.log(graph)]


@gives(["a", "b", "c"])
def test_max_concurrency_keeps_siblings_apart(arm):
    running = threading.Lock()

    def alone(name):
        def node(state):
            assert running.acquire(blocking=False)
            running.release()
            return logs(name)(state)

        return node

    graph = arm.graph("> a, > b, > c", **{name: alone(name) for name in "abc"})
    return arm.log(graph, {"max_concurrency": 1})


@raises("NodeCancelledError", ASYNC)
def test_a_node_that_cancels_itself_is_an_error(arm):
    async def a(state):
        raise asyncio.CancelledError

    return arm.log(arm.graph("> a", a=a))


@gives([True, True])
def test_a_nodes_exception_arrives_unwrapped_with_a_note(arm):
    error = KeyError("mine")

    def broken(state):
        raise error

    raised = outcome(arm.log, arm.graph("> broken", broken=broken)).error
    return [raised is error, "'broken'" in raised.__notes__[0]]


@gives(["KeyError", ["a finished"]], SYNC)
def test_a_running_sync_sibling_finishes_after_a_failure(arm):
    started, failing, seen = threading.Event(), threading.Event(), []

    def a(state):
        started.set()
        assert failing.wait(PATIENCE)
        seen.append("a finished")

    def b(state):
        assert started.wait(PATIENCE)
        failing.set()
        raise KeyError

    return [outcome(arm.log, arm.graph("> a, > b", a=a, b=b)).name, seen]


@gives(["KeyError", ["a cancelled"]], ASYNC)
def test_the_first_failure_in_time_wins_and_cancels_async_siblings(arm):
    started, seen = asyncio.Event(), []

    async def a(state):
        started.set()
        try:
            await asyncio.sleep(PATIENCE)
        except asyncio.CancelledError:
            seen.append("a cancelled")
            raise ValueError from None

    async def b(state):
        await started.wait()
        raise KeyError

    return [outcome(arm.log, arm.graph("> a, > b", a=a, b=b)).name, seen]


@raises(KeyError, ASYNC)
def test_a_failure_outranks_a_siblings_interrupt(arm):
    asked = asyncio.Event()

    async def a(state):
        asked.set()
        arm.interrupt("?")

    async def b(state):
        await asked.wait()
        raise KeyError

    return arm.log(arm.graph("> a, > b", a=a, b=b))


@gives(["cancelled"], ASYNC)
def test_cancelling_a_run_cancels_its_node(arm):
    started, seen = asyncio.Event(), []

    async def a(state):
        started.set()
        try:
            await asyncio.sleep(PATIENCE)
        except asyncio.CancelledError:
            seen.append("cancelled")
            raise

    async def cancel():
        run = asyncio.create_task(arm.compile(arm.graph("> a", a=a)).ainvoke({}))
        await started.wait()
        run.cancel()
        await asyncio.wait([run])
        assert run.cancelled()

    asyncio.run(cancel())
    return seen
