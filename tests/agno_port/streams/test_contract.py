"""What every operator promises, alone and in a chain."""

import asyncio
import gc
import itertools
import tracemalloc
from types import SimpleNamespace

import anyio
import pytest
import zstandard

from agno_port import streams
from tests.agno_port.streams.sources import collect, run, settle, source_of


def texts():
    return (f"Sentence {number}. " for number in itertools.count())


def json_texts():
    return itertools.chain(["["], itertools.repeat("1,"))


def frames():
    return (zstandard.compress(text.encode()) for text in texts())


def states():
    return ({"count": number} for number in itertools.count())


def deltas():
    return ({"version": 1, "index": n, "changes": [["set", ["count"], n]]} for n in itertools.count())


def events():
    chunks = ({"__chunk__": SimpleNamespace(node="a", data=text)} for text in texts())
    return itertools.chain.from_iterable(zip(chunks, ({"a": state} for state in states()), strict=True))


def chain(source):
    text = streams.sentences(streams.redact(streams.prefetch(source, 2), ["secret"], patterns=[r"sk-\w+"]))
    wire = streams.compress(streams.interruptible(text, asyncio.Event()))
    return streams.merge({"only": streams.decompress(wire, text=True)})


OPERATORS = {
    "apply_deltas": (streams.apply_deltas, deltas),
    "compress": (streams.compress, texts),
    "decompress": (streams.decompress, frames),
    "interruptible": (lambda source: streams.interruptible(source, asyncio.Event()), texts),
    "merge": (lambda source: streams.merge({"a": source, "b": source_of([])}), texts),
    "merge_by_priority": (
        lambda source: streams.merge_by_priority({"a": source_of([]), "b": source}, {"a": 1}),
        texts,
    ),
    "node_chunks": (streams.node_chunks, events),
    "node_states": (streams.node_states, events),
    "partial_json": (streams.partial_json, json_texts),
    "prefetch": (lambda source: streams.prefetch(source, 4), texts),
    "redact": (lambda source: streams.redact(source, ["secret"], patterns=[r"sk-\w+"]), texts),
    "sentences": (streams.sentences, texts),
    "state_deltas": (streams.state_deltas, states),
    "a chain": (chain, texts),
}
every_operator = pytest.mark.parametrize(("operator", "items"), OPERATORS.values(), ids=OPERATORS)


class Probe:
    """A source that counts what is done to it. After its items it raises `then`, or else waits for ever."""

    def __init__(self, items, then=None, closing_error=None):
        self.items, self.then, self.closing_error = iter(items), then, closing_error
        self.read = self.closed = 0
        self.waiting = asyncio.Event()

    def __aiter__(self):
        return self

    async def __anext__(self):
        for item in self.items:
            self.read += 1
            return item
        if self.then:
            raise self.then
        self.waiting.set()
        return await asyncio.Future()

    async def aclose(self):
        await asyncio.sleep(0)  # closing a connection takes a turn
        self.closed += 1
        if self.closing_error:
            raise self.closing_error


def leaving_no_task(scenario):
    async def checked():
        await scenario()
        await settle()
        assert asyncio.all_tasks() == {asyncio.current_task()}

    run(checked())


def test_the_contract_covers_every_operator():
    assert set(streams.__all__) - set(OPERATORS) == {"Named", "Stream"}


@every_operator
@pytest.mark.parametrize("taken", [0, 3])
def test_closing_closes_the_source_once(operator, items, taken):
    async def scenario():
        source = Probe(items())
        async with operator(source) as stream:
            for _ in range(taken):
                await anext(stream)
        assert source.closed == 1
        assert bool(source.read) == bool(taken)
        await stream.aclose()
        assert (await collect(stream), source.closed) == ([], 1)

    leaving_no_task(scenario)


@every_operator
def test_cancelling_closes_a_waiting_source(operator, items):
    async def scenario():
        source = Probe(itertools.islice(items(), 3))
        consumer = asyncio.create_task(collect(operator(source)))
        await source.waiting.wait()
        consumer.cancel()
        await asyncio.wait([consumer])
        assert consumer.cancelled()
        assert source.closed == 1

    leaving_no_task(scenario)


@every_operator
def test_an_error_surfaces_as_it_is_after_the_items_before_it(operator, items):
    async def scenario():
        source, seen = Probe(itertools.islice(items(), 4), then=ConnectionError("lost")), []
        with pytest.raises(ConnectionError) as caught:
            async for item in operator(source):
                seen.append(item)
        assert caught.value is source.then
        assert len(seen) == (2 if items is events else 4)
        assert source.closed == 1

    leaving_no_task(scenario)


@every_operator
def test_a_slow_consumer_holds_the_source_back_and_an_error_in_closing_surfaces(operator, items):
    async def scenario():
        source = Probe(itertools.islice(items(), 1000), closing_error=OSError("stuck"))
        stream = operator(source)
        for taken in range(1, 4):
            await anext(stream)
            await settle()
            assert source.read <= taken + 4
        with pytest.raises(OSError, match="stuck"):
            await stream.aclose()

    leaving_no_task(scenario)


@every_operator
def test_a_dropped_stream_closes_its_source(operator, items):
    async def scenario():
        source = Probe(items())
        async for _ in operator(source):
            break
        await settle()
        assert source.closed == 1

    leaving_no_task(scenario)


@every_operator
def test_a_list_is_refused_at_once(operator, items):
    with pytest.raises(TypeError, match="async iterable"):
        operator([next(items())])


def test_memory_does_not_grow_with_the_length_of_a_stream():
    async def scenario():
        async with chain(Probe(itertools.repeat("字" * 2000))) as stream:
            sizes = []
            for _ in range(2):
                for _ in range(100):
                    await anext(stream)
                gc.collect(0)
                sizes.append(tracemalloc.get_traced_memory()[0])
        assert sizes[1] - sizes[0] < 30_000  # half of the text that passed

    tracemalloc.start()
    try:
        run(scenario())
    finally:
        tracemalloc.stop()


def test_clean_up_finishes_under_anyios_repeated_cancellation():
    async def scenario():
        source = Probe([])
        async with anyio.create_task_group() as group:
            group.start_soon(collect, chain(source))
            await source.waiting.wait()
            group.cancel_scope.cancel()
        assert source.closed == 1

    leaving_no_task(scenario)


def test_one_failure_in_a_merge_closes_every_source():
    async def scenario():
        sources = {"waits": Probe([]), "busy": Probe(texts()), "fails": Probe([], then=KeyError("x"))}
        with pytest.raises(KeyError):
            await collect(streams.merge_by_priority(sources, {"busy": 1}))
        assert [source.closed for source in sources.values()] == [1, 1, 1]

    leaving_no_task(scenario)
