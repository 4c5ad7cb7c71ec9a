"""What a run left in its thread, read through the graph's public methods."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config

from harness.formats.trace import Address
from harness.frameworks.names import SAVER_BASE
from harness.values.freeze import freeze
from harness.values.frozen import TAG, Frozen, map_text
from harness.values.ids import UUID

_ID_OR_TIME = re.compile(rf"{UUID}|\d{{4}}-\d\d-\d\dT[\d:.]+\+00:00")

is_for_the_trace: ContextVar[bool] = ContextVar("is_for_the_trace", default=False)


@contextmanager
def for_the_trace() -> Iterator[None]:
    """Wraps a reading of a saver that is the judge's, and not the app's."""
    token = is_for_the_trace.set(True)
    try:
        yield
    finally:
        is_for_the_trace.reset(token)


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
        """The app did not ask for it, so a saver's error is noted and not raised."""
        try:
            with for_the_trace():
                latest, history = graph.get_state(thread, subgraphs=True), []
                if _implements(graph.checkpointer, "list"):
                    history = list(graph.get_state_history(thread))
        except Exception as error:
            return _unread(error)
        return self._describe(latest, history)

    async def aread(self, graph: Any, thread: dict[str, Any]) -> Frozen:
        try:
            with for_the_trace():
                latest, history = await graph.aget_state(thread, subgraphs=True), []
                if _implements(graph.checkpointer, "alist"):
                    history = [snapshot async for snapshot in graph.aget_state_history(thread)]
        except Exception as error:
            return _unread(error)
        return self._describe(latest, history)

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


def _implements(saver: Any, method: str) -> bool:
    """A graph runs on a saver that cannot list. What stands in for that saver in a replay could."""
    found = getattr(type(saver), method, None)
    name = ".".join(getattr(found, part, "") for part in ("__module__", "__qualname__"))
    return name != f"{SAVER_BASE}.{method}"


def _unread(error: Exception) -> Frozen:
    """No comparison counts it as equal."""
    values = {TAG: "opaque", "type": "saved thread", "reason": f"reading it raised {type(error).__name__}"}
    return {"latest": {"next": [], "tasks": [], "values": values}, "checkpoints": []}


def _id_in(config: Mapping[str, Any]) -> str:
    return str(config["configurable"]["checkpoint_id"])
