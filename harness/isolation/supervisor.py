"""The judge's side of the seccomp filter: a thread that allows or refuses each call that the kernel holds.

It cannot be in the replay's own process, where native code may hold Python's lock during the call.
A replay connects to a socket in its scratch folder and hands over the filter's descriptor. On that
connection it is then told of each call that is refused, while the caller still waits. Calls that only
read are answered by `native_reads.py`.

This guards against accidents. It is no defence against code that is written to get out.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import re
import select
import socket
import struct
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from harness.isolation import paths, syscalls
from harness.isolation.kernel import SHARED_MEMORY
from harness.isolation.native_reads import NativeReads, Unanswerable
from harness.isolation.overlay import Overlay

SWITCH = "AGNO_PORT_KERNEL_ISOLATION"
LONGEST_MESSAGE = 1 << 16

_SOCKET = "supervisor"
_RECEIVE, _SEND = 0xC0502100, 0xC0182101  # ioctls
_NOTICE, _ANSWER = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_CONTINUE = 1
_AT_FDCWD = -100
_DNS = 53
_LONGEST_PATH = 4096
_SIZE_OF_MMSGHDR = 64
_SECONDS_TO_NOTE = 0.25  # for the replay to look at the caller's stack
# The system's libraries ask these for users, hosts and UUIDs, or log to them, and go on without them.
_SYSTEM_SERVICES = re.compile(r"(/var)?/run/(nscd|uuidd|systemd/(userdb|journal))/|/var/lib/sss/|/dev/log$")
_CACHES = re.compile(r"__pycache__|/fontconfig|/var/lib/libuuid/")  # likewise


class _Refused(Exception):
    """With the attempt, worded as "reach example.com", or with None if it is none of the app's doing."""

    def __init__(self, attempt: str | None, number: int = errno.EACCES) -> None:
        self.attempt, self.number = attempt, number


def is_wanted() -> bool:
    return sys.platform == "linux" and os.environ.get(SWITCH) != "off"


@contextlib.contextmanager
def supervising(scratch: Path) -> Iterator[None]:
    """Run a supervisor for the replays that use this scratch folder."""
    if not (is_wanted() and syscalls.ARCHITECTURE):
        yield
        return
    connections: dict[socket.socket, threading.Thread] = {}

    def accept() -> None:
        with contextlib.suppress(OSError):
            while True:
                connection = server.accept()[0]
                connections[connection] = threading.Thread(target=_serve, args=(connection, str(scratch)))
                connections[connection].start()

    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        with _address(str(scratch)) as address:
            server.bind(address)
        server.listen()
        (acceptor := threading.Thread(target=accept)).start()
        try:
            yield
        finally:
            server.shutdown(socket.SHUT_RDWR)
            acceptor.join()
            for connection, thread in connections.items():
                with connection:
                    connection.shutdown(socket.SHUT_RDWR)
                    thread.join()


def connect(scratch: str) -> socket.socket | None:
    """The replay's end of the connection, if it has a supervisor."""
    if not os.path.exists(os.path.join(scratch, _SOCKET)):
        return None
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with _address(scratch) as address:
        connection.connect(address)
    return connection


@contextlib.contextmanager
def _address(scratch: str) -> Iterator[str]:
    """A socket's path has to be short, and the folder's may be long."""
    folder = os.open(scratch, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{_SOCKET}"
    finally:
        os.close(folder)


def _serve(connection: socket.socket, scratch: str) -> None:
    import fcntl  # which Windows lacks

    with contextlib.suppress(OSError, IndexError), contextlib.ExitStack() as stack:  # the replay has ended
        pid = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        connection.send(b"yes" if _can_inspect(pid) else b"no")
        folder, descriptors, *_ = socket.recv_fds(connection, LONGEST_MESSAGE, 1)
        notices = descriptors[0]
        stack.callback(os.close, notices)  # from then on, the kernel fails each such call by itself
        policy, poll = (
            _Policy(Overlay(os.fsdecode(folder), os.path.realpath(scratch)), pid, notices),
            select.poll(),
        )
        poll.register(connection, 0)
        poll.register(notices, select.POLLIN)
        while poll.poll() == [(notices, select.POLLIN)]:
            with contextlib.suppress(FileNotFoundError, InterruptedError):  # the caller was killed meanwhile
                fcntl.ioctl(notices, _RECEIVE, notice := bytearray(_NOTICE.size))
                id, thread, _, number, _, _, *arguments = _NOTICE.unpack(notice)
                try:
                    result = policy.result(id, thread, number, arguments)
                except _Refused as refused:
                    result = -refused.number
                    if refused.attempt:
                        is_its_own = os.path.exists(f"/proc/{pid}/task/{thread}")
                        _tell(connection, thread if is_its_own else 0, refused.attempt)
                answer = (0, 0, _CONTINUE) if result is None else (max(result, 0), min(result, 0), 0)
                fcntl.ioctl(notices, _SEND, _ANSWER.pack(id, *answer))


def _tell(connection: socket.socket, thread: int, attempt: str) -> None:
    replies = select.poll()
    replies.register(connection, select.POLLIN)
    while replies.poll(0) and connection.recv(1):  # those that came late
        pass
    connection.send(json.dumps([thread, attempt]).encode())
    replies.poll(_SECONDS_TO_NOTE * 1000)


def _can_inspect(pid: int) -> bool:
    """The count of filters came with Linux 5.9, after all else that is needed."""
    try:
        os.close(os.open(f"/proc/{pid}/mem", os.O_RDONLY))
    except OSError:
        return False
    return _filters_of(pid) is not None


def _filters_of(pid: int) -> int | None:
    with contextlib.suppress(OSError):
        if found := re.search(rb"Seccomp_filters:\s*(\d+)", Path(f"/proc/{pid}/status").read_bytes()):
            return int(found[1])
    return None


class _Policy:
    """Decides on each system call that the kernel holds for one replay."""

    def __init__(self, overlay: Overlay, pid: int, notices: int) -> None:
        self._overlay, self._reads = overlay, NativeReads(overlay, notices)
        self._scratch, self._filters = overlay.scratch, _filters_of(pid) or 0
        self._shared_before = set(os.listdir(SHARED_MEMORY) if os.path.isdir(SHARED_MEMORY) else ())

    def result(self, id: int, thread: int, number: int, arguments: list[int]) -> int | None:
        """None lets the call go on. It raises `_Refused`."""
        try:
            read = syscalls.READING.get(number)
            if read and not (read.kind == "open" and arguments[read.name + 1] & paths.WRITE_FLAGS):
                return self._answer_read(id, thread, number, arguments)
            call = syscalls.WATCHED[number]
            if call.kind == "kill":
                self._check_signal(_signed(arguments[0]), _signed(arguments[1]))
            for descriptor, name in call.paths:
                folder = _AT_FDCWD if descriptor is None else _signed(arguments[descriptor])
                text = b"" if name is None else _read(thread, arguments[name], _LONGEST_PATH)
                self._check_path(thread, folder, os.fsdecode(text.partition(b"\0")[0]), call)
            for address in _addresses(thread, call, arguments):
                self._check_address(thread, _signed(arguments[0]), address, call)
        except Unanswerable as attempt:
            raise _Refused(f"{attempt} from native code or a program") from None
        except (OSError, struct.error) as error:
            is_gone = not os.path.exists(f"/proc/{thread}/cwd")
            raise _Refused(
                None if is_gone else f"make a system call that cannot be inspected ({error})"
            ) from None
        return None

    def _answer_read(self, id: int, thread: int, number: int, arguments: list[int]) -> int | None:
        if self._overlay.is_empty():
            return None
        position = syscalls.READING[number].name
        path = os.fsdecode(_read(thread, arguments[position], _LONGEST_PATH).partition(b"\0")[0])
        if not path or paths.is_within(path, self._overlay.trees):  # as SQLite names its copies
            return None
        if not os.path.isabs(path):
            try:
                start = os.readlink(_start(thread, _signed(arguments[0]) if position else _AT_FDCWD))
            except FileNotFoundError:  # no such descriptor, as the call itself will find
                return None
            if self._overlay.is_internal(start):
                return None
            path = os.path.join(start, path)
        return self._reads.answer(id, thread, number, arguments, path) if os.path.isabs(path) else None

    def _check_signal(self, target: int, signal: int) -> None:
        filters = _filters_of(abs(target)) if target else None
        if signal and filters is not None and filters < self._filters:  # so it is none of the replay's
            raise _Refused(f"signal the process {abs(target)}", errno.EPERM)

    def _check_path(self, thread: int, folder: int, name: str, call: syscalls.Syscall) -> None:
        if call.kind == "content" and paths.is_device(name):
            return
        path = _absolute(thread, folder, name, follows=call.kind != "entry")
        if paths.is_within(path, self._scratch) or path.startswith(f"/proc/{thread}/"):
            return  # the latter is a pipe or the like, or one of the thread's own settings
        above, last = os.path.split(path)
        if above == SHARED_MEMORY and last not in self._shared_before:
            return
        if call.creates_folder and os.path.exists(path):
            raise _Refused(None, errno.EEXIST)
        raise _Refused(None if _CACHES.search(path) else f"change {path} from native code or a program")

    def _check_address(self, thread: int, descriptor: int, address: bytes, call: syscalls.Syscall) -> None:
        family = struct.unpack_from("H", address)[0] if len(address) > 1 else socket.AF_UNSPEC
        if family in (socket.AF_UNSPEC, socket.AF_NETLINK):  # to disconnect, or to ask the kernel
            return
        if family == socket.AF_UNIX:
            name = os.fsdecode(address[2:].partition(b"\0")[0])
            if name and paths.is_within(_absolute(thread, _AT_FDCWD, name, follows=True), self._scratch):
                return
            attempt = f"reach {name or 'an abstract socket'}"
            raise _Refused(None if _SYSTEM_SERVICES.match(name) else attempt, errno.ECONNREFUSED)
        if family not in (socket.AF_INET, socket.AF_INET6):
            raise _Refused(f"reach an address of family {family}", errno.ECONNREFUSED)
        host = socket.inet_ntop(family, address[4:8] if family == socket.AF_INET else address[8:24])
        attempt = f"reach {host}:{(port := int.from_bytes(address[2:4]))}"
        is_probe = call.kind == "connect" and port != _DNS and _is_probe(thread, descriptor, host)
        raise _Refused(None if is_probe else attempt, errno.ECONNREFUSED)


def _is_probe(thread: int, descriptor: int, host: str) -> bool:
    """To sort the addresses of localhost, the C library connects a UDP socket to each. It sends nothing."""
    protocol = os.getxattr(f"/proc/{thread}/fd/{descriptor}", "system.sockprotoname")
    return protocol.startswith(b"UDP") and host.removeprefix("::ffff:") in (
        "127.0.0.1",
        "::1",
        "0.0.0.0",
        "::",
    )


def _addresses(thread: int, call: syscalls.Syscall, arguments: list[int]) -> Iterator[bytes]:
    places = {"connect": [arguments[1:3]], "sendto": [arguments[4:6]]}.get(call.kind, [])
    for index in range({"sendmsg": 1, "sendmmsg": min(_signed(arguments[2]), 1024)}.get(call.kind, 0)):
        places.append(list(struct.unpack("PI", _read(thread, arguments[1] + index * _SIZE_OF_MMSGHDR, 12))))
    return (_read(thread, pointer, min(_signed(size), 128)) for pointer, size in places)


def _start(thread: int, folder: int) -> str:
    return f"/proc/{thread}/cwd" if folder == _AT_FDCWD else f"/proc/{thread}/fd/{folder}"


def _absolute(thread: int, folder: int, name: str, *, follows: bool) -> str:
    start = _start(thread, folder)
    path = re.sub(r"^/proc/(self|thread-self)/", f"/proc/{thread}/", os.path.join(start, name)).rstrip("/")
    if follows or not name:
        return os.path.realpath(path)
    return os.path.normpath(os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path)))


def _read(thread: int, pointer: int, size: int) -> bytes:
    if not pointer or size <= 0:
        return b""
    memory = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        return os.pread(memory, size, pointer)
    finally:
        os.close(memory)


def _signed(word: int) -> int:
    """An argument that is an `int` in C."""
    return int.from_bytes((word & 0xFFFFFFFF).to_bytes(4), signed=True)
