"""Which branches of the app's own code a run takes, as coverage.py sees them."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import coverage

from harness.frameworks.names import ENGINE_PACKAGE
from harness.patching.frames import is_app_code

_OURS = [str(Path(__file__).parents[2] / package / "*") for package in ("harness", ENGINE_PACKAGE)]


class Branches:
    """It is set up once, and then watches one run in each fork."""

    def __init__(self) -> None:
        self._coverage = coverage.Coverage(data_file=None, config_file=False, branch=True, omit=_OURS)
        self._coverage.set_option("run:disable_warnings", ["no-data-collected", "trace-changed"])
        with self.watching():
            self._collector: Any = self._coverage._collector

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with self._coverage.collect():
            yield

    def taken(self) -> dict[str, list[tuple[int, int]]]:
        """By file, each jump from a line to a line. A function's start and end are negative."""
        found: dict[str, list[tuple[int, int]]] = {}
        # In place of its database, which would cost as much as a small run.
        self._collector.covdata = SimpleNamespace(add_arcs=found.update, add_file_tracers=lambda _: None)
        self._collector.flush_data()
        return {file: sorted(found[file]) for file in sorted(found) if found[file]}

    def files_seen(self) -> list[str]:
        return list(self._collector.should_trace_cache)

    def decide_on(self, files: Iterable[str]) -> None:
        """Whether to watch each. Every fork would otherwise decide that again, at more cost than its run."""
        with self.watching():
            for file in files:
                exec(compile("", file, "exec"), {})


def app_files() -> list[str]:
    files = ((name, vars(module).get("__file__")) for name, module in list(sys.modules.items()) if module)
    return sorted({file for name, file in files if file and file.endswith(".py") and is_app_code(name, file)})
