"""The fuzzer finds each mutant among freshly generated cases."""

import functools
import itertools

import pytest

from harness.fuzz.arms import ORACLE, observe
from harness.fuzz.comparison import Expectation
from harness.fuzz.generator import distinct_cases
from tests.harness.fuzz.mutants import MUTANTS

GRAPHS = 600


@functools.cache
def cases():
    return list(itertools.islice(distinct_cases(seed=1), GRAPHS))


@functools.cache
def expected(index):
    case = cases()[index]
    return Expectation(case, observe(case, ORACLE))


@pytest.mark.parametrize("mutant", MUTANTS.values(), ids=MUTANTS)
def test_mutant_is_caught(mutant):
    for index in range(GRAPHS):
        wanted = expected(index)
        with mutant.applied():
            difference = wanted.first_difference(mutant.arm)
        if difference and wanted.first_difference(mutant.arm) is None:
            return
    pytest.fail(f"not caught in {GRAPHS} graphs")
