"""LangGraph's small values and the engine's twins of them, which must freeze alike."""

from __future__ import annotations

import datetime
from typing import Any

from agno_port.policies import TimeoutPolicy

# Fields that older releases of LangGraph lack.
_LATER_FIELDS = {"Send": "timeout", "Interrupt": "response_schema"}
_HOMES = ("langgraph.types", "agno_port.control", "agno_port.results")


def in_one_form(cls: type, fields: dict[str, Any]) -> dict[str, Any]:
    if cls.__module__ not in _HOMES or cls.__name__ not in _LATER_FIELDS:
        return fields
    fields = {**fields, _LATER_FIELDS[cls.__name__]: fields.get(_LATER_FIELDS[cls.__name__])}
    if isinstance(limit := fields.get("timeout"), datetime.timedelta):
        limit = limit.total_seconds()
    if isinstance(limit, int | float):  # LangGraph makes the policy at once, and the engine when it is needed
        fields["timeout"] = TimeoutPolicy(run_timeout=float(limit))
    return fields


def is_twin(cls: type, recorded_module: str) -> bool:
    """Whether `cls` can stand for the class of its name that a recording took from `recorded_module`."""
    return recorded_module.startswith("langgraph.") and cls.__module__.startswith("agno_port.")
