"""What a graph can count on, with any of the four savers, from sync and async code."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agno_port import Command, Send
from agno_port.checkpoint.backends.base import Backend
from agno_port.errors import ConflictError
from tests.agno_port.arms import THREAD, Arm, Thread, asking, logs

pytestmark = pytest.mark.parametrize("kind", ["memory", "SQLite", "PostgreSQL", "Redis"])
PATIENCE = 30  # seconds; only a failing test waits that long


@pytest.fixture(params=["sync", "async"])
def arm(request):
    return Arm("native", request.param == "async")


@pytest.fixture
def worker(arm, open_saver):
    """The thread as a new worker sees it, through a saver of its own."""
    return lambda builder, **options: Thread(arm, builder.compile(checkpointer=open_saver(**options)))


def call(arm, saver, method, *args, **options):
    if arm.is_async:
        return asyncio.run(getattr(saver, f"a{method}")(*args, **options))
    return getattr(saver, method)(*args, **options)


def meanwhile(work, update):
    """A node during which another run does its `work`."""

    def node(state):
        with ThreadPoolExecutor() as threads:  # on this thread, it would be a subgraph
            threads.submit(work).result()
        return update

    return node


def test_other_workers_resume_edit_and_fork_a_paused_thread(arm, worker):
    graph = arm.graph("> a ask z", ask=asking(arm, "可以吗？"))
    assert worker(graph).invoke({"log": []}) == {"log": ["a"], "__interrupt__": ["可以吗？"]}
    paused = worker(graph).state()
    assert (paused.next, paused.interrupts[0].value) == (("ask",), "可以吗？")
    assert worker(graph).resume("好") == {"log": ["a", "好", "z"]}

    thread = worker(graph)
    fork = thread.update({"log": ["edit"]}, "ask", paused.config)
    assert worker(graph).invoke(None, fork) == {"log": ["a", "edit", "z"]}
    assert [(past.metadata["source"], past.values["log"]) for past in thread.history()] == [
        ("loop", ["a", "edit", "z"]),
        ("update", ["a", "edit"]),
        ("loop", ["a", "好", "z"]),
        ("loop", ["a", "好"]),
        ("loop", ["a"]),
        ("loop", []),
        ("input", []),
    ]
    assert thread.state(fork).parent_config == paused.config


@pytest.mark.parametrize("conflicts", ["optimistic", "pessimistic", "merge"])
def test_sends_to_a_subgraph_pause_apart_and_what_finished_does_not_run_again(arm, worker, conflicts):
    ran = []

    def draft(state):
        ran.append(state["x"])
        return {"log": [f"draft {state['x']}"]}

    def approve(state):
        return {"log": [arm.interrupt(state["x"]) if state["x"] else "unasked"]}

    child = arm.graph("> draft approve", draft=draft, approve=approve).compile()
    graph = arm.graph("child", child=lambda state: {"log": child.invoke(state)["log"]})
    graph.add_conditional_edges(arm.START, lambda state: [Send("child", {"x": x}) for x in range(3)])
    worker(graph, conflicts=conflicts).invoke({"log": []})
    thread = worker(graph, conflicts=conflicts)
    answers = {question.id: f"yes {question.value}" for question in thread.state().interrupts}

    assert thread.resume(answers)["log"] == ["draft 0", "unasked", "draft 1", "yes 1", "draft 2", "yes 2"]
    assert sorted(ran) == [0, 1, 2]


def test_threads_are_listed_pruned_and_deleted(arm, worker):
    child = arm.graph("> b ask", ask=asking(arm, "?")).compile()
    thread = worker(arm.graph("> a child", child=child))
    saver, other = thread.graph.checkpointer, {"configurable": {"thread_id": "用户:{1}*\0'"}}
    for config in (THREAD, other):
        thread.invoke({"log": []}, config)
    assert call(arm, saver, "list_threads") == ["1", "用户:{1}*\0'"]

    call(arm, saver, "prune", ["1"])
    assert (len(thread.history()), len(thread.history(other))) == (1, 3)
    assert thread.resume("yes") == thread.resume("yes", other) == {"log": ["a", "a", "b", "yes"]}

    call(arm, saver, "delete_thread", "1")
    assert (call(arm, saver, "list_threads"), thread.history()) == (["用户:{1}*\0'"], [])
    assert thread.invoke({"log": ["anew"]})["log"] == ["anew", "a"]


def test_optimistic_a_stale_writer_is_refused_and_can_try_again(arm, worker):
    other = worker(arm.graph("> other"))
    stale = worker(arm.graph("> a b", b=meanwhile(lambda: other.invoke({"log": []}), {"log": ["b"]})))
    with pytest.raises(ConflictError, match="changed by another run"):
        stale.invoke({"log": []})

    assert stale.state().values == {"log": ["a", "other"]}
    assert worker(arm.graph("> b")).invoke({"log": []}) == {"log": ["a", "other", "b"]}


@pytest.mark.parametrize("conflicts", ["optimistic", "pessimistic", "merge"])
def test_a_run_does_not_bring_back_a_deleted_thread(arm, worker, open_saver, conflicts):
    saver = open_saver()
    graph = arm.graph("> a", a=meanwhile(lambda: saver.delete_thread("1"), {"log": ["a"]}))
    with pytest.raises(ConflictError, match="was deleted"):
        worker(graph, conflicts=conflicts).invoke({"log": []})

    assert saver.list_threads() == []


def test_no_task_starts_once_a_siblings_result_could_not_be_saved(arm, worker, open_saver):
    saver, ran = open_saver(), []
    graph = arm.graph("work", work=lambda number: ran.append(number) or saver.delete_thread("1"))
    graph.add_conditional_edges(arm.START, lambda state: [Send("work", number) for number in range(9)])
    with pytest.raises(ConflictError):
        worker(graph).invoke({"log": []}, {**THREAD, "max_concurrency": 1})

    assert ran == [0]


def test_pessimistic_others_are_refused_while_the_holder_runs(arm, worker):
    impatient = worker(arm.graph("> other"), conflicts="pessimistic", lease_wait=0.01)
    optimist = worker(arm.graph("> other"))

    def intrude():
        for other in (impatient, optimist):
            with pytest.raises(ConflictError, match="leased to another run"):
                other.invoke({"log": []})
            with pytest.raises(ConflictError, match="leased to another run"):
                other.update({"log": ["edit"]}, "other")
        assert impatient.state().values == {"log": []}

    holder = worker(arm.graph("> a", a=meanwhile(intrude, {"log": ["a"]})), conflicts="pessimistic")
    assert holder.invoke({"log": []}) == {"log": ["a"]}
    assert impatient.invoke({"log": []}) == {"log": ["a", "other"]}


def test_pessimistic_a_run_waits_its_turn_and_a_pause_or_failure_frees_the_thread(arm, worker, monkeypatch):
    waiter = worker(arm.graph("> next"), conflicts="pessimistic", lease_wait=PATIENCE)
    backend, was_refused, waiting = waiter.graph.checkpointer.backend, threading.Event(), []
    lease = backend.lease
    monkeypatch.setattr(backend, "lease", lambda *terms: lease(*terms) or bool(was_refused.set()))

    def hold(state):
        waiting.append(threads.submit(waiter.invoke, {"log": []}))
        assert was_refused.wait(PATIENCE)
        return {"log": ["hold"]}

    options = {"conflicts": "pessimistic", "lease_seconds": 600, "lease_wait": 0}
    with ThreadPoolExecutor() as threads:
        worker(arm.graph("> hold ask", hold=hold, ask=asking(arm, "?")), **options).invoke({"log": []})
        assert waiting[0].result() == {"log": ["hold", "next"]}
    with pytest.raises(ZeroDivisionError):
        worker(arm.graph("> a", a=lambda state: 1 / 0), **options).invoke({"log": []})
    assert worker(arm.graph("> z"), **options).invoke({"log": []}) == {"log": ["hold", "next", "z"]}


def test_pessimistic_the_lease_is_renewed_while_a_node_blocks(arm, worker, monkeypatch):
    renewals = threading.Semaphore(0)

    def block(state):
        lease = backend.lease
        monkeypatch.setattr(backend, "lease", lambda *terms: lease(*terms) and not renewals.release())
        return {"log": [renewals.acquire(timeout=PATIENCE) for _ in range(4)]}

    holder = worker(arm.graph("> block", block=block), conflicts="pessimistic", lease_seconds=0.03)
    backend = holder.graph.checkpointer.backend
    assert holder.invoke({"log": []}) == {"log": [True] * 4}


def test_pessimistic_a_holder_that_stalls_past_its_lease_is_fenced_out(arm, worker, monkeypatch):
    heir = worker(arm.graph("> a b"), conflicts="pessimistic", lease_wait=PATIENCE)
    graph = arm.graph("> a b", b=meanwhile(lambda: heir.invoke(None), {"log": ["late"]}))
    stalled = worker(graph, conflicts="pessimistic", lease_seconds=0.05)
    monkeypatch.setattr("agno_port.checkpoint.log.session.Lease.keep_while", lambda *_: None)
    with pytest.raises(ConflictError):
        stalled.invoke({"log": []})

    assert heir.state().values == {"log": ["a", "b"]}


def test_merge_overlapping_runs_combine_through_the_reducers(arm, worker):
    other = worker(arm.graph("> other"), conflicts="merge")
    overlapped = meanwhile(lambda: other.invoke({"log": ["in"]}), {"log": ["b"], "x": 1})
    thread = worker(arm.graph("> a b c", b=overlapped), conflicts="merge")

    assert thread.invoke({"log": []}) == {"log": ["a", "in", "other", "b", "c"], "x": 1}
    assert other.state().values == {"log": ["a", "in", "other", "b", "c"], "x": 1}


def test_merge_a_key_without_a_reducer_conflicts(arm, worker):
    other = worker(arm.graph("> other", other=lambda state: {"x": 2}), conflicts="merge")
    graph = arm.graph("> a", a=meanwhile(lambda: other.invoke({"log": []}), {"log": ["a"], "x": 1}))
    with pytest.raises(ConflictError, match="'x', which has no reducer"):
        worker(graph, conflicts="merge").invoke({"log": []})

    assert other.state().values == {"log": [], "x": 2}


def test_the_event_loop_runs_during_every_call_that_may_block(kind, open_saver, monkeypatch):
    """Each call waits for the loop to answer, which a loop that was waiting for the call could not."""
    arm, saver, called = Arm("native", True), open_saver(conflicts="pessimistic"), set()
    child = arm.graph("> b ask", ask=asking(arm, "?")).compile()
    graph = arm.graph("> a child, a c", child=child, c=logs("c")).compile(checkpointer=saver)
    assert saver.backend.may_block == (kind != "memory")
    monkeypatch.setattr(saver.backend, "may_block", True)

    def watch(name, loop):
        method = getattr(saver.backend, name)

        def watched(*args):
            answered = threading.Event()
            loop.call_soon_threadsafe(answered.set)
            assert answered.wait(PATIENCE), f"{name} was called on the event loop"
            called.add(name)
            return method(*args)

        monkeypatch.setattr(saver.backend, name, watched)

    async def use():
        for name in Backend.__abstractmethods__:
            watch(name, asyncio.get_running_loop())
        await graph.ainvoke({"log": []}, THREAD)
        paused = await graph.aget_state(THREAD, subgraphs=True)
        assert [event async for event in graph.astream(Command(resume="yes"), THREAD)]
        await graph.aupdate_state(paused.config, {"x": 1}, "a")
        assert [past async for past in graph.aget_state_history(THREAD)]
        await saver.aprune(await saver.alist_threads())
        await saver.aexpire(0, dry_run=True)
        await saver.adelete_thread("1")

    asyncio.run(use())
    assert called == Backend.__abstractmethods__
