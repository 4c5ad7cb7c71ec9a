"""Base classes that a half-migrated app can test LangGraph's objects against."""

from __future__ import annotations

from types import GenericAlias
from typing import Any


class InteropValue:
    """A value that LangGraph's loop takes too. The bridge gives such classes what that needs."""

    __slots__ = ()


class InteropType(type):
    """The metaclass of such a value. The bridge makes LangGraph's objects pass its `isinstance`."""


class VirtualBase:
    """A mixin: what derives from LangGraph's class of the same name counts as a subclass too."""

    __slots__ = ()

    def __class_getitem__(cls, parameters: Any) -> GenericAlias:
        return GenericAlias(cls, parameters)

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        langgraph_names = (
            base.__name__ for base in other.__mro__ if base.__module__.startswith("langgraph.")
        )
        return (VirtualBase in cls.__bases__ and cls.__name__ in langgraph_names) or NotImplemented
