"""Finding the recorded call that answers a request, or else the one that comes nearest."""

from __future__ import annotations

import heapq
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from harness.replay.recording import Call
from harness.trace import Place
from harness.values.frozen import Digests, Frozen, TextMap
from harness.values.ids import UUID, Canonical

# An app that formats messages into a prompt, as objects or dumped to dicts, prints their generated ids too.
_IN_A_REPR = r"\},? (?:name='[^']*',? )?id='"
_IN_A_DUMP = r"""type['"]: ?['"](?:human|ai|system|tool)['"], ?['"]name['"]: ?[\w'"-]+, ?['"]id['"]: ?['"]"""
_PRINTED_ID = re.compile(rf"({_IN_A_REPR}|{_IN_A_DUMP})[\w-]*{UUID}[\w-]*")
_WORD = re.compile(r"[A-Za-z]+|\S")  # digits and Chinese count one by one
_RANKED = 25  # of a long conversation's requests, only those closest in size are read word by word


class Keys:
    """Remembers the parts of requests, since each one repeats the conversation so far."""

    def __init__(self) -> None:
        self.digests = Digests()
        self._texts = TextMap(_without_printed_ids)
        self._canonical = Canonical()

    def comparable(self, name: str, content: Frozen) -> Frozen:
        return self._canonical.of({"name": name, **self._texts.of(content)})


@dataclass(eq=False)
class Entry:
    """A recorded call, or a request in the shape of one."""

    call: Call
    clean: Callable[[Frozen], Frozen]  # takes out secrets and noise
    keys: Keys
    is_used: bool = False

    def comparable(self) -> Frozen:
        return self.keys.comparable(self.call.name, self.clean(self.call.request))

    @cached_property
    def key(self) -> str:
        """Costly for a long request, so it is worked out only if the request does not match as it stands."""
        return self.keys.digests.of(self.comparable())


class Index:
    def __init__(self, entries: list[Entry]) -> None:
        self.entries = entries
        self._by_task: dict[object, list[Entry]] = {}
        for entry in entries:
            self._by_task.setdefault(_task_of(entry.call.place), []).append(entry)

    def match(self, asked: Entry) -> Entry | None:
        """Equal requests are told apart by the task that made them, then by lane, and then by order."""
        call = asked.call
        own = self._unused(self._of_task(call.place), call)
        in_lane = [entry for entry in own if entry.call.lane == call.lane]
        if in_lane and _is_identical(in_lane[0].call.request, call.request):
            return in_lane[0]
        for entries in (in_lane, sorted(own, key=_starting_order)):
            if found := next((entry for entry in entries if entry.key == asked.key), None):
                return found
        equal = [entry for entry in self._unused(self.entries, call) if entry.key == asked.key]
        return max(equal, key=lambda entry: _kinship(entry.call.place, call.place), default=None)

    def was_used_up(self, asked: Entry) -> bool:
        alike = (entry for entry in self.entries if entry.is_used and _is_alike(entry.call, asked.call))
        return any(entry.key == asked.key for entry in alike)

    def nearest(self, asked: Entry) -> tuple[Entry | None, bool]:
        """With whether it could stand in: it is unused, and of the same name and task."""
        call, own = asked.call, set(self._of_task(asked.call.place))
        fits = {
            entry: (entry in own, entry.call.name == call.name, not entry.is_used)
            for entry in self.entries
            if entry.call.kind == call.kind
        }
        if not fits:
            return None, False
        best, digests = max(fits.values()), asked.keys.digests
        size = digests.size(call.request)
        rivals = [entry for entry, fit in fits.items() if fit == best]
        if len(rivals) > _RANKED:
            rivals = heapq.nsmallest(_RANKED, rivals, lambda e: abs(digests.size(e.call.request) - size))
        if len(rivals) > 1:
            wanted = asked.comparable()
            rivals.sort(key=lambda e: (_distance(e.comparable(), wanted, digests), e.call.lane != call.lane))
        return rivals[0], all(best)

    def _of_task(self, place: Place) -> list[Entry]:
        """By the task's label, which survives a restructured graph. Older recordings have only addresses."""
        return self._by_task.get(place.task) or self._by_task.get(tuple(place.address[:-1]), [])

    def _unused(self, entries: Iterable[Entry], call: Call) -> list[Entry]:
        return [entry for entry in entries if not entry.is_used and _is_alike(entry.call, call)]


def _task_of(place: Place) -> object:
    return place.task or tuple(place.address[:-1])


def _is_alike(one: Call, other: Call) -> bool:
    return one.name == other.name and one.kind == other.kind


def _kinship(recorded: Place, place: Place) -> tuple[bool, bool]:
    return recorded.address[:-1] == place.address[:-1], recorded.node == place.node


def _starting_order(entry: Entry) -> list[int]:
    return [step for step in entry.call.lane if isinstance(step, int)]


def _without_printed_ids(text: str) -> str:
    return _PRINTED_ID.sub(r"\1<id>", text) if "response_metadata" in text else text


def _is_identical(one: Frozen, other: Frozen) -> bool:
    """`==`, which is quick, but for which 1, 1.0 and True are the same."""
    return bool(one == other) and _has_same_types(one, other)


def _has_same_types(one: Frozen, other: Frozen) -> bool:
    if type(one) is list:
        return all(map(_has_same_types, one, other))
    if type(one) is dict:
        return all(type(part) is str or _has_same_types(part, other[key]) for key, part in one.items())
    return type(one) is type(other) and (one != 0 or str(one) == str(other))  # -0.0 too


def _distance(one: Frozen, other: Frozen, digests: Digests) -> int:
    """Roughly how many characters differ."""
    if digests.of(one) == digests.of(other):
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
