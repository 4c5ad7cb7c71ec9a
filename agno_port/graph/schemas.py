"""A graph's input, output and context as pydantic models and JSON schemas, for servers and front ends."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from langchain_core.runnables import RunnableConfig
from langchain_core.utils.pydantic import create_model_v2
from pydantic import BaseModel, TypeAdapter
from typing_extensions import is_typeddict

from agno_port.graph.plan import Plan
from agno_port.state.schema import ROOT


def state_json(plan: Plan, schema: Any, keys: Iterable[str], title: str) -> dict[str, Any]:
    """Of the input or output class `schema`, which has these `keys`."""
    if _is_pydantic(schema) or is_typeddict(schema):
        return TypeAdapter(schema).json_schema() if is_typeddict(schema) else schema.model_json_schema()
    hints = {key: plan.channels[key].UpdateType for key in keys}
    if list(hints) == [ROOT]:
        return create_model_v2(title, root=(hints[ROOT], None)).model_json_schema()
    fields = {key: (hint, _default(schema, key, hint)) for key, hint in hints.items()}
    return create_model_v2(title, field_definitions=fields).model_json_schema()


def output_model(plan: Plan, keys: str | Sequence[str], title: str) -> type[BaseModel]:
    if isinstance(keys, str):
        hint = plan.channels[keys].ValueType
        return hint if _is_pydantic(hint) else create_model_v2(title, root=hint)
    fields = {key: (plan.channels[key].ValueType, None) for key in keys}
    return create_model_v2(title, field_definitions=fields)


def context_json(schema: Any) -> dict[str, Any]:
    if _is_pydantic(schema):
        return dict(schema.model_json_schema())
    if not (is_typeddict(schema) or dataclasses.is_dataclass(schema)):
        raise ValueError(f"Invalid context schema {schema}: use a pydantic model, a TypedDict or a dataclass")
    return TypeAdapter(schema).json_schema()


def config_model(context_schema: Any, include: Sequence[str], title: str) -> type[BaseModel]:
    """The context as `configurable`, and the other keys of a config that `include` names."""
    hints = {"configurable": context_schema} if context_schema else {}
    others = get_type_hints(RunnableConfig).items() if include else ()
    hints |= {key: hint for key, hint in others if key in include and key != "configurable"}
    return create_model_v2(title, field_definitions={key: (hint, None) for key, hint in hints.items()})


def _is_pydantic(schema: Any) -> bool:
    return isinstance(schema, type) and get_origin(schema) is None and issubclass(schema, BaseModel)


def _default(schema: Any, key: str, hint: Any) -> Any:
    """`...` for a key that is required."""
    if field := getattr(schema, "__dataclass_fields__", {}).get(key):
        if field.default not in (dataclasses.MISSING, ...):
            return field.default
        if field.default_factory is not dataclasses.MISSING:
            return field.default_factory()
    return None if _allows_none(hint) else ...


def _allows_none(hint: Any) -> bool:
    if get_origin(hint) is Annotated:
        return _allows_none(get_args(hint)[0])
    is_union = get_origin(hint) in (Union, UnionType)
    return is_union and any(one is type(None) or _allows_none(one) for one in get_args(hint))
