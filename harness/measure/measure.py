"""Measuring both sides of a scenario that is at parity."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

from harness.analysis.accesses import TaskAccess
from harness.analysis.results import Analysis
from harness.analysis.schedule import analyse
from harness.check.scenario import CheckResult
from harness.check.verdict import Status
from harness.errors import BadInput
from harness.formats import scenario as scenarios
from harness.formats import storage, trace
from harness.formats.trace import Trace
from harness.isolation import cleanup, supervisor
from harness.measure.figures import Figures, Measurement
from harness.runner.job import Job
from harness.runner.process import PYTHON, ChildFailed, run_child

SECONDS_PER_SIDE = 1.5
_NO_BASELINE = "no baseline runs in a check against the recorded trace"


class MeasureJob(BaseModel):
    """What a measuring child is asked to do."""

    job: Job
    seconds: float  # for the timed rounds, with their preparation and verification
    in_depth: bool = False
    watches_reads: bool = False  # only in depth
    most_retained: float | None = None  # the budget, in bytes


@dataclass
class Measured:
    """What it brings back."""

    figures: Figures
    task_accesses: list[TaskAccess] = field(default_factory=list)
    accesses_failure: str | None = None


class _Sides(BaseModel):
    commands: list[list[str]]


def measure(
    result: CheckResult,
    seconds: float = SECONDS_PER_SIDE,
    *,
    in_depth: bool = True,
    earlier: Measurement | None = None,
) -> Measurement | None:
    """None without parity: the speed of other work says nothing. Budgets need no depth.

    `earlier` is of another candidate in the same scenario. It has the baseline in depth already, but its
    times are those of another moment, so the baseline is timed again.
    """
    if result.verdict.status is not Status.PARITY:
        return None
    assert result.original and result.candidate
    reference, (job, outcome) = result.original.reference, result.candidate
    if race := next(_races(reference.trace), None):
        return Measurement(Figures(failure=race), Figures(failure=race))

    is_deep = in_depth and has_node_hooks(outcome.trace)
    budgets = result.budgets
    most = budgets.retained_kib and budgets.retained_kib * 1024
    is_timed = in_depth or budgets.needs_timing or most is None
    sides = [
        (MeasureJob(job=job, seconds=seconds * is_timed, in_depth=is_deep, most_retained=most), outcome.trace)
    ]
    if result.original.baseline and is_timed:
        order = MeasureJob(
            job=result.original.baseline.job, seconds=seconds, in_depth=is_deep and earlier is None
        )
        sides.insert(0, (order, reference.trace))
    if any(order.job.reads_natively for order, _ in sides):  # both sides pay for the same isolation
        for order, _ in sides:
            order.job = order.job.model_copy(update={"reads_natively": True})
    first = sides[0][0]
    # The recording's places are those of the scenario's own target.
    first.watches_reads = first.in_depth and first.job.target is None

    found = measure_sides(*sides)
    absent = _NO_BASELINE if is_timed else "no budget needs the baseline"
    *_, baseline, candidate = Figures(failure=absent), *(side.figures for side in found)
    measurement = Measurement(baseline, candidate)
    if first.watches_reads and found[0].figures.failure is None:
        failure, calls = found[0].accesses_failure, reference.calls
        measurement.analysis = (
            Analysis(failure) if failure else analyse(reference.trace, found[0].task_accesses, calls)
        )
    return measurement


def has_node_hooks(checked: Trace) -> bool:
    return checked.engines() <= {trace.LANGGRAPH, trace.AGNO_PORT}


def profile_side(job: Job, checked: Trace, seconds: float, *, watches_reads: bool) -> Measured:
    """One side in depth, by itself."""
    return measure_sides(
        (MeasureJob(job=job, seconds=seconds, in_depth=True, watches_reads=watches_reads), checked)
    )[0]


def measure_sides(*sides: tuple[MeasureJob, Trace]) -> list[Measured]:
    """One side, or two in turns. Each trace is what that side did when it was checked, and must do again."""
    job = sides[0][0].job
    timeout = scenarios.parse(Path(job.folder), job.settings).settings.timeout
    timeout *= sum(1 + order.in_depth for order, _ in sides)
    with cleanup.scratch_folder() as scratch, supervisor.supervising(scratch):
        folders = [Path(scratch, str(position)) for position in range(len(sides))]
        cause = "its process gave no answer"
        try:
            for folder, (order, checked) in zip(folders, sides, strict=True):
                files = {"job": storage.model_as_json(order), scenarios.TRACE_FILE: trace.dumps(checked)}
                storage.write_files({folder / name: text for name, text in files.items()})
            commands = [[*PYTHON, "harness.measure.child", str(folder)] for folder in folders]
            run_child("harness.measure.interleaver", _Sides(commands=commands), lambda _: None, timeout)
        except (ChildFailed, BadInput) as error:
            cause = str(error)
        return [_answer(folder / "answer", cause) for folder in folders]


def _answer(path: Path, cause: str) -> Measured:
    try:
        return storage.load(path, "figures", 1, Measured) if path.exists() else Measured(Figures(cause))
    except BadInput as error:
        return Measured(Figures(str(error)))


def _races(reference: Trace) -> Iterator[str]:
    """The engine that gives up sooner would look faster, by doing less."""
    for prefix, run in reference.all_runs():
        for step in run.steps:
            for task in filter(step.is_cut_short, step.tasks):
                failed = next(other.node for other in step.tasks if other.error)
                yield (
                    f"{prefix}{failed} fails while {prefix}{task.node} runs beside it, "
                    "so how much work a run does is down to timing"
                )
