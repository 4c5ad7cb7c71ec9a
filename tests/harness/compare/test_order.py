"""Where a call or a graph may move, on traces written out by hand."""

import pytest

from harness.compare.comparison import CompareOptions, Comparison
from harness.compare.order import across_steps
from harness.compare.reference import Reference
from harness.formats.outcome import Made, Outcome
from harness.formats.port import Port
from harness.formats.recording import Call, Recording
from harness.formats.trace import Place, Run, Span, Step, Task, Trace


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
    call = Call("tool", "charge", Place(was, task="task" if was[1:] else None), {}, spawn_path=spawn_path)
    outcome = Outcome(trace, made=[Made(0, Place(now))])

    assert (moved([call], trace, trace, outcome) is not None) is is_moved


def test_the_order_of_graphs_counts_in_a_node_too_unless_the_original_varies():
    def calling(*names):
        runs = [run([Task(name, {})], span=Span(n, n)) for n, name in enumerate(names, 1)]
        return Trace("", [run([Task("outer", {}, runs)])], moments=[[], [1]])

    original, swapped = calling("a", "b"), calling("b", "a")

    assert moved([], original, original, Outcome(swapped)).place.node == "outer"
    assert moved([], swapped, original, Outcome(swapped)) is None


IN_TURN, BY_CHANCE, BESIDE = [[], [1]], [[], [-1]], [[], []]


def two_calls(recorded, candidate, *, names=("approve", "charge"), swapped=False, **old):
    """`recorded` and `candidate` are their moments. A recording without any is of an old format."""
    place = Place([0, 0, 0, 0], 0, "pay", "0/pay#0")
    spans = [Span(1, 1), Span(2, 2)]
    calls = [
        Call("tool", name, place, {}, span=span if recorded else None, **old)
        for name, span in zip(names, spans, strict=True)
    ]
    made = [Made(position, place, span) for position, span in enumerate(spans[:: -1 if swapped else 1])]
    traces = [Trace("", [run([Task("pay", {})])], moments=moments) for moments in (recorded, candidate)]
    reference = Reference(Recording("", None, None, calls), traces[0])
    return across_steps(reference, Outcome(traces[1], made=made), Port())


@pytest.mark.parametrize("candidate", [IN_TURN, BY_CHANCE, BESIDE])
@pytest.mark.parametrize("original", [IN_TURN, BY_CHANCE, BESIDE])
@pytest.mark.parametrize("swapped", [False, True])
def test_only_what_the_original_is_sure_to_wait_for_counts(original, candidate, swapped):
    is_wrong = original is IN_TURN and (swapped or candidate is BESIDE)

    assert bool(two_calls(original, candidate, swapped=swapped)) is is_wrong


def test_equal_calls_may_change_places_but_must_still_wait():
    assert not two_calls(IN_TURN, IN_TURN, names=("log", "log"), swapped=True)
    assert two_calls(IN_TURN, BESIDE, names=("log", "log"))


def test_an_old_recording_keeps_the_order_of_a_task_whose_calls_did_not_overlap():
    assert two_calls([], IN_TURN, swapped=True)
    assert not two_calls([], IN_TURN)
    assert not two_calls([], IN_TURN, swapped=True, overlaps=True)


def test_damaged_moments_give_no_order():
    assert not two_calls([[9], [2, -7]], [[5]], swapped=True)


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
