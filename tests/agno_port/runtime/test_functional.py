"""`@entrypoint` and `@task`. The fuzzer has their interrupts, retries, streams and histories."""

import asyncio
import threading
import time
from dataclasses import dataclass

import langgraph.func
import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver as TheirSaver
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt

from agno_port import CompiledGraph, entrypoint, port, takeover, task, to_agno
from agno_port.checkpoint import InMemorySaver, SqliteSaver
from agno_port.checkpoint.log.thread_copy import ThreadCopy
from harness.threads.document import describe
from tests.agno_port.arms import ASYNC, OURS, SYNC, THREAD, Raised, Thread, gives, outcome, raises


def graph_of(arm, function, **options):
    graph = arm.entrypoint(**options)(function)
    return port(graph) if arm.engine == "ported" else graph


def thread_of(arm, function, **options):
    return Thread(arm, graph_of(arm, function, checkpointer=arm.InMemorySaver(), **options))


@gives(([None, 2, 5], 5))
def test_previous_is_what_the_last_run_saved(arm):
    def add(number, *, previous=None):
        return arm.entrypoint.final(value=previous, save=(previous or 0) + number)

    thread = thread_of(arm, add)
    return [thread.invoke(number) for number in (2, 3, 4)], thread.state().values


@gives([0, [], "", {"__end__": 1}])
def test_any_input_and_result_pass_as_they_are(arm):
    thread = thread_of(arm, lambda input: input)
    return [thread.invoke(input) for input in (0, [], "", {"__end__": 1})]


@gives([("custom", "Ann"), ("updates", {"greet": ("1", 7)})])
def test_an_entrypoint_is_given_what_it_asks_for(arm):
    @dataclass
    class Context:
        user: str

    def greet(_, config, store, writer, runtime):
        writer(runtime.context.user)
        return config["configurable"]["thread_id"], store.get(("a",), "b").value["n"]

    (store := InMemoryStore()).put(("a",), "b", {"n": 7})
    thread = thread_of(arm, greet, store=store, context_schema=Context)
    return thread.stream(1, stream_mode=["custom", "updates"], context={"user": "Ann"})


@gives(([4, 4, 4], [2, 2]))
def test_a_cached_task_runs_again_once_its_cache_is_cleared(arm):
    ran, cache = [], arm.InMemoryCache()

    @arm.task(cache_policy=arm.CachePolicy())
    def double(number):
        ran.append(number)
        return 2 * number

    graph = graph_of(arm, lambda number: double(number).result(), cache=cache)
    results = [arm.invoke(graph, 2), arm.invoke(graph, 2)]
    double.clear_cache(cache)
    return [*results, arm.invoke(graph, 2)], ran


@gives(([4, 4], [2]))
def test_an_entrypoint_may_be_cached(arm):
    ran = []

    def double(number):
        ran.append(number)
        return 2 * number

    graph = graph_of(arm, double, cache=arm.InMemoryCache(), cache_policy=arm.CachePolicy())
    return [arm.invoke(graph, 2), arm.invoke(graph, 2)], ran


@gives(2)
def test_max_concurrency_bounds_the_tasks(arm):
    running, most, pair = set(), [], threading.Barrier(2)

    @arm.task
    def work(number):
        running.add(number)
        pair.wait(10)
        time.sleep(0.002)
        most.append(len(running))
        running.remove(number)

    graph = graph_of(arm, lambda count: [one.result() for one in list(map(work, range(count)))])
    arm.invoke(graph, 8, {"max_concurrency": 3})  # the entrypoint takes one
    return max(most)


@gives([1, 2, 3], OURS)
def test_tasks_that_wait_for_tasks_do_not_use_up_the_workers(arm):
    inner = arm.task(lambda number: number + 1)
    outer = arm.task(lambda number: inner(number).result())
    graph = graph_of(arm, lambda count: [one.result() for one in list(map(outer, range(count)))])
    return arm.invoke(graph, 3, {"max_concurrency": 1})


@gives(3, SYNC)
def test_an_entrypoint_leaves_the_callers_thread_alone(arm):
    graph = graph_of(arm, lambda number: asyncio.run(asyncio.sleep(0, number)))

    async def notebook():
        return graph.invoke(3)

    return asyncio.run(notebook())


@gives((Raised(KeyError), ["cancelled"]), ASYNC)
def test_a_failure_cancels_the_async_tasks(arm):
    seen = []

    @arm.task
    async def order(started):
        started.set()
        try:
            await asyncio.sleep(10)
        except asyncio.CancelledError:
            seen.append("cancelled")
            raise

    async def main(_):
        order(started := asyncio.Event())
        await started.wait()
        raise KeyError

    return outcome(arm.invoke, graph_of(arm, main), 1), seen


@gives([("reply", "Hello"), ("reply", " "), ("reply", "you"), ("main", "Bye")])
def test_messages_are_streamed_once_under_their_task(arm):
    model = GenericFakeChatModel(messages=iter(["Hello you"]))
    reply = arm.task(name="reply")(lambda messages: [*messages, model.invoke(messages)])

    def main(input):
        return [*reply(input["messages"]).result(), AIMessage("Bye")]

    input = {"messages": [HumanMessage("Hi", id="1")]}
    events = arm.stream(graph_of(arm, main), input, stream_mode="messages")
    return [(metadata["langgraph_node"], message.content) for message, metadata in events]


@gives([("LangGraph", 2), ("main", 2), ("add", {"a": 2, "b": 1, "c": 3})])
def test_a_trace_shows_a_tasks_arguments_by_name(arm):
    class Listener(BaseCallbackHandler):
        def on_chain_start(self, serialized, inputs, **details):
            heard.append((details["name"], inputs))

    @arm.task
    def add(a, b=1, **more):
        return a + b + more["c"]

    def main(number):
        return add(number, c=3).result()

    heard = []
    arm.invoke(graph_of(arm, main), 2, {"callbacks": [Listener()]})
    return heard


@gives((["?"], {"log": ["yes"]}))
def test_an_entrypoint_may_be_a_node(arm):
    inner = arm.entrypoint()(lambda state: {"log": [arm.interrupt("?")]})
    thread = arm.thread(arm.graph("> a", a=inner))
    return thread.invoke({"log": []})["__interrupt__"], thread.resume("yes")


@raises(RuntimeError, SYNC)
def test_a_sync_run_cannot_call_an_async_task(arm):
    return arm.invoke(graph_of(arm, lambda _: arm.task(asyncio.sleep)(0)), 1)


@gives([Raised(NotImplementedError), Raised(ValueError), Raised(ValueError)], SYNC)
def test_a_function_that_cannot_serve_is_refused_at_once(arm):
    return [
        outcome(arm.entrypoint(), lambda input: (yield input)),
        outcome(arm.entrypoint(), lambda: 1),
        outcome(arm.task(timeout=1), lambda: 1),
    ]


def approval(saver, placed):
    @langgraph.func.task
    def place(order):
        placed.append(order)
        return f"placed {order}"

    @langgraph.func.entrypoint(saver)
    def main(order, previous):
        return [*(previous or ()), place(order).result(), interrupt("Ship?")]

    return main


@pytest.mark.parametrize("starts_ported", [True, False])
def test_a_thread_moves_between_the_engines_without_repeating_a_task(starts_ported):
    original = approval(TheirSaver(), placed := [])
    one, other = [original, port(original)][:: -1 if starts_ported else 1]
    for order in "ab":
        one.invoke(order, THREAD)
        result = other.invoke(Command(resume="yes"), THREAD)
    assert (result, placed) == (["placed a", "yes", "placed b", "yes"], ["a", "b"])


def test_takeover_runs_an_entrypoint_on_our_savers_until_it_ends(tmp_path):
    placed = []
    with takeover():
        for input in ("a", Command(resume="yes")):
            with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
                result = approval(saver, placed).invoke(input, THREAD)
    assert (result, placed) == (["placed a", "yes"], ["a"])
    assert not isinstance(approval(None, placed), CompiledGraph)


@gives((["Ship b?"], []), OURS)
def test_new_input_does_not_get_an_answer_that_was_meant_for_the_old(arm):
    shipped = []

    @arm.task
    def ship(order):
        arm.interrupt(f"Ship {order}?")
        if order == "b":
            shipped.append(order)
        arm.interrupt("Sure?")

    thread = thread_of(arm, lambda order: ship(order).result())
    thread.invoke("a")
    thread.resume("yes")
    return thread.invoke("b")["__interrupt__"], shipped


def test_an_entrypoint_is_exported_to_agno():
    assert to_agno(entrypoint()(lambda text: task(str.upper)(text).result())).run("hi").content == "HI"


def test_the_threads_command_names_a_paused_entrypoint():
    with takeover():
        approval(saver := InMemorySaver(), []).invoke("a", THREAD)
    waiting = describe(ThreadCopy.of(saver, "1"))["tasks"][0]
    assert (waiting["node"], waiting["status"], waiting["input"]) == ("main", "asking", "a")


def test_langgraphs_entrypoint_opens_our_final():
    assert langgraph.func.entrypoint()(lambda number: entrypoint.final(value=number, save=0)).invoke(2) == 2


def test_a_failure_cancels_no_call_that_has_a_free_worker():
    seen = []

    @task
    def ask(number):
        seen.append(number)
        return 1 / number

    @entrypoint()
    def flow(count):
        return [future.result() for future in [ask(number) for number in range(count)]]

    for _ in range(30):  # whether a thread has woken by then is a race
        with pytest.raises(ZeroDivisionError):
            flow.invoke(3)
    assert sorted(seen) == sorted([0, 1, 2] * 30)
