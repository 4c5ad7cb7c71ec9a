"""Running, in a replay, the body of a call that is not known to be unchanged, and comparing what it does.

Before a player answers a call, it takes the body's fingerprint and holds it to the expected one. If a part
differs, the body runs after all. It is isolated like the rest of the replay, and its own calls are answered
from those that were recorded inside it, by the same rule. It passes if it makes just those calls, writes the
same files and rows, and gives the recorded answer. Anything else goes to the ledger.

A body that needs what the recording lacks, such as a database server, cannot be run. That is no divergence,
but it is no parity either: its entry is `unverified`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from harness.capture.bodies import files
from harness.capture.bodies.fingerprint import without_scopes
from harness.capture.matching import CallIndex
from harness.capture.tape import Request
from harness.formats import storage
from harness.formats.ledger import Problem
from harness.formats.outcome import Made
from harness.formats.recording import Call, is_as_expected, named
from harness.values.frozen import Digests, Frozen
from harness.values.ids import canonical

_NO_INNER_CALLS = "the recording does not hold the calls inside it"


@dataclass
class Rerun:
    """A body that runs in a replay."""

    recorded: Call
    running: Call  # filled in as a live run would
    request: Request
    cause: str  # why it runs, as in "has changed (in its code)"
    index: CallIndex  # of the calls that were recorded inside it
    made: list[Made] = field(default_factory=list)
    new_texts: list[bytes] = field(default_factory=list)  # in its code and data, which the original lacks

    def explained(self, problem: Problem) -> Problem:
        """An entry for the ledger that arose inside the body."""
        if problem.kind == "blocked":
            return self.unverified(
                problem.summary.partition(", but ")[0].replace("the app tried", "it tries")
            )
        if problem.kind == "missed" and self.recorded.body is None:
            return self.unverified(_NO_INNER_CALLS)
        return dataclasses.replace(problem, summary=f"{self._opening()}, and {problem.summary}")

    def unverified(self, reason: str) -> Problem:
        summary = (
            f"{self._opening()}, and a replay cannot tell whether it still does the same: {reason}. Keep it "
            "as it was, or make the change in the original too and record again"
        )
        return Problem("unverified", self.recorded.place, summary, call=named(self.recorded))

    def problems(self, clean: Callable[[Frozen], Frozen]) -> Iterator[Problem]:
        """How it differs from the recorded call. `clean` takes out secrets and noise."""
        recorded, running = self.recorded, self.running
        if not recorded.finished and not recorded.chunks:
            yield self.unverified("the live run did not wait for its answer")
        elif recorded.body is None and running.body and running.body.written:
            yield self.unverified("the recording does not hold what it wrote")
        for part, says, values in (
            ("error", "does not fail in the same way", (_error(recorded), _error(running))),
            ("answer", "returns something else", self._answers()),
            ("written", "writes other files or rows", (_written(recorded), _written(running))),
        ):
            expected, actual = (canonical(clean(value)) for value in values)
            if Digests().of(expected) != Digests().of(actual):
                summary = f"{self._opening()}, and it {says}"
                yield Problem("changed", recorded.place, summary, actual, expected, part=part)
                return
        for entry in self.index.entries:
            if not entry.is_used and (entry.call.finished or entry.call.chunks):
                summary = f"{self._opening()}, and its recorded call to {named(entry.call)} was not made"
                yield Problem("changed", recorded.place, summary)

    def _answers(self) -> tuple[Frozen, Frozen]:
        recorded, running, codec = self.recorded, self.running, self.request.codec
        if recorded.chunks is not None and running.chunks is not None:
            return recorded.chunks, running.chunks if recorded.finished else running.chunks[
                : len(recorded.chunks)
            ]
        if recorded.error or not running.finished or (recorded.chunks is None and running.chunks is None):
            return recorded.response, running.response
        return codec.store(codec.answer(recorded)), codec.store(
            codec.answer(running)
        )  # only one was streamed

    def _opening(self) -> str:
        return f"{named(self.recorded)} {self.cause}"


def change_between(expected: Mapping[str, str], actual: Mapping[str, str]) -> str | None:
    """The first part of a fingerprint that is not as expected, in words."""
    if bool(expected) != bool(actual):
        return "in its class"
    for name, part in expected.items():
        if name.startswith(files.PREFIX):
            if actual.get(name, part) != part:  # a file that this machine lacks is no edit
                return f"in {name}"
        elif not is_as_expected(part, actual.get(name)):
            return "in its code" if name == "body" else f"at {without_scopes(name).removesuffix(':source')}"
    return None


def _error(call: Call) -> Frozen:
    return call.error and {"raises": call.error["classes"][0].partition(":")[2], "message": call.error["str"]}


def _written(call: Call) -> Frozen:
    return storage.plain(call.body.written) if call.body and call.body.written else {}
