"""Isolating the process of a replay. It cannot be undone.

There are three layers. The overlay takes the writes that go through Python. An audit hook blocks one
that has got past it, as by a function that a library kept from before. Where there is a supervisor,
the kernel blocks the rest, and has the reads of native code and programs answered from the overlay.
"""

from __future__ import annotations

import _thread
import contextlib
import errno
import json
import os
import select
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from harness.isolation import (
    audit,
    connections,
    databases,
    file_calls,
    imports,
    kernel,
    known_places,
    overhead,
    paths,
    supervisor,
)
from harness.isolation.overlay import Overlay, delete
from harness.patching.registry import patch

ThreadFrames = dict[int, FrameType]  # the innermost of each thread

# Audit events that change a path: for each path, its position and that of its folder's descriptor.
_CHANGING: dict[str, list[tuple[int, int | None]]] = {
    **{f"os.{name}": [(0, -1)] for name in ("mkdir", "remove", "rmdir", "chmod", "chown", "utime")},
    **{f"os.{name}": [(0, None)] for name in ("truncate", "setxattr", "removexattr", "chflags")},
    "os.rename": [(0, 2), (1, 3)],
    "os.link": [(0, 2), (1, 3)],
    "os.symlink": [(1, 2)],
    "open": [(0, None)],
    "socket.bind": [(1, None)],
    "sqlite3.connect": [(0, None)],
}


class Sandbox:
    """The isolation of this process.

    `block` is told of an attempt, such as "change /etc/hosts", in the thread that makes it. It raises.
    """

    def __init__(
        self, folder: str, scratch: str, block: Callable[[str], None], *, is_enforced: bool = False
    ) -> None:
        """Set up the first two layers. A child of the replay's makes one on the same `folder`."""
        self.overlay = Overlay(folder, scratch)
        self.is_enforced = is_enforced  # by the kernel, which a child inherits
        self._block = block
        self._owner = os.getpid()
        self._attempts = os.path.join(folder, "attempts")
        self._catch_up: Callable[[], None] = lambda: None
        self.temporary_folder = os.path.join(folder, "tmp")
        self._keep_temporary_files(self.temporary_folder)
        file_calls.install(redirect_to=self.overlay)
        imports.install()
        connections.install(on_unredirected=lambda path: block(f"open the database {path}"))
        audit.listen(_CHANGING, self._audit)
        audit.listen(["os.chdir"], lambda *_: known_places.forget())

    def enforce(
        self, note: Callable[[int, str, ThreadFrames], None], *, notes_writes: bool, filters_reads: bool
    ) -> None:
        """Add the kernel's layer, if it is to be had. `note` gets a thread's id, its attempt and all stacks.

        The id is 0 for a child process. Without `notes_writes`, a write by native code is refused but not
        noted, and other writes cost no time. Nor are an open file's attributes guarded, which SQLite sets in
        every commit. Without `filters_reads`, native code reads the real files, at no cost.
        """
        if (connection := supervisor.connect(self.overlay.scratch)) is None:
            return
        handed_over, lock = threading.Event(), threading.Lock()
        notices: list[int | None] = []
        is_ready = threading.Event()

        def catch_up() -> None:
            frames = sys._current_frames()  # first, since a caller that held Python's lock is moving on
            with lock, contextlib.suppress(BlockingIOError):
                while message := connection.recv(supervisor.LONGEST_MESSAGE, socket.MSG_DONTWAIT):
                    thread, attempt = json.loads(message)
                    note(thread, attempt, frames)
                    connection.send(b".")

        def listen() -> None:
            """This thread is older than the filter, so the filter does not hold up its sending."""
            is_ready.wait()
            for descriptor in filter(None, notices):
                socket.send_fds(connection, [os.fsencode(self.overlay.folder)], [descriptor])
                os.close(descriptor)
            handed_over.set()
            (poll := select.poll()).register(connection, select.POLLIN)
            with contextlib.suppress(OSError):
                while poll.poll() == [(connection.fileno(), select.POLLIN)]:
                    catch_up()

        can_supervise = connection.recv(8) == b"yes"
        _thread.start_new_thread(listen, ())  # unlike a Thread, the app never comes across it
        has_landlock = kernel.restrict_writes(self.overlay.scratch)
        with_writes = notes_writes or not has_landlock
        notices.append(
            kernel.filter_calls(with_writes=with_writes, with_reads=filters_reads) if can_supervise else None
        )
        is_ready.set()
        handed_over.wait()
        self.is_enforced, self._catch_up = notices != [None], catch_up
        if self.is_enforced and filters_reads:
            paths.bypass_read_filter()
        sys.dont_write_bytecode |= self.is_enforced or has_landlock

    def take_over(self) -> None:
        """In a fork that is a replay of its own. What the kernel refuses is still told to its parent."""
        self._owner, self._catch_up = os.getpid(), lambda: None

    def clear(self) -> None:
        """Forget the attempts and the temporary files of such a fork."""
        delete(self._attempts)
        for name in os.listdir(self.temporary_folder):
            delete(os.path.join(self.temporary_folder, name))

    def is_in_a_child(self) -> bool:
        return os.getpid() != self._owner

    def pass_on(self, attempt: str) -> None:
        """Hand an attempt up from a child process, whose own ledger nobody reads."""
        with open(self._attempts, "a", encoding="ascii") as file:
            file.write(json.dumps(attempt) + "\n")

    def attempts_of_children(self) -> Iterator[str]:
        """What children have passed on. By then `note` has had all that the kernel has refused."""
        self._catch_up()
        if os.path.exists(self._attempts):
            with open(self._attempts, encoding="ascii") as file:
                yield from map(json.loads, file)

    def _keep_temporary_files(self, folder: str) -> None:
        """In a real folder, where native code and programs can use them too.

        `gettempdir()` stays as it was, since libraries keep their caches under it.
        """
        os.makedirs(folder, exist_ok=True)
        shared, sanitize = tempfile.gettempdir(), vars(tempfile)["_sanitize_params"]

        def sanitized(prefix: Any, suffix: Any, dir: Any) -> Any:
            prefix, suffix, dir, kind = sanitize(prefix, suffix, dir)
            if os.fsdecode(dir) == shared:
                dir = os.fsencode(folder) if kind is bytes else folder
            return prefix, suffix, dir, kind

        patch(tempfile, "_sanitize_params", sanitized)
        os.environ["TMPDIR"] = folder

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (
            not arguments[2] & paths.WRITE_FLAGS or file_calls.is_redirected_open(sys._getframe(2))
        ):
            return
        if event not in ("open", "sqlite3.connect", "os.utime") or not known_places.is_private(arguments[0]):
            self._check_change(event, arguments)

    @overhead.counted
    def _check_change(self, event: str, arguments: tuple[Any, ...]) -> None:
        for position, folder in _CHANGING[event]:
            name = arguments[position]
            if not isinstance(name, str | bytes | os.PathLike):  # a descriptor, or a network address
                continue
            name = os.fsdecode(name)
            name = databases.file_of(name, is_uri=True) if event == "sqlite3.connect" else name
            if name and name[0] != "\0":
                self._require_inside(
                    name, None if folder is None or arguments[folder] == -1 else arguments[folder]
                )

    def _require_inside(self, name: str, folder: int | None) -> None:
        path = os.path.abspath(name) if folder is None else file_calls.resolve(name, folder, follows=False)
        if paths.is_within(path, self.overlay.scratch) or paths.is_device(path):
            return
        if not ("__pycache__" in path or (sys.pycache_prefix and paths.is_within(path, sys.pycache_prefix))):
            self._block(f"change {path}")
        elif not paths.is_within(path, sys.prefix):  # an installed library would be compiled in every replay
            raise paths.error(errno.EACCES)
