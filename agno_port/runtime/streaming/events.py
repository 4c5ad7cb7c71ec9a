"""The events of a run: who wants which, what each holds, and the form in which `stream` yields it.

Inside the engine every event is a namespace, a stream mode and its data. A run puts it into its
`EventSink`, which queues it for the run's own reader and passes it to the sink of a calling graph that
streams subgraphs. The driver empties the queue, and `StreamFormat` gives each event its final form.
"""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from agno_port.control import START
from agno_port.graph.plan import Plan
from agno_port.results import INTERRUPT
from agno_port.runtime.task import Task
from agno_port.state.channels import ABSENT
from agno_port.state.updates import Write

Event = tuple[tuple[str, ...], str, Any]  # namespace, stream mode, data

# These come from inside running nodes, so the reader cannot wait for a task to end.
EAGER_MODES = frozenset({"custom", "messages", "tools"})


class EventSink:
    """Takes a run's events for its own reader, and for those of calling graphs that asked for them."""

    def __init__(self, modes: frozenset[str], printed: Collection[str], parent: Any) -> None:
        self.own_modes = modes
        self.queue: deque[Event] = deque()
        self.wake: Callable[[], Any] | None = None  # set by a driver that is waiting for tasks
        self._printed = printed
        self._parent = parent
        self.modes = {*modes, *printed, *(parent.modes if parent else ())}

    def __call__(self, event: Event) -> None:
        self.keep(event)
        if self._parent and event[1] in self._parent.modes:
            self._parent(event)

    def keep(self, event: Event) -> None:
        namespace, mode, data = event
        if mode in self._printed:
            print(f"[{mode}]", *([f"[graph={namespace}]"] if namespace else []), repr(data))
        if mode in self.own_modes:
            self.queue.append(event)
            if wake := self.wake:
                wake()


NO_SINK = EventSink(frozenset(), (), None)  # of every run that nobody reads; it never holds an event


class OutputKeys:
    """The keys that the caller is shown. A single key is shown as its bare value."""

    def __init__(self, keys: str | Sequence[str]) -> None:
        self.is_whole = False  # any write at all shows
        self.single = keys if isinstance(keys, str) else None
        self.keys = dict.fromkeys([keys] if isinstance(keys, str) else keys)

    def of(self, values: dict[str, Any]) -> Any:
        if self.single is not None:
            return values.get(self.single)
        return {key: values[key] for key in self.keys if key in values}

    def paused(self, values: dict[str, Any], interrupts: Any) -> Any:
        shown = self.of(values)
        return {**(shown if isinstance(shown, dict) else {}), INTERRUPT: interrupts}

    def update(self, task: Task) -> Any:
        if task.result is not ABSENT:
            return task.result
        writes = task.writes if task.shown is None else task.shown.items()
        writes = [write for write in writes if write[0] in self.keys]
        if self.single is not None:
            parts = [value for _, value in writes]
        elif len(merged := dict(writes)) == len(writes):
            return merged or None
        else:
            parts = [{key: value} for key, value in writes]
        return parts[0] if len(parts) == 1 else parts or None

    def result(self, writes: Sequence[Write], returned: Any = ABSENT) -> Any:
        """A finished task's writes, as snapshots show them."""
        if returned is not ABSENT:
            return returned
        by_key = writes_by_key([write for write in writes if write[0] in self.keys])
        return by_key if self.single is None else by_key.get(self.single)


def output_of(plan: Plan, keys: str | Sequence[str]) -> OutputKeys:
    """The usual one is kept with the plan."""
    is_usual = keys is plan.output_keys
    if is_usual and plan.output is not None:
        output: OutputKeys = plan.output
        return output
    output = OutputKeys(keys)
    output.is_whole = not plan.topics and output.keys.keys() == plan.channels.keys()
    if is_usual:
        plan.output = output
    return output


def writes_by_key(writes: Sequence[Write]) -> dict[str, Any]:
    grouped: dict[str, list[Any]] = {}
    for key, value in writes:
        values = grouped.setdefault(key, [])
        values[:] = [value] if len(values) == 1 and values[0] is None else [*values, value]
    return {key: values[0] if len(values) == 1 else {"$writes": values} for key, values in grouped.items()}


def task_started(task: Task, task_id: str, metadata: dict[str, Any]) -> dict[str, Any]:
    event = {"id": task_id, "name": task.node.name, "input": task.input, "triggers": task.triggers}
    return event | ({"metadata": metadata} if metadata else {})


def task_ended(task: Task, task_id: str, interrupts: Sequence[Any], plan: Plan) -> dict[str, Any]:
    shown = OutputKeys(plan.stream_keys).keys
    writes = [write for write in task.writes if write[0] in shown]
    writes = (
        [] if interrupts else [*writes, *([] if task.result is ABSENT else [("__return__", task.result)])]
    )
    return {
        "id": task_id,
        "name": task.node.name,
        "error": None if interrupts else task.error,
        "result": writes_by_key(writes) if plan.flags.groups_task_results else writes,
        "interrupts": [dataclasses.asdict(interrupt) for interrupt in interrupts],
    }


def task_in_checkpoint(task: Any) -> dict[str, Any]:
    if task.error:
        return {"id": task.id, "name": task.name, "error": task.error, "state": task.state}
    result = {"result": task.result} if task.result else {}
    interrupts = tuple(dataclasses.asdict(interrupt) for interrupt in task.interrupts)
    return {"id": task.id, "name": task.name, **result, "interrupts": interrupts, "state": task.state}


def for_debugging(kind: str, step: int, payload: Any) -> dict[str, Any]:
    import datetime

    now = datetime.datetime.now(datetime.UTC).isoformat()
    return {"step": step, "timestamp": now, "type": kind, "payload": payload}


StreamMode = str | Sequence[str]


class StreamFormat(NamedTuple):
    """The form in which `stream` yields an event."""

    plan: Plan
    stream_mode: StreamMode
    subgraphs: bool
    is_v2: bool
    shows_models: bool

    @property
    def modes(self) -> Sequence[str]:
        return (self.stream_mode,) if isinstance(self.stream_mode, str) else self.stream_mode

    def of(self, event: Event) -> Any:
        namespace, mode, data = event
        if self.is_v2:
            return self._typed(namespace, mode, data)
        if isinstance(self.stream_mode, list):  # a tuple of modes does not label its events
            return event if self.subgraphs else (mode, data)
        return (namespace, data) if self.subgraphs else data

    def _typed(self, namespace: tuple[str, ...], mode: str, data: Any) -> dict[str, Any]:
        if mode == "values":
            interrupts = data.pop(INTERRUPT, ()) if isinstance(data, dict) else ()
            return {
                "type": mode,
                "ns": namespace,
                "data": self.plan.as_output(data) if self.shows_models else data,
                "interrupts": interrupts,
            }
        checkpoint = data["payload"] if mode == "debug" and data["type"] == "checkpoint" else data
        is_checkpoint = mode == "checkpoints" or checkpoint is not data
        model = self.plan.entry.reader.model if self.shows_models else None
        if (
            is_checkpoint
            and model
            and isinstance(checkpoint["values"], dict)
            and START not in checkpoint["next"]
        ):
            checkpoint["values"] = model(**checkpoint["values"])
        return {"type": mode, "ns": namespace, "data": data}
