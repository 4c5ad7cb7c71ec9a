"""How a hand-written port's names and shape relate to the original's."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, model_validator

from harness.formats.trace import NESTING, Run, Task, Trace
from harness.values.frozen import TAG, Frozen
from harness.values.paths import items_of, with_items

_HANDLER = "__error_handler__"

BranchOrder = Literal["in step", "first to last", "last to first"]
BRANCH_ORDERS: tuple[BranchOrder, ...] = get_args(BranchOrder)


class Port(BaseModel):
    """Each table leads from the original's name to the port's."""

    model_config = ConfigDict(extra="forbid", strict=True)

    compare: Literal["steps", "writes"] = "steps"
    nodes: dict[str, str | list[str]] = {}
    fields: dict[str, str] = {}
    unmatched: list[str] = []  # nodes of either graph whose writes have no counterpart
    added: list[str] = []  # fields that only the port has
    approvals: list[Any] = []  # the answers, besides true, that confirm where an Agno Workflow asks
    branch_order: BranchOrder = (
        "in step"  # of an Agno Parallel, in the first run; a check tries the others too
    )

    @model_validator(mode="after")
    def _can_be_followed(self) -> Self:
        if len(set(self.fields.values())) < len(self.fields):
            raise ValueError("two fields cannot have the same name in the port")
        if not all(part for name in (*self.fields, *self.fields.values()) for part in name.split(".")):
            raise ValueError("a field's name is empty")
        if both := set(self.added) & {name.partition(".")[0] for name in self.fields.values()}:
            raise ValueError(f"{min(both)} cannot be both added and mapped")
        ported = [name for original in self.nodes for name in self._ported(original)]
        if self.compare == "steps" and (
            self.unmatched or not len(set(ported)) == len(ported) == len(self.nodes)
        ):
            raise ValueError('merged, split or unmatched nodes need compare = "writes"')
        return self

    def original_node(self, path: str) -> str:
        """The original's name for a node of the port; of merged nodes, the first one's."""
        for original in self.nodes:
            if path in self._ported(original):
                return original
        outer, nesting, name = path.rpartition(NESTING)
        handled = name.removeprefix(_HANDLER)
        own = next((original for original in self.nodes if handled in self._ported(original)), handled)
        return (outer and self.original_node(outer)) + nesting + name.removesuffix(handled) + own

    def group_of(self, original: str) -> str:
        """Nodes that the port has merged are compared as one."""
        ported = self._ported(original) if original in self.nodes else ()
        return self.original_node(ported[0]) if ported else original

    def ported_node(self, original: str) -> str:
        return next(iter(self._ported(original)), original) if original in self.nodes else original

    def in_original_fields(self, state: Frozen) -> Frozen:
        return _moved(state, {ported: original for original, ported in self.fields.items()})

    def in_ported_fields(self, state: Any) -> Any:
        return _moved(state, self.fields)

    def in_original_nodes(self, trace: Trace) -> Trace:
        return (
            dataclasses.replace(trace, runs=[self._run(run, "") for run in trace.runs])
            if self.nodes
            else trace
        )

    def _ported(self, original: str) -> list[str]:
        names = self.nodes[original]
        return [names] if isinstance(names, str) else names

    def _run(self, run: Run, prefix: str) -> Run:
        def name(node: str) -> str:
            return self.original_node(prefix + node).rpartition(NESTING)[2]

        def task(old: Task) -> Task:
            runs = [self._run(inner, prefix + old.node + NESTING) for inner in old.runs]
            return dataclasses.replace(old, node=name(old.node), runs=runs)

        return dataclasses.replace(
            run,
            steps=[dataclasses.replace(step, tasks=list(map(task, step.tasks))) for step in run.steps],
            events=[dataclasses.replace(event, nodes=list(map(name, event.nodes))) for event in run.events],
            thread=run.thread
            and {"latest": self._snapshot(run.thread["latest"], "")}
            | {"checkpoints": [self._snapshot(one, "") for one in run.thread["checkpoints"]]},
        )

    def _snapshot(self, snapshot: Frozen, prefix: str) -> Frozen:
        def name(node: str) -> str:
            return self.original_node(prefix + node).rpartition(NESTING)[2]

        tasks = [
            task
            | {"node": name(task["node"])}
            | {
                key: self._snapshot(task[key], prefix + task["node"] + NESTING)
                for key in task.keys() & {"subgraph"}
            }
            for task in snapshot["tasks"]
        ]
        return snapshot | {"next": list(map(name, snapshot["next"])), "tasks": tasks}


class Candidate(Port):
    """A port that the scenario names, so that every check includes it."""

    target: str


def _moved(state: Any, names: Mapping[str, str]) -> Any:
    """`state` with its fields moved, all at once. One whose new place is taken stays, and so shows up."""
    if names and (items := items_of(state)) is not None:  # such as a result of `(state, signal)`
        return with_items(state, [_moved(item, names) for item in items])
    if not names or not isinstance(state, dict):
        return state
    taken = []
    for old, new in names.items():
        state, found = _without(state, old.split("."))
        taken += [(old, new, value) for value in found]
    for old, new, value in taken:
        state = _with(state, new.split("."), value) or _with(state, [f"{old} (not mapped)"], value)
    # A field that only holds others may start out empty.
    holders = {old.partition(".")[0] for old in names if "." in old} - {
        new.partition(".")[0] for new in names.values()
    }
    return {key: value for key, value in state.items() if key not in holders or value != {}}


def _without(holder: Any, keys: list[str]) -> tuple[Any, list[Any]]:
    key, *deeper = keys
    if not isinstance(holder, dict) or key not in holder:
        return holder, []
    rest = {name: value for name, value in holder.items() if name != key}
    if not deeper:
        return rest, [holder[key]]
    inner, found = _without(holder[key], deeper)
    is_emptied = found and all(name.startswith(TAG) for name in inner)
    return rest if is_emptied else holder | {key: inner}, found


def _with(holder: Any, keys: list[str], value: Any) -> Any:
    """None if that place is taken."""
    key, *deeper = keys
    if not isinstance(holder, dict):
        return None
    if not deeper:
        return None if key in holder else holder | {key: value}
    inner = _with(holder.get(key, {}), deeper, value)
    return inner and holder | {key: inner}
