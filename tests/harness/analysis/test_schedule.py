"""The critical path, on traces written out by hand."""

from dataclasses import dataclass, field

import pytest

from harness.analysis.accesses import TaskAccess
from harness.analysis.causes import cycles_at_the_limit
from harness.analysis.schedule import analyse
from harness.formats.recording import Call
from harness.formats.trace import END, LANGGRAPH, Place, Run, Step, Task, Trace
from harness.measure.time_split import divide


@dataclass
class Does:
    node: str
    seconds: float  # of its one call; with 0 it makes none
    reads: str | None = ""  # keys have one letter
    writes: str | dict = ""
    hears: str = ""
    task: dict = field(default_factory=dict)
    access: dict = field(default_factory=dict)


def schedule_of(*chain, other_edges=()):
    """One task in each step, each leading to the next."""
    steps, task_accesses, calls, state = [], [], [], {"m": ["question"]}
    following = [*(one.node for one in chain[1:]), END]
    for index, (one, target) in enumerate(zip(chain, following, strict=True)):
        writes = dict.fromkeys(one.writes, one.node) if isinstance(one.writes, str) else one.writes
        state = state | writes
        steps.append(Step(index, [Task(one.node, {}, writes=writes, next=[target], **one.task)], state))
        reads = None if one.reads is None else list(one.reads)
        task_accesses.append(TaskAccess([0, index, 0], reads, **one.access))
        if one.seconds:
            calls.append(Call("model", "m", Place([0, index, 0, 0]), {}, one.seconds, one.hears))
    run = Run("graph", LANGGRAPH, [], {}, steps, edges=list(map(list, other_edges)))
    return analyse(Trace("take", [run]), task_accesses, calls).schedule


def test_stages_that_share_no_key_run_side_by_side():
    first, second = (Does("a", 2, "", "x"), Does("a2", 2, "x", "x")), Does("b", 3, "", "y")
    found = schedule_of(*first, second, Does("c", 1, "xy"))
    assert (found.seconds, found.critical_seconds, found.side_by_side) == (8, 5, [["a", "b"]])
    assert [link.node for link in found.critical_path] == ["a", "a2", "c"]
    times = [(call.node, call.start, call.overlapped_start, call.overlapped_end) for call in found.calls]
    assert times == [("a", 0, 0, 2), ("a2", 2, 2, 4), ("b", 4, 0, 3), ("c", 7, 4, 5)]
    assert found.obstacles == ["c reads y, which b writes"]


@pytest.mark.parametrize(
    ("first", "second", "obstacle"),
    [
        ({}, {"reads": None}, "b takes the whole state, which a changes"),
        ({"task": {"stores": [1]}}, {}, "a stays in order: it writes to the store"),
        ({"task": {"interrupts": ["ok?"]}}, {}, "a stays in order: it waits for an approval"),
        ({}, {"access": {"mutates": ["m"]}}, "b stays in order: it changes the state in place"),
        (
            {"access": {"files_written": ["notes"]}},
            {"access": {"files_read": ["notes"]}},
            "a and b both use the file notes, and one may change it",
        ),
    ],
)
def test_what_keeps_the_order_is_named(first, second, obstacle):
    found = schedule_of(Does("a", 2, writes="x", **first), Does("b", 3, **second))
    assert (found.critical_seconds, found.obstacles) == (5, [obstacle])


def test_a_stage_that_a_choice_could_pass_by_does_not_start_early():
    chain = Does("a", 2), Does("b", 1), Does("c", 3)
    assert schedule_of(*chain, other_edges=[("a", "c")]).side_by_side == [["a", "c"]]
    assert schedule_of(*chain, other_edges=[("a", END)]).side_by_side == [["b", "c"]]


def test_a_counter_and_a_list_that_is_reset_are_shared():
    answer = "The bull says that the price will rise."

    def seconds(left):
        first = Does("a", 2, "mn", {"m": ["question", answer], "n": 1}, hears=answer)
        return schedule_of(
            first, Does("clear", 0, "m", {"m": left}), Does("b", 3, "mn", {"n": 2})
        ).critical_seconds

    assert [seconds(["go on"]), seconds(["question"]), seconds([f"In short: {answer}"])] == [3, 5, 5]


def test_the_cycle_at_the_limit_is_its_last_lap():
    steps = [Step(number, [Task(node, {})]) for number, node in enumerate("xyxababa")]
    run = Run("graph", LANGGRAPH, [], {}, steps, error={"raises": "GraphRecursionError"})
    assert list(cycles_at_the_limit(Trace("take", [run]))) == [(["b", "a"], 3)]


def test_overlapping_nodes_count_once_and_a_graph_inside_a_node_is_the_engines():
    def span(start, end, who, change=1):
        return [(start, who, change), (end, who, -change)]

    a, b = ("a", 1), ("b", 2)
    assert divide([*span(0, 10, None), *span(1, 4, a), *span(2, 6, b)]) == (5, {"a": 2, "b": 3})
    inner = [*span(3, 7, None), *span(3, 7, a, -1), *span(4, 5, b)]
    assert divide([*span(0, 10, None), *span(1, 9, a), *inner]) == (5, {"a": 4, "b": 1})
