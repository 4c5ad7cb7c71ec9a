"""Proof that objects have not changed since they were frozen, at a fraction of the cost of freezing them.

A guard lists every mutable object that freezing read, and what each one held. If each still holds
the very same objects, freezing again would give the same result. The check runs no Python code for
each object, and never trusts `==`, to which 1 and True are alike.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable
from itertools import chain
from typing import Any


class MutationGuard:
    """The watched objects and what they held, in flat lists that are compared in one go."""

    def __init__(self) -> None:
        self._empty: list[Any] = []
        self._filled: list[Any] = []
        self._lengths: list[int] = []  # of those filled
        self._members: list[Any] = []  # of those filled, end to end
        self._dicts: list[dict[Any, Any]] = []
        self._values: list[Any] = []  # of the dicts, end to end
        self._owners: list[Any] = []
        self._names: list[str] = []
        self._attributes: list[Any] = []  # one for each owner and name
        self.rests_on: list[MutationGuard] = []  # those of parts that have their own

    def watch(self, collection: Any) -> None:
        """A list, dict, set or deque, but not what lies inside its members."""
        if not collection:
            self._empty.append(collection)
            return
        self._filled.append(collection)
        self._lengths.append(len(collection))
        self._members += collection
        if type(collection) is dict:
            self._dicts.append(collection)
            self._values += collection.values()

    def watch_attributes(self, owner: Any, *names: str) -> None:
        self._attributes += [getattr(owner, name) for name in names]
        self._owners += [owner] * len(names)
        self._names += names

    def copy(self) -> MutationGuard:
        copy = MutationGuard()
        vars(copy).update({name: list(column) for name, column in vars(self).items()})
        return copy

    def extent(self) -> list[int]:
        return list(map(len, vars(self).values()))

    def cut_back(self, extent: list[int]) -> None:
        for column, length in zip(vars(self).values(), extent, strict=True):
            del column[length:]

    def holds(self, checked: set[MutationGuard]) -> bool:
        """`checked` are those found to hold a moment ago."""
        if self in checked:
            return True
        try:
            is_unchanged = (
                not any(self._empty)
                and list(map(len, self._filled)) == self._lengths
                and _same(chain.from_iterable(self._filled), self._members)
                and _same(chain.from_iterable(map(dict.values, self._dicts)), self._values)
                and _same(map(getattr, self._owners, self._names), self._attributes)
            )
        except (AttributeError, RuntimeError):  # an attribute was deleted, or another thread is at work
            return False
        if is_unchanged and all(guard.holds(checked) for guard in self.rests_on):
            checked.add(self)
        return self in checked


def _same(now: Iterable[Any], then: list[Any]) -> bool:
    return all(map(operator.is_, now, then))
