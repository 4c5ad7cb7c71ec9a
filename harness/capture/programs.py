"""Other processes: which a replay may start or signal, and isolating those that `multiprocessing` starts.

What a program does is not recorded, so the app's own are blocked. One that a library starts may run
only if the kernel confines it. A child of `multiprocessing` gets the same guards as the replay.
"""

from __future__ import annotations

import os
import re
import runpy
import sys
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, NoReturn

from harness.capture.network import Guard
from harness.capture.storage import native_libraries
from harness.formats.ledger import ReplayError
from harness.isolation import audit, known_places, paths
from harness.isolation.sandbox import Sandbox
from harness.patching.frames import callers, is_app, module_of
from harness.patching.wrapping import when_imported, wrap_method

if TYPE_CHECKING:  # it imports LangChain, which each child of `multiprocessing` would have to wait for
    from harness.capture.call_sites import Site

# The position of the command among the event's arguments.
_STARTING = {
    "subprocess.Popen": 1,
    "os.system": 0,
    "os.posix_spawn": 1,
    "os.spawn": 2,
    "os.exec": 1,
    "os.startfile": 0,
    "_winapi.CreateProcess": 1,
}
_PASSED_THROUGH = (
    "subprocess",
    "os",
    "asyncio",
    "anyio",
    "contextlib",
    "concurrent",
    "threading",
    "uvloop",
    "harness",
)
_HARMLESS_PROGRAMS = {"uname", "clear", "cls", "chcp", "stty", "tput", "sw_vers", "lsb_release", "fc-list"}
_SYSTEM_QUERIES = ("platform", "uuid", "ctypes.util")  # modules that run a program for a fact about it
_NETWORK_PROGRAMS = {"curl", "wget", "ssh", "scp", "sftp", "rsync", "nc", "ping", "psql", "mysql"}
_SHELL_SYNTAX = re.compile(r"[;&|`$<>\n]")
_BOOTSTRAP = Path(__file__).parents[1] / "runner" / "bootstrap.py"


class Programs:
    """Watches the starting and signalling of processes. With no sandbox, the run is a live one."""

    def __init__(
        self, guard: Guard, sandbox: Sandbox | None = None, here: Callable[[], Site | None] = lambda: None
    ) -> None:
        self._guard, self._sandbox, self._here = guard, sandbox, here
        self.latest_start: Site | None = None  # whose capture would keep a child from running

    def install(self) -> None:
        audit.listen(_STARTING, lambda event, arguments: self._starting(arguments[_STARTING[event]]))
        audit.listen(("os.fork", "os.forkpty"), lambda *_: self._note_start())
        audit.listen(("os.kill", "os.killpg"), lambda _, arguments: self._signalling(*arguments))
        when_imported("uvloop", self._watch_uvloop)
        if self._sandbox:
            when_imported("multiprocessing.spawn", self._isolate_children)
            when_imported("_posixsubprocess", self._watch_bare_starts)

    def _signalling(self, pid: int, signal: int) -> None:
        if self._is_unconfined() and not _may_signal(pid, signal):
            self._guard.report(f"signal the process {pid}")

    def _is_unconfined(self) -> bool:
        return self._sandbox is not None and not self._sandbox.is_enforced

    def _note_start(self) -> None:
        self.latest_start = self._here()
        known_places.note_child()

    def _starting(self, command: Any) -> None:
        self._note_start()
        line = command if isinstance(command, str | bytes | os.PathLike) else None
        words = [os.fsdecode(word) for word in ([line] if line is not None else command or [""])]
        if words[1:2] == ["-c"] and PurePath(words[0]).name == "sh":
            line, words = words[2], words[2:]
        program = PurePath((words[0].split() or [""])[0] if line is not None else words[0]).stem.strip("\"'")
        if program in _HARMLESS_PROGRAMS and not _SHELL_SYNTAX.search(" ".join(words)):
            return
        starter = next((frame for frame in callers() if not _is_in(module_of(frame), _PASSED_THROUGH)), None)
        if starter is None or is_app(starter) or program in _NETWORK_PROGRAMS:
            self._guard.report(f"run the program {program}")
        elif self._is_unconfined() and not _is_in(module_of(starter), ("multiprocessing", *_SYSTEM_QUERIES)):
            self._guard.report(f"run the program {program}, which nothing here can confine")

    def _watch_uvloop(self, uvloop: Any) -> None:
        def start(
            original: Callable[..., Any], loop: Any, protocol_factory: Any, *args: Any, **options: Any
        ) -> Any:
            self._starting(args[0] if original.__name__ == "subprocess_shell" else args)
            return original(loop, protocol_factory, *args, **options)

        for name in ("subprocess_exec", "subprocess_shell"):
            wrap_method(uvloop.Loop, name, start)

    def _watch_bare_starts(self, module: Any) -> None:
        """`subprocess` announces its own. joblib, for one, goes below it."""

        def start(original: Callable[..., Any], command: Any, *args: Any) -> Any:
            self._starting(command)
            return original(command, *args)

        wrap_method(module, "fork_exec", start)

    def _isolate_children(self, spawn: Any) -> None:
        """A new interpreter unpickles this data before anything of the app's."""

        def prepare(original: Callable[..., Any], *args: Any) -> Any:
            assert self._sandbox is not None
            self._note_start()
            return {"agno_port": _IsolateWhenUnpickled(self._sandbox), **original(*args)}

        wrap_method(spawn, "get_preparation_data", prepare)


class _IsolateWhenUnpickled:
    """Unpickling it runs this module's `main`."""

    def __init__(self, sandbox: Sandbox) -> None:
        overlay = sandbox.overlay
        self._command = [__name__, overlay.folder, overlay.scratch, *["enforced"] * sandbox.is_enforced]

    def __reduce__(self) -> tuple[Any, ...]:
        return runpy.run_path, (str(_BOOTSTRAP), {"COMMAND": self._command}, "__main__")


def main(folder: Path, scratch: Path, *is_enforced: Path) -> None:
    """Isolate a child that `multiprocessing` has started."""
    if is_enforced:
        paths.bypass_read_filter()
    child = _ChildReporter(str(folder), str(scratch), is_enforced=bool(is_enforced))
    guard = Guard(child, is_offline=True)
    guard.install()
    native_libraries.install(guard)
    if not is_enforced:
        native_libraries.install_readers(guard)
    Programs(guard, child.sandbox).install()


class _ChildReporter:
    """Stands in for the tape in a child process: it passes each attempt up, and refuses it."""

    def __init__(self, folder: str, scratch: str, *, is_enforced: bool) -> None:
        self.sandbox = Sandbox(folder, scratch, self.reaches_out, is_enforced=is_enforced)

    def is_below_a_client(self) -> bool:
        return False

    def reaches_out(self, attempt: str) -> NoReturn:
        self.sandbox.pass_on(attempt)
        raise ReplayError(f"the app tried to {attempt}, but a replay is offline and isolated")


def _is_in(module: str, packages: tuple[str, ...]) -> bool:
    return any(f"{module}.".startswith(f"{name}.") for name in packages)


def _may_signal(pid: int, signal: int) -> bool:
    """A replay has a session of its own, which its children share."""
    if sys.platform == "win32":
        return pid == os.getpid()
    try:
        return not signal or os.getsid(abs(pid)) == os.getsid(0)
    except OSError:
        return pid != -1
