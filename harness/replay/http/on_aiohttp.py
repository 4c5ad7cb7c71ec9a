"""aiohttp, at its session. It follows redirects below this, so they are part of one call."""

from __future__ import annotations

import functools
import io
import json
from collections.abc import AsyncIterable, AsyncIterator, Callable, Mapping
from types import SimpleNamespace
from typing import Any

from harness.replay.http import bodies, messages, vcr_stubs
from harness.replay.http.exchange import Exchange, is_wanted
from harness.replay.patching import wrap_method
from harness.replay.tape import Tape

_READS = ("read", "readany", "readchunk", "readexactly", "readuntil")  # `readline` calls the last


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
            _listen(exchange, response)
        else:
            await exchange.ahead()
            response = exchange.rebuild(lambda: _played(aiohttp, exchange, method, headers))
        if callable(check):
            await check(response)
        elif check:
            response.raise_for_status()
        return response

    wrap_method(aiohttp.ClientSession, "_request", request)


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
    return messages.Head(response.status, response.reason or "", headers, version, str(response.url))


def _listen(exchange: Exchange, response: Any) -> None:
    heard, content = exchange.response, response.content
    heard.head, heard.redirects = _head(response), [_head(earlier) for earlier in response.history]
    heard.is_read = content.at_eof()
    if heard.is_read:  # aiohttp shares one reader among all empty bodies
        return
    reader = type(content)

    def take(self: Any, size: int) -> bytes:
        heard.pieces.append(reader._read_nowait_chunk(self, size))
        return heard.pieces[-1]

    def watched(name: str) -> Callable[..., Any]:
        async def read(self: Any, *args: Any, **kwargs: Any) -> Any:
            with exchange.running():
                data = await getattr(reader, name)(self, *args, **kwargs)
            heard.is_read = self.at_eof()
            return data

        return read

    methods = {name: watched(name) for name in _READS} | {"_read_nowait_chunk": take}
    content.__class__ = type(reader.__name__, (reader,), {"__slots__": (), **methods})


def _played(aiohttp: Any, exchange: Exchange, method: str, headers: messages.Headers) -> Any:
    stubs = vcr_stubs.load("aiohttp_stubs")
    response_class, body_class = _classes(aiohttp, stubs)

    def build(head: messages.Head, history: list[Any]) -> Any:
        request = SimpleNamespace(url=head.url, method=method.upper(), headers=dict(headers))
        response = stubs.build_response(request, head.for_vcr(), history)
        response.version = aiohttp.HttpVersion(*map(int, head.version.removeprefix("HTTP/").split(".")))
        return response

    response = build(exchange.head(), [build(head, []) for head in exchange.response.redirects])
    response.__class__, response.content = response_class, body_class(exchange)
    response._body, response._traces, response._released = None, [], False
    return response


@functools.cache
def _classes(aiohttp: Any, stubs: Any) -> tuple[type, type]:
    class Body(stubs.MockStream):  # type: ignore[misc]
        """Gets each piece when its reader would have waited for it."""

        def __init__(self, exchange: Exchange) -> None:
            pieces = exchange.response.pieces
            super().__init__(b"")
            self._exchange, self._left = exchange, pieces[::-1]
            self._eof = not pieces and exchange.response.is_read
            self._high_water = max(2**17, sum(map(len, pieces)))  # the longest line that it accepts

        async def _wait(self, func_name: str) -> None:
            if self._left:
                self.feed_data(self._left.pop())
            else:
                await self._exchange.aend()
            if not self._left and self._exchange.response.is_read:
                self.feed_eof()

    # vcrpy's own versions of these ignore the charset and the content type.
    real = {name: getattr(aiohttp.ClientResponse, name) for name in ("read", "text", "json")}
    return type("ClientResponse", (stubs.MockClientResponse,), real), Body
