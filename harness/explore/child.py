"""The process of one side. It sets up once, and forks for each variation, so nothing passes between runs.

It loads the app once for all forks. If that does what a fork cannot inherit, such as starting a thread, it
answers with the libraries that were imported, and the judge starts another that loads only those.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import signal
import sys
import traceback
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import NoReturn

from harness.errors import BadInput
from harness.explore.branches import app_files
from harness.explore.messages import Answer, Order, Start
from harness.explore.side import Side
from harness.explore.stand_ins import loaded_tools
from harness.formats import storage
from harness.formats.outcome import Outcome
from harness.formats.trace import Trace
from harness.frameworks.names import ENGINE_PACKAGE
from harness.patching.frames import is_library
from harness.runner.forking import receive, send
from harness.values.frozen import Frozen

_SECONDS_TO_ANSWER = 0.5


def main(request: Path, answer: Path) -> None:
    """`answer` is the number of the pipe to the judge, unless the request has its one order."""
    start = Start.model_validate(json.loads(request.read_bytes()))
    if start.order is None:
        with contextlib.suppress(EOFError, ConnectionError):
            _Server(start, request.parent, Connection(int(str(answer)))).serve()
        os.killpg(0, signal.SIGKILL)  # the judge has gone, and a fork may still run

    def leave(found: Frozen) -> NoReturn:
        answer.write_text(json.dumps(found), encoding="ascii")
        os._exit(0)

    leave(_answer(Side(start, request.parent, leave), start.order) | {"app_files": app_files()})


def _answer(side: Side, order: Frozen) -> Frozen:
    try:
        return side.run(storage.adapter(Order).validate_python(order))
    except BadInput as error:
        return _without_a_run(bad_input=str(error))
    except Exception:  # the app's errors end up in the trace
        return _without_a_run(crash=side.secrets.scrub(traceback.format_exc().rstrip()))


def _without_a_run(*, has_hung: bool = False, **cause: Frozen) -> Frozen:
    return storage.plain(Answer(Outcome(Trace("", []), **cause), has_hung=has_hung))


class _Server:
    def __init__(self, start: Start, scratch: Path, judge: Connection) -> None:
        self._judge, self._libraries = judge, start.libraries
        self._side = Side(start, scratch, self._leave)
        storage.adapter(Order)

    def serve(self) -> None:
        side, before = self._side, set(sys.modules)
        if self._libraries is None:
            with contextlib.suppress(Exception, SystemExit):  # a run says what is wrong
                side.load()
            if not side.can_be_loaded_once:
                return send(self._judge, _libraries_since(before))
        self._prepare(self._libraries or [], [])
        send(self._judge, None)
        restore, is_first = side.disk.bookmark()[0], True
        while True:
            answer = self._in_a_fork(receive(self._judge), is_first=is_first)
            learnt = answer.pop("learnt", None)
            send(self._judge, answer)
            restore()
            side.disk.sandbox.clear()
            if learnt:
                side.secrets.scrub(answer)  # most of its texts come again in every run
                self._prepare(**learnt)
                restore, is_first = side.disk.bookmark()[0], False

    def _prepare(self, libraries: list[str], files: list[str]) -> None:
        """Do once what every fork would do."""
        for name in libraries:
            with contextlib.suppress(Exception):  # a fork that needs it gets the error itself
                importlib.import_module(name)
        if self._side.branches:
            self._side.branches.decide_on(files)
            loaded_tools()
        gc.freeze()  # or each fork would copy every page, just to collect garbage

    def _in_a_fork(self, order: Frozen, *, is_first: bool) -> Frozen:
        side, known = self._side, len(self._side.player.problems)
        reading, self._writing = Pipe(duplex=False)
        if (fork := os.fork()) == 0:
            self._run(order, is_first=is_first)
        self._writing.close()
        try:
            with reading:
                if not (ready := wait([reading, self._judge], order["seconds"])):
                    os.kill(fork, signal.SIGUSR2)  # to say how far it has come, if it still can
                    ready = wait([reading, self._judge], _SECONDS_TO_ANSWER)
                if self._judge in ready:
                    raise EOFError
                late = f"it did not finish in {order['seconds']:.0f} s"
                answer = receive(reading) if ready else _without_a_run(no_result=late, has_hung=True)
        except EOFError:
            if self._judge.poll():
                raise
            answer = _without_a_run(no_result="its process died")
        finally:
            os.kill(fork, signal.SIGKILL)
            os.waitpid(fork, 0)
        list(side.disk.sandbox.attempts_of_children())  # the kernel tells this process what it has refused
        if refused := side.player.problems[known:]:
            outcome = answer["outcome"]
            outcome["problems"] = side.secrets.scrub(storage.plain(refused)) + outcome.get("problems", [])
            del side.player.problems[known:]
        return answer

    def _run(self, order: Frozen, *, is_first: bool) -> NoReturn:
        try:
            self._judge.close()
            side, before = self._side, set(sys.modules) if is_first else None
            side.disk.sandbox.take_over()
            signal.signal(signal.SIGUSR2, lambda *_: side.time_is_up(order["seconds"]))
            answer = _answer(side, order)
            if before is not None:
                answer["app_files"] = app_files()
                files = side.branches.files_seen() if side.branches else []
                answer["learnt"] = {"libraries": _libraries_since(before), "files": files}
            self._leave(answer)
        finally:
            os._exit(1)

    def _leave(self, answer: Frozen) -> NoReturn:
        send(self._writing, answer)
        os._exit(0)


def _libraries_since(before: set[str]) -> list[str]:
    return [name for name in list(sys.modules) if name not in before and _is_shared(name)]


def _is_shared(name: str) -> bool:
    file = getattr(sys.modules[name], "__dict__", {}).get("__file__") or ""
    return is_library(name, file) or name.partition(".")[0] in (ENGINE_PACKAGE, "harness")
