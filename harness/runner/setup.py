"""Setting this process up to run a job's target: paths, environment and seams. None of it can be undone."""

from __future__ import annotations

import copy
import functools
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.capture.nondeterminism.sources import Nondeterminism
from harness.capture.player import Player
from harness.capture.recorder import Recorder
from harness.capture.renewer import Renewer
from harness.capture.seams import environment, functions, install
from harness.capture.storage.disk import LiveDisk, RenewalDisk, ReplayDisk
from harness.capture.tracebacks import Tracebacks
from harness.errors import BadInput
from harness.formats import recording, storage, trace
from harness.formats.outcome import Unported
from harness.formats.recording import Recording
from harness.formats.scenario import GIVEN
from harness.formats.trace import Place
from harness.frameworks import adapters
from harness.frameworks.protocol import Replay, Scheduling, Turns
from harness.patching.frames import count_as_app
from harness.runner import apply_port, langgraph_json, loading, output_tail
from harness.runner.edits import Edits
from harness.runner.job import Job
from harness.runner.known_secrets import known_secrets
from harness.runner.target import Target
from harness.secrets.marks import has_unnamed_mark, marks_in, variables_named_in, with_variables_filled
from harness.secrets.rekeying import Rekeying, Renumbering
from harness.values.frozen import Frozen
from harness.values.thaw import CannotRebuild, thaw

_TRACING_SWITCHES = ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2")


class RunSetup:
    """A process that is ready for the app. Creating one installs the tape, and `load` imports the app."""

    def __init__(
        self, job: Job, locate: Callable[[], Place], scratch: Path, player: type[Player] = Player
    ) -> None:
        self._job = job
        self.scenario = apply_port.scenario_of(job)
        self._original = langgraph_json.launch(self.scenario.settings.target, self.scenario.root)
        self._launch = (
            langgraph_json.launch(job.target, Path(job.target_root or ".")) if job.target else self._original
        )
        os.environ.update(self._original.env | self._launch.env)
        recorded = None if job.mode == "record" else recording.load(self.scenario.recording_path)
        self.recorded, rekeying = recorded, None
        if recorded is not None and job.mode == "replay":
            known, is_old = self._as_recorded(recorded), recorded.version == 1
            rekeying = Rekeying(known, job.rekeyed, lambda: locate().task, is_format_1=is_old)
        elif recorded is not None:
            self._old_marks = marks_in(storage.plain(recorded))
            marks = self._old_marks | marks_in(storage.plain(trace.load(self.scenario.trace_path)))
            rekeying = Renumbering(self._as_recorded(recorded), marks, lambda: locate().task)
        self.secrets = known_secrets(self.scenario, rekeying)
        output_tail.announce(self.secrets)
        self.environment = environment.EnvironmentWatch(self.secrets, self.scenario.root)
        os.environ.update(self.scenario.settings.env)
        self.tape: Recorder | Player
        self.disk: LiveDisk | ReplayDisk
        is_alike = job.mode != "replay" or job.has_workflow
        # An older recording may have run an Agno Workflow without tracing it.
        self.scheduling = Scheduling(job.port, None, is_alike) if is_alike or job.target else None
        self.unported = Unported()
        self.edits: Edits | None = None
        if recorded is None:
            self.tape = Recorder(self.secrets, locate)
            self.disk = LiveDisk(self.tape, self.scenario.root, scratch)
        elif job.mode == "renew":
            self._prepare_renewal(recorded, locate, scratch)
        else:
            environment.restore(recorded, self.secrets, self.scenario.settings.env)
            os.environ.update(dict.fromkeys(_TRACING_SWITCHES, "false"))
            options = apply_port.match_options(job, self.scenario, recorded.origin)
            self.tape = player(recorded.calls, self.secrets, locate, options, follows_spawns=not job.is_timed)
            if job.overlaps_branches:
                self.scheduling = Scheduling(job.port, self.tape, is_alike)
            self.replay = Replay(
                self.tape, self.tape, recorded.threads, bool(job.target), recorded.raced_reads
            )
            self.disk = ReplayDisk(
                self.tape,
                self.scenario.root,
                scratch,
                recorded,
                is_timed=job.is_timed,
                reads_natively=job.reads_natively,
            )
            if job.edits:
                self.edits = Edits(job.edits, self.disk.sandbox.overlay)
        self.nondeterminism = Nondeterminism(self.tape, locate, recorded)
        replayed = recorded if self.tape.is_replay else None
        self.tracebacks = Tracebacks(self.tape, replayed.tracebacks if replayed else None)
        self.tracebacks.install()
        self.environment.install(replayed.environment.secrets if replayed else ())
        self.disk.watch_programs(install.install(self.tape))
        if isinstance(self.tape, Renewer):
            adapters.renew(self.tape, self.replay)
        elif isinstance(self.tape, Recorder):
            self.earlier_threads = adapters.record(self.tape)
        else:
            adapters.replay(self.replay)
        if (caller := self.scenario.settings.caller) and caller.store:
            adapters.share_stores(self.tape, is_live=recorded is None)
        if job.takeover:
            adapters.take_over()
        self.overlap_plan: str | Path | None = None
        if job.is_timed or job.overlap == "":  # a timed round waits for no call, so it has nothing to gain
            adapters.overlap(None)
        elif job.mode == "replay" and not (job.is_baseline or job.target):
            self.overlap_plan = job.overlap or self.scenario.overlap_plan
            if self.overlap_plan:
                adapters.overlap(str(self.overlap_plan))
        if job.is_baseline:
            adapters.leave_to_langgraph(self.unported)

    def _prepare_renewal(self, old: Recording, locate: Callable[[], Place], scratch: Path) -> None:
        environment.restore_for_a_renewal(old, self.secrets)
        options = apply_port.match_options(self._job, self.scenario, old.origin)
        player = Player(old.calls, self.secrets, locate, options)
        player.detail_log.is_recorded = self._old_marks.__contains__
        old_trace = trace.load(self.scenario.trace_path)
        self.tape = tape = Renewer(old, old_trace, player, self.secrets, locate, repeats=self._job.repeats)
        self.disk = disk = RenewalDisk(tape, self.scenario.root, scratch, old)
        self.replay, self.earlier_threads = Replay(player, tape, old.threads), old.threads
        if old.readings:  # the copies have a temporary folder of their own
            old.readings.temporary_folder = old.readings.temporary_folder or tempfile.gettempdir()
        tape.on_match = lambda call, old_call: self.nondeterminism.tracker.continue_as(call, old_call)
        tape.has_private_files = disk.has_private_files

    def load(self, turns: Callable[[], Turns] | None = None) -> Target:
        """Import the app. `turns` takes the place of the scenario's."""
        settings, root = self.scenario.settings, self.scenario.root
        reference = self._launch.reference
        for source in (loading.split(one)[0] for one in (self._original.reference, reference)):
            if not loading.is_file(source):
                count_as_app(source)
        os.chdir(root)
        # The target's own folder ends up first, so that a port never runs the original's modules unawares.
        folders = [*self._original.folders, root, *map(_home_of, settings.captures), self._job.target_root]
        for folder in filter(None, [*folders, *self._launch.folders, _home_of(reference)]):
            loading.open_to_imports(Path(folder))
        on_defined = {}
        for name in settings.captures:
            source, attribute = loading.split(name)
            path = _file_to_capture_in(source, is_port=self._job.target is not None)
            if attribute and loading.is_file(reference) and path == Path(reference).resolve():
                on_defined[attribute] = functools.partial(self._capture_in, name)
            else:
                own_copy = f"{path}:{attribute}" if path and attribute and loading.is_file(source) else name
                functions.capture(self.tape, name, loading.resolve(own_copy))
        return Target(
            reference,
            has_input=settings.input is not None
            and settings.caller is None,  # or it goes to a factory's graph
            is_async=settings.is_async,
            is_served=self._original.is_served,
            index=(self._launch if self._launch.is_served else self._original).index,
            turns=turns or self._turns,
            port=settings.port,
            caller=settings.caller,
            checkpoints=lambda: self.with_secrets(settings.checkpoints),
            on_defined=on_defined,
        )

    def home(self) -> str | None:
        """The folder of the target's module, once that is loaded."""
        source = loading.split(self._launch.reference)[0]
        is_file = loading.is_file(source)
        file = self.scenario.root / source if is_file else getattr(sys.modules.get(source), "__file__", None)
        return os.path.dirname(file) if file else None

    def input(self) -> Any:
        """A fresh copy, since a run may change it."""
        return self.with_secrets(self.scenario.settings.input)

    def config(self) -> dict[str, Any]:
        return dict(self.with_secrets(self.scenario.settings.config))

    def _turns(self) -> list[dict[str, Any]]:
        turns = self.scenario.settings.turns
        return list(self.with_secrets(turns)) if turns else []

    def secret_variables(self) -> set[str]:
        """Those that the scenario refers to."""
        settings = self.scenario.settings
        return variables_named_in([getattr(settings, name) for name in GIVEN])

    def _as_recorded(self, recorded: Recording) -> Iterator[tuple[str | None, Frozen]]:
        """Whatever may hold a secret that came from no variable. Few files do, and they can be long."""
        if has_unnamed_mark(storage.read_text(self.scenario.recording_path)):
            for call in recording.with_inner_calls(recorded.calls):
                yield call.place.task, call.request
                yield from ((call.place.task, effect.answer) for effect in call.effects)
            for query in (query for database in recorded.databases for query in database.queries):
                yield query.place.task, {"sql": query.sql, "parameters": query.parameters}
        path = self.scenario.trace_path
        if path.exists() and has_unnamed_mark(storage.read_text(path)):
            yield None, {"trace": storage.plain(trace.load(path))}

    def _capture_in(self, name: str, module: ModuleType) -> None:
        functions.capture(self.tape, name, loading.attribute_of(module, name))

    def with_secrets(self, value: Any) -> Any:
        names = variables_named_in(value)
        known = self.secrets.by_variable() | dict(os.environ) if names else {}  # a .env file will do
        for name in names:
            if name not in known:
                raise BadInput(f"{self.scenario.settings_path}: set {name}, which it refers to as a secret")
            self.secrets.add(known[name], name)
        value = with_variables_filled(copy.deepcopy(value), known)
        try:
            return thaw(value) if self.scenario.settings.caller else value
        except CannotRebuild as error:
            raise BadInput(f"{self.scenario.settings_path}: {error}") from error


def _home_of(reference: str) -> Path | None:
    """The folder that a file's imports start from; None for a module."""
    source, attribute = loading.split(reference)
    if not loading.is_file(source):
        return None
    path = loading.existing_file(source)
    return path.parent if attribute is None else loading.import_name(path)[0]


def _file_to_capture_in(source: str, *, is_port: bool) -> Path | None:
    """The file that the app gets when it imports `source`. For a port, that may be its own copy."""
    named = loading.existing_file(source) if loading.is_file(source) else None
    if named and not is_port:
        return named
    return (
        loading.file_of_module(loading.import_name(named)[1] if named else source, map(Path, sys.path))
        or named
    )
