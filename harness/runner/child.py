"""The child process that runs one job under observation."""

from __future__ import annotations

import json
import os
import threading
import traceback
import uuid
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.capture.order import moments, waits
from harness.capture.player import Player
from harness.capture.recorder import Recorder
from harness.capture.renewer import Renewer
from harness.capture.storage.disk import LiveDisk, ReplayDisk
from harness.errors import BadInput
from harness.formats import overlap, storage
from harness.formats.outcome import Outcome, OverlapUse, Refusal
from harness.formats.recording import stored_parts
from harness.formats.trace import AGNO_PORT, Trace
from harness.frameworks import adapters
from harness.frameworks.database_addresses import comes_from
from harness.observe import early_tasks
from harness.observe.observer import Observer
from harness.runner import live_start, loading
from harness.runner.job import Job
from harness.runner.live import Watchers, live_outcome
from harness.runner.setup import RunSetup
from harness.secrets.scrubber import Secrets
from harness.values.failures import describe
from harness.values.freeze import freeze
from harness.values.frozen import Frozen

_SECONDS_TO_EXIT = 5  # enough for the app's exit handlers


def main(job_path: Path, outcome_path: Path) -> None:
    job, setup = Job.model_validate(json.loads(job_path.read_bytes())), None
    if job.judge_socket is not None:
        live_start.wait_for_the_judge(job.judge_socket)
    try:
        observer = Observer(is_live=job.mode == "record")
        if job.mode == "self-test":
            adapters.observe(observer)
            answer = _without_a_run(bad_input=adapters.self_test(observer))
        else:
            setup = RunSetup(job, observer.locate, job_path.parent)
            observe(job, setup, observer)
            outcome = run(job, setup, observer, lambda: setup.load().prepare(setup.config())(setup.input())())
            answer = scrubbed(outcome, setup, observer)
    except BadInput as error:
        answer = _without_a_run(bad_input=str(error))
    except Exception:  # the app's errors end up in the trace
        crash = traceback.format_exc().rstrip()
        answer = _without_a_run(crash=(setup.secrets if setup else Secrets(os.environ)).scrub(crash))
    try:
        storage.write_files({outcome_path: storage.dumps("outcome", 1, answer, is_for_people=False)})
    except BadInput as error:
        refusal = _without_a_run(bad_input=f"the run cannot be stored: {str(error).partition(': ')[2]}")
        storage.write_files({outcome_path: storage.dumps("outcome", 1, refusal)})
    # A thread that the app leaves running would keep this process, and the user, waiting for ever.
    deadline = threading.Timer(_SECONDS_TO_EXIT, os._exit, [0])
    deadline.daemon = True
    deadline.start()


def _without_a_run(*, bad_input: str | None = None, crash: str | None = None) -> Any:
    return storage.plain(Outcome(Trace("", []), bad_input=bad_input, crash=crash))


def _unused_plan(setup: RunSetup, trace: Trace) -> str | None:
    """A project's plan may be for another of its targets. Any other must be for a graph that has run."""
    if not (setup.overlap_plan and AGNO_PORT in trace.engines()):
        return None
    plan, settings = overlap.loads(storage.read_text(Path(setup.overlap_plan))), setup.scenario.settings
    if not settings.overlap and plan.target not in (None, settings.target):
        return None
    nodes = [node for group in plan.groups for stage in group.stages for node in stage.nodes]
    lacking = min(([node for node in nodes if node not in run.nodes] for _, run in trace.all_runs()), key=len)
    return (
        f"The overlap plan {setup.overlap_plan} does not fit the graph: it has no node '{lacking[0]}'"
        if lacking
        else None
    )


def _storable_parts(player: Player, setup: RunSetup) -> list[list[str]]:
    secrets = setup.secrets.values()
    environment = setup.environment.values_of(setup.environment.summary((), (), ()).not_stored)
    taken = map(player.fingerprints.get, range(len(player.calls)))
    return [stored_parts(one.storable(secrets, environment)) if one else [] for one in taken]


def scrubbed(outcome: Outcome, setup: RunSetup, observer: Observer) -> Frozen:
    """As it leaves this process."""
    plain = storage.plain(replace(outcome, fingerprints={}))
    early_tasks.with_final_places(plain, observer.early_tasks)
    answer = setup.secrets.scrub(setup.nondeterminism.generated.with_live_folder(plain))
    answer["fingerprints"] = {str(position): one for position, one in outcome.fingerprints.items()}
    answer["files_run"] = storage.plain(setup.edits.files_run() if setup.edits else [])
    answer["rekeyed"] = storage.plain(setup.secrets.rekeyed())  # only now: scrubbing pairs the keys
    return answer


def observe(job: Job, setup: RunSetup, observer: Observer) -> None:
    observer.original_node = setup.scenario.settings.port.original_node
    observer.reader_stopped = setup.tape.follow_readers()
    observer.run_callers_live = setup.tape.run_enclosing_calls_live
    if job.mode == "replay":  # a recording is evidence of the graph's own order
        observer.overlap = OverlapUse()
    adapters.observe(observer, setup.scheduling)
    waits.follow(observer.locate)


def run(job: Job, setup: RunSetup, observer: Observer, app: Callable[[], Any]) -> Outcome:
    """`app` loads and runs the target, and gives its result."""
    trace = Trace(uuid.uuid4().hex, observer.runs, stores=observer.stores, details=observer.details)
    bad_input = failure = None
    try:
        trace.result = freeze(app())
    except BadInput as error:
        bad_input = str(error)
    except (Exception, SystemExit) as error:
        trace.error, failure = describe(error), loading.explain(error)
    if observer.faults:
        raise observer.faults[0]

    bad_input = bad_input or _unused_plan(setup, trace)
    trace.written = setup.disk.finish(setup.home(), observer.savers)
    trace.generated = observer.generated_in(trace.result)
    trace.moments = moments.noted()
    outcome = Outcome(
        trace,
        problems=setup.tape.ledger(),
        refusals=[Refusal(*refusal) for refusal in observer.refused],
        borrowed=sorted(observer.borrowed),
        unported=setup.unported,
        bad_input=bad_input,
        failure=failure,
    )
    if isinstance(setup.tape, Recorder):
        assert isinstance(setup.disk, LiveDisk)
        watchers = Watchers(setup.tape, setup.disk, setup.tracebacks, setup.nondeterminism, setup.environment)
        given, variables = setup.scenario.settings.given(), setup.secret_variables()
        outcome = live_outcome(watchers, outcome, given, setup.earlier_threads, variables)
        recording = outcome.recording
        assert recording is not None
        recording.origin.note = job.note
        environment = setup.environment.values_of(recording.environment.not_stored)
        if isinstance(setup.tape, Renewer):
            setup.tape.keep_from_the_old(recording)
            outcome = replace(outcome, spent=setup.tape.spent())
        for kind, database in observer.savers:
            if comes_from(database, environment):  # so it is another on another machine
                trace.written.savers.pop(kind, None)
        return outcome
    assert isinstance(setup.disk, ReplayDisk)
    sandbox = setup.disk.sandbox
    hidden_versions, native_readers = setup.disk.hidden_from_native_code()
    details, sent_secrets = setup.tape.details()
    observer.details += details
    assert observer.overlap is not None
    replayed = replace(
        outcome,
        overlap=observer.overlap,
        made=setup.tape.made,
        sent_secrets=sent_secrets,
        fingerprints={position: one.parts for position, one in setup.tape.fingerprints.items()},
        storable_parts=_storable_parts(setup.tape, setup) if job.stores_fingerprints else [],
        reruns=setup.tape.reruns(),
        is_enforced=sandbox.is_enforced,
        reads_natively=sandbox.overlay.has_native_reads(),
        hidden_versions=hidden_versions,
        native_readers=native_readers,
    )
    return early_tasks.without_the_abandoned(replayed, observer.early_tasks)
