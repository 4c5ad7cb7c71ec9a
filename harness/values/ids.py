"""Generated ids, matched one to one.

Ids are numbered in order of first appearance. Two runs whose ids differ only in their text get the
same numbers, while a broken link, such as a ToolMessage that answers another call, does not.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, Literal

from harness.frameworks.names import GRAPH_PACKAGES, package_of
from harness.values.frozen import (
    HINTS,
    MODULE,
    TAG,
    Digests,
    Frozen,
    GrowingLists,
    Visited,
    class_of,
    kind_of,
)
from harness.values.paths import items_of, with_items

UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"

_ID_FIELDS = ("id", "tool_call_id", "tool_use_id", "call_id")
# The parts of a message that hold its ids. All else in it is the app's data, whatever its keys.
_ID_HOLDERS = (
    "content",
    "tool_calls",
    "invalid_tool_calls",
    "tool_call_chunks",
    "additional_kwargs",
    "response_metadata",
)
_ROLES = ("user", "human", "assistant", "ai", "tool", "system", "developer", "function")
_NOT_AN_ID = ("", "__remove_all__")

_WORD_THAT_MAY_BE_AN_ID = re.compile(r"[A-Za-z0-9_-]{12,}")
_UUID = re.compile(UUID)
_GENERATED = re.compile(rf"[\w-]*{UUID}[\w-]*")  # bare, or as in lc_<uuid> and lc_run--<uuid>-0
_LANGCHAINS_ID = re.compile(rf"lc_(?:run--)?{UUID}(?:-\d+)?")
_READABLE_PIECE = re.compile(r"([A-Z]+|[A-Za-z]?[a-z]*([A-Z][a-z]{2,})*)\d*")
_SHORTEST_LINK = 4  # a shorter id, found outside a message, is more likely an ordinary word or number
_NUMBERED = "<id "

# Where a part lies: outside any message, in a part of one that holds ids, or in its other data.
_Context = Literal["outside", "ids", "data"]


def ids_in(value: Frozen) -> list[str]:
    """The ids of the messages, tool calls, interrupts and memories in `value`, as they first appear."""
    visited, found = Visited(), dict[str, None]()
    pending = [visited.unseen([value])]
    while pending:
        if (part := next(pending[-1], None)) is None:
            pending.pop()
        elif isinstance(part, list):
            pending.append(visited.unseen(part))
        else:
            found |= dict.fromkeys(_own_ids(part))
            pending.append(visited.unseen(_in_naming_order(part)))
    return list(found)


def canonical(value: Frozen, kept: Collection[str] = ()) -> Frozen:
    """`value` in the form that is compared: ids other than `kept` numbered, keys sorted, no hints."""
    names = _numbered([id for id in ids_in(value) if id not in kept])
    return _Renamer(names, for_comparison=True).rename("outside", value)


class Canonical:
    """`ids_in` and `canonical` for a series of values that repeat each other, as a model's requests do.

    For one thread at a time.
    """

    def __init__(self) -> None:
        self._ids: dict[int, tuple[Frozen, tuple[str, ...]]] = {}
        self._lists: GrowingLists[tuple[str, ...]] = GrowingLists()
        self._renamers: dict[tuple[str, ...], _Renamer] = {}  # by the first id: one for each conversation

    def ids_in(self, value: Frozen) -> tuple[str, ...]:
        if not isinstance(value, (dict, list)):
            return ()
        if (known := self._ids.get(id(value))) is None:
            if isinstance(value, list):
                groups = self._lists.map(self.ids_in, value)
            else:
                groups = [tuple(_own_ids(value)), *map(self.ids_in, _in_naming_order(value))]
            known = self._ids[id(value)] = value, tuple(dict.fromkeys(itertools.chain(*filter(None, groups))))
        return known[1]

    def of(self, value: Frozen) -> Frozen:
        ids = self.ids_in(value)
        renamer = self._renamers.get(ids[:1])
        if renamer is None or not renamer.extend_to(ids):
            renamer = self._renamers[ids[:1]] = _Renamer(_numbered(ids), for_comparison=True)
        return renamer.rename("outside", value)


def with_ids_renamed(value: Frozen, names: Mapping[str, str]) -> Frozen:
    return _Renamer(dict(names), for_comparison=False).rename("outside", value)


def with_pauses_sorted(output: Frozen, key: Callable[[Frozen], Any]) -> Frozen:
    """If it is a graph's output, with its interrupts sorted. Parallel tasks pause in any order."""
    if not isinstance(output, dict):
        return output
    is_v2 = kind_of(output) == "dataclass" and class_of(output) == "GraphOutput"
    name = "interrupts" if is_v2 else "__interrupt__"
    pauses = items_of(output[name]) if name in output else None
    if not pauses or not all(kind_of(one) and class_of(one) == "Interrupt" for one in pauses):
        return output
    return output | {name: with_items(output[name], sorted(pauses, key=key))}


def _numbered(ids: Collection[str], first: int = 1) -> dict[str, str]:
    return {id: f"{_NUMBERED}{number}>" for number, id in enumerate(ids, first)}


def _looks_random(id: str) -> bool:
    """Whether it cannot be the app's data as well, as `order-20240510` or `needs_approval` may be."""
    return bool(_UUID.search(id)) or not all(map(_READABLE_PIECE.fullmatch, re.split("[_-]", id)))


def has_generated_id(node: dict[str, Frozen]) -> bool:
    return isinstance(node.get("id"), str) and bool(_GENERATED.fullmatch(node["id"]))


def is_message_dict(node: dict[str, Frozen]) -> bool:
    return (
        TAG not in node and "content" in node and (node.get("role") in _ROLES or node.get("type") in _ROLES)
    )


def _is_identified(node: dict[str, Frozen]) -> bool:
    if kind := kind_of(node):
        is_interrupt = class_of(node) == "Interrupt" and package_of(node.get(MODULE)) in GRAPH_PACKAGES
        return kind == "message" or is_interrupt
    return node.get("type") == "tool_call" and "args" in node


def _in_naming_order(node: dict[str, Frozen]) -> list[Frozen]:
    """By key. But an entry that is filed under its own id comes last, since that key says nothing."""
    filed = [
        key
        for key, held in node.items()
        if isinstance(held, dict) and key in (held.get("id"), held.get("tool_call_id"))
    ]
    return [node[key] for key in (*sorted(node.keys() - filed), *filed)]


def _own_ids(node: dict[str, Frozen]) -> Iterator[str]:
    found: list[Frozen] = []
    # Any dict may look like a message, so only an id of the kind that engines generate counts.
    is_named_dict = is_message_dict(node) and has_generated_id(node)
    if _is_identified(node) or (is_named_dict and "response_metadata" in node):
        metadata, extras = node.get("response_metadata"), node.get("additional_kwargs")
        calls = [node.get(name) for name in ("invalid_tool_calls", "tool_call_chunks")]
        calls.append(extras.get("tool_calls") if isinstance(extras, dict) else None)
        holders = (metadata, *(call for group in calls if isinstance(group, list) for call in group))
        found = [node.get("id"), node.get("tool_call_id")]
        found += [holder.get("id") for holder in holders if isinstance(holder, dict)]
    elif kind_of(node) == "stored" and isinstance(node.get("key"), str):
        found = _UUID.findall(node["key"])  # memories are commonly filed under a random key
    elif is_named_dict:
        found = [node["id"]]
    else:  # the app may keep a message's id without the message
        kept = [key for key, held in node.items() if type(held) is str and held.startswith("lc_")]
        found = [node[key] for key in sorted(kept) if _LANGCHAINS_ID.fullmatch(node[key])]
    return (id for id in found if isinstance(id, str) and id not in _NOT_AN_ID)


class _Renamer:
    def __init__(self, names: dict[str, str], *, for_comparison: bool) -> None:
        self._names = names
        self._for_comparison = for_comparison
        self._left_alone: set[str] = set()  # texts that would have been renamed had they been ids
        self._digests = Digests()
        # These keep shared parts shared.
        self._texts: dict[str, str] = {}
        self._parts: dict[tuple[int, _Context], tuple[Frozen, Frozen]] = {}
        self._lists: dict[_Context, GrowingLists[Frozen]] = {
            "outside": GrowingLists(),
            "ids": GrowingLists(),
            "data": GrowingLists(),
        }

    def extend_to(self, ids: tuple[str, ...]) -> bool:
        """Number further ids, unless that would make anything wrong that is renamed already."""
        known = len(self._names)
        if ids[:known] != tuple(self._names) or not self._left_alone.isdisjoint(ids[known:]):
            return False
        self._names |= _numbered(ids[known:], known + 1)
        return True

    def rename(self, context: _Context, value: Frozen) -> Frozen:
        if isinstance(value, str):
            return self._data(value) if context == "outside" else self._text(value)
        if not isinstance(value, (list, dict)):
            return value
        key = (id(value), context)
        if (known := self._parts.get(key)) is None:
            if isinstance(value, list):
                renamed = self._lists[context].map(functools.partial(self.rename, context), value)
            else:
                renamed = self._dict(context, value)
            known = self._parts[key] = value, renamed
        return known[1]

    def _dict(self, context: _Context, node: dict[str, Frozen]) -> Frozen:
        is_owner = _is_identified(node) or is_message_dict(node)
        renamed: dict[str, Frozen] = {}
        for name, field in node.items():
            if self._for_comparison and name in HINTS and TAG in node:
                continue
            if (is_owner or context == "ids") and name in _ID_FIELDS and isinstance(field, str):
                renamed[name] = self._name(field) or self._text(field)
            elif (is_owner and name in _ID_HOLDERS) or (context == "ids" and name == "tool_calls"):
                renamed[name] = self.rename("ids", field)
            elif is_owner or context != "outside":
                renamed[self._text(name)] = self.rename("data", field)
            else:
                renamed[self._data(name) if TAG not in node else name] = self.rename("outside", field)
        return self._comparable(renamed) if self._for_comparison else renamed

    def _comparable(self, node: dict[str, Frozen]) -> Frozen:
        kind = kind_of(node)
        if kind == "model":  # a port may hold the same fields in a dataclass
            node[TAG] = f"dataclass:{class_of(node)}"
        elif kind in ("dict", "set", "frozenset") and isinstance(node.get("items"), list):
            # A dict by its keys, so that a changed value does not move its entry.
            node["items"] = sorted(node["items"], key=self._entry_order if kind == "dict" else self._order)
        if "__interrupt__" in node or (kind and "interrupts" in node):
            node = with_pauses_sorted(node, self._pause_order)
        return dict(sorted(node.items()))

    def _pause_order(self, pause: Frozen) -> tuple[str, str]:
        return self._order(pause.get("value")), str(pause.get("id"))

    def _order(self, item: Frozen) -> str:
        return self._digests.measure(item).mark

    def _entry_order(self, entry: Frozen) -> list[str]:
        return list(map(self._order, entry)) if isinstance(entry, list) else []

    def _name(self, text: str) -> str | None:
        if text not in self._names:
            self._left_alone.add(text)
        return self._names.get(text)

    def _data(self, text: str) -> str:
        """A readable id outside a message may be data or a link, so its text and its number both count."""
        renamed = self._text(text)
        if self._for_comparison and self._names and renamed == text and len(text) >= _SHORTEST_LINK:
            return text + (self._name(text) or "")
        return renamed

    def _text(self, text: str) -> str:
        if (renamed := self._texts.get(text)) is None:
            # The app's own "<id 1>" must not pass for a number of ours.
            renamed = text.replace(_NUMBERED, _NUMBERED + "\\") if self._for_comparison else text
            if self._names:
                renamed = _WORD_THAT_MAY_BE_AN_ID.sub(self._word, renamed)
            self._texts[text] = renamed
        return renamed

    def _word(self, match: re.Match[str]) -> str:
        word = match.group()
        if (name := self._name(word)) and _looks_random(word):
            return name
        return _UUID.sub(lambda inner: self._name(inner[0]) or inner[0], word)


def named_by_hand(ids: set[str]) -> set[str]:
    """Those without the end of a UUID or a part of a digest."""
    return {id for id in ids if not re.search(r"[0-9a-f]{12}", id)}
