"""httpx and httpx2, at their network transports. The OpenAI and Anthropic SDKs are built on them."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from harness.capture.http import messages
from harness.capture.http.exchange import Exchange, is_wanted, parts_to_read
from harness.capture.http.uploads import Upload
from harness.capture.tape import Tape
from harness.patching.wrapping import wrap_method


def install(tape: Tape, httpx: Any) -> None:
    bases = (httpx.SyncByteStream, httpx.AsyncByteStream)
    kinds = (_SentBody, _LiveBody, _ReplayedBody)
    sent, live, replayed = (type(body.__name__, (body, *bases), {}) for body in kinds)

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
        method, url, body = request.method, str(request.url), body_of(request)
        if tape.is_replay and isinstance(body, Upload):
            body.read(request.stream, parts_to_read(tape, method, url))
        exchange = Exchange(tape, method, url, headers, body)
        if not exchange.is_live:
            head = exchange.head()
            return exchange.rebuild(lambda: rebuilt(exchange, head))
        with copying(request, body), exchange.running():
            return recording(exchange, original(transport, request))

    async def ahandle(original: Callable[..., Any], transport: Any, request: Any) -> Any:
        if not is_wanted(tape, headers := messages.header_pairs(request.headers.raw)):
            return await original(transport, request)
        method, url, body = request.method, str(request.url), body_of(request)
        if tape.is_replay and isinstance(body, Upload):
            await body.aread(request.stream, parts_to_read(tape, method, url))
        exchange = Exchange(tape, method, url, headers, body)
        if not exchange.is_live:
            head = await exchange.ahead()
            return exchange.rebuild(lambda: rebuilt(exchange, head))
        with copying(request, body), exchange.running():
            return recording(exchange, await original(transport, request))

    def body_of(request: Any) -> bytes | Upload:
        return b"".join(request.stream) if isinstance(request.stream, httpx.ByteStream) else Upload()

    @contextmanager
    def copying(request: Any, body: bytes | Upload) -> Iterator[None]:
        stream = request.stream
        if isinstance(body, Upload):
            request.stream = sent(body, stream)
        try:
            yield
        finally:
            request.stream = stream

    wrap_method(httpx.HTTPTransport, "handle_request", handle)
    wrap_method(httpx.AsyncHTTPTransport, "handle_async_request", ahandle)


class _SentBody:
    def __init__(self, upload: Upload, stream: Any) -> None:
        self._upload, self._stream = upload, stream

    def __iter__(self) -> Iterator[bytes]:
        return self._upload.copied(self._stream)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._upload.acopied(self._stream)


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
