"""What one step costs. A run's fixed cost is included, spread over its steps."""

import asyncio
from collections.abc import Callable
from typing import Any

import pytest

from benchmarks.chain import CONFIG, ENGINES, NODES, async_step, step
from benchmarks.results import PerStep, Results

LEAST_SYNC_RATIO = 20

# Rounds of equal length. Short ones would slip between garbage collections and other processes' turns,
# and so flatter the faster engine's median.
pytestmark = pytest.mark.benchmark(min_time=0.1, min_rounds=15, warmup=True, warmup_iterations=2)


@pytest.mark.parametrize("engine", ENGINES)
def test_sync_chain(benchmark: Any, results: Results, engine: str) -> None:
    graph = ENGINES[engine](step)
    results.figures["sync chain", engine] = _per_step(benchmark, lambda: graph.invoke({"count": 0}, CONFIG))


@pytest.mark.parametrize("engine", ENGINES)
def test_async_chain(benchmark: Any, results: Results, engine: str) -> None:
    graph = ENGINES[engine](async_step)
    with asyncio.Runner() as runner:
        run = runner.get_loop().run_until_complete  # one loop for every round, as in a server
        results.figures["async chain", engine] = _per_step(
            benchmark, lambda: run(graph.ainvoke({"count": 0}, CONFIG))
        )


@pytest.mark.parametrize("engine", ["native", "ported"])
def test_sync_ratio_is_met(results: Results, engine: str) -> None:
    ratio = results.ratio("sync chain", engine)
    assert ratio is not None, "both sides of a ratio must be measured in the same run"
    assert ratio >= LEAST_SYNC_RATIO


def _per_step(benchmark: Any, run: Callable[[], Any]) -> PerStep:
    assert benchmark(run) == {"count": NODES}
    stats = benchmark.stats.stats
    return PerStep(stats.median / NODES, stats.q1 / NODES, stats.q3 / NODES)
