"""Agno's messages in the form in which a recording holds LangChain's: only what a provider is sent."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from harness.frameworks.names import AGNO_MESSAGE_MODULE
from harness.values.freeze import freeze
from harness.values.frozen import MODULE, Frozen

_ROLES = {"user": "human", "assistant": "ai", "model": "ai", "developer": "system"}
_MEDIA = ("images", "audio", "videos", "files")
_HELD_APART = ("tool_use", "tool_call", "function_call", "thinking", "redacted_thinking", "reasoning")
_IN_EVERY_DUMP = {"role", "from_history", "stop_after_tool_call", "created_at"}


def is_agno_message(value: Frozen) -> bool:
    """A frozen `Message`, or the dict that its `to_dict` or `model_dump` gives."""
    if not isinstance(value, dict):
        return False
    return (value.get(MODULE) == AGNO_MESSAGE_MODULE and "role" in value) or value.keys() >= _IN_EVERY_DUMP


def said(fields: Mapping[str, Any]) -> dict[str, Any]:
    """`fields` are a `Message`'s, or those of a message in OpenAI's spelling."""
    optional = {
        "name": fields.get("name") or fields.get("tool_name"),
        "tool_calls": [_tool_call(call) for call in fields.get("tool_calls") or ()],
        "tool_call_id": fields.get("tool_call_id"),
        "failed": fields.get("tool_call_error"),
        **{kind: fields.get(kind) for kind in _MEDIA},
    }
    content = fields.get("content")
    return {
        "role": _ROLES.get(fields["role"], fields["role"]),
        "content": "" if content is None else content,
        **{name: value for name, value in optional.items() if value},
    }


def content_said(content: Frozen, *, is_answer: bool = False) -> Frozen:
    """Blocks that are only text as that text, which is how Agno holds them.

    An answer's blocks are joined. Agno keeps its tool calls and its thinking in other fields.
    """
    if not isinstance(content, list):
        return content
    kept = [block for block in content if not (is_answer and _type_of(block) in _HELD_APART)]
    texts = [_text_of(block, is_answer) for block in kept]
    return content if None in texts or (len(texts) > 1 and not is_answer) else "".join(filter(None, texts))


def thinking_in(content: Frozen) -> str:
    blocks = content if isinstance(content, list) else ()
    return "".join(block.get("thinking", "") for block in blocks if _type_of(block) == "thinking")


def _type_of(block: Frozen) -> Frozen:
    return block.get("type") if isinstance(block, dict) else None


def _text_of(block: Frozen, is_answer: bool) -> str | None:
    """An answer's text has the provider's marks, such as a signature. Only the app sets `cache_control`."""
    if isinstance(block, dict) and block.get("type", "text") == "text":
        is_bare = "cache_control" not in block if is_answer else block.keys() <= {"type", "text"}
        block = block.get("text") if is_bare else None
    return block if isinstance(block, str) else None


def with_messages_as_said(value: Frozen) -> Frozen:
    """Without the times, ids and metrics that make Agno's messages differ in every run."""
    if isinstance(value, list):
        return list(map(with_messages_as_said, value))
    if is_agno_message(value):
        return said(value)
    if isinstance(value, dict):
        return {key: with_messages_as_said(held) for key, held in value.items()}
    return value


def _tool_call(call: Any) -> Any:
    try:
        function = call["function"]
        arguments = freeze(json.loads(function.get("arguments") or "{}"))
        return {"name": function["name"], "args": arguments, "id": call["id"], "type": "tool_call"}
    except (AttributeError, KeyError, TypeError, ValueError):  # spelled otherwise, and compared as it is
        return call
