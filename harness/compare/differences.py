"""Where two values differ. Digests decide; DeepDiff explains."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from harness.values.freeze import freeze
from harness.values.frozen import TAG, Digests, Frozen, class_of, dicts_in, kind_of
from harness.values.ids import canonical

MISSING: Frozen = {TAG: "missing value"}

Path = Sequence[str | int]


@dataclass(frozen=True)
class Difference:
    """One place where two values differ, or where they could not be compared."""

    path: str  # as in `messages[2].content`; empty for the value as a whole
    left: Any  # in frozen form: JSON data
    right: Any
    compared: bool = True

    def __str__(self) -> str:
        relation = "!=" if self.compared else "cannot be compared with"
        return f"{self.path or '(value)'}: {show(self.left)} {relation} {show(self.right)}"


def differences(a: Any, b: Any) -> list[Difference]:
    """Every difference between `a` and `b`; empty when they are the same.

    Types count, so 1, 1.0 and True differ. The order of dict keys does not, nor does the text of
    message and tool-call ids. A value that cannot be inspected, such as a generator, is never the same.
    """
    left, right = canonical(freeze(a)), canonical(freeze(b))
    return frozen_differences(left, right, Digests()) or not_comparable(left)


def frozen_differences(left: Frozen, right: Frozen, digests: Digests) -> list[Difference]:
    """The same for values that are already in canonical form."""
    if digests.of(left) == digests.of(right):
        return []
    from deepdiff import DeepDiff

    tree = DeepDiff(
        left,
        right,
        view="tree",
        ignore_private_variables=False,
        threshold_to_diff_deeper=0,
        zip_ordered_iterables=True,
    )
    paths = {
        _shared_part(left, right, level.path(output_format="list"))
        for kind in tree.values()
        for level in kind
    }
    # DeepDiff takes some unequal values, such as 0.0 and -0.0, as equal; then the whole value is shown.
    ordered = sorted(paths or [()], key=lambda path: [(isinstance(part, str), part) for part in path])
    return [Difference(_spell(path), _at(left, path), _at(right, path)) for path in ordered]


def not_comparable(value: Frozen) -> list[Difference]:
    if not any(kind_of(node) == "opaque" for node in dicts_in(value)):
        return []
    return [Difference(_spell(path), node, node, compared=False) for path, node in _opaque_parts(value, ())]


def show(value: Frozen) -> str:
    """A frozen value, written much as Python would write the original."""
    if isinstance(value, list):
        return f"[{', '.join(map(show, value))}]"
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    if not isinstance(value, dict):
        return repr(value)
    if value == MISSING:
        return "(missing)"
    if TAG not in value:
        return "{" + ", ".join(f"{show(key)}: {show(item)}" for key, item in value.items()) + "}"
    fields = ", ".join(f"{name}={show(item)}" for name, item in value.items() if name != TAG)
    return f"{class_of(value) or kind_of(value)}({fields})"


def _shared_part(left: Frozen, right: Frozen, path: Path) -> tuple[str | int, ...]:
    """`path`, cut where the two sides are of different classes: their fields are not worth comparing."""
    for length in range(len(path)):
        ours, theirs = _at(left, path[:length]), _at(right, path[:length])
        if isinstance(ours, dict) and isinstance(theirs, dict) and ours.get(TAG) != theirs.get(TAG):
            return tuple(path[:length])
    return tuple(path)


def _at(value: Frozen, path: Path) -> Frozen:
    try:
        for part in path:
            value = value[part]
    except LookupError:
        return MISSING
    return value


def _spell(path: Path) -> str:
    parts = (
        f".{part}" if isinstance(part, str) and part.isidentifier() else f"[{show(part)}]" for part in path
    )
    return "".join(parts).removeprefix(".")


def _opaque_parts(value: Frozen, path: tuple[str | int, ...]) -> Iterator[tuple[Path, Frozen]]:
    if kind_of(value) == "opaque":
        yield path, value
    elif isinstance(value, (dict, list)):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _opaque_parts(part, (*path, key))
