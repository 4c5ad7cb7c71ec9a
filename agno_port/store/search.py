"""What a search matches: values by a filter, namespaces by conditions, and texts to embed by a path."""

from __future__ import annotations

import json
import operator
import re
from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import Any

from agno_port.store.items import Item
from agno_port.store.operations import MatchCondition, Namespace

_EQUALITIES = {"$eq": operator.eq, "$ne": operator.ne}
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def is_plain(filter: Mapping[str, Any]) -> bool:
    """Whether it only asks for equal values. Any other filter may raise on some item."""
    return not any(isinstance(wanted, (list, tuple, dict)) for wanted in filter.values())


def passing(items: Iterable[Item], filter: Mapping[str, Any]) -> Iterable[Item]:
    if not is_plain(filter):
        return (item for item in items if _passes(item.value, filter))
    for key, wanted in filter.items():
        items = _with_value(items, key, wanted)
    return items


def _with_value(items: Iterable[Item], key: str, wanted: Any) -> Iterable[Item]:
    return (item for item in items if item.value.get(key) == wanted)


def _passes(value: Mapping[str, Any], filter: Mapping[str, Any]) -> bool:
    return all(map(_fits, map(value.get, filter), filter.values()))


def _fits(held: Any, wanted: Any) -> bool:
    if isinstance(wanted, (list, tuple)):
        return isinstance(held, (list, tuple)) and len(held) == len(wanted) and all(map(_fits, held, wanted))
    if not isinstance(wanted, dict):
        return bool(held == wanted)
    for key in wanted:
        if key.startswith("$"):
            return all(map(_compares, repeat(held), wanted, wanted.values()))
    return isinstance(held, dict) and _passes(held, wanted)


def _compares(held: Any, sign: str, operand: Any) -> bool:
    if sign in _ORDERINGS:
        return bool(_ORDERINGS[sign](float(held), float(operand)))
    if sign not in _EQUALITIES:
        raise ValueError(f"Unknown operator {sign!r} in a filter; use {', '.join(_EQUALITIES | _ORDERINGS)}")
    return bool(_EQUALITIES[sign](held, operand))


def meets(namespace: Namespace, condition: MatchCondition) -> bool:
    end, path = condition
    if end not in ("prefix", "suffix"):
        raise ValueError(f"A match_type is 'prefix' or 'suffix', not {end!r}")
    spare = len(namespace) - len(path)
    labels = namespace if end == "prefix" else namespace[spare:]
    return spare >= 0 and all(wanted in ("*", label) for wanted, label in zip(path, labels, strict=False))


_STEP = re.compile(r"\[[^\]]*\]?|\{[^}]*\}?|[^.\[{]+")


def texts_at(value: Any, steps: Iterable[str]) -> list[str]:
    """The texts of a value that a path such as `chapters[*].{title,summary}` chooses."""
    reached: list[Any] = [dict(value) if isinstance(value, Mapping) else value]
    for step in steps:
        reached = [child for parent in reached for child in _children(parent, step)]
    return [
        json.dumps(one, sort_keys=True, ensure_ascii=False) if isinstance(one, (list, dict)) else str(one)
        for one in reached
        if isinstance(one, (list, dict, str, int, float))
    ]


def steps_of(path: str) -> list[str]:
    return _STEP.findall(path)


def _children(parent: Any, step: str) -> Iterable[Any]:
    if isinstance(parent, list):
        if step in ("*", "[*]"):
            return parent
        position = re.fullmatch(r"\[\s*([-+]?\d+)\s*\]", step)
        return (
            [parent[int(position[1])]] if position and -len(parent) <= int(position[1]) < len(parent) else []
        )
    if not isinstance(parent, dict) or step[0] + step[-1] == "[]":
        return []
    if step[0] + step[-1] == "{}":
        paths = (steps_of(path.strip()) for path in step[1:-1].split(","))
        return [_under(parent, keys) for keys in paths if keys]
    return parent.values() if step == "*" else [parent.get(step)]


def _under(value: Any, keys: list[str]) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
