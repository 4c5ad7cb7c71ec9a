"""Timing rounds with pytest-benchmark, in a pytest session that takes nothing from the user's."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from harness.measure.figures import CannotMeasure, Latency
from harness.measure.interleaver import Interleaver
from harness.measure.processor import CoreWaits, cpu_seconds
from harness.measure.rounds import Rounds
from harness.measure.sampling import Sampling

_TEST = """
def test_replay(benchmark, pytestconfig):
    pytestconfig.pluginmanager.get_plugin("timer").time(benchmark)
"""


class Timing(NamedTuple):
    latency: Latency
    cpu: Latency | None  # None where the processor's clock is too coarse for a round
    was_busy: bool


def time_rounds(rounds: Rounds, interleaver: Interleaver, seconds: float, scratch: Path) -> Timing:
    """The times of rounds that take at most `seconds`. Call it right after `rounds.warm_up`."""
    import pytest  # only now, so that the app does not find it loaded

    timer = _Timer(rounds, interleaver, seconds)
    settings, test = scratch / "pytest.ini", scratch / "test_agno_port_replay.py"
    settings.write_text("[pytest]\n")
    test.write_text(_TEST)
    arguments = [
        *(str(test), "-c", str(settings), "--noconftest", "--assert=plain", "--capture=no", "--quiet"),
        *("-p", "no:cacheprovider", "-p", "no:logging", "-p", "no:warnings"),
        *("-p", "pytest_benchmark.plugin", f"--benchmark-storage={scratch}"),
        "--benchmark-timer=harness.isolation.overhead.clock",
    ]
    with _without_pytest_settings():
        status = pytest.main(arguments, plugins=[timer])
    if isinstance(timer.outcome, Exception):
        raise timer.outcome
    if timer.outcome is None:
        raise CannotMeasure(f"pytest-benchmark did not run (pytest's exit status was {int(status)})")
    return timer.outcome


@contextmanager
def _without_pytest_settings() -> Iterator[None]:
    """Hide the user's variables for pytest, and their plugins. Afterwards all variables are as before."""
    before = dict(os.environ)
    for name in before:
        if name.startswith("PYTEST_"):
            del os.environ[name]
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


class _Enough(Exception):
    """Ends pytest-benchmark's rounds, whose number it wants to know beforehand."""


class _Timer:
    """The pytest plugin through which the generated test reaches the rounds."""

    def __init__(self, rounds: Rounds, interleaver: Interleaver, seconds: float) -> None:
        self.__name__ = "timer"  # what pytest registers it as
        self._rounds, self._interleaver, self._seconds = rounds, interleaver, seconds
        self.outcome: Timing | Exception | None = None

    def pytest_itemcollected(self, item: Any) -> None:
        # Older releases of pytest-benchmark read this private name, which pytest 9.2 no longer has.
        item._nodeid = item.nodeid

    def time(self, benchmark: Any) -> None:
        try:
            self.outcome = self._timing(benchmark)
        except Exception as error:
            self.outcome = error

    def _timing(self, benchmark: Any) -> Timing:
        rounds, waits, cpu = self._rounds, CoreWaits(), list[float]()

        def next_round() -> None:
            waits.stop()
            rounds.verify()
            if not sampling.wants_more(benchmark.stats.stats.data):
                raise _Enough
            rounds.prepare()
            waits.start()

        rounds.verify()
        rounds.prepare()
        rounds.run()  # a second warm-up
        with self._interleaver.taking_turns(), closing(waits), suppress(_Enough):
            sampling = Sampling(self._interleaver, self._seconds)
            benchmark.pedantic(
                lambda: cpu.append(cpu_seconds(rounds.run)), setup=next_round, rounds=sys.maxsize
            )
        stats = benchmark.stats.stats
        latency = Latency(stats.median, stats.q1, stats.q3, stats.rounds)
        return Timing(latency, Latency.of(cpu) if min(cpu) > 0 else None, waits.were_long(stats.total))
