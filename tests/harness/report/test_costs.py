"""Figures have the digits that their spread supports, and a ratio is one of the figures beside it."""

import pytest

from harness.check.verdict import Status
from harness.formats.workflow_trace import AGNO
from harness.measure.figures import Latency, Measurement
from harness.report import build, costs, ratios, text
from harness.report.entries import entries_of
from harness.report.model import ScenarioResult
from tests.harness.report.verdicts import figures


def about(median, spread):
    return Latency(median, median - spread, median + spread, 20)


@pytest.mark.parametrize(
    ("median", "spread", "shown"),
    [(0.02694, 0.001, "27 ms"), (0.0269, 0.012, "30 ms"), (0.004, 0, "4.0 ms"), (0.00097, 0.0002, "1 ms")],
)
def test_a_time_has_no_digit_that_is_noise(median, spread, shown):
    assert text.timed(about(median, spread)) == shown


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        (about(21.52, 0.1), about(1, 0.01), "22× faster"),
        (about(49, 15), about(1, 0.1), "50× faster"),
        (about(1, 0.01), about(1.66, 0.01), "1.7× slower"),
        (about(1.5, 0.3), about(1, 0.3), "about the same"),
        (about(1.03, 0), about(1, 0), "about the same"),
    ],
)
def test_a_ratio_has_none_either(before, after, words):
    assert ratios.of_times(before, after).words("faster", "slower") == words


def test_another_port_joins_its_scenario_only_beside_the_baseline_that_it_was_measured_with():
    def result(engine, baseline, median, candidate=None):
        measurement = Measurement(figures(baseline), figures(median))
        return ScenarioResult(
            "a", Status.PARITY, None, ["langgraph"], [engine], measurement=measurement, candidate=candidate
        )

    results = [result("agno_port", 4, 1), result(AGNO, 4, 8, "one:build"), result(AGNO, 6, 2, "two:build")]
    times = costs.by_scenario(entries_of(build.report(results, None)))[0]
    assert [(one.label, one.note, [(bar.label, bar.value) for bar in one.bars]) for one in times.groups] == [
        ("a", "4.0× faster", [("", "4.0 s"), ("", "1.0 s"), ("one:build on Agno, 2.0× slower", "8.0 s")]),
        ("a as two:build", "3.0× faster", [("", "6.0 s"), ("", "2.0 s")]),
    ]
