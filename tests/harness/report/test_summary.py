"""The first screen claims no more than the scenarios showed, and its Markdown twin stays short."""

import dataclasses
import re
import typing
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from harness.analysis.results import Risk, RiskKind
from harness.check.verdict import Status
from harness.compare.findings import Finding
from harness.compare.noise import RuleUse
from harness.formats.rules import Rule
from harness.formats.workflow_trace import AGNO
from harness.report import markdown, page
from harness.report.entries import app_name
from harness.report.model import Divergence
from harness.report.outline import outline
from tests.harness.report.verdicts import (
    many_scenarios,
    pair,
    result_of,
    result_without_runs,
    run_of,
    whole_report_of,
    with_verdict,
)


def passing():
    return result_of(*pair("a", "b", "c"))


def failing():
    baseline, candidate = pair("a", "b", "c")
    candidate.steps[1].tasks[0].writes = {"by": "nobody"}
    return result_of(baseline, candidate)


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
    safety = answers(whole_report_of(passing(), result_without_runs("other", status, Finding("why"))))[0]
    assert safety.short == short
    assert safety.tone != "good"


def test_the_yes_is_for_the_recorded_runs_on_another_engine():
    assert answers(whole_report_of(passing()))[0].short == "Yes, for the recorded runs"
    assert answers(whole_report_of(result_of(run_of("a"), run_of("a"))))[0].short == "Not shown"


def test_a_listed_port_that_diverges_is_told_from_the_engine():
    report = whole_report_of(passing(), failing())
    report.scenarios[1].candidate, report.scenarios[1].candidate_engines = "port.py:build", [AGNO]
    safety = answers(report)[0]
    assert (safety.short, safety.tone) == ("Not with every port", "bad")
    assert safety.lines[0].lead == "case as port.py:build, step 1, a:"
    assert outline(report).headline.endswith("the same in 1 of 1 run; another port is not")


@pytest.mark.parametrize(
    ("target", "name"),
    [
        ("shop.trading_desk.graph:build", "trading_desk"),
        ("src/email_bot/main.py", "email_bot"),
        ("langgraph.json:planner", "planner"),
        ("./app.py:graph", "project"),
    ],
)
def test_the_app_is_named_after_its_target_or_its_folder(target, name):
    assert app_name(target, Path("/home/project")) == name


def test_recorded_and_explored_runs_are_told_apart():
    report = many_scenarios(5, passing(), passing())
    report.scenarios[0].explored, report.coverage[0].nodes_only_explored = ["an empty answer"], ["c"]
    report.coverage[0].scenarios = [result.path for result in report.scenarios]
    found = outline(report)
    safety, extent, _ = found.answers
    assert found.headline.endswith(": LangGraph to agno_port, the same in 5 of 5 runs")
    assert safety.short == "Yes, for the recorded and explored runs"
    assert extent.lines[0].text == "4 recorded runs (4 scripted), 1 explored."
    nodes = extent.chart.groups[0].bars[0].segments
    assert [one.title for one in nodes] == ["2 recorded", "1 explored", "1 untested"]
    assert found.next_step.command == "agno-port explore scenarios --out scenarios/explored"


@pytest.mark.parametrize(
    ("status", "command"),
    [(Status.STALE, "agno-port renew 'my case'"), (Status.REFUSED, "agno-port check 'my case'")],
)
def test_the_next_step_is_about_the_worst_scenario(status, command):
    report = whole_report_of(passing(), result_without_runs("my case", status, Finding("why")))
    assert outline(report).next_step.command == command


def test_an_untested_edge_is_listed_once_and_scenarios_are_counted_without_their_ports():
    report = whole_report_of(*[with_verdict(passing(), borrowed=["langgraph.prebuilt.ToolNode"])] * 2)
    report.scenarios[1].candidate = "port.py:build"
    assert markdown.render(report).count("START -\\> z") == page.render(report).count("START -&gt; z") == 1
    assert outline(report).risks.lines[0].text.startswith("ToolNode, in 1 scenario.")


def test_every_change_is_kept_whole_and_spaces_can_be_seen():
    baseline, candidate = pair("a")
    long = "Answer well. " * 100
    baseline.steps[1].tasks[0].writes = {"prompt": f"Be brief. {long}", "n": 1}
    candidate.steps[1].tasks[0].writes = {"prompt": f"Be  brief.\u00a0{long}\n", "n": "1"}
    (entry,) = outline(whole_report_of(result_of(baseline, candidate))).entries
    changes = {change.path: change.pieces for change in entry.changes}
    assert [one.text for one in changes["writes.prompt"] if one.kind == "added"] == ["·", "\\xa0", "↵\n"]
    assert long in [one.text for one in changes["writes.prompt"]]
    assert changes.keys() == {"writes.prompt", "writes.n"}


def test_only_nodes_that_were_compared_count_as_tested():
    assert answers(whole_report_of(passing()))[1].short == "3 of 4 nodes, 4 of 6 edges"
    found = outline(whole_report_of(failing()))
    assert found.answers[1].short == "1 of 4 nodes"
    assert [(line.text, line.names) for line in found.tested.lines[:2]] == [
        ("Run but never compared:", ["b", "c"]),
        ("Never run:", ["z"]),
    ]


def test_a_run_whose_values_cannot_be_compared_tests_no_node():
    verdict = with_verdict(passing(), status=Status.STALE, finding=Finding("cannot be compared"))
    assert answers(whole_report_of(verdict))[1].short == "0 of 4 nodes"


def test_edges_are_not_counted_past_a_divergence():
    baseline, candidate = pair("a", "b", "a")
    candidate.steps[2].tasks[0].writes = {}
    assert answers(whole_report_of(result_of(baseline, candidate)))[1].short == "2 of 3 nodes"


def test_what_only_a_listed_port_matched_is_not_tested():
    report = whole_report_of(failing(), passing())
    report.scenarios[1].candidate = "port.py:build"
    assert answers(report)[1].short == "1 of 4 nodes"


def test_a_scenario_with_two_graphs_counts_each_node_once():
    verdict = failing()
    verdict.original.recorded.runs.append(run_of("d", "e"))
    assert answers(whole_report_of(verdict))[1].short == "1 of 7 nodes"


def test_a_candidate_fails_outright_even_where_a_scenario_lists_it():
    report = whole_report_of(passing(), failing())
    report.candidate = report.scenarios[1].candidate = "port.py:build"
    assert answers(report)[0].short == "No"


@pytest.mark.parametrize(
    ("is_noise", "short"), [(True, "Yes, for the recorded runs"), (False, "Yes, but for what rules hid")]
)
def test_a_rule_that_excuses_the_candidate_qualifies_the_yes(is_noise, short):
    rules = [RuleUse(Rule(path="by", ignore=True), is_noise, True, False)]
    assert answers(whole_report_of(with_verdict(passing(), rules=rules)))[0].short == short


def test_without_a_baseline_nothing_is_said_to_be_compared_with_langgraph():
    result = passing()
    result = dataclasses.replace(result, original=dataclasses.replace(result.original, baseline=None))
    found = outline(whole_report_of(result))
    assert "agno_port against its recordings" in found.headline
    assert found.tested.lines[-1].text.startswith("LangGraph did not run in 1 scenario")


def test_the_markdown_of_a_thousand_scenarios_is_short_and_starts_with_the_failures():
    report = many_scenarios(1000, passing(), failing())
    report.scenarios[500].candidate, report.scenarios[500].path = "port:build", "scenarios/0499"
    report.scenarios[500].status = Status.REFUSED
    text = markdown.render(report)
    assert len(text) < 5000
    assert text.index("`0999`") < text.index("`0499`") < text.index("`0000`")
    assert "| 1 refused |" in text
    assert "And 979 more scenarios: 979 parity." in text


@pytest.mark.parametrize("markup", ["<*>", "@a ", "`", "\0", "|"])
def test_the_markdown_fits_a_comment_and_counts_the_failures_that_it_leaves_out(markup):
    report = many_scenarios(100, failing(), failing())
    for number, result in enumerate(report.scenarios):
        long = f"{number}{markup * 300}{number}"
        result.divergence = Divergence(long, 1, long, long, long, f"x {long} y " * 9, details=[long])
        result.path, result.added_fields, result.budgets_missed = long, [long], [long]
        result.status = list(Status)[number % 4]
    report.risks = [Risk(kind, long, long) for kind in typing.get_args(RiskKind)]
    text = markdown.render(report)
    assert len(text) < 65_536
    assert re.findall(r"^## (.*)", text, re.MULTILINE)[:5] == [
        *("Differences", "Refused", "Unreadable", "Stale", "Budgets")
    ]
    assert re.findall(r"^And (.*)\.", text, re.MULTILINE) == [
        *("22 other causes", *["24 other causes"] * 3, "95 more"),
        "80 more scenarios: 25 unreadable, 5 diverged, 25 refused, 25 stale",
    ]


@pytest.mark.parametrize("word", ["@octocat", "#12", "GH-12", ":tada:", "https://a.test", "`@a`", "a@b.test"])
def test_what_github_would_link_or_ping_is_code(word):
    verdict = with_verdict(failing(), finding=Finding(f"ask {word} now"))
    blocks = MarkdownIt().enable("table").parse(markdown.render(whole_report_of(verdict)))
    pieces = [piece for block in blocks for piece in block.children or () if word in piece.content]
    assert {(piece.type, piece.content) for piece in pieces} == {("code_inline", word)}


@pytest.mark.parametrize("path", ["- a", "1. a", "+ a", "---", "    a", "> a", "# a"])
def test_a_name_that_starts_a_line_opens_nothing(path):
    def tags(folder):
        report = whole_report_of(dataclasses.replace(failing(), folder=Path(folder)))
        return [token.type for token in MarkdownIt().enable("table").parse(markdown.render(report))]

    assert tags(path) == tags("plain")


def test_the_failures_get_the_room_for_timelines_first(monkeypatch):
    report = many_scenarios(6, passing(), failing())
    size = len(report.scenarios[-1].timeline.rows) + len("a" + "nobody")  # its steps and its change
    monkeypatch.setattr(page, "ROOM_FOR_TIMELINES", 3 * size)
    fitted = page.with_timelines_that_fit(report).scenarios
    assert [result.timeline.rows is not None for result in fitted] == [False] * 3 + [True] * 3
    assert fitted[0].timeline == dataclasses.replace(report.scenarios[0].timeline, rows=None)
