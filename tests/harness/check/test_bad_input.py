"""Exit 2, with a short message that names the file and the cause."""

import shutil

import pytest

from harness.check.verdict import Status, worst
from harness.formats import scenario
from tests.harness.project import Project


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("recorded"), "entries")
    project.record("entries:graph", input={"notes": []})
    return project


@pytest.fixture
def copy(recorded, tmp_path):
    shutil.copytree(recorded.root, tmp_path / "copy")
    return Project(tmp_path / "copy")


def assert_rejected(result, *words):
    assert result.code == 2, result.output
    assert all(word in result.output for word in words), result.output
    assert "Traceback" not in result.output and len(result.output.splitlines()) <= 4


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nowhere:graph"], ["no module named 'nowhere'"]),
        (["nowhere.py:graph"], ["nowhere.py", "no such file"]),
        (["entries:nothing"], ["entries", "no attribute 'nothing'"]),
        (["entries:NUMBER"], ["entries:NUMBER", "found int"]),
        (["entries:idle"], ["entries:idle", "runs no graph"]),
        (["entries:graph"], ["entries:graph", "--input"]),
        (["failing:graph"], ["fails on import", "ZeroDivisionError", "failing.py, line 2"]),
        (["entries:graph", "--capture", "entries:NUMBER"], ["--capture entries:NUMBER", "not a Python"]),
        (["entries:graph", "--input", "{notes"], ["--input", "not valid JSON"]),
        (["entries:graph", "--input", "@failing.py"], ["failing.py", "not valid JSON"]),
        (["entries:graph", "--input", "@absent.json"], ["absent.json", "No such file"]),
        (["entries:graph", "--config", "[1]"], ["--config", "JSON object"]),
    ],
)
def test_record_rejects_and_writes_nothing(tmp_path, arguments, words):
    project = Project(tmp_path, "entries")
    project.write("failing.py", "import os\n1 / 0\n")

    assert_rejected(project.run("record", *arguments, "--out", "s"), *words)
    assert not (tmp_path / "s").exists()


def replacing(old, new):
    return lambda text: text.replace(old, new, 1)


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("recording.json", lambda text: text[: len(text) // 2], "cut short"),
        ("trace.json", lambda text: "", "cut short"),
        ("recording.json", replacing('"version": 3', '"version": 4'), "newer"),
        ("trace.json", replacing('"version": 3', '"version": 4'), "newer"),
        ("scenario.toml", replacing("version = 1", "version = 2"), "newer"),
        ("recording.json", lambda text: "[]", "not an agno-port recording"),
        ("recording.json", replacing('"calls"', '"cells"'), "calls"),
        ("trace.json", replacing('"take": "', '"take": "0'), "not from the same run"),
        ("trace.json", replacing('"result"', '"error": "text", "result"'), "error"),
        ("scenario.toml", replacing("target =", "target"), "not valid TOML"),
        ("scenario.toml", replacing("root =", "rot ="), "rot: unknown key"),
        ("scenario.toml", replacing("entries:", "gone:"), "no module named 'gone'"),
    ],
)
def test_check_rejects_a_damaged_file(copy, name, damage, cause):
    copy.write(f"s/{name}", damage(copy.read(f"s/{name}")))

    assert_rejected(copy.run("check", "s"), name, cause)


@pytest.mark.parametrize("name", ["scenario.toml", "recording.json", "trace.json"])
def test_check_does_not_pass_over_a_scenario_that_has_lost_a_file(copy, name):
    (copy.root / "s" / name).unlink()

    assert_rejected(copy.run("check", "."), name)


@pytest.mark.parametrize("name", ["recording.json", "trace.json"])
def test_one_file_of_ours_marks_a_scenario_and_another_tools_does_not(copy, name):
    copy.write(f"other/{name}", '{"traceEvents": []}')
    copy.write(f"left/{name}", copy.read(f"s/{name}"))

    assert [folder.name for folder in scenario.find([copy.root])] == ["left", "s"]


def test_check_with_nothing_to_check_is_no_pass(tmp_path):
    project = Project(tmp_path)

    assert_rejected(project.run("check", "."), "no scenario.toml")
    assert_rejected(project.run("check", "absent"), "absent", "no such file")


def test_the_first_of_2_1_3_wins():
    statuses = [Status.PARITY, Status.STALE, Status.REFUSED, Status.DIVERGED, Status.UNREADABLE]

    assert [worst(statuses[:count]).exit_code for count in range(1, 6)] == [0, 3, 1, 1, 2]
