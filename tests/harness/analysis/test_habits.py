"""One real app, profiled on both engines, from its run to the report's words."""

import json
import os
from pathlib import Path

import pytest

from harness.analysis.schedule import analyse
from harness.batch.outputs import ReportFiles
from harness.measure import flame_graphs
from harness.measure.figures import Measurement
from harness.measure.measure import profile_side
from harness.report import build, model
from harness.report.outline import outline
from harness.report.risks import LEAK_BYTES
from tests.harness.apps import habits
from tests.harness.project import Project
from tests.harness.report import browser
from tests.harness.report.verdicts import coverage_of


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("habits"), "habits")
    project.run("record", "habits:build", "--out", "s", "--input", '{"topic": "潮汐", "items": []}')
    rule = '\n[[rules]]\npath = "process"\nignore = true\n'
    project.write("s/scenario.toml", project.read("s/scenario.toml") + rule)
    checked = project.result()
    assert checked.verdict.finding is None
    baseline, candidate = checked.original.baseline, checked.candidate
    with project._inside({}):
        before = profile_side(baseline.job, baseline.outcome.trace, 0, watches_reads=True)
        after = profile_side(candidate.job, candidate.outcome.trace, 0, watches_reads=False)
        assert (before.figures.failure, before.accesses_failure, after.figures.failure) == (None, None, None)
        analysis = analyse(baseline.outcome.trace, before.task_accesses, checked.original.recording.calls)
        sides = before.figures, after.figures
        result = build.scenario_result(checked, Measurement(*sides, analysis), with_timeline=True)
    return build.report([result], None, coverage_of([checked]))


@pytest.fixture(params=["baseline", "candidate"])
def profile(report, request):
    return getattr(report.scenarios[0].measurement, request.param).profile


def subjects(report, kind):
    return [risk.subject for risk in report.risks if risk.kind == kind]


def test_reads_are_observed_and_taking_the_whole_state_is_reading_all(report):
    assert {access.node: access.reads for access in report.scenarios[0].accesses} == {
        **{node: ["topic"] for node in ("leaky", "clean", "hungry", "idle", "typed", "inner > deep")},
        **{node: ["items"] for node in ("sneaky", "chain")},
        "busy": [],
        "validating": ["items", "topic"],
        **dict.fromkeys(("copying", "dumping", "native", "inner", "noisy")),
        "sent": ["messages"],  # by its router
    }


def test_each_risk_names_its_node_or_edge(report):
    assert subjects(report, "leak") == ["leaky"]
    assert subjects(report, "mutation") == ["sneaky"]
    assert subjects(report, "idle") == ["idle"]
    assert subjects(report, "hidden") == ["noisy"]
    assert subjects(report, "untested") == ["tools", "sent -> tools"]
    assert "sent" in subjects(report, "borrowed")
    links = {row[1].text: row[1].link for row in outline(report).risks.tables[0].rows}
    assert links["leaky"] == "#scenario=s&node=leaky"


def test_memory_goes_to_the_node_that_allocated_it(profile):
    shares = {share.node: share for share in profile.shares}
    assert shares["leaky"].retained_bytes == pytest.approx(habits.LEAKED_BYTES, abs=LEAK_BYTES)
    assert shares["hungry"].peak_bytes == pytest.approx(habits.HELD_BYTES, rel=0.05)
    assert shares["clean"].peak_bytes > 0  # although it holds nothing at the run's peak
    assert 1_000 < profile.graph_bytes < 1_000_000
    assert profile.checkpoint_bytes > 1_000


@pytest.mark.parametrize("side", ["baseline", "candidate"])
def test_the_parts_of_a_run_add_up_to_it(report, side):
    figures = getattr(report.scenarios[0].measurement, side)
    split, nodes = figures.profile.time, {one.node: one.time for one in figures.profile.node_times}
    for part in (split.engine, split.nodes, nodes["inner > deep"], figures.cpu):
        assert 0 < part.lower_quartile <= part.median <= part.upper_quartile
    assert sum(part.median for part in vars(split).values()) == pytest.approx(figures.latency.median)
    assert sum(time.median for time in nodes.values()) == pytest.approx(split.nodes.median)


def test_flame_graphs_name_nodes_and_stay_out_of_the_json(report, profile, tmp_path):
    page = flame_graphs.files_of(one.measurement for one in report.scenarios)[profile.flame_graph]
    assert "hungry" in page and str(Path(model.__file__).parents[2]) not in page
    (tmp_path / "report.json").write_text(text := model.dumps(report), encoding="utf-8")
    assert "flame_page" not in text and json.dumps(profile.flame_graph) in text
    assert model.load(tmp_path / "report.json").risks == report.risks


@pytest.mark.skipif(not (browser.CHROMIUM or os.environ.get("CI")), reason="needs chromium")
def test_the_page_leads_to_a_flame_graph_that_is_drawn_offline(report, tmp_path):
    ReportFiles.in_folder(tmp_path).write(report)
    assert [path.stat().st_size < 1_000_000 for path in tmp_path.glob("flames/*.html")] == [True, True]
    with browser.chromium() as chromium:
        tab, problems = chromium.new_page(offline=True), []
        for kind in ("requestfailed", "pageerror"):
            tab.on(kind, lambda event: problems.append(event))
        tab.goto((tmp_path / "index.html").as_uri())
        tab.get_by_role("link", name="flame graph").first.click()
        tab.locator("#chart g.frame", has_text="bytearray").first.wait_for()
        assert tab.title() == tab.inner_text(".navbar-brand") == "Peak memory of s on LangGraph"
    assert problems == []
