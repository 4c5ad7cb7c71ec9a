from typing import Literal

from pydantic import BaseModel

from agno_port import END, START
from tests.agno_port.arms import Raised, gives, outcome, raises, returns


def echo(value):
    return {"log": [value]}


class Typed(BaseModel):
    x: int


@gives([1, 1, None, {"x": "raw"}])
def test_a_send_is_the_nodes_whole_input_and_bypasses_the_path_map(arm):
    def work(value: Typed):
        return {"log": [value]}

    sends = [arm.Send("work", value) for value in (1, 1, None, {"x": "raw"})]
    return arm.log(arm.graph("other", work=work).add_conditional_edges(START, returns(sends), ["other"]))


@gives([[1, 2, "after"], [[1], [2]]])
def test_after_sends_a_successor_runs_once_and_a_router_once_each(arm):
    seen = []
    graph = arm.graph("work after", work=echo)
    graph.add_conditional_edges(START, returns([arm.Send("work", 1), arm.Send("work", 2)]))
    graph.add_conditional_edges("work", lambda state: seen.append(state["log"]) or END)
    return [arm.log(graph), sorted(seen)]


@gives(["a goto", "a router", "b bare"])
def test_sends_are_ordered_by_sender_with_goto_before_router(arm):
    a, b = returns(arm.Command(goto=arm.Send("work", "a goto"))), returns(arm.Send("work", "b bare"))
    graph = arm.graph("> b, > a", a=a, b=b, work=echo)
    return arm.log(graph.add_conditional_edges("a", returns(arm.Send("work", "a router"))))


@gives(list(range(12)))
def test_more_than_ten_sends_keep_their_order(arm):
    sends = [arm.Send("work", n) for n in range(12)]
    return arm.log(arm.graph("work", work=echo).add_conditional_edges(START, returns(sends)))


@raises("InvalidUpdateError")
def test_a_node_cannot_return_a_list_of_sends(arm):
    return arm.log(arm.graph("> a, b", a=returns([arm.Send("b", 1)])))


@gives([["a"], Raised("InvalidUpdateError"), []])
def test_sends_to_no_node(arm):
    def routed(target):
        return outcome(arm.log, arm.graph("> a").add_conditional_edges("a", returns(arm.Send(target, 1))))

    by_goto = arm.graph("> a", a=returns(arm.Command(goto=arm.Send(END, 1))))
    return [routed("nowhere"), routed(END), arm.log(by_goto)]


@gives([["chosen", "routed", "static"], ["routed", "static"], ["routed", "static"]])
def test_goto_adds_to_the_other_edges(arm):
    def going(target):
        graph = arm.graph("> a static, routed, chosen", a=returns(arm.Command(goto=target)))
        return arm.log(graph.add_conditional_edges("a", returns("routed")))

    return [going("chosen"), going(END), going("nowhere")]


@raises(ValueError)
def test_a_commands_declared_targets_must_exist(arm):
    def a(state) -> arm.Command[Literal["nowhere"]]:
        return arm.Command()

    return arm.compile(arm.graph("> a", a=a))


def leaving_child(arm):
    leave = returns(arm.Command(graph=arm.Command.PARENT, update={"log": ["up"]}, goto="chosen"))
    return arm.compile(arm.graph("> first leave never", leave=leave))


@gives(["up", "chosen", "static"])
def test_a_parent_command_ends_the_child_and_drops_its_other_writes(arm):
    return arm.log(arm.graph("> child static, chosen", child=leaving_child(arm)))


@gives(["up", "chosen"])
def test_a_parent_command_skips_the_rest_of_a_calling_node(arm):
    child = leaving_child(arm)
    return arm.log(arm.graph("> a, chosen", a=lambda state: child.invoke(state) and {"log": ["skipped"]}))


@gives(["up", "inner chosen"])
def test_a_parent_command_goes_up_one_level(arm):
    middle = arm.graph("> child", child=leaving_child(arm), chosen=returns({"log": ["inner chosen"]}))
    return arm.log(arm.graph("> child, chosen", child=arm.compile(middle)))


@raises("ParentCommand")
def test_a_parent_command_at_the_root_is_raised(arm):
    return arm.log(leaving_child(arm))


@gives({"log": ["in", "in", "a", "b"], "x": 1})
def test_a_command_as_first_input_runs_beside_the_entry_edges(arm):
    return arm.invoke(arm.graph("> a, b"), arm.Command(update={"x": 1, "log": ["in"]}, goto="b"))
