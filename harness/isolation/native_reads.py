"""Answering, from a replay's overlay, the system calls by which native code and programs read files.

It runs in the supervisor. A call whose path leads through nothing that the overlay changes goes on as it
is. Any other is made here, on the private version, and the caller gets the result: a descriptor through
the filter, or a structure written to its memory. What cannot be done for another process is refused:
running a file, entering a folder, and listing a folder that is partly real and partly private.
"""

from __future__ import annotations

import ctypes
import errno
import os
import stat
import struct

from harness.isolation import kernel, paths, syscalls
from harness.isolation.overlay import Overlay

_IS_WAITING, _ADD_DESCRIPTOR = 0x80082102, 0x40182103  # ioctls, the first as every kernel accepts it
_AT_NO_FOLLOW = 0x100
_LARGEST_OUTPUT = 1 << 16


class Unanswerable(Exception):
    """A read that cannot be made for another process. Its text is worded as "list /srv/inbox"."""


class NativeReads:
    """Answers the reading system calls of one replay."""

    def __init__(self, overlay: Overlay, notices: int) -> None:
        self._overlay, self._notices = overlay, notices

    def answer(self, id: int, thread: int, number: int, arguments: list[int], path: str) -> int | None:
        """The result of the call, or minus its error; None if the real file gives the same.

        `path` is absolute, and may start in a private folder that the caller has open.
        """
        call = syscalls.READING[number]
        flags = 0 if call.flags is None else arguments[call.flags]
        follows = call.follows and not flags & (os.O_NOFOLLOW if call.kind == "open" else _AT_NO_FOLLOW)
        seen = self._overlay.seen_as(path)
        differs = seen != path

        def locate(part: str) -> str:
            nonlocal differs
            differs |= (place := self._overlay.locate(part)) != part
            return place

        try:
            found = paths.resolve(seen, locate, follows=follows or path.endswith("/"))
            place = locate(found) + "/" * path.endswith("/")
        except OSError as error:
            return self._answered(-(error.errno or 0)) if differs else None
        if call.kind == "open" and flags & os.O_DIRECTORY and not flags & os.O_PATH:
            self._require_listable(found)
        if not differs or place == path:  # the latter starts in a private folder, and stays there
            return None
        if call.kind in ("run", "enter") and paths.status(place):
            raise Unanswerable(f"{call.kind} {found}, which the run has changed,")
        try:
            if call.kind == "open":
                return self._answered(self._open(id, found, place, flags))
            return self._answered(self._repeat(id, thread, number, arguments, place))
        except OSError as error:
            return self._answered(-(error.errno or 0))

    def _answered(self, result: int) -> int:
        self._overlay.note_native_read()
        return result

    def _require_listable(self, folder: str) -> None:
        try:
            names = self._overlay.names(folder) if self._overlay.locate(folder) == folder else None
            is_same = names is None or set(names) == set(os.listdir(folder))
        except OSError:  # as the call itself will find
            return
        if not is_same:
            raise Unanswerable(f"list {folder}, whose entries the run has changed,")

    def _open(self, id: int, found: str, place: str, flags: int) -> int:
        import fcntl  # which Windows lacks

        mode = os.lstat(place).st_mode
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode) or (stat.S_ISLNK(mode) and not flags & os.O_PATH)):
            raise Unanswerable(f"open {found}, which is no ordinary file,")  # a pipe would keep us waiting
        descriptor = os.open(place, flags & 0x7FFFFFFF & ~os.O_PATH)  # the filter passes on no such one
        try:
            request = bytearray(struct.pack("QIIII", id, 0, descriptor, 0, flags & os.O_CLOEXEC))
            return int(fcntl.ioctl(self._notices, _ADD_DESCRIPTOR, request))
        finally:
            os.close(descriptor)

    def _repeat(self, id: int, thread: int, number: int, arguments: list[int], place: str) -> int:
        import fcntl

        call = syscalls.READING[number]
        if call.kind != "look":  # there is nothing to run or enter
            raise paths.error(errno.ENOENT)
        repeated: list[int | bytes | ctypes.Array[ctypes.c_char]] = list(arguments)
        repeated[call.name] = os.fsencode(place)
        if call.output is None:
            return kernel.call(number, *repeated)
        output = repeated[call.output] = ctypes.create_string_buffer(_LARGEST_OUTPUT)
        if not call.size:
            repeated[call.output + 1] = min(arguments[call.output + 1], _LARGEST_OUTPUT)
        result = kernel.call(number, *repeated)
        memory = os.open(f"/proc/{thread}/mem", os.O_WRONLY)
        try:
            fcntl.ioctl(self._notices, _IS_WAITING, struct.pack("Q", id))  # so the memory is still its own
            os.pwrite(memory, output.raw[: call.size or result], arguments[call.output])
        finally:
            os.close(memory)
        return result
