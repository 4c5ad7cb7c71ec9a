"""The texts of a value that are embedded, chosen by a path such as `chapters[*].{title,summary}`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

_STEP = re.compile(r"\[[^\]]*\]?|\{[^}]*\}?|[^.\[{]+")


def texts_at(value: Any, steps: Iterable[str]) -> list[str]:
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
