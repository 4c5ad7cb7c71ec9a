"""The overlap plan's file, as the judge writes and reads it. The engine has a reader of its own."""

from __future__ import annotations

import json
import tomllib
from collections.abc import Callable, Iterator

from pydantic import BaseModel

from harness.formats.recording import Call, named

VERSION = 1

_HEADER = """\
# An overlap plan, from `agno-port overlap`. Use it with port(graph, overlap="...").
# The stages of a group start together, and their writes are committed in the order listed here.
# Read each stage's `calls`: they may now come before those of the stages above it, and may be made even if
# one of those fails. Where that is wrong, delete the stage and those below it.
"""
_WIDTH = 100


class Stage(BaseModel):
    nodes: list[str]  # its entry first
    steps: int = 0  # the most that it took in a scenario
    reset: str | None = None  # the node that leaves the scratch keys for the next stage
    calls: list[str] = []
    never_ran: list[str] = []  # only a comment in the file


class Group(BaseModel):
    stages: list[Stage]
    scratch: list[str] = []
    counters: list[str] = []


class Plan(BaseModel):
    groups: list[Group] = []
    target: str | None = None  # of the scenarios that it was made from
    unordered: list[str] = []  # variables that stages may share in any order

    def may_overtake(self) -> Callable[[str, str | None, str, str | None], bool]:
        """Whether what a later node does need not wait for what an earlier one does.

        Each is a node with the label of its call, or with None for the run of a graph.
        """
        places = {
            node: (number, position, stage)
            for number, group in enumerate(self.groups)
            for position, stage in enumerate(group.stages)
            for node in stage.nodes
        }

        def is_allowed(earlier: str, first: str | None, later: str, second: str | None) -> bool:
            if earlier not in places or later not in places:
                return False
            one, other = places[earlier], places[later]
            are_listed = first in (None, *one[2].calls) and second in (None, *other[2].calls)
            return one[0] == other[0] and one[1] < other[1] and are_listed

        return is_allowed


def label_of(call: Call) -> str:
    """How a plan lists a call. A path may hold an id, so an HTTP request goes by its host."""
    return f"HTTP {call.name}" if call.kind == "http" else named(call).removeprefix("the ")


def loads(text: str) -> Plan:
    """For a text that the engine has accepted."""
    return Plan.model_validate(tomllib.loads(text))


def is_a_plan(text: str) -> bool:
    return text.startswith(_HEADER[:17]) or "[[groups.stages]]" in text


def dumps(plan: Plan) -> str:
    unordered = _entry("unordered", plan.unordered, "stages may use these in any order") * bool(
        plan.unordered
    )
    target = _entry("target", plan.target) * bool(plan.target)
    groups = (line for one in plan.groups for line in _lines(one))
    return "".join([_HEADER, f"version = {VERSION}\n", target, unordered, *groups])


def _lines(group: Group) -> Iterator[str]:
    yield "\n[[groups]]\n"
    if group.scratch:
        yield _entry("scratch", group.scratch, "each stage starts from what the `reset` before it leaves")
    if group.counters:
        yield _entry("counters", group.counters, "each stage only adds to these")
    for stage in group.stages:
        yield "\n[[groups.stages]]\n" + _entry("nodes", stage.nodes)
        if stage.never_ran:
            yield f"# No scenario runs {_quoted(stage.never_ran)}, so `calls` may be incomplete.\n"
        if stage.reset:
            yield _entry("reset", stage.reset)
        yield _entry("steps", stage.steps) + _entry("calls", stage.calls)


def _entry(key: str, value: object, comment: str = "") -> str:
    line = f"{key} = {_quoted(value)}"
    if len(line) > _WIDTH and isinstance(value, list):
        line = f"{key} = [\n" + "".join(f"    {_quoted(item)},\n" for item in value) + "]"
    return f"{line}  # {comment}\n" if comment else f"{line}\n"


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)  # which is TOML too
