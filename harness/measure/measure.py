"""Measuring a scenario: its baseline, and each candidate that is at parity."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import BaseModel

from harness.analysis.accesses import TaskAccess
from harness.analysis.results import Analysis
from harness.analysis.schedule import analyse
from harness.check.scenario import CheckResult, Original
from harness.check.verdict import Status
from harness.errors import BadInput
from harness.formats import scenario as scenarios
from harness.formats import storage, trace
from harness.formats.trace import Trace
from harness.isolation import cleanup, supervisor
from harness.measure.figures import Figures, Measurement
from harness.measure.sides import ENDING_FILE, Sides
from harness.runner.forking import MEASURING, TemplateDied
from harness.runner.job import Job
from harness.runner.process import CAN_FORK, ChildFailed, run_preloaded

SECONDS_PER_SIDE = 1.5  # at most
_NO_BASELINE = "LangGraph does not run in a check against the recorded trace"


class MeasureJob(BaseModel):
    """What a measuring child is asked to do."""

    job: Job
    seconds: float  # for the timed rounds, with their preparation and verification
    in_depth: bool = False
    watches_reads: bool = False  # only in depth
    most_retained: float | None = None  # the budget, in bytes
    only_imports: bool = False
    only_reads: bool = False


@dataclass
class Measured:
    """What it brings back."""

    figures: Figures
    task_accesses: list[TaskAccess] = field(default_factory=list)
    accesses_failure: str | None = None


Side = tuple[MeasureJob, Trace]  # the trace is what it did when it was checked, and must do again
ImportSizes = dict[str, Figures]  # by `_import_of`


def measure(
    result: CheckResult, seconds: float = SECONDS_PER_SIDE, *, in_depth: bool = True
) -> Measurement | None:
    return measure_all([result], {}, seconds, in_depth=in_depth)[0]


def measure_all(
    results: Sequence[CheckResult],
    import_sizes: ImportSizes,
    seconds: float = SECONDS_PER_SIDE,
    *,
    in_depth: bool = True,
) -> list[Measurement | None]:
    """For the candidates of one scenario, which take turns with a single baseline. Budgets need no depth.

    None without parity: the speed of other work says nothing. `import_sizes` keeps what the scenarios of one
    app can share.
    """
    alike = [result for result in results if result.verdict.status is Status.PARITY]
    found = iter(_measure(alike, import_sizes, seconds, in_depth) if alike else ())
    return [next(found) if result.verdict.status is Status.PARITY else None for result in results]


def _measure(
    results: list[CheckResult], import_sizes: ImportSizes, seconds: float, in_depth: bool
) -> list[Measurement]:
    original, budgets = results[0].original, results[0].budgets
    assert original is not None
    reference = original.reference
    if race := next(_races(reference.trace), None):
        return [Measurement(Figures(failure=race), Figures(failure=race)) for _ in results]

    most = budgets.retained_kib and budgets.retained_kib * 1024
    is_timed = in_depth or budgets.needs_timing or most is None
    sides: list[Side] = []
    for job, outcome in filter(None, (result.candidate for result in results)):
        is_deep = in_depth and has_node_hooks(outcome.trace)
        order = MeasureJob(job=job, seconds=seconds * is_timed, in_depth=is_deep, most_retained=most)
        sides.append((order, outcome.trace))
    if original.baseline and is_timed:
        order = MeasureJob(job=original.baseline.job, seconds=seconds, in_depth=sides[0][0].in_depth)
        sides.insert(0, (order, reference.trace))
    if any(order.job.reads_natively for order, _ in sides):  # all sides pay for the same isolation
        for order, _ in sides:
            order.job = order.job.model_copy(update={"reads_natively": True})
    first = sides[0][0]
    # The recording's places are those of the scenario's own target.
    first.watches_reads = first.in_depth and first.job.target is None

    found = measure_sides(*sides)
    if in_depth:  # no budget needs them, and each takes a new process
        _add_import_sizes(original, sides, found, import_sizes)
    absent = Figures(failure=_NO_BASELINE if is_timed else "no budget needs the baseline")
    baseline = found[0].figures if len(found) > len(results) else absent
    measurements = [
        # The baseline's profile is shown once, with the first candidate.
        Measurement(replace(baseline, profile=None if position else baseline.profile), side.figures)
        for position, side in enumerate(found[-len(results) :])
    ]
    if first.watches_reads and found[0].figures.failure is None:
        failure, recorded = found[0].accesses_failure, (reference.calls, original.recording.databases)
        measurements[0].analysis = (
            Analysis(failure) if failure else analyse(reference.trace, found[0].task_accesses, *recorded)
        )
    return measurements


def _add_import_sizes(
    original: Original, sides: list[Side], found: list[Measured], known: ImportSizes
) -> None:
    measured = [
        (_import_of(original, order.job), order, checked, one.figures)
        for (order, checked), one in zip(sides, found, strict=True)
        if one.figures.failure is None
    ]
    new = {
        key: (MeasureJob(job=order.job, seconds=0, only_imports=True), checked)
        for key, order, checked, _ in measured
        if key not in known
    }
    if new:
        known.update(zip(new, (one.figures for one in measure_sides(*new.values())), strict=True))
    for key, _, _, figures in measured:
        size = known[key]
        figures.imported_bytes, figures.imported_failure = size.imported_bytes, size.imported_failure
        figures.imported_failure = figures.imported_failure or size.failure
        if figures.profile and figures.profile.failure is None and size.profile:
            figures.profile.import_bytes = size.profile.import_bytes


def _import_of(original: Original, job: Job) -> str:
    """All that decides what is imported as this side loads its app."""
    settings, stored = original.scenario.settings, original.recording.environment.values
    # An address's scheme may choose a driver, but its host or port does not.
    variables = {name: value.partition("://")[0] for name, value in stored.items()}
    app = (original.scenario.root.resolve(), settings.target, settings.captures, settings.env, variables)
    port = job.target and (job.target, Path(job.target_root or "").resolve())
    return repr((app, port, job.takeover, job.is_baseline, job.has_workflow))


def has_node_hooks(checked: Trace) -> bool:
    return checked.engines() <= {trace.LANGGRAPH, trace.AGNO_PORT}


def profile_side(job: Job, checked: Trace, seconds: float, *, watches_reads: bool) -> Measured:
    """One side in depth, by itself."""
    return measure_sides(
        (MeasureJob(job=job, seconds=seconds, in_depth=True, watches_reads=watches_reads), checked)
    )[0]


def task_accesses_of(job: Job, checked: Trace) -> list[TaskAccess]:
    """How each task uses its input, with nothing measured."""
    if not has_node_hooks(checked):
        raise BadInput("it does not run on LangGraph or agno_port")
    [found] = measure_sides((MeasureJob(job=job, seconds=0, only_reads=True), checked))
    if found.figures.failure:
        raise BadInput(found.figures.failure)
    return found.task_accesses


def measure_sides(*sides: Side) -> list[Measured]:
    """The sides take turns at whatever another's work could disturb."""
    job, are_forks = sides[0][0].job, CAN_FORK and not sides[0][0].only_imports
    timeout = scenarios.parse(Path(job.folder), job.settings).settings.timeout
    timeout *= 1 + any(order.in_depth for order, _ in sides)
    with cleanup.scratch_folder() as scratch, supervisor.supervising(scratch):
        folders = [Path(scratch, str(position)) for position in range(len(sides))]
        cause = "its process gave no answer"
        try:
            for folder, (order, checked) in zip(folders, sides, strict=True):
                files = {"job": storage.model_as_json(order), scenarios.TRACE_FILE: trace.dumps(checked)}
                storage.write_files({folder / name: text for name, text in files.items()})
            request = Sides(
                module="harness.measure.child",
                folders=list(map(str, folders)),
                are_forks=are_forks,
                timeout=timeout * min(len(sides), 2),  # they may have to share a core
            )
            in_all = request.timeout * (len(sides) + 1)
            run_preloaded(Sides.__module__, request, lambda _: None, in_all, (*job.libraries, MEASURING))
        except (ChildFailed, BadInput, TemplateDied) as error:
            cause = str(error)
        return [_answer(folder, cause) for folder in folders]


def _answer(folder: Path, cause: str) -> Measured:
    """`cause` is how the process that started the sides ended, and then the last lines of their output."""
    path, ending = folder / "answer", folder / ENDING_FILE
    if ending.exists():
        cause = "\n".join([ending.read_text(encoding="utf-8"), *cause.splitlines()[1:]])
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
