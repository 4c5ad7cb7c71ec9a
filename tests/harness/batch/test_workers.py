import io
import json
import shutil
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from harness.batch import judging, pool
from harness.check import scenario as checker
from harness.check.verdict import Status
from harness.compare.findings import Finding
from harness.measure.figures import Measurement
from harness.report import progress
from harness.report.terminal import Line
from harness.runner.forking import NotStarted
from tests.harness.batch.checking import above, check, wait_until, while_held
from tests.harness.report.verdicts import figures, result_without_runs


def test_coverage_budgets_are_settled_over_all_scenarios(alone):
    results = json.loads(alone.json)["scenarios"]

    assert [(one["path"], one["status"]) for one in results] == [
        ("s/a", "parity"),
        ("s/b", "parity"),
        ("s/b", "diverged"),
        ("s/c", "unreadable"),
        ("s/d 看", "over budget"),
    ]
    assert results[-1]["budgets_missed"][0].startswith("node_coverage is 0.75, under its budget of 1")
    assert alone.output.endswith("1 unreadable, 1 diverged, 1 over budget, 2 parity; exit 2\n")


def test_workers_give_the_same_results_though_one_is_killed(project, alone, descendants):
    with while_held(project, lambda replay: above(replay, "harness.batch.worker").kill()):
        results = check(project, "s", "--workers", "2")

    assert results == alone
    wait_until(lambda: not descendants())


def test_a_template_that_dies_before_it_forks_is_no_fault_of_the_app(project, monkeypatch):
    def die(*arguments):
        monkeypatch.undo()
        raise NotStarted

    monkeypatch.setattr("harness.runner.process.run_forked", die)

    assert project.run("check", "s/a").output.startswith("parity     s/a")


def test_junit_has_the_time_of_each_verdict_and_all_that_differs(project, monkeypatch):
    def check_all(folder, *rest, **more):
        for taken, finding in ((2, Finding("why\nat length", details=("- <a>", "+ 乙\x00"))), (0.25, None)):
            clock.now += taken
            yield result_without_runs(folder, Status.DIVERGED, finding)

    clock = SimpleNamespace(now=100, perf_counter=lambda: clock.now)
    monkeypatch.setattr(judging, "time", clock)
    monkeypatch.setattr(checker, "check_all", check_all)
    project.run("check", "s/a", "--junit", "timed.xml")
    suite = ElementTree.parse(project.root / "timed.xml").getroot()[0]

    assert [one.get("time") for one in (suite, *suite)] == ["2.250", "2.000", "0.250"]
    assert (suite[0][0].get("message"), suite[0][0].text) == ("why", "why\nat length\n- <a>\n+ 乙\\x00")


def test_a_scenario_that_no_worker_survives_fails_the_check(project, monkeypatch):
    half_an_answer = "import sys; input(); input(); sys.stdout.write('[')"
    monkeypatch.setattr(pool, "PYTHON", (sys.executable, "-S", "-c", half_an_answer))
    results = check(project, "s/a", "s/b", "--workers", "2")

    assert results.code == 2
    assert results.output.count("no verdict: 3 workers in a row died") == 2
    assert 'tests="2" failures="0" errors="2"' in results.junit


def test_a_fault_of_ours_costs_only_its_own_scenario(project, monkeypatch):
    check_all = checker.check_all
    monkeypatch.setattr(
        checker, "check_all", lambda folder, *rest, **more: check_all(folder) if folder.name == "c" else 1 / 0
    )
    code, output = project.run("check", "s/a", "s/c")

    assert code == 2 and "no verdict: agno-port itself failed" in output and "not valid TOML" in output


def test_a_scenario_is_measured_here_before_any_worker_starts(project, monkeypatch):
    shutil.copytree(project.root / "s/a", project.root / "timed")
    project.write("timed/scenario.toml", project.read("s/a/scenario.toml").replace("../..", ".."))
    project.write("timed/scenario.toml", project.read("timed/scenario.toml") + "latency_ms = 1\n")
    events = []

    def measure(self, results, **options):
        events.append("measured")
        return [Measurement(figures(1), figures(1))]

    class Watched(pool._Worker):
        def __init__(self, *arguments):
            events.append("worker")
            super().__init__(*arguments)

    monkeypatch.setattr(judging.Measurer, "measure", measure)
    monkeypatch.setattr(pool, "_Worker", Watched)
    monkeypatch.setattr("harness.batch.run.close_templates", lambda: None)  # other tests share them
    results = check(project, "s/c", "timed", "--workers", "2")

    assert events == ["measured", "worker"]
    assert results.output.startswith("unreadable s/c")
    missed = json.loads(results.json)["scenarios"][1]["budgets_missed"]
    assert [line.split()[0] for line in missed] == ["node_coverage", "latency_ms"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--workers", "0"], "--workers"),
        (["--workers", "2", "--dask", "tcp://127.0.0.1:1"], "not both"),
        (["--dask", ""], "'--dask': it is empty"),
    ],
)
def test_wrong_options_are_refused(project, options, message):
    code, output = project.run("check", "s", *options)

    assert code == 2 and message in output


@pytest.mark.parametrize(
    ("is_terminal", "environ", "has_bar"),
    [(True, {}, True), (True, {"CI": "true"}, False), (False, {"FORCE_COLOR": "1"}, False)],
)
def test_the_bar_is_only_for_a_terminal(is_terminal, environ, has_bar, monkeypatch, capsys):
    monkeypatch.setattr("os.environ", {"TERM": "xterm"} | environ)
    monkeypatch.setattr(sys, "stdout", screen := io.StringIO())
    screen.isatty = lambda: is_terminal
    with progress.Progress(101) as shown:
        for _ in range(101):
            shown.advance()
        shown.show([Line("[red]as it is", "", "bold")])

    assert "[red]as it is\n" in screen.getvalue()
    assert ("100/101" in screen.getvalue()) == has_bar
    assert capsys.readouterr().err == ("" if has_bar else "100 of 101 scenarios checked\n")
