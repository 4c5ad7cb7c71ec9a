"""The three questions that a team decides by, each answered no further than the scenarios reach."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from harness.report import text
from harness.report.model import NodeStatus, Report, ScenarioResult
from harness.trace import LANGGRAPH
from harness.verdict import Status

Tone = Literal["good", "bad", "unsure", "plain"]

_AT_PARITY = (Status.PARITY, Status.OVER_BUDGET)
_MOST_LINES = 4
LONGEST_LINE = 260


@dataclass
class Answer:
    question: str
    short: str
    tone: Tone
    lines: list[str] = field(default_factory=list)


def answers(report: Report, gains: list[str]) -> list[Answer]:
    """The report's scenarios come worst first."""
    found = [_safety(report), _extent(report), _gain(report, gains)]
    for answer in found:
        answer.lines = [text.shortened(line, LONGEST_LINE) for line in answer.lines]
    return found


def _safety(report: Report) -> Answer:
    results, first = report.scenarios, report.scenarios[0]
    statuses = {result.status for result in results}
    tone: Tone
    if failed := [result for result in results if result.status in (Status.DIVERGED, Status.REFUSED)]:
        # Which candidate it is matters when a scenario lists several.
        short = "Not with every candidate" if _has_a_sound_candidate(results) else "No"
        tone, why = "bad", _cause(failed[0])
    elif not statuses.issubset(_AT_PARITY):
        short, tone, why = "Unknown", "unsure", f"No verdict on {_cause(first)}"
    elif any(LANGGRAPH in result.candidate_engines for result in results):
        short, tone, why = "Not shown", "unsure", "The runs match, but a candidate still ran on LangGraph."
    elif Status.OVER_BUDGET in statuses:
        short, tone, why = "Same runs, over budget", "unsure", "; ".join(first.budgets_missed)
    else:
        short, tone = "Yes, for the recorded runs", "good"
        why = "Other inputs and other model answers were not tested."
    return Answer("Is it safe to move?", short, tone, [why, *_tallies(results)[:_MOST_LINES]])


def _cause(result: ScenarioResult) -> str:
    found = result.divergence
    if found is None:
        return result.title
    summary = found.summary.partition("\n")[0]
    if found.node is None:
        return f"{result.title}: {summary}"
    return f"{result.title}, at {found.node}: {summary}{f' ({found.path})' if found.path else ''}"


def _by_candidate(results: list[ScenarioResult]) -> dict[str, list[ScenarioResult]]:
    groups: dict[str, list[ScenarioResult]] = {}
    for result in sorted(results, key=lambda result: result.candidate is not None):
        engines = text.engines(result.candidate_engines)
        listed = f"Listed ports on {engines}" if result.candidate_engines else "Listed ports that did not run"
        groups.setdefault(listed if result.candidate else "", []).append(result)
    return groups


def _has_a_sound_candidate(results: list[ScenarioResult]) -> bool:
    own = _by_candidate(results).get("", [])
    return bool(own) and all(
        result.status in _AT_PARITY and LANGGRAPH not in result.candidate_engines for result in own
    )


def _tallies(results: list[ScenarioResult]) -> list[str]:
    lines = []
    for name, group in _by_candidate(results).items():
        engines = sorted({engine for result in group for engine in result.candidate_engines})
        matched = sum(result.status in _AT_PARITY for result in group)
        own = f"On {text.engines(engines)}" if engines else "The candidate"
        lines.append(f"{name or own}: {matched:,} of {len(group):,} at parity.")
    return lines


def _extent(report: Report) -> Answer:
    question, graphs = "How much of the graph was tested?", report.coverage
    if not graphs:
        return Answer(question, "Nothing", "unsure", ["No graph was replayed soundly."])
    nodes, edges = sum(one.nodes for one in graphs), sum(one.edges for one in graphs)
    not_run = [name for one in graphs for name in one.nodes_not_run]
    not_taken = [name for one in graphs for name in one.edges_not_taken]
    # A node that the baseline ran is not yet tested: a difference may have ended the comparison first.
    uncompared = _never_compared(report)
    short = f"{nodes - len(not_run) - len(uncompared):,} of {nodes:,} nodes"
    short += f", {edges - len(not_taken):,} of {edges:,} edges" if edges and not uncompared else ""
    lines = [
        f"{label}: {text.some(names)}."
        for label, names in (
            ("Run but never compared", uncompared),
            ("Never run", not_run),
            ("Never taken", not_taken),
            ("Routers whose targets are unknown", [name for one in graphs for name in one.open_routers]),
        )
        if names
    ]
    tone: Tone = "unsure" if lines else "good" if report.status is Status.PARITY else "plain"
    recordings = {result.path: result.is_scripted for result in report.scenarios if result.nodes}
    scripted = Counter(recordings.values())[True]
    basis = f"From {text.count(len(recordings), 'recording')} of {text.count(len(graphs), 'graph')}"
    return Answer(question, short, tone, [*lines, basis + (f"; {scripted:,} scripted." if scripted else ".")])


def _never_compared(report: Report) -> list[str]:
    by_path: dict[str, list[ScenarioResult]] = {}
    for result in report.scenarios:
        by_path.setdefault(result.path, []).append(result)
    names: list[str] = []
    for graph in report.coverage:
        rows = [node for path in graph.scenarios for result in by_path.get(path, ()) for node in result.nodes]
        counted = {node.name for node in rows if node.times_matched or node.status is NodeStatus.DIVERGED}
        counted |= {*graph.nodes_not_run}
        names += dict.fromkeys(node.name for node in rows if node.times_run and node.name not in counted)
    return names


def _gain(report: Report, gains: list[str]) -> Answer:
    question = "What do we gain?"
    if gains:
        return Answer(question, gains[0], "plain", gains[1:])
    is_due = any(result.status in _AT_PARITY for result in report.scenarios)
    why = "No scenario has figures for both sides." if is_due else "Only scenarios at parity are measured."
    return Answer(question, "Not measured", "plain", [why])
