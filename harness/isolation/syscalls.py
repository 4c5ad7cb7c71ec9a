"""The Linux system calls by which a process can change something outside itself, or read a file."""

from __future__ import annotations

import platform
from typing import Literal, NamedTuple

# For each processor: its column in the table, and what seccomp calls it.
_COLUMN, ARCHITECTURE = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}.get(
    platform.machine(), (0, 0)
)

_Path = tuple[int | None, int | None]  # positions of a descriptor and of a path relative to it


class Syscall(NamedTuple):
    """What a system call may change, and which of its arguments say where."""

    # Landlock can refuse an `entry`, which adds or removes a name, and `content`, but not `attributes`.
    kind: Literal["entry", "content", "attributes", "connect", "sendto", "sendmsg", "sendmmsg", "kill"]
    paths: tuple[_Path, ...] = ()
    flags: int | None = None  # the position of `open`'s
    creates_folder: bool = False


_NAMED, _AT, OPEN_FILE = ((None, 0),), ((0, 1),), ((0, None),)
# With the numbers on x86-64 and on ARM64, which lacks the older calls.
_TABLE: dict[str, tuple[int, int | None, Syscall]] = {
    "open": (2, None, Syscall("content", _NAMED, flags=1)),
    "openat": (257, 56, Syscall("content", _AT, flags=2)),
    "creat": (85, None, Syscall("content", _NAMED)),
    "mkdir": (83, None, Syscall("entry", _NAMED, creates_folder=True)),
    "mkdirat": (258, 34, Syscall("entry", _AT, creates_folder=True)),
    "mknod": (133, None, Syscall("entry", _NAMED)),
    "mknodat": (259, 33, Syscall("entry", _AT)),
    "rmdir": (84, None, Syscall("entry", _NAMED)),
    "unlink": (87, None, Syscall("entry", _NAMED)),
    "unlinkat": (263, 35, Syscall("entry", _AT)),
    "rename": (82, None, Syscall("entry", ((None, 0), (None, 1)))),
    "renameat": (264, 38, Syscall("entry", ((0, 1), (2, 3)))),
    "renameat2": (316, 276, Syscall("entry", ((0, 1), (2, 3)))),
    "link": (86, None, Syscall("entry", ((None, 0), (None, 1)))),
    "linkat": (265, 37, Syscall("entry", ((0, 1), (2, 3)))),
    "symlink": (88, None, Syscall("entry", ((None, 1),))),
    "symlinkat": (266, 36, Syscall("entry", ((1, 2),))),
    "truncate": (76, 45, Syscall("attributes", _NAMED)),  # Landlock has it only from Linux 6.2
    "chmod": (90, None, Syscall("attributes", _NAMED)),
    "fchmod": (91, 52, Syscall("attributes", OPEN_FILE)),
    "fchmodat": (268, 53, Syscall("attributes", _AT)),
    "fchmodat2": (452, 452, Syscall("attributes", _AT)),
    "chown": (92, None, Syscall("attributes", _NAMED)),
    "lchown": (94, None, Syscall("attributes", _NAMED)),
    "fchown": (93, 55, Syscall("attributes", OPEN_FILE)),
    "fchownat": (260, 54, Syscall("attributes", _AT)),
    "utime": (132, None, Syscall("attributes", _NAMED)),
    "utimes": (235, None, Syscall("attributes", _NAMED)),
    "futimesat": (261, None, Syscall("attributes", _AT)),
    "utimensat": (280, 88, Syscall("attributes", _AT)),
    "setxattr": (188, 5, Syscall("attributes", _NAMED)),
    "lsetxattr": (189, 6, Syscall("attributes", _NAMED)),
    "fsetxattr": (190, 7, Syscall("attributes", OPEN_FILE)),
    "removexattr": (197, 14, Syscall("attributes", _NAMED)),
    "lremovexattr": (198, 15, Syscall("attributes", _NAMED)),
    "fremovexattr": (199, 16, Syscall("attributes", OPEN_FILE)),
    "connect": (42, 203, Syscall("connect")),
    "sendto": (44, 206, Syscall("sendto")),
    "sendmsg": (46, 211, Syscall("sendmsg")),
    "sendmmsg": (307, 269, Syscall("sendmmsg")),
    "kill": (62, 129, Syscall("kill")),
}

WATCHED: dict[int, Syscall] = {
    number: call for *numbers, call in _TABLE.values() if (number := numbers[_COLUMN]) is not None
}


class Read(NamedTuple):
    """Numbers are positions of arguments. A `name` that is not first follows a folder's descriptor."""

    kind: Literal["open", "look", "run", "enter"]
    name: int
    flags: int | None = None
    follows: bool = True  # a link, unless the flags say otherwise
    output: int | None = None
    size: int = 0  # of the output in bytes; 0 if the next argument limits it and the result gives it


_STAT, _STATX, _STATFS = (144, 128)[_COLUMN], 256, 120
_READS: dict[str, tuple[int, int | None, Read]] = {
    "open": (2, None, Read("open", 0, flags=1)),
    "openat": (257, 56, Read("open", 1, flags=2)),
    "stat": (4, None, Read("look", 0, output=1, size=_STAT)),
    "lstat": (6, None, Read("look", 0, follows=False, output=1, size=_STAT)),
    "newfstatat": (262, 79, Read("look", 1, flags=3, output=2, size=_STAT)),
    "statx": (332, 291, Read("look", 1, flags=2, output=4, size=_STATX)),
    "statfs": (137, 43, Read("look", 0, output=1, size=_STATFS)),
    "access": (21, None, Read("look", 0)),
    "faccessat": (269, 48, Read("look", 1)),
    "faccessat2": (439, 439, Read("look", 1, flags=3)),
    "readlink": (89, None, Read("look", 0, follows=False, output=1)),
    "readlinkat": (267, 78, Read("look", 1, follows=False, output=2)),
    "execve": (59, 221, Read("run", 0)),
    "execveat": (322, 281, Read("run", 1, flags=4)),
    "chdir": (80, 49, Read("enter", 0)),
}
READING: dict[int, Read] = {
    number: call for *numbers, call in _READS.values() if (number := numbers[_COLUMN]) is not None
}

# io_uring_setup, openat2, setxattrat and removexattrat. Their users fall back on the calls above.
UNAVAILABLE = (425, 437, 463, 466)
SECCOMP = (317, 277)[_COLUMN]
