"""LangGraph's small values and the engine's twins of them, which must freeze alike."""

from __future__ import annotations

from typing import Any

from agno_port import dialect, errors
from agno_port.policies import timeout_policy

# Fields that older releases of LangGraph lack.
_LATER_FIELDS = {"Send": "timeout", "Interrupt": "response_schema"}
_HOMES = ("langgraph.types", "agno_port.control", "agno_port.results")


def in_one_form(cls: type, fields: dict[str, Any]) -> dict[str, Any]:
    if cls.__module__ not in _HOMES or cls.__name__ not in _LATER_FIELDS:
        return fields
    fields = {**fields, _LATER_FIELDS[cls.__name__]: fields.get(_LATER_FIELDS[cls.__name__])}
    if cls.__name__ == "Send":  # LangGraph makes a policy of a number at once, and the engine later
        fields["timeout"] = timeout_policy(fields["timeout"])
    return fields


def is_twin(cls: type, recorded_module: str) -> bool:
    """Whether `cls` can stand for the class of its name that a recording took from `recorded_module`."""
    return recorded_module.startswith("langgraph.") and cls.__module__.startswith("agno_port.")


def caught_as_either(error: type[Exception]) -> type[Exception]:
    """The app that gets a recorded error of LangGraph's may by now catch ours of that name."""
    ours = getattr(errors, error.__name__, None) if error.__module__ == "langgraph.errors" else None
    both = dialect.current().error(ours) if ours else error
    return both if issubclass(both, error) else error
