"""What is kept of an MCP message: its JSON, without what a session or the library's version decides."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from mcp import types
from mcp.shared.message import SessionMessage
from pydantic import TypeAdapter

from harness.capture.errors import freeze_error, thaw_error
from harness.values.freeze import freeze
from harness.values.frozen import Frozen
from harness.values.thaw import thaw

Message = dict[str, Any]
RequestId = int | str

IS_MCP_1 = isinstance(types.JSONRPCMessage, type)

_PARSER: TypeAdapter[Any] = TypeAdapter(types.JSONRPCMessage)
_RESERVED = "io.modelcontextprotocol/"
_PROGRESS, _SUBSCRIPTION = "progressToken", f"{_RESERVED}subscriptionId"  # each holds the id of a request
_OF_THE_LIBRARY = ("protocolVersion", "clientInfo", "traceparent", "tracestate", "baggage")
_OWN_REQUEST = "<request>"


def as_json(item: Any) -> Message:
    if isinstance(item, Exception):  # like a notification, it answers no request
        return {"method": None}
    message: Message = item.message.model_dump(by_alias=True, mode="json", exclude_none=True)
    del message["jsonrpc"]
    return message


def request_of(message: Message) -> Any:
    """The id of the client's request that a server's message names, if any."""
    params = message.get("params") or {}
    if "method" not in message:
        return message.get("id")
    return params.get(_PROGRESS, (params.get("_meta") or {}).get(_SUBSCRIPTION))


def content_of(message: Message) -> Message:
    """What a client's message is matched by."""
    params = dict(message.get("params") or {})
    meta = _of_the_app(params.pop("_meta", None) or {})
    params = _of_the_app(params) if message.get("method") == "initialize" else params
    content = {name: held for name, held in message.items() if name != "id"}
    content |= {"progress": meta.pop(_PROGRESS, None) is not None, "params": params, "meta": meta}
    return {name: held for name, held in content.items() if held or name == "result"}


def _of_the_app(fields: Message) -> Message:
    """Of the client's capabilities only the names count, which say what callbacks the app has."""
    return {
        name: sorted(held) if name.lower().endswith("capabilities") else held
        for name, held in fields.items()
        if name.removeprefix(_RESERVED) not in _OF_THE_LIBRARY
    }


def store(item: Any, id: RequestId | None, later: Callable[[Callable[[], None]], None]) -> Frozen:
    """What a transport gave, as part of the answer to the request `id`."""
    if isinstance(item, Exception):  # such as a line that is no JSON
        return {"unreadable": freeze_error(item, later)}
    message = as_json(item)
    if "method" not in message:
        message.pop("id", None)
    stored = freeze(_with_request(message, id, _OWN_REQUEST))
    if kind := getattr(item.metadata, "error_type", None):  # mcp 2 words a transport's failure as an answer
        error = kind.from_error_data(item.message.error)
        error.__cause__ = item.metadata.cause
        return stored | {"raised": freeze_error(error, later)}
    return stored


def rebuild(stored: Frozen, id: RequestId | None) -> Any:
    if "unreadable" in stored:
        return thaw_error(stored["unreadable"])
    message = thaw({name: held for name, held in stored.items() if name != "raised"})
    message = _with_request(message, _OWN_REQUEST, id) | ({} if "method" in message else {"id": id})
    item = SessionMessage(_PARSER.validate_python({"jsonrpc": "2.0", **message}))
    if "raised" in stored and (module := sys.modules.get("mcp.shared._error_metadata")):
        error = thaw_error(stored["raised"])
        item.metadata = module.ErrorMetadata(error_type=type(error), cause=error.__cause__)
    return item


def _with_request(message: Message, old: RequestId | None, new: RequestId | None) -> Message:
    params = message.get("params") or {}
    for holder, name in ((params, _PROGRESS), (params.get("_meta") or {}, _SUBSCRIPTION)):
        if name in holder and holder[name] == old:
            holder[name] = new
    return message
