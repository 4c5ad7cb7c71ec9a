"""The first screen's headline, whether it is safe to move, and the next step.

Nothing is said further than the scenarios reach.
"""

from __future__ import annotations

import os
import shlex
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import PurePosixPath
from typing import NamedTuple

from harness.check.verdict import Status
from harness.formats.trace import AGNO_PORT, LANGGRAPH
from harness.report import gains, risks, text, words
from harness.report.blocks import Answer, Bar, Cell, Chart, Group, Line, Series, Table, Tone
from harness.report.entries import Entry
from harness.report.model import Change, Report

_FAULTS = (Status.DIVERGED, Status.REFUSED)
_LONGEST_CAUSE = 160
_MOST_PIECES = 4


class NextStep(NamedTuple):
    purpose: str
    command: str


def headline(report: Report, entries: list[Entry]) -> str:
    own = [entry for entry in entries if entry.is_own] or entries
    results = [entry.result for entry in own]
    # A project's folder and its package are spelled in these two ways.
    names = {result.app.replace("-", "_"): result.app for result in results if result.app}
    apps = text.some(sorted(names.values())) or "The app"
    before = text.engines(
        sorted({one for result in results for one in result.baseline_engines}) or [LANGGRAPH]
    )
    ran_on = sorted({engine for result in results for engine in result.candidate_engines})
    after = (
        " on ".join(filter(None, [report.candidate, text.engines(ran_on) if ran_on else None])) or AGNO_PORT
    )
    is_moved = all(result.against == "recorded" for result in results)
    move = f"{after} against its recordings" if is_moved else f"{before} to {after}"

    counts, runs = Counter(result.status for result in results), text.count(len(own), "run")
    same = sum(entry.is_same for entry in own)
    if counts[Status.DIVERGED] or counts[Status.REFUSED]:
        how, fault = (
            ("different", Status.DIVERGED) if counts[Status.DIVERGED] else ("refused", Status.REFUSED)
        )
        return f"{apps}: {move}, {how} in {counts[fault]:,} of {runs}"
    if same < len(own):
        return f"{apps}: {move}, no verdict on {len(own) - same:,} of {runs}"
    other = "; another port is not" * any(not entry.is_same for entry in entries)
    return f"{apps}: {move}, the same in {same:,} of {runs}{other}"


def safety(report: Report, entries: list[Entry]) -> Answer:
    found = Answer("Is it safe to move?", *_verdict(entries), chart=_runs(entries))
    first = entries[0]
    if not first.is_same:
        found.change = change_table(first)
        return found
    found.lines += borrowing([entry for entry in entries if entry.is_own], is_brief=True)
    if count := len(risks.to_show(report)):
        found.lines.append(Line(f"{text.count(count, 'risk')}.", "#risks", "unsure"))
    return found


def _verdict(entries: list[Entry]) -> tuple[str, Tone, list[Line]]:
    first, results = entries[0], [entry.result for entry in entries]
    if first.result.status in _FAULTS:
        own = [entry for entry in entries if entry.is_own]
        is_sound = own and all(one.is_same and LANGGRAPH not in one.result.candidate_engines for one in own)
        return "Not with every port" if is_sound else "No", "bad", list(_cause(first))
    if not all(entry.is_same for entry in entries):
        return "Unknown", "unsure", list(_cause(first))
    if any(LANGGRAPH in result.candidate_engines for result in results):
        return "Not shown", "unsure", [Line("The runs match, but a graph still ran on LangGraph.")]
    if first.result.status is Status.OVER_BUDGET:
        return "Same runs, over budget", "unsure", list(_cause(first))
    if hiding := [one.rule for result in results for one in result.rules if one.hid_from_candidate]:
        why = f"Only the new code shows a difference under {text.some(list(dict.fromkeys(hiding)))}."
        return "Yes, but for what rules hid", "unsure", [Line(why)]
    if moved := {result.path for result in results if LANGGRAPH not in result.baseline_engines}:
        why = f"Not compared with LangGraph in {text.count(len(moved), 'run')}, recorded on another engine."
        return "Same as recorded", "good", [Line(why)]
    is_explored = any(result.explored is not None for result in results)
    return f"Yes, for the recorded{' and explored' * is_explored} runs", "good", []


def _cause(entry: Entry) -> Iterator[Line]:
    found = entry.result.divergence
    cause = text.shortened(entry.cause.partition("\n")[0], _LONGEST_CAUSE)
    yield Line(cause and f"{cause.rstrip('.')}.", entry.link(), lead=f"{place(entry)}:")
    if found and found.crash:
        yield Line(text.shortened(found.crash, 2 * _LONGEST_CAUSE), tone="bad")


def place(entry: Entry) -> str:
    found = entry.result.divergence
    step = "" if found is None or found.step is None else f"step {found.step}"
    name = entry.name + " (explored)" * (entry.result.explored is not None)
    return ", ".join(filter(None, [name, step, found.node if found else None]))


def change_table(entry: Entry) -> Table | None:
    """The first change, cut down to what is around its marks."""
    found, changes = entry.result.divergence, entry.changes
    if not (found and changes) or (found.crash and changes[0].path.startswith("error")):
        return None
    others = len(changes) - 1 + found.changes_left_out
    title = changes[0].path + f", and {text.count(others, 'more change')}" * bool(others)
    table = Table([], title, is_pairs=True)
    for side, cell in zip(entry.sides, _sides_of(changes[0]), strict=True):
        table.add(side, cell)
    return table


def _sides_of(change: Change) -> Iterator[Cell]:
    pieces = words.shortened(change.pieces, _MOST_PIECES)
    for other in ("added", "removed"):
        runs = groupby((piece for piece in pieces if piece.kind != other), lambda piece: piece.kind)
        own = [words.Piece(kind, "".join(piece.text for piece in run)) for kind, run in runs]
        yield Cell("", "code", pieces=own) if own else Cell("(nothing)")


def _runs(entries: list[Entry]) -> Chart:
    def series(entry: Entry) -> Series:
        if entry.is_same:
            return "recorded" if entry.result.explored is None else "explored"
        return "failed" if entry.result.status in _FAULTS else "unknown"

    said = {
        "recorded": "recorded and the same",
        "explored": "explored and the same",
        "unknown": "without a verdict",
    }
    counts = Counter(series(entry) for entry in entries if entry.is_own or not entry.is_same)
    bar = Bar.stacked([(kind, count, f"{count:,} {said.get(kind, kind)}") for kind, count in counts.items()])
    return Chart("", [Group("", [bar])], kind="shares")


def borrowing(entries: list[Entry], *, is_brief: bool = False) -> list[Line]:
    """Whether it matters that LangGraph's code still runs. A whole graph on its loop shows in the verdict."""
    full = sorted({name for entry in entries for name in entry.result.borrowed if " " not in name})
    if not full:
        return []
    names = list(dict.fromkeys(name.rpartition(".")[2] for name in full))
    if is_brief:
        return [Line("Borrowed code is harmless; keep LangGraph installed.", "#risks")]
    among = text.count(len({entry.result.path for entry in entries if entry.result.borrowed}), "scenario")
    return [
        Line(
            f"{', '.join(names)}, in {among}. That code was compared like your own, so it does not make the "
            "move less safe. It only means that LangGraph stays installed.",
            lead="Borrowed from LangGraph:",
        )
    ]


def next_step(report: Report, entries: list[Entry]) -> NextStep:
    first, own = entries[0].result, [entry.result for entry in entries if entry.is_own]
    port = ["--candidate", report.candidate] if report.candidate else []
    options = port + ["--against", "recorded"] * (first.against == "recorded")
    recorded = [result for result in own if result.explored is None] or own or [first]

    def step(purpose: str, *arguments: str) -> NextStep:
        return NextStep(purpose, shlex.join(["agno-port", *arguments]))

    def explore(purpose: str, paths: list[str], out: str | None = None) -> NextStep:
        found = _common(paths)
        beside = PurePosixPath(found[0]).parent if found[0] in paths else PurePosixPath(found[0])
        return step(purpose, "explore", *found, "--out", out or str(beside / "explored"), *port)

    if first.status is Status.STALE and not first.proposed_rules:
        if first.explored is None:
            return step("If you changed the app, renew the recording", "renew", first.path)
        out = str(PurePosixPath(first.path).parent)
        return explore("Explore the changed app again", [result.path for result in recorded], out)
    if first.status is not Status.PARITY:
        purpose = "Add the proposed rules" if first.proposed_rules else "Fix that"
        return step(f"{purpose}, and check again", "check", first.path, *options)

    gaps = [graph for graph in report.coverage if graph.edges_not_taken]
    edges, paths = (
        sum(len(graph.edges_not_taken) for graph in gaps),
        {p for one in gaps for p in one.scenarios},
    )
    to_explore = [result.path for result in recorded if result.path in paths]
    best = max(recorded, key=lambda result: gains.overlap_share([result]))
    can_overlap = gains.overlap_share([best]) and not (report.candidate or best.has_overlap_plan)
    if to_explore and not (can_overlap and len(recorded) < len(own)):
        return explore(f"Reach {text.count(edges, 'untested edge')}", to_explore)
    if can_overlap:
        of_app = _common([result.path for result in recorded if result.app == best.app])
        return step("Prove the overlap", "overlap", *of_app, "--out", "overlap.toml")
    if port or any(result.against == "recorded" for result in own):
        return step("Keep it so in CI", "check", *_common([result.path for result in recorded]), *options)
    return step("Preview the migration", "migrate", ".")


def _common(paths: list[str]) -> list[str]:
    """The folder above them all, unless some are absolute and some are not."""
    try:
        return [os.path.commonpath(paths).replace(os.sep, "/") or "."]
    except ValueError:
        return paths
