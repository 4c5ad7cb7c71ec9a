"""What both ways of lining up compare: how each run ends, and how the target does."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator

from harness.compare.points import AFTER, Point, Points, as_fields, has_turns, is_an_edits
from harness.formats.port import Port
from harness.formats.trace import ENTRY, Place, Run, Trace
from harness.formats.workflow_trace import is_a_conversations
from harness.values.agno_messages import with_messages_as_said
from harness.values.frozen import Digests, Frozen

Pair = tuple[Point, Point]


def pair(
    place: Place, part: str, ours: Frozen, theirs: Frozen, nature: Frozen = "state", note: str | None = None
) -> Pair:
    return Point(place, part, ours, nature), Point(place, part, theirs, nature, note)


class Aligner(ABC):
    def __init__(self, expected: Trace, actual: Trace, port: Port) -> None:
        self._expected, self._actual, self._port = expected, actual, port
        self._rivals, self._theirs = Points(expected).rivals, Points(actual)
        self._digests = Digests()
        self._defaults = port.in_original_fields(
            {k: v for run in actual.runs for k, v in run.defaults.items()}
        )
        # What reducers start from, such as an empty list of messages.
        self._unwritten = {
            key: value
            for run in expected.runs
            for step in run.steps[:1]
            if step.state and step.tasks[0].node == ENTRY
            for key, value in step.state.items()
            if not value and key not in (step.tasks[0].writes or {})
        }

    @abstractmethod
    def runs(self) -> Iterator[Pair]: ...

    def ending(self) -> Iterator[Pair]:
        ours, theirs, outside = self._expected, self._actual, Place([AFTER])
        yield self._errors(outside, ours.error, theirs.error)
        yield pair(outside, "store", ours.stores, theirs.stores, "data")
        result = with_messages_as_said(theirs.result)
        if not is_a_conversations(result):
            yield pair(outside, "result", ours.result, self._port.in_original_fields(result))
            return
        if has_turns(ours.result) and ours.result["has_own_saver"]:
            yield pair(outside, "result", {"has_own_db": True}, {"has_own_db": result["has_own_db"]}, "shape")
        # What a graph returns is part of its state, which is compared already. An app's own result is not.
        outputs = {self._digests.of(run.output) for run in ours.runs}
        results = ours.result["turns"] if has_turns(ours.result) else [ours.result]
        for one, state in zip(results, result["states"], strict=False):
            if not is_an_edits(one) and self._digests.of(one) not in outputs:
                yield pair(outside, "result", as_fields(one), self._in_our_terms(state, as_fields(one)))

    def _outcome(self, end: Place, ours: Run, theirs: Run) -> Iterator[Pair]:
        yield self._errors(end, ours.error, theirs.error)
        if ours.error:
            return
        yield pair(end, "thread", {"is_paused": ours.is_paused}, {"is_paused": theirs.is_paused}, "shape")
        if ours.thread:
            has_db = bool(theirs.thread and theirs.thread.get("has_db", True))
            yield pair(end, "thread", {"has_db": True}, {"has_db": has_db}, "shape")
            if has_db:
                saved, kept = (run.thread["latest"]["values"] for run in (ours, theirs))
                yield pair(end, "saved state", saved, self._in_our_terms(kept, saved))

    def _in_our_terms(self, state: Frozen, ours: Frozen) -> Frozen:
        """A field that nobody has written may be absent on one side, and hold its default on the other."""
        state = self._port.in_original_fields(state)
        if not (isinstance(state, dict) and isinstance(ours, dict)):
            return state

        def holds(values: Frozen, key: str, value: Frozen) -> bool:
            return key in values and self._digests.of(values[key]) == self._digests.of(value)

        return {key: value for key, value in ours.items() if holds(self._unwritten, key, value)} | {
            key: value
            for key, value in state.items()
            if key in ours or not (key in self._port.added or holds(self._defaults, key, value))
        }

    def _errors(self, place: Place, ours: Frozen, theirs: Frozen, note: str | None = None) -> Pair:
        """Of an error that LangGraph words itself, only the class counts."""
        if ours and theirs and "engine_says" in ours:
            theirs = {"raises": theirs["raises"]}
        if ours and theirs and any(ours in rivals and theirs in rivals for rivals in self._rivals):
            theirs = ours
        left, right = (self._theirs.passed_on(place, "error", error) for error in (ours, theirs or None))
        return left._replace(note=None), right._replace(note=note or right.note)
