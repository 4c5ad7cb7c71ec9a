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
from harness.fuzz.description import Case
from harness.fuzz.generating import distinct_cases
from harness.fuzz.judging import Difference, Verdict, judge
from harness.fuzz.observing import Unbuildable
from harness.fuzz.process import prepare
from harness.fuzz.rendering import render
from harness.fuzz.shrinking import shrink

_PROGRESS_EVERY = 500


@dataclass
class Tally:
    graphs: int = 0
    unstable: int = 0
    exempted: int = 0
    cut_short: int = 0
    features: Counter[str] = field(default_factory=Counter)
    exemptions: Counter[str] = field(default_factory=Counter)
    failures: Counter[str] = field(default_factory=Counter)  # by signature


def run(
    graphs: int, seed: int, out: Path, say: Callable[[str], None], workers: int = 1, shrink_seconds: float = 5
) -> Tally:
    tally = Tally()
    for case, verdict in _verdicts(itertools.islice(distinct_cases(seed), graphs), workers):
        tally.graphs += 1
        tally.unstable += verdict.is_unstable
        tally.features.update(verdict.features)
        tally.exempted += bool(verdict.exemptions)
        tally.cut_short += verdict.is_cut_short
        tally.exemptions.update(verdict.exemptions)
        if verdict.differences:
            first = min(verdict.differences, key=lambda difference: difference.call)
            signature = first.signature(case)
            tally.failures[signature] += 1
            if tally.failures[signature] == 1:
                say(_save_shrunk(case, first, out / f"{signature}.json", shrink_seconds))
            else:  # a signature can stand for several causes
                _save(case, out / f"{signature}-{tally.failures[signature]}.json")
        if tally.graphs % _PROGRESS_EVERY == 0:
            say(f"{tally.graphs} graphs, {tally.failures.total()} failed")
    return tally


def _verdicts(cases: Iterable[Case], workers: int) -> Iterator[tuple[Case, Verdict]]:
    if workers == 1:
        yield from map(_judged, cases)
        return
    with multiprocessing.get_context("spawn").Pool(workers, prepare) as pool:
        yield from pool.imap(_judged, cases, chunksize=10)


def _judged(case: Case) -> tuple[Case, Verdict]:
    return case, judge(case)


def _save_shrunk(case: Case, difference: Difference, path: Path, seconds: float) -> str:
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
