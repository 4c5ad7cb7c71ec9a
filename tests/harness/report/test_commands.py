"""`check` and `report`, with the replay itself replaced by a ready verdict."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import cli
from harness.check import scenario
from harness.report import model
from tests.harness.report.verdicts import result_of, run_of


@pytest.fixture
def checked(tmp_path, monkeypatch):
    """The folders that were checked. Each diverges."""
    folders = []

    def diverging(folder, candidate, against_recorded):
        folders.append(folder)
        return result_of(run_of("a", "b"), run_of("a", "c"))

    monkeypatch.setattr(scenario, "check_all", lambda *given, **options: [diverging(*given, **options)])
    monkeypatch.chdir(tmp_path)
    Path("case").mkdir()
    Path("case/scenario.toml").touch()
    return folders


@pytest.fixture
def agno_port(monkeypatch):
    def run(line):
        monkeypatch.setattr(sys, "argv", ["agno-port", *line.split()])
        with pytest.raises(SystemExit) as exit:
            cli.main()
        return exit.value.code

    return run


def test_check_writes_json_and_junit_when_it_fails(checked, agno_port):
    assert agno_port("check case --json new/result.json --junit result.xml") == 1
    report = model.load(Path("new/result.json"))
    assert (report.exit_code, report.scenarios[0].divergence.node) == (1, "a")
    assert report.scenarios[0].timeline is None
    assert ElementTree.parse("result.xml").find(".//failure").get("message").startswith("step 1, node a")


def test_report_exits_as_check_does_and_measures_no_divergence(checked, agno_port):
    assert agno_port("report case --out out --candidate port:graph") == 1
    assert {path.name for path in Path("out").iterdir()} == {"index.html", "report.md", "report.json"}
    report = model.load(Path("out/report.json"))
    assert (report.candidate, report.scenarios[0].measurement) == ("port:graph", None)


@pytest.mark.parametrize(
    "line",
    [
        "report case --out case/scenario.toml",
        "report case --out case/scenario.toml/below",
        f"report case --out {'x' * 300}",
        "report missing --out out",
        "check case --json case",
        "check case --json case/recording.json",
        "check case --junit case/scenario.toml/result.xml",
        "check case --json same --junit ./same",
    ],
    ids=lambda line: line[:50],
)
def test_an_unusable_path_stops_the_command_before_it_starts(checked, agno_port, capsys, line):
    assert agno_port(line) == 2
    assert capsys.readouterr().err.startswith("error: ")
    assert checked == []
    assert sorted(Path().rglob("*")) == [Path("case"), Path("case/scenario.toml")]


@pytest.mark.parametrize(
    ("modules", "needed"),
    [("harness.commands", set()), ("harness.batch.run, harness.batch.recording", {"pydantic", "jinja2"})],
)
def test_the_command_line_imports_nothing_slow(modules, needed):
    slow = {"langgraph", "langchain_core", "jinja2", "pytest", "memray", "deepdiff", "pydantic", "agno_port"}
    code = f"import sys, {modules}; print(sorted({slow - needed} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
