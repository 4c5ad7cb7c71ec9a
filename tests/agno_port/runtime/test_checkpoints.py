from typing import Annotated

import pytest
from langgraph.callbacks import GraphCallbackHandler
from langgraph.channels.transcript import TranscriptChannel
from typing_extensions import TypedDict

from tests.agno_port.arms import (
    ARMS,
    OURS,
    THREAD,
    Raised,
    asking,
    check,
    fails,
    gives,
    outcome,
    raises,
    returns,
)

ON_LANGGRAPHS_SAVER = [arm for arm in ARMS if arm.engine != "native"]


@gives(
    [
        (4, "loop", (), ["a", "again", "a"], []),
        (3, "loop", ("a",), ["a", "again"], [{"log": ["a"]}]),
        (2, "input", ("__start__",), ["a"], [{"log": ["again"]}]),
        (1, "loop", (), ["a"], []),
        (0, "loop", ("a",), [], [{"log": ["a"]}]),
        (-1, "input", ("__start__",), [], [{"log": []}]),
    ]
)
def test_history_has_the_input_and_each_step_across_runs(arm):
    thread = arm.thread(arm.graph("> a"))
    thread.invoke({"log": []})
    thread.invoke({"log": ["again"]})
    return [
        (s.metadata["step"], s.metadata["source"], s.next, s.values["log"], [task.result for task in s.tasks])
        for s in thread.history()
    ]


@gives(([1, 0], [-1], [2, 1]))
def test_history_can_be_cut_and_filtered(arm):
    thread = arm.thread(arm.graph("> a b"))
    thread.invoke({"log": []})
    queries = ({"before": thread.state().config, "limit": 2}, {"filter": {"source": "input"}}, {"limit": 2})
    return tuple([s.metadata["step"] for s in thread.history(**query)] for query in queries)


@gives((({}, None), Raised(ValueError), {"log": ["a"]}, 3))
def test_threads_are_named_by_text_and_none_on_a_finished_one_saves_nothing(arm):
    thread = arm.thread(arm.graph("> a"))
    unknown = thread.state()
    nameless = outcome(thread.invoke, {"log": []}, {})
    thread.invoke({"log": []}, {"configurable": {"thread_id": 1}})
    return (unknown.values, unknown.metadata), nameless, thread.invoke(None), len(thread.history())


@gives([(["a"], ("b",)), ([], ("a", "b")), ([], ("a", "b")), "ValueError('no')"])
def test_only_the_latest_state_counts_finished_siblings(arm):
    thread = arm.thread(arm.graph("> a, > b", b=fails(ValueError("no"))))
    outcome(thread.invoke, {"log": []}, {**THREAD, "max_concurrency": 1})
    latest = thread.state()
    snapshots = (latest, thread.history()[0], thread.state(latest.config))
    return [*((s.values["log"], s.next) for s in snapshots), latest.tasks[1].error]


def saved(arm, value):
    thread = arm.thread(arm.graph("> a", a=returns({"x": value})))
    thread.invoke({"log": []}, durability="sync")
    return thread.state().values["x"]


def test_saved_values_are_data():
    check(lambda arm: saved(arm, {1, 2}), {1, 2})
    check(lambda arm: saved(arm, object()), Raised(TypeError))


def test_only_our_own_saver_keeps_tuples():
    check(lambda arm: saved(arm, (1, 2)), [1, 2], ON_LANGGRAPHS_SAVER)
    check(lambda arm: saved(arm, (1, 2)), (1, 2), [arm for arm in ARMS if arm.engine == "native"])


@gives([[1, 2], [1]])
def test_a_value_changed_in_place_and_returned_is_saved_anew(arm):
    def grow(state):
        state["x"].append(2)
        return {"x": state["x"]}

    thread = arm.thread(arm.graph("> a", a=grow))
    thread.invoke({"x": [1]}, durability="sync")
    return [snapshot.values["x"] for snapshot in thread.history(limit=2)]


@gives({"source": "loop", "step": 1, "parents": {}, "team": "red", "user": "me"})
def test_the_calls_labels_land_in_checkpoint_metadata(arm):
    thread = arm.thread(arm.graph("> a"))
    thread.invoke({}, {"configurable": {"thread_id": "1", "user": "me"}, "metadata": {"team": "red"}})
    return thread.state().metadata


@gives((["a", "edit"], ("c",), "update"))
def test_an_edit_goes_through_reducers_and_reruns_the_last_nodes_router(arm):
    builder = arm.graph("> a, b, c").add_conditional_edges("a", lambda s: "c" if "edit" in s["log"] else "b")
    thread = arm.thread(builder, interrupt_after=["a"])
    thread.invoke({"log": []})
    state = thread.state(thread.update({"log": ["edit"]}))
    return state.values["log"], state.next, state.metadata["source"]


@gives(([(0, "update", ("a",))], {"log": ["first", "a"]}))
def test_an_edit_of_an_empty_thread_acts_as_the_input(arm):
    thread = arm.thread(arm.graph("> a"))
    thread.update({"log": ["first"]})
    return thread.steps(), thread.invoke(None)


@pytest.mark.parametrize("as_node", [None, "nobody"])
def test_an_edit_needs_a_known_node_after_parallel_ones(as_node):
    def case(arm):
        thread = arm.thread(arm.graph("> a, > b"))
        thread.invoke({"log": []})
        return thread.update({"x": 1}, as_node)

    check(case, Raised("InvalidUpdateError"))


@gives([("b",), ()])
def test_an_edit_loses_a_pending_goto(arm):
    thread = arm.thread(arm.graph("> a, b", a=returns(arm.Command(goto="b"))), interrupt_before=["b"])
    thread.invoke({"log": []})
    return [thread.state().next, thread.state(thread.update({"x": 1})).next]


@pytest.mark.parametrize(
    ("values", "as_node", "expected"),
    [({"log": ["edit"]}, "a", (["edit"], ("after_a",))), (None, "__end__", (["b"], ("after_b",)))],
)
def test_what_an_edit_leaves_of_a_paused_step(values, as_node, expected):
    def case(arm):
        thread = arm.thread(arm.graph("> a after_a, > b after_b", a=asking(arm, "?")))
        thread.invoke({"log": []})
        state = thread.state(thread.update(values, as_node))
        return state.values["log"], state.next

    check(case, expected)


def answered_once(arm):
    thread = arm.thread(arm.graph("> a b", b=asking(arm, "?")))
    thread.invoke({"log": []})
    thread.resume("old")
    return thread, next(snapshot.config for snapshot in thread.history() if snapshot.next == ("b",))


@gives((["?"], {"log": ["a", "new"]}, ["loop", "fork", "loop", "loop", "loop", "input"]))
def test_an_old_checkpoint_forks_and_asks_again(arm):
    thread, old = answered_once(arm)
    asked = thread.invoke(None, old)["__interrupt__"]
    return asked, thread.resume("new"), [source for _, source, _ in thread.steps()]


@gives({"log": ["a", "old"]})
def test_an_answer_aimed_at_an_old_checkpoint_loses_to_the_old_one(arm):
    thread, old = answered_once(arm)
    return thread.resume("new", old)


@pytest.mark.parametrize(
    ("durability", "steps"), [("exit", [2, 1]), ("sync", [2, 1, 0, -1]), ("async", [2, 1, 0, -1])]
)
def test_durability_decides_which_steps_are_saved(durability, steps):
    def case(arm):
        thread = arm.thread(arm.graph("> a b", b=asking(arm, "?")))
        thread.invoke({"log": []}, durability=durability)
        result = thread.invoke(arm.Command(resume="yes"), durability=durability)
        return result, [step for step, _, _ in thread.steps()]

    check(case, ({"log": ["a", "yes"]}, steps))


@gives({"log": ["a"]}, OURS)
def test_unlike_langgraph_sync_durability_without_a_saver_is_harmless(arm):
    return arm.invoke(arm.graph("> a"), {"log": []}, durability="sync")


@gives((Raised("InvalidUpdateError"), 0, {"log": [], "x": 1}), OURS)
def test_unlike_langgraph_a_conflict_leaves_the_thread_usable(arm):
    builder = arm.graph("> a, > b", a=returns({"x": 1}), b=lambda state: None if state["x"] else {"x": 2})
    thread = arm.thread(builder)
    return outcome(thread.invoke, {"x": 0}), thread.state().values["x"], thread.invoke({"x": 7})


@gives([["a"], ["a", "b", "c"]])
def test_a_half_filled_join_lasts_into_the_next_run(arm):
    builder = arm.graph("a, b, c").add_edge(["a", "b"], "c")
    thread = arm.thread(builder.set_conditional_entry_point(lambda state: "b" if state["log"] else "a"))
    return [thread.invoke({"log": []})["log"] for _ in range(2)]


@gives((3, 8))
def test_a_continued_run_gets_two_more_steps_than_its_limit(arm):
    thread, config = arm.thread(arm.graph("> a a")), {**THREAD, "recursion_limit": 3}
    lengths = []
    for input in ({"log": []}, None):
        assert outcome(thread.invoke, input, config) == Raised("GraphRecursionError")
        lengths.append(len(thread.state().values["log"]))
    return tuple(lengths)


@raises(ValueError)
def test_state_needs_a_saver(arm):
    return arm.compile(arm.graph("> a")).get_state(THREAD)


@gives([{"log": ["b"]}, ["a", "edit"]])
def test_an_edit_of_an_old_checkpoint_leaves_its_history_alone(arm):
    thread = arm.thread(arm.graph("> a b"), interrupt_before=["b"])
    thread.invoke({"log": []})
    old = thread.state().config
    thread.update({"log": ["b"]}, "b")
    branch = thread.update({"log": ["edit"]}, "b", old)
    return [thread.state(old).tasks[0].result, thread.state(branch).values["log"]]


class Transcribed(TypedDict):
    messages: Annotated[list, TranscriptChannel]


@gives((["hi", "reply", "again", "reply"], "_TranscriptRef"), ON_LANGGRAPHS_SAVER)
def test_a_transcript_is_stored_as_one(arm):
    thread = arm.thread(arm.graph("> a", Transcribed, a=lambda state: {"messages": [("ai", "reply")]}))
    for text in ("hi", "again"):
        thread.invoke({"messages": [text]})
    stored = thread.graph.checkpointer.get(THREAD)["channel_values"]["messages"]
    return [message.content for message in thread.state().values["messages"]], type(stored).__name__


@gives([("pause", "pending", ["?"]), ("resume", "pending"), ("pause", "interrupt_after", [])])
def test_graph_callbacks_hear_of_pauses_and_resumes(arm):
    heard = []

    class Listener(GraphCallbackHandler):
        def on_interrupt(self, event):
            heard.append(("pause", event.status, [question.value for question in event.interrupts]))

        def on_resume(self, event):
            heard.append(("resume", event.status))

    thread, config = (
        arm.thread(arm.graph("> a", a=asking(arm, "?")), interrupt_after=["a"]),
        {**THREAD, "callbacks": [Listener()]},
    )
    thread.invoke({}, config)
    thread.resume("yes", config)
    return heard
