"""Generated ids, matched one to one.

Ids are numbered in order of first appearance. Two runs whose ids differ only in their text get the
same numbers, while a broken link, such as a ToolMessage that answers another call, does not.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator, Mapping

from harness.values.frozen import HINTS, TAG, Frozen, class_of, dicts_in, kind_of

UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"

_ID_FIELDS = ("id", "tool_call_id", "tool_use_id", "call_id")
_ROLES = ("user", "human", "assistant", "ai", "tool", "system", "developer", "function")
_NOT_AN_ID = ("", "__remove_all__")
# A shorter id, found outside a message, is as likely to be an ordinary word or number.
_WORD_THAT_MAY_BE_AN_ID = re.compile(r"[A-Za-z0-9_-]{12,}")
_UUID = re.compile(UUID)
_GENERATED = re.compile(rf"[\w-]*{UUID}[\w-]*")  # bare, or as in lc_<uuid> and lc_run--<uuid>-0


def ids_in(value: Frozen) -> list[str]:
    """The ids of the messages, tool calls, interrupts and memories in `value`, as they first appear."""
    found = (id for node in dicts_in(value) for id in _own_ids(node))
    return list(dict.fromkeys(id for id in found if isinstance(id, str) and id not in _NOT_AN_ID))


def canonical(value: Frozen, kept: Collection[str] = ()) -> Frozen:
    """`value` in the form that is compared: ids other than `kept` numbered, keys sorted, no hints."""
    generated = [id for id in ids_in(value) if id not in kept]
    names = {id: f"<id {number}>" for number, id in enumerate(generated, 1)}
    return _Renamer(names, for_comparison=True).rename(value, in_message=False)


def with_ids_renamed(value: Frozen, names: Mapping[str, str]) -> Frozen:
    return _Renamer(names, for_comparison=False).rename(value, in_message=False)


def without_own_generated_id(value: Frozen) -> Frozen:
    """A message dict, or a list of them, as it was before an engine gave it an id."""
    if isinstance(value, list):
        return [without_own_generated_id(item) for item in value]
    is_message_dict = isinstance(value, dict) and TAG not in value and _is_message_dict(value)
    if is_message_dict and _GENERATED.fullmatch(str(value.get("id"))):
        return {name: field for name, field in value.items() if name != "id"}
    return value


def _is_message_dict(node: dict[str, Frozen]) -> bool:
    return "content" in node and (node.get("role") in _ROLES or node.get("type") in _ROLES)


def _is_identified(node: dict[str, Frozen]) -> bool:
    if kind := kind_of(node):
        return kind == "message" or class_of(node) == "Interrupt"
    return node.get("type") == "tool_call" and "args" in node


def _own_ids(node: dict[str, Frozen]) -> Iterator[Frozen]:
    if _is_identified(node):
        yield from (node.get("id"), node.get("tool_call_id"))
        metadata, extras = node.get("response_metadata"), node.get("additional_kwargs")
        calls = [node.get(name) for name in ("invalid_tool_calls", "tool_call_chunks")]
        calls.append(extras.get("tool_calls") if isinstance(extras, dict) else None)
        for holder in (metadata, *(call for group in calls if isinstance(group, list) for call in group)):
            if isinstance(holder, dict):
                yield holder.get("id")
    elif kind_of(node) == "stored":
        yield from _UUID.findall(node["key"])  # memories are commonly filed under a random key
    elif _is_message_dict(node) and _GENERATED.fullmatch(str(node.get("id"))):
        # Any dict may look like a message, so only an id of the kind that engines generate counts.
        yield node["id"]


class _Renamer:
    def __init__(self, names: Mapping[str, str], *, for_comparison: bool) -> None:
        self._names = names
        self._for_comparison = for_comparison
        self._done: dict[tuple[int, bool], Frozen] = {}  # keeps shared parts shared

    def rename(self, value: Frozen, in_message: bool) -> Frozen:
        if not isinstance(value, (str, list, dict)):
            return value
        key = (id(value), in_message)
        if key not in self._done:
            self._done[key] = self._renamed(value, in_message)
        return self._done[key]

    def _renamed(self, value: Frozen, in_message: bool) -> Frozen:
        if isinstance(value, list):
            return [self.rename(item, in_message) for item in value]
        return self._text(value) if isinstance(value, str) else self._dict(value, in_message)

    def _dict(self, node: dict[str, Frozen], in_message: bool) -> Frozen:
        in_message = in_message or _is_identified(node) or _is_message_dict(node)
        renamed: dict[str, Frozen] = {}
        for name, field in node.items():
            if in_message and name in _ID_FIELDS and isinstance(field, str) and field in self._names:
                renamed[name] = self._names[field]
            elif not (self._for_comparison and name in HINTS and TAG in node):
                # A call's arguments and a tool's artifact are the app's data, whatever their keys.
                renamed[self._text(name)] = self.rename(
                    field, in_message and name not in ("args", "artifact")
                )
        if not self._for_comparison:
            return renamed
        if kind_of(node) in ("dict", "set", "frozenset") and isinstance(renamed.get("items"), list):
            renamed["items"] = sorted(renamed["items"], key=lambda item: json.dumps(item, sort_keys=True))
        return dict(sorted(renamed.items()))

    def _text(self, text: str) -> str:
        return _WORD_THAT_MAY_BE_AN_ID.sub(self._word, text) if self._names else text

    def _word(self, match: re.Match[str]) -> str:
        word = match.group()
        return self._names.get(word) or _UUID.sub(lambda inner: self._names.get(inner[0], inner[0]), word)
