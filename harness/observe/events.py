"""What a graph streams to the app, without the ids and times that each run makes up."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from harness.formats.trace import Event
from harness.frameworks import names
from harness.values.freeze import freeze

_NODE_EVENTS = ("on_chain_start", "on_chain_stream", "on_chain_end")


class EventReader:
    """Reads the events of one call to `stream`, whose options say what shape they have."""

    def __init__(self, options: Mapping[str, Any], default_mode: Any) -> None:
        self._mode = options.get("stream_mode") or default_mode
        self._has_namespace = bool(options.get("subgraphs"))
        self._is_v2 = options.get("version") == "v2"
        self._groups: dict[Any, int] = {}

    def read(self, event: Any) -> Iterator[Event]:
        if self._is_v2:
            namespace, mode, data = event["ns"], event["type"], event["data"]
        elif isinstance(self._mode, list):
            namespace, mode, data = event if self._has_namespace else ((), *event)
        else:
            namespace, data = event if self._has_namespace else ((), event)
            mode = self._mode if isinstance(self._mode, str) else "custom"  # a tuple of modes says not which
        graph = [part.partition(":")[0] for part in namespace if not part.isdigit()]
        return self._events(graph, mode, data)

    def read_callback(self, event: Mapping[str, Any]) -> Iterator[Event]:
        """One of `astream_events`. Chains other than nodes are each engine's own wrappers."""
        kind, metadata = event["event"], event.get("metadata", {})
        node = metadata.get(names.TASK_NODE)
        if node is None or (kind in _NODE_EVENTS and (event["name"] != node or node == "__start__")):
            return
        if kind in _NODE_EVENTS or kind in ("on_tool_start", "on_chat_model_start", "on_chat_model_end"):
            data = None  # inputs and writes are compared as such, and a model's by its request and chunks
        else:
            data = (
                event["data"]
                if kind == "on_custom_event"
                else event["data"].get("chunk", event["data"].get("output"))
            )
        name = {} if event["name"] == node else {"name": event["name"]}
        group = None if kind == "on_custom_event" else self._group(event["run_id"])
        yield Event("callbacks", [node], freeze({"event": kind, **name, "data": data}), group)

    def _events(self, graph: list[str], mode: str, data: Any) -> Iterator[Event]:
        if mode == "updates" and isinstance(data, dict):
            yield from (Event(mode, [*graph, node], freeze(update)) for node, update in data.items())
        elif mode == "messages":
            message, metadata = data
            if isinstance(message, dict):  # one of a model's protocol events, from `stream_events`
                id, message = metadata.get("run_id"), _without(message, "id", "message_id")
            else:
                id = message.id
            yield Event(mode, [*graph, metadata[names.TASK_NODE]], freeze(message), self._group(id))
        elif mode == "tools":  # a tool that no model called gets a random id
            yield Event(
                mode, graph, freeze(_without(data, "tool_call_id")), self._group(data["tool_call_id"])
            )
        elif mode == "debug":
            yield from self._events(
                graph, "checkpoints" if data["type"] == "checkpoint" else "tasks", data["payload"]
            )
        elif mode == "tasks" and "input" in data:
            yield Event("task starts", [*graph, data["name"]], freeze(data["input"]))
        elif mode == "tasks":
            yield Event("task ends", [*graph, data["name"]], freeze(data["result"]))
        elif mode == "checkpoints":
            yield Event(mode, graph, freeze(data["values"]))
        elif mode == "values" and isinstance(data, dict) and "__interrupt__" in data:
            yield Event(mode, [*graph, "__interrupt__"], freeze(data))
        else:
            yield Event(mode, graph, freeze(data))

    def _group(self, id: Any) -> int:
        return self._groups.setdefault(id, len(self._groups) + 1)


def _without(event: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {name: value for name, value in event.items() if name not in keys}
