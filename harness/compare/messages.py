"""Messages of two frameworks, cut down to what both have: what is said, by whom, and the tool calls."""

from __future__ import annotations

from harness.values.agno_messages import said
from harness.values.frozen import TAG, Frozen, class_of, kind_of

_ROLES = {"AIMessage": "ai", "HumanMessage": "human", "SystemMessage": "system", "ToolMessage": "tool"}
_SAID = ("name", "tool_calls", "invalid_tool_calls", "tool_call_id", "artifact")


def alike(ours: Frozen, theirs: Frozen) -> tuple[Frozen, Frozen]:
    """A plain dict counts as a message only where the original has one."""
    if kind_of(ours) == "message":
        if kind_of(theirs) == "message":
            return _said(ours, with_extras=True), _said(theirs, with_extras=True)
        is_message = isinstance(theirs, dict) and TAG not in theirs and isinstance(theirs.get("role"), str)
        return _said(ours), said(theirs) | _flags(theirs) if is_message else theirs
    if isinstance(ours, list) and isinstance(theirs, list):
        pairs = list(map(alike, ours, theirs))
        rests = ([alike(item, None)[0] for item in side[len(pairs) :]] for side in (ours, theirs))
        return [*(pair[0] for pair in pairs), *next(rests)], [*(pair[1] for pair in pairs), *next(rests)]
    if isinstance(ours, dict) and isinstance(theirs, dict):
        both = {key: alike(ours[key], theirs[key]) for key in ours if key in theirs}
        return ours | {key: pair[0] for key, pair in both.items()}, theirs | {
            key: pair[1] for key, pair in both.items()
        }
    return ours, theirs


def _flags(message: Frozen) -> dict[str, Frozen]:
    return {key: message[key] for key in ("failed", "artifact") if message.get(key)}


def _said(message: Frozen, *, with_extras: bool = False) -> Frozen:
    kind = class_of(message).removesuffix("Chunk")
    optional = {key: message.get(key) for key in _SAID} | {"failed": message.get("status") == "error"}
    if with_extras:
        optional["extras"] = message.get("additional_kwargs")
    role = message.get("role") or _ROLES.get(kind, kind)
    return {"role": role, "content": message.get("content", "")} | {k: v for k, v in optional.items() if v}
