"""aiohttp, at its session. It follows redirects below this, so they are part of one call.

A replay lets the session make its request, on connections that answer with the recorded heads. So aiohttp
itself parses them, follows the redirects and builds the response, whichever release it is.
"""

from __future__ import annotations

import asyncio
import functools
import io
import json
from collections.abc import AsyncIterable, AsyncIterator, Callable, Mapping
from contextvars import ContextVar
from typing import Any

from harness.capture.http import bodies, messages
from harness.capture.http.exchange import Exchange, is_wanted
from harness.capture.tape import Tape
from harness.patching.wrapping import wrap_method

_READS = ("read", "readany", "readchunk", "readexactly", "readuntil")  # `readline` calls the last
_replayed: ContextVar[_ReplayedServer | None] = ContextVar("replayed aiohttp request", default=None)


def install(tape: Tape, aiohttp: Any) -> None:
    async def request(
        original: Callable[..., Any], session: Any, method: str, url: Any, **options: Any
    ) -> Any:
        headers = messages.header_pairs(session._prepare_headers(options.get("headers")))
        if not is_wanted(tape, headers):
            return await original(session, method, url, **options)
        address = session._build_url(url).extend_query(options.get("params") or {})
        exchange = Exchange(tape, method, str(address), headers, await _body(aiohttp, options))
        check = options.pop("raise_for_status", None)
        check = session._raise_for_status if check is None else check
        if exchange.is_live:
            with exchange.running():
                response = await original(session, method, url, **options, raise_for_status=False)
            _record(exchange, response)
        else:
            if options.get("middlewares") or getattr(session, "_middlewares", None):
                options["middlewares"] = ()  # they are inside the call, so what they ask for is not stored
            token = _replayed.set(_ReplayedServer(aiohttp, exchange))
            try:
                with exchange.running():
                    response = await original(session, method, url, **options, raise_for_status=False)
            finally:
                _replayed.reset(token)
        if callable(check):
            await check(response)
        elif check:
            response.raise_for_status()
        return response

    async def connect(
        original: Callable[..., Any], connector: Any, req: Any, *args: Any, **kwargs: Any
    ) -> Any:
        server = _replayed.get()
        return server.connect(connector, req) if server else await original(connector, req, *args, **kwargs)

    wrap_method(aiohttp.ClientSession, "_request", request)
    wrap_method(aiohttp.BaseConnector, "connect", connect)


async def _body(aiohttp: Any, options: dict[str, Any]) -> Any:
    """Bytes, or a form's fields. What can be read only once is put back into `options`."""
    data = options.get("data")
    if options.get("json") is not None:
        return json.dumps(options["json"], default=str).encode()
    if isinstance(data, aiohttp.FormData):
        return [(field["name"], _field(value)) for field, _, value in data._fields]
    if isinstance(data, (Mapping, list, tuple)):
        return [
            (str(name), _field(value))
            for name, value in (data.items() if isinstance(data, Mapping) else data)
        ]
    if isinstance(data, AsyncIterable):
        parts = [part async for part in data]
        options["data"] = _again(parts)
        return b"".join(parts)
    if isinstance(data, io.IOBase) and not data.seekable():
        data = options["data"] = data.read()
    return await data.as_bytes() if isinstance(data, aiohttp.Payload) else _bytes(data or b"")


async def _again(parts: list[bytes]) -> AsyncIterator[bytes]:
    for part in parts:
        yield part


def _field(value: Any) -> str:
    return bodies.as_text(_bytes(value), "")[0]


def _bytes(value: Any) -> bytes:
    if isinstance(value, io.IOBase) and value.seekable():
        position, content = value.tell(), value.read()
        value.seek(position)
        value = content
    return bytes(value) if isinstance(value, (bytes, bytearray, memoryview)) else str(value).encode()


def _head(response: Any) -> messages.Head:
    headers, version = messages.header_pairs(response.raw_headers), "HTTP/{}.{}".format(*response.version)
    reason = (response.reason or "").encode(errors="surrogateescape").decode("latin-1")
    return messages.Head(response.status, reason, headers, version, str(response.url))


def _record(exchange: Exchange, response: Any) -> None:
    recorded, content = exchange.response, response.content
    recorded.head, recorded.redirects = _head(response), [_head(earlier) for earlier in response.history]
    recorded.is_read = content.at_eof()
    if recorded.is_read:  # a middleware has read it, or it is the one reader that all empty bodies share
        recorded.pieces = [response._body] if response._body else []
        return
    reader = type(content)

    def take(self: Any, size: int) -> bytes:
        recorded.pieces.append(reader._read_nowait_chunk(self, size))
        return recorded.pieces[-1]

    def take_together(self: Any, size: int) -> bytes:
        """What one read gave is one piece, in however many packets it came."""
        first = len(recorded.pieces)
        data: bytes = reader._read_nowait(self, size)
        recorded.pieces[first:] = [data] if data else []
        recorded.is_read = self.at_eof()
        return data

    def watched(name: str) -> Callable[..., Any]:
        async def read(self: Any, *args: Any, **kwargs: Any) -> Any:
            with exchange.running():
                data = await getattr(reader, name)(self, *args, **kwargs)
            recorded.is_read = self.at_eof()
            return data

        return read

    methods = {name: watched(name) for name in _READS}
    methods |= {"_read_nowait_chunk": take, "_read_nowait": take_together}
    content.__class__ = type(reader.__name__, (reader,), {"__slots__": (), **methods})


class _ReplayedServer:
    """The other end of one replayed call. Each connection gets the next head."""

    def __init__(self, aiohttp: Any, exchange: Exchange) -> None:
        self._aiohttp, self._exchange = aiohttp, exchange
        response = exchange.response
        self._heads = [*response.redirects, response.head] if response.head else []

    def connect(self, connector: Any, request: Any) -> Any:
        loop = asyncio.get_running_loop()
        protocol = self._aiohttp.client_proto.ResponseHandler(loop)
        protocol.connection_made(_Transport())
        protocol.force_close()  # or the connector would keep it for another request
        protocol.read = functools.partial(self._answer, protocol, protocol.read)
        return self._aiohttp.connector.Connection(connector, request.connection_key, protocol, loop)

    async def _answer(self, protocol: Any, parse: Callable[[], Any]) -> tuple[Any, Any]:
        # A server answers after the request is sent. One turn of the loop runs aiohttp's task for that, and
        # one tells the response of it. Before 3.11 it would else keep its connection, or seem cancelled.
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        last = await self._exchange.ahead()
        head = self._exchange.rebuild(self._next_head)
        protocol.data_received(head.as_sent())
        message, body = await parse()
        # The recorded pieces are past the parser: unpacked, and no longer of the length in the head.
        if head == last and not body.at_eof():
            return message, _body_class(self._aiohttp)(protocol, self._exchange)
        body.feed_eof()  # a redirect's is not recorded
        return message, body

    def _next_head(self) -> messages.Head:
        if not self._heads:
            raise LookupError("the live run did not follow this redirect")
        return self._heads.pop(0)


class _Transport(asyncio.Transport):
    def _ignore(self, *args: Any, **kwargs: Any) -> None:
        """Nothing is on the other end."""

    write = writelines = pause_reading = resume_reading = close = abort = _ignore

    def is_closing(self) -> bool:
        return False


@functools.cache
def _body_class(aiohttp: Any) -> type:
    class StreamReader(aiohttp.StreamReader):  # type: ignore[misc]
        """Starts with the first piece, and gets each other when its reader would have waited for it."""

        def __init__(self, protocol: Any, exchange: Exchange) -> None:
            pieces = exchange.response.pieces
            # The limit is that of a line, and the live reader accepted them all.
            super().__init__(protocol, max(2**16, sum(map(len, pieces))), loop=asyncio.get_running_loop())
            self._exchange, self._left = exchange, pieces[::-1]
            self._is_chunked = exchange.head().header("transfer-encoding").lower() == "chunked"
            if self._is_chunked:
                self.begin_http_chunk_receiving()
            self._feed()

        def _feed(self) -> None:
            if self._left:
                self.feed_data(self._left.pop())
                if self._is_chunked:
                    self.end_http_chunk_receiving()
            if not self._left and self._exchange.response.is_read:
                self.feed_eof()

        async def _wait(self, func_name: str) -> None:
            if not self._left:
                await self._exchange.aend()
            self._feed()

        async def wait_eof(self) -> None:
            while not self.is_eof():
                await self._wait("wait_eof")

    return StreamReader
