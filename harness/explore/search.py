"""The search around one recording."""

from __future__ import annotations

import dataclasses
import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from harness.check.coverage import coverage_of_runs
from harness.check.scenario import CheckResult, check_one
from harness.check.verdict import Status, Verdict
from harness.errors import BadInput
from harness.explore import reach, remarks, shrinking
from harness.explore.finds import Finds, Kept
from harness.explore.hints import Hint, hints_in
from harness.explore.options import Options
from harness.explore.proposals import Proposals
from harness.explore.reach import Feature
from harness.explore.saving import Earlier, Output
from harness.explore.trials import Difference, Trial, Trials
from harness.explore.variations import Variation, in_words
from harness.formats.trace import ENTRY, Run, nested_prefix
from harness.runner.known_secrets import known_secrets

_WITHOUT_GROWTH = 200  # variations, after which full coverage counts as no longer growing
_SECONDS_TO_SHRINK = 20
_MOST_DISMISSALS = 3  # of one difference as the original's own noise; each costs a whole check
_NOW_AND_THEN = "It does so only now and then: `check` has just passed this scenario."
_NOT_SAVED = "No scenario is saved, as the rest of this run cannot be replayed: {}."


class Settings(NamedTuple):
    candidate: str | None
    seed: int
    keeps_going: bool


class Search:
    """`show` is given each divergence, and `on_progress` is called after each variation."""

    def __init__(
        self,
        trials: Trials,
        finds: Finds,
        output: Output,
        settings: Settings,
        show: Callable[[CheckResult], None],
        on_progress: Callable[[], None],
    ) -> None:
        self._trials, self._finds, self._output, self._settings = trials, finds, output, settings
        self._show, self._on_progress = show, on_progress
        self._base = trials.original.scenario
        self._proposals = Proposals(settings.seed)
        self._seen: set[Feature] = set()  # from this recording
        self._dismissed: list[tuple[object, ...]] = []
        self._since_growth = 0

    @property
    def is_stopped(self) -> bool:
        return self._finds.has_diverged and not self._settings.keeps_going

    def run(self, first: Trial, earlier: Sequence[Earlier], deadline: float) -> None:
        """`first` is the recording as it is. What was kept `earlier` is run again, whatever the time."""
        if not first.is_whole:
            raise BadInput(f"{self._base.folder}: it cannot be varied: {first.obstacle}")
        self._hints, self._watched = self._read_hints(first), first.lead.branches.keys()
        self._failure = first.lead.outcome.failure
        self._seen = features = self._features(first)
        self._finds.recorded |= features
        self._finds.reached |= features
        self._go_on_from(first, features, set())
        for old, trial in zip(earlier, self._trials.each(one.variation for one in earlier), strict=True):
            self._take(trial)
            if old.has_diverged and trial.is_whole and not trial.differences:
                self._finds.regressions.append(Kept(self._base, trial, self._features(trial), old.folder))
            if self.is_stopped:
                return
        while batch := self._next_batch():
            for trial in self._trials.each(batch):
                self._take(trial)
                if self.is_stopped or time.monotonic() > deadline:
                    return

    def _next_batch(self) -> list[Variation]:
        graphs = self._finds.coverage_of(self._base)
        edges = [edge.partition(" -> ")[::2] for one in graphs for edge in one.edges_not_taken]
        self._proposals.aim_at(edges + [(node, "") for one in graphs for node in one.open_routers])
        if self._since_growth < _WITHOUT_GROWTH or self._proposals.has_promising:
            return self._proposals.next_batch()
        is_full = not any(one.nodes_not_run or one.edges_not_taken for one in graphs)
        return [] if is_full else self._proposals.next_batch()

    def _read_hints(self, first: Trial) -> list[Hint]:
        secrets, runs = known_secrets(self._base), first.lead.outcome.trace.all_runs()
        nodes = [Hint(name) for _, run in runs for name in run.nodes if not name.startswith("__")]
        is_routed_by_name = any(
            one.schemas and (one.schemas.output or one.schemas.forced) for one in first.lead.choices
        )
        hints = hints_in(sorted(self._trials.app_files), self._base.folder) + nodes * is_routed_by_name
        return [hint for hint in hints if secrets.scrub(hint.value) == hint.value]

    def _take(self, trial: Trial) -> None:
        self._finds.variations += 1
        self._finds.unsteady += not trial.is_steady
        self._since_growth += 1
        self._remark_on(trial)
        differences = [one for one in trial.differences if self.is_stopped or self._confirm(trial, one)]
        if trial.is_whole and not self.is_stopped:
            features = self._features(trial)
            if new := features - self._seen:
                if len(trial.variation) > 2:
                    trial = self._halved(trial, lambda one: one.is_whole and new <= self._features(one))
                    features = self._features(trial)
                self._since_growth, self._seen = 0, self._seen | features
                self._go_on_from(trial, features, new)
            if not differences:
                self._note_coverage(trial, features)
        self._on_progress()

    def _note_coverage(self, trial: Trial, features: set[Feature]) -> None:
        if not features <= self._finds.reached:
            self._finds.reached |= features
            runs = coverage_of_runs(trial.lead.outcome.trace, self._base)
            self._finds.add_coverage(self._base, [dataclasses.replace(run, is_explored=True) for run in runs])
        self._finds.offer(Kept(self._base, trial, features))

    def _go_on_from(self, trial: Trial, features: set[Feature], new: set[Feature]) -> None:
        missing = re.match(r"KeyError: '(\w+)'", trial.lead.outcome.failure or "")
        lines = reach.lines_in(features), reach.lines_in(new)
        options = Options(self._hints, trial.lead.choices, self._watched, *lines, missing and missing[1])
        nodes = list(_nodes_in("", trial.lead.outcome.trace.runs))
        self._proposals.add(trial.variation, trial.lead.choices, options.of(trial.variation), nodes)

    def _features(self, trial: Trial) -> set[Feature]:
        seen = trial.lead.outcome.trace
        graphs = reach.of_graphs(coverage_of_runs(seen, self._base), seen)
        return graphs | reach.of_code(trial.lead.branches) | reach.of_calls(trial.lead.calls)

    def _halved(self, trial: Trial, holds: Callable[[Trial], bool]) -> Trial:
        return self._smallest(trial, holds, shrinking.halved)

    def _smallest(
        self,
        trial: Trial,
        holds: Callable[[Trial], bool],
        shrink: Callable[[Variation, shrinking.Holds], Variation],
    ) -> Trial:
        tried: dict[tuple[str, ...], Trial | None] = {_identity(trial.variation): trial}
        deadline = time.monotonic() + _SECONDS_TO_SHRINK

        def still_holds(variation: Variation) -> bool:
            if (key := _identity(variation)) not in tried:
                found = self._trials.one(variation) if time.monotonic() < deadline else None
                tried[key] = found if found and holds(found) else None
            return tried[key] is not None

        return tried[_identity(shrink(trial.variation, still_holds))] or trial

    def _confirm(self, trial: Trial, difference: Difference) -> bool:
        """Report it, unless it is known or is the original's own noise. Returns whether it is real."""
        key, finding = _key_of(difference), difference.verdict.finding
        noise = (*key, finding and finding.summary, finding and finding.path)
        if self._dismissed.count(noise) >= _MOST_DISMISSALS:
            return False
        if key in self._finds.differences:
            return True

        is_savable = trial.is_whole

        def differs(one: Trial) -> bool:
            return key in map(_key_of, one.differences) and (one.is_whole or not is_savable)

        if noise in self._dismissed and not differs(trial := self._trials.one(trial.variation)):
            return False
        small = trial
        try:
            small = self._smallest(
                trial, differs, lambda whole, holds: shrinking.shrunk(whole, trial.lead.choices, holds)
            )
        finally:  # Ctrl-C must not lose it
            is_real = self._report(small, next(one for one in small.differences if _key_of(one) == key))
        if not is_real:
            self._dismissed.append(noise)
            self._trials.load_again()
        return is_real

    def _report(self, trial: Trial, difference: Difference) -> bool:
        """It is saved and checked, since only a new process shows the noise that loading the app makes."""
        status = difference.verdict.status
        if not trial.is_whole:
            return self._report_unsaved(trial, difference)
        with self._output.draft(self._base, trial, has_diverged=status is not Status.STALE) as draft:
            result = draft and check_one(draft, self._settings.candidate, difference.checked.candidate_target)
            verdict = result and self._verdict(result, trial, difference)
            if not (draft and result and verdict):
                self._finds.unsteady += 1
                self._note(trial := dataclasses.replace(trial, is_steady=False))
                return self._report_unsaved(trial, difference)
            if verdict.status is Status.PARITY:
                return False
            confirmed = difference._replace(verdict=verdict)
            word = "unverified" if verdict.status is Status.STALE else "diverged"
            folder = self._output.folder_for(self._base, trial, f"{word} {_node_of(verdict) or ''}")
            self._output.keep(draft, folder)
        self._finds.differences.add(_key_of(confirmed))
        self._announce(dataclasses.replace(result, folder=folder, verdict=verdict), difference)
        return True

    def _report_unsaved(self, trial: Trial, difference: Difference) -> bool:
        if not self._trials.is_repeatable(trial, difference):
            return False
        changes = [f"with: {change}" for change in in_words(trial.variation, trial.lead.choices)]
        said = known_secrets(self._base).scrub([*changes, _NOT_SAVED.format(trial.obstacle)])
        verdict = dataclasses.replace(difference.verdict, remarks=said)
        self._announce(dataclasses.replace(difference.checked, verdict=verdict), difference)
        return True

    def _announce(self, result: CheckResult, difference: Difference) -> None:
        self._finds.differences.add(_key_of(difference))
        self._finds.statuses.append(result.verdict.status)
        self._show(result)

    def _verdict(self, checked: CheckResult, trial: Trial, difference: Difference) -> Verdict | None:
        """That of the check or, if that has passed, of the run that differed. None if the original varies."""
        verdict = checked.verdict
        if checked.original and checked.original.fault:
            return None
        if verdict.status is not Status.PARITY or verdict.reference is None:
            return verdict
        again = self._trials.judged_again(trial, difference, verdict.reference)
        return again and dataclasses.replace(again, remarks=[_NOW_AND_THEN])

    def _remark_on(self, trial: Trial) -> None:
        def topic_of(one: Trial) -> tuple[str, str] | None:
            found = remarks.about(one, self._base, self._failure)
            return found and found.topic

        if (topic := topic_of(trial)) is None:
            return
        if topic not in self._finds.remarks and not trial.lead.has_hung:
            trial = self._halved(trial, lambda one: topic_of(one) == topic)
        self._note(trial)

    def _note(self, trial: Trial) -> None:
        if remark := remarks.about(trial, self._base, self._failure):
            known = self._finds.remarks.setdefault(remark.topic, remark)
            self._finds.remarks[remark.topic] = min(known, remark, key=lambda one: len(one.changes))


def _identity(variation: Variation) -> tuple[str, ...]:
    return tuple(change.identity for change in variation)


def _key_of(difference: Difference) -> tuple[str | None, ...]:
    """What tells one difference from another. The same fault shows at many steps and with many values."""
    return difference.checked.candidate_target, difference.verdict.status, _node_of(difference.verdict)


def _node_of(verdict: Verdict) -> str | None:
    return verdict.finding.place.node if verdict.finding and verdict.finding.place else None


def _nodes_in(prefix: str, runs: list[Run]) -> Iterator[str]:
    """As coverage names them, in the order in which they ended."""
    for task in (task for run in runs for step in run.steps for task in step.tasks):
        yield from _nodes_in(nested_prefix(prefix + task.node), task.runs)
        yield prefix + task.node.replace(ENTRY, "START")
