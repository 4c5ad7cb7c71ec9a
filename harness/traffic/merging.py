"""Making one outcome of several that were recorded apart, as if one process had run them in turn.

Each part numbers its runs, calls and statements from zero, and counts its clock from its own start.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Collection, Iterator
from typing import Any

from harness.formats.outcome import Outcome
from harness.formats.readings import Readings, SequenceReadings
from harness.formats.recording import Call, Database, Recording, with_inner_calls
from harness.formats.trace import Place, Trace

_RUN_OF_A_TASK = re.compile(r"^\d+(?=/)")
_CALL = re.compile(r"^call:(\d+)")


def merged(parts: list[Outcome], without: Collection[int] = ()) -> Outcome:
    """The parts are used up. `without` has the ids of calls to leave out."""
    recordings = [part.recording for part in parts if part.recording]
    last = recordings[-1]
    calls = [call for one in recordings for call in one.calls if id(call) not in without]
    positions = {id(call): position for position, call in enumerate(with_inner_calls(calls))}
    start = recordings[0].readings.start if recordings[0].readings else {}
    readings = Readings(None, start, last.readings.zone if last.readings else None)
    recording = Recording(last.recording_id, last.origin, last.environment, calls, readings, umask=last.umask)
    whole = Outcome(Trace(last.recording_id, []), recording, failure=parts[-1].failure)
    for part, own in zip(parts, recordings, strict=True):
        shift = len(whole.trace.runs)
        moved = {at: positions.get(id(call)) for at, call in enumerate(with_inner_calls(own.calls))}
        for place in {id(place): place for place in _places_in(part, own)}.values():
            place.address[:1] = [index + shift for index in place.address[:1]]
            place.task = place.task and _shifted(place.task, shift)
        for stack in own.tracebacks:
            stack.task = stack.task and _shifted(stack.task, shift)
        whole.trace.runs += part.trace.runs
        whole.problems.extend(part.problems)
        whole.fingerprints.update(
            {to: one for at, one in part.fingerprints.items() if (to := moved[at]) is not None}
        )
        whole.sent_secrets.extend(_moved(part.sent_secrets, moved))
        whole.changed_memory.extend(_moved(part.changed_memory, moved))
        _add_recording(recording, own)
        if own.readings:
            _add_readings(readings, own.readings, shift, moved)
    return whole


def _places_in(part: Outcome, recording: Recording) -> Iterator[Place]:
    calls = with_inner_calls(recording.calls)
    databases = [*recording.databases, *(one for call in calls if call.body for one in call.body.databases)]
    yield from (call.place for call in calls)
    yield from (query.place for database in databases for query in database.queries)
    yield from (problem.place for problem in part.problems)
    yield from filter(
        None, (one.place for one in recording.readings.sequences.values()) if recording.readings else ()
    )


def _shifted(label: str, shift: int) -> str:
    return _RUN_OF_A_TASK.sub(lambda found: str(int(found[0]) + shift), label)


def _moved(items: list[Any], moved: dict[int, int | None]) -> Iterator[Any]:
    kept = (one for one in items if moved[one.position] is not None)
    return (dataclasses.replace(one, position=moved[one.position]) for one in kept)


def _add_recording(whole: Recording, own: Recording) -> None:
    """Of a file or a table, it is the state before the first turn that a replay starts from."""
    known = {(file.path, file.kind == "mode") for file in whole.files}
    whole.files += [file for file in own.files if (file.path, file.kind == "mode") not in known]
    for database in own.databases:
        _add_database(whole.databases, database, own.calls)
    whole.tracebacks += own.tracebacks
    whole.not_stored = list(dict.fromkeys([*whole.not_stored, *own.not_stored]))
    whole.origin.models = list(dict.fromkeys([*whole.origin.models, *own.origin.models]))
    mine, theirs = whole.environment, own.environment
    mine.values, mine.secrets = theirs.values | mine.values, theirs.secrets | mine.secrets
    mine.not_stored = sorted({*mine.not_stored, *theirs.not_stored} - mine.values.keys())


def _add_database(known: list[Database], own: Database, calls: list[Call]) -> None:
    whole = next((one for one in known if one.path == own.path), None)
    if whole is None:
        known.append(own)
        return
    for call in (call for call in calls if own.path in call.databases):
        call.databases[own.path] += len(whole.queries)
    whole.tables = own.tables | whole.tables
    whole.queries += own.queries


def _add_readings(whole: Readings, own: Readings, shift: int, moved: dict[int, int | None]) -> None:
    whole.temporary_folder = whole.temporary_folder or own.temporary_folder
    for key, sequence in own.sequences.items():
        if call := _CALL.match(key):
            if (position := moved[int(call[1])]) is None:
                continue
            key = _CALL.sub(f"call:{position}", key)
        key = _shifted(key, shift)
        if key.startswith("state:") and key in whole.sequences:  # equal arguments start it anew
            continue
        earlier = whole.sequences.setdefault(key, SequenceReadings(hidden=sequence.hidden))
        earlier.place, earlier.send = sequence.place, sequence.send
        for clock, steps in sequence.clocks.items():
            real, taken = clock.partition(" ")[0], earlier.clocks.setdefault(clock, [])
            gap = own.start[real] - whole.start[real] - sum(taken)
            taken += [*(step + gap for step in steps[:1]), *steps[1:]]
        earlier.uuids += sequence.uuids
        earlier.completions += sequence.completions
        for family, seeds in sequence.draws.items():
            earlier.draws.setdefault(family, []).extend(seeds)
        for source, values in sequence.generated.items():
            earlier.generated.setdefault(source, []).extend(values)
