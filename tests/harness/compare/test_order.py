"""Where a call or a graph may move, on traces written out by hand."""

import pytest

from harness.compare.comparison import CompareOptions, Comparison
from harness.compare.order import across_steps
from harness.compare.reference import Reference
from harness.formats.outcome import Made, Outcome
from harness.formats.port import Port
from harness.formats.recording import Call, Recording
from harness.formats.trace import Place, Run, Step, Task, Trace


def run(*steps, engine="langgraph", **more):
    nodes = [task.node for tasks in steps for task in tasks if engine == "langgraph"]
    return Run("g", engine, nodes, {}, [Step(i, tasks, {}) for i, tasks in enumerate(steps)], {}, **more)


def moved(calls, recorded, baseline, candidate):
    reference = Reference(Recording("", None, None, calls), recorded, Outcome(baseline))
    return across_steps(reference, candidate, Port())


@pytest.mark.parametrize(
    ("was", "now", "spawn_path", "is_moved"),
    [
        ([0, 0, 0, 0], [0, 0, 1, 0], [], False),  # as when siblings share a cache
        ([0, 0, 0, 0], [0, 1, 0, 0], [], True),
        ([0, 0, 0, 0], [0, 1, 0, 0], [0], False),  # nobody waits for it
        ([0, 1, 0, 0], [0, 0, 0, 0], [0], True),
        ([0, 1, 0, 0, 1, 0, 0], [0, 1, 0, 0, 0, 0, 0], [], True),
        ([1], [0], [], True),
        ([1], [0, 1, 0, 0], [], False),
    ],
)
def test_a_call_keeps_its_step(was, now, spawn_path, is_moved):
    inner = run([Task("x", {})], [Task("y", {})])
    trace = Trace("", [run([Task("a", {}), Task("b", {})], [Task("c", {}, [inner])])])
    call = Call("tool", "charge", Place(was), {}, spawn_path=spawn_path)
    outcome = Outcome(trace, made=[Made(0, Place(now))])

    assert (moved([call], trace, trace, outcome) is not None) is is_moved


def test_the_order_of_graphs_counts_in_a_node_too_unless_the_original_varies():
    def calling(*names):
        return Trace("", [run([Task("outer", {}, [run([Task(name, {})]) for name in names])])])

    original, swapped = calling("a", "b"), calling("b", "a")

    assert moved([], original, original, Outcome(swapped)).place.node == "outer"
    assert moved([], swapped, original, Outcome(swapped)) is None


FAILING = [run([Task("sum", {}, error={"raises": "KeyError"})], engine="agno")]


@pytest.mark.parametrize("compare", ["steps", "writes"])
@pytest.mark.parametrize("position", [0, 1])
@pytest.mark.parametrize(
    "deed", [{}, {"runs": FAILING}, {"stores": [{"namespace": [], "key": "k", "value": 1}]}]
)
def test_a_step_of_the_ports_own_may_not_fail_inside_or_write_to_the_store(compare, position, deed):
    steps = [[Task("work", {}, writes={})]]
    original = Trace("", [run(*steps)])
    steps.insert(position, [Task("helper", {}, writes={}, **deed)])
    port = Trace("", [run(*steps, engine="agno")])

    assert bool(
        Comparison(original, port, CompareOptions(port=Port(compare=compare))).first_mismatch()
    ) is bool(deed)


@pytest.mark.parametrize(
    ("calls_spawn_path", "graphs_spawn_path", "is_moved"),
    [([], [], True), (["a"], ["a"], True), (["a"], ["b"], False), ([], [0], False), ([0], [], False)],
)
@pytest.mark.parametrize(("was", "now"), [(1, 0), (0, 1)])
def test_a_call_keeps_its_side_of_a_graph_unless_the_two_race(
    calls_spawn_path, graphs_spawn_path, is_moved, was, now
):
    trace = Trace("", [run([Task("tools", {}, [run([Task("x", {})], spawn_path=graphs_spawn_path)])])])
    call = Call("tool", "charge", Place([0, 0, 0, was]), {}, spawn_path=calls_spawn_path)
    outcome = Outcome(trace, made=[Made(0, Place([0, 0, 0, now]))])

    assert (moved([call], trace, trace, outcome) is not None) is is_moved


def test_a_graph_in_another_spawn_path_does_not_free_a_call_from_the_graphs_in_its_own():
    trace = Trace("", [run([Task("approve", {})]), run([Task("research", {})], spawn_path=["a"])])
    call = Call("tool", "charge", Place([1]), {})

    assert moved([call], trace, trace, Outcome(trace, made=[Made(0, Place([0]))]))
    assert not moved([call], trace, trace, Outcome(trace, made=[Made(0, Place([2]))]))
