"""What a store gives back. Apps print these into prompts, so they print as LangGraph's do."""

from __future__ import annotations

import builtins
from datetime import datetime
from typing import Any

from agno_port.checkpoint.codec.converters import register_type


class Item:
    """A stored value, with its namespace, key and times."""

    __slots__ = ("value", "key", "namespace", "created_at", "updated_at")  # noqa: RUF023 (LangGraph's order)

    def __init__(
        self,
        *,
        value: builtins.dict[str, Any],
        key: str,
        namespace: tuple[str, ...],
        created_at: datetime | str,
        updated_at: datetime | str,
    ) -> None:
        self.namespace, self.key, self.value = tuple(namespace), key, value
        self.created_at, self.updated_at = _moment(created_at), _moment(updated_at)

    def dict(self) -> builtins.dict[str, Any]:
        times = {name: getattr(self, name).isoformat() for name in ("created_at", "updated_at")}
        return {"namespace": list(self.namespace), "key": self.key, "value": self.value, **times}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Item) and fields_of(self) == fields_of(other)

    def __hash__(self) -> int:
        return hash((self.namespace, self.key))

    def __repr__(self) -> str:
        return "Item({})".format(", ".join(f"{name}={held!r}" for name, held in self.dict().items()))


class SearchItem(Item):
    """An item with its similarity to the query, if there was one and the item is indexed."""

    __slots__ = ("score",)

    def __init__(
        self,
        namespace: tuple[str, ...],
        key: str,
        value: builtins.dict[str, Any],
        created_at: datetime | str,
        updated_at: datetime | str,
        score: float | None = None,
    ) -> None:
        super().__init__(
            namespace=namespace, key=key, value=value, created_at=created_at, updated_at=updated_at
        )
        self.score = score

    def dict(self) -> builtins.dict[str, Any]:
        return super().dict() | {"score": self.score}


def as_found(item: Item, score: float | None = None) -> SearchItem:
    found = object.__new__(SearchItem)  # its parts need no second conversion
    found.namespace, found.key, found.value = item.namespace, item.key, item.value
    found.created_at, found.updated_at, found.score = item.created_at, item.updated_at, score
    return found


def fields_of(item: Item) -> dict[str, Any]:
    return {name: getattr(item, name) for name in Item.__slots__}


def _moment(given: datetime | str) -> datetime:
    return datetime.fromisoformat(given) if isinstance(given, str) else given


# A node may keep what it found in the state.
register_type(Item, "agno_port.Item", encode=Item.dict, decode=lambda parts: Item(**parts))
register_type(
    SearchItem, "agno_port.SearchItem", encode=SearchItem.dict, decode=lambda parts: SearchItem(**parts)
)
