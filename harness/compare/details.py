"""Comparing what a run did that no state shows: its details.

Each run of the original gives a sample of them: the live run, the baseline, and any further baselines.
Without a baseline, the replay that ended `record` stands in, from `Trace.unsteady`. Generated ids are
numbered and the scenario's rules applied, and then `steady.py` holds the candidate to what the samples share.
"""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from harness.compare.comparison import ids_of
from harness.compare.findings import Finding, finding_at
from harness.compare.outputs import Layout, details_in
from harness.compare.reference import Reference
from harness.compare.steady import misfit
from harness.formats.port import Port
from harness.formats.rules import Masks, Rule
from harness.formats.trace import SAVERS, TASK_PARTS, Detail, Trace
from harness.secrets.marks import OPENING
from harness.values.differences import MISSING, Difference, spell
from harness.values.frozen import Digests, Frozen, map_text
from harness.values.ids import UUID, canonical, ids_in

_Name = tuple[str, str]  # a detail's part and key
_OF_A_CALL = "call "  # how the key of such a detail starts
_MAY_BE_AN_ID = re.compile(r"[\w-]{12,}", re.ASCII)


class _Sample(NamedTuple):
    details: dict[_Name, Detail]
    trace: Trace  # which tells ids from other text


class Details:
    """A candidate's details, beside the original's."""

    def __init__(self, reference: Reference, candidate: Trace, port: Port) -> None:
        self._reference = reference
        layout = Layout(reference.trace, candidate, port)
        if sides := _samples(reference, layout):
            sides.append(_Sample(_by_name(layout.of_candidate(details_in(candidate))), candidate))
        digests = Digests()
        unknown = {(detail.part, detail.key) for detail in candidate.details or () if detail.is_unknown}
        # Most are equal as they stand, and then nothing more is worked out.
        self._names = [
            name
            for name in dict.fromkeys(name for side in sides for name in side.details)
            if name not in unknown and not _is_alike(name, sides, digests)
        ]
        self._details = {name: detail for side in reversed(sides) for name, detail in side.details.items()}

        def is_settled(name: _Name) -> bool:
            """A run may not get to a `@task`'s result, and a port may have no such tasks."""
            place = self._details[name].place
            if reference.trace.is_cut_short(place):
                return False
            is_shared = all(name in side.details for side in sides)
            return name[0] not in TASK_PARTS or (is_shared and not candidate.is_cut_short(place))

        self._names = list(filter(is_settled, self._names))
        self._names.sort(key=lambda name: self._details[name].place.address)
        self._values = self._with_ids_numbered(sides) if self._names else []

    def first_finding(self, rules: Sequence[Rule], *, parts: Sequence[str] = ()) -> Finding | None:
        if not (names := [name for name in self._names if name[0] in parts or not parts]):
            return None
        *samples, own = self._masked(rules)
        for name in names:
            held, detail = [sample[name] for sample in samples if name in sample], self._details[name]
            if len(held) == len(samples) and name in own:
                found = misfit(held, own[name], is_ordered=detail.is_ordered)
                difference = found and Difference(spell(found.path), found.expected, found.actual)
            elif len(held) == (0 if name in own else len(samples)):
                difference = Difference("", next(iter(held), MISSING), own.get(name, MISSING))
            else:
                continue
            if difference and difference.left is not difference.right:
                return finding_at(detail.summary, detail.place, detail.part, difference)
        return None

    def unsteady(self, rules: Sequence[Rule]) -> list[str]:
        """The paths at which the original's runs differ from each other."""
        samples, paths = self._masked(rules)[:-1], []
        for name in self._names:
            first, *others = (sample.get(name, MISSING) for sample in samples)
            is_ordered = self._details[name].is_ordered
            paths += [path for other in others for path in _unlike(name[0], first, other, is_ordered)]
        return list(dict.fromkeys(paths))

    def _with_ids_numbered(self, sides: list[_Sample]) -> list[dict[_Name, Frozen]]:
        """An id that all runs have was chosen or recorded, and stays as it is."""
        values = [{n: side.details[n].value for n in self._names if n in side.details} for side in sides]
        ids = [
            {*ids_of(side.trace), *ids_in(list(own.values()))}
            for side, own in zip(sides, values, strict=True)
        ]
        if self._reference.recorded is None:  # an assertion replays no draws
            for known, own in zip(ids, values, strict=True):
                known.update(re.findall(UUID, repr(own)))
        shared = set.intersection(*ids)
        return [_numbered(own, known - shared, shared) for own, known in zip(values, ids, strict=True)]

    def _masked(self, rules: Sequence[Rule]) -> list[dict[_Name, Frozen]]:
        """A rule's path starts with the part, as a finding's does. A call's details are of its request."""
        masks = Masks(rules)
        return [
            {
                name: left
                for name, value in side.items()
                for own in [masks.of_requests if name[1].startswith(_OF_A_CALL) else masks]
                for left in own.masked(own.arranged({name[0]: value})).values()
            }
            for side in self._values
        ]


def changed_in(replay: Trace, live: Trace) -> list[Detail]:
    """What `Trace.unsteady` keeps of the replay that ends `record`."""
    replay = dataclasses.replace(replay, written=replay.written and replay.written.storable())
    ours, theirs, digests = _by_name(details_in(live)), _by_name(details_in(replay)), Digests()
    gone = [
        dataclasses.replace(ours[name], value=None, is_absent=True) for name in ours if name not in theirs
    ]
    return gone + [
        _without_unmarked_secrets(detail, ours.get(name))
        for name, detail in theirs.items()
        if name not in ours or digests.of(detail.value) != digests.of(ours[name].value)
        if name in ours or detail.part != SAVERS  # the live run has left it for a baseline to tell
    ]


def stored_samples(trace: Trace, other: Trace) -> tuple[dict[_Name, Detail], dict[_Name, Detail]]:
    """Those of a live run and of its closing replay, as far as `other` is new enough to have any."""
    if trace.written is None or other.written is None:
        return {}, {}
    if trace.details is None or other.details is None:
        trace = dataclasses.replace(trace, details=[], unsteady=[])
    live, replay = _samples(Reference(recorded=trace), Layout(trace, other, Port()))
    return live.details, replay.details


def _without_unmarked_secrets(replayed: Detail, live: Detail | None) -> Detail:
    """A replay may not know a secret that the live run saw in use inside a call. Then no new word is kept."""
    known = repr(live and live.value)
    if repr(replayed.value).count(OPENING) >= known.count(OPENING):
        return replayed

    def blanked(text: str) -> str:
        return re.sub(r"\S+", lambda word: word[0] if word[0] in known else "x", text)

    return dataclasses.replace(replayed, value=map_text(replayed.value, blanked))


def _samples(reference: Reference, layout: Layout) -> list[_Sample]:
    """The reference's own comes first. An old trace gives none, since it does not tell what is steady."""

    def sample(trace: Trace, details: Iterable[Detail] | None = None) -> _Sample:
        return _Sample(_by_name(layout.merged(details_in(trace) if details is None else details)), trace)

    baselines = [sample(one.trace) for one in (reference.baseline, *reference.further_baselines) if one]
    if (trace := reference.recorded) is None or trace.details is None:
        return baselines
    again = _by_name(details_in(trace)) | _by_name(trace.unsteady)
    stored = details_in(trace), [one for one in again.values() if not one.is_absent]
    live, replay = (sample(trace, layout.with_contents(details)) for details in stored)
    if not baselines:
        return [live, replay]
    # What was steady then and is otherwise now has been edited, which must not pass for noise.
    digests, then = Digests(), dict(baselines[0].details)
    for name in live.details | replay.details:
        if not _is_alike(name, [live, replay], digests):
            then.pop(name, None)
            then |= {name: live.details[name]} if name in live.details else {}
    return [*baselines, _Sample(then, trace)]


def _is_alike(name: _Name, sides: list[_Sample], digests: Digests) -> bool:
    return len({name in side.details and digests.of(side.details[name].value) for side in sides}) == 1


def _by_name(details: Iterable[Detail]) -> dict[_Name, Detail]:
    named, counts = {}, Counter[_Name]()
    for detail in details:
        counts[detail.part, detail.key] += 1
        if (count := counts[detail.part, detail.key]) > 1:
            detail = dataclasses.replace(detail, key=f"{detail.key} ({count})")
        named[detail.part, detail.key] = detail
    return named


def _numbered(values: dict[_Name, Frozen], generated: set[str], kept: set[str]) -> dict[_Name, Frozen]:
    numbers: dict[str, str] = {}

    def renamed(found: re.Match[str]) -> str:
        if found[0] in generated:
            return numbers.setdefault(found[0], f"generated_id_{len(numbers) + 1}")
        return re.sub(UUID, renamed, found[0]) if found.re is _MAY_BE_AN_ID else found[0]

    plain = canonical(list(values.values()), kept | generated)
    if generated:
        plain = map_text(plain, lambda text: _MAY_BE_AN_ID.sub(renamed, text))
    return dict(zip(values, plain, strict=True))


def _unlike(part: str, first: Frozen, other: Frozen, is_ordered: bool) -> list[str]:
    """A dict's keys are named, and nothing deeper."""
    if not all(isinstance(value, dict) and value is not MISSING for value in (first, other)):
        return [part] if misfit([first], other, is_ordered=is_ordered) else []
    return [
        spell((part, key))
        for key in dict.fromkeys(itertools.chain(first, other))
        if misfit([first.get(key, MISSING)], other.get(key, MISSING), is_ordered=is_ordered)
    ]
