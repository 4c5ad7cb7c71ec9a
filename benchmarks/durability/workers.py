"""Workers are forked, so that one costs milliseconds and not an interpreter's start."""

import multiprocessing
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess

FORK = multiprocessing.get_context("fork")
PATIENCE = 120  # seconds, after which an experiment is stuck


@contextmanager
def forked(*works: Callable[[], object]) -> Iterator[list[BaseProcess]]:
    """Those that still run at the end get SIGKILL."""
    workers: list[BaseProcess] = []
    try:
        for work in works:
            worker = FORK.Process(target=work)
            worker.start()
            workers.append(worker)
        yield workers
    finally:
        for process in workers:
            process.kill()
            process.join()


def run_together(*works: Callable[[], object]) -> None:
    with forked(*works) as workers:
        wait_until(lambda: all(worker.exitcode == 0 for worker in workers), *workers, pause=0.02)


def wait_until(condition: Callable[[], object], *workers: BaseProcess, pause: float = 0.002) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if any(worker.exitcode for worker in workers) or time.monotonic() > deadline:
            raise RuntimeError("A worker failed or is stuck")
        time.sleep(pause)
