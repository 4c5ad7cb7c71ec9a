"""What a scenario's rules cover, and which further ones its app's noise would need."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from harness.check.verdict import Noise, RuleUse, Verdict
from harness.compare.points import Points
from harness.compare.proposals import hides_more_than_measurements, proposals
from harness.compare.traces import CompareOptions, Comparison
from harness.formats.outcome import Outcome
from harness.formats.recording import Call, Recording
from harness.formats.rules import Masks, Rule
from harness.formats.trace import Trace
from harness.values.frozen import Digests, Frozen
from harness.values.ids import Canonical, canonical
from harness.values.paths import leaves

_MOST_RULES = 30  # an app with more needs a capture, not rules


def noise_in(recorded: Trace, replay: Outcome, terms: CompareOptions, calls: Sequence[Call] = ()) -> Noise:
    """A rule is proposed only once it has been seen to cover the difference that it was made for."""
    proposed: list[Rule] = []
    tried: set[Rule] = set()
    in_reach = [point.value for point in Points(recorded).all() if point.nature in ("state", "data")]
    in_reach += [call.request for call in calls]
    left = list(_differences(recorded, replay, terms))
    while len(tried) < _MOST_RULES and (
        rule := next((r for rules in left for r in rules if r not in tried), None)
    ):
        tried.add(rule)
        if hides_more_than_measurements(rule, in_reach):
            continue
        rest = list(_differences(recorded, replay, replace(terms, rules=[*terms.rules, *proposed, rule])))
        if sum(map(len, rest)) < sum(map(len, left)):
            proposed, left = [*proposed, rule], rest
    is_quiet = not left and all(problem.kind == "missed" and problem.nearest for problem in replay.problems)
    return Noise(proposed, covers_all=is_quiet)


def _differences(recorded: Trace, replay: Outcome, terms: CompareOptions) -> Iterator[list[Rule]]:
    """For each difference that `terms` leave, the rules that might cover it."""
    comparison, masks, digests = Comparison(recorded, replay.trace, terms), Masks(terms.rules), Digests()
    for point, leaf in comparison.leaves():
        is_message = point.nature == "error" and leaf.keys == ("message",)
        is_open = is_message or point.nature in ("state", "data")
        yield proposals(leaf, digests, takes_paths=not is_message) if is_open else []
    for problem in replay.problems:
        if problem.nearest is not None:
            requests = (canonical(masks.request(one)) for one in (problem.nearest, problem.request))
            for leaf in leaves(next(requests), next(requests), digests):
                yield proposals(leaf, digests, takes_tolerance=False)


def rule_uses(
    verdict: Verdict, recorded: Trace, against_live: CompareOptions, against_baseline: CompareOptions
) -> list[RuleUse]:
    """For a scenario at parity: what each rule was needed for."""
    assert verdict.recording is not None and verdict.candidate is not None
    rules = against_live.rules
    noise = _needed(rules, _agree(recorded, verdict.baseline, against_live)) if verdict.baseline else []
    ported = _needed(rules, _agree(verdict.baseline or recorded, verdict.candidate, against_baseline))
    return [
        RuleUse(rule, rule in noise, rule in ported, _reaches_a_request(rule, verdict.recording))
        for rule in rules
    ]


def _agree(expected: Trace, actual: Trace, terms: CompareOptions) -> Callable[[Sequence[Rule]], bool]:
    return lambda rules: Comparison(expected, actual, replace(terms, rules=rules)).first_mismatch() is None


def _needed(rules: Sequence[Rule], agree: Callable[[Sequence[Rule]], bool]) -> list[Rule]:
    """Of rules that cover the same thing, the first counts."""
    needed = list(rules)
    for position in reversed(range(len(rules))):
        if agree(rest := needed[:position] + needed[position + 1 :]):
            needed = rest
    return needed


def _reaches_a_request(rule: Rule, recording: Recording) -> bool:
    masks, digests = Masks([rule]), Digests()
    series = Canonical()

    def digest(request: Frozen) -> str:
        return digests.of(series.of(request))

    return any(digest(masks.request(call.request)) != digest(call.request) for call in recording.calls)
