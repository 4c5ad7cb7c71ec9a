"""The seam for MCP. It replaces each transport of the `mcp` package, below the session and every client.

`connection` stands between a session and the transport, `messages` says what is kept of each message, and
`servers` how a server is told from another. `reads` is for a renewal.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

from harness.capture.mcp.servers import Server
from harness.capture.tape import Tape
from harness.patching.wrapping import copy_of, redirect, signature_of, when_imported, wrap_method

_TRANSPORTS = ("stdio", "streamable_http", "sse", "websocket")


def install(tape: Tape) -> None:
    variables = set(os.environ)

    def replace(transport: str, module: Any) -> None:
        # mcp 1.24 gave `streamablehttp_client` its present name.
        function = vars(module).get(f"{transport}_client") or module.streamablehttp_client
        original, signature = copy_of(function), signature_of(function)

        def connect(*args: Any, **kwargs: Any) -> Any:
            from harness.capture.mcp.connection import Connection  # it imports `mcp`

            server = Server(tape, transport, signature.bind(*args, **kwargs).arguments, variables)
            return Connection(tape, server, lambda: original(*args, **kwargs)).streams()

        redirect(function, connect, is_async=False)

    for transport in _TRANSPORTS:
        when_imported(f"mcp.client.{transport}", functools.partial(replace, transport))
    when_imported("mcp.shared.session", lambda module: wrap_method(module.BaseSession, "send_request", _ask))
    when_imported("mcp.client.session", _follow_checks)


def _follow_checks(module: Any) -> None:
    def check(validate: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        from harness.capture.mcp.connection import check_result

        return check_result(lambda: validate(*args, **kwargs))

    for name in {"_validate_tool_result", "validate_tool_result"} & vars(module.ClientSession).keys():
        wrap_method(module.ClientSession, name, check)  # mcp 2 has made it public


async def _ask(send_request: Callable[..., Any], session: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A session of mcp 1 does not tell its transport that it has stopped waiting, as after a timeout."""
    id = session._request_id
    try:
        return await send_request(session, *args, **kwargs)
    finally:
        if give_up := getattr(session._write_stream, "give_up", None):
            give_up(id)
