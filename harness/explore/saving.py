"""The folder of explored scenarios: writing a variation into it, and replacing those of an earlier search."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import os
import re
import shutil
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import tomlkit
from pydantic import ValidationError

from harness import signals
from harness.check import closing
from harness.check.scenario import Original, replayed_as_written, with_baseline
from harness.compare.credentials import note_new_secrets
from harness.compare.details import changed_in
from harness.errors import BadInput
from harness.explore.trials import Trial
from harness.explore.variations import Change, Variation, in_words
from harness.formats import recording as recordings
from harness.formats import scenario as scenarios
from harness.formats import storage
from harness.formats.recording import Environment
from harness.formats.scenario import Explored, Scenario
from harness.isolation import cleanup
from harness.runner.known_secrets import known_secrets
from harness.versions import has_langgraph

_LONGEST_NAME = 40
_GIVEN_NAME = re.compile(r"\w*_[0-9a-f]{6}_*")  # as `folder_for` makes them
_LONGEST_TIMEOUT = 30.0  # a port that never ends should not hold up every later check for long


class Earlier(NamedTuple):
    """A scenario that an earlier search left."""

    folder: Path
    recording: Path  # the folder of the recorded one, resolved
    variation: Variation
    has_diverged: bool
    app: tuple[Path, str]

    @property
    def is_replaceable(self) -> bool:
        """Not the test of a fix, nor one that the user has renamed, copied or linked here."""
        is_as_written = _GIVEN_NAME.fullmatch(self.folder.name) and not self.folder.is_symlink()
        return bool(is_as_written) and not self.has_diverged


class Output:
    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise BadInput(f"--out {folder}: not a folder")
        if (folder / scenarios.SETTINGS_FILE).exists():
            raise BadInput(
                f"--out {folder}: this is a scenario; name a folder for the explored ones to go into"
            )
        self.folder = folder
        self.earlier = [_earlier(one) for one in sorted(folder.glob("[!.]*/")) if scenarios.is_explored(one)]
        self.written: list[Path] = []

    @contextlib.contextmanager
    def draft(self, base: Scenario, trial: Trial, *, has_diverged: bool) -> Iterator[Path | None]:
        """The variation as a scenario in a hidden folder. None if the original does not replay it."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(prefix=".draft-", dir=self.folder))
        except OSError as error:
            raise BadInput(f"--out {self.folder}: {error.strerror}") from error
        with cleanup.removed_if_killed(str(folder.resolve())):
            try:
                writes = (_write(folder, base, trial, one, has_diverged) for one in _environments(trial))
                yield folder if any(writes) else None
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    def folder_for(self, base: Scenario, trial: Trial, about: str) -> Path:
        """Its name tells what it is `about`, and is the same for the same variation."""
        changes = json.dumps([base.folder.resolve().name, *(change.identity for change in trial.variation)])
        words = re.sub(r"\W+", "_", about).strip("_")[:_LONGEST_NAME]
        folder = self.folder / f"{words}_{hashlib.sha256(changes.encode()).hexdigest()[:6]}"
        while folder in self.written or (folder.exists() and not self._is_from(folder, base)):
            folder = folder.with_name(f"{folder.name}_")
        return folder

    def keep(self, draft: Path, folder: Path) -> None:
        with signals.postponed():
            storage.write_files({folder / name: storage.read_text(draft / name) for name in scenarios.FILES})
            self.written.append(folder)

    def remove(self, old: list[Path]) -> None:
        """Other files in these scenarios stay."""
        with signals.postponed():
            for folder in old:
                for name in scenarios.FILES:
                    (folder / name).unlink(missing_ok=True)
                with contextlib.suppress(OSError):
                    folder.rmdir()

    def _is_from(self, folder: Path, base: Scenario) -> bool:
        return any((one.folder, one.recording) == (folder, base.folder.resolve()) for one in self.earlier)


def _earlier(folder: Path) -> Earlier:
    scenario = scenarios.load_own(folder)
    explored, app = scenario.settings.explored, (scenario.root.resolve(), scenario.settings.target)
    assert explored
    try:
        variation = storage.adapter(tuple[Change, ...]).validate_json(explored.variation)
    except ValidationError:  # it was edited; the search starts without it
        variation = ()
    return Earlier(folder, (folder / explored.recording).resolve(), variation, explored.has_diverged, app)


def _environments(trial: Trial) -> Iterator[Environment]:
    """First with the variables that only this branch reads, so that a check needs no key for it either."""
    old, read = trial.recording.environment, trial.lead.environment
    known = {*old.values, *old.secrets, *old.not_stored}
    whole = Environment(
        old.values | {name: value for name, value in read.values.items() if name not in known},
        old.secrets | {name: shape for name, shape in read.secrets.items() if name not in known},
        old.not_stored + [name for name in read.not_stored if name not in known],
    )
    yield whole
    if whole.secrets != old.secrets:  # the app may have computed something from the real key
        yield dataclasses.replace(old, not_stored=sorted({*whole.not_stored, *whole.secrets.keys() - known}))


def _write(folder: Path, base: Scenario, trial: Trial, environment: Environment, has_diverged: bool) -> bool:
    text = _settings(folder, base, trial, has_diverged=has_diverged)
    scenario, seen = scenarios.parse(folder, text), trial.lead.outcome.trace
    seen = dataclasses.replace(seen, written=seen.written and seen.written.storable())
    given = known_secrets(base).scrub(scenario.settings.given())
    recording = dataclasses.replace(
        trial.recording,
        recording_id=seen.recording_id,
        environment=environment,
        given=given,
        version=recordings.VERSION,
    )
    storage.write_files({scenario.settings_path: text} | closing.files_of(scenario, recording, seen))
    original, replays = Original(scenario, recording, seen, is_being_explored=True), []
    may_vary = trial.lead.outcome.sent_secrets or any(call.body for call in recording.calls)
    for _ in range(1 + bool(may_vary)):  # two tell which secrets and which parts of a body do
        replayed = with_baseline(original) if has_langgraph() else original
        replayed = replayed if replayed.baseline else replayed_as_written(original)
        if replayed.fault or not replayed.baseline:
            return False
        replays.append(replayed.baseline.outcome)
    first, last = replays[0], replays[-1]
    note_new_secrets(recording.calls, first, last)
    for position, parts in enumerate(first.storable_parts):
        if parts and (body := recording.calls[position].body):
            body.fingerprint = parts
            body.keep_steady_parts(first.fingerprints[position], last.fingerprints[position])
    seen.unsteady = changed_in(first.trace, seen)
    storage.write_files(closing.files_of(scenario, recording, seen))
    return True


def _settings(folder: Path, base: Scenario, trial: Trial, *, has_diverged: bool) -> str:
    """The recorded scenario's, without its comments, which are about another run."""

    def from_here(path: Path) -> str:
        return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()

    scrub, given = known_secrets(base).scrub, trial.lead.given
    explored = Explored(
        recording=from_here(base.folder),
        changes=scrub(in_words(trial.variation, trial.lead.choices)),
        variation=json.dumps(
            scrub([dataclasses.asdict(one) | {"path": list(one.path)} for one in trial.variation])
        ),
        has_diverged=has_diverged,
    )
    changes = {
        "root": from_here(base.root),
        "timeout": min(base.settings.timeout, _LONGEST_TIMEOUT) if has_diverged else base.settings.timeout,
        "overlap": base.settings.overlap and from_here(base.folder / base.settings.overlap),
        "input": given["input"],
        "turns": given["turns"] or None,
        "config": given["config"] or None,
        "explored": explored.model_dump(exclude_defaults=True),
    }
    return scenarios.edit(
        folder, tomlkit.dumps(tomllib.loads(storage.read_text(base.settings_path))), changes
    )
