"""Giving a new run the generated ids of the one that it replaces, so that its files change little.

Such an id means nothing: ids are matched one to one. Only one that came out otherwise in the closing replay
is known to be generated, so no other is touched.
"""

from __future__ import annotations

import dataclasses
import difflib
import re
from collections.abc import Iterator

from harness.check.earlier_timing import keep_moments, keep_order_of_events, with_earlier_bookkeeping
from harness.check.scenario import Original
from harness.formats import storage
from harness.formats.recording import Recording
from harness.formats.trace import Trace
from harness.values.frozen import Frozen, found_in, map_text
from harness.values.ids import UUID

_ID = re.compile(rf"{UUID}|\b[0-9a-f]{{32}}\b")  # the second is an interrupt's
_LANGCHAINS_ID = re.compile(rf"(?<=\blc_){UUID}")  # each chunk of a streamed answer gets one


def with_earlier_ids(
    original: Original, replayed: Trace, earlier: Recording, earlier_trace: Trace
) -> Original:
    keep_moments(original.recording, original.recorded, earlier, earlier_trace)
    keep_order_of_events(original.recorded, earlier_trace)
    original = dataclasses.replace(
        original, recorded=with_earlier_bookkeeping(original.recorded, earlier_trace)
    )
    # The recording's own id must differ, or the trace of one run would pass for that of the other.
    own_id = original.recording.recording_id
    new = [storage.plain(original.recorded), storage.plain(original.recording)]
    old = [storage.plain(earlier_trace), storage.plain(earlier)]
    answers = [[one.response, one.chunks] for one in original.recording.calls]
    in_new, from_answers = _ids_in(new), _ids_in(answers) - found_in(answers, _LANGCHAINS_ID)
    fresh, free = in_new - _ids_in(storage.plain(replayed)) - from_answers - {own_id}, _ids_in(old) - in_new
    names: dict[str, str] = {}
    for new_id, old_id in _Aligner().pairs(new, old) if fresh else ():
        if new_id in fresh and old_id in free and new_id not in names:
            names[new_id] = old_id
            free.remove(old_id)
    if not names:
        return original
    trace, recording = with_ids_replaced(new, names)
    return dataclasses.replace(
        original,
        recorded=storage.adapter(Trace).validate_python(trace),
        recording=storage.adapter(Recording).validate_python(recording),
    )


def ids_in_the_same_places(new: Frozen, old: Frozen) -> dict[str, str]:
    """For each id of `new`, the one that `old` has where it first stands."""
    return dict(reversed(list(_Aligner().pairs(new, old))))


def with_ids_replaced(value: Frozen, names: dict[str, str]) -> Frozen:
    return map_text(value, lambda text: _ID.sub(lambda found: names.get(found[0], found[0]), text))


def _ids_in(value: Frozen) -> set[str]:
    return found_in(value, _ID)


class _Aligner:
    """Finds the ids that stand in the same places of two documents."""

    def __init__(self) -> None:
        self._seen: set[int] = set()  # documents share most of their parts

    def pairs(self, new: Frozen, old: Frozen) -> Iterator[tuple[str, str]]:
        if type(new) is not type(old):
            return
        if isinstance(new, str):
            yield from zip(_ID.findall(new), _ID.findall(old), strict=False)
        elif isinstance(new, dict | list) and id(new) not in self._seen:
            self._seen.add(id(new))
            for one, other in self._parts(new, old):
                yield from self.pairs(one, other)

    def _parts(self, new: Frozen, old: Frozen) -> Iterator[tuple[Frozen, Frozen]]:
        if isinstance(new, dict):
            yield from ((new[key], old[key]) for key in new if key in old)
            added, gone = (
                [key for key in one if key not in other] for one, other in ((new, old), (old, new))
            )
            yield from zip(added, gone, strict=False)
        elif len(new) == len(old):
            yield from zip(new, old, strict=True)
        else:  # a step or a message was added or removed
            matcher = difflib.SequenceMatcher(None, [*map(_outline, new)], [*map(_outline, old)], False)
            for _, start, stop, old_start, old_stop in matcher.get_opcodes():
                yield from zip(new[start:stop], old[old_start:old_stop], strict=False)


def _outline(item: Frozen) -> str:
    """What an item of a list is known by: its own short fields, or those of its tasks."""
    if not isinstance(item, dict):
        return ""
    fields = [_ID.sub("", held) for held in item.values() if isinstance(held, str)]
    return str([fields, *map(_outline, item["tasks"] if isinstance(item.get("tasks"), list) else ())])
