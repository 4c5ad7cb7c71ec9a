"""`http.client`, and with it urllib, urllib3 and requests.

A live response is copied as its reader takes it from the socket. A replay gives the connection a socket
that holds those bytes, so all the parsing above it runs as it did.
"""

from __future__ import annotations

import dataclasses
import io
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from harness.capture.http import messages
from harness.capture.http.exchange import Exchange, is_wanted, parts_to_read
from harness.capture.http.uploads import Upload
from harness.capture.network import Guard
from harness.capture.tape import Tape
from harness.patching.wrapping import wrap_method

_PENDING = "_agno_port_exchange"  # on a connection, from its request until its response
_SENT = "sent"  # the request went out, so an error belongs to `getresponse`
_BROKE_OFF = "broke_off"  # the server closed the connection before the body's end


def install(tape: Tape, client: Any) -> None:
    def request(
        original: Callable[..., Any],
        conn: Any,
        method: str,
        url: str,
        body: Any = None,
        headers: Any = None,
        **options: Any,
    ) -> Any:
        pairs, headers = messages.header_pairs(headers), headers or {}
        if _PENDING in vars(conn) or not is_wanted(tape, pairs):  # urllib3 may have opened it already
            return original(conn, method, url, body, headers, **options)
        scheme = "https" if conn.default_port == client.HTTPS_PORT else "http"
        host, port = (conn._tunnel_host, conn._tunnel_port) if conn._tunnel_host else (conn.host, conn.port)
        address = _absolute(url, scheme, host, port)
        body, content = _with_its_content(tape, method, address, body, _blocks(body, conn, "latin-1"))
        exchange = Exchange(tape, method, address, pairs, content)
        if exchange.is_live:
            with exchange.running():
                original(conn, method, url, body, headers, **options)
            exchange.response.extras[_SENT] = True
        else:
            if not exchange.response.extras.get(_SENT):
                exchange.head()
            conn.sock = _ReplayedSocket(exchange)
            original(conn, method, url, body, headers, **options)
        vars(conn)[_PENDING] = exchange
        return None

    def getresponse(original: Callable[..., Any], conn: Any) -> Any:
        exchange = vars(conn).pop(_PENDING, None)
        if exchange is None:
            return original(conn)
        if exchange.is_live:
            with exchange.running():
                response = original(conn)
            with tape.bookkeeping(exchange.call):
                _record(exchange, response)
            return response
        try:
            return original(conn)
        finally:
            conn.sock = None

    def close(original: Callable[..., Any], conn: Any) -> Any:
        vars(conn).pop(_PENDING, None)
        return original(conn)

    wrap_method(client.HTTPConnection, "request", request)
    wrap_method(client.HTTPConnection, "getresponse", getresponse)
    wrap_method(client.HTTPConnection, "close", close)


def install_in_urllib3(guard: Guard, tape: Tape, pools: Any) -> None:
    """urllib3 connects before it tells the connection of the request, so this sits in the pool."""

    def make_request(
        original: Callable[..., Any], pool: Any, conn: Any, method: str, url: str, **options: Any
    ) -> Any:
        if not is_wanted(tape, headers := messages.header_pairs(options.get("headers"))):
            return original(pool, conn, method, url, **options)
        address, body = _absolute(url, pool.scheme, pool.host, pool.port), options.get("body")
        options["body"], content = _with_its_content(
            tape, method, address, body, _blocks(body, conn, "utf-8")
        )
        exchange = Exchange(tape, method, address, headers, content)
        if not exchange.is_live:
            exchange.head()
            conn.sock, conn.is_verified = _ReplayedSocket(exchange), True
            # botocore would wait on the socket for a "100 Continue".
            given = (options.get("headers") or {}).items()
            options["headers"] = {name: value for name, value in given if name not in ("Expect", b"Expect")}
        vars(conn)[_PENDING] = exchange
        with exchange.running():
            return original(pool, conn, method, url, **options)

    def open_tunnel(original: Callable[..., Any], pool: Any, conn: Any) -> None:
        """To a proxy. It is part of the request that follows."""
        if not guard.is_offline:
            with guard.excused():
                original(pool, conn)

    wrap_method(pools.HTTPConnectionPool, "_make_request", make_request)
    wrap_method(pools.HTTPSConnectionPool, "_prepare_proxy", open_tunnel)


def install_in_botocore(tape: Tape, clients: Any) -> None:
    """A client makes its error classes on first use. A replay may need one before that, to raise it."""

    def create(original: Callable[..., Any], client: Any, *args: Any, **kwargs: Any) -> None:
        original(client, *args, **kwargs)
        _ = client.exceptions

    if tape.is_replay:
        wrap_method(clients.BaseClient, "__init__", create)


def _absolute(url: str, scheme: str, host: str, port: int | None) -> str:
    if url.startswith(("http://", "https://")):  # on its way to a proxy
        return url
    return f"{scheme}://{f'[{host}]' if ':' in host else host}{f':{port}' if port else ''}{url}"


def _with_its_content(
    tape: Tape, method: str, url: str, body: Any, parts: Iterator[Any]
) -> tuple[Any, bytes | Upload]:
    """The body to send, and what the request is described by. `parts` reads `body` as the client would."""
    if isinstance(body, str):
        return body, body.encode(errors="surrogatepass")
    if not hasattr(body, "read"):
        with suppress(TypeError):
            return body, bytes(memoryview(b"" if body is None else body))
        if not isinstance(body, Iterable):
            return body, b""  # the client will say what is wrong with it
    upload = Upload()
    if not tape.is_replay:
        return upload.copied(parts), upload
    upload.read(parts, parts_to_read(tape, method, url))
    return iter(upload.parts), upload


def _blocks(body: Any, conn: Any, encoding: str) -> Iterator[Any]:
    if not hasattr(body, "read"):
        for part in body:  # noqa: UP028  `yield from` would close the app's generator along with this one
            yield part
        return
    while block := body.read(conn.blocksize):
        yield block.encode(encoding) if isinstance(body, io.TextIOBase) else block


def _record(exchange: Exchange, response: Any) -> None:
    version = f"HTTP/{response.version // 10}.{response.version % 10}"
    headers = messages.header_pairs(response.headers)
    exchange.response.head = messages.Head(response.status, response.reason, headers, version)
    exchange.response.extras.pop(_SENT, None)
    response.fp = _LiveFile(exchange, response)


def rest_of(response: Any) -> Callable[[], bytes]:
    """What gives, once the run is over, all that has been read of a response's body from now on."""
    if isinstance(response, io.BytesIO):
        rest = b"" if response.closed else response.getvalue()[response.tell() :]
        return lambda: rest
    if not isinstance(file := response.fp, _LiveFile):
        return bytes
    start = len(file.body())
    return lambda: file.body()[start:]


class _LiveFile:
    """The file that a response reads its body from."""

    def __init__(self, exchange: Exchange, response: Any) -> None:
        self._exchange, self._file = exchange, response.fp
        self._is_chunked, self._length = response.chunked, response.length
        self._pieces: list[bytes] = []
        self._is_closed_by_server = False
        self._shows_pieces = False
        exchange.complete = self._complete

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, size: int | None = -1) -> bytes:
        data = self._take(self._file.read, size)
        self._is_closed_by_server |= size is None or size < 0 or len(data) < size
        return data

    def read1(self, size: int = -1) -> bytes:
        data = self._take(self._file.read1, size)
        self._is_closed_by_server |= not data and size != 0
        self._shows_pieces = True
        return data

    def readline(self, size: int = -1) -> bytes:
        data = self._take(self._file.readline, size)
        self._is_closed_by_server |= not data.endswith(b"\n") and len(data) != size
        return data

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)

    def peek(self, size: int = 0) -> bytes:
        with self._exchange.running():
            return bytes(self._file.peek(size))

    def body(self) -> bytes:
        taken = b"".join(self._pieces)
        return b"".join(_chunks_in(taken)[0]) if self._is_chunked else taken

    def _take(self, read: Callable[[Any], bytes], size: int | None) -> bytes:
        with self._exchange.running():
            self._pieces.append(read(size))
        return self._pieces[-1]

    def _complete(self) -> None:
        response, body = self._exchange.response, b"".join(self._pieces)
        if self._is_chunked:
            response.pieces, is_whole = _chunks_in(body)
        else:
            response.pieces = self._pieces if self._shows_pieces else [body]
            is_whole = self._is_closed_by_server if self._length is None else len(body) >= self._length
        response.is_read = is_whole or self._is_closed_by_server
        if response.is_read and not is_whole:
            response.extras[_BROKE_OFF] = True


def _chunks_in(body: bytes) -> tuple[list[bytes], bool]:
    """With whether the last one came."""
    file = io.BytesIO(body)
    chunks: list[bytes] = []
    while (line := file.readline()).endswith(b"\n"):
        try:
            size = int(line.partition(b";")[0], 16)
        except ValueError:
            break
        if size == 0:
            return chunks, True
        chunks.append(file.read(size))
        file.read(2)
    return chunks, False


class _ReplayedSocket:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(_Wire(_sent_by_the_server(self._exchange)))

    def _ignore(self, *args: Any) -> None:
        """Nothing is on the other end."""

    sendall = settimeout = setsockopt = shutdown = close = _ignore

    def gettimeout(self) -> float | None:
        return socket.getdefaulttimeout()


def _sent_by_the_server(exchange: Exchange) -> Iterator[bytes]:
    head, response = exchange.head(), exchange.response
    is_whole = response.is_read and not response.extras.get(_BROKE_OFF)
    is_chunked = head.header("transfer-encoding").lower() == "chunked"
    if response.pieces and head.header("content-length") and not is_chunked:
        # Compressing again, or replacing a secret, changes the length.
        length = sum(map(len, response.pieces))
        length = length if is_whole else max(length + 1, int(head.header("content-length")))
        headers = [(name, str(length) if name.lower() == "content-length" else v) for name, v in head.headers]
        head = dataclasses.replace(head, headers=headers)
    yield head.as_sent()
    for piece in response.pieces:
        yield b"%x\r\n%b\r\n" % (len(piece), piece) if is_chunked else piece
    if is_chunked and is_whole:
        yield b"0\r\n\r\n"
    exchange.end()


class _Wire(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._piece = pieces, io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (size := self._piece.readinto(buffer)):
            self._piece = io.BytesIO(next(self._pieces, b""))
            size = self._piece.readinto(buffer)
        return size
