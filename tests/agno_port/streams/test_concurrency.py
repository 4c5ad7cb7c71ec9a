import asyncio
import contextvars
import threading

import pytest

from agno_port.streams import interruptible, merge, merge_by_priority, prefetch
from tests.agno_port.streams.sources import collect, run, settle, source_of


def test_merged_sources_run_at_the_same_time_and_keep_their_names():
    async def agent(barrier, text):
        for word in text:
            await barrier.wait()
            yield word

    async def scenario():
        barrier = asyncio.Barrier(2)
        return await collect(merge({"bull": agent(barrier, "ab"), "熊": agent(barrier, "看空")}))

    items = run(scenario())
    assert [item.data for item in items if item.name == "bull"] == ["a", "b"]
    assert [data for name, data in items if name == "熊"] == ["看", "空"]


def test_ready_sources_go_by_priority_and_equals_take_turns():
    sources = {name: source_of(name * 2) for name in "lmnh"}
    merged = run(collect(merge_by_priority(sources, {"h": 5, "l": -1})))
    assert "".join(data for _, data in merged) == "hhmnmnll"
    assert run(collect(merge({}))) == []


def test_a_waiting_high_priority_blocks_nothing_and_overtakes_when_ready():
    async def alerts(raised):
        await raised.wait()
        yield "!"

    async def scenario():
        raised = asyncio.Event()
        stream = merge_by_priority({"log": source_of("abc"), "alert": alerts(raised)}, {"alert": 1})
        first = await anext(stream)
        raised.set()
        return [data for _, data in [first, *await collect(stream)]]

    assert run(scenario()) == ["a", "!", "b", "c"]


def test_prefetch_reads_exactly_its_size_ahead():
    async def scenario():
        numbers = iter(range(10))
        stream = prefetch(source_of(numbers), 3)
        assert await anext(stream) == 0
        await settle()
        assert next(numbers) == 4
        assert await collect(stream) == [1, 2, 3, 5, 6, 7, 8, 9]

    run(scenario())


@pytest.mark.parametrize("consumer_waits", [True, False])
@pytest.mark.parametrize("source_swallows", [True, False])
def test_an_interruption_stops_the_source_at_once(consumer_waits, source_swallows):
    async def model(closed):
        try:
            yield "first"
            try:
                await asyncio.Future()
            except asyncio.CancelledError:
                if not source_swallows:
                    raise
            yield "late"
        finally:
            closed.set()

    async def scenario():
        stop, closed = asyncio.Event(), asyncio.Event()
        stream = interruptible(model(closed), stop)
        assert await anext(stream) == "first"
        rest = asyncio.create_task(collect(stream)) if consumer_waits else collect(stream)
        await settle()
        stop.set()
        await closed.wait()
        assert await rest == []

    run(scenario())


def test_a_stream_interrupted_beforehand_reads_nothing_and_one_left_alone_reads_all():
    stop, letters = asyncio.Event(), iter("ab")
    stop.set()
    assert run(collect(interruptible(source_of(letters), stop))) == []
    assert run(collect(interruptible(source_of(letters), asyncio.Event()))) == ["a", "b"]


@pytest.mark.parametrize(
    "operator", [prefetch, lambda s: interruptible(s, asyncio.Event()), lambda s: merge({"a": s})]
)
def test_a_source_is_read_and_closed_in_one_task(operator):
    variable, tasks = contextvars.ContextVar("span"), []

    async def traced():
        token = variable.set("open")
        try:
            while True:
                tasks.append(asyncio.current_task())
                yield variable.get()
        finally:
            variable.reset(token)
            tasks.append(asyncio.current_task())

    async def scenario():
        async with operator(traced()) as stream:
            await anext(stream), await anext(stream)

    run(scenario())
    assert len(tasks) >= 3
    assert len(set(tasks)) == 1


def test_bad_arguments_are_refused_at_once():
    with pytest.raises(ValueError, match="size must be"):
        prefetch(source_of([]), 0)
    with pytest.raises(TypeError, match=r"asyncio\.Event"):
        interruptible(source_of([]), threading.Event())
    with pytest.raises(TypeError, match="by name"):
        merge([source_of([])])
    with pytest.raises(ValueError, match="typo"):
        merge_by_priority({"a": source_of([])}, {"typo": 1})
