"""The order of calls that a task makes in turn. A replay answers in any order, so it is checked apart."""

from __future__ import annotations

from harness.formats.recording import Call

# For each task that made no calls side by side: their positions in the recording, as it made them.
Sequences = dict[str, list[int]]


class Sequencer:
    def __init__(self, calls: list[Call]) -> None:
        self._positions = {id(call): position for position, call in enumerate(calls)}
        self._made: Sequences = {}
        self._concurrent: set[str] = set()

    def note(self, asked: Call, recorded: Call) -> None:
        task = asked.place.task or ""
        self._made.setdefault(task, []).append(self._positions[id(recorded)])
        if asked.spawn_path or recorded.overlaps:
            self._concurrent.add(task)

    def sequences(self) -> Sequences:
        return {task: made for task, made in self._made.items() if task not in self._concurrent}
