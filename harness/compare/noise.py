"""An app's noise: which rules would cover it, and what a scenario's rules were needed for.

For each difference between a live run and its baseline, the narrowest rule that would cover it is proposed.
Only what looks like noise gets one. Other words, switches and missing keys may be the app's very answer.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from harness.compare.comparison import CompareOptions, Comparison
from harness.compare.details import Details
from harness.compare.points import Points
from harness.compare.reference import Reference
from harness.formats.outcome import Outcome
from harness.formats.recording import Call
from harness.formats.rules import Masks, Rule
from harness.formats.trace import Trace
from harness.values import paths
from harness.values.frozen import Digests, Frozen, kind_of
from harness.values.ids import UUID, Canonical, canonical
from harness.values.paths import Leaf, leaves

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


def noise_in(recorded: Trace, replay: Outcome, options: CompareOptions, calls: Sequence[Call] = ()) -> Noise:
    """A rule is proposed only once it has been seen to cover the difference that it was made for."""
    proposed: list[Rule] = []
    tried: set[Rule] = set()
    in_reach = [point.value for point in Points(recorded).all() if point.nature in ("state", "data")]
    requests, prompts = (
        [call.request for call in calls],
        [one.request for one in calls if one.kind == "model"],
    )
    twins = {rule.for_requests() for rule in options.rules}  # the user has accepted these for the state
    left = list(_differences(recorded, replay, options))
    while len(tried) < _MOST_RULES and (
        rule := next((r for rules in left for r in rules if r not in tried), None)
    ):
        tried.add(rule)
        if hides_more_than_measurements(
            rule, prompts if rule in twins else requests if rule.request else in_reach
        ):
            continue
        rest = list(_differences(recorded, replay, replace(options, rules=[*options.rules, *proposed, rule])))
        if sum(map(len, rest)) < sum(map(len, left)):
            proposed, left = [*proposed, rule], rest
    is_quiet = not left and all(problem.kind == "missed" and problem.nearest for problem in replay.problems)
    return Noise(proposed, covers_all=is_quiet)


def _differences(recorded: Trace, replay: Outcome, options: CompareOptions) -> Iterator[list[Rule]]:
    """For each difference that `terms` leave, the rules that might cover it."""
    comparison, masks, digests = Comparison(recorded, replay.trace, options), Masks(options.rules), Digests()
    for point, leaf in comparison.leaves():
        is_message = point.nature == "error" and leaf.keys == ("message",)
        is_open = is_message or point.nature in ("state", "data")
        yield proposals(leaf, digests, takes_paths=not is_message) if is_open else []
    for problem in replay.problems:
        if problem.nearest is not None:
            requests = (canonical(masks.request(one)) for one in (problem.nearest, problem.request))
            for leaf in leaves(next(requests), next(requests), digests):
                own = [rule for rule in options.rules if rule.path and paths.covers(rule.steps, leaf.keys)]
                found = (*proposals(leaf, digests, takes_tolerance=False), *own)
                yield [rule.for_requests() for rule in found if not rule.tolerance]


def rule_uses(
    reference: Reference, candidate: Trace, options: CompareOptions, details: Details
) -> list[RuleUse]:
    """For a candidate at parity: what each rule was needed for."""
    rules, noise = options.rules, list[Rule]()
    if reference.recorded and reference.baseline:
        noise = _needed(rules, _agree(reference.recorded, reference.trace, CompareOptions(with_tokens=False)))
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
_BEFORE = re.compile(r"(?:[^\W\d]+[^\w\n]{0,3}){1,2}\Z")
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
        if one.lastindex != other.lastindex:
            shape = _NUMBER if _is_number(one[0]) and _is_number(other[0]) else shape
        before, after = _context(one)
        if before:  # the words around it find it again in any prompt or key that it is copied to
            # But "id 7" must not find "bid 7".
            starts_a_word = _WORD_START.match(left, one.start() - len(before))
            edge = f"(?<!{_LETTER})" if starts_a_word else ""
            rules.append(Rule(pattern=f"{edge}{_literal(before)}({shape}){_literal(after)}"))
        elif path is not None or after.strip():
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
