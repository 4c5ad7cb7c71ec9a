import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, convert_to_messages

from agno_port import Overwrite
from harness.compare.normalisation import as_written
from harness.compare.points import Points
from harness.formats.trace import Run, Step, Task, Trace
from harness.values.freeze import freeze

ID, OTHER_ID = "307d82f0-1577-455f-83c5-3405868ce0e7", "aaaaaaaa-1577-455f-83c5-3405868ce0e7"


def written(value, key="messages"):
    return as_written(freeze({key: value}), {"messages"})


@pytest.mark.parametrize("wrap", [lambda one: [one], lambda one: Overwrite([one])])
@pytest.mark.parametrize(
    "message",
    ["hi", AIMessage("hi"), ["user", "hi"], *((role, "hi") for role in ("human", "ai", "developer"))],
)
def test_a_write_is_the_same_before_and_after_an_engine_has_prepared_it(wrap, message):
    prepared = convert_to_messages([message])[0].model_copy(update={"id": ID})

    assert written(wrap(message)) == written(wrap(prepared))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (("ai", "hi"), HumanMessage("hi", id=ID)),
        ("hi", HumanMessage("hi", id=ID, name="ann")),
        (HumanMessage("hi"), HumanMessage("hi", id="greeting")),
        (RemoveMessage(ID), RemoveMessage(OTHER_ID)),
    ],
)
def test_what_the_node_chose_still_counts(one, other):
    assert written([one]) != written([other])


def test_a_text_is_no_message_under_another_key():
    assert written("hi", "note") != written(HumanMessage("hi"), "note")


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
