"""Classes that LangGraph and our engine both have, such as `Send`. Their instances must freeze alike."""

from __future__ import annotations

from typing import Any

from harness.frameworks.names import ENGINE_PACKAGE, GRAPH_PACKAGES, LANGGRAPH_PACKAGE, package_of

# Fields that older releases of LangGraph lack.
_LATER_FIELDS = {"Send": "timeout", "Interrupt": "response_schema"}


def with_later_fields(cls: type, fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of an instance of `cls`, with None for those that its release does not have yet."""
    name = _LATER_FIELDS.get(cls.__name__)
    if name is None or package_of(cls.__module__) not in GRAPH_PACKAGES:
        return fields
    return {**fields, name: fields.get(name)}


def is_equivalent(cls: type, recorded_module: str) -> bool:
    """Whether `cls` can stand for the class of its name that a recording took from `recorded_module`."""
    return (package_of(recorded_module), package_of(cls.__module__)) == (LANGGRAPH_PACKAGE, ENGINE_PACKAGE)
