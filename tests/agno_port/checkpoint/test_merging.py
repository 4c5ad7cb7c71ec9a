"""Two runs on one thread, where the second does all its work while a node of the first is running."""

import asyncio
import contextvars
import threading

import pytest

from agno_port import Command, Overwrite, interrupt
from agno_port.checkpoint import InMemorySaver, SqliteSaver
from agno_port.errors import ConflictError
from tests.agno_port.checkpoint.graphs import THREAD, chain


def elsewhere(function, *args):
    return contextvars.Context().run(function, *args)


def overlap(ours, theirs, *, conflicts="merge", after=lambda state: None, **options):
    saver = InMemorySaver(conflicts=conflicts)
    other = chain(saver, theirs if callable(theirs) else lambda state: theirs)

    def node(state):
        elsewhere(other.invoke, {"log": []}, THREAD)
        return ours(state) if callable(ours) else ours

    graph = chain(saver, node, after)
    graph.invoke({"log": ["start"]}, THREAD, **options)
    return graph.get_state(THREAD).values


def test_a_stale_writer_is_refused_by_default():
    with pytest.raises(ConflictError, match="Thread 't' was changed by another run"):
        overlap({"log": ["ours"]}, {"log": ["theirs"]}, conflicts="optimistic")


def test_writes_combine_through_the_reducer_and_the_next_node_sees_both():
    values = overlap(
        {"log": ["ours"], "count": 1},
        {"log": ["theirs"], "value": 2},
        after=lambda s: {"log": [len(s["log"])]},
    )

    assert values == {"log": ["start", "theirs", "ours", 3], "value": 2, "count": 1}


def test_a_run_that_saves_only_at_its_end_merges_all_its_steps():
    values = overlap(
        {"log": ["a"]}, {"log": ["theirs"]}, after=lambda state: {"log": ["b"]}, durability="exit"
    )

    assert values == {"log": ["theirs", "start", "a", "b"]}


def test_two_runs_that_save_only_at_their_ends_merge_and_one_may_pause():
    saver = InMemorySaver(conflicts="merge")
    other = chain(saver, lambda state: {"log": ["theirs"]})
    other.invoke({"log": []}, THREAD)

    def race(state):
        elsewhere(lambda: other.invoke({"log": []}, THREAD, durability="exit"))

    graph = chain(saver, race, lambda state: interrupt("Go on?"))
    paused = graph.invoke({"log": ["ours"]}, THREAD, durability="exit")

    assert graph.get_state(THREAD).values == {"log": ["theirs", "theirs", "ours"]}
    assert list(graph.get_state(THREAD).interrupts) == paused["__interrupt__"]


def test_a_run_that_is_cancelled_while_it_saves_is_only_cancelled(tmp_path, monkeypatch):
    async def cancel_during_a_write(saver):
        loop, write, may_finish = asyncio.get_running_loop(), saver.backend.write, threading.Event()

        def cancel():
            run.cancel()
            loop.call_soon(may_finish.set)

        def slow_write(thread, change):
            if change.entries[-1].number == 2 and not may_finish.is_set():
                loop.call_soon_threadsafe(cancel)
                may_finish.wait()
            return write(thread, change)

        monkeypatch.setattr(saver.backend, "write", slow_write)
        run = asyncio.create_task(graph.ainvoke({"log": []}, THREAD))
        with pytest.raises(asyncio.CancelledError):
            await run

    with SqliteSaver(tmp_path / "threads.db") as saver:
        graph = chain(saver, lambda state: {"log": ["a"]}, lambda state: {"log": ["b"]})
        asyncio.run(cancel_during_a_write(saver))

        assert graph.invoke(None, THREAD) == {"log": ["a", "b"]}


@pytest.mark.parametrize(
    ("ours", "theirs", "later", "words"),
    [
        ({"count": 1}, {"count": 1}, None, "'count', which has no reducer"),
        (None, {"count": 1}, {"count": 2}, "'count', which has no reducer"),
        ({"log": Overwrite([])}, {"log": ["theirs"]}, None, "'log', which has no reducer or was overwritten"),
        ({"log": ["ours"]}, lambda state: interrupt("Theirs?"), None, "paused at an interrupt"),
        (lambda state: interrupt("Ours?"), {"log": ["theirs"]}, None, "changed by another run"),
    ],
)
def test_what_cannot_be_combined_conflicts(ours, theirs, later, words):
    with pytest.raises(ConflictError, match=words):
        overlap(ours, theirs, after=lambda state: later)


@pytest.mark.parametrize("conflicts", ["optimistic", "merge"])
@pytest.mark.parametrize("resume", [None, Command(resume="yes")])
def test_two_resumes_of_one_pause_never_apply_its_node_twice(conflicts, resume):
    rivals = [lambda: elsewhere(graph.invoke, resume, THREAD)]

    def pay(state):
        if resume:
            interrupt("Pay?")
        while rivals:
            rivals.pop()()
        return {"log": ["paid"]}

    graph = chain(InMemorySaver(conflicts=conflicts), pay, interrupt_before=[] if resume else ["node0"])
    graph.invoke({"log": []}, THREAD)

    with pytest.raises(ConflictError):
        graph.invoke(resume, THREAD)
    assert graph.get_state(THREAD).values == {"log": ["paid"]}


@pytest.mark.parametrize("conflicts", ["optimistic", "merge"])
def test_a_thread_that_is_deleted_under_a_run_stays_deleted(conflicts):
    saver = InMemorySaver(conflicts=conflicts)

    with pytest.raises(ConflictError, match="was deleted"):
        chain(saver, lambda state: saver.delete_thread("t")).invoke({"log": ["a"]}, THREAD)
    assert saver.list_threads() == []


@pytest.mark.parametrize("fetches_before", [0, 1])
def test_a_prune_in_the_middle_of_a_merge_is_a_conflict(monkeypatch, fetches_before):
    saver = InMemorySaver(conflicts="merge", cache_mib=0)
    other, fetch = chain(saver, lambda state: {"log": ["theirs"]}), saver.backend.checkpoints
    countdown = iter(range(fetches_before, -1, -1))

    def fetch_after_a_prune(*arguments):
        if next(countdown, None) == 0:
            elsewhere(other.invoke, {"log": []}, THREAD)
            saver.prune("t")
        return fetch(*arguments)

    def node(state):
        elsewhere(other.invoke, {"log": []}, THREAD)
        monkeypatch.setattr(saver.backend, "checkpoints", fetch_after_a_prune)

    with pytest.raises(ConflictError, match="was pruned or deleted"):
        chain(saver, node).invoke({"log": ["start"]}, THREAD)
