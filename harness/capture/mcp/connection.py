"""One connection to an MCP server, as calls on the tape. It gives a session a transport's two streams.

Connecting is a call, and so is each request, notification or reply that the client sends. A call's answer
is the list of what the server then sent: progress, logs, requests of its own, and the result. A message
that names no request goes with the latest call that is waiting, or else with the latest of all. If the
server hangs up or the transport fails, each waiting call's answer ends in a note of that.

The real transport is opened only for a call that is live. So a replay never opens it, and a renewal may
open it late; it then first repeats the handshake that the recording has answered. The transport runs in a
task that was started inside a live call, so the other seams take its traffic and its program for part of
that call.

A replay runs a tool that makes such calls, since no fingerprint tells which server a session leads to.

A session checks each tool's result against its schema, and for that lists the tools unless it has done so.
Whether it has depends on timing and on skipped bodies. So that check counts as part of the tool's call.
"""

from __future__ import annotations

import functools
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream

from harness.capture.errors import freeze_error, thaw_error
from harness.capture.mcp import messages
from harness.capture.mcp.messages import Message, RequestId
from harness.capture.mcp.servers import CONNECT, Server
from harness.capture.pacing import LONGEST_START, Wait
from harness.capture.tape import Codec, Request, Tape, wait_as_recorded
from harness.formats.recording import Call
from harness.per_run import PerRun
from harness.values.freeze import freeze
from harness.values.frozen import Digests, Frozen

_CANCELLED, _INITIALIZED = "notifications/cancelled", "notifications/initialized"  # a session's own doing
_HANDSHAKE = ("initialize", _INITIALIZED, "logging/setLevel")
_ENDED = "ended_after"  # so many calls
_AT_EXIT = "fails_at_exit"
_INVALID = "invalid"  # the error of the session's check of a result

_settings_seen = PerRun(dict[str, list[Frozen]])  # by the digest of a server's address


@dataclass(eq=False)
class _Exchange:
    """A call, from when it is sent."""

    call: Call
    id: RequestId | None
    is_live: bool
    context: Context = field(default_factory=copy_context)  # of its sender
    waiting: anyio.CancelScope = field(default_factory=anyio.CancelScope)


@dataclass
class _Question:
    """A request of the server's, such as for a model's answer."""

    asked: Message
    is_live: bool
    replied: anyio.Event = field(default_factory=anyio.Event)


_Check = Callable[[], Awaitable[None]]
# What deals with the check of a task's latest request, if that is a tool's call.
_checker: ContextVar[Callable[[_Check], Awaitable[None]] | None] = ContextVar("checker", default=None)
_is_checking = ContextVar("is_checking", default=False)


async def check_result(check: _Check) -> None:
    """Run a session's check of the result that the running task has just had, or end as that did live."""
    checker = _checker.get()
    _checker.set(None)
    await (checker(check) if checker else check())


class Connection:
    def __init__(
        self, tape: Tape, server: Server, transport: Callable[[], AbstractAsyncContextManager[Any]]
    ) -> None:
        self._tape, self._server, self._transport = tape, server, transport
        self._waiting: dict[RequestId, _Exchange] = {}
        self._questions: dict[RequestId, _Question] = {}
        self._playing: set[_Exchange] = set()  # those that have recorded messages left
        self._calls = self._variant = 0
        self._is_closed = False
        self._failure: Exception | None = None
        # Of the real transport.
        self._real: tuple[Any, ...] | None = None
        self._handshake: list[Any] = []  # what it has yet to be sent
        self._repeated: dict[RequestId, anyio.Event] = {}

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[tuple[Any, ...]]:
        self._opening, self._reading, self._left = anyio.Lock(), anyio.CancelScope(), anyio.Event()
        self._inbox, inbox = anyio.create_memory_object_stream[Any](math.inf)
        self._opened_in = self._tape.open_calls()
        self._first = self._latest = await self._begin({"method": CONNECT}, None)
        with self._inbox, inbox:
            async with anyio.create_task_group() as self._tasks:
                if await self._connect():
                    has_an_id = messages.IS_MCP_1 and self._server.transport == "streamable_http"
                    try:
                        yield _Incoming(inbox), _Outgoing(self), *[self._session_id] * has_an_id
                    finally:
                        await self._disconnect()
        if self._failure:  # out here, or the group would wrap it once more than the transport has
            raise self._failure

    async def send(self, item: Any) -> None:
        if self._is_closed:
            raise anyio.ClosedResourceError
        message = messages.as_json(item)
        method, id = message.get("method"), message.get("id")
        if method in _HANDSHAKE and self._real is None:
            self._handshake.append(item)
        if method == _CANCELLED:
            self.give_up(message["params"].get("requestId"))
        if method in (_CANCELLED, _INITIALIZED) or _is_checking.get():
            await self._send_unrecorded(item)
            return
        question = None if method else self._questions.pop(message.get("id", ""), None)
        asked = (
            {"method": f"reply to {question.asked['method']}", "asked": question.asked} if question else {}
        )
        try:
            exchange = await self._begin({"method": "reply"} | message | asked, id if method else None)
        except Exception as error:
            if not method:  # the session would swallow it, and leave the server's question open for good
                self._fail(error)
            raise
        _checker.set(functools.partial(self._check, exchange) if method == "tools/call" else None)
        if question:
            question.replied.set()
        if exchange.is_live and (question is None or question.is_live):
            await self._send_live(exchange, item)
            return
        if question and question.is_live:
            await self._send_unrecorded(item)
        if exchange.call.response is None and exchange.call.error:
            self._tape.end(exchange.call)
        exchange.call.finished |= exchange.is_live
        self._expect(exchange)
        self._playing.add(exchange)
        self._tasks.start_soon(self._play, exchange)

    async def _check(self, exchange: _Exchange, check: _Check) -> None:
        call = exchange.call
        if not exchange.is_live:
            for stored in (one[_INVALID] for one in call.response if _INVALID in one):
                raise self._tape.checked(call, lambda: thaw_error(stored))  # noqa: B023
            return None
        token = _is_checking.set(True)
        try:
            return await check()
        except Exception as error:
            with self._tape.bookkeeping(call):
                call.response = [*call.response, {_INVALID: freeze_error(error, self._tape.before_saving)}]
            raise
        finally:
            _is_checking.reset(token)

    def give_up(self, id: RequestId) -> None:
        """The session no longer waits for this answer."""
        if exchange := self._waiting.pop(id, None):
            exchange.waiting.cancel()

    def close(self) -> None:
        self._is_closed = True

    async def _begin(self, message: Message, id: RequestId | None) -> _Exchange:
        self._tape.run_enclosing_tools_live()
        call, is_live = await self._tape.aopen(self._tape.described(self._request, message))
        self._calls += 1
        return _Exchange(call, id, is_live)

    def _request(self, message: Message) -> Request:
        self._server = server = self._server.in_this_run()
        content = freeze({"server": server.address, **messages.content_of(message)})
        settings = server.settings() if self._tape.freezes_requests else {}
        if message["method"] == CONNECT:
            seen = _settings_seen.get().setdefault(Digests().of(server.address), [])
            seen += [settings] * (settings not in seen)
            self._variant = seen.index(settings)
        name = message["method"]
        return Request("mcp", name, content, Codec(), variant=self._variant, details=lambda: settings)

    async def _connect(self) -> bool:
        call = self._first.call
        try:
            if not self._first.is_live:
                await wait_as_recorded(call)
                self._tape.end(call)
                return True
            call.response = {"paths": self._server.paths} if self._server.paths else {}
            with self._tape.live(call):
                await self._open()
        except Exception as error:
            self._failure = error
            return False
        call.finished = True
        return True

    async def _disconnect(self) -> None:
        self.close()
        self._reading.cancel()
        if self._real is not None:
            await self._left.wait()
        self._tasks.cancel_scope.cancel()
        call = self._first.call
        if not self._first.is_live and (stored := call.response.get(_AT_EXIT)):
            self._failure = self._tape.checked(call, lambda: thaw_error(stored))

    def _fail(self, error: Exception) -> None:
        """As a transport does: the app's block is cancelled, and the error is raised as it is left."""
        self._failure = self._failure or error
        self._tasks.cancel_scope.cancel()

    def _session_id(self) -> Any:
        return self._real[2]() if self._real else "replayed" if self._calls > 1 else None

    def _expect(self, exchange: _Exchange) -> None:
        self._latest = exchange
        if exchange.id is not None:
            self._waiting[exchange.id] = exchange

    def _deliver(self, exchange: _Exchange, item: Any) -> _Question | None:
        message = messages.as_json(item)
        question = None
        if "method" not in message:
            self._waiting.pop(message.get("id", ""), None)
        elif exchange.context.run(self._tape.open_calls) != self._opened_in:
            # The session's callbacks run outside the sender's call, so skipping that would silence them.
            exchange.context.run(self._tape.run_enclosing_calls_live)
        if "method" in message and "id" in message:
            question = _Question(messages.content_of(message), exchange.is_live)
            self._questions[message["id"]] = question
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            is_of_a_request = self._server.transport == "streamable_http" and exchange.id is not None
            self._inbox.send_nowait((exchange.context if is_of_a_request else None, item))
        return question

    # From the recording

    async def _play(self, exchange: _Exchange) -> None:
        call, has_ended = exchange.call, False
        try:
            with exchange.waiting:
                try:
                    for stored in (one for one in call.response or () if _INVALID not in one):
                        if has_ended := _ENDED in stored:
                            break
                        item = self._tape.checked(call, lambda: messages.rebuild(stored, exchange.id))  # noqa: B023
                        if question := self._deliver(exchange, item):
                            await question.replied.wait()
                finally:
                    self._playing.discard(exchange)
                if has_ended:  # the calls beside it come first
                    calls = stored[_ENDED]
                    await Wait(lambda: self._calls >= calls and not self._playing, LONGEST_START).suspend()
                await wait_as_recorded(call)
                self._tape.end(call)
        except Exception as error:
            self._fail(error)
        if has_ended and not self._failure:
            self._hang_up()

    def _hang_up(self) -> None:
        self.close()
        self._inbox.close()

    # With the real transport

    async def _send_live(self, exchange: _Exchange, item: Any) -> None:
        call = exchange.call
        self._handshake = [one for one in self._handshake if one is not item]
        with self._tape.live(call):
            outgoing = await self._open()
            self._expect(exchange)
            await outgoing.send(item)
        call.response = call.response or []
        call.finished |= exchange.id is None
        if not call.finished:
            self._tasks.start_soon(self._time, exchange)

    async def _send_unrecorded(self, item: Any) -> None:
        if self._real is not None:
            # A transport of mcp 2 works in its sender's context.
            with self._tape.live(Call("mcp", "", self._first.call.place, {})):
                await self._real[1].send(item)

    async def _time(self, exchange: _Exchange) -> None:
        with exchange.waiting, self._tape.live(exchange.call):
            await anyio.sleep_forever()

    async def _open(self) -> Any:
        """Gives the stream to the server."""
        async with self._opening:
            if self._real is None:
                self._real = real = await self._tasks.start(self._hold)
                for item in self._handshake:
                    id, answered = messages.as_json(item).get("id"), anyio.Event()
                    self._repeated |= {} if id is None else {id: answered}
                    await real[1].send(item)
                    if id is not None:
                        await answered.wait()
        assert self._real is not None
        return self._real[1]

    async def _hold(self, task_status: Any) -> None:
        is_open = False
        try:
            async with self._transport() as real:
                task_status.started(real)
                is_open = True
                with self._reading:
                    async with real[0], real[1]:
                        async for item in real[0]:
                            self._received(item)
                    self._note_end(None)
                    self._hang_up()
                    await anyio.sleep_forever()
        except Exception as error:
            if not is_open:
                raise
            self._note_end(error)
            self._fail(error)
        finally:
            self._left.set()

    def _received(self, item: Any) -> None:
        message = messages.as_json(item)
        id, is_the_answer = messages.request_of(message), "method" not in message
        if is_the_answer and id in self._repeated:
            return self._repeated.pop(id).set()
        waiting = [one for one in self._waiting.values() if one.is_live]
        exchange = self._waiting.get(id) or (waiting[-1] if waiting else self._latest)
        if is_the_answer and exchange.id == id and id in self._waiting:
            exchange.call.finished = True
            exchange.waiting.cancel()
        elif is_the_answer or exchange is self._first:  # nobody waits for it
            self._deliver(exchange, item)
            return None
        with self._tape.bookkeeping(exchange.call):
            stored = messages.store(item, exchange.id, self._tape.before_saving)
            exchange.call.response = [*(exchange.call.response or ()), stored]
        self._deliver(exchange, item)
        return None

    def _note_end(self, error: Exception | None) -> None:
        with self._tape.bookkeeping(self._latest.call):
            stored = freeze_error(error, self._tape.before_saving) if error else None
            if self._reading.cancel_called:
                self._first.call.response = self._first.call.response | {_AT_EXIT: stored}
                return
            for exchange in list(self._waiting.values()) or [self._latest]:
                if exchange is not self._first:
                    call = exchange.call
                    call.response = [*(call.response or ()), {_ENDED: self._calls}]
                    call.error, call.finished = stored, True


class _Incoming(ObjectReceiveStream[Any]):
    def __init__(self, inbox: ObjectReceiveStream[Any]) -> None:
        self._inbox = inbox
        self.last_context: Context | None = None  # in which mcp 2 runs the app's callbacks

    async def receive(self) -> Any:
        self.last_context, item = await self._inbox.receive()
        return item

    async def aclose(self) -> None:
        await self._inbox.aclose()


class _Outgoing(ObjectSendStream[Any]):
    def __init__(self, connection: Connection) -> None:
        self._connection, self.give_up = connection, connection.give_up

    async def send(self, item: Any) -> None:
        await self._connection.send(item)

    async def aclose(self) -> None:
        self._connection.close()
