"""Comparing the calls of two sides that both ran live.

An assertion replays nothing: a test's fakes count their calls, and its tools change its doubles. So each side
is recorded, with the calls inside its tools. The baseline's calls then stand for a recording, and the
candidate's are matched with them as a player would have, which gives the ledger that `judge` reads.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Collection, Iterator, Sequence

from harness.capture.bodies.fingerprint import fingerprint
from harness.capture.bodies.reruns import change_between
from harness.capture.matching import CallIndex, MatchableCall
from harness.capture.network import Guard
from harness.capture.order import waits
from harness.capture.recorder import Recorder
from harness.capture.seams import install
from harness.capture.tape import Request
from harness.compare.reference import Reference
from harness.formats.ledger import Problem
from harness.formats.outcome import Made, Outcome
from harness.formats.recording import Call, Environment, Origin, Recording, named, with_inner_calls
from harness.formats.rules import Masks, Rule
from harness.observe.observer import Observer
from harness.secrets.scrubber import Secrets
from harness.values.frozen import Digests, Frozen, map_text
from harness.values.ids import UUID, canonical

_Clean = Callable[[Frozen], Frozen]


class LiveCalls(Recorder):
    """Records one side's calls, for the rest of an `observing` block."""

    def __init__(self, observer: Observer, secrets: Secrets) -> None:
        super().__init__(secrets, observer.locate)
        self.made: list[Call] = []  # once it has finished
        self._bodies: dict[int, dict[str, object]] = {}  # by the id of a call
        observer.run_callers_live = self.run_enclosing_calls_live
        install.install_for_calls(self, Guard(self, is_offline=False))
        waits.follow(observer.locate)

    def open(self, request: Request) -> tuple[Call, bool]:
        call, is_live = super().open(request)
        self._bodies[id(call)] = request.body
        return call, is_live

    def reaches_out(self, attempt: str) -> None:
        """Nothing will be replayed, so what cannot be recorded is no fault."""

    def finish(self) -> None:
        self.made = with_inner_calls(self.calls())
        for call in self.made:
            call.body = None

    def parts_of(self, call: Call) -> Iterator[dict[str, str]]:
        """The fingerprint of its body as it was at the call, and as it is now."""
        then = self._fingerprints.get(id(call))
        yield then.parts if then else {}
        yield fingerprint(self._bodies[id(call)]).parts if then else {}

    def added_to(
        self, outcome: Outcome, calls: list[Call], made: list[Made], problems: list[Problem]
    ) -> Outcome:
        """`calls` are this side's, at the positions of the baseline's."""
        secrets = self.secrets  # which both sides share, so that their marks tell credentials apart
        details, _ = self.details(calls, {secrets.mark_of(one) or "" for one in secrets.without_a_variable()})
        details = [dataclasses.replace(detail, value=secrets.scrub(detail.value)) for detail in details]
        trace = dataclasses.replace(outcome.trace, details=[*(outcome.trace.details or ()), *details])
        return dataclasses.replace(outcome, trace=trace, made=made, problems=problems)


def with_calls(
    baseline: tuple[Outcome, LiveCalls],
    candidate: tuple[Outcome, LiveCalls],
    rules: Sequence[Rule],
    secrets: Secrets,
    input: Frozen,
) -> tuple[Reference, Outcome]:
    """The two sides as `judge` takes them."""
    (original, expected), (outcome, actual) = baseline, candidate
    clean = _cleaner(Masks(rules), secrets, _uuids(input) | (_uuids_of(expected) & _uuids_of(actual)))
    entries = [MatchableCall(call, clean) for call in expected.made]
    index, positions = CallIndex(entries), {entry: position for position, entry in enumerate(entries)}
    paired, made, problems = list(expected.made), list[Made](), list[Problem]()
    for call in actual.made:
        if match := index.match(request := MatchableCall(call, clean)):
            match.entry.is_used, position = True, positions[match.entry]
            paired[position] = call
            made.append(Made(position, call.place, call.span))
            problems += _other_answer((expected, match.entry.call), (actual, call), clean)
        elif not original.trace.is_cut_short(call.place):
            problems.append(_extra(index, request))
    problems += [
        Problem("unused", call.place, f"the baseline's call to {named(call)} was not made")
        for call in (entry.call for entry in entries if not entry.is_used)
        if call.finished or call.chunks
    ]
    as_made = [Made(position, call.place, call.span) for position, call in enumerate(expected.made)]
    recording = Recording("", Origin("", {}), Environment(), expected.made)
    reference = Reference(recording, baseline=expected.added_to(original, expected.made, as_made, []))
    return reference, actual.added_to(outcome, paired, made, problems)


def _extra(index: CallIndex, request: MatchableCall) -> Problem:
    call, (nearest, can_stand_in) = request.call, index.nearest(request)
    if not can_stand_in and index.was_used_up(request):
        return Problem(
            "missed", call.place, f"{named(call)} is called this way more often than in the baseline"
        )
    problem = Problem("missed", call.place, f"the baseline does not make this call to {named(call)}")
    if nearest is not None:
        problem.request, problem.nearest = request.comparable(), nearest.comparable()
    return problem


def _other_answer(
    baseline: tuple[LiveCalls, Call], candidate: tuple[LiveCalls, Call], clean: _Clean
) -> Iterator[Problem]:
    """Of a tool that has changed. The same code may answer anew each time, and so may any model."""
    (one, expected), (other, actual) = baseline, candidate
    if not (expected.kind == "tool" and expected.finished and actual.finished):
        return
    left, right = (
        canonical(clean({"raises": call.error["str"]} if call.error else call.response))
        for call in (expected, actual)
    )
    if Digests().of(left) != Digests().of(right):
        # A double that both sides change differs at the calls, and one that each has for itself may now.
        changes = list(map(change_between, one.parts_of(expected), other.parts_of(actual)))
        if all(changes):
            summary = f"{named(expected)} has changed ({changes[-1]}), and it returns something else"
            yield Problem("changed", expected.place, summary, right, left, part="answer")


def _cleaner(masks: Masks, secrets: Secrets, kept: Collection[str]) -> _Clean:
    """No draw is replayed, so a UUID that is in neither the input nor both sides counts as generated."""

    def clean(content: Frozen) -> Frozen:
        numbers: dict[str, int] = {}

        def numbered(found: re.Match[str]) -> str:
            return (
                found[0] if found[0] in kept else f"<uuid {numbers.setdefault(found[0], len(numbers) + 1)}>"
            )

        return map_text(masks.request(secrets.scrub(content)), lambda text: re.sub(UUID, numbered, text))

    return clean


def _uuids_of(side: LiveCalls) -> set[str]:
    return _uuids([call.request for call in side.made])


def _uuids(value: Frozen) -> set[str]:
    found: set[str] = set()

    def note(text: str) -> str:
        found.update(re.findall(UUID, text))
        return text

    map_text(value, note)
    return found
