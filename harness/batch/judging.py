"""The work on one scenario folder. Its traces stay in the process that does it; only an answer leaves."""

from __future__ import annotations

import dataclasses
import json
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.check import scenario
from harness.check.coverage import RunCoverage
from harness.check.scenario import CheckResult
from harness.check.verdict import Status
from harness.formats import storage
from harness.measure.budgets import held_to_budgets, least_coverage
from harness.measure.figures import Figures, Measurement
from harness.report import build, terminal
from harness.report.model import ScenarioResult


@dataclass(frozen=True)
class Options:
    candidate: str | None = None
    against_recorded: bool = False
    measures_all: bool = False


@dataclass
class Judged:
    """What is left of a verdict. Its coverage budgets are still open, since they depend on all the others."""

    result: ScenarioResult
    lines: list[terminal.Line]
    coverage: list[RunCoverage]
    least_coverage: dict[str, float]
    costs_missed: list[str]
    seconds: float = 0.0  # a folder's first verdict has the baseline's replay in it, and all measuring


class Measurer:
    """Measures one scenario after another, and keeps what they can share."""

    def __init__(self) -> None:
        self._import_sizes: dict[str, Figures] = {}

    def measure(self, results: list[CheckResult], *, in_depth: bool = False) -> list[Measurement | None]:
        """`results` are those of one scenario."""
        from harness.measure.measure import measure_all  # a plain check does not pay for its imports

        return measure_all(results, self._import_sizes, in_depth=in_depth)


def judge(folder: str, options: Options, measurer: Measurer | None = None) -> str:
    """The answer, as one line of JSON. Only a caller that has the machine to itself gives a `measurer`."""
    try:
        started = time.perf_counter()
        judged: list[Judged] = []
        results = scenario.check_all(
            Path(folder), options.candidate, against_recorded=options.against_recorded
        )
        for result, measurement in _with_measurements(results, options, measurer):
            latest = _judged(result, measurement, options)
            latest.seconds = time.perf_counter() - started - sum(one.seconds for one in judged)
            judged.append(latest)
        return _dumps(judged)
    except Exception:  # a fault of ours in one scenario must not cost the verdicts on the others
        return without_verdict(folder, f"agno-port itself failed\n{traceback.format_exc().rstrip()}")


def without_verdict(folder: str, cause: str) -> str:
    result = CheckResult(Path(folder), scenario.unreadable(f"no verdict: {cause}"))
    return _dumps([_judged(result, None, Options())])


def read(answer: str) -> list[Judged]:
    return [storage.adapter(Judged).validate_python(one) for one in json.loads(answer)]


def _dumps(judged: list[Judged]) -> str:
    return json.dumps(list(map(dataclasses.asdict, judged)))


def _with_measurements(
    results: Iterator[CheckResult], options: Options, measurer: Measurer | None
) -> Iterator[tuple[CheckResult, Measurement | None]]:
    for result in results:
        is_wanted = (options.measures_all and not result.explored) or result.budgets.needs_measuring
        if result.verdict.status is not Status.PARITY or not is_wanted:
            yield result, None
        elif measurer:
            rest = [result, *results]  # all at once, so that they share a baseline
            yield from zip(rest, measurer.measure(rest, in_depth=options.measures_all), strict=True)
        else:
            too_late = Figures(failure="the budget was added after the check began")
            yield result, Measurement(too_late, too_late)


def _judged(checked: CheckResult, measurement: Measurement | None, options: Options) -> Judged:
    with terminal.collected() as lines:
        terminal.show_result(checked)
        for side in ("baseline", "candidate") if measurement and options.measures_all else ():
            if failure := getattr(measurement, side).failure:
                terminal.say(f"  the {side} was not measured: {failure}")
    budgeted = held_to_budgets(checked, [], measurement)
    result = build.scenario_result(budgeted, measurement, with_timeline=options.measures_all)
    return Judged(result, lines, checked.coverage, least_coverage(checked), list(budgeted.budgets_missed))
