"""`agno-port migrate` on a project's folder."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness.errors import BadInput
from harness.migrate import command
from harness.migrate.command import migrate
from harness.migrate.rehearsal import Rehearsal

GRAPH = b"from langgraph.graph import END\n"


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content)
        return [tmp_path]

    return make


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_diff_is_what_write_does_and_git_takes_it(make, tmp_path, capfdbinary):
    files = {
        "a b/图.py": b"\xef\xbb\xbf" + GRAPH.replace(b"\n", b"\r\n") + b"x = 1\r\n",
        'odd"name.py': b"# coding: latin-1\n# \xe9\x0c\x85\n" + GRAPH.strip(),
        "other.py": b"x = 1\n",
    }
    paths = make(files)
    assert (migrate(paths, write=False), contents(tmp_path)) == (0, files)
    subprocess.run(["git", "apply"], input=capfdbinary.readouterr().out, check=True, capture_output=True)
    patched = contents(tmp_path)

    assert migrate(make(files), write=True) == 0
    assert contents(tmp_path) == patched
    assert patched == {name: text.replace(b"langgraph.graph", b"agno_port") for name, text in files.items()}
    assert (migrate(paths, write=False), capfdbinary.readouterr().out) == (0, b"")


def test_only_the_apps_own_files_change_and_a_broken_one_stops_nothing(make, tmp_path, capfd):
    kept = {"env/pyvenv.cfg": b"", "broken.py": GRAPH + b"def (:\n"}
    kept |= dict.fromkeys(["env/a.py", ".tox/a.py", "lib/site-packages/a.py", "build/lib/a.py"], GRAPH)
    paths = make(kept | {"run.py": GRAPH})
    os.chmod("run.py", 0o750)

    assert migrate(paths, write=True) == 2
    assert contents(tmp_path) == kept | {"run.py": b"from agno_port import END\n"}
    assert sys.platform == "win32" or os.stat("run.py").st_mode & 0o777 == 0o750
    assert "error: broken.py:2:" in capfd.readouterr().err


def test_no_file_changes_unless_all_can_be_written(make, tmp_path):
    files = {"a.py": GRAPH, "b" * 250 + ".py": GRAPH}  # its draft's name is too long

    with pytest.raises(BadInput, match="cannot be written"):
        migrate(make(files), write=True)
    assert contents(tmp_path) == files


def test_files_are_put_back_if_a_later_one_refuses_to_be_replaced(make, tmp_path, monkeypatch):
    files, replace = {"a.py": GRAPH, "b.py": GRAPH}, Path.replace

    def as_on_windows(draft, path):
        if path.name == "b.py":
            raise PermissionError(13, "in use")
        return replace(draft, path)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.raises(BadInput, match="in use"):
        migrate(make(files), write=True)
    assert contents(tmp_path) == files


def test_an_edit_made_during_the_rehearsal_is_not_overwritten(make, tmp_path, monkeypatch):
    def rehearse(*_):
        make({"b.py": GRAPH + b"x = 1\n"})
        return Rehearsal()

    monkeypatch.setattr(command, "rehearse", rehearse)
    with pytest.raises(BadInput, match="changed while this ran"):
        migrate(make({"a.py": GRAPH, "b.py": GRAPH}), write=True)
    assert contents(tmp_path) == {"a.py": GRAPH, "b.py": GRAPH + b"x = 1\n"}


@pytest.mark.parametrize(("path", "says"), [("no", "no such"), ("env", "virtual"), ("docs", "no Python")])
def test_a_wrong_path_is_refused(make, tmp_path, path, says):
    make({"env/pyvenv.cfg": b"", "docs/a.md": b""})

    with pytest.raises(BadInput, match=says):
        migrate([tmp_path / path], write=True)


def test_edits_are_listed_at_their_lines_in_the_new_files(make, capfd):
    paths = make(
        {
            "agent.py": b"from langgraph.types import Send, All\nfrom langchain.agents import create_agent\n",
            "tools.py": GRAPH + b"from langgraph.checkpoint.memory import MemorySaver\n",
            "requirements.txt": "# langgraph\r\nLangGraph==1.0\r\nlanggraph-demo\r\n".encode("utf-16"),
            "requirements/dev.in": b"langgraph_checkpoint_sqlite\n",
            "pyproject.toml": b'description = "on langgraph"\ndependencies = ["deepagents>=0.3"]\n',
            "try.ipynb": b'{"cells": [{"cell_type": "code", "source": "\\n!pip install langgraph"}]}',
        }
    )

    assert migrate(paths, write=True) == 5
    said = capfd.readouterr().err
    assert sorted(line.strip() for line in said.splitlines() if line.startswith("    ")) == [
        "agent.py:3: langchain.agents.create_agent",
        "pyproject.toml:2: deepagents",
        "requirements.txt:2: LangGraph",
        "requirements/dev.in:1: langgraph_checkpoint_sqlite",
        "tools.py:2: MemorySaver",
        "try.ipynb:cell 1:2: langgraph",
    ]
    assert "LangGraph still runs a graph (agent.py:3)" in said
    assert said.split("\n\n")[-2].startswith("Requirements: 4 places in 4 files\n  Once nothing else")
    assert "not rehearsed, since no scenario was found" in said


def test_a_served_project_is_done_once_it_requires_the_engine(make, tmp_path, capfd):
    needs = b"langgraph\nlanggraph-cli[inmem]\n"
    client = b"from langgraph_sdk import get_client\n"
    paths = make({"app.py": GRAPH, "client.py": client, "langgraph.json": b"{}", "requirements.txt": needs})

    assert migrate(paths, write=True) == 5
    assert "add agno-port beside it" in capfd.readouterr().err
    (tmp_path / "requirements.txt").write_bytes(needs + b"./wheels/agno_port-1.0-py3-none-any.whl\n")
    assert migrate(paths, write=True) == 0
    assert "keep it and their packages installed" in capfd.readouterr().err
