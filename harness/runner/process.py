"""Running a job in a child process and collecting its outcome.

The request and the answer are files in a scratch folder. A live run is a new process that keeps the user's
terminal. A replay is a fork of a template where the system allows, and is killed when its time is up.
A job runs once: a child that hangs or dies is reported, and never tried again.
"""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple, TypeVar

from pydantic import BaseModel

from harness import signals
from harness.errors import BadInput, InternalError
from harness.formats import storage
from harness.formats.outcome import Outcome
from harness.isolation import cleanup, supervisor
from harness.runner import live_start, preloading
from harness.runner.forking import (
    ENGINE,
    Additions,
    LastingOrder,
    NotStarted,
    ReplayOrder,
    lasting_fork,
    run_forked,
    start_template,
)
from harness.runner.job import Job
from harness.runner.output_tail import OutputTail
from harness.versions import has_langgraph, unsupported_langgraph

Answer = TypeVar("Answer")

PYTHON = (sys.executable, "-P", str(Path(__file__).with_name("bootstrap.py")))
_TEMPLATE = (*PYTHON, "harness.runner.template")
_LOG_LINES_SHOWN = 3
CAN_FORK = sys.platform == "linux"  # elsewhere, system libraries do not survive a fork
_SELF_TEST = Job(mode="self-test", folder="", settings="")
_SECONDS_FOR_THE_SELF_TEST = 300


class ChildFailed(Exception):
    """The process hung or died before it could answer."""


class _Files(NamedTuple):
    request: Path
    answer: Path
    log: Path


def run_job(job: Job, timeout: float | None) -> Outcome:
    """Neither a live run nor an outcome that rests on LangGraph is given unless the self-test passes."""
    if job.mode in ("record", "renew"):
        if CAN_FORK and timeout is None:
            return _run_live(job)
        require_supported_langgraph()
    try:
        with ThreadPoolExecutor(1) as meanwhile:
            if not CAN_FORK and has_langgraph():  # both processes have their imports ahead of them
                meanwhile.submit(_self_test_fault)
            outcome = _run_once(job, timeout)
    except (ChildFailed, InternalError):
        require_supported_langgraph()
        raise
    if outcome.trace.may_be_langgraphs():
        require_supported_langgraph()
    if job.mode == "replay" and not (outcome.is_enforced or outcome.bad_input) and supervisor.is_wanted():
        _warn_of_the_kernel()
    return outcome


@functools.cache
def _warn_of_the_kernel() -> None:
    print(
        "note: this kernel does not let agno-port confine a replay, so only what goes through Python is "
        f"isolated. Set {supervisor.SWITCH}=off to accept that.",
        file=sys.stderr,
    )


def require_supported_langgraph() -> None:
    if has_langgraph() and (cause := _self_test_fault()):
        raise BadInput(unsupported_langgraph(cause))


@functools.cache
def _self_test_fault() -> str | None:
    with contextlib.suppress(ChildFailed, InternalError):
        return _run_once(_SELF_TEST, _SECONDS_FOR_THE_SELF_TEST).bad_input
    try:  # only a process of its own can say why the template did not start
        return run_child("harness.runner.child", _SELF_TEST, _read, _SECONDS_FOR_THE_SELF_TEST).bad_input
    except (ChildFailed, InternalError) as error:
        return str(error).splitlines()[-1]


def _read(path: Path) -> Outcome:
    outcome = storage.load(path, "outcome", 1, Outcome)
    if outcome.crash:
        raise InternalError(outcome.crash)
    return outcome


def _run_live(job: Job) -> Outcome:
    imported: list[str] = []

    def preload(library: str) -> None:
        imported.append(library)
        start_template(_TEMPLATE, tuple(preloading.in_order(imported)), _environ())

    def spawn(files: _Files, _: OutputTail) -> int:
        command = [*PYTHON, "harness.runner.child", str(files.request), str(files.answer)]
        return live_start.run(command, _environ(), ends, require_supported_langgraph, preload)

    ends = own, far = live_start.pair()
    with own, far:
        return _exchange(job.model_copy(update={"judge_socket": far.fileno()}), _read, None, spawn)


def _run_once(job: Job, timeout: float | None) -> Outcome:
    return run_preloaded("harness.runner.child", job, _read, timeout, additions_for(job))


def additions_for(job: Job) -> Additions:
    is_candidate = job.takeover or job.target is not None
    return (*job.libraries, ENGINE) if is_candidate else tuple(job.libraries)


@contextlib.contextmanager
def kept_running(module: str, request: BaseModel, additions: Additions) -> Iterator[Connection]:
    """A pipe to `main(request_path, descriptor)` of `module`, in a fork that lives as long as this block."""
    with cleanup.scratch_folder() as folder, _supervised(folder, request) as (files, output):
        order = LastingOrder(**_order(module, files, output), lasts=True)
        with lasting_fork(_TEMPLATE, additions, order) as pipe:
            yield pipe


def run_preloaded(
    module: str,
    request: BaseModel,
    read: Callable[[Path], Answer],
    timeout: float | None,
    additions: Additions,
) -> Answer:
    """As `run_child`, but in a fork of the template with these additions, where there can be one."""
    if timeout is None or not CAN_FORK:
        return run_child(module, request, read, timeout)

    def fork(files: _Files, output: OutputTail) -> int | None:
        return run_forked(_TEMPLATE, additions, _order(module, files, output), timeout)

    with contextlib.suppress(NotStarted):  # a new template may live
        return _exchange(request, read, timeout, fork)
    return _exchange(request, read, timeout, fork)


def _order(module: str, files: _Files, output: OutputTail) -> ReplayOrder:
    return ReplayOrder(
        module=module,
        request=str(files.request),
        answer=str(files.answer),
        log=str(files.log),
        cwd=os.getcwd(),
        environ=_environ() | output.environ,
    )


def run_child(
    module: str, request: BaseModel, read: Callable[[Path], Answer], timeout: float | None
) -> Answer:
    """Call `main(request_path, answer_path)` of `module` in a new process.

    With no timeout the run is a live one, and the app keeps the terminal.
    """

    def spawn(files: _Files, output: OutputTail) -> int | None:
        command = [*PYTHON, module, str(files.request), str(files.answer)]
        if timeout is None:
            return subprocess.call(command, env=_environ())
        return _run_unattended(command, _environ() | output.environ, output.pipe, timeout)

    return _exchange(request, read, timeout, spawn)


def _environ() -> dict[str, str]:
    """With one hash seed, so that the app's sets keep their order from process to process."""
    return {**os.environ, "PYTHONHASHSEED": "0"}


def _exchange(
    request: BaseModel,
    read: Callable[[Path], Answer],
    timeout: float | None,
    run: Callable[[_Files, OutputTail], int | None],
) -> Answer:
    with cleanup.scratch_folder() as folder:
        with _supervised(folder, request) as (files, output):
            status = run(files, output)
        if files.answer.exists():
            return read(files.answer)
        lines = [] if status is None else output.lines(_LOG_LINES_SHOWN)
        raise ChildFailed("\n".join([ending_of(status, timeout), *lines]))


@contextlib.contextmanager
def _supervised(folder: Path, request: BaseModel) -> Iterator[tuple[_Files, OutputTail]]:
    files = _Files(*(Path(folder, name) for name in _Files._fields))
    files.request.write_text(storage.model_as_json(request), encoding="utf-8")
    with OutputTail(files.log) as output, supervisor.supervising(folder):
        yield files, output


def ending_of(status: int | None, timeout: float | None) -> str:
    """Why a process left no answer. It has no status if it ran out of time."""
    if status is None:
        return f"it did not finish in {timeout:g} s (`timeout` in scenario.toml)"
    if status < 0:
        return f"its process was killed by {signal.strsignal(-status)}"
    return f"its process exited with status {status}"


def _run_unattended(command: list[str], environ: dict[str, str], log: int, timeout: float) -> int | None:
    with contextlib.ExitStack() as stack:
        with signals.postponed():
            child = subprocess.Popen(
                command, env=environ, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
            stack.enter_context(cleanup.removed_if_killed(child.pid))
            stack.callback(_end, child)
        with contextlib.suppress(subprocess.TimeoutExpired):
            return child.wait(timeout)
    return None


def _end(child: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        child.kill()
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)  # with whatever the app started
    child.wait()
