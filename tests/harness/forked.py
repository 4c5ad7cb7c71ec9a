"""Cheaper processes than users get. `Project(real_processes=True)` does without these."""

import dataclasses
from pathlib import Path
from unittest.mock import patch

from harness.runner import forking, process
from harness.runner.process import app_of as _app_of


def run_job(job, timeout):
    """A live run as a fork, like a replay. For users it is a new process, which keeps their terminal."""
    replay = forking._replay

    def only_once(*arguments):
        """What reaches the outside world must not be done again for a library that it left unused."""
        status, report = replay(*arguments)
        return status, {"imported": {}} | (report or {}) | {"unused": []}

    with patch.object(forking, "_replay", only_once):
        return process.run_job(job, timeout or 120)


def app_of(job):
    """Each test has its own copy of an app, and all of them share its libraries."""
    app = _app_of(job)
    return dataclasses.replace(app, root=str(Path(__file__).with_name("apps")), sources=app.sources[:2])
