import contextlib
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest

from harness.measure.figures import Figures, Measurement
from pytest_agno_port._recognising import stands_for_a_scenario
from tests import ROOT
from tests.harness.project import Project

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
(PLUGIN,) = PYPROJECT["project"]["entry-points"]["pytest11"].values()
ALONE = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

APP = """
from typing import TypedDict
from langgraph.graph import START, StateGraph

class State(TypedDict):
    n: int

def build(step):
    graph = StateGraph(State).add_node("small", lambda s: {"n": s["n"] + step})
    graph.add_node("large", lambda s: {"n": 0})
    graph.add_conditional_edges(START, lambda s: "small" if s["n"] < 10 else "large", ["small", "large"])
    return graph.compile()

graph, wrong = build(1), build(2)
"""
DIVERGENCE = """\
  step 1, node small: the node writes something else
    path:      writes.n
    baseline:  2
    candidate: 3"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("gate"))
    project.write("pytest.ini", "[pytest]\n")
    project.write("app.py", APP)
    project.record("app.py:graph", input={"n": 1}, out="plain/small")
    project.record("app.py:graph", input={"n": 11}, out="plain/large")
    return project


def copy(project, to, settings="", of="small"):
    shutil.copytree(project.root / "plain" / of, project.root / to)
    project.write(f"{to}/scenario.toml", project.read(f"{to}/scenario.toml") + settings)
    return project.root / to


def run(project, *arguments):
    """Each test's id, with its failure or None."""
    results = {}

    class Listener:
        def pytest_runtest_logreport(self, report):
            if report.when == "call" or report.failed:
                results[report.nodeid] = report.longreprtext if report.failed else None

    with project._inside(ALONE), contextlib.redirect_stdout(io.StringIO()) as output:
        code = pytest.main(["-p", PLUGIN, "--capture=sys", "--assert=plain", *arguments], [Listener()])
    assert code == any(results.values()), output.getvalue()
    return results


def run_apart(folder, *arguments):
    environ = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    command = [sys.executable, "-m", "pytest", "-p", PLUGIN, "--assert=plain", *arguments]
    environ |= ALONE | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(command, cwd=folder, env=environ, capture_output=True, text=True)


def test_each_candidate_is_a_test_that_fails_with_the_first_divergence(project):
    copy(project, "ports/报价", '\n[[candidates]]\ntarget = "app.py:wrong"\n')
    failure = f"diverged   ports/报价 as app.py:wrong\n{DIVERGENCE}"
    wrong = {"ports/报价/scenario.toml::candidate[app.py:wrong]": failure}

    assert run(project, "ports") == {"ports/报价/scenario.toml::own_target": None} | wrong
    assert run(project, "ports", "plain", "-k", "报价 and wrong") == wrong


def test_the_options_choose_the_candidate_and_the_reference(project):
    options = "--agno-port-candidate=app.py:wrong", "--agno-port-against=recorded"
    ((id, failure),) = run(project, "plain/small", *options).items()

    assert id == "plain/small/scenario.toml::candidate[app.py:wrong]"
    assert failure.startswith(f"diverged   plain/small\n{DIVERGENCE.replace('baseline', 'recorded')}")


def test_no_damaged_scenario_passes_or_goes_unnoticed(project):
    files = {"s": "scenario.toml", "r": "recording.json", "t": "trace.json"}
    for lost in ("s", "r", "t", "sr", "st", "rt"):
        folder = copy(project, f"damaged/{lost}")
        for letter in lost:
            (folder / files[letter]).unlink()
    copy(project, "damaged/toml", "[[[")
    (copy(project, "damaged/json") / "trace.json").write_text("{")

    results = run(project, "damaged")

    assert [str(failure).split()[0] for failure in results.values()] == ["unreadable"] * 8


def test_a_scenario_with_the_name_of_a_build_folder_is_collected_unless_ignored(project):
    for name in ("build", "dist", "other/build/lib"):
        project.write(f"named/{name}/scenario.toml", 'target = "app.py:graph"')

    assert list(run(project, "named", "--ignore=named/dist")) == ["named/build/scenario.toml::own_target"]


def test_an_empty_candidate_is_refused(project, capsys):
    with project._inside(ALONE):
        code = pytest.main(["-p", PLUGIN, "--capture=sys", "--assert=plain", "--agno-port-candidate="])

    assert code == pytest.ExitCode.USAGE_ERROR and "it is empty" in capsys.readouterr().err


def test_a_stale_scenario_fails_for_every_candidate(project):
    copy(project, "stale/one", '\n[[candidates]]\ntarget = "app.py:graph"\n')
    project.write(
        "stale/one/scenario.toml", project.read("stale/one/scenario.toml").replace(":graph", ":wrong")
    )

    assert [str(failure).split()[0] for failure in run(project, "stale").values()] == ["stale"] * 2


def test_a_cost_budget_is_held(project, monkeypatch):
    unmeasured = Measurement(Figures(failure="it hung"), Figures(failure="it hung"))
    monkeypatch.setattr("harness.batch.judging.Measurer.measure", lambda *_: [unmeasured])  # it takes seconds
    copy(project, "costly/one", "\n[budgets]\nlatency_ms = 5.0\n")

    (failure,) = run(project, "costly").values()

    assert failure.startswith("over budget") and "latency_ms could not be measured: it hung" in failure


@pytest.fixture(scope="module")
def covered(project):
    copy(project, "covered/small", "\n[budgets]\nnode_coverage = 1.0\n")
    copy(project, "covered/large", of="large")


def test_coverage_counts_what_is_collected_whatever_is_selected(project, covered):
    assert run(project, "covered", "-k", "small") == {"covered/small/scenario.toml::own_target": None}
    (failure,) = run(project, "covered/small").values()
    assert "node_coverage is 0.5, under its budget of 1" in failure and "collected: 1" in failure


def test_under_xdist_in_a_project_with_a_harness_of_its_own(project, covered, tmp_path):
    shutil.copytree(project.root / "covered", tmp_path / "scenarios")
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "harness").mkdir()
    (tmp_path / "harness/__init__.py").write_text("")
    (tmp_path / "harness/check.py").write_text("OWNER = 'them'")
    (tmp_path / "conftest.py").write_text("import harness")
    (tmp_path / "test_theirs.py").write_text(
        "def test_theirs():\n    from harness import check\n    assert check.OWNER == 'them'\n"
    )

    done = run_apart(tmp_path, "-p", "xdist.plugin", "-n2", "-k", "not large")

    assert "2 passed" in done.stdout and done.returncode == 0, done.stdout + done.stderr


def test_a_suite_that_does_not_use_it_loads_nothing(tmp_path):
    (tmp_path / "scenario.toml").write_text('name = "another tool"\n[deploy]\ntarget = "prod"\n')
    (tmp_path / "trace.json").write_text("{}")
    (tmp_path / "test_plain.py").write_text(
        "import sys\n"
        "def test_it():\n"
        "    loaded = {name.partition('.')[0] for name in sys.modules}\n"
        "    heavy = {'agno_port', 'harness', 'hypothesis', 'langchain_core', 'langgraph', 'pydantic'}\n"
        "    assert 'pytest_agno_port' in loaded and not loaded & heavy\n"
    )
    done = run_apart(tmp_path)
    assert "1 passed" in done.stdout and done.returncode == 0, done.stdout + done.stderr


def test_our_own_suite_leaves_the_fixtures_to_the_parity_gate():
    def scenarios(folders):
        return [path for name in folders for path in (ROOT / name).rglob("*") if stands_for_a_scenario(path)]

    assert scenarios(PYPROJECT["tool"]["pytest"]["ini_options"]["testpaths"]) == []
    assert sorted(scenarios(["fixtures"])) == sorted((ROOT / "fixtures").rglob("scenario.toml"))


def test_the_documented_commands_select_tests(project):
    copy(project, "scenarios/first")
    page = (ROOT / "docs/ci.md").read_text(encoding="utf-8")
    commands = re.findall(r"^pytest (scenarios.*)", page, re.MULTILINE)

    assert len(commands) == 5
    for command in commands:  # an unknown option or an empty selection has an exit code of its own
        assert (
            run(project, "-p", "xdist.plugin", "--collect-only", *shlex.split(command, comments=True)) == {}
        )


def test_a_bare_run_adds_the_projects_paths_to_testpaths(project, tmp_path):
    project = Project(shutil.copytree(project.root, tmp_path / "copy"))
    project.write("pytest.ini", "[pytest]\ntestpaths = unit\n")
    project.write("unit/notes.txt", "")
    project.write("pyproject.toml", '[tool.agno-port]\npaths = ["plain/small"]\nbudgets.node_coverage = 1')

    ((test, failure),) = run(project).items()
    assert test == "plain/small/scenario.toml::own_target" and "node_coverage is 0.5" in failure
