"""The child process that measures one side."""

from __future__ import annotations

import os
import threading
from pathlib import Path

from harness import storage, trace
from harness.bench import internals, latency, memory
from harness.bench.figures import CannotMeasure, Figures
from harness.bench.measure import Order
from harness.bench.prepared import waited_seconds, waits
from harness.bench.rounds import Rounds
from harness.engines import loading

_SECONDS_TO_EXIT = 5  # a thread that the app leaves running must not hold up the report


def main(order_path: Path, figures_path: Path) -> None:
    order = Order.model_validate_json(order_path.read_bytes())
    rounds = Rounds(order.job)
    try:
        figures = _measure(order, rounds, figures_path.parent)
    except Exception as error:
        figures = Figures(failure=cause_of(error))
    answer(figures_path, "figures", figures, rounds)


def cause_of(error: Exception) -> str:
    return str(error) if isinstance(error, CannotMeasure) else loading.explain(error)


def answer(path: Path, kind: str, found: object, rounds: Rounds) -> None:
    storage.write_files({path: storage.dumps(kind, 1, rounds.scrub(storage.plain(found)))})
    deadline = threading.Timer(_SECONDS_TO_EXIT, os._exit, [0])
    deadline.daemon = True
    deadline.start()


def _measure(order: Order, rounds: Rounds, scratch: Path) -> Figures:
    figures = Figures()
    entry = rounds.import_app()
    if entry.is_script:
        figures.imported_failure = "a script has no import apart from its run"
    else:
        try:
            figures.imported_bytes = memory.resident_bytes()
        except CannotMeasure as error:
            figures.imported_failure = str(error)

    rounds.rehearse(trace.load(order.checked_trace))
    figures.timed = "graph run" if entry.is_graph else "whole call"
    figures.call_seconds, figures.waits = waited_seconds(rounds.calls), waits(rounds.calls)
    with internals.cheap_seams(follows_threads=rounds.follows_threads()):
        figures.latency = latency.time_rounds(rounds, order.seconds, scratch)
        try:
            figures.peak_bytes = memory.peak_bytes(rounds, scratch)
        except memory.NoTracker as error:
            figures.peak_failure = str(error)
    rounds.audit()
    return figures
