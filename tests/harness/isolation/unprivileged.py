"""Run a command as GitHub's runners would: not as root, and with no way to make a namespace."""

import ctypes
import errno
import os
import platform
import struct
import subprocess
import sys

UNSHARE, SETNS = {"x86_64": (272, 308), "aarch64": (97, 268)}[platform.machine()]
REFUSE, ALLOW = (6, 0, 0, 0x50000 | errno.EPERM), (6, 0, 0, 0x7FFF0000)
PROGRAM = [(0x20, 0, 0, 0), (0x15, 1, 0, UNSHARE), (0x15, 0, 1, SETNS), REFUSE, ALLOW]
# Python may be installed in root's home, so the user keeps the right to read any file.
AS_NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups --inh-caps={0} --ambient-caps={0}"

if __name__ == "__main__":
    libc = ctypes.CDLL(None)
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *one) for one in PROGRAM))
    libc.prctl(38, *map(ctypes.c_ulong, (1, 0, 0, 0)))  # PR_SET_NO_NEW_PRIVS
    libc.prctl(22, ctypes.c_ulong(2), struct.pack("HP", len(PROGRAM), ctypes.addressof(program)))  # a filter
    user = AS_NOBODY.format("+dac_read_search").split() if os.geteuid() == 0 else []
    assert subprocess.run([*user, "unshare", "--user", "true"], capture_output=True).returncode
    assert subprocess.check_output([*user, "id", "-u"]).strip() != b"0"
    sys.exit(subprocess.call([*user, *sys.argv[1:]]))
