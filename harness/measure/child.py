"""The child process that measures one side.

It imports the app and rehearses the replay once. Then it takes the plain figures, latency and peak memory,
before anything slows a round. For a report it goes on to the savers, and then hooks the nodes to split time
and memory by them.
Last comes a round under the observer, which must match the checked run at every node, or no figure counts.

The size of the process after import is a job of its own, since a fork of a template cannot show it.
"""

from __future__ import annotations

import gc
import json
import os
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness.analysis import waits
from harness.formats import scenario as scenarios
from harness.formats import storage, trace
from harness.frameworks import saved_threads
from harness.measure import key_accesses, latency, memory, memory_split, profilers, sizes
from harness.measure.figures import CannotMeasure, Figures, Profile, Wait
from harness.measure.interleaver import Interleaver
from harness.measure.measure import Measured, MeasureJob, has_node_hooks
from harness.measure.node_hooks import NodeInterceptor
from harness.measure.rounds import Rounds
from harness.measure.sampling import Sampling
from harness.measure.saving import Savings
from harness.measure.time_split import time_split
from harness.runner import loading

_SECONDS_TO_EXIT = 5  # a thread that the app leaves running must not hold up the report


def main(folder: Path) -> None:
    side = _Side(folder)
    try:
        found = side.measure()
    except Exception as error:
        found = Measured(Figures(failure=_cause_of(error)))
    answer = storage.dumps("figures", 1, side.rounds.scrub(storage.plain(found)))
    storage.write_files({folder / "answer": answer})
    deadline = threading.Timer(_SECONDS_TO_EXIT, os._exit, [0])
    deadline.daemon = True
    deadline.start()


def _cause_of(error: Exception) -> str:
    return str(error) if isinstance(error, CannotMeasure) else loading.explain(error)


class _Side:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._job = MeasureJob.model_validate(json.loads((folder / "job").read_bytes()))
        self._checked = trace.load(folder / scenarios.TRACE_FILE)
        self._interleaver = Interleaver()
        self.rounds = Rounds(self._job.job, folder.parent)
        self._figures = Figures(profile=Profile() if self._job.in_depth else None)
        self._graphs = sizes.Graphs()

    def measure(self) -> Measured:
        rounds, found = self.rounds, Measured(self._figures)
        if self._job.only_imports:
            self._import_size()
            gc.freeze()  # for a quick exit
            return found
        profilers.when_loaded(lambda profiler: profiler.serialise_as_the_apps_saver())
        with self._graphs.noting_builders():
            self._rehearse()
        if self._job.only_reads:
            hooks = NodeInterceptor()
            rounds.observe()
            found.task_accesses = key_accesses.task_accesses(rounds, hooks, self._checked)
            return found
        with rounds.unwatched():
            self._plain_figures()
            self._in_depth(self._savings)
            hooks = NodeInterceptor()
            self._in_depth(partial(self._sizes, hooks))
            self._in_depth(partial(self._split_time, hooks))
            self._in_depth(partial(self._split_memory, hooks))
            if self._job.most_retained is not None:
                self._retained(hooks if has_node_hooks(self._checked) else None, self._job.most_retained)
        rounds.observe()
        rounds.compare_at_every_node()
        if self._job.watches_reads:
            try:
                found.task_accesses = key_accesses.task_accesses(rounds, hooks, self._checked)
            except Exception as error:
                found.accesses_failure = _cause_of(error)
        return found

    def _import_size(self) -> None:
        figures = self._figures
        before = memory.resident_bytes()
        entry = self.rounds.import_app()
        after = memory.resident_bytes()
        if entry.is_script:
            figures.imported_failure = "a script has no import apart from its run"
        elif before is None or after is None:
            figures.imported_failure = "the size of a process is read from /proc, which only Linux has"
        else:
            figures.imported_bytes, figures.profile = after, Profile(import_bytes=max(after - before, 0))

    def _rehearse(self) -> None:
        rounds, figures = self.rounds, self._figures
        entry = rounds.import_app()
        rounds.rehearse(self._checked)
        figures.timed = "graph run" if entry.is_graph else "whole call"
        figures.has_durable_saver = saved_threads.has_durable_saver(self._checked)
        figures.call_seconds = waits.waited(rounds.calls)
        figures.calls_overlap = waits.overlap(rounds.calls)
        for kind, calls in waits.by_kind(rounds.calls).items():
            each = [call.seconds for call in calls]
            figures.waits.append(Wait(kind, round(sum(each), 6), len(each), min(each), max(each)))

    def _plain_figures(self) -> None:
        rounds, figures = self.rounds, self._figures
        figures.cached_calls = rounds.warm_up()
        timing = latency.time_rounds(rounds, self._interleaver, self._job.seconds, self._folder)
        figures.latency, figures.cpu, figures.was_busy = timing
        gc.freeze()  # or each collection from here on, and the exit, would go through every library
        try:
            with self._interleaver.taking_turns():  # a thread that waits for a core holds its memory longer
                figures.peak_bytes = memory.peak_bytes(rounds, self._folder)
        except memory.NoTracker as error:
            figures.peak_failure = str(error)

    def _retained(self, hooks: NodeInterceptor | None, most: float) -> None:
        try:
            self._figures.retained = memory_split.retained(self.rounds, hooks, self._folder, most)
        except memory.NoTracker as error:
            self._figures.retained_failure = str(error)

    def _in_depth(self, fill: Callable[[Profile], None]) -> None:
        """A failure here leaves the plain figures standing."""
        if (profile := self._figures.profile) and profile.failure is None:
            try:
                fill(profile)
            except Exception as error:
                self._figures.profile = Profile(failure=_cause_of(error))

    def _savings(self, profile: Profile) -> None:
        turns = sum(run.thread is not None for run in self._checked.runs)
        savings = Savings(self.rounds, turns, self._figures.cpu)
        if savings.own:
            profile.savings, profile.checkpoint_bytes = [savings.own], savings.own.saved_bytes
        with self._interleaver.taking_turns():
            try:
                profile.savings += filter(None, [savings.on_ours(self._sampling(1 / 3))])
            except CannotMeasure as error:
                profile.saving_failure = str(error)

    def _sizes(self, hooks: NodeInterceptor, profile: Profile) -> None:
        rounds, graphs = self.rounds, self._graphs
        rounds.prepare()
        with graphs.noting_builders(), hooks.listening(graphs):
            rounds.run()
        rounds.verify()
        profile.graph_bytes, profile.borrowers = graphs.size(), hooks.borrowers

    def _split_time(self, hooks: NodeInterceptor, profile: Profile) -> None:
        whole = self._figures.latency
        assert whole is not None
        with self._interleaver.taking_turns():
            profile.time, profile.node_times = time_split(self.rounds, hooks, self._sampling(1 / 2), whole)
        if hooks.hold_engine_work:
            profile.time = None
            profile.time_failure = "an AgnoWorkflow does part of its own work inside its nodes"

    def _split_memory(self, hooks: NodeInterceptor, profile: Profile) -> None:
        try:
            memory_split.divide(self.rounds, hooks, self._interleaver, self._folder, profile)
        except memory.NoTracker as error:
            profile.memory_failure = str(error)
        for share in profile.shares:  # the run's peak was taken without the hooks, which allocate a little
            share.peak_bytes = min(share.peak_bytes, self._figures.peak_bytes or share.peak_bytes)

    def _sampling(self, share: float) -> Sampling:
        return Sampling(self._interleaver, self._job.seconds * share)
