"""Which MCP calls change nothing on their server."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from harness.formats.recording import Call
from harness.values.frozen import Frozen

_METHODS = {
    *("connect", "initialize", "server/discover", "ping", "logging/setLevel"),
    *("tools/list", "prompts/list", "prompts/get", "completion/complete"),
    *("resources/list", "resources/templates/list", "resources/read"),
    *("reply to ping", "reply to roots/list"),
}


class Reads:
    """A tool's call is one if its server has listed the tool with `readOnlyHint` in the `recorded` calls."""

    def __init__(self, recorded: Iterable[Call], comparable: Callable[[Frozen], Frozen]) -> None:
        self._comparable = comparable
        self._tools = [
            (call.request["server"], tool.get("name"))
            for call in recorded
            if (call.kind, call.name) == ("mcp", "tools/list")
            for message in call.response or ()
            for tool in message.get("result", {}).get("tools", ())
            if (tool.get("annotations") or {}).get("readOnlyHint") is True
        ]

    def __contains__(self, call: Call) -> bool:
        if call.name != "tools/call":
            return call.name in _METHODS
        return (self._comparable(call.request["server"]), call.request["params"]["name"]) in self._tools
