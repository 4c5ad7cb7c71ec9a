"""curl_cffi, at the handle that its sessions drive. Python's sockets never see libcurl's traffic.

A request is a series of `setopt` calls, so the seam keeps each handle's options and builds the request from
them when the transfer starts. A live run puts its own header and write callbacks in front of the app's. A
replay calls the app's callbacks with the recorded lines and pieces, and answers `getinfo` from the recording.
"""

from __future__ import annotations

import asyncio
import functools
import io
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from harness.capture.http import cookies, messages
from harness.capture.http.exchange import Exchange, is_wanted
from harness.capture.network import Guard
from harness.capture.tape import Tape
from harness.patching.wrapping import wrap_method
from harness.values.frozen import Frozen

_PAUSE, _ABORT = 0x10000001, 0xFFFFFFFF  # what a write callback may return
_WRITE_ERROR = 23
# A body that libcurl fetches by itself cannot be matched, and a websocket is no request.
_NOT_RECORDED = ("MIMEPOST", "HTTPPOST", "READDATA", "READFUNCTION", "CONNECT_ONLY")
_COOKIES = ("COOKIELIST", "COOKIECHANGES")
_SECONDS_TO_ASK = 0.5  # waited out only if a stream has no piece: then its reader waits for the end first
_STATE = "_agno_port_handle"


@dataclass
class _Handle:
    """What the seam keeps on each `Curl` object."""

    options: dict[str, Any] = field(default_factory=dict)
    exchange: Exchange | None = None  # its latest transfer
    task: asyncio.Future[None] | None = None  # of an async replay
    resumed: asyncio.Event | None = None
    pieces: Iterator[bytes] | None = None  # of a replayed sync stream
    to_error: Callable[[Any], BaseException] | None = None
    streams_to: int | None = None  # the thread in which a session set the handle up for a stream
    is_asked: threading.Event = field(default_factory=threading.Event)  # about its replayed response


def install(guard: Guard, tape: Tape, curl_cffi: Any) -> None:
    seam = _CurlSeam(guard, tape, curl_cffi)
    for name in ("setopt", "reset", "duphandle", "getinfo", "pause", "perform"):
        if hasattr(curl_cffi.Curl, name):
            wrap_method(curl_cffi.Curl, name, getattr(seam, name))
    wrap_method(curl_cffi.AsyncCurl, "add_handle", seam.add_handle)
    wrap_method(curl_cffi.AsyncCurl, "remove_handle", seam.remove_handle)
    # Newer releases drive a sync stream themselves, and not through `perform`.
    if stream := getattr(sys.modules.get("curl_cffi.requests.streams"), "_StreamBody", None):
        wrap_method(stream, "start", seam.start_stream)
        wrap_method(stream, "read", seam.read_stream)


def _state(curl: Any) -> _Handle:
    handle: _Handle = vars(curl).setdefault(_STATE, _Handle())
    return handle


class _CurlSeam:
    """Each public method wraps curl_cffi's method of that name, which it gets as `original`."""

    def __init__(self, guard: Guard, tape: Tape, curl_cffi: Any) -> None:
        self._guard, self._tape, self._library = guard, tape, curl_cffi
        self._setopt = curl_cffi.Curl.setopt
        self._option_names = {int(option): option.name for option in curl_cffi.CurlOpt}

    def setopt(self, original: Callable[..., Any], curl: Any, option: Any, value: Any) -> Any:
        name, options = self._option_names.get(option, ""), _state(curl).options
        if name.endswith("DATA") and name.startswith(("WRITE", "HEADER")):
            options[name.replace("DATA", "FUNCTION")] = functools.partial(_write_to, value)
        elif name == "HTTPGET":
            options.update(POST=0, NOBODY=0, POSTFIELDS=None)
        else:
            options[name] = value
        if name == "WRITEFUNCTION" and (getattr(value, "__module__", None) or "").startswith("curl_cffi"):
            _state(curl).streams_to = threading.get_ident()
        # With no URL libcurl reaches nothing, even if something drives it past these hooks.
        return 0 if name == "URL" and self._guard.is_offline else original(curl, option, value)

    def reset(self, original: Callable[..., Any], curl: Any) -> Any:
        vars(curl).pop(_STATE, None)
        return original(curl)

    def duphandle(self, original: Callable[..., Any], curl: Any) -> Any:
        copy = original(curl)
        _state(copy).options.update(_state(curl).options)
        return copy

    def getinfo(self, original: Callable[..., Any], curl: Any, option: Any) -> Any:
        exchange, name = _state(curl).exchange, self._library.CurlInfo(option).name
        if exchange is None:
            return original(curl, option)
        if name in _COOKIES:
            return self._cookies(exchange, name, original(curl, option))
        if not exchange.is_live:
            _state(curl).is_asked.set()
            return exchange.rebuild(lambda: _as_curl_gives(exchange.response.extras[name]))
        value = original(curl, option)
        exchange.response.extras[name] = _readable(value)
        return value

    def _cookies(self, exchange: Exchange, name: str, lines: list[bytes]) -> Any:
        """Each line is in the Netscape format, and so ends in the cookie's expiry, name and value."""
        extras = exchange.response.extras
        if not exchange.is_live:
            return _as_curl_gives(extras[name]) if name in extras else lines
        with self._tape.bookkeeping(exchange.call):
            stored = []
            for *start, expiry, cookie, value in (line.split("\t") for line in _readable(lines)):
                held = cookies.conceal(cookie, value.strip('"'), self._tape.secrets)
                lasts = "0" if expiry.isdigit() and int(expiry) > time.time() else expiry  # for any replay
                stored.append("\t".join([*start, lasts, cookie, value.replace(value.strip('"'), held)]))
            extras |= {name: stored} if stored else {}
        return lines

    def pause(self, original: Callable[..., Any], curl: Any, action: int) -> Any:
        if (resumed := _state(curl).resumed) is None:
            return original(curl, action)
        resumed.set()
        return 0

    def perform(self, original: Callable[..., Any], curl: Any, *args: Any, **kwargs: Any) -> Any:
        if (exchange := self._open(curl)) is None:
            return original(curl, *args, **kwargs)
        if exchange.is_live:
            with exchange.running():
                original(curl, *args, **kwargs)
            exchange.response.is_read = True
        else:
            handle = _state(curl)
            handle.is_asked.clear()
            try:
                for piece in _play_head(curl, exchange):
                    self._write(curl, piece)
                exchange.end()
            finally:
                # Older sessions run a stream in a thread, and deadlock if it ends before they expect it.
                if handle.streams_to not in (None, threading.get_ident()):
                    handle.is_asked.wait(_SECONDS_TO_ASK)
        return None

    def add_handle(self, original: Callable[..., Any], multi: Any, curl: Any) -> Any:
        if (exchange := self._open(curl)) is None:
            return original(multi, curl)
        if not exchange.is_live:
            task = _state(curl).task = asyncio.ensure_future(self._play(curl, exchange))
            return task
        started, future = time.perf_counter(), original(multi, curl)

        def ended(_: Any) -> None:
            exchange.call.seconds = time.perf_counter() - started
            with suppress(Exception, asyncio.CancelledError), exchange.running():
                future.result()
                exchange.response.is_read = True

        future.add_done_callback(ended)
        return future

    def remove_handle(self, original: Callable[..., Any], multi: Any, curl: Any) -> None:
        task = _state(curl).task
        if task is None:
            original(multi, curl)
        else:
            task.cancel()

    def start_stream(self, original: Callable[..., Any], body: Any, to_error: Callable[..., Any]) -> None:
        handle, exchange = _state(body.curl), self._open(body.curl)
        if exchange is None:
            original(body, to_error)
        elif exchange.is_live:

            def noted(error: Exception) -> Any:
                with suppress(Exception), exchange.running():
                    raise error
                return to_error(error)

            started = time.perf_counter()
            original(body, noted)
            exchange.call.seconds = round(time.perf_counter() - started, 6)
        else:
            handle.to_error = to_error
            try:
                handle.pieces = iter(_play_head(body.curl, exchange))
                if not exchange.response.pieces and exchange.call.error:
                    exchange.end()
            except self._library.CurlError as error:
                raise to_error(error) from None

    def read_stream(self, original: Callable[..., Any], body: Any) -> Any:
        handle = _state(body.curl)
        if handle.exchange is None or body._closed:
            return original(body)
        if handle.pieces is None or handle.to_error is None:
            piece = original(body)
            handle.exchange.response.is_read = piece is None and not body._closed
            return piece
        try:
            if (piece := next(handle.pieces, None)) is None:
                handle.exchange.end()
        except self._library.CurlError as error:
            raise handle.to_error(error) from None
        return piece

    def _open(self, curl: Any) -> Exchange | None:
        handle = _state(curl)
        options, handle.exchange = handle.options, None
        url = _bytes(options.get("URL", b"")).decode(errors="backslashreplace")
        lines = (_bytes(line).partition(b":") for line in options.get("HTTPHEADER") or ())
        headers = messages.header_pairs((name, value.strip()) for name, _, value in lines)
        if not is_wanted(self._tape, headers) or any(options.get(name) for name in _NOT_RECORDED):
            self._guard.report(f"reach {url.partition('?')[0]} through curl_cffi")
            return None
        body = options.get("POSTFIELDS")
        implied = "HEAD" if options.get("NOBODY") else "POST" if options.get("POST") or body else "GET"
        method = _bytes(options.get("CUSTOMREQUEST") or implied).decode()
        url = url if "://" in url else f"http://{url}"
        handle.exchange = Exchange(self._tape, method, url, headers, _bytes(body or b""))
        if handle.exchange.is_live:
            self._record(curl, handle.exchange)
        return handle.exchange

    def _record(self, curl: Any, exchange: Exchange) -> None:
        lines: list[bytes] = []
        option, pieces = self._library.CurlOpt, exchange.response.pieces
        keep_line: Any = _keeping(lines, _callback(curl, "HEADERFUNCTION"))
        # Older releases take HEADERFUNCTION for a new HEADERDATA, and go on writing to it as to a file.
        keep_line.write = keep_line
        self._setopt(curl, option.HEADERDATA, keep_line)
        self._setopt(curl, option.HEADERFUNCTION, keep_line)
        self._setopt(curl, option.WRITEFUNCTION, _keeping(pieces, _callback(curl, "WRITEFUNCTION")))

        def complete() -> None:
            heads = _heads_in(lines)
            if not heads and (exchange.response.pieces or exchange.response.is_read):
                heads = [messages.Head(0, "", [], version="")]  # another protocol, such as FTP
            if heads:
                *exchange.response.redirects, exchange.response.head = heads

        exchange.complete = complete

    def _write(self, curl: Any, piece: bytes) -> bool:
        """Whether the app took it."""
        result = _callback(curl, "WRITEFUNCTION")(piece)
        if result == _ABORT:
            raise self._library.CurlError("Failure writing output to destination", _WRITE_ERROR)
        return bool(result != _PAUSE)

    async def _play(self, curl: Any, exchange: Exchange) -> None:
        resumed = _state(curl).resumed = asyncio.Event()
        await exchange.ahead()
        for piece in _play_head(curl, exchange):
            while not self._write(curl, piece):
                resumed.clear()
                await resumed.wait()
        await exchange.aend()


def _callback(curl: Any, name: str) -> Callable[[bytes], Any]:
    """Left to itself, libcurl prints a body and drops the headers."""
    default = sys.stdout.buffer.write if name == "WRITEFUNCTION" else len
    return _state(curl).options.get(name) or default


def _write_to(buffer: Any, data: bytes) -> None:
    buffer.write(data)


def _keeping(kept: list[bytes], write: Callable[[bytes], Any]) -> Callable[[bytes], Any]:
    def keep(data: bytes) -> Any:
        if (result := write(data)) != _PAUSE:  # libcurl offers a refused piece again
            kept.append(data)
        return len(data) if result is None else result

    return keep


def _play_head(curl: Any, exchange: Exchange) -> list[bytes]:
    """Gives the pieces that follow it."""
    for head in (*exchange.response.redirects, exchange.head()):
        for line in io.BytesIO(head.as_sent() if head.version else b""):
            _callback(curl, "HEADERFUNCTION")(line)
    return exchange.response.pieces


def _heads_in(lines: list[bytes]) -> list[messages.Head]:
    heads: list[messages.Head] = []
    for line in (line.decode("latin-1").rstrip("\r\n") for line in lines):
        if line.startswith("HTTP/"):
            version, status, reason = (*line.split(" ", 2), "")[:3]
            heads.append(messages.Head(int(status), reason, [], version))
        elif heads and ":" in line:
            name, _, value = line.partition(":")
            # A bare `strip` would also take the bytes 85 and A0, with which a UTF-8 character may end.
            heads[-1].headers.append((name, value.strip(" \t")))
    return heads


def _bytes(value: Any) -> bytes:
    return value.encode() if isinstance(value, str) else bytes(value)


def _readable(value: Any) -> Frozen:
    """Text, since a URL among them may hold a key."""
    if isinstance(value, list):
        return [_readable(item) for item in value]
    return value.decode("latin-1") if isinstance(value, bytes) else value


def _as_curl_gives(value: Frozen) -> Any:
    if isinstance(value, list):
        return [_as_curl_gives(item) for item in value]
    return messages.as_bytes(value) if isinstance(value, str) else value
