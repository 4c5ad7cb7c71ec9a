"""`pytest --quick` skips each test that starts a process or a server. A browser is a process too.

It does so at the attempt itself, so that no list of slow tests has to be kept.
"""

import contextlib
import socket
import sys

import pytest

_STARTING_A_PROCESS = ("subprocess.Popen", "os.fork", "os.posix_spawn", "os.system")
_REASON = "it starts a process or a server"
_attempts = []
_is_on = False


def install():
    global _is_on
    _is_on = True
    sys.addaudithook(_audit)


def skip():
    """Ahead of code that cannot be left at the attempt. Playwright would leave its event loop running."""
    if _is_on:
        pytest.skip(_REASON)


@contextlib.contextmanager
def skipping_after_an_attempt():
    """Around code that may swallow the skip, as the command does."""
    before = len(_attempts)
    try:
        yield
    finally:
        if len(_attempts) > before:
            pytest.skip(_REASON)


def _audit(event, arguments):
    if event in _STARTING_A_PROCESS or (event == "socket.bind" and arguments[0].family == socket.AF_INET):
        _attempts.append(event)
        pytest.skip(_REASON)
