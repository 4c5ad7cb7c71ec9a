"""The end of a child's output, for the message about its crash.

The output is held in memory, never in a file. A child that dies cannot scrub it, so the child
announces each secret down the same pipe as it learns it, and the parent scrubs with those.
"""

from __future__ import annotations

import collections
import contextlib
import json
import os
import re
import sys
import threading
from pathlib import Path
from typing import IO, Self

from harness.formats.outcome import Pairs
from harness.secrets.rekeying import Rekeying
from harness.secrets.scrubber import Secrets

_VARIABLE = "AGNO_PORT_LISTENER"
_LINES_KEPT = 200  # far more than are shown, since a secret may span lines
_LONGEST_LINE = 1 << 20
_SECONDS_FOR_THE_REST = 2  # a process that has left the child's group may hold the pipe open


class OutputTail:
    """The parent's side, as a context manager around the child's life.

    The child gets `environ` among its variables. It writes to the descriptor `pipe` or, except on
    Windows, opens `path`, which is a named pipe.
    """

    def __init__(self, path: Path) -> None:
        self._tag = os.urandom(8).hex()
        self.environ = {_VARIABLE: self._tag}
        self._secrets = Secrets(os.environ, rekeying=Rekeying((), Pairs()))
        self._lines: collections.deque[str] = collections.deque(maxlen=_LINES_KEPT)
        if sys.platform == "win32":
            reading, self.pipe = os.pipe()
        else:
            os.mkfifo(path)
            reading = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # or it would wait for a writer
            self.pipe = os.open(path, os.O_WRONLY)
            os.set_blocking(reading, True)
        self._reader = threading.Thread(target=self._read, args=(os.fdopen(reading, "rb"),), daemon=True)
        self._reader.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        os.close(self.pipe)

    def lines(self, count: int) -> list[str]:
        """The last lines, scrubbed. Call it after the `with` block."""
        self._reader.join(_SECONDS_FOR_THE_REST)
        text: str = self._secrets.scrub("".join(self._lines.copy()))
        return text.splitlines()[-count:]

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe:
            while line := pipe.readline(_LONGEST_LINE):
                said, tag, announcement = line.decode(errors="replace").partition(self._tag)
                if said:
                    self._lines.append(said)
                if tag:
                    with contextlib.suppress(ValueError):  # the child died while it wrote
                        self._learn(**json.loads(announcement))

    def _learn(self, value: str = "", mark: str = "", pattern: str | None = None) -> None:
        if pattern is None:
            self._secrets.add_stand_in(value, mark)
        else:
            self._secrets.patterns.append(re.compile(pattern))


def announce(secrets: Secrets) -> None:
    """Tell the parent each secret, now and as it is found. Not in a live run, which has the terminal."""
    tag = os.environ.pop(_VARIABLE, None)
    if tag is None:
        return
    pipe = os.dup(2)  # the app may point standard error at a file

    def say(**entry: str) -> None:
        os.write(pipe, f"{tag}{json.dumps(entry)}\n".encode())

    for pattern in secrets.patterns:
        say(pattern=pattern.pattern)
    secrets.set_listener(lambda value, mark: say(value=value, mark=mark))
