"""An overlap plan: reading its file, and checking it against a graph."""

from __future__ import annotations

import logging
import os
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agno_port.control import END
from agno_port.graph.plan import Node, Plan
from agno_port.overlap import reach
from agno_port.overlap.app_code import reach_of
from agno_port.overlap.identity import identity_test_in
from agno_port.overlap.shared import conflicts

VERSION = 1

Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Stage:
    nodes: tuple[str, ...]  # its entry first
    steps: int  # the most that it was seen to take
    reset: str | None = None  # the node that leaves the scratch keys for the next stage

    @property
    def entry(self) -> str:
        return self.nodes[0]


@dataclass(frozen=True)
class Group:
    """Stages that follow one another, and may run side by side."""

    stages: tuple[Stage, ...]
    scratch: tuple[str, ...] = ()
    counters: tuple[str, ...] = ()


class OverlapPlan:
    """The contents of a plan's file."""

    def __init__(self, path: Path, content: bytes) -> None:
        self.path = os.fspath(path)
        self.has_warned = False
        self.in_order: set[str] = set()  # the entries of stages that a run has found to share memory
        self._codes: dict[Stage, tuple[Any, reach.Reach]] = {}  # of the graph that ran last
        self._is_taken = False
        self._nearest: tuple[int, str] | None = None  # how many of its nodes a graph had, and one it lacked
        try:
            self.text = content.decode("utf-8-sig")
            table = _checked(
                tomllib.loads(self.text), "the plan", version=int, target=str, groups=list, unordered=list
            )
            if table.get("version", VERSION) != VERSION:
                raise ValueError(f"it has version {table['version']}, and this release reads {VERSION}")
            self.groups = tuple(map(_group, table.get("groups", ())))
            self.unordered = _names(table, "unordered")
            self.places = _places(self.groups)
        except UnicodeDecodeError:
            raise ValueError(f"{self.path} is not UTF-8 text; save it as UTF-8") from None
        except ValueError as error:
            raise ValueError(f"{self.path} is not an overlap plan: {error}") from None

    def is_meant_for(self, graph: Plan) -> bool:
        """Among an app's graphs. Another may share a name such as `tools`, and this one may have lost one."""
        return 2 * len(self.places.keys() & graph.nodes.keys()) >= max(len(self.places), 1)

    def applied_to(self, graph: Plan) -> Plan:
        for group in self.groups:
            for misfit in _misfits(group, graph, self):
                raise ValueError(self._refusal("the graph", misfit))
        return graph.with_settings({"overlap": self}) if self.groups else graph

    def code_of(self, stage: Stage, graph: Plan) -> reach.Reach:
        """As it is now. An app may set its globals, or import modules, after it compiles the graph."""
        if (
            (found := self._codes.get(stage)) is None
            or found[0] is not graph.nodes
            or not found[1].is_current()
        ):
            found = self._codes[stage] = graph.nodes, reach_of(graph.nodes[name] for name in stage.nodes)
        return found[1]

    def offered_to(self, graph: Plan) -> Plan:
        """One of an app's graphs. If it is not meant, it keeps the plan only to warn when no graph is."""
        if self.is_meant_for(graph):
            self._is_taken = True
            return self.applied_to(graph)
        shared = len(self.places.keys() & graph.nodes.keys())
        if self.groups and (self._nearest is None or shared >= self._nearest[0]):
            self._nearest = shared, next(name for name in self.places if name not in graph.nodes)
        return graph if self._is_taken or not self.groups else graph.with_settings({"overlap": self})

    def why_unused(self) -> str | None:
        """If it was offered to graphs, and is meant for none of them."""
        if self._is_taken or self._nearest is None:
            return None
        return self._refusal("any graph that was compiled", f"the nearest has no node '{self._nearest[1]}'")

    def _refusal(self, what: str, misfit: str) -> str:
        advice = "Run `agno-port overlap` again, or edit the plan."
        return f"The overlap plan {self.path} does not fit {what}: {misfit}. {advice}"


def load(path: Path) -> OverlapPlan:
    with open(os.fspath(path), "rb") as file:
        plan = OverlapPlan(path, file.read())
    if not plan.groups:
        logging.getLogger("agno_port").warning("The overlap plan %s has no groups, so nothing overlaps", path)
    return plan


def _checked(table: Any, what: str, **kinds: type) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise ValueError(f"{what} must be a table")
    for key, value in table.items():
        if key not in kinds:
            raise ValueError(f"{what} has the unknown key `{key}`; its keys are {', '.join(kinds)}")
        if type(value) is not kinds[key]:
            raise ValueError(f"`{key}` must be of type {kinds[key].__name__}")
    return table


def _names(table: dict[str, Any], key: str) -> tuple[str, ...]:
    if not all(type(name) is str for name in table.get(key, ())):
        raise ValueError(f"`{key}` must be a list of names")
    return tuple(table.get(key, ()))


def _group(table: Any) -> Group:
    _checked(table, "a group", stages=list, scratch=list, counters=list)
    if len(table.get("stages", ())) < 2:
        raise ValueError("a group needs at least two stages")
    return Group(tuple(map(_stage, table["stages"])), _names(table, "scratch"), _names(table, "counters"))


def _stage(table: Any) -> Stage:
    _checked(table, "a stage", nodes=list, steps=int, reset=str, calls=list)  # the judge reads `calls`
    _names(table, "calls")
    if not (nodes := _names(table, "nodes")):
        raise ValueError("a stage has no `nodes`")
    stage = Stage(nodes, table.get("steps", len(nodes)), table.get("reset"))
    if stage.steps < 1:
        raise ValueError(f"the stage '{stage.entry}' must have at least one step")
    if stage.reset not in (None, *nodes):
        raise ValueError(f"the reset '{stage.reset}' is not a node of the stage '{stage.entry}'")
    return stage


def _places(groups: tuple[Group, ...]) -> dict[str, tuple[Group, int]]:
    """For each node, its group and the position of its stage."""
    places = {}
    for group in groups:
        for position, stage in enumerate(group.stages):
            for name in stage.nodes:
                if name in places:
                    raise ValueError(f"the node '{name}' is listed twice")
                places[name] = group, position
    return places


def _misfits(group: Group, graph: Plan, plan: OverlapPlan) -> Iterator[str]:
    for name in (name for stage in group.stages for name in stage.nodes):
        if name not in graph.nodes:
            yield f"it has no node '{name}'"
        elif graph.nodes[name].reader.is_root or graph.is_entrypoint:
            yield f"the state of '{name}' has no keys"
        elif graph.nodes[name].waits_for or name in graph.deferred:
            yield f"'{name}' waits for other nodes"
    for key in (*group.scratch, *group.counters):
        if key not in graph.channels:
            yield f"its state has no key '{key}'"
        elif key in group.counters and key not in graph.plain_keys:
            yield f"the counter '{key}' has a reducer"
    for stage, following in zip(group.stages, group.stages[1:], strict=False):
        reached = set()
        for node in map(graph.nodes.__getitem__, stage.nodes):
            reached.update(targets := _targets(node))
            for doubt in _doubts(node, targets - {*stage.nodes, following.entry}):
                yield f"'{node.name}' {doubt}, so the stage after it is not certain to run"
        if following.entry not in reached:
            yield f"the stage '{stage.entry}' does not lead to '{following.entry}'"
    codes, read = [plan.code_of(stage, graph) for stage in group.stages], reach_of(graph.nodes.values()).read
    for position, stage in enumerate(group.stages):
        for name in stage.nodes if position else ():
            if test := identity_test_in(graph.nodes[name], group.counters):
                yield f"'{name}' tests a value with {test}, which could tell that it has started early"
        for earlier, code in zip(group.stages[:position], codes, strict=False):
            for conflict in conflicts(code, codes[position], plan.unordered, read):
                yield f"'{stage.entry}' and '{earlier.entry}' {conflict}"


def _targets(node: Node) -> set[str]:
    chosen = (target for branch in node.branches for target in (branch.ends or {}).values())
    return {*node.next, *node.spec.ends, *chosen} or {END}


def _doubts(node: Node, elsewhere: set[str]) -> Iterator[str]:
    if not all(branch.ends for branch in node.branches):
        yield "has a router that does not list its targets"
    if elsewhere:
        yield f"may lead to {min(elsewhere)}"
    if node.joins:
        yield "leads to a join"
    if node.error_handler:
        yield "has an error handler"
    if reach_of([node], reach.Way.TOOL).may_pause:
        yield "may call interrupt()"
