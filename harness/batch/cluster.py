"""Sending scenarios to an existing Dask cluster."""

from __future__ import annotations

import contextlib
import functools
import itertools
import logging
import os
import queue
import time
import uuid
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any

from harness import signals
from harness.batch import cluster_worker
from harness.batch.judging import Options, without_verdict
from harness.batch.pool import Answers
from harness.errors import BadInput
from harness.report import terminal

try:
    import distributed
    from distributed.comm.addressing import get_address_host_port
except ModuleNotFoundError as error:
    raise BadInput("--dask needs Dask: pip install 'agno-port[dask]'") from error

_SECONDS_TO_CONNECT = 5
_SECONDS_FOR_THE_FIRST_WORKER = 10
_SECONDS_FOR_A_WORKER = 30  # long enough for a nanny to start another
_SECONDS_TO_END = 15
_TASKS_A_THREAD = 2  # so that none waits for us
_NEEDS = "Each worker needs the same versions as this machine, and the same files at the same paths."


class Cluster:
    """The client's side of one check on a cluster. `cluster_worker.py` is the other."""

    def __init__(self, client: Any, address: str, folders: Sequence[str], options: Options) -> None:
        self._client, self._address = client, address
        self._check = cluster_worker.ClusterCheck(
            uuid.uuid4().hex, os.getcwd(), options, cluster_worker.software()
        )
        digest = functools.cache(cluster_worker.digest)
        self._expected = {
            folder: {path: digest(path) for path in cluster_worker.paths_behind(folder, options.candidate)}
            for folder in folders
        }

    def verify(self) -> None:
        """Refuse a cluster with a worker that differs, before the outcome can depend on who gets what."""
        try:
            self._client.wait_for_workers(1, timeout=_SECONDS_FOR_THE_FIRST_WORKER)
        except TimeoutError as error:
            raise BadInput(f"--dask {self._address}: the cluster has no worker") from error
        expected = {path: digest for one in self._expected.values() for path, digest in one.items()}
        for worker, fault in sorted(
            self._client.run(cluster_worker.verify, self._check, expected, on_error="return").items()
        ):
            if fault is not None and not isinstance(fault, OSError):  # which is a worker that has just gone
                raise self._refusal(f"the worker {worker}", fault)

    def answers(self) -> Answers:
        """Each folder with its answer, as they come. It ends early if the cluster is lost."""
        waiting = iter(self._expected)
        running: dict[Any, str] = {}
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        try:
            width = self._threads() * _TASKS_A_THREAD
            while True:
                for folder in itertools.islice(waiting, max(width - len(running), 0)):
                    future = self._client.submit(
                        cluster_worker.judge,
                        self._check,
                        self._expected[folder],
                        folder,
                        key=f"check-{uuid.uuid4()}",
                    )
                    running[future] = folder
                    future.add_done_callback(finished.put)
                if not running:
                    return
                with contextlib.suppress(queue.Empty, TimeoutError):
                    future = finished.get(timeout=1)
                    answer = self._answer(future, running[future], finished)
                    yield running.pop(future), answer
                width = self._threads() * _TASKS_A_THREAD
        except Exception as error:
            if not self._is_lost(error):
                raise
            cause = str(error).partition("\n")[0] or type(error).__name__
            terminal.say(
                f"the cluster is lost, so the rest is checked here: {cause}", "warning: ", to_stderr=True
            )
        finally:
            with signals.postponed():
                self._end(list(running))

    def _answer(self, future: Any, folder: str, finished: queue.SimpleQueue[Any]) -> str:
        try:
            return str(future.result(timeout=_SECONDS_TO_CONNECT))
        except TimeoutError:  # its worker died with the answer, and another is at work on it
            finished.put(future)
            raise
        except distributed.KilledWorker:
            return without_verdict(folder, "each Dask worker that took it died")
        except Exception as error:
            if self._is_lost(error):
                raise
            raise self._refusal("the scheduler, or a worker that joined late,", error) from error

    def _is_lost(self, error: Exception) -> bool:
        """In older releases, a client that has closed raises a bare `Exception`."""
        return isinstance(error, (OSError, CancelledError)) or self._client.status != "running"

    def _threads(self) -> int:
        deadline = time.monotonic() + _SECONDS_FOR_A_WORKER
        while self._client.status == "running":
            if threads := sum(self._client.nthreads().values()):
                return int(threads)
            if time.monotonic() > deadline:
                raise ConnectionError(f"it has had no worker for {_SECONDS_FOR_A_WORKER} s")
            time.sleep(0.2)
        raise ConnectionError("its scheduler has gone")

    def _end(self, futures: list[Any]) -> None:
        with contextlib.suppress(OSError, CancelledError):  # then our workers end once they are idle
            if self._client.status == "running":
                self._client.cancel(futures)
                self._client.run(
                    cluster_worker.end, self._check, on_error="ignore", callback_timeout=_SECONDS_TO_END
                )

    def _refusal(self, who: str, fault: BaseException) -> BadInput:
        cause = (
            str(fault)
            if isinstance(fault, cluster_worker.WorkerMismatch)
            else f"it cannot run this agno-port ({fault!r})"
        )
        return BadInput(f"--dask {self._address}: {who} is refused: {cause}\n{_NEEDS}")


@contextlib.contextmanager
def connected(address: str, folders: Sequence[str], options: Options) -> Iterator[Cluster]:
    with contextlib.ExitStack() as stack:
        logging.disable()  # Dask logs a traceback for each failure that we report in a line
        stack.callback(logging.disable, logging.NOTSET)
        try:
            get_address_host_port(address)  # a client given a malformed one hangs at exit
            with warnings.catch_warnings(action="ignore"):  # about versions, which are verified below
                client = distributed.Client(  # type: ignore[no-untyped-call]
                    address, timeout=_SECONDS_TO_CONNECT, set_as_default=False
                )
            stack.callback(client.close)
            cluster = Cluster(client, address, folders, options)
            cluster.verify()
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise BadInput(f"--dask {address}: no scheduler answers there: {error}") from error
        yield cluster
