"""Starting a live run beside the templates that its self-test and its closing replay need.

The live run is a new process that imports everything itself. It loads the judge while the self-test runs, and
waits for the result before it touches the app. Later it names each library that a template can hold, as the
app imports it, so that the template imports that during the run instead of after it. Nothing else passes.
"""

from __future__ import annotations

import contextlib
import os
import select
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType

import wrapt

from harness.runner.preloading import LIBRARIES

_SECONDS_BETWEEN_LOOKS = 0.1  # at whether it has ended, since a fork of the app's may hold its socket open
_SECONDS_AFTER_CTRL_C = 0.25  # which has reached the run too


def pair() -> tuple[socket.socket, socket.socket]:
    """The judge's end and the live run's."""
    return socket.socketpair(type=socket.SOCK_SEQPACKET)


def run(
    command: Sequence[str],
    environ: Mapping[str, str],
    ends: tuple[socket.socket, socket.socket],
    self_test: Callable[[], None],
    preload: Callable[[str], None],
) -> int:
    """The judge's side. If `self_test` raises, none of the app has run."""
    own, far = ends
    with subprocess.Popen(command, env=environ, pass_fds=[far.fileno()]) as child:
        try:
            far.close()
            self_test()
            with contextlib.suppress(ConnectionError):
                own.send(b"go")
                while child.poll() is None:
                    if select.select([own], [], [], _SECONDS_BETWEEN_LOOKS)[0]:
                        if not (library := own.recv(256).decode()):
                            break
                        preload(library)
            return child.wait()
        except KeyboardInterrupt:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(_SECONDS_AFTER_CTRL_C)
            raise
        finally:
            child.kill()


def wait_for_the_judge(descriptor: int) -> None:
    """The live run's side."""
    os.set_inheritable(descriptor, False)
    if not os.read(descriptor, 2):
        os._exit(1)
    opened = os.fstat(descriptor)

    def announce(module: ModuleType) -> None:
        with contextlib.suppress(OSError):
            if os.path.samestat(opened, os.fstat(descriptor)):  # the app may have closed and reused it
                os.write(descriptor, module.__name__.encode())

    for library in LIBRARIES:
        wrapt.register_post_import_hook(announce, library)
