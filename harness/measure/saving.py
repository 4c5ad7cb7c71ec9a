"""What a run saves and what a turn costs: on the app's saver, and on one of ours in its place.

In a replay every saver is in memory, and serialises what the app's own would. So the bytes are those that its
database would be given, and a turn's processor time leaves out the database's own work.

The rounds on our saver alternate with rounds on the app's, and give only the ratio of the two. That is then
taken of the plain rounds' time, so that the machine's pace counts alike in all the figures.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from harness.frameworks import names
from harness.frameworks.graph_runner import is_lent
from harness.frameworks.saved_threads import class_behind
from harness.measure import profilers
from harness.measure.figures import CannotMeasure, Latency, Saving
from harness.measure.node_hooks import RUN_METHODS
from harness.measure.processor import cpu_seconds
from harness.measure.rounds import Rounds
from harness.measure.sampling import Sampling
from harness.patching.method_hooks import Arguments, in_scope
from harness.patching.registry import undoing


class Savings:
    """Creating one runs a round on the app's saver. `own` is None if that saved nothing."""

    def __init__(self, rounds: Rounds, turns: int, cpu: Latency | None) -> None:
        self._rounds, self._turns = rounds, max(turns, 1)
        self._turn_cpu = cpu and cpu.times(1 / self._turns)
        self._graph: Any = None  # the first that ran with a saver
        self._asked: dict[str, None] = {}  # the durabilities that the app's calls name
        self.own: Saving | None = None
        if (saved := self._saved_bytes()) is not None and self._graph is not None:
            saver = self._graph.checkpointer
            # A stand-in of LangGraph's for a saver of ours is not that saver.
            kind = (
                class_behind(saver) if _is_ours(class_behind(saver)) == _is_ours(type(saver)) else type(saver)
            )
            name = "a stand-in for its server's saver" if is_lent(saver) else kind.__name__
            self.own = self._saving(name, _is_ours(kind), saved, self._turn_cpu)

    def on_ours(self, sampling: Sampling) -> Saving | None:
        """None if the app is on our saver already, or its engine cannot use one."""
        if self.own is None or self.own.is_ours:
            return None
        rounds, profiler = self._rounds, profilers.of_graph(self._graph)
        with undoing():
            if not profiler.use_own_savers():
                return None
            if rounds.continues_a_thread:
                raise CannotMeasure("the run goes on with a thread that only LangGraph's saver holds")
            saved = self._saved_bytes() or 0
        ratios: list[float] = []
        while self._turn_cpu and sampling.wants_more(ratios):
            before = self._cpu_of_a_round()
            with undoing():
                profiler.use_own_savers()
                ratios.append(self._cpu_of_a_round() / before)
        turn_cpu = self._turn_cpu and self._turn_cpu.times(Latency.of(ratios))
        return self._saving("InMemorySaver", True, saved, turn_cpu)

    def _saving(self, saver: str, is_ours: bool, saved: int, turn_cpu: Latency | None) -> Saving:
        asked: list[str | None] = [*self._asked] or [None]
        modes = map(profilers.of_graph(self._graph).durability, asked)
        return Saving(saver, is_ours, " and ".join(dict.fromkeys(modes)), saved, self._turns, turn_cpu)

    def _cpu_of_a_round(self) -> float:
        self._rounds.prepare()
        seconds = cpu_seconds(self._rounds.run)
        self._rounds.verify()
        return seconds

    def _saved_bytes(self) -> int | None:
        before: dict[int, tuple[Callable[[], int], int]] = {}

        def note(holder: Any, size: Callable[[], int]) -> None:
            if id(holder) not in before:  # `size` keeps it alive
                before.setdefault(id(holder), (size, size()))

        wraps = dict.fromkeys(RUN_METHODS, functools.partial(in_scope, self._note_run))
        self._rounds.prepare()
        with undoing():
            profilers.when_loaded(lambda profiler: profiler.watch_saving(note))
            profilers.when_loaded(lambda profiler: profiler.wrap_runs(wraps))
            self._rounds.run()
        saved = sum(size() - first for size, first in before.values()) if before else None
        self._rounds.verify()
        return saved

    def _note_run(self, graph: Any, arguments: Arguments) -> None:
        if not isinstance(graph.checkpointer, bool | None):
            self._graph = graph if self._graph is None else self._graph
            is_at_exit = arguments.kwargs.get("checkpoint_during") is False  # the older spelling
            if asked := "exit" if is_at_exit else arguments.kwargs.get("durability"):
                self._asked[asked] = None


def _is_ours(saver: type) -> bool:
    return any(names.package_of(base.__module__) == names.ENGINE_PACKAGE for base in saver.__mro__)
