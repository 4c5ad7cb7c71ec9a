"""Recording, renewing and checking an app that is ported, migrated, or was never on LangGraph."""

import json
import shutil

import pytest

from fixtures.scripted_server import API_KEY
from harness.testing.scenarios import ScenarioTests
from tests.harness import web
from tests.harness.project import Project

PORT = "# AFTER", "from agno_port import port; graph = port(graph)"
TAKEOVER = "# BEFORE", "from agno_port import takeover; takeover()"
OUR_SAVER = "= InMemorySaver()", "= __import__('agno_port.checkpoint').checkpoint.SqliteSaver('threads.db')"


def edit(project, old, new, name="switching.py"):
    assert old in project.read(name)
    project.write(name, project.read(name).replace(old, new))


def compared(project, code=0):
    """Against what, and the engines of both sides."""
    result = project.run("check", "s", "--json", "out.json")
    assert result.code == code, result.output
    (one,) = json.loads(project.read("out.json"))["scenarios"]
    return one["against"], one["baseline_engines"], one["candidate_engines"]


def renew_after_an_edit(project, name, red, **environ):
    edit(project, "SUMMARY", "Conclude", name)
    gate = project.run("check", "s")
    assert (gate.code, "agno-port renew s" in gate.output) == (red, True), gate.output
    renewed = project.run("renew", "s", **environ)
    assert renewed.code == 0, renewed.output
    return renewed.output


@pytest.fixture(scope="module")
def on_langgraph(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("on_langgraph"), "switching")
    project.record("switching.py:graph", "--turns", '[{"resume": "yes"}]', input={"notes": ["你好"]})
    return project


@pytest.fixture
def project(tmp_path, on_langgraph):
    shutil.copytree(on_langgraph.root, tmp_path / "app", ignore=shutil.ignore_patterns("__pycache__"))
    return Project(tmp_path / "app")


@pytest.fixture(scope="module")
def site():
    with web.serve() as site:
        site.env = {"SITE": site.url, "OPENAI_API_KEY": API_KEY}
        yield site


@pytest.mark.parametrize("switch", [PORT, TAKEOVER], ids=["port", "takeover"])
def test_a_ported_app_is_renewed_and_still_checked_against_langgraph(project, switch):
    edit(project, *switch)

    assert "1 live call [1 model]" in renew_after_an_edit(project, "switching.py", red=3)
    assert project.trace().engines() == {"agno_port"}
    assert compared(project) == ("baseline", ["langgraph"], ["agno_port"])


def test_a_ported_app_that_does_something_else_on_langgraph_diverges(project):
    edit(project, *PORT)
    edit(project, '[interrupt("go on?")]', '[interrupt("go on?"), type(graph).__name__]')
    assert project.run("record", "s").code == 0

    gate = project.run("check", "s")

    assert (gate.code, "renew" in gate.output) == (1, False), gate.output
    assert "replays as recorded, but not on LangGraph" in gate.output


def test_a_migrated_app_is_renewed_and_held_to_its_trace(project):
    assert project.run("migrate", ".", "--write").code == 0

    assert "1 live call [1 model]" in renew_after_an_edit(project, "switching.py", red=1)
    assert compared(project) == ("recorded", ["agno_port"], ["agno_port"])

    edit(project, "WEATHER", "Weather")  # inside a tool, whose body a replay would skip
    with project._inside({}):
        passes, said = ScenarioTests([], None, against_recorded=False).judge(project.root / "s", None)
    assert not passes and "the app does not run on LangGraph" in said


def test_a_thread_that_our_saver_had_is_recorded_and_its_database_left_alone(tmp_path):
    project = Project(tmp_path, "switching")
    edit(project, *TAKEOVER)
    edit(project, *OUR_SAVER)
    project.record("switching.py:chat")
    assert compared(project) == ("baseline", ["langgraph"], ["agno_port"])

    project.record("switching.py:chat")
    database = (tmp_path / "threads.db").read_bytes()

    assert "1 live call [1 model]" in renew_after_an_edit(project, "switching.py", red=1)
    assert "LangGraph cannot read the app's saver" in project.run("check", "s").output
    assert compared(project) == ("recorded", ["agno_port"], ["agno_port"])
    assert (tmp_path / "threads.db").read_bytes() == database


@pytest.mark.parametrize(
    ("target", "input", "options", "engines"),
    [
        ("managed", {"text": "hi"}, (), ["agno_port"]),
        ("on_agno", {}, ("--turns", '[{"resume": true}]'), ["agno"]),
        ("alone", "Is it cold?", (), []),
    ],
)
def test_an_app_that_was_never_on_langgraph_is_held_to_its_trace(
    tmp_path, site, target, input, options, engines
):
    project = Project(tmp_path, "own_workflows")
    project.record(f"own_workflows.py:{target}", *options, input=input, **site.env)

    renew_after_an_edit(project, "own_workflows.py", red=1, **site.env)
    site.heard.clear()

    assert compared(project) == ("recorded", engines, engines)
    assert not site.heard


@pytest.fixture(scope="module")
def on_agno(tmp_path_factory, site):
    project = Project(tmp_path_factory.mktemp("on_agno"), "own_workflows")
    project.record("own_workflows.py:on_agno", "--turns", '[{"resume": "Too long"}]', input={}, **site.env)
    return project


def test_an_answer_that_rejects_a_step_is_recorded_and_not_refused(on_agno):
    assert on_agno.trace().result["states"][-1]["notes"] == ["It is cold.", "RIGHT"]


def test_a_missing_key_that_agno_swallows_does_not_replace_a_recording(on_agno, site):
    before = on_agno.files()

    result = on_agno.run("record", "s", SITE=site.url)

    assert (result.code, "OPENAI_API_KEY not set" in result.output) == (2, True), result.output
    assert on_agno.files() == before


@pytest.mark.parametrize("word", ["SIGNATURE", "WEATHER"])
def test_an_edit_that_never_reaches_a_workflows_state_fails_the_gate(on_agno, tmp_path, word):
    shutil.copytree(on_agno.root, tmp_path / "app", ignore=shutil.ignore_patterns("__pycache__"))
    project = Project(tmp_path / "app")
    edit(project, word, "other", "own_workflows.py")

    gate = project.run("check", "s")

    assert (gate.code, "other" in gate.output) == (1, True), gate.output


@pytest.mark.parametrize("target", ["paying.py", "paying.py:prints", "paying.py:answers"])
def test_turns_for_what_is_no_graph_are_refused_before_it_runs(tmp_path, target):
    project = Project(tmp_path)
    project.write(
        "paying.py",
        "from outside import Talker\n"
        "def prints():\n    print(Talker().invoke('hi'))\n"
        "async def answers():\n    return (await Talker().ainvoke('hi')).content\n"
        "if __name__ == '__main__':\n    prints()\n",
    )

    result = project.run("record", target, "--out", "s", "--turns", '[{"resume": 1}]')

    assert (result.code, "turns need a target that is a graph" in result.output) == (2, True), result.output
    assert not (tmp_path / "live.log").exists()
