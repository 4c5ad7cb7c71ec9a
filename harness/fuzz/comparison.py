"""Runs one case on every arm and finds where each first departs from LangGraph."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.fuzz.arms import ARMS, ORACLE, PLACEHOLDERS, Observation, Seen, Unbuildable, observe
from harness.fuzz.cases import Case
from harness.fuzz.exemptions import as_played, exemptions_in
from harness.fuzz.features import exercised
from harness.fuzz.values import Ids

_RERUNS = 5
_MISSING = "<missing>"
_FIELDS = re.compile(
    r"values|next|config|parent_config|metadata|tasks|interrupts|__interrupt__|result|error|state|path|id"
    r"|input|saw|step|source|triggers|checkpoint_\w+"
)


@dataclass(frozen=True)
class ArmDifference:
    """The first place at which an arm differs from LangGraph."""

    arm: str
    call: int
    path: tuple[Any, ...]  # starts with the part of the observation
    expected: Any
    actual: Any

    def signature(self, case: Case) -> str:
        """Alike for differences that probably have one cause: it leaves out positions and names."""
        fields = [step for step in self.path[1:] if isinstance(step, str) and _FIELDS.fullmatch(step)]
        sides = [side for side in (self.expected, self.actual) if isinstance(side, str)]
        errors = [side[1:-1] for side in sides if side.startswith("<") and side != _MISSING]
        return "-".join([self.arm, case.calls[self.call].kind, self.path[0], *fields[:2], *errors])

    def __str__(self) -> str:
        where = self.path[0] + "".join(f"[{step!r}]" for step in self.path[1:])
        return (
            f"{self.arm}: call {self.call}, {where}\n"
            f"  {ORACLE:>9}: {self.expected!r}\n  {self.arm:>9}: {self.actual!r}"
        )


@dataclass
class CaseResult:
    """What came of comparing one case on every arm."""

    features: set[str]
    differences: list[ArmDifference] = field(default_factory=list)
    exemptions: set[str] = field(default_factory=set)
    is_cut_short: bool = False  # an exemption left later calls uncompared
    is_unstable: bool = False  # LangGraph disagreed with itself, so there is nothing to judge by


class Expectation:
    """What LangGraph showed, less what its faults have spoilt."""

    def __init__(self, case: Case, oracle: Observation) -> None:
        self.case = as_played(case, oracle)
        self.exemptions = exemptions_in(case, oracle)
        self._oracle = oracle
        self.call_count = len(self.exemptions)

    def first_difference(self, arm: str) -> ArmDifference | None:
        try:
            actual = self._compared(observe(self.case, arm, self.call_count), arm, arm)
        except Unbuildable as error:
            return ArmDifference(arm, 0, ("compile",), "a graph", str(error))
        expected = self._compared(self._oracle, ORACLE, arm)
        for index, (wanted, seen) in enumerate(zip(expected, actual, strict=False)):
            for part, value in wanted.items():
                if value != seen.get(part, _MISSING):
                    return ArmDifference(arm, index, *_narrow((part,), value, seen.get(part, _MISSING)))
        return None

    def _compared(self, observation: Observation, source: str, arm: str) -> list[Seen]:
        """What `source` showed, as far as it counts in the verdict on `arm`."""
        ids, compared = Ids(), []  # numbered last, so that those in an exempt part do not shift the others
        for seen, exemptions in zip(observation.calls, self.exemptions, strict=False):
            for exemption in exemptions:
                is_corrected = source in (ORACLE, "switching") or not exemption.is_correction
                if is_corrected and exemption.only_arm in (None, arm):
                    seen = exemption.keep(seen)
            compared.append({part: ids.number(value) for part, value in seen.items() if part != PLACEHOLDERS})
        return compared


def judge(case: Case, arms: Sequence[str] = ARMS) -> CaseResult:
    """Raises `Unbuildable` if LangGraph refuses the graph."""
    oracle = observe(case, ORACLE)
    expected = Expectation(case, oracle)
    verdict = CaseResult(
        exercised(case, oracle),
        exemptions={exemption.name for exemptions in expected.exemptions for exemption in exemptions},
        is_cut_short=expected.call_count < len(case.calls),
    )
    can_switch = case.has_saver and not case.has_cache
    found = (expected.first_difference(arm) for arm in arms if can_switch or arm != "switching")
    if differences := [difference for difference in found if difference]:
        verdict.is_unstable = any(expected.first_difference(ORACLE) for _ in range(_RERUNS))
        verdict.differences = [] if verdict.is_unstable else differences
    return verdict


def _narrow(path: tuple[Any, ...], expected: Any, actual: Any) -> tuple[tuple[Any, ...], Any, Any]:
    """The innermost place at which two unequal values first differ."""
    if isinstance(expected, dict) and isinstance(actual, dict) and expected.keys() == actual.keys():
        key = next(key for key in expected if expected[key] != actual[key])
        return _narrow((*path, key), expected[key], actual[key])
    is_sequence = isinstance(expected, list | tuple) and type(expected) is type(actual)
    if is_sequence and not all(isinstance(item, str) for item in (*expected, *actual)):
        for index in range(max(len(expected), len(actual))):
            left, right = (side[index] if index < len(side) else _MISSING for side in (expected, actual))
            if left != right:
                return _narrow((*path, index), left, right)
    return path, expected, actual
