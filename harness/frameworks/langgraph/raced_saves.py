"""Making it not matter who wins when LangGraph's background save races with an edit in place.

LangGraph hands a checkpoint to the saver and starts the next step at once, on the very same objects. If a
node appends to one of them, the saver may store it as it was handed over, or as edited.

A live run is left to race. Each checkpoint is frozen when it is handed over, and a value that has changed by
the end of its save counts as raced. The trace shows such a value as it was handed over. The app gets what the
saver holds, and the recording notes each raced value that the app so reads back, as when it resumes a thread.

Any other run finishes each save before the next step, so its saver holds what was handed over. Where the live
app read a raced value, a replayed app is given that value too, provided that its saver holds the right one.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import functools
import re
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from harness.capture.tape import Tape
from harness.formats.recording import RacedRead
from harness.frameworks.langgraph.classes import BaseCheckpointSaver
from harness.frameworks.langgraph.savers import saves_unwritten
from harness.frameworks.protocol import Replay
from harness.observe.history import is_for_the_trace
from harness.patching.registry import patch
from harness.patching.wrapping import on_subclasses, wrap_method
from harness.values.freeze import freeze
from harness.values.frozen import Digests, Frozen
from harness.values.ids import canonical, ids_in, with_ids_renamed
from harness.values.thaw import can_rebuild, thaw
from harness.versions import has_langgraph

if has_langgraph():
    from langgraph.pregel._loop import AsyncPregelLoop, PregelLoop, SyncPregelLoop

_LONGEST_SAVE = 5.0  # seconds; a saver may be waiting for the next node
_TASK_ID = re.compile(r":[^|]*")  # in a subgraph's namespace

# From a saver and a checkpoint tuple that it gives: the values to put in place of its own.
_Replacements = Callable[[Any, Any], dict[str, Any]]


def save_before_each_step() -> None:
    """Never for a live run. A saver's error is left for LangGraph to raise."""

    def after_saving(begin_step: Any, loop: Any) -> Any:
        if saving := getattr(loop, "_put_checkpoint_fut", None):
            concurrent.futures.wait([saving], _LONGEST_SAVE)
        return begin_step(loop)

    async def after_saving_async(begin_step: Any, loop: Any) -> Any:
        if (saving := getattr(loop, "_put_checkpoint_fut", None)) and not saving.done():
            await asyncio.wait([saving], timeout=_LONGEST_SAVE)
        return await begin_step(loop)

    wrap_method(SyncPregelLoop, "match_cached_writes", after_saving)
    wrap_method(AsyncPregelLoop, "amatch_cached_writes", after_saving_async)


def record(tape: Tape, reads: list[RacedRead]) -> None:
    races = _Races(tape, reads)
    wrap_method(PregelLoop, "_put_checkpoint", races.hand_over)
    _replace_in_reads(races.on_read)


def replay(replay: Replay) -> None:
    if not replay.raced_reads:
        return
    names, digests, reads = _Names(), Digests(), dict[str, list[RacedRead]]()
    replay.resets.append(names.reset)
    for read in replay.raced_reads:
        reads.setdefault(read.checkpoint, []).append(read)

    def as_read_live(saver: Any, saved: Any) -> dict[str, Any]:
        values, found = saved.checkpoint["channel_values"], {}
        for read in () if is_for_the_trace.get() else reads.get(names.of(saved), ()):
            own = replay.player.secrets.scrub(freeze(values.get(read.channel)))
            if digests.of(canonical(own)) == digests.of(canonical(read.handed_over)):
                ids = dict(zip(ids_in(read.handed_over), ids_in(own), strict=False))
                found[read.channel] = thaw(with_ids_renamed(read.saved, ids))
        return found

    _replace_in_reads(as_read_live)


class _Names:
    """Names each checkpoint that the app reads, alike in every run."""

    def __init__(self) -> None:
        self._forks: dict[str, dict[str, int]] = {}

    def reset(self) -> None:
        self._forks.clear()

    def of(self, saved: Any) -> str:
        thread, namespace = _thread_of(saved.config)
        name = f"{thread} {_TASK_ID.sub('', namespace)} step {saved.metadata.get('step')}"
        if namespace:  # parallel subgraphs are read in any order, so only their values tell them apart
            return name
        forks = self._forks.setdefault(name, {})
        return f"{name}.{forks.setdefault(saved.checkpoint['id'], len(forks))}"


class _Races:
    """What a live run knows of its saves."""

    def __init__(self, tape: Tape, reads: list[RacedRead]) -> None:
        self._tape, self._reads, self._names = tape, reads, _Names()
        # By thread, namespace, channel, and the checkpoint's id or the version that the saver keeps it under.
        self._handed_over: dict[tuple[Any, ...], Frozen] = {}
        self._noted: set[tuple[str, str]] = set()

    def hand_over(self, put: Callable[..., None], loop: Any, *args: Any, **kwargs: Any) -> None:
        earlier = getattr(loop, "_put_checkpoint_fut", None)
        versions = dict(getattr(loop, "checkpoint_previous_versions", {}))
        put(loop, *args, **kwargs)
        if (saving := getattr(loop, "_put_checkpoint_fut", None)) is earlier:
            return
        with self._tape.bookkeeping():
            checkpoint, objects = loop.checkpoint, {}
            is_whole, values = saves_unwritten(loop.checkpointer), checkpoint["channel_values"]
            frozen = freeze(values)
            for channel, key in _keys(loop.checkpoint_config, checkpoint, is_whole):
                is_saved = is_whole or key[-1] != versions.get(channel)
                if is_saved and isinstance(frozen.get(channel), dict | list):
                    self._handed_over[key], objects[key] = frozen[channel], values[channel]
            saving.add_done_callback(functools.partial(self._saved, objects))  # type: ignore[union-attr]

    def _saved(self, objects: dict[tuple[Any, ...], Any], _: Any) -> None:
        """Only the raced ones stay."""
        for key, value in objects.items():
            if freeze({"": value})[""] is self._handed_over.get(key):  # as a state's field, which is cached
                self._handed_over.pop(key, None)

    def on_read(self, saver: Any, saved: Any) -> dict[str, Any]:
        found = {}
        with self._tape.bookkeeping():
            name = None if is_for_the_trace.get() else self._names.of(saved)
            for channel, key in _keys(saved.config, saved.checkpoint, saves_unwritten(saver)):
                if (frozen := self._handed_over.get(key)) is None or not can_rebuild(frozen):
                    continue
                # As the saver would give it back: a tuple as a list, for one.
                value = saver.serde.loads_typed(saver.serde.dumps_typed(thaw(frozen)))
                if name is None:
                    found[channel] = value
                elif (saved.checkpoint["id"], channel) not in self._noted:
                    self._noted.add((saved.checkpoint["id"], channel))
                    read = RacedRead(
                        name, channel, freeze(value), freeze(saved.checkpoint["channel_values"][channel])
                    )
                    if read.saved is not read.handed_over and can_rebuild(read.saved):
                        self._reads.append(read)
        return found


def _thread_of(config: Any) -> tuple[str, str]:
    return str(config["configurable"].get("thread_id")), config["configurable"].get("checkpoint_ns", "")


def _keys(config: Any, checkpoint: Any, is_whole: bool) -> Iterator[tuple[str, tuple[Any, ...]]]:
    for channel in checkpoint["channel_values"]:
        under = checkpoint["id"] if is_whole else checkpoint["channel_versions"].get(channel)
        yield channel, (*_thread_of(config), channel, under)


def _replace_in_reads(replacements: _Replacements) -> None:
    def replaced(saver: Any, saved: Any) -> Any:
        """A copy, since a saver may give out the objects that it keeps."""
        if not (values := saved and replacements(saver, saved)):
            return saved
        whole = saved.checkpoint["channel_values"] | values
        return saved._replace(checkpoint=saved.checkpoint | {"channel_values": whole})

    def one(read: Any) -> Any:
        return lambda saver, /, *args, **options: replaced(saver, read(saver, *args, **options))

    def one_async(read: Any) -> Any:
        async def aget_tuple(saver: Any, /, *args: Any, **options: Any) -> Any:
            return replaced(saver, await read(saver, *args, **options))

        return aget_tuple

    def many(read: Any) -> Any:
        def list_(saver: Any, /, *args: Any, **options: Any) -> Any:
            found = read(saver, *args, **options)
            each = (replaced(saver, saved) for saved in found)
            return list(each) if isinstance(found, list) else each

        return list_

    def many_async(read: Any) -> Any:
        async def alist(saver: Any, /, *args: Any, **options: Any) -> AsyncIterator[Any]:
            async for saved in read(saver, *args, **options):
                yield replaced(saver, saved)

        return alist

    ways = {"get_tuple": one, "aget_tuple": one_async, "list": many, "alist": many_async}

    def watch(cls: Any) -> None:
        for name in vars(cls).keys() & ways:
            read = getattr(cls, name)
            patch(cls, name, functools.wraps(read)(ways[name](read)))

    on_subclasses(BaseCheckpointSaver, watch)
