"""The tape of a replay: it answers each request from the recording, and keeps the ledger.

`Player.open` scrubs and matches the request (see `matching`), notes where the call was made, and gives the
seam a copy of the recorded call. The seam then has the call's effects repeated and its answer rebuilt, or
runs the real function if the call is marked `runs_live` or its body has changed (see `bodies`).

Whatever goes wrong is entered in the ledger before it is raised, because the app may swallow the error.
Recorded calls that were never matched join the ledger at the end.
"""

from __future__ import annotations

import dataclasses
import functools
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, NoReturn, TypeVar

from harness.capture import spawn_paths
from harness.capture.arguments import freeze_argument
from harness.capture.bodies.fingerprint import Fingerprint, fingerprint
from harness.capture.bodies.reruns import Rerun, change_between
from harness.capture.call_sites import Site, advice
from harness.capture.callbacks.repeating import Repeater, Told, rebuilt
from harness.capture.callbacks.scope import scope_of
from harness.capture.details.credentials import credential_among
from harness.capture.details.log import Parts
from harness.capture.errors import freeze_error, thaw_error
from harness.capture.matching import CallIndex, MatchableCall
from harness.capture.order import moments
from harness.capture.pacing import LONGEST_START, Pacing, Wait, is_a_pause
from harness.capture.seams import effects
from harness.capture.tape import Request, Tape
from harness.formats.ledger import Problem, ReplayError
from harness.formats.outcome import Made, RerunBody, SentSecret
from harness.formats.recording import Body, Call, Effect, Kind, named, with_inner_calls
from harness.formats.trace import Detail, Place
from harness.patching import threads
from harness.patching.frames import is_app
from harness.secrets.scrubber import Secrets
from harness.values.frozen import Frozen
from harness.values.ids import ids_in, with_ids_renamed
from harness.values.thaw import CannotRebuild, Text, thaw

_T = TypeVar("_T")
_running: ContextVar[tuple[Rerun, ...]] = ContextVar("reruns", default=())


@dataclasses.dataclass(frozen=True)
class MatchOptions:
    """How a player matches requests with recorded calls."""

    # Takes the noise out of a request. One that is exactly as recorded matches without it being called.
    mask: Callable[[Frozen], Frozen] | None = None
    # A miss still enters the ledger, but is answered with the nearest unused call of its task.
    answers_misses: bool = False
    # The recorded tool calls may lack the arguments that were left at their defaults.
    lacks_tool_defaults: bool = False
    # By the position of a call: the fingerprint with which its body may be skipped, or None to run it anyway.
    expected_bodies: Mapping[int, Mapping[str, str] | None] = dataclasses.field(default_factory=dict)
    takes_fingerprints: bool = False


class PlayerListener:
    """Told of what a player does. Override what you need."""

    def before_call(self) -> None:
        """A request is about to be matched. It may block."""

    async def before_async_call(self) -> None:
        """Comes ahead of `before_call` if the caller awaits the answer."""

    def matched(self, recorded: Call, position: int) -> None:
        """A request of the app's has found its recorded call."""

    def restore(self, call: Call) -> None:
        """A call is being answered that left files or rows behind."""

    def before_rerun(self, recorded: Call) -> None:
        """A call's body is about to run."""

    def failed(self, problem: Problem) -> None:
        """The app is about to get an error for this entry of the ledger."""


class Player(Tape):
    """Answers requests from `calls`.

    With `follows_spawns`, it numbers the app's threads and asyncio tasks even if no recorded call has a spawn
    path. The order check needs that; a timed replay does without.
    """

    is_replay = True

    def __init__(
        self,
        calls: list[Call],
        secrets: Secrets,
        locate: Callable[[], Place],
        options: MatchOptions | None = None,
        *,
        follows_spawns: bool = False,
    ) -> None:
        super().__init__(secrets, locate)
        self._options = options or MatchOptions()
        self._mask = self._options.mask or (lambda content: content)
        self._listeners: list[PlayerListener] = []
        self._task_functions: effects.TaskFunctions | None = None
        self._handlers: dict[str, Mapping[str, object]] = {}  # in reach of a body, by its call's name
        self._lock = threading.Lock()
        self._follows_spawns = follows_spawns
        self.reset(calls, locate)

    def reset(self, calls: list[Call], locate: Callable[[], Place]) -> None:
        """Start over with `calls` and an empty ledger. Options and listeners stay."""
        self.calls, self.locate = calls, locate
        self.made: list[Made] = []
        self.problems: list[Problem] = []
        self.fingerprints: dict[int, Fingerprint] = {}
        self._reruns: dict[int, Rerun] = {}  # by the id of the running call
        self._repeaters: dict[int, tuple[Repeater, Rerun]] = {}  # by the id of the call
        self._details: dict[int, tuple[Place, Parts]] = {}  # by position
        self._inner_details: list[tuple[Rerun, Call, Parts]] = []
        self._positions = {id(call): position for position, call in enumerate(with_inner_calls(calls))}
        self._index = self.index_of(calls)
        self._derived: dict[object, Any] = {}
        self.pacing = Pacing(calls)
        tools = {call.name for call in calls if call.kind == "tool"}
        self._lacking_defaults = tools if self._options.lacks_tool_defaults else set()
        if self._follows_spawns or any(call.spawn_path for call in calls):
            spawn_paths.count(locate)

    def add(self, call: Call) -> None:
        """One more call to answer from. It has no calls inside it."""
        self._positions[id(call)] = len(self.calls)
        self.calls.append(call)
        self._index.add(MatchableCall(call, self._mask))

    def expect_bodies(self, expected: Mapping[int, Mapping[str, str] | None]) -> None:
        self._options = dataclasses.replace(self._options, expected_bodies=expected)

    def derived(self, make: Callable[[list[Call]], _T]) -> _T:
        """What `make` gives for the calls. It is made once, and again after a `reset`."""
        with self._lock:
            if make not in self._derived:
                self._derived[make] = make(self.calls)
        found: _T = self._derived[make]
        return found

    def add_listener(self, listener: PlayerListener) -> None:
        self._listeners.append(listener)

    def ledger(self) -> list[Problem]:
        """What was missed or blocked so far, and the recorded calls that are still unused."""
        unused = [
            Problem("unused", call.place, f"the recorded call to {named(call)} was not made")
            for call in (entry.call for entry in self._index.entries if not entry.is_used)
            if call.finished or call.chunks
        ]
        reruns = (problem for rerun in self._reruns.values() for problem in rerun.problems(self.comparable))
        return [*self.problems, *self._in_inner_details(), *reruns, *unused]

    def details(self) -> tuple[list[Detail], list[SentSecret]]:
        return self.detail_log.for_the_trace(self.calls, self._details)

    def reruns(self) -> list[RerunBody]:
        return [RerunBody(self._positions[id(rerun.recorded)], rerun.made) for rerun in self._reruns.values()]

    def open(self, request: Request) -> tuple[Call, bool]:
        for listener in self._listeners:
            listener.before_call()
        outer = next(reversed(_running.get()), None)
        if outer and request.continues(outer.running):
            return Call(request.kind, request.name, outer.running.place, {}, runs_live=True), True
        place, name = self.locate(), self.secrets.scrub(request.name)
        call = Call(request.kind, name, place, request.content, spawn_path=spawn_paths.of(place))
        call.byte_range, call.variant = request.byte_range, request.variant
        actual = MatchableCall(call, self.comparable)
        index, made = (outer.index, outer.made) if outer else (self._index, self.made)
        parts = self.detail_log.take(call, request.details)
        with self._lock:
            if request.defaults and name in self._lacking_defaults:
                self._lacking_defaults.remove(name)
                index.add_defaults(call, self.secrets.scrub(freeze_argument(request.defaults)))
            found = index.match(actual)
            is_own = found is not None and found.entry.call.place.task == place.task
            if found and place.is_early and found.entry.call.place.node != place.node and not outer:
                found = None  # its turn may never come, and the other node would then lack its answer
            if call.kind == "tool" and not (is_own or outer) and self.pacing.drops_a_tool_of(place.task):
                raise CancelledError
            entry, has_same_ids = found or (
                self._miss(index, actual),
                False,
            )
            entry.is_used = True
            made.append(Made(self._positions[id(entry.call)], place, moments.mark(call.spawn_path)))
        if outer:
            self._inner_details.append((outer, entry.call, parts))
        else:
            self._details[position := self._positions[id(entry.call)]] = place, parts
            for listener in self._listeners:
                listener.matched(entry.call, position)
        if cause := self._cause_to_run(entry.call, request, is_inner=outer is not None):
            return self._begin_rerun(entry.call, request, cause), True
        call = dataclasses.replace(entry.call) if has_same_ids else for_ids_of(request.content, entry.call)
        return call, call.runs_live

    @contextmanager
    def live(self, call: Call) -> Iterator[None]:
        rerun = self._reruns.get(id(call))
        with super().live(call), self._inside(rerun) if rerun else nullcontext():
            yield

    def call(self, request: Request, function: Callable[[], Any]) -> Any:
        try:
            return super().call(request, function)
        except Exception as error:
            if request.kind == "tool" and is_a_pause(error):
                task = self.locate().task
                tools = [
                    one
                    for one in self._index.entries
                    if (one.call.kind, one.call.place.task) == ("tool", task)
                ]
                Wait(lambda: all(one.is_used for one in tools), LONGEST_START).block()
            raise

    def open_calls(self) -> tuple[Call, ...]:
        return tuple(rerun.running for rerun in _running.get())

    def upcoming(self, kind: Kind, name: str) -> list[Call]:
        place, outer = self.locate(), next(reversed(_running.get()), None)
        path, entries = spawn_paths.of(place), (outer.index if outer else self._index).entries
        alike = [one for one in entries if (one.call.kind, one.call.name) == (kind, name)]
        alike.sort(
            key=lambda one: (one.is_used, one.call.place.task != place.task, one.call.spawn_path != path)
        )
        return [one.call for one in alike]

    async def aopen(self, request: Request) -> tuple[Call, bool]:
        for listener in self._listeners:
            await listener.before_async_call()
        return self.open(request)

    def replay(self, call: Call, rebuild: Callable[[Call], Any]) -> Any:
        return self._with_texts_watched(call, self.checked(call, lambda: rebuild(call)))

    def described(self, describe: Callable[..., Request], *call: Any) -> Request:
        try:
            return describe(*call)
        except Exception as error:
            self._fail(Problem("missed", self.locate(), f"a call could not be looked up: {error!r}"))

    def checked(self, call: Call, build: Callable[[], Any]) -> Any:
        try:
            return build()
        except CannotRebuild as error:
            self._cannot_answer(call, str(error))
        except Exception as error:  # rebuilding runs the app's classes, which may raise anything
            self._cannot_answer(call, f"it cannot be rebuilt: {error!r}")

    def end(self, call: Call) -> None:
        if call.error is not None:
            error = self.replay(call, lambda _: thaw_error(call.error))
            context = error.__context__
            try:
                raise error
            finally:  # raising it inside the app's `except` block has put that block's error there
                error.__context__ = context or error.__context__
        if not call.finished:
            summary = f"the live run did not wait for the end of its call to {named(call)}"
            self._fail(Problem("missed", self.locate(), summary))

    def repeat_effects_with(self, functions: effects.TaskFunctions) -> None:
        self._task_functions = functions

    def repeat_effects(self, call: Call, request: Request, after: int) -> None:
        for effect in self._callbacks_due(call, after):
            with self._repeating(call, request, effect) as (repeater, told):
                repeater.tell(told)

    async def arepeat_effects(self, call: Call, request: Request, after: int) -> None:
        for effect in self._callbacks_due(call, after):
            with self._repeating(call, request, effect) as (repeater, told):
                await repeater.atell(told)

    def reaches_out(self, attempt: str) -> NoReturn:
        self._fail(blocked(attempt, self.locate(), self.call_sites.here()))

    def misses(self, summary: str) -> NoReturn:
        """Enter a miss in the ledger, and raise it."""
        self._fail(Problem("missed", self.locate(), summary))

    def enter(self, problem: Problem) -> None:
        """Add a problem to the ledger, without raising."""
        rerun = next(reversed(_running.get()), None)
        self.problems.append(rerun.explained(problem) if rerun else problem)

    def _in_inner_details(self) -> Iterator[Problem]:
        for rerun, call, parts in self._inner_details:
            yield from map(rerun.explained, self.detail_log.differences(call, parts, rerun.recorded.place))
            if path := credential_among(parts, rerun.new_texts, self.secrets):
                yield rerun.unverified(
                    f"the secret that {named(call)} gets at {path} is not in the original's code"
                )

    def comparable(self, content: Frozen) -> Frozen:
        return self._mask(self.secrets.scrub(content))

    def index_of(self, calls: list[Call]) -> CallIndex:
        return CallIndex([MatchableCall(call, self._mask) for call in calls])

    def _cause_to_run(self, recorded: Call, request: Request, *, is_inner: bool) -> str | None:
        """Why the body has to run, if it does. Only the live run has a fingerprint of an inner call's."""
        position, options = self._positions[id(recorded)], self._options
        known = (
            {position: recorded.body.parts() if recorded.body else {}}
            if is_inner
            else options.expected_bodies
        )
        if recorded.body and recorded.body.always_runs and request.can_run and not recorded.body.cannot_run:
            return "changes memory or returns tools, so a replay runs it"
        if recorded.runs_live or not (position in known or options.takes_fingerprints):
            return None
        reads = recorded.body.reads if recorded.body else []
        taken = fingerprint(request.body).with_files(reads if request.body else ())
        if options.takes_fingerprints and not is_inner:
            self.fingerprints[position] = taken
        if position not in known or not (request.can_run or (recorded.body and recorded.body.calls)):
            return None
        if unread := request.unread:
            return f"is given a {unread} (pass it a list or a text, which a recording can hold)"
        expected = known[position]
        change = "since it was recorded" if expected is None else change_between(expected, taken.parts)
        return change and f"has changed ({change})"

    def _begin_rerun(self, recorded: Call, request: Request, cause: str) -> Call:
        running = Call(
            recorded.kind, request.name, recorded.place, request.content, finished=False, body=Body()
        )
        running.asked, body = recorded.asked, recorded.body or Body()
        rerun = Rerun(recorded, running, request, cause, self.index_of(body.calls))
        if outer := next(reversed(_running.get()), None):
            rerun.new_texts = outer.new_texts
        elif expected := self._options.expected_bodies.get(self._positions[id(recorded)]):
            rerun.new_texts = fingerprint(request.body).new_texts(expected, body.unsteady)
        if reason := body.cannot_run or (None if request.can_run else "its class is another framework's"):
            self._fail(rerun.unverified(reason))
        self._reruns[id(running)] = rerun
        threads.carry(_running)
        for listener in self._listeners:
            listener.before_rerun(recorded)
        return running

    @contextmanager
    def _inside(self, rerun: Rerun) -> Iterator[None]:
        token = _running.set((*_running.get(), rerun))
        try:
            yield
        except Exception as error:
            rerun.running.error, rerun.running.finished = freeze_error(error), True
            raise
        finally:
            _running.reset(token)

    def _cannot_answer(self, call: Call, reason: str) -> NoReturn:
        self._fail(Problem("missed", self.locate(), f"the answer of {named(call)}: {reason}"))

    def _callbacks_due(self, call: Call, after: int) -> Iterator[Effect]:
        """It repeats the other effects on the way."""
        is_to_restore = after == 0 and bool(call.files or call.databases)
        # What a call left behind includes what its handlers wrote.
        restores_last = is_to_restore and any(effect.kind == "callback" for effect in call.effects)
        for listener in self._listeners if is_to_restore and not restores_last else ():
            listener.restore(call)
        for effect in call.effects:
            if effect.after == after and effect.kind == "callback":
                yield effect
            elif effect.after == after:
                self._repeat(call, effect)
        for listener in self._listeners if restores_last else ():
            listener.restore(call)

    @contextmanager
    def _repeating(self, call: Call, request: Request, effect: Effect) -> Iterator[tuple[Repeater, Told]]:
        """What a handler does meanwhile is the work of the body, as it was in the live run."""
        told, failure = self.replay(call, lambda _: rebuilt(effect.value)), None
        if id(call) not in self._repeaters:
            self._repeaters[id(call)] = self._begin_repeating(call, request)
        repeater, body = self._repeaters[id(call)]
        if effect is call.effects[-1]:
            del self._repeaters[id(call)]
        try:
            with super().live(body.running), self._inside(body):
                yield repeater, told
        except Exception as error:  # the recorded answer shows what came of it
            failure = error
        if bool(failure) != bool(effect.answer):
            says = f"raises {type(failure).__name__}" if failure else "no longer raises"
            summary = f"a callback inside {named(call)} {says} in {told['method']}"
            self.enter(Problem("changed", call.place, summary))

    def _begin_repeating(self, call: Call, request: Request) -> tuple[Repeater, Rerun]:
        # A timed round's requests have no bodies, and make do with the handlers of the first run.
        if request.body and any(one.kind == "callback" and one.value.get("bound") for one in call.effects):
            self._handlers[call.name] = fingerprint(request.body).handlers
        repeater = Repeater(scope_of(call, self.open_calls()), self._handlers.get(call.name, {}))
        running = Call(call.kind, call.name, call.place, call.request, finished=False)
        inner = call.body.calls if call.body and self.freezes_requests else []
        threads.carry(_running)
        return repeater, Rerun(call, running, request, "has changed (in its callbacks)", self.index_of(inner))

    def _repeat(self, call: Call, effect: Effect) -> None:
        value = self.replay(call, lambda _: thaw(effect.value))
        try:
            is_as_recorded = effects.repeat(self._task_functions, effect, value, self.secrets)
        except Exception as error:
            # The call may be outside any graph now, or its interrupt may pause the graph once more.
            self._cannot_answer(call, f"its {effect.kind} cannot be repeated: {type(error).__name__}")
        if not is_as_recorded:
            self._cannot_answer(call, "its interrupt() is resumed with another value than recorded")

    def _with_texts_watched(self, call: Call, answer: Any) -> Any:
        if type(answer) is tuple:
            return tuple(self._with_texts_watched(call, item) for item in answer)
        if type(answer) is Text:
            answer.__class__ = _reporting_text(functools.partial(self._cannot_answer, call))
        return answer

    def _miss(self, index: CallIndex, actual: MatchableCall) -> MatchableCall:
        call = actual.call
        nearest, can_stand_in = index.nearest(actual)
        if not can_stand_in and index.was_used_up(actual):
            summary = f"{named(call)} was called this way more often than recorded"
            self._fail(Problem("missed", call.place, summary))
        problem = Problem("missed", call.place, f"this call to {named(call)} is not in the recording")
        if nearest is not None:
            problem.request, problem.nearest = actual.comparable(), nearest.comparable()
            there, here = nearest.call.place.address, call.place.address
            if can_stand_in and there[:-1] == here[:-1]:
                # A sibling call may have started a graph meanwhile. The miss still comes before the
                # unused call that it explains.
                problem.place = dataclasses.replace(call.place, address=min(there, here))
            elif can_stand_in and call.place.step is None:  # an Agno step, which has no place in the original
                problem.place = dataclasses.replace(call.place, address=there)
        if nearest is None or not (can_stand_in and self._options.answers_misses):
            self._fail(problem)
        self.enter(problem)
        return nearest

    def _fail(self, problem: Problem) -> NoReturn:
        self.enter(problem)
        for listener in self._listeners:
            listener.failed(problem)
        raise ReplayError(problem.summary)


def blocked(attempt: str, place: Place, site: Site | None) -> Problem:
    """The ledger's entry for an attempt to reach outside, with advice on what to capture."""
    capture = site.capture() if site else None
    summary = f"the app tried to {attempt}, but a replay is offline and isolated; {advice(capture)}"
    return Problem("blocked", place, summary, capture=capture)


def _reporting_text(fail: Callable[[str], NoReturn]) -> type[Text]:
    """A `Text` that fails the replay when the app wants more of it than was recorded."""

    def look_up(text: Text, name: str) -> Any:
        try:
            return Text.__getattr__(text, name)
        except AttributeError as error:
            if is_app(sys._getframe(1)):  # a library only probes for what it might be
                fail(str(error))
            raise

    return type("Text", (Text,), {"__getattr__": look_up, "__module__": Text.__module__})


def for_ids_of(content: Frozen, call: Call) -> Call:
    """A copy of `call` whose answer speaks of this run's ids where it spoke of the recorded request's."""
    pairs = zip(ids_in(call.request), ids_in(content), strict=False)
    names = {old: new for old, new in pairs if old != new}
    if not names:
        return dataclasses.replace(call)
    response, chunks = with_ids_renamed([call.response, call.chunks], names)
    renamed = [dataclasses.replace(one, value=with_ids_renamed(one.value, names)) for one in call.effects]
    return dataclasses.replace(call, response=response, chunks=chunks, effects=renamed)
