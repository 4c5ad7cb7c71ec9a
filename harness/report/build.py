"""From verdicts and measurements to the result model."""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import os
import platform
import re
import sys
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

from harness.analysis.results import Analysis
from harness.check.coverage import Coverage
from harness.check.scenario import CheckResult
from harness.check.verdict import worst
from harness.formats import usage
from harness.formats.port import Candidate
from harness.formats.workflow_trace import is_hand_written
from harness.measure import flame_graphs
from harness.measure.figures import Figures, Measurement, Profile
from harness.report import entries, risks, text
from harness.report.divergence import divergence_of
from harness.report.model import Origin, Report, RuleResult, ScenarioResult
from harness.report.nodes import node_rows
from harness.report.timeline import timeline_of
from harness.versions import installed_versions

_Record = TypeVar("_Record", Figures, Profile, Analysis)

_MEASURING_TOOLS = ("pytest-benchmark", "memray")


def report(results: list[ScenarioResult], candidate: str | None, coverage: Sequence[Coverage] = ()) -> Report:
    status = worst(result.status for result in results)
    versions = installed_versions()
    tools = _MEASURING_TOOLS if any(result.measurement for result in results) else ()
    for package in (*tools, *["agno"] * any(result.is_on_agno for result in results)):
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    found = risks.of_report(results, coverage)
    return Report(status, status.exit_code, now, machine, versions, candidate, results, list(coverage), found)


def scenario_result(
    checked: CheckResult, measurement: Measurement | None = None, *, with_timeline: bool = False
) -> ScenarioResult:
    verdict, original, portable = checked.verdict, checked.original, _portable_paths(checked)
    divergence = divergence_of(checked, portable, with_changes=with_timeline)
    result = ScenarioResult(checked.folder.as_posix(), verdict.status, divergence)
    result.nodes, result.borrowed = node_rows(verdict), list(verdict.borrowed)
    result.timeline = timeline_of(verdict, checked.target, portable) if with_timeline else None
    result.against = "recorded" if checked.is_against_recorded else "baseline"
    result.compared_by, result.changed_versions = verdict.port.compare, checked.changed_versions
    result.rules = [
        RuleResult(str(use.rule), use.effect, use.hid_from_candidate and not use.hid_noise)
        for use in verdict.rules
    ]
    result.remarks = list(map(portable, verdict.remarks))
    result.proposed_rules = list(map(str, verdict.noise.rules)) if verdict.noise else []
    result.budgets_missed = list(map(portable, checked.budgets_missed))
    result.explored = checked.explored.changes if checked.explored else None
    result.has_overlap_plan = bool(checked.candidate and checked.candidate.outcome.overlap.plans)
    result.added_fields = list(verdict.port.added)
    if isinstance(verdict.port, Candidate):
        result.candidate = verdict.port.target
    if original is not None:
        baseline, origin = (verdict.reference or original.reference).trace, original.recording.origin
        result.origin = Origin(origin.recorded_at, origin.versions, origin.models, origin.note)
        result.baseline_engines = sorted(baseline.engines())
        result.ends_in = baseline.error["raises"] if baseline.error else None
        result.app = entries.app_name(checked.target, original.scenario.root.resolve())
        if not checked.explored:
            result.tokens = usage.tokens_of(original.recording.calls)
            result.answers_without_tokens = len(list(usage.without_a_count(original.recording.calls)))
    if verdict.candidate is not None:
        result.candidate_engines = sorted(verdict.candidate.engines())
    if is_hand_written(verdict.candidate) and not (original and is_hand_written(original.recorded)):
        result.compared_by = "states" if verdict.port.compare == "steps" else "changes"
    if measurement is not None:
        result.measurement = _portable_measurement(measurement, result, portable)
    result.risks = risks.of_scenario(verdict, result)
    return result


def _portable_measurement(
    measurement: Measurement, result: ScenarioResult, portable: Callable[[str], str]
) -> Measurement:
    def with_portable_causes(record: _Record) -> _Record:
        causes: dict[str, Any] = {
            name: portable(cause)
            for name, cause in vars(record).items()
            if name.endswith("failure") and cause
        }
        return dataclasses.replace(record, **causes)

    def side(name: str, engines: list[str], figures: Figures) -> Figures:
        figures = with_portable_causes(figures)
        if figures.profile is not None:
            figures.profile = flame_graphs.packed(
                with_portable_causes(figures.profile), result.title, name, text.engines(engines), portable
            )
        return figures

    analysis = with_portable_causes(measurement.analysis) if measurement.analysis else None
    return Measurement(
        side("baseline", result.baseline_engines, measurement.baseline),
        side("candidate", result.candidate_engines, measurement.candidate),
        analysis,
    )


def _portable_paths(checked: CheckResult) -> Callable[[str], str]:
    """Child processes speak of absolute paths, but a report is committed and read elsewhere."""
    names = {os.path.expanduser("~"): "~", str(Path(__file__).resolve().parents[2]): "<agno-port>"}
    names |= dict.fromkeys((sys.base_prefix, sys.prefix), "<python>")
    if not checked.folder.is_absolute():
        folders = [checked.folder.resolve(), Path.cwd()]
        if checked.original is not None:
            folders.append(checked.original.scenario.root)
        names |= {str(folder): os.path.relpath(folder) for folder in folders}
    longest_first = sorted((path for path in names if Path(path).name), key=len, reverse=True)
    pattern = re.compile(rf"(?<![\w./-])({'|'.join(map(re.escape, longest_first))})(?![\w-]|\.\w)")
    return lambda words: pattern.sub(lambda found: names[found[1]], words)
