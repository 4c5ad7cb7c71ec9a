"""The main job through the installed command, on whatever versions are installed.

tox names this file in each environment that it is meant for. With CONTRACT_PROJECTS set to a folder,
each leaves its recorded app there, for `upgrade.py`.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from agno_port.compat.versions import release_of
from fixtures.scripted_server import API_KEY, Reply, ToolCall, contents, serve


def run(folder, command, **environ):
    program = shutil.which("agno-port", path=Path(sys.executable).parent)
    done = subprocess.run(
        [program, *command.split()],
        cwd=folder,
        env=os.environ | environ,
        capture_output=True,
        encoding="utf-8",
    )
    return done.returncode, done.stdout + done.stderr


def script(request):
    if contents(request, "system"):
        return Reply("买入")
    if contents(request, "tool"):
        return Reply("It looks cheap.")
    return Reply(tool_calls=[ToolCall("quote", {"symbol": "NVDA"}), ToolCall("holdings", {})])


def result_of(folder, command):
    code, output = run(folder, f"{command} --json result.json")
    assert code == 0, output
    (result,) = json.loads((folder / "result.json").read_text(encoding="utf-8"))["scenarios"]
    return result["status"], result["candidate_engines"]


def migrated(project, folder):
    shutil.copytree(project, folder, dirs_exist_ok=True)
    code, output = run(folder, "migrate . --write")
    assert code == 0, output
    assert "langgraph" not in (folder / "app.py").read_text(encoding="utf-8")
    return folder


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    shutil.copy(Path(__file__).with_name("app.py"), folder)
    with serve(script) as url:
        command = 'record app.py:main --out s --input "Li"'
        code, output = run(folder, command, DESK_URL=url, OPENAI_API_KEY=API_KEY)
    assert code == 0 and "does not replay" not in output, output
    if kept := os.environ.get("CONTRACT_PROJECTS"):
        name = f"langgraph-{version('langgraph')}-core-{version('langchain-core')}"
        shutil.copytree(folder, Path(kept, name), dirs_exist_ok=True)
    return folder


def test_the_recording_holds_the_whole_run(project):
    recording, trace = (
        json.loads((project / "s" / name).read_bytes()) for name in ("recording.json", "trace.json")
    )

    assert sorted(call["kind"] for call in recording["calls"]) == ["http", "model", "model", "tool", "tool"]
    assert trace["result"]["nodes"] == ["research", "consult", "__interrupt__"]
    assert trace["result"]["waiting"] == ["approve"]
    assert trace["result"]["said"][4:] == [
        *("NVDA 5 None 101.5", "Li owns 3", "It looks cheap.", "Go on.", "Approved.", "Closed.")
    ]


def test_the_app_has_parity_on_the_engine(project):
    assert result_of(project, "check s") == ("parity", ["agno_port"])


def test_a_variation_of_the_app_has_parity_too(project, tmp_path):
    code, output = run(project, f"explore s --out {tmp_path} --seconds 1 --workers 1")
    assert code == 0 and re.search(r"^[1-9]\d* variations? in ", output, re.MULTILINE), output


def test_the_migrated_app_has_parity_and_a_wrong_edit_has_not(project, tmp_path):
    app = migrated(project, tmp_path) / "app.py"
    assert result_of(tmp_path, "check s --against recorded") == ("parity", ["agno_port"])

    app.write_text(app.read_text(encoding="utf-8").replace('("user", "App', '("ai", "App'), encoding="utf-8")
    code, output = run(tmp_path, "check s --against recorded")

    assert code == 1 and "node approve: the node writes something else" in output, output


def test_a_migration_keeps_what_happens_after_a_mishap(tmp_path):
    def script(request):
        (arguments,) = map(json.loads, contents(request, "user"))
        return (
            Reply("Sorry.") if contents(request, "tool") else Reply(tool_calls=[ToolCall("quote", arguments)])
        )

    (project := tmp_path / "project").mkdir()
    shutil.copy(Path(__file__).with_name("mishaps.py"), project / "app.py")
    with serve(script) as url:
        code, output = run(project, "record app.py:main --out s", DESK_URL=url, OPENAI_API_KEY=API_KEY)
    assert code == 0, output
    bad, failed, counted = json.loads((project / "s" / "trace.json").read_bytes())["result"]

    is_old = release_of(version("langgraph-prebuilt")) < (1, 0, 2)
    assert ("validation error" in bad, "LookupError" in failed) == (is_old, is_old)
    assert counted == ("stopped" if release_of(version("langgraph")) < (1, 0, 6) else 26)
    folder = migrated(project, tmp_path / "migrated")
    assert result_of(folder, "check s --against recorded") == ("parity", ["agno_port"])
