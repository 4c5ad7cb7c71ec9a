"""An app's noise: which rules would cover it, and what a scenario's rules were needed for.

For each difference between a live run and its baseline, the narrowest rule that would cover it is proposed.
Only what looks like noise gets one. Other words, switches and missing keys may be the app's very answer.

A fault of the replay is not noise, and nor is anything after it. A fault is an entry in the ledger, other
than a request that missed by noise alone. It is also a number that comes out the same in two replays after a
skipped body: that body has counted something in the live run.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from harness.compare.comparison import CompareOptions, Comparison
from harness.compare.details import Details
from harness.compare.points import Points
from harness.compare.reference import Reference
from harness.formats.ledger import Problem
from harness.formats.outcome import Outcome
from harness.formats.recording import Call
from harness.formats.rules import Masks, Rule
from harness.formats.trace import Address, Trace
from harness.values import paths
from harness.values.frozen import Digests, Frozen, kind_of
from harness.values.ids import UUID, Canonical, canonical
from harness.values.paths import Leaf, leaves

_LARGEST_COUNT = 10**9  # a time in seconds is larger, and may be the same in two quick replays
_MOST_RULES = 30  # an app with more needs a capture, not rules


@dataclass(frozen=True)
class Noise:
    """What differs between the live run and its replay on LangGraph."""

    rules: list[Rule]  # proposed
    covers_all: bool


@dataclass(frozen=True)
class RuleUse:
    """What one of a scenario's rules was needed for."""

    rule: Rule
    hid_noise: bool  # between the live run and the baseline
    hid_from_candidate: bool
    reaches_a_request: bool

    @property
    def effect(self) -> str:
        if self.hid_noise:
            return "hid the app's noise"
        if self.hid_from_candidate:
            return "hid a difference that only the candidate shows"
        return "applies only to recorded requests" if self.reaches_a_request else "unused"


def noise_in(
    recorded: Trace,
    replay: Outcome,
    options: CompareOptions,
    calls: Sequence[Call] = (),
    again: Sequence[Outcome] = (),
) -> Noise:
    """A rule is proposed only once it has been seen to cover the difference that it was made for."""
    found = _Differences(recorded, [replay, *again], options, calls)
    proposed: list[Rule] = []
    tried: set[Rule] = set()
    in_reach = [point.value for point in Points(recorded).all() if point.nature in ("state", "data")]
    requests, prompts = (
        [call.request for call in calls],
        [one.request for one in calls if one.kind == "model"],
    )
    twins = {rule.for_requests() for rule in options.rules}  # the user has accepted these for the state
    left = found.left_by([])
    while len(tried) < _MOST_RULES and (
        rule := next((r for rules in left for r in rules if r not in tried), None)
    ):
        tried.add(rule)
        if hides_more_than_measurements(
            rule, prompts if rule in twins else requests if rule.request else in_reach
        ):
            continue
        rest = found.left_by([*proposed, rule])
        if sum(map(len, rest)) < sum(map(len, left)):
            proposed, left = [*proposed, rule], rest
    return Noise(proposed, covers_all=not left and found.fault is None)


class _Difference(NamedTuple):
    address: Address
    leaf: Leaf
    rules: list[Rule]  # that might cover it


class _Differences:
    """Those between a live run and its replays, up to the first fault of a replay's."""

    def __init__(
        self, recorded: Trace, replays: Sequence[Outcome], options: CompareOptions, calls: Sequence[Call]
    ) -> None:
        self._recorded, self._replays, self._options, self._digests = recorded, replays, options, Digests()
        faults = [
            problem.place.address
            for replay in replays
            for problem in replay.problems
            if not self._misses_by_noise(problem)
        ]
        if skipped := [call.place.address for call in calls if call.body and len(replays) > 1]:
            first, second = (self._of(replay, options) for replay in replays[:2])
            again = {self._identity(one) for one in second}
            steady = (one for one in first if self._identity(one) in again and _is_a_count(one.leaf))
            faults += [one.address for one in steady if one.address >= min(skipped)]
        self.fault = min(faults, default=None)

    def left_by(self, rules: list[Rule]) -> list[list[Rule]]:
        """For each difference that these and the scenario's rules leave, the rules that might cover it."""
        options = replace(self._options, rules=[*self._options.rules, *rules])
        found = (one for replay in self._replays for one in self._of(replay, options))
        return [one.rules for one in found if self.fault is None or one.address < self.fault]

    def _of(self, replay: Outcome, options: CompareOptions) -> Iterator[_Difference]:
        for point, leaf in Comparison(self._recorded, replay.trace, options).leaves():
            is_message = point.nature == "error" and leaf.keys == ("message",)
            is_open = is_message or point.nature in ("state", "data")
            rules = proposals(leaf, self._digests, takes_paths=not is_message) if is_open else []
            yield _Difference(point.place.address, leaf, rules)
        for problem in filter(_has_a_nearest_request, replay.problems):
            yield from self._in_request(problem, options.rules)

    def _in_request(self, miss: Problem, rules: Sequence[Rule]) -> Iterator[_Difference]:
        masks = Masks(rules)
        nearest, request = (canonical(masks.request(one)) for one in (miss.nearest, miss.request))
        for leaf in leaves(nearest, request, self._digests):
            own = [rule for rule in rules if rule.path and paths.covers(rule.steps, leaf.keys)]
            found = (*proposals(leaf, self._digests, takes_tolerance=False), *own)
            yield _Difference(
                miss.place.address, leaf, [rule.for_requests() for rule in found if not rule.tolerance]
            )

    def _misses_by_noise(self, problem: Problem) -> bool:
        return _has_a_nearest_request(problem) and all(
            one.rules for one in self._in_request(problem, self._options.rules)
        )

    def _identity(self, one: _Difference) -> tuple[object, ...]:
        value = None if one.leaf.right is paths.DROP else one.leaf.right
        return *one.address, one.leaf.keys, self._digests.of(value)


def _has_a_nearest_request(problem: Problem) -> bool:
    return problem.kind == "missed" and problem.nearest is not None


def _is_a_count(leaf: Leaf) -> bool:
    """Whether the two sides differ in a plain number, by more than rounding."""
    pairs = [(leaf.left, leaf.right)]
    if isinstance(leaf.left, str) and isinstance(leaf.right, str):
        tokens = zip(_TOKEN.finditer(leaf.left), _TOKEN.finditer(leaf.right), strict=False)
        pairs = [(float(a[0]), float(b[0])) for a, b in tokens if _is_number(a[0]) and _is_number(b[0])]
    return any(
        max(abs(one), abs(other)) < _LARGEST_COUNT and not math.isclose(one, other, rel_tol=_TOLERANCES[-1])
        for one, other in pairs
        if {type(one), type(other)} <= {int, float}
    )


def rule_uses(
    reference: Reference, candidate: Trace, options: CompareOptions, details: Details
) -> list[RuleUse]:
    """For a candidate at parity: what each rule was needed for."""
    rules, noise = options.rules, list[Rule]()
    if reference.recorded and reference.baseline:
        noise = _needed(
            rules,
            _agree(
                reference.recorded, reference.trace, CompareOptions(without_modes=reference.modes_unlike_live)
            ),
        )
    agree = _agree(reference.trace, candidate, options)
    ported = _needed(rules, lambda rest: agree(rest) and details.first_finding(rest) is None)
    noise += _needed(rules, lambda rest: details.unsteady(rest) == details.unsteady(rules))
    return [
        RuleUse(rule, rule in noise, rule in ported, _reaches_a_request(rule, reference.calls))
        for rule in rules
    ]


def _agree(expected: Trace, actual: Trace, options: CompareOptions) -> Callable[[Sequence[Rule]], bool]:
    return lambda rules: Comparison(expected, actual, replace(options, rules=rules)).first_mismatch() is None


def _needed(rules: Sequence[Rule], agree: Callable[[Sequence[Rule]], bool]) -> list[Rule]:
    """Of rules that cover the same thing, the first counts."""
    needed = list(rules)
    for position in reversed(range(len(rules))):
        if agree(rest := needed[:position] + needed[position + 1 :]):
            needed = rest
    return needed


def _reaches_a_request(rule: Rule, calls: list[Call]) -> bool:
    masks, digests = Masks([rule]), Digests()
    series = Canonical()

    def digest(request: Frozen) -> str:
        return digests.of(series.of(request))

    return any(digest(masks.request(call.request)) != digest(call.request) for call in calls)


_TOLERANCES = (1e-12, 1e-9, 1e-6)  # beyond these, it is no rounding error
_STAMPS = ("datetime", "time", "microseconds", "uuid", "timestamp")
_EDGE = "[0-9A-Za-z]"
_SHAPES = (
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?",
    r"\d\d:\d\d:\d\d(?:\.\d+)?",
    UUID,
    r"0x[0-9a-f]{6,}",
    r"(?<=/tmp)[0-9a-z_]{8}",
    rf"(?<!{_EDGE})[0-9a-f]{{8,}}(?!{_EDGE}|\.\d)",
    r"\d+(?:\.\d+)?(?:e-?\d+)?",
)
_NUMBER = _SHAPES[-1]
_TOKEN = re.compile("|".join(f"({shape})" for shape in _SHAPES))
_BEFORE = re.compile(r"(?:[^\W\d]+[^\w\n]{0,5}){1,2}\Z")
_AFTER = re.compile(r" ?[^\W\d]{1,12}|[^\w\s]?")
_LETTER = "[A-Za-z]"
_WORD_START = re.compile(f"(?<!{_LETTER}){_LETTER}")
_CONTEXT = 24  # characters


def proposals(
    leaf: Leaf, digests: Digests, *, takes_paths: bool = True, takes_tolerance: bool = True
) -> list[Rule]:
    path = paths.spell(leaf.keys) if leaf.keys and takes_paths else None
    left, right = leaf.left, leaf.right
    if isinstance(left, str) and isinstance(right, str):
        return _patterns(left, right, path)
    if path is None:
        return []
    if paths.is_reordering(left, right, digests):
        return [Rule(path=path, unordered=True)]
    if type(left) is type(right) is float and takes_tolerance:
        for tolerance in _TOLERANCES:
            if math.isclose(left, right, rel_tol=tolerance):
                return [Rule(path=path, tolerance=tolerance)]
    if _is_a_measurement(left) and _is_a_measurement(right):
        return [Rule(path=path, ignore=True)]
    return []


def hides_more_than_measurements(rule: Rule, values: Iterable[Frozen]) -> bool:
    """A key that holds a process id in one place may hold the rating in another."""
    hidden: list[Frozen] = []
    rewrite = paths.Rewriter(rule.steps, hidden.append)
    for value in values if rule.ignore else ():
        rewrite(value)
    parts = (part for value in hidden for part in _flattened(value))
    return not all(part is None or _is_a_measurement(part) for part in parts)


def _flattened(value: Frozen) -> list[Frozen]:
    items = paths.items_of(value)
    return [value] if items is None else [part for item in items for part in _flattened(item)]


def _is_a_measurement(value: Frozen) -> bool:
    return type(value) in (int, float) or kind_of(value) in _STAMPS


def _patterns(left: str, right: str, path: str | None) -> list[Rule]:
    if _TOKEN.sub("\0", left) != _TOKEN.sub("\0", right):
        return []
    rules = []
    for one, other in zip(_TOKEN.finditer(left), _TOKEN.finditer(right), strict=False):
        if one[0] == other[0]:
            continue
        shape = _SHAPES[min(one.lastindex or 0, other.lastindex or 0) - 1]
        if _is_number(one[0]) and _is_number(other[0]):  # however long, since the next may be shorter
            shape = _NUMBER
        before, after = _context(one)
        if before:  # the words around it find it again in any prompt or key that it is copied to
            # But "id 7" must not find "bid 7".
            starts_a_word = _WORD_START.match(left, one.start() - len(before))
            edge = f"(?<!{_LETTER})" if starts_a_word else ""
            rules.append(Rule(pattern=f"{edge}{_literal(before)}({shape}){_literal(after)}"))
        elif path is not None or after.strip() or shape != _NUMBER:
            start = "^" if one.start() == 0 else _literal(left[one.start() - 1])
            end = _literal(after) or ("$" if one.end() == len(left) else "")
            rules.append(Rule(path=path, pattern=f"{start}({shape}){end}"))
    return rules


def _is_number(text: str) -> bool:
    return re.fullmatch(_NUMBER, text) is not None


def _context(token: re.Match[str]) -> tuple[str, str]:
    """The words on each side, up to the nearest tokens, which may be noise themselves."""
    earlier = _TOKEN.split(token.string[: token.start()])[-1][-_CONTEXT:]
    later = _TOKEN.split(token.string[token.end() :], maxsplit=1)[0]
    before, after = _BEFORE.search(earlier), _AFTER.match(later)
    return before[0] if before else "", after[0] if after else ""


def _literal(text: str) -> str:
    return re.escape(text).replace("\\ ", " ").replace("\\-", "-").replace("\\\n", "\\n")
