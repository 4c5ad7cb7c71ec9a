"""Workers that get SIGKILL at random moments, each continuing the thread of the one before."""

import random
import signal
import time
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.durability.places import Place
from benchmarks.durability.witness import TASKS_IN_ROUND, Job, Verdict
from benchmarks.durability.workers import forked, wait_until


def kill_repeatedly(
    place: Place, side_log: Path, kills: int, chance: random.Random, **options: Any
) -> Verdict:
    """`options` are the run's. Sync and async workers take turns."""
    job = Job(side_log)

    def work(is_async: bool) -> None:
        job.run(place.open(), is_over=lambda: False, is_async=is_async, **options)

    def kill_one(is_async: bool) -> None:
        # With no task to wait for, the kill hits a worker that is opening the database or the thread.
        goal = job.progress() + chance.randint(0, 2 * TASKS_IN_ROUND)
        with forked(partial(work, is_async)) as [worker]:
            wait_until(lambda: job.progress() >= goal, worker)
            time.sleep(chance.uniform(0, 0.02))
        if worker.exitcode != -signal.SIGKILL:
            raise RuntimeError(f"A worker ended by itself, with {worker.exitcode}")
        job.mark_break()

    for kill in range(kills):
        kill_one(is_async=kill % 2 == 1)
    with place.open() as saver:
        job.run(saver, is_over=lambda: True)
        return job.judge(saver)
