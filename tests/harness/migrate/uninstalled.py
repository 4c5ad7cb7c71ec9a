"""The migration guide's steps on the example apps. `tox -e migrated` runs this, having removed LangGraph."""

import json
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from agno_port import START, StateGraph, port, takeover
from fixtures.catalog import script_for
from fixtures.scripted_server import API_KEY, MODEL, serve
from tests import ROOT

GUIDE = (ROOT / "docs" / "migration.md").read_text(encoding="utf-8")
SHORT = "fixtures/trading_desk/scenarios/local_model"


def run(folder, command):
    program = shutil.which("agno-port", path=Path(sys.executable).parent)
    done = subprocess.run([program, *command.split()], cwd=folder, capture_output=True, encoding="utf-8")
    return done.returncode, done.stdout + done.stderr


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


@pytest.fixture(scope="module")
def migrated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("apps")
    shutil.copytree(ROOT / "fixtures", folder / "fixtures", ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "requirements.txt").write_text("langchain-openai\nlanggraph\n")
    code, output = run(folder, "migrate . --write")
    assert (code, re.findall(r"^ +(\S+:\d+: .*)", output, re.M)) == (5, ["requirements.txt:2: langgraph"]), (
        output
    )
    edit(folder / "requirements.txt", "langgraph", "agno-port")
    assert run(folder, "migrate requirements.txt")[0] == 0
    return folder


def test_no_part_of_langgraph_is_installed():
    assert [one.name for one in metadata.distributions() if one.name.startswith("langgraph")] == []


def test_every_scenario_equals_its_recorded_trace(migrated):
    code, output = run(migrated, "check fixtures --against recorded --json out.json")

    assert code == 0, output
    results = json.loads((migrated / "out.json").read_text(encoding="utf-8"))["scenarios"]
    own = [one for one in results if not one.get("candidate")]
    assert len(own) == len(list(ROOT.glob("fixtures/*/scenarios/*/scenario.toml")))
    assert all(one["candidate_engines"] == ["agno_port"] for one in own)


def test_a_wrong_edit_exits_1_even_in_a_plain_check(migrated, tmp_path):
    shutil.copytree(migrated / "fixtures", tmp_path / "fixtures")
    edit(tmp_path / "fixtures/trading_desk/debates.py", 'debate["count"] + 1', 'debate["count"] + 2')

    code, output = run(tmp_path, f"check {SHORT}")

    assert code == 1, output
    assert "debate_state.count" in output
    assert "LangGraph is not installed, so the recorded trace stands in" in output


def test_an_edited_prompt_is_renewed_and_the_app_recorded_again(migrated, tmp_path, monkeypatch):
    shutil.copytree(migrated / "fixtures", tmp_path / "fixtures")
    scenario = "fixtures/support_desk/scenarios/no_handoff"
    prompts = tmp_path / "fixtures/support_desk/prompts.py"

    for command, old, new in (("renew", "30 days", "60 days"), ("record", "60 days", "90 days")):
        edit(prompts, old, new)
        code, output = run(tmp_path, f"check {scenario}")
        assert (code, f"agno-port renew {scenario}" in output) == (1, True), output

        with serve(script_for(ROOT / scenario)) as url:
            for name, value in {"BASE_URL": url, "API_KEY": API_KEY, "MODEL": MODEL}.items():
                monkeypatch.setenv(f"OPENAI_{name}", value)
            code, output = run(tmp_path, f"{command} {scenario}")
        assert code == 0, output

        code, output = run(tmp_path, f"check {scenario}")
        assert (code, "against the trace recorded on agno_port" in output) == (0, True), output


def test_a_report_measures_the_migrated_app_alone(migrated):
    code, output = run(migrated, "report fixtures/support_desk/scenarios/no_handoff --out report")

    assert code == 0, output
    sides = json.loads((migrated / "report/report.json").read_text(encoding="utf-8"))["scenarios"][0][
        "measurement"
    ]
    assert sides["candidate"]["latency"] and not sides["baseline"].get("latency")


def test_commands_that_need_langgraph_say_so(tmp_path):
    assert run(tmp_path, "--help")[0] == 0
    code, output = run(tmp_path, "threads import old.db new.db --graph app:graph")
    assert (code, "pip install langgraph" in output) == (2, True), output


def test_the_guide_uninstalls_what_this_environment_does():
    (packages,) = re.findall(r"pip uninstall -y (.*)", GUIDE)

    assert packages in (ROOT / "tox.ini").read_text(encoding="utf-8")


def test_the_switch_of_engines_may_stay_in_a_migrated_app():
    takeover()
    with takeover():
        builder = StateGraph(dict).add_node("a", lambda state: {"x": 1}).add_edge(START, "a")

    assert port(builder).invoke({}) == port(builder.compile()).invoke({}) == {"x": 1}
