"""The child process that measures one side."""

from __future__ import annotations

import os
import threading
from pathlib import Path

from harness import storage, trace
from harness.bench import internals, latency, memory
from harness.bench.figures import CannotMeasure, Figures
from harness.bench.measure import Order
from harness.bench.rounds import Rounds
from harness.engines import loading

_SECONDS_TO_EXIT = 5  # a thread that the app leaves running must not hold up the report


def main(order_path: Path, figures_path: Path) -> None:
    order = Order.model_validate_json(order_path.read_bytes())
    rounds = Rounds(order.job)
    try:
        figures = _measure(order, rounds, figures_path.parent)
    except CannotMeasure as error:
        figures = Figures(failure=str(error))
    except Exception as error:
        figures = Figures(failure=loading.explain(error))
    storage.write_files({figures_path: storage.dumps("figures", 1, rounds.scrub(storage.plain(figures)))})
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
    figures.call_seconds = rounds.call_seconds()
    with internals.cheap_seams(follows_threads=rounds.follows_threads()):
        figures.latency = latency.time_rounds(rounds, order.seconds, scratch)
        try:
            figures.peak_bytes = memory.peak_bytes(rounds, scratch)
        except memory.NoTracker as error:
            figures.peak_failure = str(error)
    rounds.audit()
    return figures
