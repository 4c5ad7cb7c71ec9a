"""Giving a new run the outcomes of races, and the times of files, that the one it replaces had.

None of them is behaviour, and each would change lines that a reviewer then has to read.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator

from harness.compare.extra_fields import bookkeeping_finder
from harness.compare.normalisation import message_keys
from harness.compare.precedence import Deed, Timeline
from harness.compare.streams import by_node_and_mode
from harness.formats import storage
from harness.formats.recording import Recording, with_inner_calls
from harness.formats.trace import Event, FileState, Place, Run, Span, Trace
from harness.values.frozen import Digests, Frozen
from harness.values.ids import canonical


def keep_moments(recording: Recording, trace: Trace, earlier: Recording, earlier_trace: Trace) -> None:
    """Every race numbers them anew. The old numbers will do if they say the same of what waits for what."""
    new, old = _spans(recording, trace), _spans(earlier, earlier_trace)
    if _order(new, trace) == _order(old, earlier_trace):
        trace.moments = earlier_trace.moments
        for span, old_span in zip(new, old, strict=False):
            span.begin, span.end = old_span.begin, old_span.end


def _spans(recording: Recording, trace: Trace) -> list[Span]:
    runs = (run.span for _, run in trace.all_runs())
    return list(filter(None, (*runs, *(call.span for call in with_inner_calls(recording.calls)))))


def _order(spans: list[Span], trace: Trace) -> dict[int, int]:
    deeds = {number: Deed(span, Place([])) for number, span in enumerate(spans)}
    return Timeline(trace.moments, deeds).earlier(is_sure=True)


def keep_order_of_events(trace: Trace, earlier: Trace) -> None:
    """Only in a run that takes the same steps, and only if a comparison cannot tell the two orders apart."""
    for (_, run), (_, old) in zip(trace.all_runs(), earlier.all_runs(), strict=False):
        if run.events and _nodes(run) == _nodes(old):
            ordered = dataclasses.replace(run, events=_in_order_of(old.events, run.events))
            sides = (by_node_and_mode(one, message_keys(run), without_modes=()) for one in (run, ordered))
            if next(sides) == next(sides):
                run.events = ordered.events


def _nodes(run: Run) -> list[list[str]]:
    return [[task.node for task in step.tasks] for step in run.steps]


def _in_order_of(old: list[Event], new: list[Event]) -> list[Event]:
    """Each message takes the positions of an equal one, or else of one that is left of its node and mode."""
    digests, olds, news = Digests(), _messages(old), _messages(new)
    ranks: dict[int, int] = {}

    def likeness(events: list[Event], message: list[int], has_data: bool) -> Hashable:
        data = canonical([events[position].data for position in message]) if has_data else None
        return events[message[0]].mode, *events[message[0]].nodes, digests.of(data)

    for has_data in (True, False):
        waiting: dict[Hashable, deque[list[int]]] = defaultdict(deque)
        taken = set(ranks.values())
        for message in olds:
            if message[0] not in taken:
                waiting[likeness(old, message, has_data)].append(message)
        for message in news:
            if message[0] not in ranks and (alike := waiting[likeness(new, message, has_data)]):
                places = alike.popleft()
                ranks |= {position: places[min(at, len(places) - 1)] for at, position in enumerate(message)}
    for position in range(len(new)):
        ranks.setdefault(position, ranks.get(position - 1, 0))
    groups: dict[int, int] = {}
    return [
        dataclasses.replace(event, group=event.group and groups.setdefault(event.group, len(groups) + 1))
        for event in (new[position] for position in sorted(range(len(new)), key=ranks.__getitem__))
    ]


def _messages(events: list[Event]) -> list[list[int]]:
    """The positions of each message's chunks. Any other event stands alone."""
    found: dict[Hashable, list[int]] = defaultdict(list)
    for position, event in enumerate(events):
        found[event.group or -position, event.mode, *event.nodes].append(position)
    return list(found.values())


def with_earlier_bookkeeping(trace: Trace, earlier: Trace) -> Trace:
    """An `AgnoState`'s timestamps and metrics are not compared. The old ones will do for the same steps."""
    bookkeeping_in = bookkeeping_finder(trace)
    steps = ([_nodes(run) for _, run in one.all_runs()] for one in (trace, earlier))
    if not any(run.bookkeeping for _, run in trace.all_runs()) or next(steps) != next(steps):
        return trace
    done: dict[tuple[int, int], Frozen] = {}  # documents share most of their parts

    def merged(new: Frozen, old: Frozen) -> Frozen:
        if type(new) is not type(old) or not isinstance(new, dict | list):
            return new
        if (pair := (id(new), id(old))) not in done:
            if isinstance(new, list):
                done[pair] = [*map(merged, new, old), *new[len(old) :]]
            else:
                kept = {name: old[name] for name in bookkeeping_in(new) & bookkeeping_in(old)}
                done[pair] = {key: merged(held, old.get(key)) for key, held in new.items()} | kept
        return done[pair]

    whole: Trace = storage.adapter(Trace).validate_python(merged(*map(storage.plain, (trace, earlier))))
    return whole


def keep_times_of_files(recording: Recording, earlier: Recording) -> list[tuple[FileState, int]]:
    """Returns the files that got an earlier time, each with its own, since the app may have used that."""
    times: dict[Hashable, deque[int]] = defaultdict(deque)
    for key, _, modified in _timed_files(earlier):
        times[key].append(modified)
    changed = []
    for key, file, modified in _timed_files(recording):
        if times[key] and (old := times[key].popleft()) != modified:
            file.modified = old
            changed.append((file, modified))
    return changed


def _timed_files(recording: Recording) -> Iterator[tuple[Hashable, FileState, int]]:
    """Each with a key that holds its call's answer: no replay shows whether a skipped body used the time."""
    digests = Digests()
    owners: list[tuple[Hashable, list[FileState]]] = [(None, recording.files)]
    for call in with_inner_calls(recording.calls):
        if files := call.files + (call.body.files if call.body else []):
            owners.append((digests.of([call.name, call.request, call.response, call.chunks]), files))
    for owner, files in owners:
        for file in files:
            if file.modified is not None:
                yield (owner, file.path, file.kind, file.text, file.size), file, file.modified
