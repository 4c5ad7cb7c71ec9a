"""What a seam talks to. A recorder lets the call through and keeps the answer; a player supplies it.

Each seam describes its call as a `Request` and hands over the live function. The four ways of
calling (plain or streamed, sync or async) are written once, here.

All that is done beside the live function, such as describing the call or storing its answer, is done under
`bookkeeping`. In a live run, a fault there goes to the ledger and never to the app.
"""

from __future__ import annotations

import asyncio
import functools
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from harness.capture import spawn_paths
from harness.capture.call_sites import CallSites
from harness.capture.details.log import Describe, DetailLog
from harness.capture.pacing import Pacing
from harness.formats.recording import Call, Kind
from harness.formats.trace import Place
from harness.secrets.scrubber import Secrets
from harness.values.failures import printed
from harness.values.freeze import freeze
from harness.values.frozen import TAG, Frozen
from harness.values.thaw import can_rebuild, thaw

_END = object()
_GRACE_SECONDS = 1.0  # how much longer than it once took a cancelled call waits to be cancelled again


class Codec:
    """How a seam's answers are stored."""

    def store(self, answer: Any) -> Frozen:
        frozen = freeze(answer)
        if can_rebuild(frozen):
            return frozen
        if type(answer) is tuple:  # a tool's content and its artifact, for one
            return {TAG: "tuple", "items": [self.store(item) for item in answer]}
        return {
            TAG: "text",
            "type": type(answer).__name__,
            "str": printed(answer),
            "repr": printed(answer, repr),
        }

    def stored(self, call: Call, answer: Any) -> None:
        """Told once `call` holds the answer of the real function."""

    def answer(self, call: Call) -> Any:
        return thaw(call.response)

    def store_chunk(self, chunk: Any) -> Frozen:
        return self.store(chunk)

    def chunks(self, call: Call) -> list[Any]:
        return list(thaw(call.chunks))


class NoCodec(Codec):
    """For a request to a tape that keeps no answer."""

    def store(self, answer: Any) -> Frozen:
        return None


@dataclass
class Request:
    """A call as a seam describes it. A recorded call is matched by kind, name and content."""

    kind: Kind
    name: str
    content: Frozen
    codec: Codec
    defaults: dict[str, Any] = field(default_factory=dict)  # of a tool's arguments
    # The function that would answer, and the objects that it works on. Empty if that is all a library's.
    body: dict[str, object] = field(default_factory=dict)
    byte_range: str = ""  # of an HTTP request
    variant: int = 0  # of an MCP call
    unread: str | None = None  # the class of an argument whose items `content` does not show
    can_run: bool = True  # False if the seam has no real function to offer
    has_a_stand_in: bool = False  # a tool that a replay cannot load, and so can only answer
    details: Describe | None = None  # gives all else that reaches the call; a timed round never asks
    again: Callable[[], Request] | None = None  # describes it anew, as after a body has edited its arguments

    def continues(self, outer: Call) -> bool:
        """Whether it is that call again, one level down, as when `_arun` falls back on `_run`."""
        if not self.body or self.kind == "function" or (self.kind, self.name) != (outer.kind, outer.name):
            return False
        return self.kind != "tool" or self.content == outer.request


# Gives a context manager that is entered whenever the real function of a call runs.
LiveListener = Callable[[Call], AbstractContextManager[None]]


class Tape(ABC):
    """What the recorder and the player share."""

    is_replay = False

    def __init__(self, secrets: Secrets, locate: Callable[[], Place]) -> None:
        self.secrets = secrets
        self.locate = locate
        self.call_sites = CallSites()
        self.pacing = Pacing()
        self.detail_log = DetailLog(secrets)
        # False in a timed round: a request then holds the app's own objects, since freezing takes time.
        self.freezes_requests = True
        self._live_listeners: list[LiveListener] = []

    def add_live_listener(self, listener: LiveListener) -> None:
        self._live_listeners.append(listener)

    @abstractmethod
    def open(self, request: Request) -> tuple[Call, bool]:
        """Begin a call. Gives its entry, and whether to make it for real and fill the entry in."""

    async def aopen(self, request: Request) -> tuple[Call, bool]:
        return self.open(request)

    @contextmanager
    def live(self, call: Call) -> Iterator[None]:
        """Wraps each stretch of time in which the real function runs."""
        with ExitStack() as stack:
            for listener in self._live_listeners:
                with self.bookkeeping(call):
                    manager = listener(call)
                    manager.__enter__()
                    stack.push(functools.partial(self._leave, call, manager))
            with spawn_paths.inside(call.name):
                yield

    def _leave(self, call: Call, manager: AbstractContextManager[None], *error: Any) -> None:
        with self.bookkeeping(call):
            manager.__exit__(*error)

    def bookkeeping(self, call: Call | None = None) -> AbstractContextManager[None]:
        """Wraps our own work on a call. A recorder ends the block at a fault, and lets the app go on."""
        return nullcontext()

    def unrecorded(self) -> AbstractContextManager[None]:
        """For work of a live run that a replay never does. It counts as inside a call that is not stored."""
        return self.live(Call("function", "", Place([]), {}))

    @abstractmethod
    def replay(self, call: Call, rebuild: Callable[[Call], Any]) -> Any:
        """What `rebuild` makes of a recorded call."""

    @abstractmethod
    def end(self, call: Call) -> None:
        """Raise whatever a recorded call ended in, if it did not end well."""

    @abstractmethod
    def reaches_out(self, attempt: str) -> None:
        """Told before the app uses the network past every seam. `attempt` reads "reach example.com"."""

    def has_reached_out(self, call: Call) -> bool:
        """Whether the body of a live call has done so, and so cannot run in a replay."""
        return False

    def described(self, describe: Callable[..., Request], *call: Any) -> Request:
        """What `describe` makes of `call`. A failure goes to the ledger."""
        return describe(*call)

    def checked(self, call: Call, build: Callable[[], Any]) -> Any:
        """What `build` gives. A replay enters its failure in the ledger."""
        return build()

    def repeat_effects(self, call: Call, request: Request, after: int) -> None:  # noqa: B027
        """Do to the running graph what a recorded call did once it had given `after` chunks."""

    async def arepeat_effects(self, call: Call, request: Request, after: int) -> None:
        self.repeat_effects(call, request, after)

    def open_calls(self) -> tuple[Call, ...]:
        """The calls whose real function the running code is inside, outermost first."""
        return ()

    def follow_readers(self) -> Callable[[str], None]:
        """A function to call with the label of each run whose reader stops."""
        return self.pacing.follow_readers()

    def upcoming(self, kind: Kind, name: str) -> list[Call]:
        """The recorded calls of this name, with those first that the running code is likely to make next."""
        return []

    def is_below_a_client(self) -> bool:
        """Whether the running code is the transport of a call whose answer is stored anyway."""
        return False

    def ended(self, call: Call) -> None:  # noqa: B027
        """Told when the real function of a call has run for the last time."""

    def model_used(self, description: str, settings: set[str]) -> None:  # noqa: B027
        """Told of each model that is called."""

    def settings_used(self, settings: set[str]) -> None:  # noqa: B027
        """Told of values that a replay needs again if they came from the environment."""

    def before_saving(self, complete: Callable[[], None]) -> None:  # noqa: B027
        """Run `complete` when the live run is over: the app may never finish reading an answer."""

    def run_enclosing_calls_live(self) -> None:
        """Have a replay run, rather than answer, every call that the running code is inside.

        It is for work that a recorded answer cannot stand for: running a graph, or using its store.
        """
        self.call_sites.rule_out_callers()

    def run_enclosing_tools_live(self) -> None:  # noqa: B027
        """Likewise, but only if all those calls are to tools that a replay can run."""

    def call(self, request: Request, function: Callable[[], Any]) -> Any:
        """Answer `request`: from `function` if it is to run, or else from the recording."""
        call, is_live = self.open(request)
        with self.pacing.turn(call) as wait:
            if wait:
                wait.block()
            return self._answer(call, is_live, request, function)

    def _answer(self, call: Call, is_live: bool, request: Request, function: Callable[[], Any]) -> Any:
        if not is_live:
            self._between_chunks(call, request, after=0)
            self.end(call)
            return self.replay(call, request.codec.answer)
        with self.live(call):
            answer = function()
        return self._kept(call, request, answer)

    async def acall(self, request: Request, function: Callable[[], Awaitable[Any]]) -> Any:
        call, is_live = await self.aopen(request)
        with self.pacing.turn(call) as wait:
            if wait:
                await wait.suspend()
            return await self._aanswer(call, is_live, request, function)

    async def _aanswer(
        self, call: Call, is_live: bool, request: Request, function: Callable[[], Awaitable[Any]]
    ) -> Any:
        if not is_live:
            await self._abetween_chunks(call, request, after=0)
            await wait_as_recorded(call)
            self.end(call)
            return self.replay(call, request.codec.answer)
        with self.live(call):
            answer = await function()
        return self._kept(call, request, answer)

    def stream(self, request: Request, function: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        """Like `call`, chunk by chunk. A live stream that the app leaves early stays unfinished."""
        call, is_live = self.open(request)
        if not is_live:
            self._between_chunks(call, request, after=0)
            for count, chunk in enumerate(self.replay(call, request.codec.chunks), 1):
                yield chunk
                self._between_chunks(call, request, after=count)
            self.end(call)
            return
        call.chunks = []
        with self.live(call):
            chunks = iter(function())
        try:
            while True:
                with self.live(call):
                    chunk = next(chunks, _END)
                if chunk is _END:
                    break
                with self.bookkeeping(call):
                    call.chunks.append(request.codec.store_chunk(chunk))
                yield chunk
        finally:
            if hasattr(chunks, "close"):
                with self.live(call):  # what it does to clean up is part of the call
                    chunks.close()
            self.ended(call)
        call.finished = True

    async def astream(
        self, request: Request, function: Callable[[], AsyncIterator[Any]]
    ) -> AsyncIterator[Any]:
        call, is_live = await self.aopen(request)
        if not is_live:
            await self._abetween_chunks(call, request, after=0)
            for count, chunk in enumerate(self.replay(call, request.codec.chunks), 1):
                yield chunk
                await self._abetween_chunks(call, request, after=count)
            await wait_as_recorded(call)
            self.end(call)
            return
        call.chunks = []
        with self.live(call):
            chunks = aiter(function())
        try:
            while True:
                with self.live(call):
                    chunk = await anext(chunks, _END)
                if chunk is _END:
                    break
                with self.bookkeeping(call):
                    call.chunks.append(request.codec.store_chunk(chunk))
                yield chunk
        finally:
            if hasattr(chunks, "aclose"):
                with self.live(call):
                    await chunks.aclose()
            self.ended(call)
        call.finished = True

    def _kept(self, call: Call, request: Request, answer: Any) -> Any:
        with self.bookkeeping(call):
            call.response = None if call.runs_live else request.codec.store(answer)
            request.codec.stored(call, answer)
        call.finished = True
        self.ended(call)
        return answer

    def _between_chunks(self, call: Call, request: Request, after: int) -> None:
        """It waits where the live call had got to when the graph's reader stopped."""
        self.repeat_effects(call, request, after)
        if wait := self.pacing.for_reader(call, after):
            wait.block()

    async def _abetween_chunks(self, call: Call, request: Request, after: int) -> None:
        await self.arepeat_effects(call, request, after)
        if wait := self.pacing.for_reader(call, after):
            await wait.suspend()


async def wait_as_recorded(call: Call) -> None:
    """Give whoever cancelled the live call the time to cancel this one."""
    if not call.finished:
        await asyncio.sleep(call.seconds + _GRACE_SECONDS)
