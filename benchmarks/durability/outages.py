"""A database that fails under a running job. The same saver object then continues the thread."""

import errno
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from agno_port.checkpoint.log.saver import LogSaver
from agno_port.errors import StorageError
from benchmarks.durability.places import Place, new_place, small_disk
from benchmarks.durability.witness import TASKS_IN_ROUND, Job, Verdict
from benchmarks.durability.workers import PATIENCE, wait_until


@dataclass(frozen=True)
class Outage:
    error: StorageError
    verdict: Verdict
    seconds: float  # from the start of the repair until the thread has finished its round


def outage(
    saver: LogSaver, job: Job, fail: Callable[[], object], repair: Callable[[], object], chance: random.Random
) -> Outage:
    deadline, goal = time.monotonic() + PATIENCE, chance.randint(TASKS_IN_ROUND + 1, 2 * TASKS_IN_ROUND)
    with ThreadPoolExecutor() as threads:
        run = threads.submit(job.run, saver, is_over=lambda: time.monotonic() > deadline)
        try:
            wait_until(lambda: run.done() or job.progress() >= goal)
            if run.done():
                raise RuntimeError("The run ended before the outage") from run.exception()
            time.sleep(chance.uniform(0, 0.005))
            fail()
            error = run.exception()
        finally:
            deadline, started = 0, time.perf_counter()
            repair()
    if not isinstance(error, StorageError):
        raise RuntimeError("The run did not end in a StorageError") from error
    job.mark_break()
    job.run(saver, is_over=lambda: True)
    seconds = time.perf_counter() - started
    return Outage(error, job.judge(saver), seconds)


def server_crash(place: Place, side_log: Path, chance: random.Random) -> Outage:
    assert place.server is not None
    with place.open() as saver:
        return outage(saver, Job(side_log), place.server.crash, place.server.start, chance)


def full_disk(kind: str, side_log: Path, chance: random.Random) -> Outage:
    with small_disk() as disk, new_place(kind, disk) as place, place.open() as saver:
        ballast = disk / "ballast"

        def fill() -> None:
            with ballast.open("wb", buffering=0) as file:
                try:
                    while True:
                        file.write(bytes(1 << 20))
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise

        def make_room() -> None:
            ballast.unlink(missing_ok=True)
            if place.server is not None:
                place.server.start()  # a server that cannot write its journal stops itself

        return outage(saver, Job(side_log, padding=20_000), fill, make_room, chance)
