"""The `explore` command: which recordings to start from, how long each gets, and what is said."""

from __future__ import annotations

import os
import shlex
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from harness.check.coverage import CoverageCounter, RunCoverage, coverage_of_runs
from harness.check.scenario import CheckResult, check_all, load_recorded
from harness.check.verdict import Status, worst
from harness.errors import BadInput
from harness.explore import reach
from harness.explore.finds import Finds, Kept
from harness.explore.reach import Feature
from harness.explore.remarks import Remark
from harness.explore.saving import Output
from harness.explore.search import Search, Settings
from harness.explore.trials import Trials
from harness.explore.variations import in_words
from harness.formats import scenario as scenarios
from harness.formats.scenario import Scenario
from harness.formats.trace import Trace
from harness.isolation import supervisor
from harness.report import terminal
from harness.report.progress import StatusLine
from harness.report.text import count

_MOST_OTHERS = 20  # recordings that stand-ins are taken from
_FEWEST_SECONDS = 10  # for one recording
_SWITCH_INTERVAL = 0.0005  # a thread of this process answers for each file that a run opens


class _Recorded(NamedTuple):
    scenario: Scenario
    runs: list[RunCoverage]
    features: set[Feature]
    calls: set[Feature]
    has_failed: bool

    @property
    def app(self) -> tuple[Path, str]:
        return self.scenario.root.resolve(), self.scenario.settings.target

    @property
    def folder(self) -> Path:
        return self.scenario.folder.resolve()


def explore(paths: Sequence[Path], out: Path, settings: Settings, *, seconds: float, workers: int) -> int:
    """Returns the exit code."""
    sys.setswitchinterval(_SWITCH_INTERVAL)
    return _Exploration(paths, Output(out), settings, workers).run(seconds)


class _Exploration:
    def __init__(self, paths: Sequence[Path], output: Output, settings: Settings, workers: int) -> None:
        self._started, self._line = time.monotonic(), StatusLine()
        self._output, self._settings, self._workers = output, settings, workers
        self._finds, self._saved = Finds(), CoverageCounter()
        self._apps: defaultdict[tuple[Path, str], list[_Recorded]] = defaultdict(list)
        for one in map(_load, (one for one in scenarios.find(paths) if not scenarios.is_explored(one))):
            self._apps[one.app].append(one)
        if not self._apps:
            raise BadInput("these scenarios are all explored; name a recorded one to start from")
        self._counted: set[tuple[Path, str]] = set()
        self._searched: set[Path] = set()
        self._loading = 0.0  # seconds
        self._is_out_of_time = False

    def run(self, seconds: float) -> int:
        finds, is_finished = self._finds, False
        try:
            with self._line:
                self._search_all(self._started + seconds)
            is_finished = not finds.has_diverged or self._settings.keeps_going
        finally:  # Ctrl-C keeps what has been found
            seconds = time.monotonic() - self._started
            for app in self._apps:
                self._count_recordings(app)
            self._save()
            self._conclude(seconds, removed=self._remove_replaced() if is_finished else 0)
        return worst([Status.PARITY, *finds.statuses]).exit_code

    def _search_all(self, deadline: float) -> None:
        starts = self._starts()
        for index, start in enumerate(starts):
            left = deadline - time.monotonic()
            if left > 0 or index == 0 or any(one.recording == start.folder for one in self._output.earlier):
                share = max(left / (len(starts) - index), min(left, _FEWEST_SECONDS))
                self._search(start, time.monotonic() + share)
            if self._finds.has_diverged and not self._settings.keeps_going:
                return

    def _starts(self) -> list[_Recorded]:
        """The fewest that take all recorded edges, and those that an earlier search used, by app in turn."""
        ranked: list[tuple[int, _Recorded]] = []
        used = {one.recording for one in self._output.earlier}
        for recorded in self._apps.values():
            ordered = sorted(recorded, key=lambda one: one.has_failed)
            chosen = reach.fewest(ordered, lambda one: one.features, set()) or ordered[:1]
            chosen += [one for one in ordered if one.folder in used and one not in chosen]
            ranked += enumerate(sorted(chosen, key=lambda one: one.has_failed))
        return [one for _, one in sorted(ranked, key=lambda pair: pair[0])]

    def _search(self, start: _Recorded, deadline: float) -> None:
        begun = time.monotonic()
        checked = list(check_all(start.scenario.folder, self._settings.candidate))
        if failed := [one for one in checked if one.verdict.status is not Status.PARITY]:
            self._finds.statuses += [one.verdict.status for one in failed]
            for result in failed:
                self._show(result)
            return
        _require_isolation(checked[0])
        others = [one.scenario.recording_path for one in self._apps[start.app] if one is not start]
        trials = Trials(checked, others[:_MOST_OTHERS], self._workers)
        self._count_recordings(start.app, trials.original.reference.trace)
        search = Search(
            trials, self._finds, self._output, self._settings, self._show, lambda: self._progress(start)
        )
        with trials.started() as first:
            self._loading += time.monotonic() - begun
            search.run(
                first, [one for one in self._output.earlier if one.recording == start.folder], deadline
            )
        self._searched.add(start.folder)
        self._is_out_of_time |= time.monotonic() > deadline

    def _count_recordings(self, app: tuple[Path, str], baseline: Trace | None = None) -> None:
        """An app that calls `port` is recorded on our engine, and only its `baseline` tells the edges."""
        for one in () if app in self._counted else self._apps[app]:
            if baseline and not all(run.edges for run in one.runs):
                one = _load(one.scenario.folder, baseline)
            self._finds.recorded |= one.features | one.calls
            self._finds.reached |= one.features | one.calls
            self._finds.add_coverage(one.scenario, one.runs)
            self._saved.add(one.scenario.folder.as_posix(), one.runs)
        self._counted.add(app)

    def _progress(self, start: _Recorded) -> None:
        def text() -> str:
            graphs = "; ".join(map(str, self._finds.coverage_of(start.scenario)))
            return (
                f"{time.monotonic() - self._started:.0f} s, {self._finds.variations:,} variations: {graphs}"
            )

        self._line.update(text)

    def _show(self, result: CheckResult) -> None:
        with terminal.collected() as lines:
            terminal.show_result(result)
            if result.explored:
                candidate = ["--candidate", self._settings.candidate] if self._settings.candidate else []
                command = shlex.join(["agno-port", "check", str(result.folder), *candidate])
                terminal.say(f"  To see it again, run: {command}")
                self._saved.add(result.folder.as_posix(), result.coverage)
        self._line.show(lines)

    def _save(self) -> None:
        for kept in self._finds.to_keep():
            with self._output.draft(kept.base, kept.trial, has_diverged=bool(kept.diverged_in)) as draft:
                if draft is None:
                    self._finds.unsteady += 1
                    continue
                folder = kept.diverged_in or self._output.folder_for(kept.base, kept.trial, self._about(kept))
                self._output.keep(draft, folder)
            self._saved.add(
                folder.as_posix(), coverage_of_runs(kept.trial.lead.outcome.trace, scenarios.load(folder))
            )
            terminal.say_under("explored", str(folder), "bold green")
            for change in in_words(kept.trial.variation, kept.trial.lead.choices):
                terminal.say(f"  with: {change}")

    def _about(self, kept: Kept) -> str:
        new = kept.features - self._finds.recorded
        edges = sorted(f"{one[2]} to {one[3]}".replace("__", "") for one in new if one[0] == "edge")
        calls = sorted(str(one[1]).removeprefix("the ") for one in new if one[0] == "call")
        last = kept.trial.variation[-1].site.partition(":")[0] if kept.trial.variation else ""
        return [*edges, *calls, last or "branch"][0]

    def _remove_replaced(self) -> int:
        """Those whose recording has had its turn, or has been deleted from an app that has."""
        old = []
        for one in (one for one in self._output.earlier if one.folder not in self._output.written):
            if one.recording in self._searched or (
                not one.recording.exists() and self._was_searched(one.app)
            ):
                if one.is_replaceable:
                    old.append(one.folder)
                else:
                    terminal.say_under("left", f"{one.folder} is as it was; delete it once it is of no use")
        self._output.remove(old)
        return len(old)

    def _was_searched(self, app: tuple[Path, str]) -> bool:
        return any(one.folder in self._searched for one in self._apps.get(app, ()))

    def _conclude(self, seconds: float, *, removed: int) -> None:
        finds = self._finds
        if finds.remarks:
            terminal.say("\nAbout the app itself, on any engine:")
        for remark in sorted(finds.remarks.values()):
            _show_remark(remark)
        terminal.say("")
        terminal.show_coverage(self._saved.coverage(), never="not reached")
        waiting = [app for app in self._apps if not self._was_searched(app)]
        if waiting and not finds.statuses:
            terminal.say_under("skipped", f"not explored: {', '.join(target for _, target in waiting)}")
        if self._loading > seconds / 2 and self._is_out_of_time and not finds.statuses:
            terminal.say_under(
                "note", f"{self._loading:.0f} s went on loading the app; give more with --seconds"
            )
        counts = {
            "kept": len(self._output.written),
            "earlier ones removed": removed,
            "left out, as the original does not run them the same way twice": finds.unsteady,
            **{status.value: finds.statuses.count(status) for status in Status},
        }
        tally = ", ".join(f"{number} {what}" for what, number in counts.items() if number or what == "kept")
        terminal.say(f"{count(finds.variations, 'variation')} in {seconds:.0f} s: {tally}")


def _show_remark(remark: Remark) -> None:
    terminal.say_under(remark.topic[0], remark.text, "bold yellow")
    for line in (f"from: {remark.start}", *(f"with: {change}" for change in remark.changes)):
        terminal.say(f"  {line}")


def _load(folder: Path, baseline: Trace | None = None) -> _Recorded:
    scenario = scenarios.load(folder)
    recording, seen = load_recorded(scenario)
    if baseline:
        reach.add_edges(seen, baseline)
    runs = coverage_of_runs(seen, scenario)
    return _Recorded(
        scenario, runs, reach.of_graphs(runs, seen), reach.of_calls(recording.calls), seen.error is not None
    )


def _require_isolation(checked: CheckResult) -> None:
    is_enforced = checked.candidate and checked.candidate.outcome.is_enforced
    if not is_enforced and os.environ.get(supervisor.SWITCH) != "off":
        raise BadInput(
            "explore takes branches that nobody has run, and on this system agno-port cannot confine native "
            f"code. Run it on Linux, or set {supervisor.SWITCH}=off to isolate only what goes through Python"
        )
