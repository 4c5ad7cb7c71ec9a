import pytest
from pydantic import BaseModel

from tests.agno_port.arms import OURS, THREAD, Raised, asking, check, fails, gives, logs, outcome, raises

ONE_AT_A_TIME = {**THREAD, "max_concurrency": 1}


@gives(({"log": ["a"]}, ("b", "c"), {"log": ["a", "b", "c"]}))
def test_a_static_interrupt_halts_the_whole_step(arm):
    thread = arm.thread(arm.graph("> a b, a c"), interrupt_before=["b"])
    return thread.invoke({"log": []}), thread.state().next, thread.invoke(None)


@gives([{"a": {"log": ["a"]}}, {"__interrupt__": ()}])
def test_a_static_interrupt_is_an_empty_update_even_after_the_last_node(arm):
    return arm.thread(arm.graph("> a"), interrupt_after=["a"]).stream({"log": []})


@gives([["a"], ["a", "b"]])
def test_after_one_node_and_before_the_next_is_one_pause(arm):
    thread = arm.thread(arm.graph("> a b"), interrupt_after=["a"], interrupt_before=["b"])
    return [thread.invoke({"log": []})["log"], thread.invoke(None)["log"]]


@pytest.mark.parametrize(("given", "log"), [(["c"], ["a", "b"]), ([], ["a"]), ("*", [])])
def test_a_calls_list_replaces_the_compiled_one_unless_empty(given, log):
    def case(arm):
        thread = arm.thread(arm.graph("> a b c"), interrupt_before=["b"])
        return thread.invoke({"log": []}, interrupt_before=given)["log"]

    check(case, log)


@gives(({"log": ["b"], "__interrupt__": ["?"]}, {"log": ["yes", "b"]}, ["b"]))
def test_siblings_of_an_interrupt_finish_and_do_not_run_again(arm):
    ran = []
    thread = arm.thread(
        arm.graph("> a, > b", a=asking(arm, "?"), b=lambda s: ran.append("b") or {"log": ["b"]})
    )
    return thread.invoke({"log": []}), thread.resume("yes"), ran


@gives((["?"], {"log": []}, Raised(RuntimeError)))
def test_without_a_saver_a_run_pauses_but_cannot_resume(arm):
    graph = arm.graph("> a", a=asking(arm, "?"))
    asked = [question.value for question in arm.invoke(graph, {"log": []})["__interrupt__"]]
    static = arm.invoke(arm.compile(graph, interrupt_before=["a"]), {"log": []})
    return asked, static, outcome(arm.invoke, graph, arm.Command(resume=1))


@gives(({"log": ["x", "y"]}, [True, False], 2, 4))
def test_answers_match_by_position_and_each_new_question_has_a_new_id(arm):
    ran, ids = [], []
    thread = arm.thread(arm.graph("> a", a=asking(arm, 1, 2, ran=ran)))
    for input in ({"log": []}, None, arm.Command(resume="x")):
        thread.invoke(input)
        ids.append(thread.state().interrupts[0].id)
    checkpoints = len(thread.history())
    return thread.resume("y"), [ids[0] == ids[1], ids[1] == ids[2]], checkpoints, len(ran)


@gives(
    (
        Raised(RuntimeError),
        [
            {"c": {"log": ["c"]}, "__metadata__": {"cached": True}},
            {"a": {"log": [1]}},
            {"__interrupt__": ("b?",)},
        ],
        {"log": [1, 2, "c"]},
    )
)
def test_several_pending_questions_need_ids(arm):
    thread = arm.thread(arm.graph("> a, > b, > c", a=asking(arm, "a?"), b=asking(arm, "b?")))
    thread.invoke({"log": []})
    first = thread.state().interrupts[0].id
    bare = outcome(thread.resume, 0)
    return bare, thread.stream(arm.Command(resume={first: 1}), ONE_AT_A_TIME), thread.resume(2)


@pytest.mark.parametrize("answer", [False, 0, "", []])
def test_a_falsy_value_is_an_answer(answer):
    def case(arm):
        thread = arm.thread(arm.graph("> a", a=asking(arm, "?")))
        thread.invoke({"log": []})
        return thread.resume(answer)

    check(case, {"log": [answer]})


@gives([["?"], ["?"], {"log": [None]}])
def test_an_empty_dict_or_one_keyed_by_ids_is_a_map_and_can_carry_none(arm):
    thread = arm.thread(arm.graph("> a", a=asking(arm, "?")))
    thread.invoke({"log": []})
    unanswered = [thread.resume(answer)["__interrupt__"] for answer in ({}, {"f" * 32: 1})]
    return [*unanswered, thread.resume({thread.state().interrupts[0].id: None})]


@raises("EmptyInputError", OURS)
def test_unlike_langgraph_resuming_with_none_is_a_clear_error(arm):
    thread = arm.thread(arm.graph("> a", a=asking(arm, "?")))
    thread.invoke({"log": []})
    return thread.resume(None)


@gives([{"log": ["x", "y"]}] * 2)
def test_an_answered_id_answers_the_next_question_and_a_finished_thread_ignores_answers(arm):
    thread = arm.thread(arm.graph("> a", a=asking(arm, 1, 2)))
    thread.invoke({"log": []})
    first = thread.state().interrupts[0].id
    thread.resume({first: "x"})
    return [thread.resume({first: "y"}), thread.resume("z")]


@gives({"log": [(5, "yes"), "other"], "x": 5})
def test_a_resume_can_update_first_and_start_another_node(arm):
    thread = arm.thread(
        arm.graph("> a, other", a=lambda s: {"log": [arm.interrupt("?") and (s["x"], "yes")]})
    )
    thread.invoke({"x": 1})
    return thread.resume("yes", update={"x": 5}, goto="other")


@gives({"log": ["a", "new", "a"], "__interrupt__": ["?"]})
def test_new_input_abandons_the_paused_task(arm):
    thread = arm.thread(arm.graph("> a b", b=asking(arm, "?")))
    thread.invoke({"log": []})
    return thread.invoke({"log": ["new"]})


@gives({"log": ["swallowed"]})
def test_a_node_can_swallow_its_interrupt(arm):
    return arm.thread(
        arm.graph("> a", a=lambda s: {"log": [outcome(arm.interrupt, 1) and "swallowed"]})
    ).invoke({})


@gives(({"log": [], "__interrupt__": ["?"]}, ["?"]))
def test_retries_and_error_handlers_ignore_an_interrupt(arm):
    ran = []
    policies = {"retry_policy": arm.RetryPolicy(retry_on=Exception), "error_handler": logs("handled")}
    builder = arm.graph("").add_node("a", asking(arm, "?", ran=ran), **policies).set_entry_point("a")
    return arm.thread(builder).invoke({"log": []}), ran


@gives(({"log": ["a"], "__interrupt__": ["where?"]}, {"log": ["a", "b"]}, 2))
def test_an_interrupt_in_a_router_reruns_its_node(arm):
    ran = []
    builder = arm.graph("> a, b", a=lambda state: ran.append(1) or {"log": ["a"]})
    thread = arm.thread(builder.add_conditional_edges("a", lambda state: arm.interrupt("where?")))
    return thread.invoke({"log": []}), thread.resume("b"), len(ran)


@gives(({"log": ["fixed"]}, 1))
def test_an_interrupt_in_an_error_handler_reruns_only_the_handler(arm):
    ran = []
    builder = arm.graph("").add_node(
        "a", lambda s: fails(ValueError())(ran.append(1)), error_handler=asking(arm, "?")
    )
    thread = arm.thread(builder.set_entry_point("a"))
    thread.invoke({"log": []})
    return thread.resume("fixed"), len(ran)


@gives(([{"double": 4}, {"__interrupt__": ("?",)}], {"log": [4, "yes"]}, [2]))
def test_a_finished_task_call_is_not_repeated(arm):
    ran = []

    @arm.task
    def double(number):
        ran.append(number)
        return 2 * number

    thread = arm.thread(arm.graph("> a", a=lambda state: {"log": [double(2).result(), arm.interrupt("?")]}))
    return thread.stream({"log": []}), thread.resume("yes"), ran


class Approval(BaseModel):
    amount: int


@gives((Raised("ValidationError"), ["?"], {"x": 3}))
def test_a_response_schema_coerces_the_answer_or_leaves_the_question_open(arm):
    thread = arm.thread(
        arm.graph("> a", a=lambda s: {"x": arm.interrupt("?", response_schema=Approval).amount})
    )
    thread.invoke({"x": 0})
    refused = outcome(thread.resume, {"amount": "many"})
    still_open = [question.value for question in thread.state().interrupts]
    return refused, still_open, {"x": thread.resume({"amount": "3"})["x"]}
