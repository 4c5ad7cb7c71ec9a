"""Messages of two frameworks, cut down to what both have: what is said, by whom, and the tool calls."""

from __future__ import annotations

from harness.values.agno_messages import content_said, said
from harness.values.frozen import TAG, Frozen, class_of, kind_of

_ROLES = {"AIMessage": "ai", "HumanMessage": "human", "SystemMessage": "system", "ToolMessage": "tool"}
_SAID = ("name", "tool_calls", "invalid_tool_calls", "tool_call_id", "artifact")


def alike(expected: Frozen, actual: Frozen) -> tuple[Frozen, Frozen]:
    """A plain dict counts as a message only where the original has one."""
    if kind_of(expected) == "message":
        if kind_of(actual) == "message":
            return _said(expected, with_extras=True), _said(actual, with_extras=True)
        is_message = isinstance(actual, dict) and TAG not in actual and isinstance(actual.get("role"), str)
        return _said(expected), _of_agno(actual) if is_message else actual
    if isinstance(expected, list) and isinstance(actual, list):
        pairs = list(map(alike, expected, actual))
        rests = ([alike(item, None)[0] for item in side[len(pairs) :]] for side in (expected, actual))
        return [*(pair[0] for pair in pairs), *next(rests)], [*(pair[1] for pair in pairs), *next(rests)]
    if isinstance(expected, dict) and isinstance(actual, dict):
        both = {key: alike(expected[key], actual[key]) for key in expected if key in actual}
        return expected | {key: pair[0] for key, pair in both.items()}, actual | {
            key: pair[1] for key, pair in both.items()
        }
    return expected, actual


def _of_agno(message: Frozen) -> Frozen:
    fields = said(message) | {key: message[key] for key in ("failed", "artifact") if message.get(key)}
    return fields | {"content": content_said(fields["content"], is_answer=fields["role"] == "ai")}


def _said(message: Frozen, *, with_extras: bool = False) -> Frozen:
    kind = class_of(message).removesuffix("Chunk")
    optional = {key: message.get(key) for key in _SAID} | {"failed": message.get("status") == "error"}
    if with_extras:
        optional["extras"] = message.get("additional_kwargs")
    role = message.get("role") or _ROLES.get(kind, kind)
    content = message.get("content", "")
    content = content if with_extras else content_said(content, is_answer=role == "ai")
    return {"role": role, "content": content} | {k: v for k, v in optional.items() if v}
