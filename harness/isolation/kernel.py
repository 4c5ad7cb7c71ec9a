"""Asking Linux to confine this process and all that it starts. Neither part needs privileges.

Landlock refuses writes outside the scratch folder. A seccomp filter holds each call that could reach
outside until the supervisor has allowed or refused it, which is also how an attempt gets into the
ledger. It can hold reads too, for the supervisor to answer from the overlay.

Both are a few system calls; their Python bindings are pre-releases or need a C library.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import functools
import os
import struct
from typing import Any

from harness.isolation import paths, syscalls

SHARED_MEMORY = "/dev/shm"  # where the C library keeps multiprocessing's locks

_PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 36, 38

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITE_FILE, _REFER, _TRUNCATE = 1 << 1, 1 << 13, 1 << 14
_REMOVE_AND_MAKE = 0b1_1111_1111_0000  # each kind of entry
_CONNECT_TCP = 1 << 1

_SET_MODE_FILTER = 1
_SPEC_ALLOW, _NEW_LISTENER, _WAIT_KILLABLE = 1 << 2, 1 << 3, 1 << 5
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _NOTIFY, _NO_SUCH_CALL = 0x7FFF0000, 0x7FC00000, 0x00050000 | errno.ENOSYS
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16  # offsets in `struct seccomp_data`
_X32 = 0x40000000
_AT_EMPTY_PATH = 0x1000

_Instruction = tuple[int, int, int, int]  # operation, jump if true, jump if false, operand


def restrict_writes(folder: str) -> bool:
    """Whether the kernel has Landlock."""
    try:
        version = call(_CREATE_RULESET, None, 0, 1)
    except OSError:
        return False
    on_files = _WRITE_FILE | _TRUNCATE * (version >= 3)
    on_folders = on_files | _REMOVE_AND_MAKE | _REFER * (version >= 2)
    handled = struct.pack("QQ", on_folders, _CONNECT_TCP * (version >= 4))
    ruleset = call(_CREATE_RULESET, handled, len(handled), 0)
    devices = [path for name in _names_in("/dev") if (path := f"/dev/{name}").startswith(paths.DEVICES)]
    rights = dict.fromkeys([*devices, "/dev/tty", "/dev/stdout", "/dev/stderr"], on_files)
    for path, allowed in (rights | {SHARED_MEMORY: on_folders, folder: on_folders}).items():
        with contextlib.suppress(OSError):  # it is missing, or a pipe, which needs no rule
            descriptor = paths.real.open(path, paths.real.O_PATH)
            try:
                call(_ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, descriptor), 0)
            finally:
                os.close(descriptor)
    _libc().prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    call(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
    return True


def _names_in(folder: str) -> list[str]:
    try:
        return list(paths.real.listdir(folder))
    except OSError:
        return []


def filter_calls(*, with_writes: bool, with_reads: bool) -> int | None:
    """The descriptor on which a supervisor gets the calls; None if the kernel offers none."""
    program = b"".join(struct.pack("HBBI", *instruction) for instruction in _program(with_writes, with_reads))
    buffer = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(buffer))
    _libc().prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    for wait in (_WAIT_KILLABLE, 0):  # from Linux 5.19, a signal need not interrupt a call that is held
        with contextlib.suppress(OSError):
            return call(syscalls.SECCOMP, _SET_MODE_FILTER, _NEW_LISTENER | _SPEC_ALLOW | wait, header)
    return None


def adopt_orphans() -> None:
    """Ubuntu lets a supervisor read the arguments only of its own descendants."""
    _libc().prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def _program(with_writes: bool, with_reads: bool) -> list[_Instruction]:
    notify, allow, refuse = ((_RETURN, 0, 0, action) for action in (_NOTIFY, _ALLOW, _NO_SUCH_CALL))
    program = [
        *((_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, syscalls.ARCHITECTURE), refuse),
        *((_LOAD, 0, 0, _NUMBER), (_IF_ANY_BIT, 0, 1, _X32), refuse),
    ]

    def notify_if(position: int, bits: int) -> list[_Instruction]:
        return [(_LOAD, 0, 0, _ARGUMENTS + 8 * position), (_IF_ANY_BIT, 0, 1, bits), notify, allow]

    cases = {number: [refuse] for number in syscalls.UNAVAILABLE}
    for number, watched in syscalls.WATCHED.items():
        if watched.kind == "sendto":
            cases[number] = notify_if(5, 0xFFFFFFFF)  # the length of an address
        elif with_writes or not (watched.kind in ("entry", "content") or watched.paths == syscalls.OPEN_FILE):
            cases[number] = [notify] if watched.flags is None else notify_if(watched.flags, paths.WRITE_FLAGS)
    for number, read in syscalls.READING.items() if with_reads else ():
        case = [(_LOAD, 0, 0, _ARGUMENTS), (_IF_EQUAL, 0, 1, paths.UNFILTERED), allow] if read.name else []
        if read.flags is not None:
            # An open to write stays as it was. The other is `fstat`, on what is open already.
            bits = paths.WRITE_FLAGS if read.kind == "open" else _AT_EMPTY_PATH
            action = notify if number in cases else allow
            case = [(_LOAD, 0, 0, _ARGUMENTS + 8 * read.flags), (_IF_ANY_BIT, 0, 1, bits), action, *case]
        cases[number] = [*case, notify]
    for number, case in cases.items():
        program += [(_IF_EQUAL, 0, len(case), number), *case]
    return [*program, allow]


def call(number: int, *arguments: object) -> int:
    words = (ctypes.c_long(one) if isinstance(one, int) else one for one in (number, *arguments))
    if (result := _libc().syscall(*words)) < 0:
        raise paths.error(ctypes.get_errno())
    return int(result)


@functools.cache
def _libc() -> Any:
    return ctypes.CDLL(None, use_errno=True)
