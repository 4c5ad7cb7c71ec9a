"""Starting a replay as a fork of a template process: the judge's side. `template.py` is the other.

The first template is a new process. Each further one is forked from another and imports one thing more: a
model provider's library, our engine or the measuring tools. A template is named by its list of additions.

To get a fork, the judge sends a template an order and one end of a new pipe. The fork answers on it with its
process id, before it does anything else. For a replay, the template later sends the fork's exit status.
A fork that is to be a template keeps the pipe, says "ready" on it, and takes its own orders there.
A lasting fork keeps the pipe too, and leaves its template free for other orders.
"""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import signal
import socket
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import send_handle
from typing import Any, TypedDict

from harness import signals
from harness.errors import InternalError
from harness.frameworks import preloads

ENGINE, MEASURING = "the engine", "the measuring tools"  # the additions that are no library's name

# These are read as a template starts, so it serves only those who agree on them.
_READ_AT_IMPORT = ("PYTHON", *preloads.VARIABLES)
_SECONDS_TO_END = 5
_DEAD_PIPE = (ConnectionError, EOFError)

Additions = tuple[str, ...]


class ReplayOrder(TypedDict):
    module: str  # whose `main` is called
    request: str  # this and the next two are paths
    answer: str
    log: str
    cwd: str
    environ: dict[str, str]


class LastingOrder(ReplayOrder):
    """Its `answer` is not used: `main` gets the number of the fork's pipe to the judge."""

    lasts: bool


class TemplateOrder(TypedDict):
    addition: str


class TemplateDied(InternalError):
    def __init__(self) -> None:
        super().__init__("the process that starts replays has died")


class NotStarted(TemplateDied):
    """It died before it forked. No code of the app's has run, so the replay may still be started."""


def send(connection: Connection, message: object) -> None:
    connection.send_bytes(json.dumps(message).encode())


def receive(connection: Connection) -> Any:
    return json.loads(connection.recv_bytes())


class _Templates:
    """The first template, and those forked from it."""

    def __init__(self, command: Sequence[str], environ: Mapping[str, str]) -> None:
        first, far_end = Pipe()
        with far_end:
            self.process = subprocess.Popen(
                [*command, str(far_end.fileno())],
                env=environ,
                stdin=subprocess.DEVNULL,
                stdout=2,  # a library may print while it loads
                pass_fds=[far_end.fileno()],
                process_group=0,
            )
        self._is_ready = False
        self._templates: dict[Additions, Connection] = {(): first}

    def ready(self, additions: Additions) -> Connection:
        if not self._is_ready:
            self._is_ready = receive(self._templates[()]) == "ready"
        return self._template_with(additions)

    def run(self, additions: Additions, order: ReplayOrder, timeout: float) -> int | None:
        try:
            template = self.ready(additions)
            pipe, fork = _fork(template, order)
        except _DEAD_PIPE as error:
            raise NotStarted from error
        try:
            pipe.close()
            has_ended = template.poll(timeout)
        finally:
            _kill_group(fork)
        try:
            status: int = receive(template)
        except _DEAD_PIPE as error:
            raise TemplateDied from error
        return status if has_ended else None

    def start(self, additions: Additions, order: LastingOrder) -> tuple[Connection, int]:
        try:
            template = self.ready(additions)
            started = _fork(template, order)
            receive(template)  # the exit status of the process between the two
        except _DEAD_PIPE as error:
            raise TemplateDied from error
        return started

    def close(self) -> None:
        """When it returns, the templates have ended, and so has a replay that one of them was running."""
        if not self._is_ready:
            _kill_group(self.process.pid)  # it may have seconds of importing ahead
        templates = set(self._templates.values())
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
            _kill_group(self.process.pid)
            self.process.wait()

    def _template_with(self, additions: Additions) -> Connection:
        """If the last addition cannot be imported, it is left to the replays, which then say why."""
        if additions not in self._templates:
            parent = self._template_with(additions[:-1])
            template, fork = _fork(parent, TemplateOrder(addition=additions[-1]))
            is_ready = False
            try:
                receive(parent)  # the exit status of the process between the two
                with contextlib.suppress(*_DEAD_PIPE):
                    is_ready = receive(template) == "ready"
            finally:
                if not is_ready:
                    _kill_group(fork)
                    template.close()
            self._templates[additions] = template if is_ready else parent
        return self._templates[additions]


_running: dict[object, _Templates] = {}


def run_forked(
    command: Sequence[str], additions: Additions, order: ReplayOrder, timeout: float
) -> int | None:
    """Run one replay, once, and give its exit status, or None if it ran out of time.

    `command` starts the first template.
    """
    with _templates_for(command, order["environ"]) as templates:
        return templates.run(additions, order, timeout)


@contextlib.contextmanager
def lasting_fork(command: Sequence[str], additions: Additions, order: LastingOrder) -> Iterator[Connection]:
    """A pipe to a fork that lives as long as this block. It must end by itself if the pipe closes."""
    with _templates_for(command, order["environ"]) as templates:
        pipe, fork = templates.start(additions, order)
    with pipe:
        try:
            yield pipe
        finally:
            _kill_group(fork)


def start_template(command: Sequence[str], additions: Additions, environ: Mapping[str, str]) -> None:
    """Ahead of the replays that will need it. If it fails, they find that out themselves."""
    with contextlib.suppress(*_DEAD_PIPE), _templates_for(command, environ) as templates:
        templates.ready(additions)


@contextlib.contextmanager
def _templates_for(command: Sequence[str], environ: Mapping[str, str]) -> Iterator[_Templates]:
    read = [entry for entry in sorted(environ.items()) if entry[0].startswith(_READ_AT_IMPORT)]
    key = (threading.get_ident(), *command, *read)  # a template runs one replay at a time
    if key not in _running or _running[key].process.poll() is not None:
        with signals.postponed():
            if dead := _running.pop(key, None):
                dead.close()
            _running[key] = _Templates(command, environ)
    try:
        yield _running[key]
    except BaseException:
        with signals.postponed():
            _running.pop(key).close()  # an answer may still be on its way
        raise


@atexit.register
def close_templates() -> None:
    with signals.postponed():
        while _running:
            _running.popitem()[1].close()


def _fork(template: Connection, order: ReplayOrder | TemplateOrder) -> tuple[Connection, int]:
    """A pipe to the new fork, and its process id."""
    pipe, far_end = Pipe()
    with far_end:
        send(template, order)
        send_handle(template, far_end.fileno(), 0)
    return pipe, receive(pipe)


def _kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)  # with whatever the app started
