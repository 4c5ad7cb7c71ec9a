"""Renewing a scenario that no longer replays. The new files replace the old only once they replay."""

from __future__ import annotations

import itertools
import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from harness.check import record
from harness.check.closing import Recorded, close
from harness.check.earlier_timing import keep_times_of_files
from harness.check.scenario import load_original, own_verdict
from harness.check.verdict import Status
from harness.errors import BadInput
from harness.formats import storage
from harness.formats.outcome import Spent
from harness.formats.scenario import Scenario
from harness.isolation import cleanup
from harness.runner.job import Job
from harness.secrets import marks


@dataclass(frozen=True)
class Renewed:
    """What `renew` has to tell the user. With neither `recorded` nor `refusal`, it still replays."""

    folder: Path
    spent: Spent | None = None
    recorded: Recorded | None = None  # it was kept unless its original has a fault
    refusal: str | None = None

    @property
    def status(self) -> Status:
        return Status.STALE if self.refusal else self.recorded.status if self.recorded else Status.PARITY


def renew(folder: Path, *, repeats: bool, force: bool) -> Renewed:
    original = load_original(folder)
    scenario, fault = original.scenario, own_verdict(original)
    if fault is None:
        return Renewed(folder)
    if fault.status is Status.UNREADABLE and fault.finding:
        raise BadInput(fault.finding.summary)
    settings = storage.read_text(scenario.settings_path)
    job = Job(mode="renew", folder=str(folder.resolve()), settings=settings, repeats=repeats)
    with cleanup.scratch_folder() as copies:
        if original.recording.version == 1:
            _copy_with_numbered_marks(scenario, copies)
            job.drafts = str(copies)
        outcome = record.run_live(scenario, job)
    spent = outcome.spent
    if spent and spent.stop:
        return Renewed(folder, spent, refusal=spent.stop.summary)
    try:
        record.require_a_graph_run(scenario, outcome)
        if not force:
            record.protect_existing(scenario, outcome)
    except BadInput as error:
        return Renewed(folder, spent, refusal=str(error))
    with cleanup.scratch_folder() as drafts:
        draft = scenario.model_copy(update={"drafts": drafts})
        assert outcome.recording is not None
        own_times = keep_times_of_files(outcome.recording, original.recording)
        recorded = close(draft, outcome)
        if recorded.original.fault and own_times:
            for file, modified in own_times:
                file.modified = modified
            recorded = close(draft, outcome)
        if recorded.original.fault is None:
            storage.write_files(
                {
                    scenario.recording_path: storage.read_text(draft.recording_path),
                    scenario.trace_path: storage.read_text(draft.trace_path),
                }
            )
    return Renewed(folder, spent, recorded)


def _copy_with_numbered_marks(scenario: Scenario, folder: Path) -> None:
    """Format 1 marked a secret with its hash, which must not reach the new files."""
    numbers: defaultdict[str, int] = defaultdict(itertools.count(1).__next__)

    def numbered(mark: str) -> str | None:
        return None if marks.variable_of(mark) else marks.unnamed(numbers[mark])

    for path in (scenario.recording_path, scenario.trace_path):
        document = marks.filled(json.loads(storage.read_text(path)), numbered)
        storage.write_files({folder / path.name: json.dumps(document)})
