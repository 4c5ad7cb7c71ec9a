"""What a reader sees in each format."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from harness.check.verdict import Status
from harness.compare.findings import Finding
from harness.errors import BadInput
from harness.formats import storage
from harness.formats.trace import Place
from harness.measure.figures import Figures, Measurement
from harness.report import junit, markdown, model, page
from tests.harness.report.verdicts import (
    figures,
    pair,
    report_of,
    result_of,
    result_without_runs,
    run_of,
    whole_report_of,
    with_verdict,
)

AWKWARD = "`<img src=x> a|b \\| ``c`` **d** _e_ [f](g) &amp; {{ 1 }} ]]> 中文\n# h\x00\x1b\ud800`"
SHOWN = AWKWARD.replace("\x00", "\\x00").replace("\x1b", "\\x1b").replace("\ud800", "\\ud800")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.pieces, self.links = set(), [], []
        self.feed(html)
        self.text = " ".join(self.pieces)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name == "href" and not value.startswith("#")]

    def handle_data(self, data):
        if self.cdata_elem is None:  # not a script or a style
            self.pieces.append(data)


def as_html(report):
    return Page(page.render(report))


def as_markdown(report):
    return Page(MarkdownIt().enable("table").render(markdown.render(report)))


@pytest.fixture(params=[as_html, as_markdown])
def read(request):
    return request.param


def measured(baseline, candidate):
    return report_of(result_of(*pair("a")), measurement=Measurement(baseline, candidate))


def awkward_report():
    finding = Finding(AWKWARD, Place([0, 1, 0], 1, AWKWARD), AWKWARD, AWKWARD, AWKWARD)
    verdict = with_verdict(result_of(*pair("a")), status=Status.DIVERGED, finding=finding, borrowed=[AWKWARD])
    verdict.original.recording.origin.note = AWKWARD
    report = report_of(verdict)
    report.scenarios[0].path = AWKWARD
    return report


def test_the_first_divergence_has_its_step_node_path_and_both_values(read):
    baseline, candidate = pair("a", "b")
    candidate.steps[2].tasks[0].writes = {"by": "nobody"}
    text = " ".join(read(whole_report_of(result_of(baseline, candidate))).text.split())
    assert "case, step 2, b" in text and re.search(r"writes\.by LangGraph b agno_port nobody", text)
    assert not re.search("baseline|candidate|the same in", text, re.IGNORECASE)


def test_users_text_stays_text(read):
    seen = read(awkward_report())
    expected = SHOWN if read is as_html else SHOWN.replace("\n", "\\n")
    assert sum(expected in piece for piece in seen.pieces) >= 4
    assert not seen.tags & {"img", "em"}
    assert seen.links == []


def test_a_worse_candidate_is_shown_as_worse(read):
    text = read(measured(figures(0.01, peak=1000), figures(0.03, peak=2000))).text
    assert "3.0× slower" in text
    assert "2.0× more" in text
    assert "× faster" not in text


def test_a_failure_is_shown_with_its_cause_and_gives_no_ratio(read):
    text = read(measured(figures(0.04), Figures(failure="its process was killed"))).text
    assert "process was killed" in text
    assert "×" not in text


def test_sides_that_time_different_work_get_no_ratio(read):
    text = read(measured(figures(0.04, timed="whole call"), figures(0.01))).text
    assert "No ratio" in text
    assert "×" not in text


def test_a_candidate_on_langgraph_is_labelled_so(read):
    verdict = result_of(run_of("a"), run_of("a"))
    text = read(report_of(verdict, measurement=Measurement(figures(1), figures(1)))).text
    assert "LangGraph to LangGraph" in text
    assert "says nothing about agno_port" in text


def test_junit_tells_failures_from_errors():
    verdicts = [result_without_runs(s, s, None if s is Status.PARITY else Finding("why")) for s in Status]
    suite = ElementTree.fromstring(junit.render(report_of(*verdicts)))[0]
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["6", "3", "2"]
    assert {case.get("name"): [child.tag for child in case] for case in suite} == {
        "unreadable": ["error"],
        "diverged": ["failure"],
        "refused": ["failure"],
        "stale": ["error"],
        "over budget": ["failure"],
        "parity": [],
    }


def test_junit_keeps_users_text():
    case = ElementTree.fromstring(junit.render(awkward_report()).encode())[0][0]
    assert case.get("name") == SHOWN
    assert f"candidate: {SHOWN}" in case[0].text


@pytest.mark.parametrize("report", [awkward_report(), measured(figures(1), Figures(failure="no"))])
def test_json_is_read_back_whole(report, tmp_path):
    storage.write_files({tmp_path / "report.json": model.dumps(report)})
    assert model.load(tmp_path / "report.json") == report


def test_a_stored_version_1_report_is_still_read_and_written_alike():
    stored = Path(__file__).with_name("version_1.json")
    report = model.load(stored)
    assert [result.status for result in report.scenarios] == [Status.DIVERGED, Status.PARITY]
    assert contains(json.loads(model.dumps(report)), json.loads(stored.read_text(encoding="utf-8")))


def contains(new, old):
    """Fields may be added, but none may go or change."""
    if isinstance(old, dict):
        return all(key in new and contains(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains, new, old))
    return new == old


def test_a_newer_report_is_refused(tmp_path):
    (tmp_path / "report.json").write_text('{"format": "agno-port report", "version": 2}')
    with pytest.raises(BadInput, match="newer"):
        model.load(tmp_path / "report.json")


def test_paths_in_messages_are_made_relative(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    finding = Finding(f"no file {Path.cwd() / 'case' / 'app.py'} in {Path.cwd()}")
    (result,) = report_of(result_without_runs("case", Status.UNREADABLE, finding)).scenarios
    assert result.divergence.summary == "no file case/app.py in ."
