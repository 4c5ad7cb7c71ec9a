"""Reading a state class: which keys it has, and the channel or managed value behind each."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NotRequired, Required, get_args, get_origin, get_type_hints

from agno_port.compat import interop
from agno_port.state.channels import BinaryOperatorAggregate, Channel, DeltaChannel, LastValue


class Managed:
    """Marks a key that the engine computes for each node instead of storing."""

    def __init__(self, from_steps_left: Callable[[int], Any]) -> None:
        self.from_steps_left = from_steps_left


REMAINING_STEPS = Managed(lambda left: left)
IS_LAST_STEP = Managed(lambda left: left == 1)

RemainingSteps = Annotated[int, REMAINING_STEPS]
IsLastStep = Annotated[bool, IS_LAST_STEP]


ROOT = "__root__"  # the only key of a schema that has no fields

Fields = dict[str, Channel | Managed]


def fields_of(schema: Any) -> Fields:
    if not hasattr(schema, "__annotations__"):
        return {ROOT: _field(schema)}
    hints = get_type_hints(schema, include_extras=True)
    return {key: _field(hint) for key, hint in hints.items() if key != "__slots__"}


def default_keys(keys: Sequence[str]) -> str | Sequence[str]:
    """A state with no fields is shown as its bare value."""
    return ROOT if len(keys) == 1 and keys[0] == ROOT else keys


def is_model(schema: Any) -> bool:
    """Whether nodes receive an instance of `schema` rather than a dict."""
    return isinstance(schema, type) and (
        hasattr(schema, "__dataclass_fields__") or hasattr(schema, "__pydantic_validator__")
    )


def _field(hint: Any) -> Channel | Managed:
    if type(hint) is type:
        return LastValue(hint)
    hint = _unwrap_required(hint)
    if managed := _managed_in(hint):
        return managed
    if get_origin(hint) is not Annotated:
        return LastValue(hint)
    typ = hint.__origin__
    markers = [interop.current().adopt(marker) for marker in hint.__metadata__]
    for marker in markers:
        if isinstance(marker, DeltaChannel):
            typed = DeltaChannel(marker.reducer, typ, snapshot_frequency=marker.snapshot_frequency)
            typed.holds_messages = marker.holds_messages
            return typed
        if isinstance(marker, Channel):
            return marker
        if isinstance(marker, type) and issubclass(marker, Channel):
            return marker(typ)
    channel = _reducing(typ, markers[-1]) if callable(markers[-1]) else LastValue(typ)
    channel.annotation = hint
    return channel


def _reducing(typ: Any, reducer: Any) -> Channel:
    signature = inspect.signature(reducer)
    if sum(p.kind <= p.POSITIONAL_OR_KEYWORD for p in signature.parameters.values()) != 2:
        raise ValueError(f"Invalid reducer signature {signature}: a reducer takes the old value and a write")
    return BinaryOperatorAggregate(typ, reducer)


def _unwrap_required(hint: Any) -> Any:
    return get_args(hint)[0] if get_origin(hint) in (Required, NotRequired) else hint


def _managed_in(hint: Any) -> Managed | None:
    """Unlike a reducer, a managed value is also found inside `Optional[...]` and the like."""
    if get_origin(hint) is Annotated:
        marker = interop.current().adopt(hint.__metadata__[-1])
        if isinstance(marker, Managed):
            return marker
    inner = get_args(hint)
    return _managed_in(inner[0]) if inner else None
