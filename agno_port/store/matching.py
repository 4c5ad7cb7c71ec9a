"""Which values pass a search's filter, and which namespaces a listing's conditions."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any

from agno_port.store.operations import MatchCondition, Namespace

_EQUALITIES = {"$eq": operator.eq, "$ne": operator.ne}
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def passes(value: Mapping[str, Any], filter: Mapping[str, Any]) -> bool:
    return all(_fits(value.get(key), wanted) for key, wanted in filter.items())


def _fits(held: Any, wanted: Any) -> bool:
    if isinstance(wanted, (list, tuple)):
        return isinstance(held, (list, tuple)) and len(held) == len(wanted) and all(map(_fits, held, wanted))
    if not isinstance(wanted, dict):
        return bool(held == wanted)
    if any(key.startswith("$") for key in wanted):
        return all(_compares(held, sign, operand) for sign, operand in wanted.items())
    return isinstance(held, dict) and passes(held, wanted)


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
