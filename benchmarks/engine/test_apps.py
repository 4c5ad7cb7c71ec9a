"""The example apps, replayed and measured as `report` does it."""

import pytest

from benchmarks.engine.figures import LANGGRAPH, PORTED, Row
from benchmarks.results import Results
from fixtures.catalog import FIXTURES
from harness.check.scenario import check
from harness.measure.measure import measure

SCENARIOS = {"trading_desk": "two_rounds", "research_team": "editor_notes", "support_desk": "late_parcel"}
PEAKS = {"trading_desk": 0.75, "research_team": 1.15, "support_desk": 1}  # floors


@pytest.mark.parametrize("app", SCENARIOS)
def test_app(results: Results, app: str) -> None:
    checked, name = check(FIXTURES / app / "scenarios" / SCENARIOS[app]), app.replace("_", " ")
    time, peak = (
        Row("apps", f"{name}: a run", "ms", 1, 1.3),
        Row("apps", f"{name}: its peak", "KB", 1, PEAKS[app]),
    )
    for _ in range(3):
        measurement = measure(checked, 1, in_depth=False)
        assert measurement is not None, checked.verdict.finding
        for side, figures in ((LANGGRAPH, measurement.baseline), (PORTED, measurement.candidate)):
            assert figures.latency and figures.peak_bytes, figures
            results.engine.samples[time][side].append(figures.latency.median)
            results.engine.samples[peak][side].append(figures.peak_bytes)
    assert results.engine.shortfalls(time) + results.engine.shortfalls(peak) == []
