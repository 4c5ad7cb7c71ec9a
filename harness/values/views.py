"""Freezing a view of each item of a long list, such as what a provider is sent of each message."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from harness.values.freeze import freeze
from harness.values.frozen import Frozen, dicts_in, kind_of, shared_start


class Views:
    """`[view(item) for item in items]`, calling `view` only on an item that is new or has changed.

    `view` gives a frozen value, and may depend on nothing but the item's contents.
    """

    def __init__(self, view: Callable[[Any], Frozen]) -> None:
        self._view = view
        self._by_item: dict[int, tuple[Frozen, Frozen]] = {}
        self._last: tuple[list[Frozen], list[Frozen]] = [], []

    def of(self, items: Iterable[Any]) -> list[Frozen]:
        items = list(items)
        frozen = freeze(items)
        if not isinstance(frozen, list):
            return list(map(self._view, items))
        earlier, views = self._last
        views = views[: shared_start(earlier, frozen)]
        trusted = len(items)
        for position in range(len(views), len(items)):
            known = self._by_item.get(id(frozen[position]))
            views.append(known[1] if known else self._view(items[position]))
            if not known and any(kind_of(node) == "opaque" for node in dicts_in(frozen[position])):
                trusted = min(trusted, position)  # a change inside that part would not show
            elif not known:
                self._by_item[id(frozen[position])] = frozen[position], views[-1]
        self._last = frozen[:trusted], views
        return views
