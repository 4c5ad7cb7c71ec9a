"""aiohttp, at its connections, so that middlewares, tracing, cookies and redirects all run in a replay.

A call begins when a request asks the connector for a connection, and has its head when the response has
started. A replay gives the request a connection that answers with the recorded head. So aiohttp itself writes
the body, parses the head and builds the response, whichever release it is. A body that is not plain bytes is
copied as aiohttp writes it, and a replay looks such a request up only once it is written.
"""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import Any

from harness.capture.http import bodies, messages
from harness.capture.http.exchange import Exchange, expected, is_wanted
from harness.capture.http.uploads import PARTS_SENT, Upload, run_in
from harness.capture.tape import Tape
from harness.patching.wrapping import wrap_method
from harness.values.frozen import Frozen

_READS = ("read", "readany", "readchunk", "readexactly", "readuntil")  # `readline` calls the last
_PENDING = "_agno_port_exchange"  # on a connection's protocol, until its response starts
_CONNECTED = "connected"  # so an error belongs to the response
_TRACED = "traced"  # what the connector told the session's trace configs
_CONNECTORS_EVENTS = ("send_connection_", "send_dns_")
# Format 2 has a request and its redirects as one call.
_redirected: ContextVar[_ReplayedServer | None] = ContextVar("redirected aiohttp request", default=None)


def install(tape: Tape, aiohttp: Any) -> None:
    async def connect(
        original: Callable[..., Any], connector: Any, req: Any, traces: Any, *args: Any, **kwargs: Any
    ) -> Any:
        if not is_wanted(tape, headers := messages.header_pairs(req.headers)):
            return await original(connector, req, traces, *args, **kwargs)
        body = _body(aiohttp, req)
        if tape.is_replay:
            server = _redirected.get() or _ReplayedServer(aiohttp, tape, req, headers, body)
            return await server.connect(connector, req, traces)
        exchange = Exchange(tape, req.method, str(req.url), headers, body)
        if not exchange.is_live:  # a renewal reuses it
            server = _ReplayedServer(aiohttp, tape, req, headers, body)
            server._exchange = exchange
            return await server.connect(connector, req, traces)
        extras = exchange.response.extras
        traces = [_NotingTrace(trace, {} if index else extras) for index, trace in enumerate(traces)]
        with exchange.running():
            connection = await original(connector, req, traces, *args, **kwargs)
        extras[_CONNECTED], vars(connection.protocol)[_PENDING] = True, exchange
        if isinstance(body, Upload):
            _copy_as_written(req, body)
        return connection

    async def start(original: Callable[..., Any], response: Any, connection: Any) -> Any:
        exchange = getattr(connection.protocol, "__dict__", {}).pop(_PENDING, None)
        if exchange is None:
            return await original(response, connection)
        with exchange.running():
            started = await original(response, connection)
        with tape.bookkeeping(exchange.call):
            _record(exchange, response)
        return started

    wrap_method(aiohttp.BaseConnector, "connect", connect)
    wrap_method(aiohttp.ClientResponse, "start", start)


def _body(aiohttp: Any, request: Any) -> bytes | Upload:
    body = request.body._value if isinstance(request.body, aiohttp.BytesPayload) else request.body
    return bytes(body or b"") if isinstance(body, bytes | bytearray | memoryview | None) else Upload()


def _copy_as_written(request: Any, upload: Upload, most: int | None = None) -> asyncio.Event:
    """The event is set once the body, or the `most` parts that are to be written, has been."""
    is_written, write_bytes = asyncio.Event(), request.write_bytes

    async def copying(writer: Any, *args: Any, **kwargs: Any) -> None:
        write, write_eof = writer.write, writer.write_eof

        async def write_part(chunk: Any, **options: Any) -> None:
            upload.add(chunk)
            await write(chunk, **options)
            await stop_as_recorded()

        async def stop_as_recorded() -> None:
            if len(upload.parts) == most:
                is_written.set()
                await asyncio.Event().wait()  # until the response cancels it

        async def end(*last: Any) -> None:
            upload.is_over = True
            await write_eof(*last)

        del request.write_bytes  # a middleware may send the request again
        writer.write, writer.write_eof = write_part, end
        try:
            await stop_as_recorded()
            await write_bytes(writer, *args, **kwargs)
        finally:
            is_written.set()

    request.write_bytes = copying
    return is_written


class _NotingTrace:
    """What the connector gets in place of a trace. The app's callbacks run outside the call."""

    def __init__(self, trace: Any, extras: dict[str, Frozen]) -> None:
        self._trace, self._extras, self._context = trace, extras, copy_context()

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._trace, name)

        async def send(*args: Any) -> None:
            self._extras.setdefault(_TRACED, []).append([name, *map(str, args)])
            await run_in(self._context, found(*args))

        return send if name.startswith(_CONNECTORS_EVENTS) else found


def _record(exchange: Exchange, response: Any) -> None:
    recorded, content = exchange.response, response.content
    headers, version = messages.header_pairs(response.raw_headers), "HTTP/{}.{}".format(*response.version)
    reason = (response.reason or "").encode(errors="surrogateescape").decode("latin-1")
    recorded.head = messages.Head(response.status, reason, headers, version)
    del recorded.extras[_CONNECTED]
    recorded.is_read = content.at_eof()
    if recorded.is_read:  # it may be the one reader that all empty bodies share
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
    """The other end of one replayed call."""

    def __init__(
        self, aiohttp: Any, tape: Tape, request: Any, headers: messages.Headers, body: bytes | Upload
    ) -> None:
        self._aiohttp, self._tape, self._headers, self._body = aiohttp, tape, headers, body
        self._method, self._url = request.method, str(request.url)
        self._expected = expected(tape, self._method, self._url) if isinstance(body, Upload) else None
        self._is_written: asyncio.Event | None = None
        self._redirects_served = 0

    @functools.cached_property
    def _exchange(self) -> Exchange:
        body: Any = self._body
        if self._expected and "form" in self._expected.request:  # as format 2 has a multipart body
            content_type = messages.header_of(self._headers, "content-type")
            body = bodies.fields_in(b"".join(body.parts), content_type) or body
        return Exchange(self._tape, self._method, self._url, self._headers, body)

    async def connect(self, connector: Any, request: Any, traces: Any) -> Any:
        is_first = _redirected.get() is None
        _redirected.set(None)
        if is_first:
            await self._begin(request, traces)
        loop = asyncio.get_running_loop()
        protocol = self._aiohttp.client_proto.ResponseHandler(loop)
        protocol.connection_made(_Transport())
        protocol.force_close()  # or the connector would keep it for another request
        protocol.read = functools.partial(self._answer, protocol, protocol.read)
        if request._continue is not None and not request._continue.done():
            request._continue.set_result(True)
        return self._aiohttp.connector.Connection(connector, request.connection_key, protocol, loop)

    async def _begin(self, request: Any, traces: Any) -> None:
        """Do what the live connector did."""
        call = self._expected if isinstance(self._body, Upload) else self._exchange.call
        response = (call and call.response) or {}
        extras, most = response.get("extras", {}), call.request.get(PARTS_SENT) if call else None
        for name, *args in extras.get(_TRACED, ()):
            for trace in traces if name.startswith(_CONNECTORS_EVENTS) else ():
                await getattr(trace, name)(*args)
        could_not_connect = "status" not in response and not extras.get(_CONNECTED)
        if isinstance(self._body, Upload) and not (could_not_connect and most == 0):
            self._is_written = _copy_as_written(request, self._body, most)
        elif could_not_connect:
            await self._exchange.ahead()

    async def _answer(self, protocol: Any, parse: Callable[[], Any]) -> tuple[Any, Any]:
        # A server answers after the request is sent. One turn of the loop runs aiohttp's task for that, and
        # one tells the response of it. Before 3.11 it would else keep its connection, or seem cancelled.
        if self._is_written:
            await self._is_written.wait()
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        head = await self._exchange.ahead()
        redirect = next(iter(self._exchange.response.redirects[self._redirects_served :]), None)
        protocol.data_received((redirect or head).as_sent())
        message, body = await parse()
        if redirect:
            self._redirects_served += 1
            _redirected.set(self)
        elif not body.at_eof():
            # The recorded pieces are past the parser: unpacked, and no longer of the length in the head.
            return message, _body_class(self._aiohttp)(protocol, self._exchange)
        body.feed_eof()
        return message, body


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
