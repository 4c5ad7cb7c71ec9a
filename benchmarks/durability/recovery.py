"""How long a thread stands still after its worker has died."""

import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.durability import long_thread
from benchmarks.durability.places import SAVERS, Place
from benchmarks.durability.witness import TASKS_IN_ROUND, Job, Verdict
from benchmarks.durability.workers import PATIENCE, forked, wait_until


def takeover(place: Place, side_log: Path, **options: Any) -> tuple[float, Verdict]:
    """Seconds from the kill until a second worker has finished the round. `options` are the savers'."""
    job = Job(side_log)
    with forked(lambda: job.run(place.open(**options), is_over=lambda: False)) as [worker]:
        wait_until(lambda: job.progress() > TASKS_IN_ROUND, worker)
        killed = time.perf_counter()
    job.mark_break()
    with place.open(**options) as saver:
        job.run(saver, is_over=lambda: True)
        return time.perf_counter() - killed, job.judge(saver)


@dataclass(frozen=True)
class Restart:
    """Seconds."""

    per_step: float  # while the thread was written
    server: float  # to come back from its crash
    process: float  # a new interpreter, from its start to its exit
    resuming: float  # of that: to load the thread, and run and save one step


def restart(place: Place, steps: int) -> Restart:
    """The worker dies after `steps` steps, and its server crashes too."""

    def write() -> None:
        long_thread.graph(place.open(), steps, dies=True).invoke({"lines": []}, long_thread.CONFIG)

    started = time.perf_counter()
    with forked(write) as [worker]:
        worker.join()
    written = time.perf_counter()
    if worker.exitcode != -signal.SIGKILL:
        raise RuntimeError(f"The worker ended with {worker.exitcode}")
    if place.server is not None:
        place.server.crash()
        place.server.start()
    served = time.perf_counter()
    resuming = subprocess.run(
        [sys.executable, "-m", long_thread.__name__],
        input=f"{SAVERS[place.kind].__name__}\n{place.address}\n{steps}",
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        timeout=PATIENCE,
    ).stdout
    return Restart(
        (written - started) / steps, served - written, time.perf_counter() - served, float(resuming)
    )
