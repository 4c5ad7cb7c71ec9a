"""httpx and httpx2, at their network transports. The OpenAI and Anthropic SDKs are built on them."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from harness.capture.http import messages
from harness.capture.http.exchange import Exchange, is_wanted
from harness.capture.tape import Tape
from harness.patching.wrapping import wrap_method


def install(tape: Tape, httpx: Any) -> None:
    bases = (httpx.SyncByteStream, httpx.AsyncByteStream)
    live, replayed = (type(body.__name__, (body, *bases), {}) for body in (_LiveBody, _ReplayedBody))

    def recording(exchange: Exchange, response: Any) -> Any:
        # `reason_phrase` drops what is not ASCII, and makes one up for HTTP/2, which has none.
        reason = response.extensions.get("reason_phrase", b"").decode("latin-1")
        headers = messages.header_pairs(response.headers.raw)
        head = messages.Head(response.status_code, reason, headers, response.http_version)
        exchange.response.head, response.stream = head, live(exchange, response.stream)
        return response

    def rebuilt(exchange: Exchange, head: messages.Head) -> Any:
        extensions = {"http_version": head.version.encode()}
        if head.reason or head.version.startswith("HTTP/1"):
            extensions["reason_phrase"] = head.reason.encode("latin-1")
        return httpx.Response(
            head.status, headers=head.raw_headers(), stream=replayed(exchange), extensions=extensions
        )

    def handle(original: Callable[..., Any], transport: Any, request: Any) -> Any:
        if not is_wanted(tape, headers := messages.header_pairs(request.headers.raw)):
            return original(transport, request)
        exchange = Exchange(tape, request.method, str(request.url), headers, request.read())
        if not exchange.is_live:
            head = exchange.head()
            return exchange.rebuild(lambda: rebuilt(exchange, head))
        with exchange.running():
            return recording(exchange, original(transport, request))

    async def ahandle(original: Callable[..., Any], transport: Any, request: Any) -> Any:
        if not is_wanted(tape, headers := messages.header_pairs(request.headers.raw)):
            return await original(transport, request)
        exchange = Exchange(tape, request.method, str(request.url), headers, await request.aread())
        if not exchange.is_live:
            head = await exchange.ahead()
            return exchange.rebuild(lambda: rebuilt(exchange, head))
        with exchange.running():
            return recording(exchange, await original(transport, request))

    wrap_method(httpx.HTTPTransport, "handle_request", handle)
    wrap_method(httpx.AsyncHTTPTransport, "handle_async_request", ahandle)


class _LiveBody:
    """Passes each piece on as it arrives."""

    def __init__(self, exchange: Exchange, stream: Any) -> None:
        self._exchange, self._stream = exchange, stream

    def __iter__(self) -> Iterator[bytes]:
        pieces = iter(self._stream)
        while True:
            with self._exchange.running():
                piece = next(pieces, None)
            if piece is None:
                self._exchange.response.is_read = True
                return
            self._exchange.response.pieces.append(piece)
            yield piece

    async def __aiter__(self) -> AsyncIterator[bytes]:
        pieces = aiter(self._stream)
        while True:
            with self._exchange.running():
                piece = await anext(pieces, None)
            if piece is None:
                self._exchange.response.is_read = True
                return
            self._exchange.response.pieces.append(piece)
            yield piece

    def close(self) -> None:
        self._stream.close()

    async def aclose(self) -> None:
        await self._stream.aclose()


class _ReplayedBody:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    def __iter__(self) -> Iterator[bytes]:
        yield from self._exchange.response.pieces
        self._exchange.end()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in self._exchange.response.pieces:
            yield piece
        await self._exchange.aend()
