"""Clients that use the network from C, where Python's sockets cannot see them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from harness.capture.network import Guard
from harness.patching.registry import patch
from harness.patching.wrapping import when_imported, wrap_method

_GRPC_STUBS = [
    f"{sent}{received}MultiCallable" for sent in ("Unary", "Stream") for received in ("Unary", "Stream")
]


def install(guard: Guard) -> None:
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
