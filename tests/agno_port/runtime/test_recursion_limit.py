import operator
from typing import Annotated

import pytest
from typing_extensions import TypedDict

from tests.agno_port.arms import Raised, check, gives, outcome, returns

OUT_OF_STEPS = Raised("GraphRecursionError")


def counting(arm):
    class Counting(TypedDict):
        log: Annotated[list, operator.add]
        left: arm.RemainingSteps
        last: arm.IsLastStep

    return Counting


def report(state):
    return {"log": [(state["left"], state["last"])], "left": 99}


@gives([(10006, False)])
def test_the_default_limit(arm):
    return arm.log(arm.graph("> a", counting(arm), a=report))


@pytest.mark.parametrize(
    ("limit", "expected"),
    [(0, [Raised(ValueError)]), (1, ["a", OUT_OF_STEPS]), (2, ["a", "b", OUT_OF_STEPS]), (3, ["a", "b"])],
)
def test_a_run_needs_one_step_more_than_it_uses(limit, expected):
    def case(arm):
        events = arm.stream(arm.graph("> a b"), {}, {"recursion_limit": limit})
        return [next(iter(event)) if isinstance(event, dict) else event for event in events]

    check(case, expected)


@gives([[(2, False)], [(1, True)], [(0, False)], OUT_OF_STEPS])
def test_remaining_steps_count_down_and_cannot_be_written(arm):
    *events, end = arm.stream(arm.graph("> a a", counting(arm), a=report), {}, {"recursion_limit": 3})
    return [*(event["a"]["log"] for event in events), end]


@gives({"log": [(3, False), (2, False)]})
def test_a_subgraph_inherits_the_limit_and_counts_on_its_own(arm):
    child = arm.compile(arm.graph("> a b", counting(arm), a=report, b=report))
    parent = arm.graph("> wait child", counting(arm), wait=returns(None), child=child)
    return arm.invoke(parent, {}, {"recursion_limit": 4})


@gives([OUT_OF_STEPS, ["a", "b"]])
def test_a_calls_limit_beats_a_bound_one(arm):
    graph = arm.compile(arm.graph("> a b")).with_config(recursion_limit=1)
    return [outcome(arm.log, graph), arm.log(graph, {"recursion_limit": 5})]
