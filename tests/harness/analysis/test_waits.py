"""How long a live run waited."""

from harness.analysis import waits
from harness.formats.recording import Call
from harness.formats.trace import Place


def call(seconds, *address, kind="tool", **fields):
    return Call(kind, "", Place([*address, 0]), {}, seconds, **fields)


def test_steps_add_up_but_not_parallel_tasks_nor_calls_that_run_again():
    calls = [call(1), call(2, 0, 1, 0), call(4, 0, 1, 0), call(10, 0, 2, 0)]
    calls += [call(100, 0, 3, 0, runs_live=True), call(100, 0, 4, 0, finished=False)]
    assert (waits.waited(calls), waits.overlap(calls)) == (17, False)
    calls.append(call(5, 0, 1, 1))
    assert (waits.waited(calls), waits.overlap(calls)) == (17, True)


def test_calls_that_overlap_in_a_task_or_in_its_subgraph_count_once():
    assert waits.waited([call(1, 0, 1, 0), call(2, 0, 1, 0, overlaps=True), call(4, 0, 1, 0)]) == 6
    assert (
        waits.waited([call(1, 0, 1, 0, 0, 1, 0), call(2, 0, 1, 0, 0, 1, 1), call(4, 0, 1, 0, 0, 2, 0)]) == 6
    )


def test_the_kinds_are_those_of_each_steps_slowest_task():
    calls = [
        call(2, 0, 1, 0, kind="model"),
        call(1, 0, 1, 0),
        call(4, 0, 1, 0, kind="model"),
        call(5, 0, 1, 1),
    ]
    assert waits.by_kind(calls) == {"model": [calls[0], calls[2]], "tool": [calls[1]]}
