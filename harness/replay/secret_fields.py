"""The secrets that a frozen dict gives away by the names of its entries."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from harness.replay import secret_signs as signs
from harness.replay.secret_copies import decoded
from harness.replay.secret_pieces import BYTES
from harness.values.frozen import Frozen, kind_of


def found_in(node: dict[str, Frozen]) -> Iterator[tuple[str, str]]:
    """Each with the text that holds it."""
    for name in filter(_may_hold_any, node):
        held = node[name]
        if name.endswith("headers"):
            for header, value in _headers(held):
                yield from ((secret, secret) for secret in signs.in_header(header, value))
            continue
        if (text := _text(held)) is not None:
            texts = [text] if signs.is_secret_field(name, text) else []
        else:  # a list may hold a form's complaints about its password field
            texts = list(filter(signs.looks_like_a_key, _texts(held)))
        yield from ((secret, text) for text in texts for secret in signs.in_credentials(text))


@functools.lru_cache(maxsize=4096)
def _may_hold_any(name: str) -> bool:
    return name.endswith("headers") or signs.names_a_secret(name.removesuffix("s"))


def _headers(held: Frozen) -> Iterator[tuple[str, str]]:
    """From a mapping or from pairs."""
    is_plain_dict = isinstance(held, dict) and kind_of(held) is None
    for pair in held.items() if is_plain_dict else map(_items, _items(held)):
        if len(pair) == 2 and (name := _text(pair[0])):
            yield from ((name, value) for value in _texts(pair[1]))


def _texts(held: Frozen) -> Iterator[str]:
    return filter(None, map(_text, _items(held) or [held]))


def _text(held: Frozen) -> str | None:
    if kind_of(held) in BYTES:
        return decoded(held["value"])
    return held if isinstance(held, str) else None


def _items(held: Frozen) -> list[Frozen]:
    items = held.get("items") if kind_of(held) else held
    return items if isinstance(items, list) else []
