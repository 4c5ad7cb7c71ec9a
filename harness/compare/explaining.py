"""All that differs between two values, for a person to read. Digests have decided; DeepDiff explains."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from harness.values.differences import show, spell
from harness.values.frozen import Digests, Frozen

_LARGEST = 200_000  # characters, written out: DeepDiff takes a shared part apart each time it meets it
_MOST_LINES = 16
_LONGEST_LINE = 160
_CHANGES = {"added": "+", "removed": "-"}


def explain(left: Frozen, right: Frozen) -> list[str]:
    """Empty where the first difference says it all."""
    digests = Digests()
    if max(digests.size(left), digests.size(right)) > _LARGEST:
        return []
    from deepdiff import DeepDiff

    tree = DeepDiff(left, right, view="tree", ignore_private_variables=False, threshold_to_diff_deeper=0)
    changes = (_lines(kind, level) for kind, levels in sorted(tree.items()) for level in levels)
    lines = list(itertools.islice(itertools.chain.from_iterable(changes), _MOST_LINES + 1))
    if len(lines) > _MOST_LINES:
        lines[-1] = "…"
    cut = [line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…" for line in lines]
    return cut if len(cut) > 1 else []


def _lines(kind: str, level: Any) -> Iterator[str]:
    path = spell(tuple(level.path(output_format="list"))) or "(value)"
    if sign := _CHANGES.get(kind.rpartition("_")[2]):
        yield f"{sign} {path}: {show(level.t2 if sign == '+' else level.t1)}"
    elif by_line := level.additional.get("diff"):
        yield f"~ {path}:"
        yield from (f"  {line}" for line in by_line.split("\n")[2:] if line.startswith(("+", "-")))
    else:
        yield f"~ {path}: {show(level.t1)} -> {show(level.t2)}"
