"""Sources and consumers for the tests."""

import asyncio
from itertools import pairwise

from hypothesis import settings
from hypothesis import strategies as st

PROPERTY = settings(max_examples=40, deadline=None, derandomize=True, database=None)
CUTS = st.lists(st.integers(0, 60), max_size=12)


async def source_of(items):
    for item in items:
        if isinstance(item, Exception):
            raise item
        yield item


async def collect(stream):
    return [item async for item in stream]


def run(coroutine):
    """The limit only turns a hang into a failure."""

    async def limited():
        async with asyncio.timeout(30):
            return await coroutine

    return asyncio.run(limited())


def through(operator, items, *arguments, **options):
    """For operators that never wait, and so need no event loop."""
    try:
        collect(operator(source_of(items), *arguments, **options)).send(None)
    except StopIteration as end:
        return end.value
    raise AssertionError("the operator waited")


def before_failure(operator, items, *arguments, **options):
    """What comes out without the operator having seen the end of its source."""
    seen = []

    async def watched(source):
        try:
            async for item in operator(source, *arguments, **options):
                seen.append(item)
        except ConnectionError:
            yield seen

    return through(watched, [*items, ConnectionError()])[0]


def cut(whole, places):
    return [whole[start:end] for start, end in pairwise([0, *sorted(places), None])]


async def settle():
    """Gives every task that can run more turns than any test needs."""
    for _ in range(100):
        await asyncio.sleep(0)
