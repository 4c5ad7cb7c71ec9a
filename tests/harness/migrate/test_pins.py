"""Reading which Python and LangGraph a project asks for."""

import tomllib
from pathlib import Path

import pytest

from harness.migrate import advice
from harness.migrate.command import migrate
from harness.migrate.pins import pins_in
from tests import ROOT

POETRY = "[tool.poetry.dependencies]\n"
LOCK = '[[package]]\nname = "langgraph"\nversion = "{}"\n'


# In each text, @ is a version that is too old, and then one that is not.
@pytest.mark.parametrize(
    ("name", "text", "old", "new"),
    [
        ("requirements.txt", "LangGraph[x] == @ \\\n  --hash=sha256:0  # langgraph==0.1", "0.2.18", "0.6.0"),
        ("requirements.txt", "langgraph-sdk==0.1\nlanggraph>=0.2, <@", "0.6", "0.6.1"),
        ("requirements.txt", "langgraph~=@", "0.5.1", "0.5"),
        ("requirements.txt", "langgraph==0.2 ; python_version < '@'", "4", "3.10"),
        ("requirements.lock", "langgraph==@.*", "0.5", "0.6"),
        ("pyproject.toml", '[project]\ndependencies = ["a<1", "langgraph (>=0.2,<@)"]', "0.3", "2"),
        ("pyproject.toml", '[project]\nrequires-python = ">=3.9,<@"', "3.11", "3.12"),
        ("pyproject.toml", POETRY + 'langgraph = {version = "^@", extras = []}', "0.2.1", "0.6"),
        ("pyproject.toml", POETRY + 'python = "@"', "~3.10", "^3.10"),
        ("pyproject.toml", POETRY + 'python = "3.9.* || @"', "3.10.*", ">3.11 <3.12"),
        ("setup.py", "setup(python_requires='@')", "==3.10.*", "~=3.10"),
        ("Pipfile", '[packages]\nlanggraph = "@"', "==0.3.1", "*"),
        ("Pipfile.lock", '{"default": {"langgraph": {"version": "==@"}}}', "0.3.1", "1.0.0"),
        ("uv.lock", LOCK.format("0.4.0") + LOCK.format("@"), "0.5.0", "1.0.10rc1"),
        ("environment.yml", "dependencies:\n  - python=@\n  - ipython=3.1", "3.10", "3.11"),
        (".python-version", "\ufeff# ours\r\n@\r\n3.8\r\n", "cpython@3.10.4", "3.13t"),
        (".python-version", "@", "3.9.1/envs/app", "system"),
        ("langgraph.json", '{"python_version": "@"}', "3.10", "3.11"),
        ("Dockerfile", "FROM python:@-slim", "3.9", "3.12"),
        ("a.ipynb", '{"cells": [{"cell_type": "code", "source": "%pip install langgraph==@"}]}', "0.2", "1"),
    ],
)
def test_what_is_too_old(name, text, old, new):
    for version, expected in ((old, [True]), (new, [])):
        pins = pins_in(Path(name), text.replace("@", version).encode())
        assert [True for pin in pins if pin.is_too_old()] == expected, version


def test_the_project_above_the_path_is_read_and_a_mere_bound_is_a_warning(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (app := tmp_path / "src").mkdir()
    (app / "a.py").write_text("from langgraph.graph import END")
    Path("pyproject.toml").write_text(
        '[project]\nrequires-python = ">=3.9"\ndependencies = ["langgraph==0.6.0.1"]'
    )

    assert migrate([app], write=False) == 0
    said = capfd.readouterr().err
    assert "pyproject.toml:2 allows Python >=3.9" in said and "pyproject.toml:3 asks for LangGraph" in said

    Path(".python-version").write_text("3.10")
    assert migrate([app], write=False) == 5
    said = capfd.readouterr().err
    assert said.startswith("Python is too old: 1 place") and ".python-version:1: Python 3.10" in said


def test_the_oldest_python_is_the_packages_own():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]

    assert project["requires-python"] == f">={advice.OLDEST_PYTHON}"
