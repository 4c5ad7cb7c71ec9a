"""A plain function as a tool. Its annotations check the model's arguments, with no need of LangChain."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from inspect import Parameter
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

from pydantic import ConfigDict, Field, ValidationError, create_model
from pydantic.fields import FieldInfo

from agno_port.agents import blocking
from agno_port.agents.tool import ToolFailure, ToolResult
from agno_port.prebuilt import tool_errors


class FunctionTool:
    """A `Tool` made from a plain function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        inner, bound = function, {}
        if isinstance(function, functools.partial):
            inner, bound = function.func, function.keywords  # the app's choice, which no model may undo
        self.name: str = getattr(inner, "__name__", type(inner).__name__)
        self.description = inspect.getdoc(inner) or ""
        self._bound = set(bound)

        declared = inspect.signature(function).parameters.values()
        variadic = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        named = [each for each in declared if each.kind not in variadic and each.name not in bound]
        self.hints = {each.name: _hint(each, inner) for each in named}
        # Under aliases, because pydantic reserves names such as `schema` and `_id`.
        self._fields = {f"field_{position}": each for position, each in enumerate(named)}
        self._takes_any = any(each.kind is Parameter.VAR_KEYWORD for each in declared)

    @functools.cached_property
    def _model(self) -> Any:
        fields: dict[str, Any] = {
            field: (
                Annotated[self.hints[each.name], Field(alias=each.name)],
                ... if each.default is Parameter.empty else _default(each.default),
            )
            for field, each in self._fields.items()
        }
        config = ConfigDict(extra="allow" if self._takes_any else "forbid", arbitrary_types_allowed=True)
        return create_model(self.name, __config__=config, **fields)

    def parameters(self) -> dict[str, Any]:
        schema: dict[str, Any] = self._model.model_json_schema()
        del schema["title"]
        return schema

    async def run(self, call: dict[str, Any], state: Any) -> ToolResult:
        try:
            checked = self._model.model_validate(call["args"])
        except ValidationError as error:
            raise ToolFailure("bad_arguments", tool_errors.bad_arguments(call, error.errors())) from error
        positional = []
        named = {
            name: value for name, value in (checked.model_extra or {}).items() if name not in self._bound
        }
        for field, each in self._fields.items():
            # pydantic copies a default, and the function may count on its own.
            is_own = each.name not in call["args"] and not isinstance(each.default, FieldInfo)
            value = each.default if is_own and each.default is not Parameter.empty else vars(checked)[field]
            if each.kind is Parameter.POSITIONAL_ONLY:
                positional.append(value)
            else:
                named[each.name] = value
        return ToolResult(await blocking.call(self.function_for(call["name"]), *positional, **named))

    def function_for(self, name: str) -> Callable[..., Any]:
        """What runs when the tool is called by `name`. `observing` wraps this."""
        return self._function


def _default(value: Any) -> Any:
    """A default as the schema shows it. Others may not even be copied, as a lock or a client cannot."""
    is_shown = value is None or isinstance(value, (FieldInfo, str, int, float))
    return value if is_shown else Field(default_factory=lambda: value)


def _hint(parameter: Parameter, function: Any) -> Any:
    if parameter.annotation is Parameter.empty:
        return Any
    body = inspect.unwrap(function if inspect.isroutine(function) else type(function).__call__)
    alone = SimpleNamespace(__annotations__={"hint": parameter.annotation})
    try:
        return get_type_hints(alone, getattr(body, "__globals__", {}), include_extras=True)["hint"]
    except NameError:  # imported for type checkers only
        return Any
