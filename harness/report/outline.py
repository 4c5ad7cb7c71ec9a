"""A report as sections of sentences and tables, in no format yet.

`outline` is the first screen: the verdict, the summary's three answers, the risks and the failures. Markdown
shows that alone. `details` are all the other sections, which only the HTML page has.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from dataclasses import dataclass

from harness.check.verdict import Status
from harness.formats.trace import LANGGRAPH
from harness.report import costs, critical_path, risks, text
from harness.report import costs as splits
from harness.report.model import NodeStatus, Report, ScenarioResult
from harness.report.summary import LONGEST_LINE, Answer, answers
from harness.report.text import Cell, Section, Table

_HEADLINES = {
    Status.PARITY: "Parity: the candidate did what the baseline did in every recorded run",
    Status.OVER_BUDGET: "Over budget: the candidate has parity, but a budget is missed",
    Status.DIVERGED: "Diverged: the candidate does not do what the baseline does",
    Status.REFUSED: "Refused: the app uses something that agno_port does not support",
    Status.STALE: "Stale: the baseline no longer replays as recorded",
    Status.UNREADABLE: "Unreadable: a scenario could not be checked",
}
_NODE_LEGEND = (
    "Matched: each time the node ran, its input, its writes and the state after its step were the same. "
    "Not reached: the comparison stopped first. Not compared: the port has no counterpart. "
    "Never run: the scenario does not test the node."
)
_MOST_REMARKS = 5  # on the first screen


@dataclass
class ReportOutline:
    """The first screen of a report."""

    status: Status
    headline: str
    answers: list[Answer]
    risks: list[str]
    lead: list[str]  # the tally, and then what the verdicts rest on
    results: list[ScenarioResult]  # worst first
    failures: list[Section]


def outline(report: Report) -> ReportOutline:
    report = _in_order(report)
    return ReportOutline(
        report.status,
        _HEADLINES[report.status],
        answers(report),
        [text.shortened(risk, LONGEST_LINE) for risk in risks.lines(report)],
        _lead(report),
        report.scenarios,
        _shown([*_failures(report.scenarios), _budgets(report)], report.scenarios),
    )


def details(report: Report) -> list[Section]:
    report = _in_order(report)
    results = report.scenarios
    latency, memory, not_measured = costs.sections(results)
    time_split, memory_split = splits.split_sections(results)
    sections = [
        *(_scenarios(results), _coverage(report), _rules(report), _remarks(results), risks.section(report)),
        *(latency, time_split, critical_path.section(results), memory, memory_split, not_measured),
        *(_borrowed(results), _origins(results), _versions(report)),
        Section("Nodes", [_NODE_LEGEND], [_nodes(result) for result in results if result.nodes]),
    ]
    return _shown(sections, results)


def _in_order(report: Report) -> Report:
    """`--candidate` is the report's own, even where a scenario also lists it."""
    results = worst_first(report.scenarios)
    if report.candidate:
        results = [dataclasses.replace(result, candidate=None) for result in results]
    return dataclasses.replace(report, scenarios=results)


def worst_first(results: list[ScenarioResult]) -> list[ScenarioResult]:
    """A difference comes before a missing verdict, since it decides the matter."""
    order = [Status.DIVERGED, Status.REFUSED, *Status]
    return sorted(results, key=lambda result: order.index(result.status))


def tally(results: list[ScenarioResult]) -> str:
    counts = Counter(result.status for result in results)
    return ", ".join(f"{counts[status]:,} {status}" for status in Status if counts[status])


def node_tally(result: ScenarioResult) -> str:
    counts = Counter(node.status for node in result.nodes)
    return ", ".join(f"{counts[status]:,} {status}" for status in NodeStatus if counts[status])


def verdict_cell(result: ScenarioResult) -> Cell:
    found = result.divergence
    return Cell(result.status, "status", f"at {found.node}" if found and found.node else "")


def _shown(sections: list[Section], results: list[ScenarioResult]) -> list[Section]:
    """Those with rows. A listed candidate reads best on a line of its own, under its scenario."""
    listed = {result.title: result for result in results if result.candidate}
    for row in (row for section in sections for table in section.tables for row in table.rows):
        if (result := listed.get(row[0].text)) and not row[0].detail:
            row[0] = Cell(result.path, "code", f"as {result.candidate}")
    return [section for section in sections if any(table.rows for table in section.tables)]


def _lead(report: Report) -> list[str]:
    results = report.scenarios
    folders = {result.path for result in results}
    counted = text.count(len(folders), "scenario")
    counted += f" and the ports listed in them, {len(results):,} verdicts" * (len(results) > len(folders))
    lead = [f"{counted}: {tally(results)}. Exit code {report.exit_code}."]
    without_baseline = {result.path for result in results if result.against == "recorded"}
    if report.candidate:
        lead.append(f"The candidate is {report.candidate}, run as written.")
    elif without_baseline != folders:
        lead.append("The candidate is each scenario's own target, taken over by agno_port.")
    if without_baseline:
        among = text.count(len(without_baseline), "scenario")
        lead.append(f"No baseline ran in {among}: the app as written was held to its recorded trace.")
    if loose := [result for result in results if result.compared_by in ("writes", "changes")]:
        lead.append(f"Compared by each node's writes and the final state only: {_ports(loose)}.")
    if having := [result for result in results if result.added_fields]:
        added = dict.fromkeys(name for result in having for name in result.added_fields)
        lead.append(f"Not compared, since only {_ports(having)} has them: {', '.join(added)}.")
    if any(result.compared_by in ("states", "changes") for result in results):
        lead.append(
            "A hand-written Agno Workflow is compared by its steps, session_state, pauses and calls. "
            "Its interrupt values, streams and checkpoints are not compared."
        )
    if any(result.candidate_engines == [LANGGRAPH] for result in results):
        lead.append("Where the candidate ran on LangGraph, this report says nothing about agno_port.")
    remarked: dict[str, dict[str, None]] = {}
    for result in results:
        for remark in result.remarks:
            remarked.setdefault(remark, {})[result.path] = None
    for remark, paths in list(remarked.items())[:_MOST_REMARKS]:
        where = next(iter(paths)) if len(paths) == 1 else text.count(len(paths), "scenario")
        lead.append(text.shortened(f"In {where}: {remark}.", LONGEST_LINE))
    if len(remarked) > _MOST_REMARKS:
        lead.append(f"And {text.count(len(remarked) - _MOST_REMARKS, 'other remark')}.")
    return lead


def _ports(results: list[ScenarioResult]) -> str:
    return text.some(list(dict.fromkeys(result.candidate or "the candidate" for result in results)))


def _scenarios(results: list[ScenarioResult]) -> Section:
    table = Table(["Scenario", "Verdict", "Nodes", "Baseline ran on", "Candidate ran on", "Ends in"])
    for result in results:
        table.add(
            Cell(result.title, "code"),
            verdict_cell(result),
            node_tally(result),
            text.engines(result.baseline_engines),
            text.engines(result.candidate_engines),
            Cell(result.ends_in or "", "code"),
        )
    return Section("Scenarios", tables=[table])


def _failures(results: list[ScenarioResult]) -> list[Section]:
    """One fault tends to fail many scenarios, which then share a table."""
    alike: dict[object, list[ScenarioResult]] = {}
    for result in results:
        if found := result.divergence:
            alike.setdefault((result.status, found.summary, found.node, found.path), []).append(result)
    sections: dict[str, Section] = {}
    for first, *others in alike.values():
        title = "First divergence" if first.status is Status.DIVERGED else first.status.capitalize()
        sections.setdefault(title, Section(title)).tables.append(_failure(first, others))
    return list(sections.values())


def _failure(result: ScenarioResult, others: list[ScenarioResult]) -> Table:
    found = result.divergence
    assert found is not None
    table = Table(["Scenario", result.title], is_pairs=True)
    table.add("Cause", found.summary)
    for label, value in (
        ("Step", found.step),
        ("Node", found.node),
        ("Path", found.path),
        (found.expected_from.capitalize(), found.expected),
        (found.actual_from.capitalize(), found.actual),
        ("Details", "\n".join(found.details) or None),
        ("Also in", text.some([other.title for other in others]) or None),
    ):
        if value is not None:
            table.add(label, Cell(str(value), "code"))
    return table


def _borrowed(results: list[ScenarioResult]) -> Section:
    table = Table(["Code", "Used in"])
    for name, uses in sorted(Counter(name for result in results for name in result.borrowed).items()):
        table.add(Cell(name, "code"), text.count(uses, "scenario"))
    note = "The candidate still runs this code, so it still needs LangGraph installed."
    return Section("Borrowed LangGraph code", [note], [table])


def _nodes(result: ScenarioResult) -> Table:
    table = Table(
        ["Node", "Status", "Times run", "Times matched", "Recorded calls", "Recorded call latency"],
        title=result.title,
        is_folded=True,
    )
    for node in result.nodes:
        table.add(
            Cell(node.name, "code"),
            Cell(node.status, "status"),
            str(node.times_run),
            str(node.times_matched),
            str(node.calls),
            text.duration(node.call_seconds) if node.calls else "",
        )
    return table


def _origins(results: list[ScenarioResult]) -> Section:
    table = Table(["Scenario", "Recorded", "Models", "Origin", "LangGraph"])
    for result in {result.path: result for result in results}.values():
        if origin := result.origin:
            table.add(
                Cell(result.path, "code"),
                Cell(origin.recorded_at.partition("T")[0], "figure"),
                ", ".join(origin.models) or "none",
                origin.note or "not stated",
                origin.versions.get("langgraph", ""),
            )
    return Section("Recordings", tables=[table])


def _versions(report: Report) -> Section:
    table = Table(["Package", "Version"])
    for name, version in report.versions.items():
        table.add(name, version)
    return Section("Versions", [f"Made at {report.created_at} on {report.machine}."], [table])


def _budgets(report: Report) -> Section:
    table = Table(["Scenario", "Missed"])
    for result in report.scenarios:
        for missed in result.budgets_missed:
            table.add(Cell(result.title, "code"), Cell(missed, "warning"))
    return Section("Budgets", tables=[table])


def _remarks(results: list[ScenarioResult]) -> Section:
    table = Table(["Scenario", "Remark"])
    for result in results:
        for remark in result.remarks:
            table.add(Cell(result.title, "code"), remark)
    return Section("Remarks", tables=[table])


def _rules(report: Report) -> Section:
    table = Table(["Scenario", "Rule", "Effect"])
    for result in report.scenarios:
        path = Cell(result.title, "code")
        for used in result.rules:
            table.add(path, Cell(used.rule, "code"), used.effect)
        for proposed in result.proposed_rules:
            table.add(path, Cell(proposed, "code"), "proposed, in case the app has not changed")
    return Section("Noise rules", tables=[table])


def _coverage(report: Report) -> Section:
    table = Table(["Graph", "Covered", "Nodes never run", "Edges never taken"])
    for one in report.coverage:
        table.add(
            Cell(one.graph, "code", text.count(len(one.scenarios), "scenario")),
            str(one),
            ", ".join(one.nodes_not_run) or "none",
            ", ".join(one.edges_not_taken) or "none",
        )
    notes = ["The verdict says nothing about a node or an edge that no scenario took."]
    if routers := [name for one in report.coverage for name in one.open_routers]:
        notes.append(
            f"Routers that list no targets count only with the edges that they took: {', '.join(routers)}."
        )
    if excluded := dict.fromkeys(pattern for one in report.coverage for pattern in one.excluded):
        notes.append(f"Left out of these counts by coverage_exclude: {', '.join(excluded)}.")
    return Section("Coverage", notes, [table])
