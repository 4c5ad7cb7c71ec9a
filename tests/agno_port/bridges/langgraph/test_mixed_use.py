"""Half-migrated apps, with objects from both libraries in one graph."""

import operator
from typing import Annotated

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId
from langgraph import errors, graph, managed, prebuilt, types
from typing_extensions import TypedDict

import agno_port
from tests.agno_port.arms import ARMS, OURS, SYNC, check, gives, outcome, returns
from tests.agno_port.chat import asks, call, contents


@gives(["over", "b", 1])
def test_langgraphs_commands_and_sends_steer_any_graph(arm):
    command = types.Command(update={"log": types.Overwrite(["over"])}, goto=["b", types.Send("work", 1)])
    return arm.log(arm.graph("> first a, b", a=returns(command), work=lambda n: {"log": [n]}))


@gives(["b", 1], OURS)
def test_our_commands_and_sends_steer_a_ported_graph(arm):
    command = agno_port.Command(goto=["b", agno_port.Send("work", 1)])
    return arm.log(arm.graph("> a, b", a=returns(command), work=lambda n: {"log": [n]}))


@gives(["", "4"])
def test_langgraphs_reducer_managed_values_and_tool_node_work_in_any_graph(arm):
    class State(TypedDict):
        messages: Annotated[list, graph.add_messages]
        log: Annotated[list, operator.add]
        left: managed.RemainingSteps

    def steps(left: Annotated[int, prebuilt.InjectedState("left")]):
        """Reads the steps left."""
        return left

    builder = arm.graph("tools", State, tools=prebuilt.ToolNode([steps]))
    builder.add_conditional_edges(arm.START, returns(types.Send("tools", [call("steps")])))
    return contents(
        arm.invoke(builder, {"messages": [asks(call("steps"))]}, {"recursion_limit": 5})["messages"]
    )


@gives(["", "ada"])
def test_our_tool_node_takes_langgraphs_commands_in_any_graph(arm):
    def answer(id: Annotated[str, InjectedToolCallId], state: Annotated[dict, agno_port.InjectedState]):
        """Answers with a Command."""
        return types.Command(update={"messages": [ToolMessage(state["messages"][0].name, tool_call_id=id)]})

    builder = arm.graph("tools", arm.MessagesState, tools=agno_port.ToolNode([answer]))
    builder.add_conditional_edges(arm.START, returns(arm.Send("tools", [call("answer")])))
    question = asks().model_copy(update={"name": "ada"})
    return contents(arm.invoke(builder, {"messages": [question]})["messages"])


@gives([True, True, True])
def test_langgraphs_exception_classes_catch_our_errors(arm):
    endless = outcome(arm.log, arm.graph("> a a"), {"recursion_limit": 2})
    invalid = outcome(arm.log, arm.graph("> a", a=returns(5)))
    empty = outcome(arm.invoke, arm.graph("> a"), None)
    return [
        isinstance(endless.error, errors.GraphRecursionError),
        isinstance(invalid.error, errors.InvalidUpdateError),
        isinstance(empty.error, errors.EmptyInputError),
    ]


def calling(arm, child):
    async def async_caller(state):
        return await child.ainvoke({})

    return async_caller if arm.is_async else lambda state: child.invoke({})


every_child = pytest.mark.parametrize("inner", SYNC, ids=lambda arm: arm.engine)


@every_child
def test_a_graph_of_either_library_inherits_from_the_node_that_calls_it(inner):
    def report(state, config, runtime):
        return {"log": [config["configurable"]["user"], runtime.context]}

    def case(arm):
        parent = arm.graph("> a", a=calling(arm, inner.compile(inner.graph("> b", b=report))))
        return arm.invoke(parent, {}, {"user": "me"}, context="ctx")["log"]

    check(case, ["me", "ctx"])


@every_child
def test_a_parent_command_crosses_between_the_libraries(inner):
    def case(arm):
        goto = ["chosen", inner.Send("sent", {})]
        command = inner.Command(
            graph=inner.Command.PARENT, update={"log": inner.Overwrite(["up"])}, goto=goto
        )
        child = inner.compile(inner.graph("> b", b=returns(command)))
        return arm.log(arm.graph("> first a, chosen, sent", a=calling(arm, child)))

    check(case, ["up", "chosen", "sent"])


@gives(["inner"], ARMS[:2])
def test_a_ported_graph_can_be_a_node_of_langgraph(arm):
    return arm.log(arm.graph("> child", child=agno_port.port(arm.graph("> inner"))))
