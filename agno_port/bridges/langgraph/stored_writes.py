"""Our task records as LangGraph's pending writes, and back. There, edges and errors are writes too."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from agno_port.bridges.langgraph import private
from agno_port.checkpoint.records import CALLER, TaskName, TaskRecord
from agno_port.compat import interop
from agno_port.compat.constants import edge_trigger
from agno_port.control import START
from agno_port.graph.plan import Plan
from agno_port.state.channels import ABSENT
from agno_port.state.updates import Write

# Before a key: a write that the later checkpoints must not replay. LangGraph passes over it.
UNREPLAYED = "__agno_port_unreplayed:"


class WriteFormat:
    """Converts the task records of one graph."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._triggered_by = {edge_trigger(name): name for name in plan.nodes}

    def write(self, task: TaskName | None, record: TaskRecord) -> list[Write]:
        export = interop.current().export
        routes: list[Write] = [(edge_trigger(name), None if task else START) for name in record.goto]
        routes += [(private.SENDS, export(send)) for send in record.sends]
        writes = [(key, export(value)) for key, value in record.writes]
        if task is None:
            return [*routes, *writes, *((private.RESUME, answer) for answer in record.resume_values)]

        if record.result is not ABSENT:
            writes.append((private.RETURN, record.result))
        elif record.finished:
            node = self._plan.nodes.get(task.node, self._plan.entry)
            routes += [(edge_trigger(name), None) for name in node.next]
            routes += [(join.trigger, node.name) for join in node.joins]
        marks = {
            private.INTERRUPT: list(map(export, record.interrupts)),
            private.ERROR_SOURCE: record.is_handled and task.node,
        }
        if record.finished and not (writes or routes):
            writes = [(private.NO_WRITES, None)]
        errors = [] if record.error is None else [(private.ERROR, record.error)]
        # A saver keeps the first write at each position, so a rerun on either engine must line up:
        # each answer that was used takes a position, a node's ahead of its writes and a router's after them.
        counts = range(1, len(record.resume_values) + 1)
        used: list[Write] = [(private.RESUME, list(record.resume_values[:count])) for count in counts]
        by_node = len(used) - record.router_resume_count
        output = used[:by_node] + writes + used[by_node:] + routes if writes or routes else used[-1:]
        return output + errors + [(key, value) for key, value in marks.items() if value]

    def read(self, pending: Iterable[tuple[str, str, Any]]) -> dict[str, TaskRecord]:
        records: dict[str, Any] = {}
        for task_id, channel, value in pending:
            record = records.setdefault(str(task_id), TaskRecord(False, [], [], []))
            if channel == private.INTERRUPT:
                record.interrupts = value if isinstance(value, (list, tuple)) else [value]
            elif channel == private.RESUME:
                record.resume_values = value if task_id != CALLER and isinstance(value, list) else [value]
            elif channel == private.ERROR:
                record.error = value
            elif channel == private.ERROR_SOURCE:
                record.is_handled = True
            else:
                record.finished = task_id != CALLER
                if (key := channel.removeprefix(UNREPLAYED)) in self._plan.channels:
                    record.writes.append((key, value))
                elif channel in self._triggered_by:
                    record.goto.append(self._triggered_by[channel])
                elif channel == private.SENDS:
                    record.sends.append(value)
                elif channel == private.RETURN:
                    record.result = value
        return records
