"""Secrets that a stream has split over several pieces, where no search of one piece would find them.

The pieces are a call's chunks, a list that the app has collected from a stream, or the events in the body of
a response. The texts at the same place in each piece are joined and searched. A secret that crosses a
boundary is moved whole into the piece where it begins, so that the scrubber replaces it like any other. The
number of pieces and their joined text stay the same.
"""

from __future__ import annotations

import bisect
import itertools
import re
from collections.abc import Callable, Iterable, Iterator

from harness.secrets.encodings import decoded, encoded
from harness.values.frozen import TAG, Frozen, kind_of, shared_start

Path = tuple[str | int, ...]
FindSpans = Callable[[str], Iterable[tuple[int, int]]]  # where a text holds secrets

BYTES = ("bytes", "bytearray")
_DEEPEST = 6  # reaches the arguments of a tool call in a chunk's message
_USUAL_TOKEN = 12
_LONGEST_TOKEN = 64
_FIELDS_OF_AN_EVENT = 3
_JSON_STRING = re.compile(r'("\w+": ?")((?:[^"\\\n]|\\.)*)(?=")')


def may_be_a_stream(items: list[Frozen]) -> bool:
    """Whether an app may have collected the list from a stream. A conversation is not worth the search."""
    return len(items) > 1 and _may_be_a_piece(items[0]) and _may_be_a_piece(items[-1])


def has_events(text: str) -> bool:
    """Whether it is a body of server-sent events or of JSON lines."""
    return "\ndata:" in text or "}\n{" in text


def _texts_of(items: list[Frozen]) -> dict[Path, dict[int, str]]:
    """For each place in an item, the text that each item has there."""
    texts: dict[Path, dict[int, str]] = {}
    for index, item in enumerate(items):
        for path, text in _leaves(item, ()):
            texts.setdefault(path, {})[index] = text
    return texts


def event_texts(body: str) -> list[str]:
    """What the events in `body` say, field by field."""
    parts = _JSON_STRING.split(body)
    return _joined_tokens([parts[index] for index in indexes] for indexes in _by_field(parts))


def chunk_texts(chunks: list[Frozen]) -> list[str]:
    """What a call's chunks say, field by field."""
    return _joined_tokens(list(texts.values()) for texts in _texts_of(chunks).values())


def _joined_tokens(fields: Iterable[list[str]]) -> list[str]:
    """Longer pieces are whole values, such as links, whose ends would run together."""
    return [
        text
        for pieces in fields
        if len(text := "".join(pieces)) <= _USUAL_TOKEN * len(pieces) and len(set(pieces)) > 1
    ]


def all_rejoined(streams: list[list[Frozen]], find: FindSpans) -> dict[int, Frozen]:
    """By id, those of `streams` that split a secret. A list that grows step by step is searched once."""
    result: dict[int, Frozen] = {}
    whole: dict[int, list[Frozen]] = {}  # by the id of the first item
    for items in sorted(filter(None, streams), key=len, reverse=True):
        if shared_start(whole.get(id(items[0]), []), items) < len(items):
            if (rejoined := _rejoined(items, find)) is items:
                whole[id(items[0])] = items
            else:
                result[id(items)] = rejoined
    return result


def _rejoined(items: list[Frozen], find: FindSpans) -> list[Frozen]:
    """`items` itself, if no secret is split between them."""
    result = items
    for path, texts in _texts_of(items).items():
        pieces = list(texts.values())
        if has_events(body := "".join(pieces)):
            pieces = _cut_like(pieces, with_events_rejoined(body, find))
        for (index, old), new in zip(texts.items(), _moved(pieces, find), strict=True):
            if new != old:
                result = list(items) if result is items else result
                result[index] = _with_leaf(result[index], path, new)
    return result


def with_events_rejoined(body: str, find: FindSpans) -> str:
    parts = _JSON_STRING.split(body)
    for indexes in _by_field(parts):
        for index, piece in zip(indexes, _moved([parts[index] for index in indexes], find), strict=True):
            parts[index] = piece
    return "".join(parts)


def with_lists_replaced(
    value: Frozen, replacements: dict[int, Frozen], change_dict: Callable[[Frozen], Frozen]
) -> Frozen:
    """`replacements` go by the ids of the lists. Shared parts stay shared."""
    done: dict[int, Frozen] = {}

    def rebuilt(node: Frozen) -> Frozen:
        if not isinstance(node, (dict, list)):
            return node
        if id(node) not in done:
            if isinstance(node, dict):
                done[id(node)] = {name: rebuilt(part) for name, part in change_dict(node).items()}
            else:
                done[id(node)] = [rebuilt(part) for part in replacements.get(id(node), node)]
        return done[id(node)]

    return rebuilt(value)


def _moved(pieces: list[str], find: FindSpans) -> list[str]:
    text, ends = "".join(pieces), list(itertools.accumulate(map(len, pieces)))
    for start, end in sorted(find(text)):
        for index in range(bisect.bisect_right(ends, start), bisect.bisect_left(ends, end)):
            ends[index] = end
    return [text[start:end] for start, end in itertools.pairwise([0, *ends])]


def _cut_like(pieces: list[str], text: str) -> list[str]:
    return [
        text[start:end] for start, end in itertools.pairwise([0, *itertools.accumulate(map(len, pieces))])
    ]


def _by_field(parts: list[str]) -> list[list[int]]:
    indexes: dict[str, list[int]] = {}
    for index in range(2, len(parts), 3):
        indexes.setdefault(parts[index - 1], []).append(index)
    return list(indexes.values())


def _may_be_a_piece(item: Frozen) -> bool:
    if not isinstance(item, dict):
        return isinstance(item, str) and _is_short(item)
    if kind_of(item) == "tuple":
        return any(isinstance(part, dict) and _may_be_a_piece(part) for part in item["items"][:1])
    if TAG in item:
        return kind_of(item) in BYTES or str(item[TAG]).endswith("Chunk")
    return len(item) <= _FIELDS_OF_AN_EVENT and all(map(_is_short, item.values()))


def _is_short(value: Frozen) -> bool:
    return not isinstance(value, (list, dict)) and len(str(value)) <= _LONGEST_TOKEN


def _leaves(node: Frozen, path: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(node, str):
        yield path, node
    elif kind_of(node) in BYTES:
        yield path, decoded(node["value"])
    elif isinstance(node, (dict, list)) and len(path) < _DEEPEST:
        for step, part in node.items() if isinstance(node, dict) else enumerate(node[:_FIELDS_OF_AN_EVENT]):
            yield from _leaves(part, (*path, step))


def _with_leaf(node: Frozen, path: Path, text: str) -> Frozen:
    if not path:
        return text if isinstance(node, str) else {**node, "value": encoded(text)}
    copy = node.copy()
    copy[path[0]] = _with_leaf(node[path[0]], path[1:], text)
    return copy
