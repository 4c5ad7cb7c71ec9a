"""Worker processes on this machine, one for each thread that asks."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import json
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from harness import signals
from harness.batch.judging import Options, without_verdict
from harness.runner.process import PYTHON

Answers = Generator[tuple[str, str], None, None]  # each folder with its answer, as they come

_TRIES = 3
_SECONDS_TO_STOP = 10


class _Worker:
    def __init__(self, options: Options, cwd: str | None) -> None:
        self._scratch = tempfile.mkdtemp(prefix="agno-port-")
        self.process = subprocess.Popen(
            [*PYTHON, "harness.batch.worker", self._scratch],
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the parent, which would take it for a death
        )
        self._send(dataclasses.asdict(options))

    def ask(self, folder: str) -> str | None:
        """None if it ended before its answer was whole."""
        assert self.process.stdout is not None
        self._send(folder)
        try:
            answer = self.process.stdout.readline()
        except ValueError:  # the pool was closed meanwhile
            return None
        return answer.decode().rstrip() if answer.endswith(b"\n") else None

    def dismiss(self) -> None:
        assert self.process.stdin is not None
        with contextlib.suppress(OSError):
            self.process.stdin.close()

    def wait(self) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(_SECONDS_TO_STOP)
        self.process.kill()
        self.process.wait()
        assert self.process.stdout is not None
        self.process.stdout.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _send(self, message: object) -> None:
        assert self.process.stdin is not None
        with contextlib.suppress(OSError, ValueError):  # it has died or was dismissed, as reading will show
            self.process.stdin.write(json.dumps(message).encode() + b"\n")
            self.process.stdin.flush()


class Pool:
    """Workers that are started as they are needed. Each calling thread has its own."""

    def __init__(self, options: Options, cwd: str | None = None) -> None:
        self._options, self._cwd = options, cwd
        self._workers: dict[int, _Worker] = {}  # by thread
        self._is_closed = False
        self._lock = threading.Lock()

    def judge(self, folder: str) -> str:
        """The folder's answer. If the worker itself dies, not a replay of its, a new one takes over."""
        for _ in range(_TRIES):
            worker = self._own_worker()
            if worker is None:
                return without_verdict(folder, "the check was stopped")
            if answer := worker.ask(folder):
                return answer
            worker.dismiss()
            worker.wait()
            with self._lock:
                del self._workers[threading.get_ident()]
        return without_verdict(folder, f"{_TRIES} workers in a row died while they checked it")

    def close(self) -> None:
        with self._lock:
            self._is_closed, workers = True, list(self._workers.values())
        for worker in workers:
            worker.dismiss()
        for worker in workers:
            worker.wait()

    def _own_worker(self) -> _Worker | None:
        with self._lock:
            if self._is_closed:
                return None
            thread = threading.get_ident()
            if thread not in self._workers:
                self._workers[thread] = _Worker(self._options, self._cwd)
            return self._workers[thread]


def answers(folders: Sequence[str], options: Options, workers: int) -> Answers:
    pool, waiting = Pool(options), iter(folders)
    running: dict[Future[str], str] = {}
    with ThreadPoolExecutor(workers) as threads:
        try:
            while True:
                for folder in itertools.islice(waiting, workers - len(running)):
                    running[threads.submit(pool.judge, folder)] = folder
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()
        finally:
            with signals.postponed():
                pool.close()
