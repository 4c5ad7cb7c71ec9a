"""`handle_tool_errors`: which failures of a tool the model is told about, and in what words."""

from __future__ import annotations

import inspect
from collections.abc import Collection
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from langchain_core.tools import ToolException
from pydantic import ValidationError

from agno_port import dialect
from agno_port.agents import texts


class ToolInvocationError(ToolException):
    """The model's arguments do not fit the tool. The class name can reach a prompt, so it is LangGraph's."""

    def __init__(self, call: dict[str, Any], source: ValidationError, supplied: Collection[str]) -> None:
        self.tool_name, self.tool_kwargs, self.source = call["name"], call["args"], source
        # The model can do nothing about arguments that the graph supplies.
        self.filtered_errors = [e for e in source.errors() if e["loc"] and e["loc"][0] not in supplied]
        self.message = texts.bad_arguments(call, self.filtered_errors)
        super().__init__(self.message)


def explain(error: Exception, policy: Any) -> Any:
    """The text that tells the model about `error`. Raises it if `policy` does not cover it."""
    if not policy or isinstance(error, dialect.current().bubble_ups):
        raise error
    if policy is True or isinstance(policy, str):
        return texts.TOOL_FAILED.format(error=error) if policy is True else policy
    names_types = isinstance(policy, tuple) or _is_exception_type(policy)
    if not names_types and not callable(policy):
        raise ValueError(f"handle_tool_errors takes a bool, a text, exception types or a function: {policy}")
    if not _is_among(error, policy if names_types else _accepted_by(policy)):
        raise error
    return texts.TOOL_FAILED.format(error=error) if names_types else policy(error)


def _is_among(error: Exception, kinds: Any) -> bool:
    if isinstance(error, kinds):
        return True
    # An app may still name LangGraph's class.
    names = [kind.__name__ for kind in (kinds if isinstance(kinds, tuple) else (kinds,))]
    return isinstance(error, ToolInvocationError) and ToolInvocationError.__name__ in names


def _accepted_by(handler: Any) -> tuple[type, ...]:
    """A handler's first parameter says, by its annotation, which errors it is for."""
    first = next(iter(inspect.signature(handler).parameters), "")
    hint = get_type_hints(handler).get(first, Exception) if inspect.isroutine(handler) else Exception
    kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    if not all(map(_is_exception_type, kinds)):
        raise ValueError(f"Annotate a tool error handler with an exception type or a union of them: {hint}")
    return kinds


def _is_exception_type(thing: Any) -> bool:
    return isinstance(thing, type) and issubclass(thing, Exception)
