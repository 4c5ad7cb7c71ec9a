"""The sections that say how far a verdict reaches: budgets, coverage, and what rules hid."""

from __future__ import annotations

from harness.report import text
from harness.report.blocks import Cell, Section, Table
from harness.report.model import Report


def sections(report: Report) -> list[Section]:
    budgets, rules = Table(["Scenario", "Missed"]), Table(["Scenario", "Rule", "Effect"])
    for result in report.scenarios:
        path = Cell(result.title, "code")
        for missed in result.budgets_missed:
            budgets.add(path, Cell(missed, "warning"))
        for used in result.rules:
            rules.add(path, Cell(used.rule, "code"), used.effect)
        for proposed in result.proposed_rules:
            rules.add(path, Cell(proposed, "code"), "proposed, in case the app has not changed")
    return [Section("Budgets", tables=[budgets]), _coverage(report), Section("Noise rules", tables=[rules])]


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
    return Section("Coverage", notes, [table])
