"""No scenario under a path is passed over, and no slip makes the original its own candidate."""

import os

import pytest

from harness.formats import scenario
from tests.harness.project import Project


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    for folder in ("s/own", "common/one"):
        project.write(f"{folder}/scenario.toml", 'target = "app.py:graph"\n')
    return project


def found(project):
    return [path.relative_to(project.root).as_posix() for path in scenario.find([project.root / "s"])]


def test_links_are_followed_and_each_scenario_is_found_once(project):
    for name, goal in {"linked": "../common", "twice": "own", "round": "."}.items():
        (project.root / "s" / name).symlink_to(goal)

    assert found(project) == ["s/linked/one", "s/own"]


def test_a_folder_that_cannot_be_read_is_not_passed_over(project, monkeypatch):
    def scandir(path, real=os.scandir):  # permissions would not stop root
        if path.endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    project.write("s/locked/one/scenario.toml", "")
    project.write("s/lost/notes.txt", "")
    (project.root / "s/lost/trace.json").symlink_to("absent")
    with monkeypatch.context() as patched:
        patched.setattr(os, "scandir", scandir)
        assert found(project) == ["s/lost", "s/own", "s/locked"]


def test_an_empty_candidate_is_refused(project):
    for command in (["check"], ["report", "--out", "out"]):
        code, output = project.run(*command, "s", "--candidate", "")
        assert code == 2 and "'--candidate': it is empty" in output
    project.write("s/own/scenario.toml", 'target = "app.py:graph"\n[[candidates]]\ntarget = ""\n')

    code, output = project.run("check", "s")
    assert code == 2 and "candidates: a target is empty" in output
