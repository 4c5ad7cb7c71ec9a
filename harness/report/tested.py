"""How much was tested? The short answer, and the section that lists what was not."""

from __future__ import annotations

from collections.abc import Iterator

from harness.check.coverage import Coverage
from harness.formats.trace import LANGGRAPH
from harness.report import text
from harness.report.blocks import Answer, Bar, Cell, Chart, Group, Line, Section, Series, Table, Tone
from harness.report.entries import Entry
from harness.report.model import NodeStatus

_LEGEND: dict[Series, str] = {"recorded": "recorded", "explored": "explored", "untested": "untested"}
_MOST_REMARKS = 5


def answer(graphs: list[Coverage], entries: list[Entry]) -> Answer:
    question, own = "How much of the graph was tested?", [entry for entry in entries if entry.is_own]
    if not graphs:
        return Answer(question, "Nothing", "unsure", [Line("No graph was replayed soundly.")])
    rows = _rows(graphs, own)
    short = ", ".join(f"{row.note} {row.label.lower()}" for row in rows)
    has_gaps = any(next(_gaps(graph, own), None) for graph in graphs)
    tone: Tone = "unsure" if has_gaps else "good" if all(entry.is_same for entry in own) else "plain"
    ran = [entry.result for entry in own if entry.result.nodes]
    explored = sum(result.explored is not None for result in ran)
    recorded = [result for result in ran if result.explored is None]
    kinds = {
        "scripted": sum(result.is_scripted for result in recorded),
        "raising": sum(bool(result.ends_in) for result in recorded),
    }
    among = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
    basis = text.count(len(recorded), "recorded run") + f" ({among})" * bool(among)
    link = "#coverage" if has_gaps or next(_limits(own), None) else ""
    lines = [Line(f"{basis}, {f'{explored:,}' if explored else 'none'} explored.", link)]
    for row in rows:
        row.note = ""
    return Answer(question, short, tone, lines, Chart("", rows, _LEGEND, kind="shares"))


def section(graphs: list[Coverage], entries: list[Entry]) -> Section:
    own, lines, groups = [entry for entry in entries if entry.is_own], [], []
    for graph in graphs:
        lead = f"{graph.graph}:" if len(graphs) > 1 else ""
        explored = [*graph.nodes_only_explored, *graph.edges_only_explored]
        found = [*_gaps(graph, own), *[("Only in explored runs", explored)] * bool(explored)]
        lines += [Line(f"{label}:", lead=lead, names=names) for label, names in found]
        for row in _rows([graph], own) if lead else ():  # one graph's bars are on the first screen
            groups.append(Group(f"{lead} {row.label.lower()}", row.bars, row.note))
    chart = Chart("By graph", groups, _LEGEND, kind="shares")
    return Section("coverage", "Coverage", [*lines, *_limits(entries)], [chart], [_rules(entries)])


def _rows(graphs: list[Coverage], own: list[Entry]) -> list[Group]:
    def row(label: str, total: int, explored: int, untested: int) -> Group:
        counts = zip(_LEGEND, (total - explored - untested, explored, untested), strict=True)
        bar = Bar.stacked([(series, count, f"{count:,} {series}") for series, count in counts])
        return Group(label, [bar], f"{total - untested:,} of {total:,}")

    # A node that LangGraph ran is not yet tested: a difference may have ended the comparison first.
    uncompared = {one for graph in graphs for one in _never_compared(graph, own)}
    names = {name for _, name in uncompared}
    explored = sum(name not in names for one in graphs for name in one.nodes_only_explored)
    not_run = sum(len(one.nodes_not_run) for one in graphs)
    rows = [row("Nodes", sum(one.nodes for one in graphs), explored, not_run + len(uncompared))]
    # Nor is it known which edges were compared, once any comparison has ended early.
    is_whole = not uncompared and all(entry.is_same for entry in own if entry.result.nodes)
    if is_whole and (edges := sum(one.edges for one in graphs)):
        explored = sum(len(one.edges_only_explored) for one in graphs)
        rows.append(row("Edges", edges, explored, sum(len(one.edges_not_taken) for one in graphs)))
    return rows


def _gaps(graph: Coverage, own: list[Entry]) -> Iterator[tuple[str, list[str]]]:
    for label, names in (
        ("Run but never compared", [name for _, name in _never_compared(graph, own)]),
        ("Never run", graph.nodes_not_run),
        ("Never taken", graph.edges_not_taken),
        ("Routers that list no targets, so that only the edges taken count", graph.open_routers),
        ("Left out by coverage_exclude", graph.excluded),
    ):
        if names:
            yield label, names


def _never_compared(graph: Coverage, own: list[Entry]) -> Iterator[tuple[str, str]]:
    """Each node with the first scenario that ran it, so that one with several graphs counts it once."""
    nodes = {entry.result.path: entry.result.nodes for entry in own}
    rows = [(path, node) for path in graph.scenarios for node in nodes.get(path, ())]
    counted = {node.name for _, node in rows if node.times_matched or node.status is NodeStatus.DIVERGED}
    counted |= {*graph.nodes_not_run}
    for path, node in rows:
        if node.times_run and node.name not in counted:
            counted.add(node.name)
            yield path, node.name


def _limits(entries: list[Entry]) -> Iterator[Line]:
    """Where the comparison was less than whole."""

    def ports(some: list[Entry]) -> str:
        return text.some(list(dict.fromkeys(entry.result.candidate or "the port" for entry in some)))

    if alone := {entry.result.path for entry in entries if entry.result.against == "recorded"}:
        among = text.count(len(alone), "scenario")
        yield Line(f"LangGraph did not run in {among}: the app as written was held to its recording.")
    if any(entry.result.candidate_engines == [LANGGRAPH] for entry in entries):
        yield Line("Where a port ran on LangGraph, this report says nothing about agno_port.")
    if loose := [entry for entry in entries if entry.result.compared_by in ("writes", "changes")]:
        yield Line(f"Compared by each node's writes and the final state only: {ports(loose)}.")
    if having := [entry for entry in entries if entry.result.added_fields]:
        added = dict.fromkeys(name for entry in having for name in entry.result.added_fields)
        yield Line(f"Not compared, since only {ports(having)} has them: {', '.join(added)}.")
    if any(entry.result.compared_by in ("states", "changes") for entry in entries):
        yield Line(
            "Of a hand-written Agno Workflow, interrupt values, streams and checkpoints are not compared."
        )
    remarked: dict[str, dict[str, None]] = {}
    for entry in entries:
        for remark in entry.result.remarks:
            remarked.setdefault(remark, {})[entry.scenario] = None
    for remark, names in list(remarked.items())[:_MOST_REMARKS]:
        yield Line(f"In {text.some(list(names), 2)}: {remark}.")
    if len(remarked) > _MOST_REMARKS:
        yield Line(
            f"And {text.count(len(remarked) - _MOST_REMARKS, 'other remark')}, each with its scenario."
        )


def _rules(entries: list[Entry]) -> Table:
    uses: dict[tuple[str, str], dict[str, None]] = {}
    for entry in entries:
        proposed = [
            (rule, "proposed, in case the app has not changed") for rule in entry.result.proposed_rules
        ]
        for use in (*((used.rule, used.effect) for used in entry.result.rules), *proposed):
            uses.setdefault(use, {})[entry.scenario] = None
    table = Table(["Noise rule", "Effect", "In"])
    for (rule, effect), names in uses.items():
        table.add(Cell(rule, "code"), effect, Cell(text.some(list(names)), "code"))
    return table
