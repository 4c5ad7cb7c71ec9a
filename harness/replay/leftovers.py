"""Files that the live run wrote and a replay reads. They are real, so they may be why it differs."""

from __future__ import annotations

import datetime
import os
import sys
import time
from typing import Any

from harness.replay import app_code
from harness.replay.call_sites import Site, advice, callers
from harness.replay.readings import NS
from harness.replay.recording import Recording
from harness.replay.tape import Tape

_SECONDS_TO_END = 10  # a database may be written once more as the live process exits


class Leftovers:
    """A file counts as the live run's if it last changed while that was going on."""

    def __init__(self, tape: Tape) -> None:
        self._tape = tape
        self._readers: dict[str, Site] = {}
        self._live_run = range(0)

    def watch(self, recorded: Recording) -> None:
        if recorded.readings and (start := recorded.readings.start.get("time")):
            end = datetime.datetime.fromisoformat(recorded.origin.recorded_at).timestamp() + _SECONDS_TO_END
            self._live_run = range(start, min(int(end) * NS, time.time_ns()))
            sys.addaudithook(self._audit)

    def hints(self) -> list[str]:
        return [
            f"the app read {path}, which the live run wrote; if that is the cause, {advice(site.capture())}"
            for path, site in self._readers.copy().items()
        ]

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        is_read = event == "sqlite3.connect" or (event == "open" and not args[2] & (os.O_WRONLY | os.O_TRUNC))
        if not is_read or isinstance(args[0], int) or (path := os.fsdecode(args[0])).endswith(".pyc"):
            return
        is_leftover = os.path.isfile(path) and os.stat(path).st_mtime_ns in self._live_run
        if is_leftover and any(map(app_code.is_app, callers())):
            site = self._tape.call_sites.here()
            if self._tape.locate().task is None:
                site.functions = site.functions[:-1]  # the entry function goes on to run a graph
            self._readers.setdefault(path, site)
