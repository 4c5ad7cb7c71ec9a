"""Starting replays as forks of a template process, which learns from each app's first replay what to load."""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness import signals

if TYPE_CHECKING:
    from harness.runner.imports import Imports

# Python and LangGraph read these as they start, so a template serves only those who agree on them.
_READ_AT_IMPORT = ("PYTHON", "LANGGRAPH_")
# A first guess, which saves the first replay from importing what its template then imports again.
_LIBRARIES_BY_MODEL = {"ChatOpenAI": ("langchain_openai",), "ChatAnthropic": ("langchain_anthropic",)}
_MOST_SETBACKS = 4  # each costs the app's imports once more; after these, its replays load their own
_SECONDS_TO_END = 5
_MOST_BRANCHES = 8  # each holds its libraries in memory


class NoTemplate(Exception):
    """The template process has died."""


def libraries_behind(models: Sequence[str]) -> list[str]:
    """What a recording of these models is likely to need."""
    classes = {model.partition(" ")[0] for model in models}
    return [name for cls, names in _LIBRARIES_BY_MODEL.items() if cls in classes for name in names]


def send(connection: Connection, message: object) -> None:
    connection.send_bytes(json.dumps(message).encode())


def receive(connection: Connection) -> Any:
    return json.loads(connection.recv_bytes())


@dataclass(frozen=True)
class AppKey:
    """What the replays that share their libraries have in common."""

    root: str
    sources: tuple[str | None, ...]  # of the target and the candidate


@dataclass
class _App:
    root: str
    imports: Imports
    is_learned: bool = False
    unfit: set[str] = field(default_factory=set)
    setbacks: int = 0

    def learn(self, imported: Imports) -> None:
        if not self.is_learned:
            self.imports, self.is_learned = self.imports | imported, True
            self._drop_unfit()

    def do_without(self, modules: list[str]) -> None:
        self.unfit.update(modules)
        self.setbacks += 1
        self._drop_unfit()

    def _drop_unfit(self) -> None:
        inside = tuple(f"{name}." for name in self.unfit)
        self.imports = {
            name: witness
            for name, witness in self.imports.items()
            if self.setbacks < _MOST_SETBACKS and not f"{name}.".startswith(inside)
        }


class Templates:
    """The first template and its branches."""

    def __init__(self, command: Sequence[str], environ: Mapping[str, str]) -> None:
        self._first, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [*command, str(theirs.fileno())],
                env=environ,
                stdin=subprocess.DEVNULL,
                stdout=2,  # a library may print while it loads
                pass_fds=[theirs.fileno()],
                process_group=0,
            )
        self._is_ready = False
        self._apps: dict[AppKey, _App] = {}
        self._branches: dict[tuple[object, ...], Connection] = {}  # the last used comes last

    def run(self, key: AppKey, guess: Sequence[str], order: dict[str, Any], timeout: float) -> int | None:
        if not self._is_ready:
            receive(self._first)  # that it is ready
            self._is_ready = True
        app = self._apps.setdefault(key, _App(key.root, {name: name for name in guess}))
        while True:
            template = self._template_for(app, order, timeout)
            status, report = _replay(template, order, timeout)
            if report is None and template is not self._first:
                # It hung or died, and some libraries do after a fork. Only a run without them can tell.
                status, report = _replay(self._first, order, timeout)
                if report:
                    app.do_without(list(app.imports))
            unfit = report.get("outdated") or report["unused"] if report else []
            if not unfit:
                if report:
                    app.learn(report["imported"])
                return status
            app.do_without(unfit)

    def close(self) -> None:
        """When it returns, the templates have ended, and so has a replay that one of them was running."""
        if not self._is_ready:
            _end(self.process.pid)  # it may have seconds of importing ahead
        templates = (self._first, *self._branches.values())
        for template in templates:
            with socket.socket(fileno=os.dup(template.fileno())) as line:
                line.shutdown(socket.SHUT_WR)
        for template in templates:
            with template, contextlib.suppress(EOFError, OSError):
                while template.poll(_SECONDS_TO_END):
                    template.recv_bytes()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(_SECONDS_TO_END)
        if self.process.returncode is None:
            _end(self.process.pid)
            self.process.wait()

    def _template_for(self, app: _App, order: dict[str, Any], timeout: float) -> Connection:
        while app.imports:
            wanted = (app.root, *app.imports.items())
            if wanted in self._branches:
                self._branches[wanted] = self._branches.pop(wanted)
                return self._branches[wanted]
            nearest = max((has for has in self._branches if wanted[: len(has)] == has), key=len, default=())
            stem = self._branches.get(nearest, self._first)
            branch, fork = _order(
                stem, {"imports": app.imports, "cwd": app.root, "environ": order["environ"]}
            )
            unfit = None
            try:
                receive(stem)
                unfit = _report(branch, timeout)
            finally:
                if unfit != []:
                    _end(fork)
                    branch.close()
            if unfit == []:
                self._branches[wanted] = branch
            else:
                app.do_without(unfit or list(app.imports))
            if len(self._branches) > _MOST_BRANCHES:
                self._branches.pop(next(iter(self._branches))).close()
        return self._first


_templates: dict[object, Templates] = {}


def run_forked(
    command: Sequence[str], app: AppKey, guess: Sequence[str], order: dict[str, Any], timeout: float
) -> int | None:
    """The exit status of a fork of the template that `command` starts; None if it ran out of time."""
    environ = order["environ"]
    key = (*command, *(entry for entry in sorted(environ.items()) if entry[0].startswith(_READ_AT_IMPORT)))
    if key not in _templates or _templates[key].process.poll() is not None:
        with signals.postponed():
            if dead := _templates.pop(key, None):
                dead.close()
            _templates[key] = Templates(command, environ)
    try:
        return _templates[key].run(app, guess, order, timeout)
    except BaseException as error:
        with signals.postponed():
            _templates.pop(key).close()  # an answer may still be on its way
        if isinstance(error, ConnectionError | EOFError):
            raise NoTemplate from error
        raise


@atexit.register
def close_templates() -> None:
    with signals.postponed():
        while _templates:
            _templates.popitem()[1].close()


def _order(template: Connection, order: dict[str, Any]) -> tuple[Connection, int]:
    """A line to the new fork, and its id."""
    ours, theirs = Pipe()
    with theirs:
        send(template, order)
        send_handle(template, theirs.fileno(), 0)
    return ours, receive(ours)


def _replay(template: Connection, order: dict[str, Any], timeout: float) -> tuple[int | None, Any]:
    Path(order["answer"]).unlink(missing_ok=True)  # of a run that did not count
    line, fork = _order(template, order)
    with line:
        try:
            has_ended = template.poll(timeout)
        finally:
            _end(fork)
        status = receive(template)
        return status if has_ended else None, _report(line, 0)


def _report(line: Connection, timeout: float) -> Any:
    with contextlib.suppress(EOFError, OSError):
        return receive(line) if line.poll(timeout) else None
    return None


def _end(fork: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(fork, signal.SIGKILL)  # with whatever the app started
