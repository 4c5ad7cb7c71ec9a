"""The critical path, on traces written out by hand."""

from dataclasses import dataclass, field

from harness.analysis.accesses import TaskAccess
from harness.analysis.causes import cycles_at_the_limit
from harness.analysis.schedule import analyse
from harness.formats.recording import Call
from harness.formats.trace import END, LANGGRAPH, Place, Run, Step, Task, Trace
from harness.measure.time_split import divide


@dataclass
class Does:
    node: str
    seconds: float
    reads: str | None = ""  # keys have one letter
    writes: str = ""
    input: dict = field(default_factory=dict)
    asks: str = ""
    hears: str = ""
    chooses: bool = False
    is_sent: bool = False
    stores: bool = False


def schedule_of(*chain, other_edges=()):
    """One task in each step, each leading to the next."""
    steps, task_accesses, calls = [], [], []
    following = [*(one.node for one in chain[1:]), END]
    for index, (one, target) in enumerate(zip(chain, following, strict=True)):
        task = Task(one.node, one.input, [], dict.fromkeys(one.writes), [1] * one.stores, next=[target])
        steps.append(Step(index, [task], {}))
        reads = None if one.reads is None else list(one.reads)
        task_accesses.append(TaskAccess([0, index, 0], reads, is_sent=one.is_sent, chooses=one.chooses))
        calls.append(Call("model", "m", Place([0, index, 0, 0]), {"text": one.asks}, one.seconds, one.hears))
    run = Run("graph", LANGGRAPH, [], {}, steps, edges=list(map(list, other_edges)))
    return analyse(Trace("take", [run]), task_accesses, calls).schedule


def test_nodes_that_share_no_key_could_run_side_by_side():
    found = schedule_of(Does("a", 2, "", "x"), Does("b", 3, "", "y"), Does("c", 1, "xy"))
    assert (found.seconds, found.critical_seconds, found.side_by_side) == (6, 4, [["a", "b"]])
    assert [(link.node, link.after, link.keys) for link in found.critical_path] == [
        ("b", None, []),
        ("c", "b", ["y"]),
    ]


def test_a_reader_waits_for_every_earlier_writer():
    assert schedule_of(Does("a", 5, "", "x"), Does("b", 1, "", "x"), Does("c", 1, "x")).critical_seconds == 6


def test_the_whole_state_a_send_and_the_store_each_keep_the_order():
    assert schedule_of(Does("a", 2, "", "x"), Does("b", 3, None)).critical_seconds == 5
    assert schedule_of(Does("a", 2), Does("b", 3, is_sent=True)).critical_seconds == 5
    assert schedule_of(Does("a", 2, stores=True), Does("b", 3)).critical_seconds == 5


def test_a_choice_holds_up_only_the_nodes_that_it_could_pass_by():
    chain = Does("a", 2, chooses=True), Does("b", 1), Does("c", 3), Does("d", 4)
    assert schedule_of(*chain, other_edges=[("a", "d")]).critical_seconds == 2 + 3
    assert schedule_of(*chain, other_edges=[("a", END)]).critical_seconds == 2 + 4


def test_a_key_that_is_handed_on_blocks_and_its_saving_is_projected():
    found = schedule_of(Does("a", 2, "m", "mx"), Does("b", 3, "m", "my"), Does("c", 1, "xy"))
    (blocker,) = found.blockers
    assert (found.critical_seconds, blocker.seconds, blocker.side_by_side) == (6, 4, [["a", "b"]])
    assert (blocker.keys, blocker.writers, blocker.blocked) == (["m"], ["a"], ["b"])


def test_no_saving_is_projected_for_a_node_that_quotes_what_it_waits_for():
    answer = "The bull says that the price will rise."
    second = Does("b", 3, "m", "m", {"m": [answer]}, asks=f"Rebut this: {answer}")
    (blocker,) = schedule_of(Does("a", 2, "m", "m", hears=answer), second).blockers
    assert (blocker.is_quoted, blocker.seconds) == (True, None)
    (echoed,) = schedule_of(Does("a", 2, "m", "m", asks=answer, hears=answer), second).blockers
    assert echoed.seconds == 3


def test_the_cycle_at_the_limit_is_its_last_lap():
    steps = [Step(number, [Task(node, {})]) for number, node in enumerate("xyxababa")]
    run = Run("graph", LANGGRAPH, [], {}, steps, error={"raises": "GraphRecursionError"})
    assert list(cycles_at_the_limit(Trace("take", [run]))) == [(["b", "a"], 3)]


def test_overlapping_nodes_count_once_and_a_graph_inside_a_node_is_the_engines():
    def span(start, end, who, change=1):
        return [(start, who, change), (end, who, -change)]

    assert divide([*span(0, 10, None), *span(1, 4, 1), *span(2, 6, 2)]) == (5, 5)
    inner = [*span(3, 7, None), *span(3, 7, 1, -1), *span(4, 5, 2)]
    assert divide([*span(0, 10, None), *span(1, 9, 1), *inner]) == (5, 5)
