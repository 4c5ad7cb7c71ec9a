"""What a run left in its thread, read through the graph's public methods."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config

from harness.formats.trace import Address
from harness.values.freeze import freeze
from harness.values.frozen import Frozen, map_text
from harness.values.ids import UUID

_ID_OR_TIME = re.compile(rf"{UUID}|\d{{4}}-\d\d-\d\dT[\d:.]+\+00:00")


def thread_of(graph: Any, config: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """The config of the thread that a call is saved in; None if it is not saved."""
    if isinstance(graph.checkpointer, bool | None):
        return None
    for layer in (config, graph.config, var_child_runnable_config.get()):
        settings = {**(layer or {}), **(layer or {}).get("configurable", {})}
        if settings.get("thread_id") is not None:
            return {"configurable": {"thread_id": settings["thread_id"]}}
    return None


class Histories:
    """The threads' checkpoints. Each checkpoint is described once, after the run or the edit that made it."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._asked_at: dict[object, Address] = {}  # by an interrupt's id
        self._generated: dict[str, str] = {}  # the ids and times of checkpoints and tasks, by their places

    def generated_in(self, value: Frozen) -> dict[str, str]:
        """Those of the savers' ids and times that `value` holds, by their places."""
        texts: dict[str, str] = {}
        if self._generated:
            map_text(value, lambda text: texts.setdefault(text, text))
        words = {word for text in texts for word in _ID_OR_TIME.findall(text)}
        return {place: word for place, word in self._generated.items() if word in words}

    def asked_at(self, id: object) -> Address:
        return self._asked_at.get(id, [])

    def in_task_order(self, interrupts: Iterable[Any], task: Address) -> list[Any]:
        """The interrupts of `task`. Those of a graph inside it are known already, by that graph's tasks."""
        return sorted(interrupts, key=lambda one: self._asked_at.setdefault(one.id, task))

    def read(self, graph: Any, thread: dict[str, Any]) -> Frozen:
        return self._describe(graph.get_state(thread, subgraphs=True), list(graph.get_state_history(thread)))

    async def aread(self, graph: Any, thread: dict[str, Any]) -> Frozen:
        history = [snapshot async for snapshot in graph.aget_state_history(thread)]
        return self._describe(await graph.aget_state(thread, subgraphs=True), history)

    def _describe(self, latest: Any, history: list[Any]) -> Frozen:
        new = [snapshot for snapshot in reversed(history) if _id_in(snapshot.config) not in self._numbers]
        for snapshot in new:
            number = self._numbers[_id_in(snapshot.config)] = len(self._numbers)
            self._generated |= {
                f"checkpoint {number}": _id_in(snapshot.config),
                f"time of checkpoint {number}": snapshot.created_at,
                **{
                    f"task {index} of checkpoint {number}": task.id
                    for index, task in enumerate(snapshot.tasks)
                },
            }
        checkpoints = [
            {
                "step": freeze(snapshot.metadata["step"]),
                "source": freeze(snapshot.metadata["source"]),
                "parent": snapshot.parent_config and self._numbers.get(_id_in(snapshot.parent_config)),
                **self._as_data(snapshot),
            }
            for snapshot in new
        ]
        return {"latest": self._as_data(latest), "checkpoints": checkpoints}

    def _as_data(self, snapshot: Any) -> dict[str, Frozen]:
        """Each value is frozen by itself, so that it may be as deep here as in a step."""
        tasks = [
            {
                "node": task.name,
                "asks": [freeze(interrupt.value) for interrupt in self.in_task_order(task.interrupts, [])],
                "failed": bool(task.error),
            }
            | ({"subgraph": self._as_data(task.state)} if hasattr(task.state, "next") else {})
            for task in snapshot.tasks
        ]
        return {"next": list(snapshot.next), "tasks": tasks, "values": freeze(snapshot.values)}


def _id_in(config: Mapping[str, Any]) -> str:
    return str(config["configurable"]["checkpoint_id"])
