"""For code that was written against LangGraph's dict states."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Mapping
from typing import Any

from agno_port.compat import interop
from agno_port.state.updates import command_writes
from agno_port.workflow import blocking, role_dicts
from agno_port.workflow.manager import AgnoStateManager
from agno_port.workflow.state import (
    Converted,
    Replacements,
    layout_of,
    values_of,
)

_telling: set[asyncio.Task[None]] = set()  # a loop holds its tasks only weakly


class LangGraphToAgnoAdapter(Mapping[str, Any]):
    """A live view of a manager's own fields. As in a dict, `view[key] = value` replaces the value."""

    def __init__(self, state_manager: AgnoStateManager[Any], node_name: str = "adapter") -> None:
        self.state_manager, self.node_name = state_manager, node_name

    async def get_state(self) -> dict[str, Any]:
        """One consistent snapshot, as a dict."""
        return self.state_manager._store.layout.own(values_of(await self.state_manager.get_state()))

    async def update_state(self, updates: Any, node_name: str | None = None) -> None:
        """Apply what a LangGraph node has returned."""
        manager, updates = self.state_manager, _updates_in(updates)
        if "messages" in updates and "messages" in manager._store.layout.plain_keys:
            old = (await manager._off_loop(manager._store.read)).get("messages")
            updates["messages"] = role_dicts.Merge(
                old, updates["messages"], manager._store.layout.holds_message_dicts
            )
        await manager.update_state(updates, node_name or self.node_name)

    def update(self, values: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        """Replace several values at once. Under a running loop, listeners hear of it at its next turn."""
        manager, updates = self.state_manager, Replacements(values or {}, **more)
        if manager._is_overridden:
            blocking.wait_for(manager.update_state(updates, self.node_name))
            return
        listeners = manager._listeners
        listeners.refuse_endless_updates()
        change = manager._store.update(updates, self.node_name, None)
        if not listeners.functions or listeners.postpones([change]):
            return
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            asyncio.run(listeners.notify([change]))
        else:
            _telling.add(task := loop.create_task(listeners.notify([change])))
            task.add_done_callback(_telling.discard)

    def __setitem__(self, key: str, value: Any) -> None:
        self.update({key: value})

    def __getitem__(self, key: str) -> Any:
        store = self.state_manager._store
        return store.copier.out(key, store.read()[key])

    def __iter__(self) -> Iterator[str]:
        store = self.state_manager._store
        return iter(store.layout.own(store.read()))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def convert_langgraph_updates_to_agno(updates: Any, state: Any) -> dict[str, Any]:
    """The value that each updated field is to have. A manager or a workflow does not reduce these again.

    A field named `messages` is merged as by `add_messages`, unless it has a reducer of its own.
    """
    updates, who = _updates_in(updates), "The update"
    layout = None if isinstance(state, Mapping) else layout_of(type(state))
    values = dict(state) if layout is None else values_of(state)
    if "messages" in updates and (layout is None or "messages" in layout.plain_keys):
        as_dicts = layout.holds_message_dicts if layout else None
        updates["messages"] = role_dicts.merged(values.get("messages") or [], updates["messages"], as_dicts)
    if layout is None:
        return Converted(updates)
    converted = Converted(layout.reduced(values, layout.as_update(updates, values, who), who))
    converted.state_version = values.get(layout.version)
    return converted


def _updates_in(result: Any) -> dict[str, Any]:
    return dict(command_writes(result) if isinstance(result, interop.current().commands) else result or {})
