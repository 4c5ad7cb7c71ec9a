"""Making the recording of a live run that is over, from all that has watched it."""

from __future__ import annotations

import dataclasses
import datetime
from collections.abc import Collection
from typing import NamedTuple

from harness.capture.http.messages import without_measures
from harness.capture.nondeterminism.sources import Nondeterminism
from harness.capture.recorder import Recorder
from harness.capture.seams.environment import EnvironmentWatch
from harness.capture.storage.disk import LiveDisk
from harness.capture.tracebacks import Tracebacks
from harness.formats import storage
from harness.formats.outcome import Outcome
from harness.formats.recording import Environment, Origin, Recording, with_inner_calls
from harness.formats.trace import Trace
from harness.frameworks.protocol import SavedThreads
from harness.runner import preloading
from harness.secrets.marks import marks_in, variables_named_in
from harness.values.frozen import Frozen
from harness.versions import installed_versions


class Watchers(NamedTuple):
    recorder: Recorder
    disk: LiveDisk | None
    tracebacks: Tracebacks
    nondeterminism: Nondeterminism
    environment: EnvironmentWatch


def live_outcome(
    watchers: Watchers,
    seen: Outcome,
    given: dict[str, Frozen],
    threads: SavedThreads,
    secret_variables: Collection[str] = (),
) -> Outcome:
    """`seen`, with its recording. `secret_variables` are those that the scenario refers to."""
    recorder, secrets = watchers.recorder, watchers.recorder.secrets
    recording, marks = _recording_of(watchers, seen.trace, given, threads, secret_variables)
    details, sent_secrets = recorder.details(recording.calls, marks)
    if seen.trace.details is not None:
        seen.trace.details += details
    environment = watchers.environment.values_of(recording.environment.not_stored)
    return dataclasses.replace(
        seen,
        recording=recording,
        sent_secrets=sent_secrets,
        fingerprints=recorder.fingerprints(recording.calls, secrets.values(), environment),
        changed_memory=recorder.changed_memory(recording.calls),
        failed_inside=recorder.swallowed_model_errors(),
    )


def _recording_of(
    watchers: Watchers,
    trace: Trace,
    given: dict[str, Frozen],
    threads: SavedThreads,
    secret_variables: Collection[str],
) -> tuple[Recording, set[str]]:
    """With the marks that it will hold."""
    recorder, secrets = watchers.recorder, watchers.recorder.secrets
    made = recorder.calls()
    now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    origin = Origin(now, installed_versions(), list(recorder.models), libraries=preloading.imported())
    recording = Recording(trace.recording_id, origin, Environment(), made, threads=threads, given=given)
    recording.raced_reads = recorder.raced_reads
    if watchers.disk:
        watchers.disk.store(recording)
    stored = secrets.scrub([storage.plain(recording), storage.plain(trace)])
    recording.tracebacks = watchers.tracebacks.stacks(stored)
    # Only now is every secret known, and with it what would give one away.
    recording.readings = watchers.nondeterminism.readings(made, stored)
    for call in with_inner_calls(made):
        if call.kind == "http" and call.response and "body" in call.response:
            call.response = without_measures(call.request, call.response, secrets)
    # A secret that reached a request is needed again, even if the app never asked for it by name.
    needed = variables_named_in(stored).union(secret_variables)
    recording.environment = watchers.environment.summary(recorder.model_settings, recorder.models, needed)
    return recording, marks_in([stored[0], recording.environment.values])
