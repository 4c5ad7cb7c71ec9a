"""A request's body that can be read only once, such as a file or a generator.

In a live run only the client reads it, when and as far as it would without us, and each part is copied on its
way. So the request is fully described only once the run is over. A replay has to read the body before it can
look the request up, and reads as far as the live client did: not at all, if that could not connect.

The code that gives the parts is the app's, and runs again in a replay. So it runs outside the call.
"""

from __future__ import annotations

import contextlib
import itertools
import types
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Generator, Iterable, Iterator
from contextvars import Context, copy_context
from typing import Any

from harness.values.frozen import Frozen

PARTS_SENT = "parts_sent"  # in a request whose body the client did not read to its end
_END = object()


class Upload:
    """The parts that have been taken so far. Make it before the call is entered."""

    def __init__(self) -> None:
        self.parts: list[bytes] = []
        self.is_over = False  # it gave its last part, or failed
        self.error: str | None = None
        self._context = copy_context()

    def ending(self) -> dict[str, Frozen]:
        """What a request says of it beside its bytes."""
        if self.error:
            return {"body_raises": self.error}
        return {} if self.is_over else {PARTS_SENT: len(self.parts)}

    def add(self, part: Any) -> None:
        with contextlib.suppress(TypeError):  # the client will say what is wrong with it
            data = part.encode(errors="surrogatepass") if isinstance(part, str) else memoryview(part)
            self.parts.append(bytes(data))

    def copied(self, source: Iterable[Any]) -> Iterator[Any]:
        with self._reading():
            parts = self._context.run(iter, source)
            while (part := self._context.run(next, parts, _END)) is not _END:
                self.add(part)
                yield part

    async def acopied(self, source: AsyncIterable[Any]) -> AsyncIterator[Any]:
        with self._reading():
            parts = aiter(source)
            while (part := await run_in(self._context, anext(parts, _END))) is not _END:
                self.add(part)
                yield part

    def read(self, source: Iterable[Any], most: int | None) -> None:
        """For a replay. If the source fails, the recorded call has what the client made of that."""
        with contextlib.suppress(Exception):
            for _ in itertools.islice(self.copied(source), most):
                pass

    async def aread(self, source: AsyncIterable[Any], most: int | None) -> None:
        with contextlib.suppress(Exception):
            async with contextlib.aclosing(self.acopied(source)) as parts:  # type: ignore[type-var]
                while len(self.parts) != most:
                    await anext(parts)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.error = type(error).__name__
            raise
        self.is_over = True


@types.coroutine
def run_in(context: Context, awaitable: Awaitable[Any]) -> Generator[Any, Any, Any]:
    """Await it in the running task, but with the variables of `context`."""
    steps = awaitable.__await__()
    resume: Any = steps.send
    value: Any = None
    while True:
        try:
            awaited = context.run(resume, value)
        except StopIteration as stop:
            return stop.value
        try:
            resume, value = steps.send, (yield awaited)
        except BaseException as error:
            resume, value = steps.throw, error
