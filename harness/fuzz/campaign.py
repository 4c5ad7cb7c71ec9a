"""Runs many cases, keeps going after a failure, and saves each; the first of a kind is shrunk."""

from __future__ import annotations

import itertools
import json
import multiprocessing
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness.formats import storage
from harness.fuzz.arms import Unbuildable, prepare
from harness.fuzz.cases import Case, render
from harness.fuzz.comparison import ArmDifference, CaseResult, judge
from harness.fuzz.generator import distinct_cases
from harness.fuzz.shrinker import shrink

_PROGRESS_EVERY = 500


@dataclass
class CampaignTotals:
    """The counts that a campaign reports."""

    graphs: int = 0
    unstable: int = 0
    exempted: int = 0
    cut_short: int = 0
    features: Counter[str] = field(default_factory=Counter)
    exemptions: Counter[str] = field(default_factory=Counter)
    failures: Counter[str] = field(default_factory=Counter)  # by signature


def run(
    graphs: int, seed: int, out: Path, say: Callable[[str], None], workers: int = 1, shrink_seconds: float = 5
) -> CampaignTotals:
    totals = CampaignTotals()
    for case, verdict in _verdicts(itertools.islice(distinct_cases(seed), graphs), workers):
        totals.graphs += 1
        totals.unstable += verdict.is_unstable
        totals.features.update(verdict.features)
        totals.exempted += bool(verdict.exemptions)
        totals.cut_short += verdict.is_cut_short
        totals.exemptions.update(verdict.exemptions)
        if verdict.differences:
            first = min(verdict.differences, key=lambda difference: difference.call)
            signature = first.signature(case)
            totals.failures[signature] += 1
            if totals.failures[signature] == 1:
                say(_save_shrunk(case, first, out / f"{signature}.json", shrink_seconds))
            else:  # a signature can stand for several causes
                _save(case, out / f"{signature}-{totals.failures[signature]}.json")
        if totals.graphs % _PROGRESS_EVERY == 0:
            say(f"{totals.graphs} graphs, {totals.failures.total()} failed")
    return totals


def _verdicts(cases: Iterable[Case], workers: int) -> Iterator[tuple[Case, CaseResult]]:
    if workers == 1:
        yield from map(_judged, cases)
        return
    with multiprocessing.get_context("spawn").Pool(workers, prepare) as pool:
        yield from pool.imap(_judged, cases, chunksize=10)


def _judged(case: Case) -> tuple[Case, CaseResult]:
    return case, judge(case)


def _save_shrunk(case: Case, difference: ArmDifference, path: Path, seconds: float) -> str:
    signature = difference.signature(case)

    def still_fails(candidate: Case) -> bool:
        nonlocal difference
        try:
            found = judge(candidate, [difference.arm]).differences
        except Unbuildable:
            return False
        if not found or found[0].signature(candidate) != signature:
            return False
        difference = found[0]
        return True

    case = shrink(case.model_copy(update={"calls": case.calls[: difference.call + 1]}), still_fails, seconds)
    _save(case, path)
    return f"{path}\n{render(case)}\n{difference}\n"


def _save(case: Case, path: Path) -> None:
    storage.write_files({path: json.dumps(case.data(), indent=1) + "\n"})
