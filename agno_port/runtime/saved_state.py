"""The methods of a compiled graph that read and edit its saved threads."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Iterator, Sequence
from typing import Any

from agno_port import sync_async
from agno_port.compat import interop
from agno_port.graph.plan import Plan
from agno_port.graph.subgraphs import subgraph_of
from agno_port.results import StateUpdate
from agno_port.runtime import config as configs
from agno_port.runtime.config import Config, RunOptions
from agno_port.runtime.run import Run
from agno_port.runtime.snapshots import snapshot
from agno_port.runtime.thread import Thread, graph_path, passing_down, saver_for, without_task_ids

Pages = Iterator[Awaitable[list[Any]]]

_LARGEST_PAGE = 64


class SavedState:
    """The part of `CompiledGraph` that reads and edits threads."""

    _plan: Plan
    checkpointer: Any
    config: Any
    store: Any

    def get_state(self, config: Any, *, subgraphs: bool = False) -> Any:
        """The thread's newest snapshot, or the one that `config` names."""
        return sync_async.run_sync(self._get_state(config, subgraphs, False))

    async def aget_state(self, config: Any, *, subgraphs: bool = False) -> Any:
        return await self._get_state(config, subgraphs, True)

    def get_state_history(
        self, config: Any, *, filter: Any = None, before: Any = None, limit: int | None = None
    ) -> Iterator[Any]:
        """The snapshots of all the thread's branches, newest first."""
        pages = self._history(config, False, filter=filter, before=before, limit=limit)
        while (page := sync_async.run_sync(_next_page(pages))) is not None:
            yield from page

    async def aget_state_history(
        self, config: Any, *, filter: Any = None, before: Any = None, limit: int | None = None
    ) -> AsyncIterator[Any]:
        pages = self._history(config, True, filter=filter, before=before, limit=limit)
        while (page := await _next_page(pages)) is not None:
            for found in page:
                yield found

    def update_state(
        self, config: Any, values: Any, as_node: str | None = None, task_id: str | None = None
    ) -> Any:
        """Save `values` as if `as_node` had returned them. By default that is the last node to have run."""
        return self.bulk_update_state(config, [[StateUpdate(values, as_node, task_id)]])

    async def aupdate_state(
        self, config: Any, values: Any, as_node: str | None = None, task_id: str | None = None
    ) -> Any:
        return await self.abulk_update_state(config, [[StateUpdate(values, as_node, task_id)]])

    def bulk_update_state(self, config: Any, supersteps: Sequence[Sequence[Any]]) -> Any:
        return sync_async.run_sync(self._edit(config, supersteps, False))

    async def abulk_update_state(self, config: Any, supersteps: Sequence[Sequence[Any]]) -> Any:
        return await self._edit(config, supersteps, True)

    def get_subgraphs(
        self, *, namespace: str | None = None, recurse: bool = False
    ) -> Iterator[tuple[str, Any]]:
        for name, node in self._plan.nodes.items():
            if (graph := subgraph_of(node)) is not None:
                inner = graph.get_subgraphs(recurse=True) if recurse else ()
                found = [(name, graph), *((f"{name}|{path}", deeper) for path, deeper in inner)]
                yield from (entry for entry in found if namespace in (None, entry[0]))

    async def aget_subgraphs(
        self, *, namespace: str | None = None, recurse: bool = False
    ) -> AsyncIterator[tuple[str, Any]]:
        for entry in self.get_subgraphs(namespace=namespace, recurse=recurse):
            yield entry

    async def _get_state(self, given: Any, subgraphs: bool, is_async: bool) -> Any:
        if owner := self._owner(given):
            return await sync_async.call(is_async, owner[0], "get_state", owner[1], subgraphs=subgraphs)
        thread, address = self._open(given, is_async), given["configurable"]
        saved = await thread.log.load(address.get("checkpoint_id"))
        if saved is None:
            if self.checkpointer is True:
                given = {**given, "configurable": {**address, "checkpoint_ns": thread.namespace}}
            return self._plan.types.StateSnapshot({}, (), given, None, None, None, (), ())
        return await snapshot(
            thread, saved, is_live="checkpoint_id" not in address, expand=subgraphs, is_async=is_async
        )

    def _history(self, given: Any, is_async: bool, **query: Any) -> Pages:
        """A reader often wants only the last few, and each costs as much as the state."""
        if owner := self._owner(given):
            yield _history_of(*owner, is_async, query)
            return
        thread = self._open(given, is_async)
        checkpoint_id = given.get("configurable", {}).get("checkpoint_id")
        before = query["before"] and query["before"]["configurable"].get("checkpoint_id")
        left, size, has_more = query["limit"], thread.log.history_page, True

        async def page() -> list[Any]:
            nonlocal before, left, size, has_more
            if checkpoint_id:
                found, has_more = list(filter(None, [await thread.log.load(checkpoint_id)])), False
            else:
                count = left if size is None else size if left is None else min(size, left)
                found = await thread.log.history(before, count, query["filter"])
                has_more = bool(found) and len(found) == size
                before, left = found[-1].id if found else None, left and left - len(found)
                size = size and min(2 * size, _LARGEST_PAGE)
            return [
                await snapshot(thread, one, is_live=False, expand=False, is_async=is_async) for one in found
            ]

        while has_more:
            yield page()

    async def _edit(self, given: Any, supersteps: Sequence[Sequence[Any]], is_async: bool) -> Any:
        from agno_port.runtime import editing  # few apps edit, and each module adds to the import time

        owner = self._owner(given, must_exist=True)
        if not supersteps or not all(supersteps):
            raise ValueError("No updates provided" if supersteps else "No supersteps provided")
        if owner:
            return await sync_async.call(is_async, owner[0], "bulk_update_state", owner[1], supersteps)
        # Routers run, and need what a run gives them.
        run = Run(
            self._plan,
            None,
            configs.for_run(self.config, given),
            RunOptions("", (), is_async, store=self.store),
        )
        thread = self._open(given, is_async)
        return await editing.edit(run, thread, given["configurable"].get("checkpoint_id"), supersteps)

    def _saver(self, config: Config) -> Any:
        checkpointer = saver_for(self.checkpointer, config["configurable"])
        if checkpointer is None:
            raise ValueError("No checkpointer set: compile the graph with one")
        return checkpointer

    def _open(self, given: Any, is_async: bool) -> Thread:
        config = configs.for_run(self.config, given)
        namespace = config["configurable"].get("checkpoint_ns") or ""
        if self.checkpointer is True:
            namespace = without_task_ids(namespace)
        return Thread(self._saver(config), self._plan, config, namespace, is_async=is_async)

    def _owner(self, given: Any, *, must_exist: bool = False) -> tuple[Any, Config] | None:
        """If `given` names a subgraph's namespace: that graph, and the config to ask it with."""
        address = (given or {}).get("configurable", {})
        if not address.get("checkpoint_ns") or interop.current().keys.checkpointer in address:
            return None
        checkpointer = self._saver(configs.for_run(None, given))
        path = graph_path(address["checkpoint_ns"])
        for _, graph in self.get_subgraphs(namespace=path, recurse=True):
            return graph, {**given, "configurable": {**address, **passing_down(checkpointer)}}
        if must_exist:
            raise ValueError(f"Subgraph {path} not found")
        return None


async def _next_page(pages: Pages) -> list[Any] | None:
    page = next(pages, None)
    return None if page is None else await page


async def _history_of(graph: Any, config: Config, is_async: bool, query: dict[str, Any]) -> list[Any]:
    if is_async:
        return [found async for found in graph.aget_state_history(config, **query)]
    return list(graph.get_state_history(config, **query))
