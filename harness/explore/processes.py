"""Starting the process of each side, and asking it for a run."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Callable
from multiprocessing.connection import Connection

from harness.errors import InternalError
from harness.explore.messages import Answer, Start
from harness.formats import storage
from harness.formats.outcome import Outcome
from harness.formats.trace import Trace
from harness.runner import process
from harness.runner.forking import receive, send
from harness.values.frozen import Frozen

_CHILD = "harness.explore.child"
_SECONDS_TO_IMPORT = 30

Ask = Callable[[Frozen], Frozen]  # gives a side an `Order`, and returns its `Answer`, both in plain form


def started(starts: list[Start], stack: contextlib.ExitStack) -> list[Ask]:
    """They all load at the same time."""

    def start(one: Start) -> Connection:
        return stack.enter_context(process.kept_running(_CHILD, one, process.additions_for(one.job)))

    pipes, again = list(map(start, starts)), []
    for index, pipe in enumerate(pipes):
        if (libraries := _exchanged(pipe)) is not None:
            pipes[index] = start(starts[index].model_copy(update={"libraries": libraries}))
            again.append(pipes[index])
    for pipe in again:
        _exchanged(pipe)
    return [functools.partial(_exchanged, pipe) for pipe in pipes]


def _exchanged(pipe: Connection, order: Frozen = None) -> Frozen:
    try:
        if order is not None:
            send(pipe, order)
        return receive(pipe)
    except (EOFError, OSError) as error:
        raise InternalError("the process that runs the variations has died") from error


def in_new_processes(start: Start) -> Ask:
    def run(order: Frozen) -> Frozen:
        request, seconds = start.model_copy(update={"order": order}), order["seconds"] + _SECONDS_TO_IMPORT
        try:
            return process.run_child(_CHILD, request, lambda path: json.loads(path.read_bytes()), seconds)
        except process.ChildFailed as error:
            return storage.plain(Answer(Outcome(Trace("", []), no_result=str(error)), has_hung=True))

    return run
