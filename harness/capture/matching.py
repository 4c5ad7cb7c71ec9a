"""Finding the recorded call that answers a request, or else the one that comes nearest.

A recorded call answers a request if both have the same kind and name, and their contents are equal once
secrets, noise and generated ids are taken out. Each recorded call answers once, and the order of the calls
does not matter. `CallIndex.match` tries, in turn:

1. The next unused call of the same task, preferring the request's spawn path. This is the usual case.
2. The task's other unused calls.
3. The unused calls of any task, those closest in place first.

Normalising a long conversation for every request would take quadratic time. So a request is first compared as
it stands, and parts that were found equal are remembered by identity, which works because frozen values share
their parts. Only what still differs is normalised and digested.

When nothing matches, `CallIndex.nearest` picks the recorded call that the report shows beside the request.
"""

from __future__ import annotations

import dataclasses
import heapq
import itertools
import operator
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from harness.formats.recording import Call
from harness.formats.trace import Place
from harness.values.frozen import Digests, Frozen, map_text
from harness.values.ids import UUID, canonical, ids_in

# An app that formats messages into a prompt, as objects or dumped to dicts, prints their generated ids too.
_IN_A_REPR = r"\},? (?:name='[^']*',? )?id='"
_IN_A_DUMP = r"""type['"]: ?['"](?:human|ai|system|tool)['"], ?['"]name['"]: ?[\w'"-]+, ?['"]id['"]: ?['"]"""
_PRINTED_ID = re.compile(rf"({_IN_A_REPR}|{_IN_A_DUMP})[\w-]*{UUID}[\w-]*")
_WORD = re.compile(r"[A-Za-z]+|\S")  # digits and Chinese count one by one
_SHORTEST_HISTORY = 8  # items, in a list that is worth thinning out
_MOST_RANKED = 25  # of a long conversation's requests, only those closest in size are read word by word


@dataclass(eq=False)
class MatchableCall:
    """A recorded call, or a request in the shape of one."""

    call: Call
    clean: Callable[[Frozen], Frozen]  # takes out secrets and noise
    is_used: bool = False

    def comparable(self) -> Frozen:
        """The request without secrets, noise and generated ids."""
        content = map_text(self.clean(self.call.request), _without_printed_ids)
        return canonical({"name": self.call.name, **content})

    @cached_property
    def key(self) -> str:
        """The digest of `comparable`. It is costly, and needed only if the request is not identical."""
        return Digests().of(self.comparable())


class Match(NamedTuple):
    """The recorded call that answers a request."""

    entry: MatchableCall
    has_same_ids: bool  # if not, the answer has to be given the request's ids


class Nearest(NamedTuple):
    """The recorded call that is most like a request that missed."""

    entry: MatchableCall | None
    can_stand_in: bool  # it is unused, and of the same name and task


class CallIndex:
    """The calls of a recording, by task, and which of them have been used."""

    def __init__(self, entries: list[MatchableCall]) -> None:
        self.entries: list[MatchableCall] = []
        self._equal_parts: dict[
            int, Frozen
        ] = {}  # by the id of a recorded part, the live one found to equal it
        self._by_task: dict[object, list[MatchableCall]] = {}
        for entry in entries:
            self.add(entry)

    def add(self, entry: MatchableCall) -> None:
        self.entries.append(entry)
        self._by_task.setdefault(_task_of(entry.call.place), []).append(entry)

    def match(self, actual: MatchableCall) -> Match | None:
        """The unused call that answers it. Equal ones go by task, range, variant, spawn path and order."""
        call = actual.call
        own = self._unused(self._of_task(call.place), call)
        own.sort(key=lambda entry: (entry.call.spawn_path != call.spawn_path, _starting_order(entry)))
        own.sort(
            key=lambda entry: (entry.call.byte_range, entry.call.variant) != (call.byte_range, call.variant)
        )
        if own and self._differs_only_by_noise(own[0], actual):
            return Match(own[0], has_same_ids=True)
        if found := self._first_equal(own, actual):
            return found
        others = [
            entry for entry in self._unused(self.entries, call) if _has_as_many_messages(entry.call, call)
        ]
        others.sort(key=lambda entry: _closeness(entry.call, call), reverse=True)
        return self._first_equal(others, actual)

    def add_defaults(self, like: Call, defaults: dict[str, Frozen]) -> None:
        """Fill in default arguments in the unused recorded calls of the same tool."""
        for entry in self._unused(self.entries, like):
            request = entry.call.request
            if isinstance(given := request.get("args"), dict) and "0" not in given:
                entry.call.request = request | {"args": defaults | given}
                vars(entry).pop("key", None)

    def was_used_up(self, actual: MatchableCall) -> bool:
        """Whether the request equals a recorded call that has been used already."""
        used = (entry for entry in self.entries if entry.is_used and _has_same_name(entry.call, actual.call))
        return any(
            entry.key == actual.key for entry in used if _has_as_many_messages(entry.call, actual.call)
        )

    def nearest(self, actual: MatchableCall) -> Nearest:
        """The most similar recorded call of the same kind."""
        call, own = actual.call, set(self._of_task(actual.call.place))
        fits = {
            entry: (entry in own, entry.call.name == call.name, not entry.is_used)
            for entry in self.entries
            if entry.call.kind == call.kind
        }
        if not fits:
            return Nearest(None, can_stand_in=False)
        best, digests = max(fits.values()), Digests()
        size = digests.size(call.request)
        closest = [entry for entry, fit in fits.items() if fit == best]
        if len(closest) > _MOST_RANKED:
            closest = heapq.nsmallest(
                _MOST_RANKED, closest, lambda e: abs(digests.size(e.call.request) - size)
            )
        if len(closest) > 1:
            wanted = actual.comparable()
            closest.sort(
                key=lambda e: (
                    _distance(e.comparable(), wanted, digests),
                    e.call.spawn_path != call.spawn_path,
                )
            )
        return Nearest(closest[0], can_stand_in=all(best))

    def _first_equal(self, entries: list[MatchableCall], actual: MatchableCall) -> Match | None:
        for entry in entries:
            if self._is_identical(entry.call.request, actual.call.request):
                return Match(entry, has_same_ids=True)
            if entry.key == actual.key:
                return Match(entry, has_same_ids=False)
        return None

    def _differs_only_by_noise(self, entry: MatchableCall, actual: MatchableCall) -> bool:
        """The usual case, decided without reading the history that both requests share."""
        if self._is_identical(entry.call.request, actual.call.request):
            return True
        rests = self._without_shared_items(entry.call.request, actual.call.request)
        if ids_in(rests[0]) != ids_in(rests[1]):  # one may link to a part that is left out
            return False
        recorded, live = (
            MatchableCall(dataclasses.replace(whole.call, request=rest), whole.clean)
            for whole, rest in zip((entry, actual), rests, strict=True)
        )
        return recorded.key == live.key

    def _without_shared_items(self, one: Frozen, other: Frozen) -> tuple[Frozen, Frozen]:
        if type(one) is type(other) is dict and one.keys() == other.keys():
            pairs = {key: self._without_shared_items(one[key], other[key]) for key in one}
            return {key: pairs[key][0] for key in one}, {key: pairs[key][1] for key in one}
        if type(one) is type(other) is list and len(one) == len(other) > _SHORTEST_HISTORY:
            shared = list(self._identical_items(one, other))
            one, other = (
                [None if gone else item for item, gone in zip(side, shared, strict=True)]
                for side in (one, other)
            )
        return one, other

    def _is_identical(self, recorded: Frozen, live: Frozen) -> bool:
        """Unlike `==`, it tells 1 from 1.0 and True."""
        kind = type(recorded)
        if kind is not type(live) or kind not in (list, dict):
            return kind is type(live) and (str(recorded) == str(live) if kind is float else recorded == live)
        if self._equal_parts.get(id(recorded)) is live:
            return True
        if len(recorded) != len(live):
            return False
        if kind is list:
            known = map(self._equal_parts.get, map(id, recorded), recorded)
            new = itertools.compress(itertools.count(), map(operator.is_not, known, live))
            return all(self._is_identical(recorded[index], live[index]) for index in new)
        if all(key in live and self._is_identical(part, live[key]) for key, part in recorded.items()):
            self._equal_parts[id(recorded)] = live
            return True
        return False

    def _identical_items(self, recorded: list[Frozen], live: list[Frozen]) -> Iterator[bool]:
        known = map(self._equal_parts.get, map(id, recorded), recorded)
        for one, equal, other in zip(recorded, known, live, strict=True):
            yield equal is other or self._is_identical(one, other)

    def _of_task(self, place: Place) -> list[MatchableCall]:
        """By the task's label, which survives a restructured graph, or else by its address."""
        own = self._by_task.get(place.task) or self._by_task.get(tuple(place.address[:-1]), [])
        if own or place.task is None or place.step is not None:
            return own
        # One Agno step may do the work of a whole subgraph.
        return [entry for entry in self.entries if (entry.call.place.task or "").startswith(f"{place.task}/")]

    def _unused(self, entries: Iterable[MatchableCall], call: Call) -> list[MatchableCall]:
        return [entry for entry in entries if not entry.is_used and _has_same_name(entry.call, call)]


def _task_of(place: Place) -> object:
    return place.task or tuple(place.address[:-1])


def _has_same_name(one: Call, other: Call) -> bool:
    return one.name == other.name and one.kind == other.kind


def _has_as_many_messages(one: Call, other: Call) -> bool:
    """A quick test, which saves reading every request of a long conversation."""
    bodies = (call.request.get("json", call.request) for call in (one, other))
    histories = (body.get("messages") if isinstance(body, dict) else None for body in bodies)
    return len({len(history) if isinstance(history, list) else 0 for history in histories}) == 1


def _closeness(recorded: Call, call: Call) -> tuple[bool, ...]:
    there, here = recorded.place, call.place
    return (
        there.address[:-1] == here.address[:-1],
        there.node == here.node,
        recorded.spawn_path == call.spawn_path,
    )


def _starting_order(entry: MatchableCall) -> list[int]:
    return [step for step in entry.call.spawn_path if isinstance(step, int)]


def _without_printed_ids(text: str) -> str:
    return _PRINTED_ID.sub(r"\1<id>", text) if "response_metadata" in text else text


def _distance(one: Frozen, other: Frozen, digests: Digests) -> int:
    """Roughly how many characters differ."""
    if one == other:
        return 0
    if isinstance(one, dict) and isinstance(other, dict):
        return sum(_distance(one.get(key), other.get(key), digests) for key in one.keys() | other.keys())
    if isinstance(one, list) and isinstance(other, list):
        return sum(_distance(*pair, digests) for pair in itertools.zip_longest(one, other))
    if isinstance(one, (dict, list)) or isinstance(other, (dict, list)):
        return digests.size(one) + digests.size(other)
    words = Counter(_WORD.findall(str(one)))
    words.subtract(_WORD.findall(str(other)))
    return 1 + sum(len(word) * abs(count) for word, count in words.items())
