"""Use of the network that no seam captures. A live run notes it, and a replay blocks it."""

from __future__ import annotations

import ipaddress
import os
import re
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import PurePath
from typing import Any

from harness.replay import app_code
from harness.replay.call_sites import callers, module_of
from harness.replay.patching import wrap_method
from harness.replay.tape import Tape

_SENDING = ("socket.connect", "socket.sendto", "socket.sendmsg")
_LOOKING_UP = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr", "socket.getnameinfo")
# The position of the command among the event's arguments.
_STARTING = {"subprocess.Popen": 1, "os.system": 0, "os.posix_spawn": 1, "os.spawn": 2, "os.exec": 1}
_PROCESS_PLUMBING = ("subprocess", "os", "asyncio", "anyio", "contextlib", "concurrent", "threading")
_HARMLESS_PROGRAMS = {"uname", "clear", "cls", "chcp", "stty", "tput"}
_NETWORK_PROGRAMS = {"curl", "wget", "ssh", "scp", "sftp", "rsync", "nc", "ping", "psql", "mysql"}
_SHELL_SYNTAX = re.compile(r"[;&|`$\n]")

_TRACING_MODULES = ("langsmith._internal._background_thread", "langsmith.run_trees")
_TRACING_METHODS = re.compile(r"Client\._?(create_run|update_run|\w*ingest|send_\w*multipart_req)")
_STORAGE_MODULES = ("langgraph.checkpoint.", "langgraph.store.")

_is_excused: ContextVar[bool] = ContextVar("is_excused", default=False)


def is_tracing_upload() -> bool:
    """Whether the running code is LangSmith reporting on the run, which is not the app's doing."""
    for frame in callers():
        module = module_of(frame)
        if module in _TRACING_MODULES or (
            module == "langsmith.client" and _TRACING_METHODS.match(frame.f_code.co_qualname)
        ):
            return True
    return False


class Guard:
    def __init__(self, tape: Tape, *, is_offline: bool) -> None:
        self._tape = tape
        self.is_offline = is_offline

    def report(self, attempt: str) -> None:
        """Returns only if the attempt may go ahead."""
        if _is_excused.get() or self._tape.is_below_a_client():
            return
        if is_tracing_upload():
            if self.is_offline:
                raise ConnectionRefusedError("a replay is offline")
        elif self.is_offline or not _is_saver_or_store():  # a replay keeps those in memory
            self._tape.reaches_out(attempt)

    @contextmanager
    def excused(self) -> Iterator[None]:
        """For traffic that a seam accounts for in its own way."""
        token = _is_excused.set(True)
        try:
            yield
        finally:
            _is_excused.reset(token)

    def install(self) -> None:
        watchers: dict[str, Callable[[str, tuple[Any, ...]], None]] = {
            **dict.fromkeys(_SENDING, lambda _, arguments: self._sending(arguments[1])),
            **dict.fromkeys(_LOOKING_UP, lambda _, arguments: self._looking_up(arguments[0])),
            **dict.fromkeys(_STARTING, lambda event, arguments: self._starting(arguments[_STARTING[event]])),
        }

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event in watchers:
                watchers[event](event, arguments)

        def send(original: Callable[..., Any], *args: Any) -> Any:
            self._sending(args[-1])
            return original(*args)

        sys.addaudithook(audit)
        if self.is_offline:  # these look up a host's name before they raise their audit event
            for name in ("connect", "connect_ex", "sendto"):
                wrap_method(socket.socket, name, send)

    def _sending(self, address: Any) -> None:
        if address is None:
            return  # on a socket that is connected already
        for frame in callers():
            module = module_of(frame)
            is_own_pipe = module.startswith("multiprocessing") and not isinstance(address, tuple)
            # Where the system has no socket pairs, Python makes one through loopback, for asyncio.
            if is_own_pipe or (module == "socket" and frame.f_code.co_name.endswith("socketpair")):
                return
        self.report(f"reach {':'.join(map(str, address[:2])) if isinstance(address, tuple) else address}")

    def _looking_up(self, host: Any) -> None:
        name = host[0] if isinstance(host, tuple) else host
        name = os.fsdecode(name) if isinstance(name, bytes) else name
        if name not in (None, "", "localhost") and not _is_local_address(name):
            self.report(f"reach {name}")

    def _starting(self, command: Any) -> None:
        """What a program does is out of sight. Libraries run harmless ones, so those are let through."""
        line = command if isinstance(command, (str, bytes, os.PathLike)) else None
        words = [os.fsdecode(word) for word in ([line] if line is not None else command)]
        if words[1:2] == ["-c"] and PurePath(words[0]).name == "sh":
            line, words = words[2], words[2:]
        program = PurePath((words[0].split() or [""])[0] if line is not None else words[0]).stem.strip("\"'")
        if program in _HARMLESS_PROGRAMS and not _SHELL_SYNTAX.search(" ".join(words)):
            return
        starter = next((frame for frame in callers() if not _is_process_plumbing(module_of(frame))), None)
        if program in _NETWORK_PROGRAMS or starter is None or app_code.is_app(starter):
            self.report(f"run the program {program}")


def _is_process_plumbing(module: str) -> bool:
    return any(f"{module}.".startswith(f"{name}.") for name in (__package__, *_PROCESS_PLUMBING))


def _is_local_address(name: str) -> bool:
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return False
    return address.is_loopback or address.is_unspecified


def _is_saver_or_store() -> bool:
    for frame in callers():
        if app_code.is_app(frame):
            return False
        if module_of(frame).startswith(_STORAGE_MODULES):
            return True
    return False
