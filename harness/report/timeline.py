"""A scenario task by task, for the page: what each read and wrote, and the candidate's at a divergence."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from harness.check.verdict import Status, Verdict
from harness.compare.points import as_fields
from harness.formats.recording import Call
from harness.formats.trace import AFTER, END, Run, Trace, with_nested
from harness.report import text
from harness.report.model import NodeStatus, Shape, Timeline
from harness.report.nodes import TracedTask, judged_tasks, tasks_in
from harness.values import packing
from harness.values.frozen import HINTS, TAG, Digests, Frozen, GrowingLists

Parts = dict[str, Frozen]  # by the names that a finding's path starts with
Row = dict[str, Any]

_PART = re.compile(r"[a-z ]+")
_PATH_STEP = re.compile(r'\.([^.\[]+)|\[(\d+|"(?:[^"\\]|\\.)*")\]')
_LARGEST_EXACT = 2**53  # of JavaScript's integers


def timeline_of(verdict: Verdict, target: str, portable: Callable[[str], str]) -> Timeline | None:
    if (reference := verdict.reference) is None:
        return None
    rows = _ForScript(portable).of(_rows(verdict, reference.trace, reference.calls))
    packed = json.dumps(packing.pack({"rows": rows}), ensure_ascii=False, separators=(",", ":"))
    return Timeline(_shapes(reference.trace, portable(target)), packed)


def _shapes(trace: Trace, target: str) -> list[Shape]:
    """The shape of each graph. Graphs count as one where they do for coverage."""
    alike: dict[object, list[Run]] = {}
    for run in trace.runs:
        alike.setdefault((run.graph, *run.nodes, *map(tuple, run.edges), *run.origin), []).append(run)
    shapes = []
    for runs in alike.values():
        nested = list(with_nested("", runs))
        nodes = (prefix + node for prefix, run in nested for node in run.nodes)
        edges = ((prefix + source, to) for prefix, run in nested for source, to in run.edges)
        taken = [(traced.name, to) for traced in tasks_in(runs) for to in traced.task.next]
        taken += [(source, to) for run in runs for source, to in run.edit_edges]
        name = target if runs[0].graph == "LangGraph" else runs[0].graph
        shapes.append(Shape(name, [*dict.fromkeys(nodes)], [*dict.fromkeys(edges)], [*dict.fromkeys(taken)]))
    return shapes


def _rows(verdict: Verdict, reference: Trace, recorded: list[Call]) -> list[Row]:
    tasks = judged_tasks(verdict, reference)
    calls: dict[tuple[int, ...], list[str]] = {}
    for call in recorded:
        said = f"{call.kind} {call.name}, {text.duration(call.seconds)}"
        calls.setdefault(tuple(call.place.address[:-1]), []).append(said)
    rows = [
        {
            "node": traced.name,
            "run": traced.address[0],
            "step": traced.step.number,
            "depth": len(traced.address) // 3 - 1,
            "status": traced.status.value,
            "calls": calls.get(tuple(traced.address), []),
            "parts": _parts(traced),
        }
        for traced in tasks
    ]
    status = NodeStatus.NOT_REACHED if verdict.finding else NodeStatus.MATCHED
    ending = {"node": END, "depth": 0, "status": status.value, "calls": [], "parts": _ending(reference)}
    if verdict.status is Status.DIVERGED and verdict.candidate is not None:
        _add_candidate(verdict, verdict.candidate, tasks, rows, ending)
    return [*rows, ending]


def _parts(traced: TracedTask) -> Parts:
    task = traced.task
    following = traced.run.steps[traced.address[-2] + 1 : traced.address[-2] + 2]
    usual = {"input": as_fields(task.input), "writes": task.writes, "state": traced.step.state}
    usual["next"] = list(dict.fromkeys(one.node for step in following for one in step.tasks))
    rare = {"error": task.error, "asks": task.interrupts, "store": task.stores}
    rare["emits"] = [*task.emits, *task.calls_emit]
    return {name: part for name, part in usual.items() if part is not None} | {
        name: part for name, part in rare.items() if part
    }


def _ending(trace: Trace) -> Parts:
    return {"error": trace.error} if trace.error else {"result": trace.result}


def _add_candidate(
    verdict: Verdict, candidate: Trace, tasks: list[TracedTask], rows: list[Row], ending: Row
) -> None:
    """Put the candidate's nth task of a node beside the baseline's nth, where that diverged."""
    assert verdict.finding is not None
    port, place = verdict.port, verdict.finding.place
    by_node: dict[str, list[TracedTask]] = {}
    for traced in tasks_in(candidate.runs):
        by_node.setdefault(port.original_node(traced.name), []).append(traced)
    earlier: Counter[str] = Counter()
    at_fault = []
    for traced, row in zip(tasks, rows, strict=True):
        if traced.status is NodeStatus.DIVERGED:
            counterpart = by_node.get(traced.name, [])[earlier[traced.name] :][:1]
            row["candidate"] = _parts(counterpart[0]) if counterpart else {}
            at_fault.append(row)
        earlier[traced.name] += 1
    if not at_fault and place is not None and place.address == [AFTER]:
        ending["status"], ending["candidate"] = NodeStatus.DIVERGED.value, _ending(candidate)
        at_fault.append(ending)

    digests = Digests()
    for row in at_fault:
        for name in row["candidate"].keys() & {"input", "writes", "state", "result"}:
            row["candidate"][name] = port.in_original_fields(row["candidate"][name])
        if row["depth"] == at_fault[-1]["depth"]:  # the path does not apply to its callers
            row["marked"] = _marked(verdict.finding.path or "", row["parts"], row["candidate"], digests)
    _clear_other_sends([row for row in at_fault if "marked" in row])


def _clear_other_sends(rows: list[Row]) -> None:
    """A finding names a node, which Sends may run many times in a step. Its path tells which task."""
    longest: Counter[str] = Counter()
    for row in rows:
        longest[row["node"]] = max(longest[row["node"]], len(row["marked"]))
    for row in rows:
        if len(row["marked"]) < longest[row["node"]]:
            row["status"] = NodeStatus.NOT_REACHED.value
            del row["marked"], row["candidate"]


def _marked(path: str, expected: Parts, actual: Parts, digests: Digests) -> list[str | int]:
    """As much of a finding's path as leads to a difference here. Rules and ports can move what lies below."""
    if (part := _PART.match(path)) is None:
        return []
    keys = [part[0], *(key or json.loads(index) for key, index in _PATH_STEP.findall(path, part.end()))]
    sides: list[Frozen] = [expected, actual]
    marked: list[str | int] = []
    for key in keys:
        inner = [_inside(side, key) for side in sides]
        if digests.measure(inner[0]) == digests.measure(inner[1]):
            break
        marked.append(key)
        if not all(inner):
            break
        sides = [found[0] for found in inner]
    return marked


def _inside(holder: Frozen, key: str | int) -> list[Frozen]:
    """The part, in a list that is empty if there is none."""
    if isinstance(holder, dict):
        return [holder[key]] if key in holder else []
    return holder[key : key + 1] if isinstance(holder, list) and isinstance(key, int) else []


def _ordered(key: str) -> str:
    """JavaScript moves keys that are numbers to the front, which would break a splice's ranges."""
    return f" {key}" if key[:1] in tuple(" 0123456789") else key


class _ForScript:
    """Frozen values as a browser reads them without loss. What they share stays shared."""

    def __init__(self, portable: Callable[[str], str]) -> None:
        self._portable = portable
        self._texts: dict[str, str] = {}
        self._holders: dict[int, tuple[Frozen, Frozen]] = {}
        self._lists: GrowingLists[Frozen] = GrowingLists()

    def of(self, value: Frozen) -> Frozen:
        if isinstance(value, str):
            if value not in self._texts:
                self._texts[value] = text.printable(self._portable(value))
            return self._texts[value]
        if isinstance(value, float) or (isinstance(value, int) and abs(value) >= _LARGEST_EXACT):
            return {TAG: "number", "value": repr(value)}
        if not isinstance(value, (dict, list)):
            return value
        if id(value) not in self._holders:  # the entry holds the value, so that its id stays its own
            self._holders[id(value)] = value, self._holder(value)
        return self._holders[id(value)][1]

    def _holder(self, value: Frozen) -> Frozen:
        if isinstance(value, list):
            return self._lists.map(self.of, value)
        return {_ordered(self.of(key)): self.of(part) for key, part in value.items() if key not in HINTS}
