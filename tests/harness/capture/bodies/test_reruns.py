"""Edits to the original itself, other folders and old recordings. Ports are in tests/corpus/bodies.py."""

import json
import shutil
import socket

import pytest

from tests.harness.project import Project

APP = """
import socket
from pathlib import Path
from langchain_core.tools import tool
from outside import chain

DATA = Path(__file__).parent / "data"
RATE = 100

@tool
def cents(euros: int) -> int:
    "Converts."
    return euros * RATE

@tool
def stock(item: str) -> str:
    "Asks a server."
    try:
        socket.create_connection(("127.0.0.1", PORT), 1)
    except OSError:
        return DATA.name

def work(state):
    return {"notes": [cents.invoke({"euros": 5}), stock.invoke("tea")]}

graph = chain(work).compile()
"""


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "first")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        project.write("app.py", f"PORT = {closed.getsockname()[1]}{APP}")
        project.record("app:graph", input={"notes": []})
    return project


def edit(project, old, new, to="app.py"):
    project.write(to, project.read("app.py").replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "code", "says"),
    [
        ("euros * RATE", "RATE * euros", 0, "1 parity"),
        (
            "RATE = 100",
            "RATE = 10",
            3,
            "the tool cents has changed (at cents:RATE), and it returns something else",
        ),
        ("DATA.name", "DATA.stem", 3, "a replay cannot tell whether it still does the same"),
    ],
)
def test_an_edit_to_the_original_is_run_in_the_baseline(project, old, new, code, says):
    edit(project, old, new)
    result = project.run("check", "s")

    assert result.code == code and says in result.output, result.output
    assert "noise" not in result.output


def test_a_checkout_in_another_folder_is_unchanged(project, tmp_path):
    moved = Project(shutil.move(project.root, tmp_path / "second"))
    assert moved.run("check", "s").code == moved.run("check", "s", "--against", "recorded").code == 0


def test_an_old_recording_says_so_and_still_holds_a_port_to_the_baseline(project):
    stored = json.loads(project.read("s/recording.json"))
    calls = [{key: value for key, value in call.items() if key != "body"} for call in stored["calls"]]
    project.write("s/recording.json", json.dumps(stored | {"version": 2, "calls": calls}))
    edit(project, "RATE = 100", "RATE = 10", to="wrong.py")
    edit(project, "euros * RATE", "RATE * euros", to="right.py")

    right, wrong = (
        project.run("check", "s", "--candidate", f"{name}.py:graph") for name in ("right", "wrong")
    )
    assert right.code == 0 and "the recording is too old to show" in right.output
    assert wrong.code == 1 and "returns something else" in wrong.output
