"""Real Agno is measured in the row of the other two engines."""

from harness.check.verdict import Status
from harness.formats.workflow_trace import AGNO
from harness.measure.figures import Measurement
from harness.report import costs
from harness.report.model import ScenarioResult
from tests.harness.report.verdicts import figures


def result(path, engine, median, peak, candidate=None):
    measurement = Measurement(figures(0.004, 4096), figures(median, peak))
    return ScenarioResult(
        path, Status.PARITY, None, ["langgraph"], [engine], measurement=measurement, candidate=candidate
    )


def test_a_listed_agno_port_is_a_further_column():
    results = [
        result("a", "agno_port", 0.001, 1024),
        result("a", AGNO, 0.008, 2048, "port.py:build"),
        result("b", "agno_port", 0.002, 1024),
    ]
    (times,), (sizes,), _ = (section.tables for section in costs.sections(results))

    assert [*times.headings[1:3], times.headings[-1]] == [
        "Baseline on LangGraph",
        "Candidate on agno_port",
        "On Agno",
    ]
    assert [[cell.text for cell in (*row[:4], row[-1])] for row in times.rows] == [
        ["a", "4.0 ms", "1.0 ms", "4.00× faster", "8.0 ms"],
        ["b", "4.0 ms", "2.0 ms", "2.00× faster", ""],
    ]
    assert times.rows[0][-1].detail.endswith("2.00× slower")
    assert (sizes.rows[0][-1].text, sizes.rows[0][-1].detail) == ("2.0 KiB", "2.00× smaller")
