"""Measuring in real child processes."""

import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from harness.check.record import record
from harness.check.scenario import check, check_all
from harness.check.verdict import Status
from harness.formats.project import Budgets
from harness.measure.budgets import held_to_budgets
from harness.measure.measure import MeasureJob, measure, measure_all, measure_sides
from harness.measure.processor import CoreWaits, cpu_seconds
from harness.report import model
from tests.harness.measure import app
from tests.harness.project import run_as_a_fork
from tests.harness.report.verdicts import pair, result_of, result_without_runs


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    shutil.copy(app.__file__, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("harness.check.record.run_job", run_as_a_fork)
    return tmp_path


def recorded(target, **settings):
    original = record(Path("case"), {"target": target, **settings}, origin=None, force=False).original
    assert original.fault is None
    return original


def figures_of(replay):
    return measure_sides((MeasureJob(job=replay.job, seconds=0.01), replay.outcome.trace))[0].figures


def baseline_figures(original):
    return figures_of(original.baseline)


def test_report_measures_the_app_and_not_the_harness_or_the_users_pytest(project, monkeypatch):
    recorded("app:build", input={"notes": []}, captures=["app:draw"])
    (project / "conftest.py").write_text("raise SystemExit('the conftest was loaded')")
    (project / "pytest.ini").write_text("[pytest]\naddopts = --no-such-option\n")
    monkeypatch.setenv("PYTEST_ADDOPTS", "--benchmark-disable")
    monkeypatch.setenv("PYTEST_PLUGINS", "no_such_plugin")
    before = {path.name for path in project.iterdir()}

    command = [sys.executable, "-m", "harness", "report", "case", "--out", "out"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stdout + done.stderr
    (result,) = model.load(project / "out/report.json").scenarios
    assert (result.baseline_engines, result.candidate_engines) == (["langgraph"], ["agno_port"])
    for figures in (result.measurement.baseline, result.measurement.candidate):
        assert (figures.failure, figures.timed) == (None, "graph run")
        assert figures.latency.rounds >= 5
        # Rebuilding the tool's answer inside the round would add over a megabyte.
        assert app.HELD_BYTES < figures.peak_bytes < app.HELD_BYTES + 500_000
        assert figures.profile.shares[0].node == "work"
        assert figures.profile.checkpoint_bytes is None
    assert result.risks == []  # a clean app
    assert [access.node for access in result.accesses] == ["work", "draw"]
    assert {path.name for path in project.iterdir()} - before <= {"out", "__pycache__"}
    for name in ("index.html", "report.md", "report.json"):
        assert str(project) not in (project / "out" / name).read_text(encoding="utf-8")


@pytest.mark.skipif(not Path("/proc/thread-self/schedstat").exists(), reason="needs Linux's counters")
def test_waiting_for_a_core_is_noticed():
    cores, waits = os.sched_getaffinity(0), CoreWaits()
    os.sched_setaffinity(0, [min(cores)])  # the rival inherits it
    with subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]) as rival, closing(waits):
        try:
            waits.start()
            seconds = cpu_seconds(lambda: sum(range(3_000_000)))
            waits.stop()
        finally:
            rival.kill()
            os.sched_setaffinity(0, cores)
    assert waits.were_long(seconds) and not waits.were_long(3600)


def test_an_entry_function_that_fails_is_timed_whole_even_without_memray(project):
    result = recorded("app:failing_entry")
    (project / "memray.py").write_text("raise ImportError('not built for this platform')")
    figures = baseline_figures(result)
    assert (figures.failure, figures.timed, figures.latency.rounds >= 5) == (None, "whole call", True)
    assert figures.peak_bytes is None
    assert "not built for this platform" in figures.peak_failure


def test_the_audit_sees_a_subgraph_that_was_compiled_before_it():
    recorded("app:with_subgraph", input={"notes": []})
    result = check(Path("case"), None)
    figures = figures_of(result.candidate)
    assert (figures.failure, figures.latency.rounds >= 5) == (None, True)


@pytest.mark.parametrize(("target", "settings"), [("timely_entry", {}), ("timely_tasks", {"input": {}})])
def test_an_app_that_reads_the_clock_and_draws_is_measured_on_both_engines(target, settings):
    recorded(f"app:{target}", **settings)
    measurement = measure(check(Path("case"), None), seconds=0.01, in_depth=False)
    for figures in (measurement.baseline, measurement.candidate):
        assert (figures.failure, figures.latency.rounds >= 5) == (None, True)


def test_a_port_that_keeps_a_saver_of_ours_and_draws_its_thread_ids_is_measured():
    recorded("app:timely_entry")
    result = check(Path("case"), "app:timely_port")
    assert result.verdict.finding is None
    assert figures_of(result.candidate).failure is None


def test_an_app_that_skips_its_work_once_warm_gets_no_figures():
    figures = baseline_figures(recorded("app:cached_entry"))
    assert "a repeated run differs from the checked one" in figures.failure
    assert (figures.latency, figures.peak_bytes, figures.imported_bytes) == (None, None, None)


def test_candidates_share_a_baseline_and_a_port_may_vary_in_fields_of_its_own(project):
    recorded("app:counting", input={"count": 1})
    with (project / "case/scenario.toml").open("a") as settings:
        settings.write('\n[[candidates]]\ntarget = "app:counting_workflow"\nadded = ["serial"]\n')
    own, port = check_all(Path("case"))
    assert port.candidate.outcome.trace.runs[0].bookkeeping, port.verdict.finding
    diverged = result_without_runs("case", Status.DIVERGED)

    first, none, later = measure_all([own, diverged, port], {}, seconds=0.01)

    assert (none, later.candidate.failure, later.candidate.profile.failure) == (None, None, None)
    assert later.baseline.latency == first.baseline.latency is not None
    assert first.baseline.profile.shares and first.analysis
    assert (later.baseline.profile, later.analysis) == (None, None)
    if sys.platform == "linux":
        for side in (first.baseline, first.candidate, later.candidate):
            assert 0 < side.profile.import_bytes < side.imported_bytes


def test_a_run_in_which_an_error_races_a_sibling_is_not_measured():
    baseline, candidate = pair("ab")
    for run in (baseline, candidate):
        run.steps[1].state, run.steps[1].tasks[0].error = None, {"raises": "KeyError"}
    measurement = measure(result_of(baseline, candidate))
    assert measurement.baseline == measurement.candidate
    assert measurement.candidate.failure.startswith("a fails while b runs beside it")


@pytest.mark.parametrize("status", [status for status in Status if status is not Status.PARITY])
def test_nothing_is_measured_without_parity(status):
    assert measure(result_without_runs("case", status)) is None


def test_an_app_with_a_cache_is_measured_warm_but_not_against_a_port_without_one():
    recorded("app:caching", input={"notes": []}, captures=["app:fetch_price"])
    result = check(Path("case"), "app:not_caching")
    measurement = measure(result, seconds=0.01, in_depth=False)
    sides = measurement.baseline, measurement.candidate

    assert [(side.failure, side.cached_calls) for side in sides] == [(None, 1), (None, 0)]
    assert sides[0].call_seconds == sides[1].call_seconds
    result.original.scenario.settings.budgets = Budgets(latency_ratio=1e6, latency_ms=1e6)
    assert held_to_budgets(result, [], measurement).budgets_missed == [
        "latency_ratio could not be measured: the sides do different work"
    ]
