"""A scenario as one job sees it: with the port's names for a candidate, and matched through its rules."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from harness.capture.player import MatchOptions
from harness.formats import scenario as scenarios
from harness.formats.port import Port
from harness.formats.recording import Origin
from harness.formats.rules import Masks
from harness.formats.scenario import Scenario, Settings
from harness.runner.job import Job

_PASSES_TOOL_DEFAULTS = (1, 2, 5)  # langchain-core


def scenario_of(job: Job) -> Scenario:
    scenario = scenarios.parse(Path(job.folder), job.settings)
    scenario.drafts = Path(job.drafts) if job.drafts else None
    scenario.settings.port = job.port
    give(scenario.settings, scenario.settings.input, scenario.settings.turns)
    return scenario


def give(settings: Settings, input: Any, turns: list[dict[str, Any]]) -> None:
    settings.input = settings.port.in_ported_fields(input)
    settings.turns = [ported_turn(turn, settings.port) for turn in turns]


def match_options(job: Job, scenario: Scenario, origin: Origin) -> MatchOptions:
    rules = scenario.settings.rules
    return MatchOptions(
        Masks(rules).request if rules else None,
        answers_misses=job.answers_misses,
        expected_bodies={} if job.is_timed else job.expected_bodies,
        takes_fingerprints=job.takes_fingerprints and not job.is_timed,
        lacks_tool_defaults=_release(origin.versions.get("langchain-core", "0")) < _PASSES_TOOL_DEFAULTS,
    )


def ported_turn(turn: dict[str, Any], port: Port) -> dict[str, Any]:
    ported = {name: port.in_ported_fields(turn[name]) for name in turn.keys() & {"input", "update"}}
    return turn | ported | ({"as_node": port.ported_node(turn["as_node"])} if "as_node" in turn else {})


def _release(version: str) -> tuple[int, ...]:
    """The leading numbers of a version. A pre-release counts as the release that it names."""
    return tuple(int(number) for number in re.findall(r"\d+", re.split(r"[^\d.]", version)[0]))
