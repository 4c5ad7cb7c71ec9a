"""The page in a real browser. Every test also fails on a request, a dialog or a console error."""

import os
import re
from pathlib import Path

import pytest

from harness.check.verdict import Status
from harness.compare.findings import Finding
from harness.report import page
from tests.harness.project import Project
from tests.harness.report import browser, desk
from tests.harness.report.verdicts import (
    many_scenarios,
    pair,
    result_of,
    result_without_runs,
    run_of,
    whole_report_of,
)

pytestmark = pytest.mark.skipif(not (browser.CHROMIUM or os.environ.get("CI")), reason="needs chromium")

SECRET = "sk-desk-5f1c9a7e3b2d4c6f8a0e1b3d"


@pytest.fixture(scope="module")
def shared_tab():
    with browser.chromium() as chromium:
        tab = chromium.new_page()
        tab.set_default_timeout(20_000)
        events = []
        for kind in ("request", "console", "pageerror", "dialog"):
            tab.on(kind, lambda event: events.append(getattr(event, "url", event)))
        yield tab, events


@pytest.fixture
def visit(shared_tab, tmp_path):
    tab, events = shared_tab
    events.clear()
    tab.set_viewport_size(browser.FIRST_SCREEN)
    path = tmp_path / "index.html"

    def visit(html):
        path.write_text(html, encoding="utf-8")
        tab.goto(path.as_uri())
        return tab

    yield visit
    assert set(events) == {path.as_uri()}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("page"))
    project.write("desk.py", Path(desk.__file__).read_text(encoding="utf-8"))
    project.record("desk:graph", input={"notes": []}, DESK_API_KEY=SECRET)
    assert project.run("report", "s", "--out", "out", "--candidate", "desk:port").code == 1
    return project


@pytest.fixture
def tab(project, visit):
    return visit(project.read("out/index.html"))


def texts(tab, selector):
    return tab.locator(selector).all_text_contents()


def node(tab, name):
    return tab.locator(".node").nth(tab.evaluate(_POSITION_OF, name))


_POSITION_OF = "name => [...document.querySelectorAll('.node')].findIndex(one => one.dataset.node === name)"
_OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


def test_the_first_screen_has_the_answers_and_opens_at_the_divergence(tab):
    assert texts(tab, ".short") == ["No", "3 of 4 nodes", "Not measured"]
    assert tab.locator(".finding").bounding_box()["y"] < browser.FIRST_SCREEN["height"]
    assert texts(tab, "#detail h3 > *") == [f"{desk.ANALYST} > 评级", "diverged"]
    assert texts(tab, ".finding .path") == ["writes.notes[0].rating"]
    assert texts(tab, ".differs .key") == ["rating", "rating"]
    ours, theirs = tab.locator(".differs mark").all()
    assert (ours.inner_text(), theirs.inner_text()) == ("SELL", "HOLD")
    assert ours.bounding_box()["y"] == theirs.bounding_box()["y"]


def test_the_picture_marks_nodes_and_edges_by_more_than_colour(tab):
    marks = "nodes => nodes.map(one => [one.dataset.node, one.querySelector('use').getAttribute('href')])"
    assert dict(tab.locator(".node").evaluate_all(marks)) == {
        desk.NODE: "#mark-matched",
        desk.ANALYST: "#mark-diverged",
        f"{desk.ANALYST} > 评级": "#mark-diverged",
        "appeal": "#mark-never-run",
    }
    dashed = """edges => edges.filter(one => getComputedStyle(one).strokeDasharray !== 'none')
        .map(one => [one.dataset.source, one.dataset.target])"""
    untaken = tab.locator("figure .edge").evaluate_all(dashed)
    assert sorted(untaken) == [["appeal", desk.NODE], [desk.ANALYST, "appeal"]]
    spare = """nodes => nodes.map(one => {
        const [box, label] = ['rect', 'text'].map(tag => one.querySelector(tag).getBBox());
        return box.width - label.x - label.width;
    })"""
    assert min(tab.locator(".node").evaluate_all(spare)) > 0


def test_choosing_a_node_shows_what_it_read_and_wrote_as_text(tab):
    node(tab, desk.NODE).click()
    assert texts(tab, "#detail h3 > *") == [desk.NODE, "matched"]
    assert texts(tab, "[data-part=input] .value") == ["notes []"]
    assert texts(tab, "[data-part=writes] div.value") == [
        f'0 "{desk.MARKUP}"',
        'key "<secret:DESK_API_KEY>"',
        'file "./prices.csv"',
        "2 1.0",
        "1 1152921504606846977",
        "__proto__ None",
        rf'{desk.MARKUP} "\x85\u202e\ud800"',
    ]
    node(tab, desk.NODE).click()
    assert "visit 2 of 2" in tab.inner_text("#detail")
    node(tab, "appeal").click()
    assert tab.inner_text("#detail") == "appeal did not run in any scenario."
    assert tab.locator("img, [onload], [onerror]").count() == 0


def test_no_file_holds_the_secret_or_the_machines_path(project):
    for name, content in project.files("out").items():
        assert SECRET not in content and str(project.root) not in content, name


def test_the_keyboard_reaches_nodes_steps_and_values(tab):
    tab.focus("#only-this")
    while not tab.evaluate("document.activeElement.matches('.node, #rows')"):
        tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    assert tab.inner_text("#detail h3 .code") == desk.NODE
    tab.focus("#rows")
    for key, name in (("Home", "START"), ("ArrowDown", desk.NODE), ("End", "END")):
        tab.keyboard.press(key)
        assert texts(tab, "#detail h3 .code") == texts(tab, "[aria-selected=true] .name") == [name]
    tab.locator("#detail .value > summary").first.press("Enter")
    tab.wait_for_selector("#detail .value[open] .value")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_contrast_in_both_schemes(tab, scheme):
    def luminance(selector, name):
        colour = tab.evaluate(f"getComputedStyle(document.querySelector('{selector}')).{name}")
        channels = [((int(part) / 255 + 0.055) / 1.055) ** 2.4 for part in re.findall(r"\d+", colour)]
        return 0.05 + sum(
            weight * one for weight, one in zip((0.2126, 0.7152, 0.0722), channels, strict=True)
        )

    tab.emulate_media(color_scheme=scheme)
    ground = luminance(".answer", "backgroundColor")
    assert (ground > 0.5) == (scheme == "light")
    inks = [
        luminance(selector, "color")
        for selector in ("body", "h1", ".lead", "[data-tone=unsure] .short", ".key")
    ]
    for ink in (*inks, luminance(".node text", "fill"), luminance(".node .mark", "stroke")):
        assert max(ink / ground, ground / ink) >= 4.5


def test_a_narrow_screen_does_not_scroll_sideways(tab):
    tab.set_viewport_size({"width": 360, "height": 700})
    assert tab.evaluate(_OVERFLOW) == 0
    assert tab.locator("#detail").bounding_box()["width"] > 300


def chat(steps):
    """Its list, its text and its dict each grow by one piece a step."""
    run, state = run_of(*"a" * steps), {"messages": [], "minutes": "", "votes": {}}
    for number, step in enumerate(run.steps):
        message = {"$": "message:AIMessage", "content": f"Remark {number}. " + "😀 and so on " * 40}
        votes = state["votes"] | {str(1000 - number): number} if number < 100 else state["votes"]
        step.tasks[0].input, step.tasks[0].writes = state, {"messages": [message]}
        minutes = state["minutes"] + f"😀{number} "
        step.state = state = {"messages": [*state["messages"], message], "minutes": minutes, "votes": votes}
    return run


def page_of(run):
    verdict = result_of(*pair("a"))
    verdict.original.recorded.runs = [run]
    return page.render(whole_report_of(verdict))


def test_a_thousand_steps_make_a_linear_file_and_a_small_page(visit):
    run = chat(1000)
    html = page_of(run)
    assert len(html) < 4.2 * len(page_of(chat(250)))

    tab = visit(html)
    tab.locator("#position").fill("1000")
    assert "Step 1000" in tab.inner_text("#detail")
    given = run.steps[-1].tasks[0].input
    messages, minutes, votes = tab.locator("[data-part=input] > .parts > .value").all()
    for value in (votes, minutes, messages):
        value.locator("> summary").click()
    assert minutes.locator("pre").text_content() == given["minutes"]
    assert votes.locator(".value").all_text_contents() == [f"{k} {v}" for k, v in given["votes"].items()]
    messages.get_by_text("988 earlier…").click()
    shown = messages.locator(".value > summary").all_text_contents()
    assert [text.partition(". ")[0] for text in shown] == [
        f'{n} AIMessage "Remark {n}' for n in range(888, 1000)
    ]
    assert tab.locator("*").count() < 3000


def test_a_thousand_scenarios_open_at_a_failure_and_each_can_be_chosen(visit):
    baseline, candidate = pair("a", "b", "c")
    candidate.steps[2].tasks[0].writes = {}
    report = many_scenarios(1000, result_of(*pair("a", "b", "c")), result_of(baseline, candidate))
    report.scenarios[500].path = desk.MARKUP
    report.scenarios += whole_report_of(
        result_without_runs("old", Status.STALE, Finding("it has changed"))
    ).scenarios
    tab = visit(page.render(report))
    assert tab.locator("*").count() < 5000
    assert texts(tab, ".differs") == ['by "b"', "by (missing)"]

    # The graph shows all scenarios, so choosing a node leads to one that bears its mark out.
    node(tab, "c").click()
    assert tab.input_value("#scenario") == "parity: scenarios/0000"
    assert node(tab, "b").get_attribute("data-status") == "diverged"
    tab.check("#only-this")
    assert node(tab, "b").get_attribute("data-status") == "matched"
    tab.select_option("#scenario", "stale: old")
    assert texts(tab, "#detail > *") == [
        "it has changed",
        "This scenario gave no verdict, so it has no steps to show.",
    ]
    tab.click("#section-scenarios button")
    assert tab.locator("#section-scenarios tbody tr").count() == 1001
    tab.click("#section-nodes > .rest button")
    assert desk.MARKUP in texts(tab, "#section-nodes summary")


def test_a_wrong_route_a_wrong_result_and_one_wrong_send_are_marked(visit):
    baseline, candidate = pair("aaa")
    candidate.steps[1].tasks[2].writes = {"by": "nobody"}
    wrong_result = result_of(*pair("a"), returned="other")
    wrong_route = result_of(run_of("a", "b"), run_of("a", "c"))
    tab = visit(page.render(whole_report_of(wrong_route, wrong_result, result_of(baseline, candidate))))
    assert texts(tab, "[data-part=next] .differs .value") == ['0 "b"', '0 "c"']
    tab.select_option("#scenario", index=1)
    assert texts(tab, "#detail h3 > *, .differs") == ["END", "diverged", "None", '"other"']
    tab.select_option("#scenario", index=2)
    assert "visit 3 of 3" in tab.inner_text("#detail")
    assert tab.locator("#rows [data-status=diverged]").count() == 1
