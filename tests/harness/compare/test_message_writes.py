import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, convert_to_messages

from agno_port import Overwrite
from harness.compare.message_writes import as_written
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
