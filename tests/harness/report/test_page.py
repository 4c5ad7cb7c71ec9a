"""The page in a real browser. Every test also fails on a request, a dialog or a console error."""

import itertools
import os
import re
from pathlib import Path

import pytest

from harness.check.verdict import Status
from harness.compare.findings import Finding
from harness.report import model, page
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
        tab.emulate_media(media="screen", color_scheme="light")
        tab.goto(path.as_uri())
        return tab

    yield visit
    assert {str(event).partition("#")[0] for event in events} == {path.as_uri()}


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


def is_in_sight(tab, selector):
    return 0 <= tab.locator(selector).bounding_box()["y"] < tab.viewport_size["height"] - 30


def chosen(tab):
    """The node and its status by the graph, the list and the details."""
    marks = "all => all.map(one => one.dataset.status)"
    statuses = tab.locator(".chosen, [aria-selected=true] svg, #detail h3 .badge").evaluate_all(marks)
    return tab.inner_text("#detail h3 .code"), statuses


def test_the_first_screen_has_the_marked_difference_and_leads_to_its_step(tab):
    assert texts(tab, ".short") == ["No", "3 of 4 nodes", "Not measured"]
    assert texts(tab, ".answer del, .answer ins") == ["SELL", "HOLD"]
    assert texts(tab, ".next code") == ["agno-port check s --candidate desk:port"]
    tab.click(".answer a")
    assert is_in_sight(tab, ".finding")
    assert texts(tab, "#detail h3 > *") == [f"{desk.ANALYST} > 评级", "diverged"]
    assert texts(tab, ".finding .path") == ["writes.notes[0].rating"]
    assert texts(tab, ".differs .key") == ["rating", "rating"]
    assert texts(tab, ".finding del, .finding ins") == ["SELL", "HOLD"]
    tab.get_by_text("Show whole").click()
    assert texts(tab, ".finding .marked") == [f"{'观望 ' * 200}{word} at once" for word in ("SELL", "HOLD")]


def test_a_passing_page_is_brief_drawn_and_prints_whole(visit):
    report = model.load(Path(__file__).with_name("measured.json"))
    tab = visit(page.render(report))
    assert len(tab.inner_text("header").split()) < 120 and is_in_sight(tab, ".next code")
    assert not re.search("baseline|candidate|listed port", tab.inner_text("body"), re.IGNORECASE)
    drawn = "bars => bars.map(bar => bar.getBoundingClientRect().width)"
    before, after = (
        tab.locator(".chart", has_text="Time of a run").locator(".before, .after").evaluate_all(drawn)[2:4]
    )
    sides = report.scenarios[0].measurement
    assert before / after == pytest.approx(
        sides.baseline.latency.median / sides.candidate.latency.median, 0.02
    )
    tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    for media, width in (("screen", 360), ("print", 700)):
        tab.emulate_media(media=media)
        tab.set_viewport_size({"width": width, "height": 700})
        assert tab.locator("#method table").first.is_visible() and tab.evaluate(_OVERFLOW) == 0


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
    untaken = tab.locator(".canvas .edge").evaluate_all(dashed)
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
    assert chosen(tab) == ("appeal", ["never run"] * 2)
    assert tab.locator("img, [onload], [onerror]").count() == 0


def test_no_file_holds_the_secret_or_the_machines_path(project):
    for name, content in project.files("out").items():
        assert SECRET not in content and str(project.root) not in content, name


def test_the_keyboard_reaches_nodes_steps_and_values(tab):
    for key in ("Tab", "Enter", "Shift+Tab", "ArrowUp", "ArrowUp", "ArrowUp", "Enter"):
        tab.keyboard.press(key)
    assert tab.inner_text("#detail h3 .code") == desk.NODE
    for control in ("#rows", "#position"):
        tab.focus(control)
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
        for selector in ("body", "h1", ".next", "[data-tone=unsure] .short", ".key")
    ]
    for ink in (*inks, luminance(".node text", "fill"), luminance(".node .mark", "stroke")):
        assert max(ink / ground, ground / ink) >= 4.5


def test_a_phone_shows_the_chosen_step_and_paper_has_no_pane_over_another(tab):
    tab.set_viewport_size({"width": 360, "height": 700})
    assert tab.evaluate(_OVERFLOW) == 0
    for target in (node(tab, desk.NODE), tab.locator("#rows li").last):
        target.evaluate("one => one.scrollIntoView({block: 'end'})")
        target.click()
        assert is_in_sight(tab, "#detail h3")
    tab.emulate_media(media="print")
    tab.set_viewport_size({"width": 700, "height": 1000})
    boxes = [
        tab.locator(one).bounding_box()
        for one in (".canvas svg", "#rows li >> nth=0", "#detail", "#coverage")
    ]
    assert all(upper["y"] + upper["height"] <= lower["y"] for upper, lower in itertools.pairwise(boxes))


def test_the_address_keeps_the_place_and_a_node_stays_in_its_scenario(visit):
    baseline, candidate = pair("a", "b", "a", "c")
    candidate.steps[2].tasks[0].writes = {}
    tab = visit(
        page.render(many_scenarios(4, result_of(*pair("a", "b", "a", "c")), result_of(baseline, candidate)))
    )
    node(tab, "c").click()
    assert (tab.input_value("#scenario"), chosen(tab)) == ("scenarios/0001", ("c", ["not reached"] * 3))
    for status in ("not reached", "matched"):
        node(tab, "a").click()
        assert chosen(tab) == ("a", [status] * 3)
    tab.select_option("#scenario", "scenarios/0000")
    tab.click("#row-4")
    tab.click("nav >> text=Coverage")
    tab.reload()
    assert tab.url.endswith("#scenario=scenarios/0000&step=4&at=coverage")
    assert chosen(tab) == ("c", ["matched"] * 3)
    for _ in range(3):
        tab.go_back()
    tab.wait_for_selector("#chosen >> text=scenarios/0001")
    assert chosen(tab) == ("a", ["matched"] * 3)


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
    tab.get_by_text("802 more steps…").click()
    assert texts(tab, "#rows .more") == ["200 earlier steps…", "602 more steps…"]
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

    tab.select_option("#scenario", "old")
    assert texts(tab, "#detail > *") == [
        "it has changed",
        "This scenario gave no verdict, so it has no steps to show.",
    ]
    tab.click("#runs summary")
    tab.click("#runs button")
    assert tab.locator("#runs tbody tr").count() == 1001
    tab.locator("#runs a", has_text="<img").click()
    assert texts(tab, "#chosen .code") == [desk.MARKUP]


def test_a_wrong_route_a_wrong_result_and_one_wrong_send_are_marked(visit):
    baseline, candidate = pair("aaa")
    candidate.steps[1].tasks[2].writes = {"by": "nobody"}
    wrong_result = result_of(*pair("a"), returned="other")
    wrong_route = result_of(run_of("a", "b"), run_of("a", "c"))
    report = whole_report_of(wrong_route, wrong_result, result_of(baseline, candidate))
    for number, result in enumerate(report.scenarios):
        result.path = f"case{number}"
    tab = visit(page.render(report))
    assert texts(tab, "[data-part=next] .differs .value") == ['0 "b"', '0 "c"']
    tab.select_option("#scenario", index=1)
    assert texts(tab, "#detail h3 > *, .differs") == ["END", "diverged", "None", '"other"']
    tab.select_option("#scenario", index=2)
    assert "visit 3 of 3" in tab.inner_text("#detail")
    assert tab.locator("#rows [data-status=diverged]").count() == 1
