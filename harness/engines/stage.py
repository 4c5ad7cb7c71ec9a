"""Setting this process up to run a job's target: paths, environment and seams. None of it can be undone."""

from __future__ import annotations

import copy
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import agno_port
from harness import scenario as scenarios
from harness.engines import loading, on_langgraph
from harness.engines.job import Job
from harness.engines.target import Target
from harness.errors import BadInput
from harness.replay import environment, functions, models, network, recording, tools
from harness.replay.player import Player
from harness.replay.recorder import Recorder
from harness.replay.secrets import Secrets, variables_named_in, with_variables_filled
from harness.trace import Place

_TRACING_SWITCHES = ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2")


class Stage:
    def __init__(self, job: Job, locate: Callable[[], Place]) -> None:
        self._job = job
        self.scenario = scenarios.parse(Path(job.folder), job.settings)
        self.secrets = Secrets(os.environ)
        self.environment = environment.EnvironmentWatch(self.secrets)
        os.environ.update(self.scenario.settings.env)
        self.tape: Recorder | Player
        if job.mode == "record":
            self.tape = Recorder(self.secrets, locate)
        else:
            recorded = recording.load(self.scenario.recording_path)
            environment.restore(recorded.environment, self.secrets)
            os.environ.update(dict.fromkeys(_TRACING_SWITCHES, "false"))
            self.tape = Player(recorded.calls, self.secrets, locate)
            network.block(self.tape)
            on_langgraph.keep_off_real_storage()
        self.environment.install()
        models.install(self.tape)
        tools.install(self.tape)
        if job.takeover:
            agno_port.takeover()

    def load(self) -> Target:
        """Import the app."""
        settings, root = self.scenario.settings, self.scenario.root
        os.chdir(root)
        _open_to_imports(root)
        if self._job.target_root is not None:
            _open_to_imports(Path(self._job.target_root))
        for name in settings.captures:
            functions.capture(self.tape, name, loading.resolve(name))
        reference = self._job.target or settings.target
        return Target(reference, has_input=settings.input is not None, is_async=settings.is_async)

    def input(self) -> Any:
        """A fresh copy, since a run may change it."""
        return self._with_secrets(self.scenario.settings.input)

    def config(self) -> dict[str, Any]:
        return dict(self._with_secrets(self.scenario.settings.config))

    def secret_variables(self) -> set[str]:
        """Those that the input and the config refer to."""
        return variables_named_in([self.scenario.settings.input, self.scenario.settings.config])

    def _with_secrets(self, value: Any) -> Any:
        for name in variables_named_in(value):
            if name not in os.environ:
                raise BadInput(f"{self.scenario.settings_path}: set {name}, which it refers to as a secret")
            self.secrets.add(os.environ[name], name)
        return with_variables_filled(copy.deepcopy(value), os.environ)


def _open_to_imports(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    theirs = folder / "harness"
    is_their_own = theirs.resolve() != Path(__file__).resolve().parents[1]
    if is_their_own and (theirs.is_dir() or theirs.with_suffix(".py").is_file()):
        # Our modules are loaded and hold each other, so the name can go to the app's.
        for name in [name for name in sys.modules if name.partition(".")[0] == "harness"]:
            sys.modules[f"_agno_port_{name}"] = sys.modules.pop(name)
