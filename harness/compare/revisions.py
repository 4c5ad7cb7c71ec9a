"""Every change between two revisions of a scenario, from their files alone.

The verdict stops at the first difference, while a review needs all of them, also after the two runs have
parted. So each side becomes entries: its settings, its path, each call, and the points and details that the
verdict compares. Entries of one kind and node are paired, equal ones first. Generated ids are blanked for
that, since one more message would renumber all the later ones.

States, inputs and streams mostly repeat what was written. So only if nothing else has changed are the two
sides compared point by point, with those, and with their ids matched one to one.
"""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from harness.compare.comparison import EXACT, aligned
from harness.compare.details import stored_samples
from harness.compare.incidental import NUMBERED, Incidental, answer_of
from harness.compare.points import Point
from harness.compare.precedence import Deed, Timeline
from harness.compare.steady import misfit
from harness.formats import storage
from harness.formats.recording import FIRST_WITH_BODIES, Body, Call, Recording, named, with_inner_calls
from harness.formats.rules import Masks, Rule
from harness.formats.trace import AFTER, ENTRY, Place, Trace
from harness.formats.usage import is_model_call
from harness.values.differences import MISSING, Difference, frozen_differences, show
from harness.values.frozen import Digests, Frozen, TextMap
from harness.values.ids import canonical, ids_in, named_by_hand
from harness.values.paths import leaves

SETTINGS, PATH, RESULT = "settings", "path", "result"

_START, _END = Place([]), Place([AFTER])
_MAIN_POINTS = ("writes", "error", "store", "emits", "asks", RESULT)
_CHUNKS, _ORDER, _GIVEN = "chunks", "order of calls", "recorded with"
_REQUEST, _ANSWER = "request", "answer"
# Any other field counts, so that a new one cannot be overlooked.
_NOT_BEHAVIOUR = {
    Call: "kind name place request response chunks body span seconds lane overlaps asked questions cancelled "
    "left_after databases new_secrets details",
    Body: "fingerprint unsteady reads given calls cannot_run always_runs",
    Recording: "take origin calls readings not_stored tracebacks raced_reads umask version given environment",
}
_OF_A_STATEMENT = ("place", "lane", "task", "concurrent", "home", "modified")
_PIECES_OF_TEXT = ("content", "text", "delta", "thinking", "name", "args", "arguments", "partial_json")
_TOKEN_COUNT = re.compile(r"\b(usage_metadata|token_usage|usage|usageMetadata)\.[\w.]*(token|Token)")


class Revision(NamedTuple):
    """A scenario's files."""

    settings: dict[str, Frozen]
    rules: Sequence[Rule]
    recording: Recording
    trace: Trace


@dataclass(frozen=True)
class Change:
    """One value that differs. The side that lacks it is `MISSING`."""

    place: Place
    part: str  # such as writes, request or result
    difference: Difference
    call: str = ""  # that the part belongs to


class Changes(NamedTuple):
    changes: list[Change]  # in the order of the run
    remarks: list[str]  # what was not compared


@dataclass
class _Entry:
    place: Place
    parts: dict[str, Frozen]
    call: str = ""
    again: dict[str, Frozen] = field(default_factory=dict)  # the details, as the closing replay had them
    is_ordered: bool = True
    point: Point | None = None
    repeat: int = 0  # of a call: how many with the same request its task has waited for

    @property
    def kind(self) -> tuple[str | None, str, int, str]:
        return self.place.node, self.call, self.repeat, next(iter(self.parts))

    @property
    def is_main(self) -> bool:
        return self.point.part in _MAIN_POINTS if self.point else _ORDER not in self.parts


_Pair = tuple[_Entry | None, _Entry | None]


def changes_between(old: Revision, new: Revision) -> Changes:
    """Only the rules that both have apply, or a new rule could hide the change that it came with."""
    sides = _sides(old, new)
    rules = [rule for rule in new.rules if rule in old.rules]
    comparison = _Comparison(sides, (old, new), rules)
    changes, remarks = comparison.changes(), []
    if rules and len(_Comparison(sides, (old, new), []).changes()) > len(changes):
        remarks.append("the scenario's rules hide a difference")
    if comparison.unsteady:
        remarks.append(f"not compared where the app itself varies: {', '.join(comparison.unsteady)}")
    if not _has_bodies(old, new) and max(old.recording.version, new.recording.version) >= FIRST_WITH_BODIES:
        remarks.append("not compared, as the older format lacks them: headers, files, calls inside tools")
    return Changes(changes, remarks)


def _has_bodies(*sides: Revision) -> bool:
    return all(side.recording.version >= FIRST_WITH_BODIES for side in sides)


def _sides(old: Revision, new: Revision) -> list[list[_Entry]]:
    points = aligned(old.trace, new.trace, EXACT)
    return [list(_entries(*sides)) for sides in zip((old, new), (new, old), points, strict=True)]


def _entries(side: Revision, other: Revision, points: list[Point]) -> Iterator[_Entry]:
    """The points come before the calls, since their order is steady and so can give ids their numbers."""
    recording, has_bodies = side.recording, _has_bodies(side, other)
    yield _Entry(_START, {SETTINGS: side.settings})
    yield _Entry(_START, {PATH: _path(points)})
    for point in points:
        yield _Entry(point.place, {point.part: point.value}, point=point)
    if recording.given and other.recording.given:  # it is the settings, unless those were edited since
        yield _Entry(_END, {_GIVEN: recording.given})
    live, again = stored_samples(side.trace, other.trace)
    by_call: dict[str, list[_Entry]] = defaultdict(list)
    for name, detail in live.items():
        samples = ({detail.part: one.value} for one in (detail, again.get(name, detail)))
        entry = _Entry(detail.place, next(samples), again=next(samples), is_ordered=detail.is_ordered)
        by_call[detail.key if detail.key.startswith("call ") else ""].append(entry)
    yield from by_call[""]
    ranks = _ranks(side, has_bodies)
    details = {id(call): by_call[f"call {position}"] for position, call in enumerate(recording.calls)}
    tasks: dict[object, list[Call]] = defaultdict(list)
    for call in sorted(recording.calls, key=lambda call: call.place.address):
        tasks[tuple(call.place.address[:-1])].append(call)
    for calls in tasks.values():
        made = list(_of_calls(calls, ranks, has_bodies))
        for call, entry in made:
            for own in details.get(id(call), ()):
                entry.parts |= own.parts
                entry.again |= own.again
            yield entry
        order = [[ranks[id(call)], call.name, call.request] for call, _ in made]
        # Graphs that start side by side are numbered in any order.
        task = re.sub(r"(^|/)\d+/", r"\1", calls[0].place.task or "") if has_bodies else ""
        yield _Entry(calls[0].place, {_ORDER: order}, task)
    if has_bodies:
        runs = [[ranks[id(run)], prefix + run.graph] for prefix, run in side.trace.all_runs()]
        yield _Entry(_END, {_ORDER: sorted(runs)}, "graphs")
    yield _Entry(_END, {"environment": recording.environment.values})
    if has_bodies:
        yield _Entry(_END, {"found at the start": _behaviour(recording)})


def _path(points: list[Point]) -> str:
    """Nodes that run side by side have a comma between them."""
    tasks = [point.place for point in points if point.part == "input" and point.place.node]
    steps = itertools.groupby(tasks, lambda place: place.address[:-2])
    names = (", ".join(str(place.node) for place in places) for _, places in steps)
    return " → ".join(name for name in names if not name.endswith(ENTRY))


def _ranks(side: Revision, has_bodies: bool) -> dict[int, int]:
    """By the `id` of a call: how many of its task's calls it is sure to come after. By that of a graph's run:
    how many calls and runs.

    An older format has only the order in which they happened, and tools race.
    """
    calls = with_inner_calls(side.recording.calls)
    runs = [run for _, run in side.trace.all_runs()]
    spans = [call.span for call in calls] + [run.span for run in runs]
    deeds = {number: Deed(span, _START) for number, span in enumerate(spans) if span}
    earlier = Timeline(side.trace.moments, deeds).earlier(is_sure=True)
    tasks: dict[object, int] = defaultdict(int)
    ranks = {id(run): earlier.get(number, 0).bit_count() for number, run in enumerate(runs, len(calls))}
    for number, call in enumerate(calls):
        task = tuple(call.place.address[:-1])
        if not has_bodies:
            ranks[id(call)] = tasks[task].bit_count()
        tasks[task] |= (has_bodies or call.kind != "tool") << number
    for number, call in enumerate(calls) if has_bodies else ():
        ranks[id(call)] = (earlier.get(number, 0) & tasks[tuple(call.place.address[:-1])]).bit_count()
    return ranks


def _of_calls(
    calls: list[Call], ranks: dict[int, int], has_bodies: bool, outer: _Entry | None = None
) -> Iterator[tuple[Call, _Entry]]:
    """These and the calls inside them, in an order that no race decides."""
    ties = Counter(ranks[id(call)] for call in calls)

    def position(call: Call) -> tuple[int, str, str, str]:
        rank = ranks[id(call)]
        return rank, call.name, call.byte_range, show(canonical(call.request)) if ties[rank] > 1 else ""

    digests, repeats = Digests(), defaultdict[tuple[str, str], set[int]](set)
    for call in sorted(calls, key=position):
        label, parts = named(call).removeprefix("the "), _parts_of(call, has_bodies)
        entry = _Entry(call.place, parts, label)
        if outer:  # its details come from the live run alone
            entry = _Entry(outer.place, parts | call.details, f"{label} in {outer.call}")
        (equal := repeats[call.name, digests.of(call.request)]).add(ranks[id(call)])
        entry.repeat = len(equal) - 1
        yield call, entry
        if has_bodies and call.body:
            yield from _of_calls(call.body.calls, ranks, has_bodies, entry)


def _parts_of(call: Call, has_bodies: bool) -> dict[str, Frozen]:
    answer = answer_of(call)
    parts = {_REQUEST: call.request, _ANSWER: answer}
    is_stream = call.kind == "http" and isinstance(answer, dict) and isinstance(answer.get("body"), list)
    if is_model_call(call) and (is_stream or call.chunks is not None):
        parts |= {_ANSWER: "".join(_pieces_of_text(answer)), _CHUNKS: answer}
    if not has_bodies:
        return parts | {"outcome": {"error": call.error}}
    return parts | {"outcome": _behaviour(call), "body": _behaviour(call.body or Body())}


def _behaviour(record: Call | Body | Recording) -> Frozen:
    left_out = _NOT_BEHAVIOUR[type(record)].split()
    return _bare({key: held for key, held in storage.plain(record).items() if key not in left_out})


def _bare(value: Frozen) -> Frozen:
    """Files and statements without when and by which task. The app's own values are left whole."""
    if isinstance(value, list):
        return list(map(_bare, value))
    if not isinstance(value, dict):
        return value
    return {
        key: _bare(held) if key in ("files", "statements", "queries") else held
        for key, held in value.items()
        if key not in _OF_A_STATEMENT
    }


def _pieces_of_text(value: Frozen) -> Iterator[str]:
    for key, held in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(held, str) and key in _PIECES_OF_TEXT:
            yield held
        elif isinstance(held, dict | list) and not (key == "tool_calls" and "tool_call_chunks" in value):
            yield from _pieces_of_text(held) if key not in ("additional_kwargs", "invalid_tool_calls") else ()


class _Comparison:
    """Both sides' entries, without their noise."""

    def __init__(self, sides: list[list[_Entry]], revisions: Sequence[Revision], rules: list[Rule]) -> None:
        self._masks, self._digests = Masks(rules), Digests()
        self._masks_of_answers = Masks([rule for rule in rules if not rule.steps])
        incidental = Incidental([one.recording for one in revisions])
        self._old, self._new = (
            self._prepared(entries, one.recording, incidental)
            for entries, one in zip(sides, revisions, strict=True)
        )
        self._blanked = TextMap(lambda text: NUMBERED.sub(r"<\1>", text))
        self.unsteady: dict[str, None] = {}

    def changes(self) -> list[Change]:
        pairs = list(
            self._paired(*([one for one in side if _is_listed(one)] for side in (self._old, self._new)))
        )
        found = [change for pair in pairs for change in self._of_pair(*pair, self._blanked, self._blanked)]
        main = [one for one in found if one.part != _CHUNKS and not _TOKEN_COUNT.search(one.difference.path)]
        return sorted(main or found, key=_position) or self._first_in_the_rest(pairs)

    def _first_in_the_rest(self, pairs: list[_Pair]) -> list[Change]:
        sides = self._old, self._new
        points = itertools.zip_longest(*([one for one in side if one.point] for side in sides))
        orders = self._paired(*([one for one in side if _ORDER in one.parts] for side in sides))
        numberings = _renumbering(), _renumbering()
        for old, new in itertools.chain(points, (pair for pair in pairs if not _is_point(pair))):
            if found := list(self._of_pair(old, new, *numberings)):
                return found
        for old, new in orders:
            if found := list(self._of_pair(old, new, self._blanked, self._blanked)):
                return [dataclasses.replace(one, call="") for one in found]
        return []

    def _prepared(self, entries: list[_Entry], recording: Recording, incidental: Incidental) -> list[_Entry]:
        """The settings are the user's own text, so nothing in them is noise."""
        settings, *entries = entries
        slots = [(one, name) for one in entries for name in one.parts]
        slots += [(one, name) for one in entries for name in one.again]
        values = [held for one in entries for held in one.parts.values()]
        values += [held for one in entries for held in one.again.values()]
        masks = [self._masks_for(*slot) for slot in slots]
        # A rule's path to a detail starts with its part.
        values = [
            mask.arranged({name: value} if name in one.again else value)
            for (one, name), mask, value in zip(slots, masks, values, strict=True)
        ]
        ids = set(ids_in(values))
        answered = ids_in([[call.response, call.chunks] for call in with_inner_calls(recording.calls)])
        chosen = named_by_hand(ids.difference(answered))
        values = canonical(incidental.removed_from(values, ids), chosen)
        done = iter(
            mask.masked_error(value)
            if one.point and one.point.nature == "error"
            else mask.masked(value).get(name)
            if name in one.again
            else mask.masked(value)
            for (one, name), mask, value in zip(slots, masks, values, strict=True)
        )
        parts = [{name: next(done) for name in one.parts} for one in entries]
        again = [{name: next(done) for name in one.again} for one in entries]
        labels = incidental.removed_from([one.call for one in entries], ())
        return [settings] + [
            dataclasses.replace(one, parts=own, again=replayed, call=NUMBERED.sub(r"<\1>", label))
            for one, own, replayed, label in zip(entries, parts, again, labels, strict=True)
        ]

    def _masks_for(self, entry: _Entry, part: str) -> Masks:
        if part in (PATH, _GIVEN) or (entry.point and entry.point.nature == "shape"):
            return _NO_MASKS
        if entry.point:
            return self._masks_of_answers if entry.point.nature == "error" else self._masks
        if part in (_REQUEST, _ORDER) or (part in entry.again and entry.call):
            return self._masks.of_requests
        return self._masks if part in entry.again else self._masks_of_answers

    def _paired(self, old: list[_Entry], new: list[_Entry]) -> Iterator[_Pair]:
        """Of one kind: those that are equal, then those with an equal request, then the rest in order."""
        partners: dict[int, _Entry] = {}
        for parts in (None, 1, 0):
            taken = set(map(id, partners.values()))
            waiting: dict[object, list[_Entry]] = defaultdict(list)
            for one in reversed(new):
                if id(one) not in taken:
                    waiting[self._likeness(one, parts)].append(one)
            for one in old:
                if id(one) not in partners and (alike := waiting[self._likeness(one, parts)]):
                    partners[id(one)] = alike.pop()
        taken = set(map(id, partners.values()))
        yield from ((one, partners.get(id(one))) for one in old)
        yield from ((None, one) for one in new if id(one) not in taken)

    def _likeness(self, entry: _Entry, parts: int | None) -> object:
        values = list(entry.parts.values())[:parts]
        return entry.kind, *(self._digests.of(self._blanked.of(value)) for value in values)

    def _of_pair(
        self, old: _Entry | None, new: _Entry | None, of_old: TextMap, of_new: TextMap
    ) -> Iterator[Change]:
        entry = new or old
        assert entry is not None
        olds, news = (one.parts if one else {} for one in (old, new))
        for part in olds | news if old and new else list(entry.parts)[: 2 if entry.call else 1]:
            left, right = olds.get(part, MISSING), news.get(part, MISSING)
            if part != SETTINGS:
                left, right = of_old.of(left), of_new.of(right)
            if self._digests.of(left) == self._digests.of(right):
                continue
            if not (old and new and self._is_tolerated(old, new, part, left, right)):
                for difference in frozen_differences(left, right, self._digests, aligns_lists=True):
                    yield Change(entry.place, part, difference, entry.call)

    def _is_tolerated(self, old: _Entry, new: _Entry, part: str, left: Frozen, right: Frozen) -> bool:
        if old.point and old.point.nature in ("state", "data") and self._masks.has_tolerance:
            return all(map(self._masks.tolerates, leaves(left, right, self._digests)))
        if part not in old.again or part not in new.again:
            return False
        olds, news = (
            [self._blanked.of(one.parts[part]), self._blanked.of(one.again[part])] for one in (old, new)
        )
        is_ordered = old.is_ordered or new.is_ordered
        if misfit(olds, news[0], is_ordered=is_ordered) or misfit(news, olds[0], is_ordered=is_ordered):
            return False
        if olds[0] != olds[1]:
            self.unsteady[part] = None
        return bool(olds[0] != news[0])  # or else only their ids are linked otherwise


_NO_MASKS = Masks(())


def _is_listed(entry: _Entry) -> bool:
    """A node that newly runs has no error and no events to speak of."""
    return entry.is_main and (entry.point is None or RESULT in entry.parts or any(entry.parts.values()))


def _is_point(pair: _Pair) -> bool:
    return any(one and one.point for one in pair)


def _position(change: Change) -> list[int]:
    return change.place.address


def _renumbering() -> TextMap:
    """Calls that race give their ids other numbers. In pairs they come in one order."""
    numbers: dict[str, int] = {}
    return TextMap(
        lambda text: NUMBERED.sub(lambda id: f"<{id[1]} {numbers.setdefault(id[0], len(numbers) + 1)}>", text)
    )
