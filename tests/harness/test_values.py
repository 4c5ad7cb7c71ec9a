"""`differences`, and the frozen form that it rests on."""

import collections
import dataclasses
import datetime
import decimal
import enum
import json
import sys
import threading
import uuid

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage

from harness import differences
from harness.values.failures import freeze_error, thaw_error
from harness.values.freeze import freeze
from harness.values.thaw import CannotRebuild, thaw

NOON = datetime.datetime(2024, 5, 10, 12)


class Open(pydantic.BaseModel, extra="allow"):
    size: int = 0
    _hidden: int = 0


@dataclasses.dataclass
class Point:
    x: int
    ignored_by_eq: int = dataclasses.field(default=0, compare=False)


class Slotted:
    __slots__ = ("__value",)

    def __init__(self, value):
        self.__value = value


class Side(enum.StrEnum):
    BUY = "buy"
    SELL = "sell"


def hiding(value):
    model = Open()
    model._hidden = value
    return model


def cycle(value):
    items = [value]
    items.append(items)
    return items


def stored(value):
    return json.loads(json.dumps(freeze(value), allow_nan=False))


def exchange(order=(0, 1)):
    ids = [f"call_{uuid.uuid4().hex}" for _ in range(2)]
    asking = AIMessage("", id=str(uuid.uuid4()), tool_calls=[{"name": "f", "args": {}, "id": i} for i in ids])
    return [asking, *(ToolMessage(str(n), tool_call_id=ids[which]) for n, which in enumerate(order))]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ({"__interrupt__": 1}, {"__interrupt__": 2}),
        (Open(extra=1), Open(extra=2)),
        (hiding(1), hiding(2)),
        (NOON, NOON.replace(tzinfo=datetime.UTC)),
        ({1: "a"}, {1.0: "a"}),
        ({1: "a"}, {True: "a"}),
        ({1: "a"}, {"1": "a"}),
        (1, 1.0),
        (0, False),
        (0.0, -0.0),
        (None, ""),
        ({"a": None}, {}),
        ([1], (1,)),
        ([1, 2], [2, 1]),
        ({1}, {True}),
        (b"a", "a"),
        (Side.BUY, "buy"),
        (Side.BUY, Side.SELL),
        (decimal.Decimal("1.0"), 1.0),
        (Point(1, 1), Point(1, 2)),
        (Slotted(1), Slotted(2)),
        (cycle(1), cycle(2)),
        (collections.OrderedDict(a=1, b=2), collections.OrderedDict(b=2, a=1)),
        ({"$": "tuple", "items": [1]}, (1,)),
        (ValueError("a"), KeyError("a")),
        (HumanMessage("a"), AIMessage("a")),
        ({"id": str(uuid.UUID(int=1))}, {"id": str(uuid.UUID(int=2))}),
    ],
)
def test_these_differ(left, right):
    assert differences(left, right) and differences(right, left)
    assert differences(left, left) == differences(right, right) == []


def test_these_are_the_same():
    assert differences(float("nan"), float("nan")) == []
    assert differences({"a": 1, "b": {2: 0, 1: 0}}, {"b": {1: 0, 2: 0}, "a": 1}) == []


def test_a_difference_has_a_path_and_both_values():
    [found] = differences({"messages": [AIMessage("买入")]}, {"messages": [AIMessage("卖出")]})

    assert str(found) == 'messages[0].content: "买入" != "卖出"'


def test_what_cannot_be_inspected_is_never_the_same_and_is_left_alone():
    numbers = (n for n in range(3))
    for value in (numbers, threading.Lock(), lambda: 1):
        assert [found.compared for found in differences([value], [value])] == [False]
    assert list(numbers) == [0, 1, 2]


def test_fresh_ids_are_no_difference_but_broken_links_are():
    assert differences(exchange(), exchange()) == []
    assert differences(exchange(), exchange(order=(1, 0)))
    assert differences(exchange(), exchange(order=(0, 0)))

    def removing(index):
        messages = [HumanMessage("a", id=str(uuid.uuid4())) for _ in range(2)]
        return [*messages, RemoveMessage(id=messages[index].id)]

    assert differences(removing(0), removing(0)) == []
    assert differences(removing(0), removing(1))


def test_a_message_dumped_to_a_dict_keeps_its_fresh_id_out_of_the_comparison():
    left, right = (HumanMessage("a", id=f"lc_{uuid.uuid4()}").model_dump() for _ in range(2))

    assert differences(left, right) == []


def test_an_id_among_a_calls_arguments_is_data():
    left, right = (AIMessage("", tool_calls=[{"name": "f", "args": {"id": n}, "id": n}]) for n in "12")

    assert [found.path for found in differences(left, right)] == ["tool_calls[0].args.id"]


def test_tables_are_compared_by_content_and_rebuilt():
    pandas, numpy = pytest.importorskip("pandas"), pytest.importorskip("numpy")
    frame = pandas.DataFrame({"a": [1.0, None], "b": pandas.Categorical(["x", "y"])}, index=[NOON, NOON])

    pandas.testing.assert_frame_equal(thaw(stored(frame)), frame)
    assert differences(frame, frame.copy()) == []
    assert differences(frame, frame.assign(a=[2.0, None]))
    assert differences(numpy.array(1), numpy.array(1)) == []
    assert differences(numpy.array(1), numpy.array(2))


SCALARS = st.one_of(
    st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False), st.text(), st.binary(), st.dates()
)
VALUES = st.recursive(
    SCALARS | st.sampled_from([Side.BUY, Point(1), Open(size=1, extra=2), NOON, "$"]),
    lambda inner: (
        st.lists(inner) | st.tuples(inner) | st.frozensets(SCALARS) | st.dictionaries(SCALARS, inner)
    ),
    max_leaves=8,
)


@given(VALUES)
def test_a_stored_value_is_rebuilt_equal(value):
    rebuilt = thaw(stored(value))

    assert rebuilt == value and differences(rebuilt, value) == []


def test_a_frozen_value_does_not_follow_later_changes():
    value = {"items": [Point(1)]}
    frozen = freeze(value)
    value["items"][0].x = 2

    assert thaw(frozen) == {"items": [Point(1)]}


@pytest.mark.parametrize("tag", ["dataclass:NannyNag", "object:Popen", "code"])
def test_a_file_cannot_have_a_module_imported_or_any_class_built(tag):
    with pytest.raises(CannotRebuild):
        thaw({"$": tag, "$module": "tabnanny"})
    assert "tabnanny" not in sys.modules


@pytest.mark.parametrize(
    "error", [KeyError("a"), FileNotFoundError(2, "gone", "a.csv"), json.JSONDecodeError("bad", "{", 1)]
)
def test_a_recorded_error_is_caught_and_printed_as_the_original(error):
    rebuilt = thaw_error(json.loads(json.dumps(freeze_error(error))))

    assert isinstance(rebuilt, type(error))
    assert (str(rebuilt), repr(rebuilt)) == (str(error), repr(error))
