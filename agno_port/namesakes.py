"""Base classes that a half-migrated app can test LangGraph's objects against."""

from __future__ import annotations

from types import GenericAlias
from typing import Any


class Shared:
    """A value that LangGraph's loop takes too. The bridge gives such classes what that needs."""

    __slots__ = ()


class SharedType(type):
    """Of a `Shared` class that apps test for. The bridge makes LangGraph's objects pass that test."""


def blank(kind: Any, *arguments: Any) -> Any:
    """What a pickled `Shared` value is rebuilt from."""
    return kind.__new__(kind, *arguments)


class Namesake:
    """On an abstract class: what derives from LangGraph's class of the same name counts as an instance."""

    __slots__ = ()

    def __class_getitem__(cls, parameters: Any) -> GenericAlias:
        return GenericAlias(cls, parameters)

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        theirs = (base.__name__ for base in other.__mro__ if base.__module__.startswith("langgraph."))
        return (Namesake in cls.__bases__ and cls.__name__ in theirs) or NotImplemented
