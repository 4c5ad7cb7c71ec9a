"""A store that lasts as long as the process."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from agno_port import sync_async
from agno_port.store import search
from agno_port.store.base import BaseStore, IndexConfig
from agno_port.store.items import Item, SearchItem, as_found
from agno_port.store.operations import ListNamespacesOp, Namespace, Op, PutOp, SearchOp

_WHOLE = "$"  # the path of the whole value
_Place = tuple[Namespace, str]


class InMemoryStore(BaseStore):
    """With an `index`, items are embedded as they are put, and a search's `query` ranks them."""

    def __init__(self, *, index: IndexConfig | None = None) -> None:
        self._data: dict[Namespace, dict[str, Item]] = {}
        self._vectors: dict[_Place, dict[str, list[float]]] = {}  # by the path of each text
        self.index_config = index.copy() if index else None
        self.embeddings: Any = None
        if index:
            from agno_port.store.vectors import as_embeddings

            self.embeddings = as_embeddings(index.get("embed"))

    def batch(self, ops: Iterable[Op]) -> list[Any]:
        return sync_async.run_sync(self._batch(list(ops), is_async=False))

    async def abatch(self, ops: Iterable[Op]) -> list[Any]:
        return await self._batch(list(ops), is_async=True)

    async def _batch(self, ops: list[Any], *, is_async: bool) -> list[Any]:
        """Every read sees the store as it was before the batch, and of two writes to a key the last wins."""
        results: list[Any] = []
        queries: dict[str, list[float]] = {}
        puts: dict[_Place, PutOp] = {}
        for op in ops:
            result: Any = None
            kinds = _kinds_of(type(op))
            if "PutOp" in kinds:
                puts[op.namespace, op.key] = op
            elif "GetOp" in kinds:
                # As in LangGraph, looking into a namespace is enough to have it listed.
                result = self._data.setdefault(op.namespace, {}).get(op.key)
            elif "ListNamespacesOp" in kinds:
                result = self._namespaces(op)
            elif "SearchOp" not in kinds:
                raise ValueError(f"A {type(op).__name__} is not an operation on a store")
            elif op.query and self.embeddings:
                found = list(self._matches(op))
                if op.query not in queries:
                    queries[op.query] = await sync_async.call(
                        is_async, self.embeddings, "embed_query", op.query
                    )
                result = self._ranked(found, queries[op.query], op)
            else:
                result = self._page(op)
            results.append(result)
        if self.embeddings:
            await self._index(puts.values(), is_async)
        for put in puts.values():
            self._write(put)
        return results

    def _namespaces(self, op: ListNamespacesOp) -> list[Namespace]:
        found = {
            namespace[: op.max_depth]
            for namespace in list(self._data)
            if all(search.meets(namespace, condition) for condition in op.match_conditions or ())
        }
        return sorted(found)[op.offset : op.offset + op.limit]

    def _matches(self, op: SearchOp) -> Iterable[Item]:
        # Over copies, since a parallel node may write meanwhile.
        prefix, depth = op.namespace_prefix, len(op.namespace_prefix)
        under = (
            list(items.values())
            for namespace, items in self._data.copy().items()
            if namespace[:depth] == prefix
        )
        return search.passing(itertools.chain.from_iterable(under), op.filter or {})

    def _page(self, op: SearchOp) -> list[SearchItem]:
        end = op.offset + op.limit
        can_stop_early = search.is_plain(op.filter or {}) and min(op.offset, op.limit) >= 0
        found = list(itertools.islice(self._matches(op), end if can_stop_early else None))
        return [as_found(item) for item in found[op.offset : end]]

    def _ranked(self, items: list[Item], query: list[float], op: SearchOp) -> list[SearchItem]:
        """By each item's best text. Items with no vector fill up a short page."""
        from agno_port.store.vectors import cosines

        indexed = [
            (item, vector)
            for item in items
            for vector in list(self._vectors.get((item.namespace, item.key), {}).values())
        ]
        scores = cosines(query, [vector for _, vector in indexed])
        best: dict[Item, float] = {}
        for position in sorted(range(len(scores)), key=scores.__getitem__, reverse=True):
            best.setdefault(indexed[position][0], scores[position])
        page = list(best)[max(op.offset, 0) : max(op.offset + op.limit, 0)]
        page += [item for item in items if item not in best][: max(op.limit - len(page), 0)]
        return [as_found(item, best.get(item)) for item in page]

    async def _index(self, puts: Iterable[PutOp], is_async: bool) -> None:
        uses: dict[str, list[tuple[_Place, str]]] = {}
        for put in puts:
            for path, text in self._texts(put):
                uses.setdefault(text, []).append(((put.namespace, put.key), path))
        if not uses:
            return
        vectors = await sync_async.call(is_async, self.embeddings, "embed_documents", list(uses))
        if len(vectors) != len(uses):
            raise ValueError(f"The index's `embed` gave {len(vectors)} vectors for {len(uses)} texts")
        for vector, places in zip(vectors, uses.values(), strict=True):
            for place, path in places:
                self._vectors.setdefault(place, {})[path] = vector

    def _texts(self, put: PutOp) -> Iterator[tuple[str, str]]:
        if put.value is None or put.index is False or not self.index_config:
            return
        for path in (self.index_config.get("fields") or [_WHOLE]) if put.index is None else put.index:
            is_whole = path == _WHOLE and put.index is None  # in a put's own list, it is an ordinary key
            found = search.texts_at(put.value, [] if is_whole else search.steps_of(path))
            yield from ((f"{path}.{n}" if len(found) > 1 else path, text) for n, text in enumerate(found))

    def _write(self, put: PutOp) -> None:
        items = self._data.setdefault(put.namespace, {})
        if put.value is None:
            items.pop(put.key, None)
            self._vectors.pop((put.namespace, put.key), None)
        else:
            # As in LangGraph, an item that is replaced counts as new, and each time is a reading of its own.
            items[put.key] = Item(
                namespace=put.namespace,
                key=put.key,
                value=dict(put.value),
                created_at=datetime.now(UTC),
                updated_at=datetime.now(UTC),
            )


def _kinds_of(cls: type) -> list[str]:
    """By name, so that a library built on LangGraph can pass its own operations."""
    return [base.__name__ for base in cls.__mro__]
