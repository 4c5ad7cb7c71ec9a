"""A report as a first screen and sections, in no format yet. A section with nothing to say is left out."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from harness.check.verdict import Status
from harness.report import costs, gains, ratios, risks, summary, tested, text
from harness.report.blocks import Answer, Cell, Line, Section, Table
from harness.report.entries import Entry, entries_of
from harness.report.model import NodeStatus, Report

_METHOD = (
    "Each scenario is replayed offline on both engines, and compared at every node. Explored runs have "
    "invented answers, so they count for the verdict and the coverage, and are not measured.",
    "A time is the median of warm runs whose calls are answered at once, and the thin line on a bar spans "
    "the middle half of them. The waits are those of the one live run. A figure has two digits at most, and "
    "there is no ratio where the spreads meet.",
    "Node code includes LangChain, tools and routers. The engine is the rest of a graph's run, with its "
    "reducers and saver. Peak memory is what one run holds at once, beyond the process's own.",
)
_WHOLE_CALL = "An entry function or a script is timed whole, with any graph or client that it builds."
_MOST_SUBJECTS = 12  # of one kind of risk


@dataclass
class Outline:
    status: Status
    headline: str
    answers: list[Answer]
    next_step: summary.NextStep
    entries: list[Entry]  # worst first
    featured: Entry  # whose parts are among the gains
    saving: Entry  # whose savers are
    failures: list[Section]
    gains: Section
    tested: Section
    risks: Section
    runs: Section
    method: Section


def outline(report: Report) -> Outline:
    entries = entries_of(report)
    featured = gains.featured(entries)
    saving = gains.with_most_savers([featured, *entries])
    return Outline(
        report.status,
        summary.headline(report, entries),
        [summary.safety(report, entries), tested.answer(report.coverage, entries), gains.answer(entries)],
        summary.next_step(report, entries),
        entries,
        featured,
        saving,
        list(filter(None, [*_failures(entries), _budgets(entries)])),
        gains.section(entries, featured, saving),
        tested.section(report.coverage, entries),
        _risks(report, entries),
        _runs(entries),
        _method(report, entries),
    )


def of_scenario(entry: Entry, page: Outline) -> Section:
    """What goes under a scenario's steps, less the charts that the page has already."""
    result = entry.result
    lines = [Line(change, lead="Explored with:") for change in result.explored or ()]
    lines += [Line(text.sentence(remark)) for remark in result.remarks]
    parts = [] if entry is page.featured else costs.of_scenario(entry)
    savers = [] if entry is page.saving else costs.of_savers(entry)
    return Section("", "", lines, [*parts, *savers], [costs.sizes(entry)])


def tally(entries: list[Entry]) -> str:
    counts = Counter(entry.result.status for entry in entries)
    return ", ".join(f"{counts[status]:,} {status}" for status in Status if counts[status])


def node_tally(entry: Entry) -> str:
    counts = Counter(node.status for node in entry.result.nodes)
    return ", ".join(f"{counts[status]:,} {status}" for status in NodeStatus if counts[status])


def verdict_cell(entry: Entry) -> Cell:
    found, error = entry.result.divergence, entry.result.ends_in
    both = f"both end in {error}" if error and entry.is_same else ""
    return Cell(entry.result.status, "status", f"at {found.node}" if found and found.node else both)


def name_cell(entry: Entry) -> Cell:
    kind = "explored" * (entry.result.explored is not None)
    port = "" if entry.is_own else f"as {entry.result.candidate}"
    return Cell(entry.scenario, "code", " ".join(filter(None, (kind, port))), entry.link())


def _failures(entries: list[Entry]) -> list[Section]:
    """One fault tends to fail many scenarios, which then share a table."""
    alike: dict[object, list[Entry]] = {}
    for entry in entries:
        if found := entry.result.divergence:
            alike.setdefault((entry.result.status, found.summary, found.node, found.path), []).append(entry)
    tables: dict[Status, list[Table]] = {}
    for first, *others in alike.values():
        tables.setdefault(first.result.status, []).append(_failure(first, others))
    titles = {Status.DIVERGED: "Differences"}
    return [
        Section(status, titles.get(status, status.capitalize()), tables=own) for status, own in tables.items()
    ]


def _failure(entry: Entry, others: list[Entry]) -> Table:
    found = entry.result.divergence
    assert found is not None
    table = Table([], is_pairs=True)
    table.add("Where", Cell(summary.place(entry), "code", link=entry.link()))
    table.add("Cause", entry.cause)
    if change := summary.change_table(entry):
        table.add("Path", Cell(change.title, "code"))
        table.rows += change.rows
    for label, value in (
        ("Crash", found.crash),
        ("Explored with", "; ".join(entry.result.explored or ())),
        ("Details", "\n".join(entry.hints)),
        ("Also in", text.some([other.name for other in others])),
    ):
        if value:
            table.add(label, Cell(value, "code"))
    return table


def _budgets(entries: list[Entry]) -> Section:
    table = Table(["Scenario", "Missed"])
    for entry in entries:
        for missed in entry.result.budgets_missed:
            table.add(name_cell(entry), missed)
    return Section("budgets", "Budgets", tables=[table])


def _risks(report: Report, entries: list[Entry]) -> Section:
    by_key, table = {entry.key: entry for entry in entries}, Table(["Risk", "Where", "Evidence"])
    for title, found in risks.to_show(report).items():
        for position, risk in enumerate(found[:_MOST_SUBJECTS]):
            seen = [by_key[key] for key in risk.scenarios if key in by_key]
            seen = [entry for entry in seen if entry.is_own] or seen
            where = Cell(risk.subject, "code", text.some([entry.name for entry in seen], 2))
            if seen:
                nodes = {node.name for node in seen[0].result.nodes if node.times_run}
                named = (name for name in (risk.subject, *risk.subject.split(" -> ")) if name in nodes)
                where.link = seen[0].link(next(named, None))
            table.add(Cell("" if position else title, "warning"), where, risk.evidence)
        if rest := found[_MOST_SUBJECTS:]:
            table.add("", f"and {len(rest):,} more", "")
    return Section("risks", "Risks", summary.borrowing(entries), tables=[table])


def _runs(entries: list[Entry]) -> Section:
    table = Table(["Scenario", "Verdict", "On", "Nodes"])
    for entry in entries if len(entries) > 1 else ():
        table.add(name_cell(entry), verdict_cell(entry), entry.after, node_tally(entry))
    return Section("runs", f"All runs: {tally(entries)}", tables=[table], is_folded=True)


def _method(report: Report, entries: list[Entry]) -> Section:
    sides = [side for entry in entries for side in ratios.sides_of(entry.result)]
    notes = [
        *_METHOD[: None if sides else 1],
        *[_WHOLE_CALL] * any(side.timed == "whole call" for side in sides),
    ]
    unknown = dict.fromkeys(
        ratios.why_no_wall_time(entry.result) for entry in entries if entry.result.measurement
    )
    notes += [f"Wall time is not known where {why}." for why in unknown if why]
    versions = ", ".join(f"{name} {version}" for name, version in report.versions.items())
    notes += [
        *risks.not_looked_for(report),
        f"Made at {report.created_at} on {report.machine}, with {versions}.",
    ]
    recordings = Table(["Recording", "Made", "Models", "Origin"])
    for entry in {entry.result.path: entry for entry in entries if entry.result.explored is None}.values():
        if origin := entry.result.origin:
            langgraph = origin.versions.get("langgraph")
            made = Cell(
                origin.recorded_at.partition("T")[0], "figure", f"LangGraph {langgraph}" * bool(langgraph)
            )
            recordings.add(Cell(entry.scenario, "code"), made, ", ".join(origin.models), origin.note or "")
    tables = [costs.not_measured(entries), recordings]
    return Section("method", "Method and versions", list(map(Line, notes)), tables=tables, is_folded=True)
