"""Channels to annotate a state key with, as in `Annotated[str, EphemeralValue]`."""

from agno_port.state.channels import (
    AnyValue,
    BinaryOperatorAggregate,
    DeltaChannel,
    EphemeralValue,
    LastValue,
    Topic,
    UntrackedValue,
)

__all__ = [
    "AnyValue",
    "BinaryOperatorAggregate",
    "DeltaChannel",
    "EphemeralValue",
    "LastValue",
    "Topic",
    "UntrackedValue",
]
