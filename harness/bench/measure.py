"""Measuring both sides of a scenario that is at parity."""

from __future__ import annotations

import tempfile
from pathlib import Path

from pydantic import BaseModel

from harness import scenario as scenarios
from harness import storage, trace
from harness.bench.figures import Figures, Measurement
from harness.engines.job import Job
from harness.engines.process import ChildFailed, run_child
from harness.errors import BadInput
from harness.trace import Trace
from harness.verdict import Status, Verdict

SECONDS_PER_SIDE = 2.0


class Order(BaseModel):
    """What the measuring child is asked to do."""

    job: Job
    checked_trace: Path  # what this side did when it was checked, and must do again
    seconds: float  # for the timed rounds, with their preparation and verification


def measure(verdict: Verdict, seconds: float = SECONDS_PER_SIDE) -> Measurement | None:
    """None without parity: the speed of other work says nothing."""
    if verdict.status is not Status.PARITY:
        return None
    assert verdict.baseline_job and verdict.baseline and verdict.candidate_job and verdict.candidate
    return Measurement(
        measure_side(verdict.baseline_job, verdict.baseline, seconds),
        measure_side(verdict.candidate_job, verdict.candidate, seconds),
    )


def measure_side(job: Job, checked: Trace, seconds: float) -> Figures:
    with tempfile.TemporaryDirectory(prefix="agno-port-") as folder:
        order = Order(job=job, checked_trace=Path(folder, scenarios.TRACE_FILE), seconds=seconds)
        try:
            storage.write_files({order.checked_trace: trace.dumps(checked)})
            timeout = scenarios.parse(Path(job.folder), job.settings).settings.timeout
            return run_child("harness.bench.child", order, _read_figures, timeout)
        except (ChildFailed, BadInput) as error:
            return Figures(failure=str(error))


def _read_figures(path: Path) -> Figures:
    return storage.load(path, "figures", 1, Figures)
