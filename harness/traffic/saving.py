"""Storing a conversation as a scenario.

The live runs give its calls and every step. What they could not show without disturbing the server comes from
a first replay: the saved thread, what was printed and written, and the details and order of the calls. The
scenario is then closed like any other, so a second replay is held to the live steps.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.check import closing
from harness.check.earlier_ids import ids_in_the_same_places, with_ids_replaced
from harness.check.verdict import JudgeOptions, Role, Status, judge
from harness.compare.reference import Reference
from harness.errors import BadInput
from harness.formats import recording as recordings
from harness.formats import scenario as scenarios
from harness.formats import storage
from harness.formats import trace as traces
from harness.formats.outcome import Outcome
from harness.formats.recording import with_inner_calls
from harness.formats.scenario import Scenario
from harness.formats.trace import Trace
from harness.isolation import cleanup
from harness.runner.job import Job
from harness.runner.preloading import libraries_behind
from harness.runner.process import ChildFailed, run_job
from harness.traffic import merging, scrubbing
from harness.traffic.collector import Collector
from harness.traffic.conversations import Conversation, given_by
from harness.traffic.messages import Message, Order, Recorded


@dataclass
class Draft:
    """A scenario that is not on disk yet."""

    settings: str
    outcome: Outcome
    replays: bool
    left_out: list[str]


class Saver:
    def __init__(self, order: Order, collector: Collector, note: str | None) -> None:
        self._order, self._collector, self._note = order, collector, note

    def drafts(self, conversation: Conversation) -> list[Draft]:
        """One, unless its runs replay only apart, as when a file was changed between two turns."""
        whole = self._draft(conversation)
        if whole.replays or len(conversation) == 1:
            return [whole]
        apart = []
        for run in (run for run in conversation if "update" not in run.invocation.turn):
            apart.append(draft := self._draft([run]))
            if not draft.replays:
                return [whole]
        return apart

    def save(self, draft: Draft, folder: Path) -> closing.Recorded:
        return closing.close(scenarios.parse(folder, draft.settings), draft.outcome, draft.settings)

    def _draft(self, conversation: Conversation) -> Draft:
        outcome, settings, optional = self._joined(conversation, lambda position: True)
        scenario = scenarios.parse(Path(self._order.folder), settings)
        replay = _replay(scenario, settings, outcome)
        if needless := optional - {made.position for made in replay.made}:
            outcome, settings, _ = self._joined(conversation, lambda position: position not in needless)
            replay = _replay(scenario, settings, outcome)
        outcome = _completed(outcome, replay)
        options = JudgeOptions(Role.BASELINE, scenario.settings.rules)
        verdict = judge(Reference(outcome.recording, outcome.trace, None), replay, options)
        left_out = sorted({name for run in conversation for name in run.invocation.left_out})
        return Draft(settings, outcome, verdict.status is Status.PARITY, left_out)

    def _joined(
        self, conversation: Conversation, keeps: Callable[[int], bool]
    ) -> tuple[Outcome, str, set[int]]:
        """Scrubbed, with its settings and the positions of the calls that a replay may not make."""
        first = conversation[0]
        imports = _of_imports(Message.of(self._collector.imports[first.process]))
        parts = [*imports, *(Message.of(run.data).recorded[0] for run in conversation)]
        known = [
            *(part.secrets for part in parts),
            *self._collector.secrets.get(first.invocation.thread or "", ()),
        ]
        scrubbing.withhold_seeds(parts, known)
        calls = [
            (call, at in part.optional)
            for part in parts
            for at, call in enumerate(part.outcome.recording.calls if part.outcome.recording else ())
        ]
        without = {id(call) for position, (call, _) in enumerate(calls) if not keeps(position)}
        outcome = merging.merged([part.outcome for part in parts], without)
        assert outcome.recording is not None
        outcome.recording.origin.note = self._note
        outcome, given = scrubbing.scrubbed(outcome, given_by(conversation), known, self._order.key)
        assert outcome.recording is not None
        settings = self._settings(conversation, given)
        outcome.recording.given = scenarios.parse(Path(self._order.folder), settings).settings.given()
        return outcome, settings, {position for position, (_, is_optional) in enumerate(calls) if is_optional}

    def _settings(self, conversation: Conversation, given: dict[str, Any]) -> str:
        invocations = [run.invocation for run in conversation]
        caller = {"saver": invocations[0].after is not None, "store": invocations[0].has_store}
        changes = {
            name: value for name, value in given.items() if value or (name == "input" and value is not None)
        }
        is_async = any(one.is_async for one in invocations)
        return scenarios.edit(Path(), self._order.settings, {"async": is_async, **changes, "caller": caller})


def _of_imports(message: Message) -> list[Recorded]:
    """A replay imports only what the target does. What other modules drew is not stored: it may be a key."""
    for part in message.recorded:
        assert part.outcome.recording is not None
        part.optional = list(range(len(part.outcome.recording.calls)))
        part.outcome.problems.clear()
    for part in message.recorded[1:]:
        if part.outcome.recording and part.outcome.recording.readings:
            part.outcome.recording.readings.sequences = {}
    return message.recorded


def _replay(scenario: Scenario, settings: str, live: Outcome) -> Outcome:
    assert live.recording is not None
    with cleanup.scratch_folder() as drafts:
        draft = scenario.model_copy(update={"drafts": drafts})
        storage.write_files(
            {
                draft.recording_path: recordings.dumps(live.recording),
                draft.trace_path: traces.dumps(live.trace),
            }
        )
        job = Job(mode="replay", folder=str(scenario.folder), settings=settings, drafts=str(drafts))
        job.answers_misses, job.libraries = True, libraries_behind(live.recording.origin)
        try:
            return run_job(job, scenario.settings.timeout)
        except ChildFailed as error:
            raise BadInput(f"its replay gave no result: {error}") from error


def _completed(live: Outcome, replay: Outcome) -> Outcome:
    """The live steps and calls, with all else from the replay."""
    assert live.recording is not None
    plain = storage.plain(replay.trace)
    ids = ids_in_the_same_places(plain["runs"], storage.plain(live.trace)["runs"])
    seen = storage.adapter(Trace).validate_python(with_ids_replaced(plain, ids))
    for (_, run), (_, replayed) in zip(live.trace.all_runs(), seen.all_runs(), strict=False):
        run.thread, run.span, run.origin = replayed.thread, replayed.span, replayed.origin
    for run in live.trace.runs:
        run.spawn_path = []
    calls = with_inner_calls(live.recording.calls)
    for made in replay.made:
        calls[made.position].span = made.span
    written = seen.written and seen.written.storable()
    trace = dataclasses.replace(
        seen, recording_id=live.trace.recording_id, runs=live.trace.runs, written=written
    )
    return dataclasses.replace(live, trace=trace)
