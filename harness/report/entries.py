"""A report's results in the order of reading, with the names and links that a reader is given for them."""

from __future__ import annotations

import dataclasses
import re
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from urllib.parse import quote, urlencode

from harness.check.verdict import Status
from harness.formats.trace import AGNO_PORT, LANGGRAPH
from harness.report import text, words
from harness.report.model import Change, Report, ScenarioResult

# What modules and folders are called in any app.
_GENERIC = re.compile(
    r"_*(agents?|app|build(er)?|cli|core|entry|graphs?|init|langgraph|lib|main|run|server|src|workflows?|\.*)_*"
)
_SIDE = re.compile(r"(?:the )?(baseline|candidate)(?= )")  # with which a finding may begin


@dataclass(frozen=True, eq=False)
class Entry:
    """One verdict. Its result has no `candidate` if it is on the move that the whole report is about."""

    result: ScenarioResult
    key: str  # the result's title as stored, which risks and links go by
    scenario: str  # its path, without what all the report's have in common
    before: str  # the name of each side
    after: str

    @property
    def is_own(self) -> bool:
        return self.result.candidate is None

    @property
    def is_same(self) -> bool:
        return self.result.status in (Status.PARITY, Status.OVER_BUDGET)

    @property
    def name(self) -> str:
        return self.scenario if self.is_own else f"{self.scenario} as {self.result.candidate}"

    @property
    def cause(self) -> str:
        found = self.result.divergence
        if found is None:
            return "; ".join(self.result.budgets_missed)
        side = _SIDE.match(found.summary)
        return self.side(side[1]) + found.summary[side.end() :] if side else found.summary

    @property
    def changes(self) -> list[Change]:
        """Ready to be shown. A report from `check` has only the excerpts of the first."""
        found = self.result.divergence
        if found is None or found.path is None:
            return []
        changes = found.changes or [
            Change(found.path, words.marked(found.expected or "", found.actual or ""))
        ]
        return [Change(one.path, words.with_spaces_shown(one.pieces)) for one in changes]

    @property
    def hints(self) -> list[str]:
        """The finding's details, less the lines that only list its changes."""
        found = self.result.divergence
        details = found.details if found else []
        return [line for line in details if not (found and found.changes and line[:1] in "+-~ …")]

    @property
    def sides(self) -> tuple[str, str]:
        """What the two values of a change come from."""
        if (found := self.result.divergence) is None:
            return self.before, self.after
        return self.side(found.expected_from), self.side(found.actual_from)

    def side(self, role: str) -> str:
        return {"baseline": self.before, "candidate": self.after}.get(role, role)

    def link(self, node: str | None = None) -> str:
        """To the node's step, or without one to the scenario's first difference."""
        place = {"scenario": self.key} | ({"node": node} if node else {})
        return "#" + urlencode({k: text.printable(v) for k, v in place.items()}, safe="/", quote_via=quote)


def entries_of(report: Report) -> list[Entry]:
    names = _short_names(list(dict.fromkeys(result.path for result in report.scenarios)))
    measured = {one.path: one.measurement.baseline for one in reversed(report.scenarios) if one.measurement}
    found = []
    for stored in worst_first(report.scenarios):
        # `--candidate` is the report's own, even where a scenario also lists it.
        result = dataclasses.replace(stored, candidate=None if report.candidate else stored.candidate)
        # The profile of a baseline that several candidates share is stored only with the first.
        if (
            stored.candidate
            and (own := result.measurement)
            and own.baseline.latency == measured[result.path].latency
        ):
            result.measurement = dataclasses.replace(own, baseline=measured[result.path])
        found.append(Entry(result, stored.title, names[result.path], *_sides(result, report)))
    return found


def worst_first(results: list[ScenarioResult]) -> list[ScenarioResult]:
    """A difference comes before a missing verdict, since it decides the matter."""
    order = [Status.DIVERGED, Status.REFUSED, *Status]
    return sorted(results, key=lambda result: order.index(result.status))


def app_name(target: str, root: Path) -> str:
    """The innermost name on the way to the target that says something."""
    source, _, attribute = target.rpartition(":") if ":" in target else (target, "", "")
    if source.endswith(".json"):
        names = [attribute]
    else:
        names = re.split(r"[/\\]", source[:-3]) if source.endswith(".py") else source.split(".")
    return next((name for name in reversed(names) if not _GENERIC.fullmatch(name)), root.name or target)


def _sides(result: ScenarioResult, report: Report) -> tuple[str, str]:
    is_a_port = bool(report.candidate or result.candidate)
    before = (
        "recorded" if result.against == "recorded" else text.engines(result.baseline_engines or [LANGGRAPH])
    )
    if not result.candidate_engines:
        return before, "the port" if is_a_port else AGNO_PORT
    after = text.engines(result.candidate_engines)
    return ("the original", "the port") if before == after else (before, after)


def _short_names(paths: list[str]) -> dict[str, str]:
    parts = [path.split("/") for path in paths]
    shared = len(
        list(takewhile(lambda level: len(set(level)) == 1, zip(*(one[:-1] for one in parts), strict=False)))
    )
    for dropped in ("scenarios", None):
        names = ["/".join([*(part for part in one[shared:-1] if part != dropped), one[-1]]) for one in parts]
        if len(set(names)) == len(names):
            break
    return dict(zip(paths, names, strict=True))
