"""The first screen claims no more than the scenarios showed, and its Markdown twin stays short."""

import dataclasses
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from harness.compare.by_states import AGNO
from harness.report import markdown, page
from harness.report.model import Divergence
from harness.report.outline import outline
from harness.verdict import Finding, Status, Verdict
from tests.report.verdicts import many_scenarios, pair, run_of, verdict_of, whole_report_of


def passing():
    return verdict_of(*pair("a", "b", "c"))


def failing():
    baseline, candidate = pair("a", "b", "c")
    candidate.steps[1].tasks[0].writes = {"by": "nobody"}
    return verdict_of(baseline, candidate)


def answers(report):
    return outline(report).answers


@pytest.mark.parametrize(
    ("status", "short"),
    [
        (Status.UNREADABLE, "Unknown"),
        (Status.STALE, "Unknown"),
        (Status.DIVERGED, "No"),
        (Status.REFUSED, "No"),
        (Status.OVER_BUDGET, "Same runs, over budget"),
    ],
)
def test_one_scenario_without_parity_withholds_the_yes(status, short):
    safety = answers(whole_report_of(passing(), Verdict(Path("other"), status, Finding("why"))))[0]
    assert safety.short == short
    assert safety.tone != "good"


def test_the_yes_is_for_the_recorded_runs_on_another_engine():
    assert answers(whole_report_of(passing()))[0].short == "Yes, for the recorded runs"
    assert answers(whole_report_of(verdict_of(run_of("a"), run_of("a"))))[0].short == "Not shown"


def test_a_listed_port_that_diverges_is_told_from_the_engine():
    report = whole_report_of(passing(), failing())
    report.scenarios[1].candidate, report.scenarios[1].candidate_engines = "port.py:build", [AGNO]
    safety = answers(report)[0]
    assert (safety.short, safety.tone) == ("Not with every candidate", "bad")
    assert safety.lines == [
        "case as port.py:build, at a: the node writes something else (writes.by)",
        "On agno_port: 1 of 1 at parity.",
        "Listed ports on Agno: 0 of 1 at parity.",
    ]


def test_only_nodes_that_were_compared_count_as_tested():
    assert answers(whole_report_of(passing()))[1].short == "3 of 4 nodes, 4 of 6 edges"
    extent = answers(whole_report_of(failing()))[1]
    assert (extent.short, extent.lines[:2]) == (
        "1 of 4 nodes",
        ["Run but never compared: b, c.", "Never run: z."],
    )


def test_the_markdown_of_a_thousand_scenarios_is_short_and_starts_with_the_failures():
    text = markdown.render(many_scenarios(1000, passing(), failing()))
    assert len(text) <= markdown.LONGEST < 65_536
    assert text.index("scenarios/0999") < text.index("scenarios/0000")
    assert "And 960 more rows" in text


def test_the_markdown_is_short_however_long_and_many_the_failures():
    report = many_scenarios(100, failing(), failing())
    for number, result in enumerate(report.scenarios):
        long = f"{number}" + "<*>" * 3000
        result.divergence = Divergence(long, 1, long, long, long, long, details=[long])
        result.path, result.borrowed, result.budgets_missed = long, [long], [long]
        result.status = list(Status)[number % 4]
    text = markdown.render(report)
    assert len(text) <= markdown.LONGEST
    assert text.count("<details") == text.count("</details>")
    assert "First divergence" in text


@pytest.mark.parametrize("path", ["- a", "1. a", "+ a", "---", "    a", "> a", "# a"])
def test_a_name_that_starts_a_line_opens_nothing(path):
    def tags(folder):
        report = whole_report_of(dataclasses.replace(failing(), folder=Path(folder)))
        return [token.type for token in MarkdownIt().enable("table").parse(markdown.render(report))]

    assert tags(path) == tags("plain")


def test_the_failures_get_the_room_for_timelines_first(monkeypatch):
    report = many_scenarios(6, passing(), failing())
    monkeypatch.setattr(page, "ROOM_FOR_TIMELINES", 3 * len(report.scenarios[-1].timeline.rows))
    fitted = page.with_timelines_that_fit(report).scenarios
    assert [result.timeline.rows is not None for result in fitted] == [False] * 3 + [True] * 3
    assert fitted[0].timeline == dataclasses.replace(report.scenarios[0].timeline, rows=None)
