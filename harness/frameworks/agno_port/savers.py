"""The user's savers of our engine's, which a live run uses and a replay must not touch.

A run may go on with a thread that an earlier run left. So the live run reads each of a thread's namespaces
just before it first opens it, and the recording keeps that. In a replay all savers share one memory, since an
app may open the same database twice. It is given a recorded thread when that is first opened.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from agno_port import observing
from harness.capture.tape import Tape
from harness.formats.recording import is_engine_checkpoint
from harness.frameworks.protocol import Replay, SavedThreads
from harness.patching.registry import on_undo
from harness.values.freeze import freeze
from harness.values.thaw import thaw


def leave_unrecorded(tape: Tape) -> None:
    def unrecorded(work: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        with tape.unrecorded():
            return work(*args, **options)

    on_undo(observing.reach_databases_through(unrecorded))


def record(threads: SavedThreads) -> None:
    seen: set[tuple[str, str]] = set()
    lock = threading.Lock()

    def opened(log: observing.OpenedLog) -> None:
        # The app did not ask for it, so it gets the error of a thread that cannot be read only by itself.
        with lock, suppress(Exception):
            if not log.is_in_memory and (log.thread, log.namespace) not in seen:
                seen.add((log.thread, log.namespace))
                if found := log.checkpoints():
                    threads.setdefault(log.thread, []).extend(map(freeze, found))

    on_undo(observing.watch_logs(opened))


def replay(replay: Replay) -> None:
    memory, waiting = observing.SharedMemory(), dict(replay.threads)
    lock = threading.Lock()

    def reset() -> None:
        memory.clear()
        waiting.update(replay.threads)

    def opened(log: observing.OpenedLog) -> None:
        if log.thread in replay.threads and memory.holds(log):
            with lock:  # thawed only now, because the classes of its values are loaded with the app
                log.put([thaw(one) for one in waiting.pop(log.thread, ()) if is_engine_checkpoint(one)])

    on_undo(observing.keep_savers_in(memory))
    if replay.threads:
        on_undo(observing.watch_logs(opened))
    replay.resets.append(reset)
