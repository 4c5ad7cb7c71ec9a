"""A process that imports libraries once and forks for each replay: importing is most of what one costs.

The first template has the judge and the libraries that every run needs, without our engine. Further ones are
forked from it, as `forking.py` describes. None ever loads an app, so nothing passes from replay to replay.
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
from harness.frameworks import preloads
from harness.isolation import kernel
from harness.runner import preloading
from harness.runner.forking import ENGINE, MEASURING, ReplayOrder, receive, send

_ALWAYS_NEEDED = ("encodings.utf_8_sig", "harness.runner.child")

# A full collection reads the whole trace so far, which holds no garbage. The others find the app's.
_RARELY = 1000


def main(descriptor: Path) -> None:
    """Become the first template. `descriptor` is the number of the pipe to the judge."""
    # A forked template loses its parent at once, and must stay a descendant of the replays' supervisor.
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
        for module in _ALWAYS_NEEDED:
            importlib.import_module(module)
    except Exception:
        os._exit(1)  # the self-test says why
    for module in preloads.for_every_run():
        with contextlib.suppress(Exception):  # an app that needs it gets the error itself
            importlib.import_module(module)
    storage.prepare_for(Recording)
    _serve(Connection(int(str(descriptor))))


def _serve(parent: Connection) -> NoReturn:
    """Fork for each order, until the pipe closes."""
    gc.freeze()  # or each fork would copy every page, just to collect garbage
    fork, reaper = 0, None
    with contextlib.suppress(EOFError, ConnectionError):
        send(parent, "ready")
        while True:
            order = receive(parent)
            reply = Connection(recv_handle(parent))
            if reaper:
                reaper.join()  # it has answered, and a fork must find no other thread
            if (fork := os.fork()) == 0:
                parent.close()
                with contextlib.suppress(ConnectionError):
                    if "addition" in order:
                        _become_template(reply, order["addition"])
                    _replay(reply, order, lasts="lasts" in order)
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


def _become_template(parent: Connection, addition: str) -> NoReturn:
    if os.fork():
        os._exit(0)  # so that nobody waits for the new one
    os.setsid()
    send(parent, os.getpid())
    _redirect_output(os.devnull)
    try:
        if addition == ENGINE:
            for module in preloads.for_candidates():
                importlib.import_module(module)
        elif addition == MEASURING:
            importlib.import_module("harness.measure.tools").preload()
        else:
            preloading.load(addition)
    except BaseException:
        os._exit(1)
    _serve(parent)


def _replay(parent: Connection, order: ReplayOrder, *, lasts: bool) -> NoReturn:
    if lasts and os.fork():
        os._exit(0)
    os.setsid()
    with parent:
        send(parent, os.getpid())  # only now can it be ended as a group
        answer = str(os.dup(parent.fileno())) if lasts else order["answer"]
    status = 0
    try:
        _redirect_output(order["log"])
        os.chdir(order["cwd"])
        os.environ.clear()
        os.environ.update(order["environ"])
        preloading.hide()
        gc.set_threshold(*gc.get_threshold()[:2], _RARELY)
        gc.enable()
        importlib.import_module(order["module"]).main(Path(order["request"]), Path(answer))
    except BaseException:
        traceback.print_exc()
        status = 1
    _exit(status)


def _redirect_output(path: str) -> None:
    with open(os.devnull) as nothing, open(path, "wb") as output:
        for source, target in ((nothing, 0), (output, 1), (output, 2)):
            os.dup2(source.fileno(), target)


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
