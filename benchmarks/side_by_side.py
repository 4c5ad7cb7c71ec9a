"""The trading desk and its variant with concurrent analysts, replayed at the recorded latencies.

python -m benchmarks.side_by_side [SCENARIO]
"""

import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from harness.analysis.schedule import analyse
from harness.capture.player import Player
from harness.check.scenario import check
from harness.formats.recording import Call
from harness.formats.trace import Place
from harness.isolation.cleanup import scratch_folder
from harness.measure.measure import profile_side
from harness.runner.job import Job
from harness.runner.setup import RunSetup

SCENARIO = "fixtures/trading_desk/scenarios/local_model"
VARIANT = "fixtures.trading_desk.side_by_side:build_graph"


class PacedPlayer(Player):
    """Each answer takes as long as it did. It blocks, so it is for sync apps."""

    def end(self, call: Call) -> None:
        time.sleep(call.seconds)
        super().end(call)


def paced_run(scratch: Path, job: Job) -> tuple[float, dict[str, Any]]:
    """Its seconds, and its result without the analysts' scratch messages. It needs a process of its own."""
    stage = RunSetup(job.model_copy(update={"is_timed": True}), lambda: Place([0]), scratch, PacedPlayer)
    run = stage.load().prepare(stage.config())(stage.input())
    started = time.perf_counter()
    result = run()
    seconds = time.perf_counter() - started
    if problems := stage.tape.ledger():
        raise RuntimeError(problems[0].summary)
    del result["messages"]
    return seconds, result


def compare(folder: Path) -> None:
    checked = check(folder)
    if not (checked.original and checked.original.baseline and checked.candidate):
        raise SystemExit(f"{folder}: {checked.verdict.status}")
    baseline_job, baseline = checked.original.baseline
    task_accesses = profile_side(baseline_job, baseline.trace, 0, watches_reads=True).task_accesses
    schedule = analyse(baseline.trace, task_accesses, checked.original.recording.calls).schedule
    assert schedule is not None
    projected = min(blocker.seconds for blocker in schedule.blockers if blocker.seconds is not None)

    variant = {"target": VARIANT, "target_root": str(Path.cwd())}
    engines = {"LangGraph": baseline_job, "agno_port": checked.candidate.job}
    jobs = [one for job in engines.values() for one in (job, job.model_copy(update=variant))]
    # They sleep nearly all the time.
    with scratch_folder() as scratch, ProcessPoolExecutor(len(jobs), max_tasks_per_child=1) as pool:
        runs = list(pool.map(paced_run, [scratch] * len(jobs), jobs))
    if any(result != runs[0][1] for _, result in runs):
        raise SystemExit("the variant gives another result")

    saving = schedule.seconds - projected
    print("| | Original | Side by side | Saving | Against the projection |\n|---|---|---|---|---|")
    print(f"| Projected | {schedule.seconds:.2f} s | {projected:.2f} s | {saving:.2f} s | |")
    for engine, (before, _), (after, _) in zip(engines, runs[::2], runs[1::2], strict=True):
        saved = before - after
        figures = f"{before:.2f} s | {after:.2f} s | {saved:.2f} s | {saved - saving:+.2f} s"
        print(f"| Measured on {engine} | {figures} |")


if __name__ == "__main__":
    compare(Path(sys.argv[1] if len(sys.argv) > 1 else SCENARIO))
