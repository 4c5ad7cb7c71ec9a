"""Measuring both sides of a scenario that is at parity."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from harness import scenario as scenarios
from harness import storage, trace
from harness.analysis.analyse import analyse
from harness.analysis.results import Analysis
from harness.analysis.touches import Touch
from harness.bench.figures import Figures, Measurement, Profile
from harness.engines.job import Job
from harness.engines.process import Answer, ChildFailed, run_child
from harness.errors import BadInput
from harness.trace import Trace
from harness.verdict import Status, Verdict

SECONDS_PER_SIDE = 2.0
_NO_BASELINE = "no baseline runs in a check against the recorded trace"


class Order(BaseModel):
    """What the measuring child is asked to do."""

    job: Job
    checked_trace: Path  # what this side did when it was checked, and must do again
    seconds: float  # for the timed rounds, with their preparation and verification
    watches_reads: bool = False


@dataclass
class Profiled:
    """What the profiling child brings back."""

    profile: Profile
    touches: list[Touch] = field(default_factory=list)
    failure: str | None = None  # why there are no touches


def measure(
    verdict: Verdict,
    seconds: float = SECONDS_PER_SIDE,
    *,
    in_depth: bool = True,
    earlier: Measurement | None = None,
) -> Measurement | None:
    """None without parity: the speed of other work says nothing. Budgets need no depth.

    `earlier` is of another candidate in the same scenario, whose baseline need not be measured again.
    """
    if verdict.status is not Status.PARITY:
        return None
    assert verdict.candidate_job and verdict.candidate and verdict.recording and verdict.reference
    sides = [(verdict.candidate_job, verdict.candidate)]
    if not verdict.is_against_recorded and earlier is None:
        assert verdict.baseline_job and verdict.baseline
        sides.insert(0, (verdict.baseline_job, verdict.baseline))
    figures = [measure_side(job, checked, seconds) for job, checked in sides]
    *_, baseline, candidate = earlier.baseline if earlier else Figures(failure=_NO_BASELINE), *figures
    measurement = Measurement(baseline, candidate)
    if not in_depth or not verdict.candidate.engines() <= {trace.LANGGRAPH, trace.AGNO_PORT}:
        return measurement

    for (job, checked), side in zip(sides, figures, strict=True):
        # The recording's places are those of the scenario's own target.
        watches_reads = side is figures[0] and job.target is None
        if side.failure is not None:
            continue
        found = profile_side(job, checked, seconds / 2, watches_reads=watches_reads)
        side.profile = found.profile
        if watches_reads and found.failure is not None:
            measurement.analysis = Analysis(found.failure)
        elif watches_reads:
            measurement.analysis = analyse(verdict.reference, found.touches, verdict.recording.calls)
    return measurement


def measure_side(job: Job, checked: Trace, seconds: float) -> Figures:
    try:
        return _ask("harness.bench.child", "figures", Figures, job, checked, seconds=seconds)
    except (ChildFailed, BadInput) as error:
        return Figures(failure=str(error))


def profile_side(job: Job, checked: Trace, seconds: float, *, watches_reads: bool) -> Profiled:
    module = "harness.bench.profile_child"
    try:
        return _ask(module, "profile", Profiled, job, checked, seconds=seconds, watches_reads=watches_reads)
    except (ChildFailed, BadInput) as error:
        return Profiled(Profile(failure=str(error)), failure=str(error))


def _ask(module: str, kind: str, shape: type[Answer], job: Job, checked: Trace, **terms: Any) -> Answer:
    with tempfile.TemporaryDirectory(prefix="agno-port-") as folder:
        order = Order(job=job, checked_trace=Path(folder, scenarios.TRACE_FILE), **terms)
        storage.write_files({order.checked_trace: trace.dumps(checked)})
        timeout = scenarios.parse(Path(job.folder), job.settings).settings.timeout
        return run_child(module, order, lambda path: storage.load(path, kind, 1, shape), timeout)
