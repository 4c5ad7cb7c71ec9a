"""Recording many scenarios, each from a run of its own on an input of its own."""

import shutil
from pathlib import Path

from harness.formats import recording, scenario, storage, trace
from harness.runner.job import Job
from harness.runner.process import run_job

_GOODS = ("tea", "rice", "墨水", "paper", "thread", "lamp oil", "salt")


def record(project: Path, count: int) -> list[Path]:
    """Those that `project` already holds are kept."""
    project.mkdir(parents=True, exist_ok=True)
    shutil.copy(Path(__file__).with_name("orders.py"), project)
    folders = [project / "scenarios" / f"{number:04}" for number in range(count)]
    for number, folder in enumerate(folders):
        if not (folder / scenario.SETTINGS_FILE).exists():
            items = [f"{_GOODS[(number + n) % len(_GOODS)]} no. {number}" for n in range(1 + number % 4)]
            _record(folder, {"target": "orders.py:graph", "root": "../..", "input": {"items": items}})
    return folders


def _record(folder: Path, values: dict[str, object]) -> None:
    """In a fork, which a timeout asks for. `agno-port record` would import LangGraph for each."""
    settings = scenario.edit(folder, f"version = {scenario.VERSION}\n", values)
    outcome = run_job(Job(mode="record", folder=str(folder.resolve()), settings=settings), timeout=120)
    assert outcome.recording is not None and outcome.failure is None, outcome.failure
    storage.write_files(
        {
            folder / scenario.RECORDING_FILE: recording.dumps(outcome.recording),
            folder / scenario.TRACE_FILE: trace.dumps(outcome.trace),
            folder / scenario.SETTINGS_FILE: settings,
        }
    )
