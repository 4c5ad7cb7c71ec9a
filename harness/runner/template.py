"""A process that imports libraries once and forks for each replay: importing is most of what one costs.

The first template has the engines and the harness. It branches into one for each app, which adds that app's
libraries. None ever loads an app, so nothing passes from one replay to the next.
"""

from __future__ import annotations

import atexit
import contextlib
import gc
import importlib
import os
import signal
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from pathlib import Path
from typing import NoReturn

from harness.formats import storage
from harness.formats.recording import Recording
from harness.isolation import kernel
from harness.runner.forking import receive, send
from harness.runner.imports import ImportLog, Imports
from harness.runner.preloading import Preloaded, Unfit
from harness.versions import has_langgraph

_ALWAYS_NEEDED = ("encodings.utf_8_sig", "harness.runner.child")
_WITH_LANGGRAPH = (
    "agno_port.bridges.langgraph.porting",
    "agno_port.bridges.langgraph.savers",
)


def main(descriptor: Path) -> None:
    # A branch outlives the template that made it, and must stay a descendant of the replays' supervisor.
    kernel.adopt_orphans()
    if template := os.fork():
        os.close(int(str(descriptor)))
        while os.wait()[0] != template:
            pass
        os._exit(0)
    gc.disable()  # nothing that is imported is garbage
    with open(os.devnull, "w") as nothing:  # or the libraries' warnings would show in every check
        os.dup2(nothing.fileno(), 2)
    try:
        for module in _ALWAYS_NEEDED + _WITH_LANGGRAPH * has_langgraph():
            importlib.import_module(module)
    except Exception:
        os._exit(1)  # the self-test says why
    storage.prepare_for(Recording)
    parent = Connection(int(str(descriptor)))
    with contextlib.suppress(ConnectionError):
        send(parent, "ready")
    _serve(parent, Preloaded())


def _serve(parent: Connection, preloaded: Preloaded) -> NoReturn:
    gc.freeze()  # or each fork would copy every page, just to collect garbage
    fork, reaper = 0, None
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            order = receive(parent)
            reply = Connection(recv_handle(parent))
            if reaper:
                reaper.join()  # it has answered, and a fork must find no other thread
            if (fork := os.fork()) == 0:
                parent.close()
                with contextlib.suppress(ConnectionError):
                    if "imports" in order:
                        _branch(reply, preloaded, **order)
                    _replay(reply, preloaded, **order)
                os._exit(0)
            reply.close()
            # In a thread, so that this one sees the parent go. It is named to leave the app its "Thread-1".
            reaper = threading.Thread(target=_reap, args=(fork, parent), name="reaper")
            reaper.start()
    if reaper and reaper.is_alive():  # nobody is left to end that replay
        for kill in (os.killpg, os.kill):  # it may not have its group yet
            with contextlib.suppress(ProcessLookupError, PermissionError):
                kill(fork, signal.SIGKILL)
        reaper.join()
    os._exit(0)


def _reap(fork: int, parent: Connection) -> None:
    status = os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1])
    with contextlib.suppress(ConnectionError):
        send(parent, status)


def _branch(
    parent: Connection, preloaded: Preloaded, imports: Imports, cwd: str, environ: dict[str, str]
) -> NoReturn:
    """Answers with the modules that cannot be loaded ahead. If there are none, it is a template."""
    if os.fork():
        os._exit(0)  # so that nobody waits for the new one
    os.setsid()
    send(parent, os.getpid())
    _enter(cwd, environ, os.devnull)
    try:
        preloaded.load(imports)
    except Unfit as unfit:
        send(parent, unfit.modules)
        os._exit(0)
    send(parent, [])
    _serve(parent, preloaded)


def _replay(
    parent: Connection,
    preloaded: Preloaded,
    request: str,
    answer: str,
    log: str,
    cwd: str,
    environ: dict[str, str],
) -> NoReturn:
    from harness.runner import child

    os.setsid()
    send(parent, os.getpid())  # only now can it be ended as a group
    _enter(cwd, environ, log)

    def give_up(modules: list[str]) -> None:
        send(parent, {"outdated": modules})
        os._exit(0)

    imports, status = ImportLog(), 0
    imports.install()
    preloaded.hand_over(give_up)
    gc.enable()
    try:
        # A template is not isolated, so it must not import a library that may be what was blocked.
        learnt = {} if child.run(Path(request), Path(answer)) else imports.libraries()
        send(parent, {"imported": learnt, "unused": preloaded.unused()})
    except BaseException:
        traceback.print_exc()
        status = 1
    _exit(status)


def _enter(cwd: str, environ: dict[str, str], log: str) -> None:
    with open(os.devnull) as nothing, open(log, "wb") as output:
        for source, target in ((nothing, 0), (output, 1), (output, 2)):
            os.dup2(source.fileno(), target)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environ)


def _exit(status: int) -> NoReturn:
    """As Python exits, but without taking every module apart, which costs as much as a small replay."""
    try:
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
        for file in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError):
                file.flush()
    finally:
        os._exit(status)
