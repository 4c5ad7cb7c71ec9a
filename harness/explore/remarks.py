"""What a variation shows about the app itself, on any engine."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.explore.trials import Trial
from harness.explore.variations import ERROR, TEXT, TOOL_CALLS, VALUE, Change, Choice, in_words, value_at
from harness.formats.scenario import Scenario
from harness.formats.trace import Run, Task, Trace
from harness.values.frozen import Frozen


class Remark(NamedTuple):
    topic: tuple[str, str]  # its kind, and what tells it from others of that kind
    text: str
    changes: list[str]
    start: str  # the recorded scenario


def about(trial: Trial, base: Scenario, recorded_failure: str | None) -> Remark | None:
    for kind, key, text in _found_in(trial, recorded_failure):
        changes = in_words(trial.variation, trial.lead.choices) + _stand_ins(trial) * (kind == "crashes")
        return Remark((kind, key), text, changes, str(base.folder))
    return None


def _stand_ins(trial: Trial) -> list[str]:
    """A crash may be theirs, since the real result may have another shape."""
    results = (one for one in trial.lead.choices if not (one.schemas or VALUE in one.answer))
    subjects = (one.subject for one in results if not (one.is_recorded or one.would_run))
    return [f"{subject} is a stand-in" for subject in dict.fromkeys(subjects)]


def _found_in(trial: Trial, recorded_failure: str | None) -> Iterator[tuple[str, str, str]]:
    outcome = trial.lead.outcome
    for problem in (one for one in outcome.problems if one.kind == "blocked"):
        where = f"{problem.place.node}: " * bool(problem.place.node)
        yield "blocked", where + (problem.capture or ""), where + problem.summary
    if not trial.is_steady:
        ran = {prefix + task.node for prefix, run in outcome.trace.all_runs() for task in _last_tasks(run)}
        nodes = ", ".join(sorted(ran))
        yield (
            "varies",
            nodes,
            f"a run that ends in {nodes} is not the same twice, so only its steady start is compared",
        )
    if trial.lead.has_hung:
        yield "hangs", str(outcome.no_result).partition("it did")[0], str(outcome.no_result)
    failure = outcome.failure if outcome.failure != recorded_failure else None
    kind = (failure or "").partition(":")[0]
    if trial.lead.loop or kind == "GraphRecursionError":
        nodes = ", ".join(trial.lead.loop or _repeated_nodes(outcome.trace))
        yield "loops", nodes, f"{nodes}: nothing but the recursion limit ends this"
    if failure and trial.is_whole and all(_is_usual(one, trial.lead.choices) for one in trial.variation):
        for node in _failed_nodes(outcome.trace)[-1:]:  # otherwise it is the input that was refused
            yield "crashes", f"{node} {kind}", f"{node}: {failure.splitlines()[0]}"


def _is_usual(change: Change, choices: Sequence[Choice]) -> bool:
    """Any app may crash when a call fails, or when a value that has no schema changes its shape."""
    if change.path[0] in (TEXT, TOOL_CALLS):
        return True
    if change.path in ((ERROR,), ("status",)) or not isinstance(change.value, str | int | float):
        return False
    at_site = [one for one in choices if one.site == change.site]
    if any(one.would_run for one in at_site):  # the app may miss what the body does besides
        return False
    before = (value_at(one.answer, change.path) for one in at_site)
    return _is_json(change.value) or not any(map(_is_json, before))


def _is_json(text: Frozen) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (TypeError, ValueError):
        return False


def _last_tasks(run: Run) -> list[Task]:
    return run.steps[-1].tasks if run.steps else []


def _failed_nodes(trace: Trace) -> list[str]:
    return [prefix + task.node for prefix, run in trace.all_runs() for task in _last_tasks(run) if task.error]


def _repeated_nodes(trace: Trace) -> list[str]:
    prefix, run = max(trace.all_runs(), key=lambda one: len(one[1].steps))
    return sorted({prefix + task.node for step in run.steps[len(run.steps) // 2 :] for task in step.tasks})
