"""Makes a failing case smaller by deleting from its data, for as long as it still fails."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import Any

from pydantic import ValidationError

from harness.fuzz.cases import SEND, Case


def shrink(case: Case, still_fails: Callable[[Case], bool], seconds: float) -> Case:
    deadline = time.monotonic() + seconds
    # After a success the search goes on from the same position: earlier deletions have just failed.
    position = failures_in_a_row = 0
    candidates = _candidates(case)
    while failures_in_a_row < len(candidates) and time.monotonic() < deadline:
        candidate = candidates[position % len(candidates)]
        if still_fails(candidate):
            case, candidates, failures_in_a_row = candidate, _candidates(candidate), 0
        else:
            position, failures_in_a_row = position % len(candidates) + 1, failures_in_a_row + 1
    return case


def _candidates(case: Case) -> list[Case]:
    candidates = []
    data = case.model_dump(exclude_defaults=True)
    for smaller in _smaller({"calls": data.pop("calls"), **data}):
        try:
            candidates.append(Case.model_validate(smaller))
        except ValidationError:
            continue
    return candidates


def _smaller(value: Any) -> Iterator[Any]:
    """Every copy of `value` that lacks one thing, big things first."""
    if isinstance(value, dict):
        for name in value.get("nodes", ()):
            yield _without_node(value, name)
        for key in value:
            yield {other: item for other, item in value.items() if other != key}
        for key, item in value.items():
            yield from ({**value, key: smaller} for smaller in _smaller(item))
    elif isinstance(value, list):
        for index in reversed(range(len(value))):
            yield value[:index] + value[index + 1 :]
        for index, item in enumerate(value):
            yield from ([*value[:index], smaller, *value[index + 1 :]] for smaller in _smaller(item))
    elif type(value) is int and value > 1:
        yield value - 1


def _without_node(graph: dict[str, Any], name: str) -> Any:
    """Its successors take its place at the entry."""

    def scrub(value: Any) -> Any:
        if isinstance(value, dict):
            return {k: item if k == "subgraph" else scrub(item) for k, item in value.items() if k != name}
        if isinstance(value, list):
            return [scrub(item) for item in value if item not in (name, SEND + name)]
        return value

    entry = graph.get("entry", [])
    heirs = graph["nodes"][name].get("next", []) if name in entry else []
    joins = [join for join in graph.get("joins", ()) if join["target"] != name]
    return scrub({**graph, "entry": list(dict.fromkeys(entry + heirs)), "joins": joins})
