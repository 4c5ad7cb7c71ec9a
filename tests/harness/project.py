"""A user's project in a temporary folder, and the `agno-port` command run inside it."""

import contextlib
import functools
import io
import json
import os
import re
import shutil
import sys
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from harness import cli
from harness.check import record
from harness.check import scenario as check
from harness.measure import measure
from harness.runner import preloading, process
from tests import NO_CERTIFICATES, quick

APPS = Path(__file__).with_name("apps")

# No key, proxy or tracing switch of the machine's reaches an app.
_INHERITED = ("PATH", "SYSTEMROOT", "TMPDIR", "TEMP", "LANG")


class Result(NamedTuple):
    code: int
    output: str


def run_as_a_fork(job, timeout):
    """In place of `run_job`, it spares a live run the imports of a new process."""
    return process.run_job(job, timeout or 120)


class Project:
    """A live run is a fork of the template that has the providers' libraries which the project imports.

    Without `preloads_live` it imports them itself. With `real_processes` it is a new process, as a user's is.
    """

    def __init__(
        self, root: Path, *apps: str, real_processes: bool = False, preloads_live: bool = True
    ) -> None:
        self.root = root
        self._run_live = process.run_job if real_processes else self._run_live_as_a_fork
        self._preloads_live = preloads_live
        self.originals = {}  # those that `check_with_one_baseline` shares
        self._baselines = {}
        self.replays = []  # the outcome of each that this process has waited for
        root.mkdir(exist_ok=True)
        for app in ("outside", *apps):
            shutil.copy(APPS / f"{app}.py", root)

    def write(self, name: str, text: str) -> None:
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text, encoding="utf-8")
        # Python would miss an edit of the same size within the same second.
        shutil.rmtree((self.root / name).parent / "__pycache__", ignore_errors=True)

    def read(self, name: str) -> str:
        return (self.root / name).read_text(encoding="utf-8")

    def files(self, scenario: str = "s") -> dict[str, str]:
        return {path.name: path.read_text(encoding="utf-8") for path in (self.root / scenario).iterdir()}

    def calls(self, scenario: str = "s") -> list:
        return check.load_recorded(check.scenarios.load(self.root / scenario))[0].calls

    def trace(self, scenario: str = "s"):
        return check.load_recorded(check.scenarios.load(self.root / scenario))[1]

    def live_calls(self) -> list[str]:
        """What has asked the apps' outside world so far, in a live run or in a replay."""
        return (self.read("live.log") + self.written_in_replays("live.log")).splitlines()

    def written_in_replays(self, name: str) -> str:
        files = (file for one in self.replays if one.trace.written for file in one.trace.written.files)
        return "".join(file.text for file in files if file.path == f"./{name}")

    def run(self, *arguments: str, **environ: str) -> Result:
        output, code = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="", write_through=True), 0
        with (
            self._inside(environ),
            patch.object(sys, "argv", ["agno-port", *arguments]),
            contextlib.redirect_stdout(output),
            contextlib.redirect_stderr(output),
        ):
            try:
                cli.main()
            except SystemExit as exit:
                code = exit.code
        return Result(code, output.buffer.getvalue().decode())

    def record(self, target: str, *options: str, input=None, out: str = "s", **environ: str) -> Result:
        """Record a scenario that has to replay."""
        given = () if input is None else ("--input", json.dumps(input))
        result = self.run("record", target, "--out", out, *given, *options, **environ)
        assert result.code == 0 and "warning" not in result.output, result.output
        return result

    def judge(self, candidate: str | None = None, scenario: str = "s"):
        return self.result(candidate, scenario).verdict

    def result(self, candidate: str | None = None, scenario: str = "s"):
        """The result for an unchanged scenario. Its baseline runs once, however many candidates follow."""
        run_job = process.run_job

        def run_baseline_once(job, timeout):
            if job.target or job.takeover:
                return run_job(job, timeout)
            if job.folder not in self._baselines:
                self._baselines[job.folder] = run_job(job, timeout)
            return self._baselines[job.folder]

        with self._inside({}), patch.object(check, "run_job", run_baseline_once):
            return check.check(Path(scenario), candidate)

    def report_briefly(self, *arguments: str) -> Result:
        """`report` with the fewest rounds, and without the sizes after import, which take new processes."""
        with (
            patch.object(measure, "measure_all", functools.partial(measure.measure_all, seconds=0.01)),
            patch.object(measure, "_add_import_sizes"),
        ):
            return self.run("report", *arguments)

    def check_with_one_baseline(self, *arguments: str) -> Result:
        """`check` of an unchanged original. All such checks share its baseline, as listed candidates do."""
        load = check.load_original

        def load_once(folder, *, against_recorded):
            if (key := (folder, against_recorded)) not in self.originals:
                self.originals[key] = load(folder, against_recorded=against_recorded)
            return self.originals[key]

        with patch.object(check, "load_original", load_once):
            return self.run("check", *arguments)

    def _run_live_as_a_fork(self, job, timeout):
        if self._preloads_live:
            source = b"\n".join(path.read_bytes() for path in self.root.glob("*.py") if path.is_file())
            imported = [name.decode() for name in re.findall(rb"(?m)^(?:from|import) (\w+)", source)]
            job = job.model_copy(update={"libraries": preloading.in_order(imported)})
        return run_as_a_fork(job, timeout)

    @contextlib.contextmanager
    def _inside(self, environ: dict[str, str]):
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ} | NO_CERTIFICATES
        read = process._read

        def noting(path):
            if (outcome := read(path)).recording is None:
                self.replays.append(outcome)
            return outcome

        with (
            quick.skipping_after_an_attempt(),
            contextlib.chdir(self.root),
            patch.dict(os.environ, inherited | {"HOME": str(self.root)} | environ, clear=True),
            patch.object(record, "run_job", self._run_live),
            patch.object(process, "_read", noting),
        ):
            yield
