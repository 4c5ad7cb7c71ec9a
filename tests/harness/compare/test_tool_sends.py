import pytest
from langchain_core.messages import AIMessage, HumanMessage

from harness.compare.points import Points
from harness.formats.trace import Run, Step, Task, Trace
from harness.values.freeze import freeze

CALL = {"name": "quote", "args": {"symbol": "X"}, "id": "1", "type": "tool_call"}
STATE = {"messages": [AIMessage("", id="a", tool_calls=[CALL])]}
BESIDE = {"__type": "tool_call_with_context", "tool_call": CALL, "state": STATE}


def points(sent=None, *, node="tools", given=None):
    steps = [Step(0, [], state=freeze(STATE)), Step(1, [Task(node, freeze(sent))])]
    return Points(Trace("", [Run("agent", "langgraph", [], freeze(given), steps)])).all()


@pytest.mark.parametrize("arguments", [{"symbol": "X"}, {"symbol": "X", "state": STATE}])
def test_both_forms_of_a_tool_task_are_one(arguments):
    assert points([CALL | {"args": arguments}]) == points(BESIDE)


@pytest.mark.parametrize("change", [{"args": {"symbol": "Y"}}, {"args": {}}, {"name": "sell"}, {"id": "2"}])
def test_another_call_is_still_another_input(change):
    assert points([CALL | change]) != points(BESIDE)


def test_another_nodes_input_is_compared_whole():
    assert points([CALL], node="mine") != points(BESIDE, node="mine")


def test_a_graphs_input_is_the_same_whether_or_not_langchain_names_new_messages():
    def given(text, id):
        return points(given={"messages": [HumanMessage(text).model_copy(update={"id": id})]})

    generated = "lc_7a83981d-b796-48dc-a5b5-a936d33a7ac5"

    assert given("hi", None) == given("hi", generated) != given("ho", generated)
    assert given("hi", None) != given("hi", "mine")
