"""A run that gives no verdict leaves no earlier verdict to be published, and takes nothing of the user's."""

import json
from pathlib import Path

import pytest

from harness.batch import outputs
from harness.measure.figures import Measurement, Profile
from tests.harness.project import Project
from tests.harness.report.verdicts import figures, report_of, result_of, run_of

FILES = "--json out/result.json --junit=out/result.xml"
THEIRS = {
    "out/result.json": json.dumps({"notes": {"format": "agno-port report"}}),
    "out/result.xml": '<?xml version="1.0"?>\n<testsuites>\n<testsuite name="pytest"/></testsuites>',
    "out/index.html": "<!DOCTYPE html><title>Our site</title>",
    "out/report.md": "# Notes on the agno-port report\n",
    "out/report.json": json.dumps({"flame_graph": "index.html"}, indent=1),
}


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.write("s/scenario.toml", "")
    return project


@pytest.fixture(scope="module")
def parity():
    return report_of(result_of(run_of("a"), run_of("a")))


def left(project):
    names = (path.relative_to(project.root).as_posix() for path in project.root.glob("out/**/*.*"))
    return {name: project.read(name) for name in names}


@pytest.mark.parametrize(
    "line",
    [
        f"check absent {FILES}",
        f"check {FILES}",
        f"check s --wrokers 2 {FILES}",
        f"check s --workers 0 {FILES}",
        f"check s {FILES} --candidate",
        f"check s --workers 2 --dask 127.0.0.1:1 {FILES}",
    ],
)
def test_a_check_without_a_verdict_withdraws_the_earlier_one(project, parity, line):
    outputs.of_check(project.root / "out/result.json", project.root / "out/result.xml")(parity, [1])

    assert project.run(*line.split()).code == 2
    assert left(project) == {}


def test_a_report_without_a_verdict_withdraws_the_earlier_one(project):
    sides = (figures(1, profile=Profile(flame_page="<html>")) for _ in range(2))
    measured = report_of(result_of(run_of("a"), run_of("a")), measurement=Measurement(*sides))
    outputs.of_report(project.root / "out")(measured, [1])
    project.write("out/notes.md", "mine")

    assert project.run("report", "--out", "out", "--help").code == 0 and len(left(project)) == 6
    assert "absent: no such file" in project.run("report", "absent", "--out", "out").output
    assert left(project) == {"out/notes.md": "mine"}


def test_what_is_not_our_output_stays(project, parity):
    for name, text in THEIRS.items():
        project.write(name, text)
    outputs.of_check(project.root / "kept.json", None)(parity, [1])
    (project.root / "link.json").symlink_to("kept.json")

    assert project.run("check", "absent", *FILES.split()).code == 2
    assert project.run("check", "s", "--json", "link.json").code == 2
    code, output = project.run("report", "s", "--out", "out")

    assert code == 2 and f"{Path('out/index.html')}: not written by agno-port" in output
    assert left(project) == THEIRS and (project.root / "link.json").exists()
