"""Explores unchanged apps from one recording each, and fails on a divergence or on memory that grows."""

import argparse
import contextlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import psutil

from benchmarks import manual
from benchmarks.explore import claims, refunds
from harness.formats import scenario

_FIXTURES = Path(__file__).parents[2] / "fixtures"
_RECORDINGS = {"trading_desk": "chinese", "research_team": "first_draft", "support_desk": "double_charge"}
_COMMAND = (sys.executable, "-m", "harness")
_VARIATIONS = 5000
_SLOWEST = 20  # variations a second that the last search is given time for
_MOST_GROWTH = 1.25  # of the first process's memory, from the second quarter of that search to its end


@dataclass
class Search:
    app: str
    exit_code: int
    output: str
    seconds: float
    memory: list[int]  # of the command's own process, each second

    @property
    def variations(self) -> int:
        return int(self._found(r"^([\d,]+) variations in").replace(",", ""))

    @property
    def rate(self) -> float:
        return self.variations / int(self._found(r" variations in (\d+) s"))

    @property
    def faults_of_ports(self) -> int:
        """A port that was written by hand is not the unchanged app, and may really differ."""
        return len(re.findall(r"^diverged .* as ", self.output, re.MULTILINE))

    @property
    def has_failed(self) -> bool:
        alarms = len(re.findall(r"^(diverged|refused|stale) ", self.output, re.MULTILINE))
        return alarms > self.faults_of_ports or self.exit_code != bool(alarms)

    def row(self) -> list[object]:
        reached, edges = map(int, self._found(r"^coverage .*?(\d+ of \d+) edges").split(" of "))
        recorded = reached - int(self._found(r"^coverage .* edges \((\d+) only") or 0)
        counts = (
            recorded,
            reached,
            edges,
            f"{self.variations:,}",
            f"{self.rate:.1f}",
            self._found(r"(\d+) kept"),
        )
        return [self.app, *counts, f"{self.seconds:.0f}", self._found(r"not reached: (.*)")]

    def _found(self, pattern: str) -> str:
        return next(iter(re.findall(pattern, self.output, re.MULTILINE)), "")


def search(app: str, folder: Path, *options: str) -> Search:
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryFile("w+", encoding="utf-8") as log:
        started, memory = time.perf_counter(), []
        command = subprocess.Popen(
            [*_COMMAND, "explore", folder, "--out", out, "--keep-going", *options], stdout=log
        )
        while command.poll() is None:
            with contextlib.suppress(psutil.Error, subprocess.TimeoutExpired):
                memory.append(psutil.Process(command.pid).memory_info().rss)
                command.wait(1)
        log.seek(0)
        found = Search(app, command.returncode, log.read(), time.perf_counter() - started, memory)
    print(found.output, flush=True)
    return found


def small_graph(title: str, app: ModuleType, seconds: int) -> Search:
    with tempfile.TemporaryDirectory() as project:
        shutil.copy(str(app.__file__), Path(project, "app.py"))
        given = ("--input", json.dumps(app.INPUT), "--turns", json.dumps(app.TURNS))
        subprocess.run([*_COMMAND, "record", "app:graph", "--out", "s", *given], cwd=project, check=True)
        return search(title, Path(project, "s"), "--seconds", str(seconds))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.explore", description=__doc__)
    parser.add_argument("scenarios", nargs="*", type=Path, help="one recorded scenario of each further app")
    parser.add_argument("--update-docs", action="store_true", help="write the table to reports/benchmarks.md")
    arguments = parser.parse_args()
    found = [search(app, _FIXTURES / app / "scenarios" / name) for app, name in _RECORDINGS.items()]
    found += [search(scenario.load(one).root.name, one) for one in arguments.scenarios]
    found.append(small_graph("claims, 8 nodes", claims, 60))
    left = _VARIATIONS - sum(one.variations for one in found)
    found.append(small := small_graph("refunds, 4 nodes", refunds, max(60, left // _SLOWEST)))

    if failed := [f"{one.app}: exit {one.exit_code}" for one in found if one.has_failed]:
        sys.exit(", ".join(failed))
    headings = [
        "App",
        "Edges recorded",
        "Reached",
        "Of",
        "Variations",
        "A second",
        "Kept",
        "Seconds",
        "Not reached",
    ]
    early, late = small.memory[len(small.memory) // 4], max(small.memory)
    text = (
        f"{manual.setting('langgraph')}.\n\n{manual.table(headings, (one.row() for one in found))}\n"
        f"None of the {sum(one.variations for one in found):,} variations diverged on an unchanged app. "
        f"Faults found in the listed ports: {sum(one.faults_of_ports for one in found)}. In the last search, "
        f"the command's own process held {early / 2**20:.0f} MiB after a quarter of the time, "
        f"and {late / 2**20:.0f} MiB at most.\n"
    )
    print(text, end="")
    if arguments.update_docs:
        manual.update("benchmarks.md", "explore", text)
    if late / early > _MOST_GROWTH:
        sys.exit(f"memory is not flat: it grew {late / early:.2f} times")


if __name__ == "__main__":
    main()
