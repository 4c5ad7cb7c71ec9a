"""The shape of a frozen value.

None, booleans, integers, finite floats, strings, lists and dicts with string keys stand for
themselves. Anything else is a dict whose `$` entry is a tag: a kind such as `tuple`, or a kind and a
class such as `message:AIMessage`.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from typing import Any

Frozen = Any

TAG = "$"
MODULE = "$module"
UNSET = "$unset"
# Needed to rebuild a value, but no part of it: a port may define the same class in another module.
HINTS = (MODULE, UNSET)


def kind_of(value: Frozen) -> str | None:
    tag = value.get(TAG) if isinstance(value, dict) else None
    return None if tag is None else str(tag).partition(":")[0]


def class_of(value: Frozen) -> str:
    return str(value[TAG]).partition(":")[2]


def fields_of(value: Frozen) -> dict[str, Frozen]:
    return {name: field for name, field in value.items() if name != TAG and name not in HINTS}


def dicts_in(value: Frozen, seen: set[int] | None = None) -> Iterator[dict[str, Frozen]]:
    """Every dict in `value`, outermost first and in key order. A shared part is visited once."""
    seen = set() if seen is None else seen
    if not isinstance(value, (dict, list)) or id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, dict):
        yield value
    for part in [value[key] for key in sorted(value)] if isinstance(value, dict) else value:
        if isinstance(part, (dict, list)):
            yield from dicts_in(part, seen)


def map_text(value: Frozen, change: Callable[[str], str]) -> Frozen:
    """`value` with `change` applied to every string, keys included."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [map_text(item, change) for item in value]
    if isinstance(value, dict):
        return {change(key): map_text(item, change) for key, item in value.items()}
    return value


class Digests:
    """Content digests. Each object is hashed once, so a value shared between steps costs nothing more."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[str, int, Frozen]] = {}

    def of(self, value: Frozen) -> str:
        return self._measure(value)[0]

    def size(self, value: Frozen) -> int:
        """Roughly its length as JSON."""
        return self._measure(value)[1]

    def _measure(self, value: Frozen) -> tuple[str, int, Frozen]:
        if (known := self._known.get(id(value))) is not None:
            return known
        if isinstance(value, (dict, list)):
            parts = [part for pair in value.items() for part in pair] if isinstance(value, dict) else value
            measured = [self._measure(part) for part in parts]
            text, size = "".join(entry[0] for entry in measured), sum(entry[1] + 2 for entry in measured)
        else:
            text = str(value)
            size = len(text)
        content = f"{type(value).__name__}:{text}".encode(errors="surrogatepass")
        # The entry holds the value, so that its id cannot pass to another object.
        entry = self._known[id(value)] = (hashlib.blake2b(content, digest_size=16).hexdigest(), size, value)
        return entry
