"""The forms in which providers and libraries write a tool call."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from agno_port.agents import texts
from agno_port.agents.tool import Failure


def read_call(given: Any) -> dict[str, Any]:
    """The call's `id`, `name` and `args`. The arguments are still as the model wrote them."""
    call = given.model_dump() if hasattr(given, "model_dump") else given  # an SDK's own object
    if not isinstance(call, Mapping):
        raise TypeError(f"A tool call is a dict with a name and arguments, not {given!r}")
    body = call["function"] if isinstance(call.get("function"), Mapping) else call
    return {
        # In OpenAI's Responses API, `id` names the item and `call_id` the call.
        "id": call.get("call_id") or call.get("id") or call.get("tool_call_id"),
        "name": str(body.get("name") or ""),
        "args": next((body[key] for key in ("args", "arguments", "input") if body.get(key) is not None), {}),
    }


def read_arguments(call: dict[str, Any]) -> dict[str, Any]:
    arguments = call["args"]
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments.removeprefix("\ufeff").strip() or "{}")
        except (ValueError, RecursionError) as error:
            raise _malformed(call, f"not valid JSON: {error}") from error
    if not isinstance(arguments, Mapping):
        raise _malformed(call, "not a JSON object")
    return dict(arguments)


def _malformed(call: dict[str, Any], problem: str) -> Failure:
    return Failure("bad_arguments", texts.bad_arguments(call, [{"loc": ["arguments"], "msg": problem}]))
