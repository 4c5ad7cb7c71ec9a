"""Asking Hypothesis for examples, and for the smallest one, outside any test."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Callable
from typing import TypeVar

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis.errors import HypothesisException
from hypothesis.strategies import SearchStrategy

_T = TypeVar("_T")


def _settings(count: int, *phases: Phase) -> hypothesis.settings:
    return hypothesis.settings(
        max_examples=count,
        phases=phases,
        database=None,
        deadline=None,
        derandomize=False,
        verbosity=Verbosity.quiet,
        suppress_health_check=list(HealthCheck),
    )


def examples(strategy: SearchStrategy[_T], count: int, seed: int) -> list[_T]:
    """Fewer, or none, if it cannot make so many."""
    found: list[_T] = []

    @hypothesis.seed(seed)
    @_settings(count, Phase.generate)
    @hypothesis.given(strategy)
    def draw(value: _T) -> None:
        found.append(value)

    with contextlib.suppress(HypothesisException):
        draw()
    return found


def smallest(strategy: SearchStrategy[_T], holds: Callable[[_T], bool], known: _T) -> _T:
    """`known` holds, and is the answer if the search comes on nothing that does."""
    try:
        return hypothesis.find(
            strategy, holds, settings=_settings(40, Phase.generate, Phase.shrink), random=random.Random(0)
        )
    except HypothesisException:
        return known
