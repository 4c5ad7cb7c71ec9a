"""The sections that say how far a verdict reaches: budgets, coverage, and what rules hid."""

from __future__ import annotations

from harness.report import text
from harness.report.blocks import Cell, Section, Table
from harness.report.model import Report


def budgets(report: Report) -> Section:
    table = Table(["Scenario", "Missed"])
    for result in report.scenarios:
        for missed in result.budgets_missed:
            table.add(Cell(result.title, "code"), Cell(missed, "warning"))
    return Section("Budgets", tables=[table])


def rules(report: Report) -> Section:
    table = Table(["Scenario", "Rule", "Effect"])
    for result in report.scenarios:
        path = Cell(result.title, "code")
        for used in result.rules:
            table.add(path, Cell(used.rule, "code"), used.effect)
        for proposed in result.proposed_rules:
            table.add(path, Cell(proposed, "code"), "proposed, in case the app has not changed")
    return Section("Noise rules", tables=[table])


def coverage(report: Report) -> Section:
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
