"""Use of the network that no seam captures. A live run notes it, and a replay blocks it.

Python's sockets raise audit events when they look up a name, connect or send, and the guard listens to those.
Event loops and clients that connect from C are wrapped. Traffic is let through if it belongs to a call that
is being recorded, or to a saver or store in a live run. LangSmith's uploads never enter the ledger.
"""

from __future__ import annotations

import functools
import ipaddress
import os
import re
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

from harness.frameworks.names import LANGGRAPH_SAVERS, LANGGRAPH_STORES
from harness.isolation import audit
from harness.patching.frames import callers, is_app, module_of
from harness.patching.registry import patch
from harness.patching.wrapping import when_imported, wrap_method

_SENDING = ("socket.connect", "socket.sendto", "socket.sendmsg")
_LOOKING_UP = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr", "socket.getnameinfo")

_TRACING_MODULES = ("langsmith._internal._background_thread", "langsmith.run_trees")
_TRACING_METHODS = re.compile(r"Client\._?(create_run|update_run|\w*ingest|send_\w*multipart_req)")
_STORAGE_MODULES = (LANGGRAPH_SAVERS, LANGGRAPH_STORES)

_is_excused: ContextVar[bool] = ContextVar("is_excused", default=False)


def is_tracing_upload() -> bool:
    """Whether the running code is LangSmith reporting on the run, which is not the app's doing."""
    for frame in callers():
        module = module_of(frame)
        if module in _TRACING_MODULES or (
            module == "langsmith.client" and _TRACING_METHODS.match(frame.f_code.co_qualname)
        ):
            return True
    return False


class AttemptReporter(Protocol):
    """A tape, or what stands in for one in a replay's child process."""

    def is_below_a_client(self) -> bool: ...

    def reaches_out(self, attempt: str) -> None: ...


class Guard:
    """Reports each use of the network to the tape, which in a replay refuses it."""

    def __init__(self, tape: AttemptReporter, *, is_offline: bool) -> None:
        self._tape = tape
        self.is_offline = is_offline

    def report(self, attempt: str) -> None:
        """Tell the tape of an attempt. It returns only if the attempt may go ahead."""
        if _is_excused.get() or self._tape.is_below_a_client():
            return
        if is_tracing_upload():
            if self.is_offline:
                raise ConnectionRefusedError("a replay is offline")
        elif self.is_offline or not _is_saver_or_store():  # a replay keeps those in memory
            self._tape.reaches_out(attempt)

    @contextmanager
    def excused(self) -> Iterator[None]:
        """For traffic that a seam accounts for in its own way."""
        token = _is_excused.set(True)
        try:
            yield
        finally:
            _is_excused.reset(token)

    def install(self) -> None:
        def send(original: Callable[..., Any], *args: Any) -> Any:
            self._sending(args[-1])
            return original(*args)

        audit.listen(_SENDING, lambda _, arguments: self._sending(arguments[1]))
        audit.listen(_LOOKING_UP, lambda _, arguments: self._looking_up(arguments[0]))
        if self.is_offline:  # these look up a host's name before they raise their audit event
            for name in ("connect", "connect_ex", "sendto"):
                wrap_method(socket.socket, name, send)
        # These loops connect from C, or through Windows's ConnectEx, with no audit event.
        when_imported("uvloop", lambda module: self._watch_loop(module.Loop))
        when_imported("winloop", lambda module: self._watch_loop(module.Loop))
        when_imported(
            "asyncio.proactor_events", lambda module: self._watch_loop(module.BaseProactorEventLoop)
        )
        _watch_native_clients(self)

    def _watch_loop(self, loop: Any) -> None:
        def watch(name: str, address: Callable[..., Any]) -> None:
            async def watched(original: Callable[..., Any], loop: Any, /, *args: Any, **options: Any) -> Any:
                self._sending(address(*args, **options))
                return await original(loop, *args, **options)

            wrap_method(loop, name, watched)

        watch("create_connection", lambda protocol_factory, host=None, port=None, **_: host and (host, port))
        watch("create_unix_connection", lambda protocol_factory, path=None, **_: path)
        watch("sock_connect", lambda sock, address: address)
        watch("create_datagram_endpoint", lambda *_, **options: options.get("remote_addr") or "a UDP server")

        async def look_up(
            original: Callable[..., Any], loop: Any, host: Any, *args: Any, **options: Any
        ) -> Any:
            self._looking_up(host)
            return await original(loop, host, *args, **options)

        wrap_method(loop, "getaddrinfo", look_up)

    def _sending(self, address: Any) -> None:
        if address is None:
            return  # on a socket that is connected already
        for frame in callers():
            module = module_of(frame)
            is_own_pipe = module.startswith("multiprocessing") and not isinstance(address, tuple)
            # Where the system has no socket pairs, Python makes one through loopback, for asyncio.
            if is_own_pipe or (module == "socket" and frame.f_code.co_name.endswith("socketpair")):
                return
        self.report(f"reach {':'.join(map(str, address[:2])) if isinstance(address, tuple) else address}")

    def _looking_up(self, host: Any) -> None:
        name = host[0] if isinstance(host, tuple) else host
        name = os.fsdecode(name) if isinstance(name, bytes) else name
        if name not in (None, "", "localhost") and not _is_local_address(name):
            self.report(f"reach {name}")


def _is_local_address(name: str) -> bool:
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return False
    return address.is_loopback or address.is_unspecified


def _is_saver_or_store() -> bool:
    for frame in callers():
        if is_app(frame):
            return False
        if module_of(frame).startswith(_STORAGE_MODULES):
            return True
    return False


_GRPC_STUBS = [
    f"{sent}{received}MultiCallable" for sent in ("Unary", "Stream") for received in ("Unary", "Stream")
]


def _watch_native_clients(guard: Guard) -> None:
    """Report the clients that use the network from C, where Python's sockets cannot see them."""

    def watch(owner: Any, names: tuple[str, ...], attempt: str) -> None:
        def reported(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            guard.report(attempt)
            return original(*args, **kwargs)

        for name in names:
            if name in dir(owner):
                wrap_method(owner, name, reported)

    def psycopg(module: Any) -> None:
        # An app connects for its saver or store too, which a replay keeps in memory. So it is the use
        # of a connection that counts, and a replay hands out one that was never opened.
        for cls in (module.Connection, module.AsyncConnection):
            watch(cls, ("cursor", "transaction", "notifies"), "query PostgreSQL through psycopg")
        if guard.is_offline:

            def connect(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
                return cls(module.pq.PGconn.connect_start(b"not a connection string"))

            async def aconnect(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
                return connect(cls)

            patch(module.Connection, "connect", classmethod(connect))
            patch(module.AsyncConnection, "connect", classmethod(aconnect))
            patch(module, "connect", module.Connection.connect)

    def grpc(module: Any, prefix: str) -> None:
        # A channel connects on its first call, and a model's client makes one that a replay never uses.
        for name in _GRPC_STUBS:
            watch(getattr(module, prefix + name), ("__call__", "with_call", "future"), "make a gRPC call")

    def pycurl(module: Any) -> None:
        for name in ("Curl", "CurlMulti"):  # the classes themselves cannot be changed
            patch(module, name, cls := type(name, (getattr(module, name),), {}))
            watch(cls, ("perform", "perform_rb", "perform_rs", "socket_action"), "use pycurl")

    when_imported("psycopg", psycopg)
    when_imported("psycopg2", lambda module: watch(module, ("connect",), "reach PostgreSQL through psycopg2"))
    when_imported("grpc._channel", functools.partial(grpc, prefix="_"))
    when_imported("grpc.aio._channel", functools.partial(grpc, prefix=""))
    when_imported("pycurl", pycurl)
