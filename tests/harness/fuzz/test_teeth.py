"""The fuzzer finds each planted bug among freshly generated cases."""

import functools
import itertools

import pytest

from harness.fuzz.arms import ORACLE, observe
from harness.fuzz.comparison import Expectation
from harness.fuzz.generator import distinct_cases
from tests.harness.fuzz.plants import PLANTS

GRAPHS = 600


@functools.cache
def cases():
    return list(itertools.islice(distinct_cases(seed=1), GRAPHS))


@functools.cache
def expected(index):
    case = cases()[index]
    return Expectation(case, observe(case, ORACLE))


@pytest.mark.parametrize("plant", PLANTS.values(), ids=PLANTS)
def test_planted_bug_is_caught(plant):
    for index in range(GRAPHS):
        wanted = expected(index)
        with plant.planted():
            difference = wanted.first_difference(plant.arm)
        if difference and wanted.first_difference(plant.arm) is None:
            return
    pytest.fail(f"not caught in {GRAPHS} graphs")
