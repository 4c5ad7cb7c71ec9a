"""Times a check of 100 and of 1,000 scenarios, and fails unless time is linear and memory flat."""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks import manual
from benchmarks.scale import scenarios
from benchmarks.scale.processes import adopting
from harness.report import model
from harness.runner.forking import close_templates

_SECONDS_A_SAMPLE = 0.2
_MOST_SLOWING = 1.25  # of the last quarter's scenarios against the second's; the first holds the start-up
_MOST_GROWTH = 1.15  # of the peak, for ten times the scenarios


@dataclass
class Sample:
    verdicts: int
    cpu_seconds: float
    memory: int  # proportional set size: a page that forks share counts once
    own_memory: int  # of the command's first process
    load: float


@dataclass
class Run:
    count: int
    seconds: float
    samples: list[Sample]

    @property
    def peak(self) -> int:
        return max(sample.memory for sample in self.samples)

    def cpu_each(self, quarter: int) -> float:
        first, last = (
            next(one for one in self.samples if one.verdicts >= (self.count - 10) * end / 4)
            for end in (quarter - 1, quarter)
        )
        return (last.cpu_seconds - first.cpu_seconds) / (last.verdicts - first.verdicts)

    def row(self) -> list[str]:
        return [
            f"{self.count:,}",
            f"{self.seconds:.0f}",
            f"{max(one.cpu_seconds for one in self.samples):.0f}",
            ", ".join(f"{self.cpu_each(quarter) * 1e3:.0f}" for quarter in (2, 3, 4)),
            f"{self.peak / 2**20:.0f}",
            f"{max(one.own_memory for one in self.samples) / 2**20:.0f}",
            f"{sum(one.load for one in self.samples) / len(self.samples):.1f}",
        ]


def check(project: Path, folders: list[Path], workers: int) -> Run:
    paths = [str(folder.relative_to(project)) for folder in folders]
    options = ["--workers", str(workers), "--json", "check.json", "--junit", "check.xml"]
    log, samples, started = project / "check.log", [], time.perf_counter()
    with adopting() as descendants, log.open("wb") as output:
        command = subprocess.Popen(
            [sys.executable, "-m", "harness", "check", *paths, *options], cwd=project, stdout=output
        )
        while command.poll() is None:
            sample = Sample(log.read_bytes().count(b"scenarios/"), 0, 0, 0, os.getloadavg()[0])
            for process in descendants():
                with contextlib.suppress(psutil.Error):
                    memory = process.memory_full_info().pss
                    sample.memory += memory
                    sample.own_memory += memory * (process.pid == command.pid)
                    sample.cpu_seconds += sum(process.cpu_times()[:4])  # with the children that have ended
            samples.append(sample)
            time.sleep(_SECONDS_A_SAMPLE)
    seconds = time.perf_counter() - started
    if command.returncode or [one.path for one in model.load(project / "check.json").scenarios] != paths:
        sys.exit(f"not every scenario is at parity:\n{log.read_text()[-2000:]}")
    return Run(len(folders), seconds, samples)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="record the scenarios here, or find them here"
    )
    parser.add_argument("--update-docs", action="store_true", help="write the table to reports/benchmarks.md")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        project = arguments.keep or Path(scratch)
        folders = scenarios.record(project, 1000)
        close_templates()
        few, many = (check(project, folders[:count], arguments.workers) for count in (100, 1000))
    headings = ["Scenarios", "Seconds", "CPU seconds", "CPU ms a scenario, in quarters 2, 3, 4"]
    headings += ["Peak MiB, all processes", "Peak MiB, the first process", "Mean load"]
    text = f"{manual.setting('langgraph')}; {arguments.workers} workers.\n\n"
    text += manual.table(headings, [few.row(), many.row()])
    print(text, end="")
    if arguments.update_docs:
        manual.update("benchmarks.md", "scale", text)
    if (slowing := many.cpu_each(4) / many.cpu_each(2)) > _MOST_SLOWING:
        sys.exit(f"time is not linear: a late scenario costs {slowing:.2f} times an early one")
    if (growth := many.peak / few.peak) > _MOST_GROWTH:
        sys.exit(f"memory is not flat: it grew {growth:.2f} times")


if __name__ == "__main__":
    main()
