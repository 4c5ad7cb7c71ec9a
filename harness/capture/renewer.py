"""The tape of a renewal: a live run that takes its unchanged calls from the old recording.

A call is *reused* if the old recording has an equal request with the same headers, endpoint and model fields,
and its body, if it has one, is unchanged. It goes into the new recording as it was. A body that runs instead
has its own calls decided in the same way, from those that were recorded inside it.

Files and SQLite are private copies, so only calls to servers have *side effects*. Any such call may have
one, unless it goes to a model or is an HTTP or MCP read. Two rules keep the new recording true to what a
live run would give, without doing anything twice:

- An unchanged call with a side effect is never made again. So nothing but a model is called live after it,
  since that call may depend on it. The renewal stops instead.
- After a live call with a side effect, reads are made live too.

With `repeats`, only models' answers are reused, and so neither case arises.
"""

from __future__ import annotations

import copy
import dataclasses
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any, NoReturn

from harness.capture.bodies.fingerprint import fingerprint
from harness.capture.bodies.reruns import change_between
from harness.capture.call_sites import advice
from harness.capture.details.log import Parts, steady_parts
from harness.capture.http.uploads import PARTS_SENT
from harness.capture.matching import CallIndex, Match, MatchableCall
from harness.capture.mcp.reads import Reads
from harness.capture.order import moments
from harness.capture.player import Player, for_ids_of
from harness.capture.recorder import Recorder
from harness.capture.tape import LiveListener, Request
from harness.formats.ledger import Problem, ReplayError
from harness.formats.outcome import Spent
from harness.formats.readings import Readings, SequenceReadings
from harness.formats.recording import FIRST_WITH_BODIES, Call, Recording, named, with_inner_calls
from harness.formats.trace import Place, Trace
from harness.formats.usage import is_model_call, tokens_of
from harness.secrets.marks import has_unnamed_mark, marks_in
from harness.secrets.scrubber import Secrets
from harness.values.frozen import map_text

_READS = ("GET", "HEAD", "OPTIONS")
_REQUEST_DETAILS = ("headers", "connection", "model")
_REPEAT = "To make every tool and HTTP call again, side effects included, add --repeat"


@dataclasses.dataclass
class _Running:
    """A body that runs, or the run itself."""

    index: CallIndex  # of the old calls that were made in it
    may_be_unchanged: bool = False
    is_in_a_model: bool = False


class Renewer(Recorder):
    """Records a run, and has `player`, which holds the old calls, answer those that it reuses."""

    def __init__(
        self,
        old: Recording,
        old_trace: Trace,
        player: Player,
        secrets: Secrets,
        locate: Callable[[], Place],
        *,
        repeats: bool,
    ) -> None:
        super().__init__(secrets, locate)
        self._old, self._player, self._repeats = old, player, repeats
        self._old_moments = old_trace.moments
        self._run = _Running(player.index_of(old.calls))
        self._sent = player.index_of([_on_any_server(one) for one in with_inner_calls(old.calls)])
        self._bodies: dict[int, _Running] = {}  # by the id of a call's place, which its continuations share
        self._positions = {id(call): position for position, call in enumerate(with_inner_calls(old.calls))}
        self._predecessors: dict[int, Call] = {}  # by the id of a new call, the old one with its request
        self._reused: set[int] = set()
        self._live: list[Call] = []
        self._skipped: Call | None = None  # the first reused call that a live one may depend on
        self._has_changed_a_server = False
        self._stop: Problem | None = None
        self._lock = threading.RLock()
        self.pacing = player.pacing
        self.has_private_files: Callable[[], bool] = lambda: False
        self.on_match: Callable[[Call, Call], None] = lambda call, old: None
        self._mcp_reads = Reads(with_inner_calls(old.calls), player.comparable)
        self._unsteady = _give_details(old.calls, old_trace)
        _follow_moved_endpoints(old)

    def open(self, request: Request) -> tuple[Call, bool]:
        if self._player.open_calls():  # a callback handler that a reused call has told of its work
            return self._player.open(request)
        outer = super().open_calls()
        if self.is_below_a_client() or (outer and request.continues(outer[-1])):
            return super().open(request)
        around = self._around()
        call, _ = super().open(request)
        with self._lock:
            found = self._match(call, around.index)
            is_same = found is not None and self._is_same(found.entry.call, call, request)
            found = found or self._match_in_any_state(call, around.index)
            old = found.entry.call if found else None
            if found:
                self._predecessors[id(call)] = found.entry.call
                self.on_match(call, found.entry.call)
                if is_same and self._can_reuse(found.entry.call, around):
                    return self._reuse(call, found), False
            if old and old.runs_live:  # the calls inside it were stored beside it
                self._bodies[id(call.place)] = around
            elif request.body:
                inner = self._player.index_of(old.body.calls if old and old.body else [])
                lacks_its_calls = old is not None and (
                    self._old.version < FIRST_WITH_BODIES or bool(old.body and old.body.cannot_run)
                )
                lacks_its_calls |= old is None and any(
                    not one.is_used and _may_be_renamed(one.call, call) for one in around.index.entries
                )
                is_in_a_model = around.is_in_a_model or is_model_call(call)
                self._bodies[id(call.place)] = _Running(inner, is_same or lacks_its_calls, is_in_a_model)
            else:
                self._before_going_live(
                    call, request, around, is_unchanged=old is not None
                )  # but for its headers
            if not (is_same and request.body):
                self._live.append(call)
        return call, True

    def reaches_out(self, attempt: str) -> None:
        around = self._around()
        if attempt.startswith("run the program") and self.has_private_files():
            self._fail(f"the app has to {attempt}, which would not see the renewal's private copies of files")
        if not (self.is_below_a_client() or around.is_in_a_model):
            if around is self._run:  # the run would not replay, so its side effect would be for nothing
                self._fail(f"the app tried to {attempt}; {advice(self.call_sites.here().capture())}")
            self._require_consent(f"the app's attempt to {attempt}", is_a_repeat=around.may_be_unchanged)
            self._has_changed_a_server = True
        super().reaches_out(attempt)

    def spent(self) -> Spent:
        """What was live. A body counts only if it reached outside by itself, or is a model."""
        own = [
            call
            for call in self._live
            if not call.runs_live
            if not call.body or call.body.cannot_run or (is_model_call(call) and not call.body.calls)
        ]
        kinds: list[str] = ["model" if one.kind == "http" and is_model_call(one) else one.kind for one in own]
        return Spent(kinds, len(self._reused), tokens_of(own), self._stop)

    def keep_from_the_old(self, new: Recording) -> None:
        """What only the reused bodies would have told this run."""
        old = self._old
        new.origin.note = old.origin.note
        if set(new.origin.models) <= set(old.origin.models):
            new.origin.models = old.origin.models
        own, theirs = new.environment, old.environment
        own.secrets = dict(sorted((theirs.secrets | own.secrets).items()))
        own.values = dict(sorted((theirs.values | own.values).items()))
        own.not_stored = sorted({*own.not_stored, *theirs.not_stored} - own.values.keys())
        if old.readings and new.readings:
            _keep_empty_sequences(new.readings, old.readings, {call.place.task for call in new.calls})

    def calls(self) -> list[Call]:
        """In the old order where tasks or threads raced, so that the file changes no more than it must."""
        calls, ranks, latest = super().calls(), {}, dict[object, int]()
        live = set(map(id, self._live))
        unused = [entry.call for entry in self._run.index.entries if not entry.is_used]
        for call in calls:
            old, flow = self._predecessors.get(id(call)), (call.place.task, *call.spawn_path)
            replaced = old or _take_namesake(call, unused)
            before = latest.get(flow, max(latest.values(), default=-1))
            rank = max(self._positions[id(replaced)], latest.get(flow, -1)) if replaced else before
            ranks[id(call)] = latest[flow] = rank
            if old and (id(call) not in live or (call.response, call.chunks) == (old.response, old.chunks)):
                call.seconds = old.seconds
        return sorted(calls, key=lambda call: ranks[id(call)])

    def fingerprints(
        self, calls: list[Call], secrets: Collection[str], environment: Collection[str]
    ) -> dict[int, dict[str, str]]:
        """A reused body keeps its parts: only by running would it have shown which of them hold a secret."""
        whole = super().fingerprints(calls, secrets, environment)
        for call in with_inner_calls(calls):
            if id(call) in self._reused and call.body and (old := self._predecessors[id(call)].body):
                call.body.fingerprint = old.fingerprint
        return whole

    def ledger(self) -> list[Problem]:
        missed = (problem for problem in self._player.ledger() if problem.kind != "unused")
        return [*super().ledger(), *missed]

    def open_calls(self) -> tuple[Call, ...]:
        return (*super().open_calls(), *self._player.open_calls())

    def add_live_listener(self, listener: LiveListener) -> None:
        super().add_live_listener(listener)
        self._player.add_live_listener(listener)

    def follow_readers(self) -> Callable[[str], None]:
        listeners = super().follow_readers(), self._player.follow_readers()

        def stopped(label: str) -> None:
            for listener in listeners:
                listener(label)

        return stopped

    def replay(self, call: Call, rebuild: Callable[[Call], Any]) -> Any:
        return self._player.replay(call, rebuild)

    def end(self, call: Call) -> None:
        self._player.end(call)

    def checked(self, call: Call, build: Callable[[], Any]) -> Any:
        return self._player.checked(call, build)

    def repeat_effects(self, call: Call, request: Request, after: int) -> None:
        self._player.repeat_effects(call, request, after)

    async def arepeat_effects(self, call: Call, request: Request, after: int) -> None:
        await self._player.arepeat_effects(call, request, after)

    def _around(self) -> _Running:
        bodies = (self._bodies.get(id(call.place)) for call in reversed(super().open_calls()))
        return next(filter(None, bodies), self._run)

    def _find(self, call: Call, index: CallIndex) -> Match | None:
        named_as_stored = dataclasses.replace(call, name=self.secrets.scrub(call.name))
        return index.match(MatchableCall(named_as_stored, self._player.comparable))

    def _match(self, call: Call, index: CallIndex) -> Match | None:
        if found := self._find(call, index):
            found.entry.is_used = True
        return found

    def _match_in_any_state(self, call: Call, index: CallIndex) -> Match | None:
        """A tool that is given the graph's state differs after any edit, but its own calls may not."""
        if call.kind != "tool" or (stateless := _without_state(call)).request == call.request:
            return None
        unused = [one for one in index.entries if one.call.kind == "tool" and not one.is_used]
        others = self._player.index_of([_without_state(one.call) for one in unused])
        if found := self._match(stateless, others):
            found = found._replace(entry=unused[others.entries.index(found.entry)])
            found.entry.is_used = True
        return found

    def _is_same(self, old: Call, call: Call, request: Request) -> bool:
        parts = {
            name: part for name, part in self._details.get(id(call), {}).items() if name in _REQUEST_DETAILS
        }
        steady = dataclasses.replace(old, details=steady_parts(old.details, self._unsteady[id(old)]))
        if any(self._player.detail_log.differences(steady, parts, call.place)):
            return False
        if not (request.body and old.body):
            return not (request.body or old.body)
        return not change_between(
            old.body.parts(), fingerprint(request.body).with_files(old.body.reads).parts
        )

    def _can_reuse(self, old: Call, around: _Running) -> bool:
        body = old.body
        # Its work on files and in memory is needed again, and harms nothing.
        if old.runs_live or old.files or old.databases:
            return False
        if old.asked is not None:  # which tool gets which answer is decided as they run
            return False
        if body and (body.always_runs or (body.written and not (body.cannot_run or is_model_call(old)))):
            return False
        if around.is_in_a_model or not _reaches_a_server(old):
            return True
        return not self._repeats and (self._has_side_effect(old) or not self._has_changed_a_server)

    def _has_side_effect(self, call: Call) -> bool:
        """Whether it may."""
        if not _reaches_a_server(call):
            return False
        if call.body:
            return bool(call.body.cannot_run) or any(map(self._has_side_effect, call.body.calls))
        if call.kind == "mcp":
            return call not in self._mcp_reads
        return call.request.get("method") not in _READS

    def _reuse(self, call: Call, found: Match) -> Call:
        old = found.entry.call
        answered = old if found.has_same_ids else for_ids_of(call.request, old)
        for name in ("seconds", "response", "chunks", "error", "finished", "effects", "overlaps"):
            setattr(call, name, getattr(answered, name))
        call.cancelled, call.left_after, call.new_secrets = old.cancelled, old.left_after, old.new_secrets
        self.detail_log.note_changes_in(old)
        call.body = copy.copy(old.body)
        inner = [one for one in with_inner_calls([old])[1:] if one.span]
        if old.span and inner:
            spans = moments.repeat([one.span for one in inner if one.span], old.span.begin, self._old_moments)
            for one, span in zip(inner, spans, strict=True):
                one.span = span
        self._reused.add(id(call))
        self.settings_used(set(self._old.environment.values.values()))
        if not self._around().is_in_a_model and (self._has_side_effect(old) or self._gives_a_session(old)):
            self._skipped = self._skipped or old
        return call

    def _gives_a_session(self, call: Call) -> bool:
        """A cookie or a token is not stored, so a live call would be sent a stand-in for it."""
        marks = marks_in(self.secrets.scrub([call.response, call.chunks])) if _reaches_a_server(call) else ()
        return any(map(has_unnamed_mark, marks))

    def _before_going_live(
        self, call: Call, request: Request, around: _Running, *, is_unchanged: bool
    ) -> None:
        what = f"the call to {named(call)}"
        if self._stop:
            self._fail(self._stop.summary)
        if not request.can_run:
            self._fail(f"{what} has changed, and a renewal cannot make it")
        if around.is_in_a_model or is_model_call(call):
            return
        is_a_write = self._has_side_effect(call)
        # A body that is read only as it is sent cannot be compared beforehand.
        may_be_an_old_upload = PARTS_SENT in call.request and any(
            not one.is_used and one.call.request.get("url") == call.request["url"]
            for one in around.index.entries
        )
        # Its tool may have another name or other arguments now, and still send the same.
        was_sent_elsewhere = is_a_write and self._find(_on_any_server(call), self._sent) is not None
        is_a_repeat = is_unchanged or around.may_be_unchanged or may_be_an_old_upload or was_sent_elsewhere
        self._require_consent(what, is_a_repeat=is_a_write and is_a_repeat)
        self._has_changed_a_server |= is_a_write

    def _require_consent(self, what: str, *, is_a_repeat: bool) -> None:
        if self._stop:
            self._fail(self._stop.summary)
        if self._skipped:
            self._fail(
                f"{what} has to be made live, and may depend on the earlier call to {named(self._skipped)}, "
                f"which was answered from the recording. {_REPEAT}"
            )
        if is_a_repeat and not self._repeats:
            self._fail(f"{what} may be unchanged, and would have its side effect once more. {_REPEAT}")

    def _fail(self, summary: str) -> NoReturn:
        self._stop = self._stop or Problem("blocked", self.locate(), summary)
        raise ReplayError(summary)


def _keep_empty_sequences(new: Readings, old: Readings, tasks: set[str | None]) -> None:
    """They are left of what a library drew and no file shows. Dropping them would only lengthen the diff."""
    empty = {
        key: one
        for key, one in old.sequences.items()
        if key.partition(" ")[0] in tasks and one == SequenceReadings(place=one.place, send=one.send)
    }
    sequences = empty | new.sequences
    new.sequences = {key: sequences[key] for key in (*old.sequences, *sequences) if key in sequences}


def _take_namesake(call: Call, unused: list[Call]) -> Call | None:
    """The old call that a changed one stands for."""
    for position, old in enumerate(unused):
        if (old.place.task, old.name) == (call.place.task, call.name):
            return unused.pop(position)
    return None


def _without_state(tool: Call) -> Call:
    given = tool.request.get("args", {})
    own = {
        name: held
        for name, held in given.items()
        if not (isinstance(held, dict) and held.keys() == {"state", "context"})  # a `ToolRuntime`
    }
    return dataclasses.replace(tool, request=tool.request | {"args": own})


def _may_be_renamed(old: Call, call: Call) -> bool:
    """Whether a body whose own calls are unknown only has another name, or a parameter more or less."""
    if not (old.body and old.body.cannot_run) or (
        old.name != call.name and old.place.task != call.place.task
    ):
        return False
    given = [one.request["args"] for one in (old, call) if isinstance(one.request.get("args"), dict)]
    if len(given) < 2:  # a model
        return False
    fewer, more = sorted((list(one.values()) for one in given), key=len)
    return all(value in more for value in fewer)


def _on_any_server(call: Call) -> Call:
    """An MCP server with another flag on its command line still places the same order."""
    return dataclasses.replace(call, request=call.request | {"server": None}) if call.kind == "mcp" else call


def _reaches_a_server(call: Call) -> bool:
    """Other than a model's. A store's answers always come from the recording."""
    if is_model_call(call) or call.name.startswith("store."):
        return False
    return call.body is None or bool(call.body.cannot_run) or any(map(_reaches_a_server, call.body.calls))


def _give_details(calls: list[Call], trace: Trace) -> dict[int, Parts]:
    """The calls inside a body have theirs already. Those of the outermost are in the trace.

    Returns, by the id of a call, the parts that came out otherwise in the replay that ended its recording.
    """
    by_key = {f"call {position}": call for position, call in enumerate(calls)}
    for detail in trace.details or ():
        if detail.key in by_key and not detail.is_unknown:
            by_key[detail.key].details[detail.part] = detail.value
    unsteady: defaultdict[int, Parts] = defaultdict(dict)
    for detail in trace.unsteady:
        if detail.key in by_key:
            unsteady[id(by_key[detail.key])][detail.part] = detail.value
    return unsteady


def _follow_moved_endpoints(old: Recording) -> None:
    """A model's address that comes from a variable differs between machines, and is no edit."""
    values = old.environment.values.items()
    moved = {url.rstrip("/"): os.environ.get(name, url).rstrip("/") for name, url in values if "://" in url}
    for call in with_inner_calls(old.calls):
        if "connection" in call.details:
            call.details["connection"] = map_text(
                call.details["connection"], lambda text: moved.get(text.rstrip("/"), text)
            )
