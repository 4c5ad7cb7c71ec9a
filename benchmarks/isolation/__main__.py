"""`python -m benchmarks.isolation [APP...]` prints a table, of all the apps in `apps.py` by default."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.isolation import apps
from harness.check.record import record
from harness.check.scenario import check
from harness.measure.measure import measure
from harness.measure.sides import Sides
from harness.runner.process import PYTHON


def reported(name: str) -> list[float]:
    """The seconds on LangGraph and on the engine, as `report` takes them."""
    record(Path("case"), {"target": f"apps:{name}", "input": {"total": 0}}, origin=None, force=False)
    result = check(Path("case"))
    if (measured := measure(result, in_depth=False)) is None:
        raise SystemExit(f"{name}: {result.verdict}")
    sides = measured.baseline, measured.candidate
    if failure := measured.baseline.failure or measured.candidate.failure:
        raise SystemExit(f"{name}: {failure}")
    return [side.latency.median for side in sides if side.latency]


def bare(name: str) -> list[float]:
    folders = [f"{name}/{side}" for side in ("langgraph", "ported")]
    for folder in folders:
        Path(folder).mkdir(parents=True)
    script = str(Path(__file__).with_name("bare.py"))
    sides = Sides(module=script, folders=folders, are_forks=False, python=(sys.executable,), timeout=120)
    Path("sides").write_text(sides.model_dump_json())
    subprocess.run([*PYTHON, Sides.__module__, "sides", "unused"], check=True)
    return [float(Path(folder, "median").read_text()) for folder in folders]


def main(names: list[str]) -> None:
    print("| App | By itself, ms | Ratio | In a report, ms | Ratio |\n|---|--:|--:|--:|--:|")
    for name in names or [app.__name__ for app in apps.APPS]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            shutil.copy(apps.__file__, folder)
            apps.make_data()
            pairs = bare(name), reported(name)
        cells = [f"{old * 1000:.2f} / {new * 1000:.2f} | {old / new:.2f}x" for old, new in pairs]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
