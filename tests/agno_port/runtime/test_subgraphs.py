import pytest

from tests.agno_port.arms import asking, check, gives, raises


@gives(["a", "a", "inner"])
def test_a_subgraph_returns_its_whole_state_as_the_update(arm):
    return arm.log(arm.graph("> a child", child=arm.compile(arm.graph("> inner"))))


@raises("InvalidUpdateError")
def test_parallel_subgraphs_conflict_on_a_key_they_only_read(arm):
    child = arm.compile(arm.graph("> inner"))
    return arm.invoke(arm.graph("> a, > b", a=child, b=child), {"x": 1})


@gives([(["outer", "inner"], "me"), (["outer", "1", "inner"], "me")])
def test_graphs_called_in_a_node_inherit_its_config_under_their_own_namespace(arm):
    def inner(state, config):
        parts = config["configurable"]["checkpoint_ns"].split("|")
        return {"log": [([part.partition(":")[0] for part in parts], config["configurable"]["user"])]}

    child = arm.compile(arm.graph("> inner", inner=inner))
    parent = arm.graph(
        "> outer", outer=lambda state: {"log": child.invoke({})["log"] + child.invoke({})["log"]}
    )
    return arm.log(parent, {"configurable": {"user": "me"}})


@pytest.mark.parametrize(("checkpointer", "remembered"), [(None, 1), (True, 2), (False, 1)])
def test_only_a_subgraph_with_its_own_memory_remembers_between_calls(checkpointer, remembered):
    def case(arm):
        child = arm.compile(arm.graph("> inner"), checkpointer=checkpointer)
        thread = arm.thread(arm.graph("> a", a=lambda state: {"x": len(child.invoke({"log": []})["log"])}))
        thread.invoke({})
        return thread.invoke({})["x"]

    check(case, remembered)


@raises(RuntimeError)
def test_a_root_has_no_saver_to_borrow(arm):
    return arm.log(arm.compile(arm.graph("> a"), checkpointer=True))


@pytest.mark.parametrize(
    ("checkpointer", "ran"), [(None, "outer first outer"), (False, "outer first outer first")]
)
def test_on_resume_the_caller_restarts_and_a_saved_child_goes_on(checkpointer, ran):
    def case(arm):
        seen = []
        builder = arm.graph("> first second", first=lambda s: seen.append("first"), second=asking(arm, "?"))
        child = arm.compile(builder, checkpointer=checkpointer)
        thread = arm.thread(
            arm.graph("> a", a=lambda state: seen.append("outer") or child.invoke({"log": []}))
        )
        thread.invoke({})
        return thread.resume("yes")["log"], " ".join(seen)

    check(case, (["yes"], ran))


@gives({"log": ["?"]})
def test_a_child_with_its_own_thread_returns_its_interrupt_as_data(arm):
    child = arm.thread(arm.graph("> inner", inner=asking(arm, "?"))).graph

    def outer(state):
        result = child.invoke({}, {"configurable": {"thread_id": "own"}})
        return {"log": [question.value for question in result["__interrupt__"]]}

    return arm.thread(arm.graph("> outer", outer=outer)).invoke({})


@gives((("second",), {"log": ["first"]}, {"log": ["first", "edit", "yes"]}))
def test_a_paused_subgraphs_state_can_be_read_and_edited(arm):
    thread = arm.thread(
        arm.graph("> child", child=arm.compile(arm.graph("> first second", second=asking(arm, "?"))))
    )
    thread.invoke({"log": []})
    config = thread.state().tasks[0].state
    inner = thread.state(subgraphs=True).tasks[0].state
    thread.update({"log": ["edit"]}, config=config)
    return inner.next, inner.values, thread.resume("yes")


@gives((None, {"log": ["yes"]}))
def test_a_child_found_at_run_time_has_no_state_but_resumes(arm):
    children = {"only": arm.compile(arm.graph("> inner", inner=asking(arm, "?")))}
    thread = arm.thread(arm.graph("> a", a=lambda state: children["only"].invoke({"log": []})))
    thread.invoke({})
    return thread.state().tasks[0].state, thread.resume("yes")
