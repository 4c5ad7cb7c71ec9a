"""The child process that looks inside one side's run. The plain figures come from another."""

from __future__ import annotations

import contextlib
from pathlib import Path

from harness import trace
from harness.bench import internals, memory, memory_split, reading, sizes
from harness.bench.bodies import Bodies
from harness.bench.child import answer, cause_of
from harness.bench.figures import CannotMeasure, Profile
from harness.bench.measure import Order, Profiled
from harness.bench.rounds import Rounds
from harness.bench.time_split import time_split


def main(order_path: Path, answer_path: Path) -> None:
    order = Order.model_validate_json(order_path.read_bytes())
    rounds, checked, found = Rounds(order.job), trace.load(order.checked_trace), Profiled(Profile())
    try:
        bodies = _profile(found.profile, order, rounds, checked, answer_path.parent)
    except Exception as error:
        found.profile = Profile(failure=cause_of(error))
        found.failure = found.profile.failure
    else:
        try:
            found.touches = reading.touches(rounds, bodies, checked) if order.watches_reads else []
        except Exception as error:
            found.failure = cause_of(error)
    answer(answer_path, "profile", found, rounds)


def _profile(profile: Profile, order: Order, rounds: Rounds, checked: trace.Trace, scratch: Path) -> Bodies:
    bodies, graphs = Bodies(), sizes.Graphs()
    with graphs.noting_builders():
        before = _resident_bytes()
        is_script = rounds.import_app().is_script
        if not is_script and before and (after := _resident_bytes()):
            profile.import_bytes = max(after - before, 0)
        with bodies.probed(graphs):
            rounds.rehearse(checked)
    profile.graph_bytes, profile.borrowers = graphs.size(), bodies.borrowers

    with internals.cheap_seams(follows_threads=rounds.follows_threads()):
        rounds.prepare()
        profile.checkpoint_bytes = sizes.checkpoint_bytes(rounds.run)
        rounds.verify()
        if bodies.hold_engine_work:
            profile.time_failure = "an AgnoWorkflow does part of its own work inside its nodes"
        else:
            profile.time = time_split(rounds, bodies, order.seconds)
        try:
            profile.shares, profile.flame_page = memory_split.shares(rounds, bodies, scratch)
        except memory.NoTracker as error:
            profile.memory_failure = str(error)
    return bodies


def _resident_bytes() -> int | None:
    with contextlib.suppress(CannotMeasure):  # the plain figures give the cause
        return memory.resident_bytes()
    return None
