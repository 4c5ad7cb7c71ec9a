"""The ids and temporary names that libraries make for the app, such as a vector store's document ids.

The app's own draws come from stored seeds. A library's cannot, since it may be making a key. So it draws for
real in a live run, and the recording keeps only what the scenario's files show anyway: a value that appears
in them once they are scrubbed, or as much of its beginning as does. A replay gives the library those values,
by sequence, module and position, and lets it draw all others afresh. The names of diskcache's files are no
keys, and are kept whole.

A replay makes its temporary files in a folder of its own. That folder takes the place of the live run's in
the recorded calls, and gives way to it again in the outcome.
"""

from __future__ import annotations

import itertools
import operator
import os
import re
import sys
import tempfile
import uuid
from collections.abc import Callable, Collection, Iterator
from types import FrameType
from typing import Any

from harness.capture.nondeterminism.sequences import SequenceTracker, library_of
from harness.formats.readings import Readings
from harness.formats.recording import Call, with_inner_calls
from harness.patching.frames import is_app, module_of, outwards
from harness.patching.wrapping import copy_of, redirect, when_imported, wrap_method
from harness.values.frozen import Frozen, map_text

_TEMPORARY, _DISKCACHE = "tempfile", "diskcache"
# LangChain gives a content block its id on behalf of the library that builds it, such as an MCP adapter.
_BLOCK_MAKERS = ("langchain_core.utils.utils", "langchain_core.messages.content")
_SHORTEST = 8  # characters: a temporary name, or the first group of a UUID
_WORD = re.compile(r"[0-9a-z_-]{8,}")


class Generated:
    """Stands behind `uuid.uuid4` for libraries, and behind the names of `tempfile` for all."""

    def __init__(self, tracker: SequenceTracker) -> None:
        self._tracker = tracker
        self._sources = {source for one in tracker.readings.sequences.values() for source in one.generated}
        self._own_folder = ""

    def install(self, recorded: list[Call]) -> None:
        is_live, uuid4 = self._tracker.is_live, copy_of(uuid.uuid4)  # type: ignore[arg-type]

        def new_id() -> Any:
            made = uuid4()
            caller = next(one for one in outwards(sys._getframe(2)) if module_of(one) not in _BLOCK_MAKERS)
            if library := library_of(caller):
                return uuid.UUID(self._as_recorded(library, made.hex))
            return made

        def new_name(draw: Callable[[Any], str], names: Any) -> str:
            name, caller = draw(names), _caller_of_tempfile(sys._getframe(2))
            return self._as_recorded(_TEMPORARY, name) if is_app(caller) or library_of(caller) else name

        def new_file(draw: Callable[..., tuple[str, str]], *args: Any, **options: Any) -> tuple[str, str]:
            fresh, path = draw(*args, **options)
            name = self._as_recorded(_DISKCACHE, fresh)
            return name, path.removesuffix(fresh) + name

        when_imported(_DISKCACHE, lambda module: wrap_method(module.Disk, "filename", new_file))
        if is_live or self._sources - {_TEMPORARY, _DISKCACHE}:
            redirect(uuid.uuid4, new_id, is_async=False)  # type: ignore[arg-type]
        if is_live or _TEMPORARY in self._sources:
            wrap_method(vars(tempfile)["_RandomNameSequence"], "__next__", new_name)
        if self._tracker.readings.temporary_folder:
            self._own_folder = os.environ["TMPDIR"]
        self.adopt(recorded)

    def adopt(self, recorded: list[Call]) -> None:
        """Have these calls speak of this run's temporary folder."""
        if folder := self._tracker.readings.temporary_folder:
            self._move(with_inner_calls(recorded), folder)

    def with_live_folder(self, outcome: Frozen) -> Frozen:
        own, live = self._own_folder, self._tracker.readings.temporary_folder
        return map_text(outcome, lambda text: text.replace(own, live)) if own and live else outcome

    def _as_recorded(self, source: str, fresh: str) -> str:
        tracker = self._tracker
        if not (tracker.is_live or source in self._sources):
            return fresh
        cursor = tracker.current()
        with tracker.lock:
            index = cursor.next_of(source)
            own = tracker.entry(cursor) if tracker.is_live else tracker.readings.sequences.get(cursor.key)
            values = own.generated.setdefault(source, []) if own else []
            known = values[index] if index < len(values) else ""
            made = known + fresh[len(known) :]
            if tracker.is_live:
                values[index : index + 1] = [made]
        return made

    def _move(self, calls: list[Call], folder: str) -> None:
        """What a skipped body made is not made again, so its paths stay as they are."""
        skipped = {f"call:{position}" for position, call in enumerate(calls) if not call.runs_live}
        names = [
            re.escape(name)
            for key, sequence in self._tracker.readings.sequences.items()
            if key.partition(" ")[0] not in skipped
            for name in sequence.generated.get(_TEMPORARY, ())
            if name
        ]
        before_a_name = re.compile(rf"{re.escape(folder)}(?=[/\\][^/\\\n]*?(?:{'|'.join(names)}))")
        parts = [[one.request, one.response, one.chunks, one.error] for one in calls if names]
        effects = [effect for call in calls if names for effect in call.effects]
        parts, values = map_text(
            [parts, [[one.value, one.answer] for one in effects]],
            lambda text: before_a_name.sub(lambda _: self._own_folder, text),
        )
        for call, moved in zip(calls, parts, strict=False):
            call.request, call.response, call.chunks, call.error = moved
        stored = re.compile(rf"^\$TMPDIR(?=/[^/]*?(?:{'|'.join(names)}))")
        for file in (file for call in calls if names for file in call.files):
            file.path = stored.sub(lambda _: self._own_folder, file.path)
        for body in (call.body for call in calls if names and call.body):
            body.given = [stored.sub(lambda _: self._own_folder, path) for path in body.given]
        for effect, moved in zip(effects, values, strict=True):
            effect.value, effect.answer = moved


def _caller_of_tempfile(innermost: FrameType) -> FrameType:
    """`NamedTemporaryFile` draws its name in an opener, below our own wrapper of `open`."""
    is_in_open = False
    for frame in outwards(innermost):
        if module_of(frame) == _TEMPORARY:
            is_in_open = frame.f_code.co_name == "opener"
        elif not is_in_open:
            break
    return frame


def keep_what_is_shown(readings: Readings, shown: Callable[[], Collection[str]]) -> None:
    """Cut each generated value in a live run's `readings` down to what the texts of the files show of it."""
    generated = (item for one in readings.sequences.values() for item in one.generated.items())
    lists = [values for source, values in generated if source != _DISKCACHE]
    longest = {value[:_SHORTEST]: (value, "") for values in lists for value in values}
    for tail in _tails(shown(), longest) if longest else ():
        value, known = longest[tail[:_SHORTEST]]
        same = sum(itertools.takewhile(bool, map(operator.eq, value, tail)))
        longest[tail[:_SHORTEST]] = value, value[: max(same, len(known))]
    for values in lists:
        values[:] = [longest[value[:_SHORTEST]][1] for value in values]
        while values and not values[-1]:
            values.pop()
    for sequence in readings.sequences.values():
        sequence.generated = {source: values for source, values in sequence.generated.items() if values}
    has_names = any(_TEMPORARY in one.generated for one in readings.sequences.values())
    folder = tempfile.gettempdir()
    is_shown = has_names and any(folder in text for text in shown())
    readings.temporary_folder = (readings.temporary_folder or folder) if is_shown else None


def _tails(texts: Collection[str], heads: Collection[str]) -> Iterator[str]:
    """Each word of `texts` from where one of `heads` begins in it, without a UUID's hyphens."""
    for word in {word for text in texts for word in _WORD.findall(text)}:
        for start in range(len(word) - _SHORTEST + 1):
            if word[start : start + _SHORTEST] in heads:
                yield word[start:].replace("-", "")
