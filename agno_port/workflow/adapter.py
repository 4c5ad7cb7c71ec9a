"""For code that was written against LangGraph's dict states."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Mapping
from typing import Any

from agno_port.compat import interop
from agno_port.state.channels import BinaryOperatorAggregate
from agno_port.state.messages import langchain_messages, merge_messages
from agno_port.state.type_checks import conforms
from agno_port.state.updates import command_writes
from agno_port.workflow.manager import AgnoStateManager
from agno_port.workflow.state import (
    BOOKKEEPING,
    VERSION,
    AgnoState,
    Layout,
    Replacements,
    layout_of,
    values_of,
)

_MESSAGES = BinaryOperatorAggregate(list, merge_messages)
_telling: set[asyncio.Task[None]] = set()  # a loop holds its tasks only weakly


class LangGraphToAgnoAdapter(Mapping[str, Any]):
    """A live view of a manager's own fields. As in a dict, `view[key] = value` replaces the value."""

    def __init__(self, state_manager: AgnoStateManager[Any], node_name: str = "adapter") -> None:
        self.state_manager, self.node_name = state_manager, node_name

    async def get_state(self) -> dict[str, Any]:
        """One consistent snapshot, as a dict."""
        values = values_of(await self.state_manager.get_state())
        return {key: value for key, value in values.items() if key not in BOOKKEEPING}

    async def update_state(self, updates: Any, node_name: str | None = None) -> None:
        """Apply what a LangGraph node has returned."""
        manager, updates = self.state_manager, _updates_in(updates)
        name, store = node_name or self.node_name, manager._store

        def merged(values: dict[str, Any]) -> Any:
            if "messages" in updates and "messages" in store.layout.plain_keys:
                return {**updates, "messages": _merged_messages(values, updates["messages"], store.layout)}
            return updates

        manager._listeners.refuse_endless_updates()
        await manager._listeners.notify([await manager._off_loop(store.update, merged, name, None)])

    def update(self, values: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        """Replace several values at once. Under a running loop, listeners hear of it at its next turn."""
        listeners = self.state_manager._listeners
        listeners.refuse_endless_updates()
        change = self.state_manager._store.update(Replacements(values or {}, **more), self.node_name, None)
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
        return (key for key in self.state_manager._store.read() if key not in BOOKKEEPING)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def convert_langgraph_updates_to_agno(updates: Any, state: AgnoState | Mapping[str, Any]) -> dict[str, Any]:
    """The value that each updated field is to have. A manager or a workflow does not reduce these again.

    A field named `messages` is merged as by `add_messages`, unless it has a reducer of its own.
    """
    updates, who = _updates_in(updates), "The update"
    values = values_of(state) if isinstance(state, AgnoState) else dict(state)
    layout = layout_of(type(state)) if isinstance(state, AgnoState) else None
    if "messages" in updates and (layout is None or "messages" in layout.plain_keys):
        updates["messages"] = _merged_messages(values, updates["messages"], layout)
    if layout is None:
        return Replacements(updates)
    replacements = Replacements(layout.reduced(values, layout.as_update(updates, values, who), who))
    replacements.state_version = values[VERSION]
    return replacements


def _updates_in(result: Any) -> dict[str, Any]:
    return dict(command_writes(result) if isinstance(result, interop.current().commands) else result or {})


def _merged_messages(values: dict[str, Any], write: Any, layout: Layout | None) -> Any:
    merged = _MESSAGES.apply("messages", values.get("messages") or [], [write])
    if layout is None or conforms(merged, layout.channels["messages"].typ):
        return merged
    as_dict = langchain_messages().convert_to_openai_messages  # for a field that is declared to hold dicts
    return [as_dict(message) | {"id": message.id} for message in merge_messages([], merged)]
