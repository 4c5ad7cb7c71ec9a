"""The most memory that each node holds, and which node's stays behind, from memray's stacks.

Each node is called through a frame that bears its name, so an allocation's stack says whose it is. A node's
peak is its own, whenever it falls, since the run's peak falls at another moment on each engine. What stays
behind is the difference between a long series of runs and a short one, for each further run.
"""

from __future__ import annotations

import dataclasses
import functools
import gc
import io
import itertools
import os
import sys
import time
import types
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from harness.measure import flame_graphs, memory
from harness.measure.figures import Profile, Share
from harness.measure.interleaver import Interleaver
from harness.measure.node_hooks import NodeCall, NodeInterceptor, NodeListener, running_node
from harness.measure.rounds import Rounds
from harness.values import freeze

_NODE_FILE = "<node>"  # of the frame that bears a node's name
_ROUNDS_FILE = Rounds.run.__code__.co_filename
_TYPING_FILES = (f"{os.sep}typing.py", f"{os.sep}typing_extensions.py")
_BETWEEN_RUNS = (Rounds.prepare.__name__, Rounds.verify_calls.__name__)
_MOST_FOLLOWED = 3_000_000  # allocations and frees, which take some seconds to go through
# What a run leaves until the next one replaces it is in both series, and cancels out.
_SHORT_SERIES, _LONG_SERIES = 1, 4
# For the budget. A buffer that is full within the last but one of these does not count.
_SERIES = (2, 8, 32, 128, 256)
_SECONDS_FOR_SERIES = 10  # no further one begins after that


def divide(
    rounds: Rounds, hooks: NodeInterceptor, interleaver: Interleaver, scratch: Path, profile: Profile
) -> None:
    """Enter each node's share of the memory, and memray's flame graph of the run's peak."""
    peaks: Counter[str | None] = Counter()
    with hooks.listening(_Naming()):
        _series(rounds, 1)  # makes the named frames
        with interleaver.taking_turns():
            at_the_peak = _tracked_round(rounds, scratch / "peak.bin", in_order=False)
            if at_the_peak.metadata.total_allocations <= _MOST_FOLLOWED:
                peaks = _own_peaks(_tracked_round(rounds, scratch / "all.bin", in_order=True))
            else:
                profile.memory_failure = "a run allocates too often to follow each node's peak"
        short, long = (_left_by(rounds, count, scratch) for count in (_SHORT_SERIES, _LONG_SERIES))
    for node in sorted(peaks | long, key=lambda node: -peaks[node]):
        kept = max(long[node] - short[node], 0) // (_LONG_SERIES - _SHORT_SERIES)
        if peaks[node] or kept:
            profile.shares.append(Share(node and rounds.original_node(node), peaks[node], kept))
    profile.flame_page = _flame_graph(at_the_peak)


def retained(rounds: Rounds, hooks: NodeInterceptor | None, scratch: Path, most: float) -> list[Share]:
    """What stays after each further run. While that is over `most` bytes, longer series show if it ends."""
    with hooks.listening(_Naming()) if hooks else nullcontext():
        _series(rounds, 2)
        deadline = time.monotonic() + _SECONDS_FOR_SERIES
        before = _left_by(rounds, _SERIES[0], scratch)
        for short, long in itertools.pairwise(_SERIES):
            after = _left_by(rounds, long, scratch)
            # A cache that filled in the shorter series must not cancel a leak in the longer one.
            growth = {
                node: min(size // long, abs(size - before[node]) // (long - short))
                for node, size in after.items()
            }
            if sum(growth.values()) <= most or time.monotonic() > deadline:
                break
            before = after
    return [Share(node, retained_bytes=size) for node, size in Counter(growth).most_common() if size]


def _tracked_round(rounds: Rounds, capture: Path, *, in_order: bool) -> Any:
    rounds.prepare()
    with memory.tracked(capture, in_order=in_order) as read:
        rounds.run()
    rounds.verify()
    return read()


def _own_peaks(reader: Any) -> Counter[str | None]:
    from memray import AllocatorType

    owners: dict[int, str | None] = {}  # by the id of a stack
    live: dict[int, tuple[str | None, int]] = {}  # by address
    held, peaks = Counter[str | None](), Counter[str | None]()
    for record in reader.get_allocation_records():
        if freed := live.pop(record.address, None):
            held[freed[0]] -= freed[1]
        if (size := record.size) and record.allocator != AllocatorType.MUNMAP:
            if (stack := record.stack_id) not in owners:
                owners[stack] = _owner(record.stack_trace())
            live[record.address] = (node := owners[stack]), size
            held[node] += size
            if held[node] > peaks[node]:
                peaks[node] = held[node]
    return peaks


def _left_by(rounds: Rounds, count: int, scratch: Path) -> Counter[str | None]:
    with memory.tracked(scratch / f"series-{count}.bin") as read:
        with freeze.forgetting():  # or what the harness has frozen would pass for a leak
            _series(rounds, count)
        sys._clear_type_cache()  # it holds on to the names that were looked up
        gc.collect()
    left = read().get_leaked_allocation_records(merge_threads=True)
    return _by_node(record for record in left if not _is_a_type_hint(record))


def _is_a_type_hint(record: Any) -> bool:
    """LangChain resolves a tool's hints at each call, and memray sees some 100 bytes of that stay."""
    return any(file.endswith(_TYPING_FILES) for _, file, _ in record.stack_trace(1))


def _series(rounds: Rounds, count: int) -> None:
    for _ in range(count):
        rounds.prepare(with_answers=False)  # so that an answer that a node keeps counts as that node's
        rounds.run()
        rounds.verify_calls()


def _by_node(records: Iterable[Any]) -> Counter[str | None]:
    sizes: Counter[str | None] = Counter()
    for record in records:
        stack = record.stack_trace()
        if not any(name in _BETWEEN_RUNS and file == _ROUNDS_FILE for name, file, _ in stack):
            sizes[_owner(stack)] += record.size
    return sizes


def _owner(stack: list[tuple[str, str, int]]) -> str | None:
    return next((name for name, file, _ in stack if file == _NODE_FILE), None)


def _flame_graph(reader: Any) -> str:
    from memray.reporters.flamegraph import FlameGraphReporter

    records = list(reader.get_high_watermark_allocation_records(merge_threads=True))
    reporter = FlameGraphReporter.from_snapshot(
        records, memory_records=list(reader.get_memory_snapshots()), native_traces=False
    )
    metadata = dataclasses.replace(reader.metadata, command_line="agno-port report")
    page = io.StringIO()
    reporter.render(page, metadata, show_memory_leaks=False, merge_threads=True, inverted=False, no_web=True)
    return flame_graphs.linked(page.getvalue())


class _Naming(NodeListener):
    """Nodes may share a function, so each is called through a frame of its own name."""

    @contextmanager
    def node(self, call: NodeCall, is_async: bool) -> Iterator[None]:
        call.function = functools.partial(_frame_named(running_node(), is_async), call.function)
        yield


def _through(function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    return function(*args, **options)


async def _athrough(function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    return await function(*args, **options)


@functools.cache
def _frame_named(node: str, is_async: bool) -> Callable[..., Any]:
    code = (_athrough if is_async else _through).__code__
    return types.FunctionType(code.replace(co_name=node, co_qualname=node, co_filename=_NODE_FILE), globals())
