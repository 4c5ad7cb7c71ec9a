"""`differences`, on the pairs that a careless judge gets wrong."""

import cmath
import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import io
import itertools
import json
import math
import pathlib
import random
import re
import sqlite3
import threading
import types
import uuid
import zoneinfo

import numpy
import pandas
import pydantic
import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, RemoveMessage, ToolMessage
from langgraph.types import Interrupt

from harness import differences
from harness.values.freeze import freeze
from harness.values.frozen import DEEPEST
from harness.values.thaw import thaw

NOON = datetime.datetime(2024, 5, 10, 12)
PARIS = zoneinfo.ZoneInfo("Europe/Paris")
RECORD = [("price", "f8"), ("flag", "?"), ("pair", "i2", (2,))]


class Open(pydantic.BaseModel, extra="allow"):
    size: int = 0
    _hidden: int = 0


@dataclasses.dataclass
class Point:
    x: int
    ignored_by_eq: int = dataclasses.field(default=0, compare=False)


@dataclasses.dataclass(slots=True)
class Slim:
    x: int


class Slotted:
    __slots__ = ("__value",)

    def __init__(self, value):
        self.__value = value


class Secretive:
    """Says that it equals anything, and pickles as nothing."""

    def __init__(self, value):
        self.value = value

    def __eq__(self, other):
        return True

    def __reduce_ex__(self, protocol):
        return "Secretive"


class Side(enum.StrEnum):
    BUY = "buy"
    SELL = "sell"


class Note(HumanMessage):
    _source: str = ""


class Ticker(str):
    def __iter__(self):
        return iter("?")


class Cents(int):
    pass


class Basket(list):
    pass


class Settings(dict):
    pass


Pair = collections.namedtuple("Pair", "a b")


class Annotated(Pair):
    pass


def having(value, **attributes):
    for name, held in attributes.items():
        setattr(value, name, held)
    return value


def cycle(value):
    items = [value]
    items.append(items)
    return items


def nested(levels, leaf=0):
    return functools.reduce(lambda inner, _: [inner], range(levels), leaf)


def doubling(levels, leaf, width=2):
    return functools.reduce(lambda inner, _: {"parts": [inner] * width}, range(levels), leaf)


def with_default(value):
    def inner(x=value):
        return x

    return inner


def urgent(default):
    return pydantic.create_model("Urgent", __base__=HumanMessage, priority=(int, default))("a")


def frame(values, **options):
    return pandas.DataFrame({"a": values}, **options)


def exchange(order=(0, 1), ids=None):
    ids = ids or [f"call_{uuid.uuid4().hex}" for _ in range(2)]
    asking = AIMessage("", id=str(uuid.uuid4()), tool_calls=[{"name": "f", "args": {}, "id": i} for i in ids])
    return [asking, *(ToolMessage(str(n), tool_call_id=ids[which]) for n, which in enumerate(order))]


def paths(left, right):
    return [found.path for found in differences(left, right)]


REBUILT_PAIRS = [
    ({"__interrupt__": 1}, {"__interrupt__": 2}),
    ({"__interrupt__": [{"value": 1}, {"value": 2}]}, {"__interrupt__": [{"value": 2}, {"value": 1}]}),
    (Open(extra=1), Open(extra=2)),
    (having(Open(), _hidden=1), having(Open(), _hidden=2)),
    (having(Note("a"), _source="x"), having(Note("a"), _source="y")),
    (Document("a", id="1"), Document("a", id="2")),
    (NOON, NOON.replace(tzinfo=datetime.UTC)),
    (NOON.replace(tzinfo=PARIS), NOON.replace(tzinfo=PARIS).astimezone(datetime.UTC)),
    (
        datetime.datetime(2024, 3, 31, 2, 30, tzinfo=PARIS),
        datetime.datetime(2024, 3, 31, 3, 30, tzinfo=PARIS),
    ),
    (NOON.time(), NOON.time().replace(tzinfo=PARIS)),
    (NOON.date(), NOON.replace(hour=0)),
    ({1: "a"}, {1.0: "a"}),
    ({1: "a"}, {True: "a"}),
    ({1: "a"}, {"1": "a"}),
    (1, 1.0),
    (0, False),
    (0.0, -0.0),
    (math.nan, math.inf),
    (2**5000, 2**5000 + 1),
    (None, ""),
    ({"a": None}, {}),
    ([1], (1,)),
    ([1, 2], [2, 1]),
    (["a,b"], ["a", "b"]),
    ({1}, {True}),
    ({1}, frozenset({1})),
    (b"a", "a"),
    (b"a" * 300, bytearray(b"a" * 300)),
    ("\ud800", "\ud801"),
    ("\ud83d\ude00", "\U0001f600"),
    ({"\ud83d\ude00": 1}, {"\U0001f600": 1}),
    (Side.BUY, "buy"),
    (Side.BUY, Side.SELL),
    (decimal.Decimal("1.0"), 1.0),
    (decimal.Decimal("1.0"), decimal.Decimal("1.00")),
    (decimal.Decimal("sNaN"), decimal.Decimal("NaN")),
    (fractions.Fraction(1, 2), 0.5),
    (pathlib.PurePosixPath("a"), pathlib.PureWindowsPath("a")),
    (Point(1, 1), Point(1, 2)),
    (Slim(1), Slim(2)),
    (Pair(1, 2), (1, 2)),
    (having(Annotated(1, 2), note="x"), having(Annotated(1, 2), note="y")),
    (Ticker("a"), "a"),
    (Ticker("a"), Ticker("b")),
    (Cents(1), 1),
    (Basket([1]), [1]),
    (having(Settings(a=1), note="x"), having(Settings(a=1), note="y")),
    (collections.Counter(a=1), {"a": 1}),
    (collections.defaultdict(int, a=1), {"a": 1}),
    (collections.defaultdict(int), collections.defaultdict(list)),
    (collections.deque([1], maxlen=1), collections.deque([1])),
    (collections.OrderedDict(a=1, b=2), collections.OrderedDict(b=2, a=1)),
    (types.MappingProxyType({"a": 1}), {"a": 1}),
    ({"$": "tuple", "items": [1]}, (1,)),
    ({"$module": "a"}, {"$module": "b"}),
    (HumanMessage("a"), AIMessage("a")),
    (AIMessage("a"), AIMessageChunk("a")),
    ({"id": str(uuid.UUID(int=1))}, {"id": str(uuid.UUID(int=2))}),
    (numpy.array(1), numpy.array(2)),
    (numpy.array(1), numpy.int64(1)),
    (numpy.float64(1), 1.0),
    (numpy.zeros(2, "i4"), numpy.zeros(2, "i8")),
    (numpy.zeros((0, 2)), numpy.zeros((0, 3))),
    (numpy.arange(6).reshape(2, 3), numpy.arange(6).reshape(3, 2).T),
    (numpy.array([numpy.nan, 1]), numpy.array([1, numpy.nan])),
    (numpy.array([(1.0, True, (1, 2))], RECORD), numpy.array([(1.0, True, (1, 3))], RECORD)),
    (numpy.ma.masked_array([1, 2], [0, 1]), numpy.ma.masked_array([1, 2], [0, 0])),
    (numpy.ma.masked_array([1, 999999], [0, 1]), numpy.ma.masked_array([1, 999999], [0, 0])),
    (numpy.fromiter([[1], [2]], object), numpy.array([[1], [2]], object)),
    (numpy.array([1], object), numpy.array([True], object)),
    (numpy.array([1, "NaT"], "M8[ns]"), numpy.array([2, "NaT"], "M8[ns]")),
    (numpy.datetime64("2024-05-10"), numpy.datetime64("2024-05-10T00")),
    (numpy.longdouble(1), numpy.nextafter(numpy.longdouble(1), 2)),
    (frame([1.0, None]), frame([2.0, None])),
    (frame([1]), frame([1], dtype="int32")),
    (frame([1]), frame([1], dtype="Int64")),
    (frame([1]), frame([1], index=["x"])),
    (frame([1]), frame([1]).rename_axis("day")),
    (frame([1]), having(frame([1]), attrs={"unit": "USD"})),
    (pandas.DataFrame([[1, 2]], columns=["a", "a"]), pandas.DataFrame([[1, 3]], columns=["a", "a"])),
    (frame([None], dtype=object), frame([math.nan], dtype=object)),
    (frame(["a", None]), frame(["a", "None"])),
    (frame(pandas.Categorical(["x"], ["x", "y"])), frame(pandas.Categorical(["x"], ["x", "z"]))),
    (pandas.Categorical(["x"]), pandas.Categorical(["x"], ordered=True)),
    (frame([NOON.replace(tzinfo=PARIS)]), frame([NOON.replace(tzinfo=PARIS).astimezone(datetime.UTC)])),
    (pandas.date_range(NOON, periods=1, freq="D"), pandas.date_range(NOON, periods=1, freq="h")),
    (
        pandas.period_range("2024-01", periods=2, freq="M"),
        pandas.period_range("2024-02", periods=2, freq="M"),
    ),
    (pandas.cut(pandas.Series([1, 5]), [0, 2, 9]), pandas.cut(pandas.Series([1, 5]), [0, 3, 9])),
    (pandas.MultiIndex.from_tuples([(1, "a")]), pandas.Index([(1, "a")], tupleize_cols=False)),
    (pandas.Series([1], name="a"), pandas.Series([1], name="b")),
    (pandas.Series([pandas.Timedelta(1)]), pandas.Series([pandas.Timedelta(2)])),
    (pandas.Timestamp(1), pandas.Timestamp(2)),
    (pandas.NA, pandas.NaT),
]
OTHER_PAIRS = [
    (Slotted(1), Slotted(2)),
    (Secretive(1), Secretive(2)),
    (cycle(1), cycle(2)),
    (cycle(1), [1, [1]]),
    (ValueError("a"), KeyError("a")),
    (having(ValueError("a"), text="x"), having(ValueError("b"), text="x")),
    (enum.Enum("Level", "LOW HIGH").LOW, enum.Enum("Level", "HIGH LOW").HIGH),
    (urgent(1), urgent(2)),
    (math.sqrt, cmath.sqrt),
    (with_default(1), with_default(2)),
    (functools.partial(max, 1), functools.partial(max, 2)),
    (re.compile("a"), re.compile("a", re.I)),
    (range(2), range(3)),
    (random.Random(1), random.Random(2)),
    (ImportError("a", name="x"), ImportError("a", name="y")),
    (io.StringIO("a"), io.StringIO("b")),
    (types.SimpleNamespace(a=1), types.SimpleNamespace(a=2)),
    (Open(**{"$module": "a"}), Open(**{"$module": "b"})),
    (pydantic.SecretStr("a"), pydantic.SecretStr("b")),
    (numpy.rec.array([(1,)], [("a", "i4")]), numpy.rec.array([(2,)], [("a", "i4")])),
]


@pytest.mark.parametrize(
    ("left", "right"), REBUILT_PAIRS + OTHER_PAIRS, ids=lambda value: type(value).__name__
)
def test_these_differ_and_each_equals_itself(left, right):
    for found in differences(left, right), differences(right, left):
        assert found and all(difference.compared for difference in found)
    assert differences(left, left) == differences(right, right) == []


@pytest.mark.parametrize(("left", "right"), REBUILT_PAIRS, ids=lambda value: type(value).__name__)
def test_these_are_rebuilt_as_they_were(left, right):
    for value in left, right:
        rebuilt = thaw(json.loads(json.dumps(freeze(value), ensure_ascii=False, allow_nan=False)))

        assert type(rebuilt) is type(value) and differences(rebuilt, value) == []


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (float("nan"), float("nan")),
        ({"a": 1, "b": {2: 0, 1: 0}}, {"b": {1: 0, 2: 0}, "a": 1}),
        ({0, 8, 16}, {16, 8, 0}),
        (cycle(1), cycle(1)),
        ([[1]] * 2, [[1], [1]]),
        (Open(), Open(size=0)),
        (numpy.array([numpy.nan]), numpy.array([-numpy.nan])),
        (numpy.arange(6).reshape(2, 3), numpy.asfortranarray(numpy.arange(6).reshape(2, 3))),
        (numpy.ma.masked_array([1, 2], [0, 1]), numpy.ma.masked_array([1, 3], [0, 1])),
        (frame([1, 2]), frame([1, 2], index=[0, 1])),
        ({"__interrupt__": [Interrupt(1), Interrupt(2)]}, {"__interrupt__": [Interrupt(2), Interrupt(1)]}),
    ],
)
def test_these_are_the_same(left, right):
    assert differences(left, right) == []


def test_a_difference_has_a_path_and_both_values():
    [found] = differences({"messages": [AIMessage("买入")]}, {"messages": [AIMessage("卖出")]})

    assert str(found) == 'messages[0].content: "买入" != "卖出"'
    assert paths({"a": [1, 0.0]}, {"a": [1, -0.0, 2], "b c": 1}) == ["a[1]", "a[2]", '["b c"]']
    assert paths(having(Open(), _hidden=1), Open()) == ["_hidden"]
    assert paths(frame([1, 2]), frame([1, 3])) == ["data[0].items[1]"]


def test_models_and_dataclasses_are_compared_by_field_name():
    buy = pydantic.create_model("Buy", ticker=(str, ...), amount=(int, ...))(ticker="A", amount=1)
    ported = dataclasses.make_dataclass("Buy", ["amount", "ticker"])
    sell = dataclasses.make_dataclass("Sell", ["ticker", "amount"])("A", 1)

    assert paths({"order": buy}, {"order": ported(1, "A")}) == []
    assert paths({"order": buy}, {"order": ported(2, "A")}) == ["order.amount"]
    # The state's own class may have any name. Inside it, a name may be all that tells two orders apart.
    assert paths(buy, sell) == []
    assert paths({"order": buy}, {"order": sell}) == ["order"]


def test_what_cannot_be_inspected_is_never_the_same_and_is_left_alone():
    numbers, remaining = (n for n in range(3)), iter([1, 2])
    connection = sqlite3.connect(":memory:")
    for value in (
        numbers,
        Secretive(numbers),
        map(str, numbers),
        threading.Lock(),
        lambda: 1,
        object(),
        connection,
        fractions.Fraction(10**5000),
    ):
        assert [found.compared for found in differences([value], [value])] == [False], value
    connection.close()

    assert [found.compared for found in differences([0, 1, 2], numbers)] == [False]
    assert differences(remaining, iter([1, 3]))
    assert (list(numbers), list(remaining)) == ([0, 1, 2], [1, 2])


def test_what_is_not_compared_is_listed_beside_what_differs():
    lock = threading.Lock()
    found = differences({"a": [lock], "b": 1, "c": [lock]}, {"a": [lock], "b": 2, "c": [lock]})

    assert [(one.path, one.compared) for one in found] == [("a[0]", False), ("b", True), ("c[0]", False)]


def test_a_value_is_compared_down_to_the_limit_and_no_further():
    assert paths(nested(DEEPEST), nested(DEEPEST)) == []
    assert paths(nested(DEEPEST), nested(DEEPEST, 1)) == ["[0]" * DEEPEST]
    for levels in (DEEPEST + 1, 5000):
        [found] = differences(nested(levels), nested(levels))

        assert not found.compared and f"{DEEPEST} levels" in str(found)


def test_a_shared_part_is_cut_only_where_it_lies_too_deep():
    part = [nested(DEEPEST - 3) for _ in range(9)]
    found = differences(*[{"near": part, "far": [[part]], "near again": part}] * 2)

    assert {one.path[:3] for one in found} == {"far"}


@pytest.mark.parametrize("width", [2, 9])
def test_a_value_that_doubles_at_each_level_is_compared_and_shown(width):
    one, same, other = (doubling(30, {"leaf": leaf}, width) for leaf in (1, 1, 2))

    assert differences(one, same) == []
    assert paths(one, other)[0] == "parts[0]." * 30 + "leaf"
    assert str(differences(one, None)[0]).endswith("… != None")
    assert not differences(*[doubling(30, [object()], width)] * 2)[0].compared


def test_a_web_with_countless_paths_is_not_compared():
    web = [[] for _ in range(30)]
    for one, other in itertools.permutations(web, 2):
        one.append(other)
    found = differences(*({"args": {"client": Secretive(web), "query": query}} for query in "ab"))

    assert [(one.path, one.compared) for one in found] == [("args.client", False), ("args.query", True)]


def test_fresh_ids_are_no_difference_but_broken_links_are():
    assert differences(exchange(), exchange()) == []
    assert paths(exchange(), exchange(order=(1, 0))) == ["[1].tool_call_id", "[2].tool_call_id"]
    assert differences(exchange(), exchange(order=(0, 0)))

    def removing(index):
        messages = [HumanMessage("a", id=str(uuid.uuid4())) for _ in range(2)]
        return [*messages, RemoveMessage(id=messages[index].id)]

    assert differences(removing(0), removing(0)) == []
    assert differences(removing(0), removing(1))


def test_ids_are_matched_wherever_a_provider_puts_them():
    def answer():
        call = f"call_{uuid.uuid4().hex}"
        return AIMessage(
            [{"type": "tool_use", "id": call, "input": {}}],
            id=f"lc_run--{uuid.uuid4()}-0",
            tool_calls=[{"name": "f", "args": {}, "id": call}],
            additional_kwargs={"tool_calls": [{"id": call, "type": "function"}]},
            response_metadata={"id": f"chatcmpl-{uuid.uuid4().hex}"},
        )

    def filed():
        messages = [HumanMessage(str(n), id=str(uuid.uuid4())) for n in range(9)]
        return {"by_id": {message.id: message for message in messages}, "log": f"saw {messages[0].id}."}

    assert differences(answer(), answer()) == []
    assert differences(answer().model_dump(), answer().model_dump()) == []
    assert differences(filed(), filed()) == []


@pytest.mark.parametrize(
    ("path", "holding"),
    [
        (
            "tool_calls[0].args.id",
            lambda n: AIMessage("", tool_calls=[{"name": "f", "args": {"id": n}, "id": n}]),
        ),
        ("content[0].input.id", lambda n: AIMessage([{"type": "tool_use", "input": {"id": n}}], id=n)),
        ("additional_kwargs.order.id", lambda n: AIMessage("", additional_kwargs={"order": {"id": n}}, id=n)),
        ("artifact.id", lambda n: ToolMessage("", artifact={"id": n}, tool_call_id=n)),
        ("content", lambda n: HumanMessage(f"ship {n}", id=n)),
        ("order", lambda n: {"message": HumanMessage("", id=n), "order": n}),
        ("id", lambda n: dataclasses.make_dataclass("Interrupt", ["id"])(n)),
    ],
)
@pytest.mark.parametrize("ids", [("1", "2"), ("order-20240510", "order-20240511")])
def test_app_data_that_reads_like_an_id_is_still_data(path, holding, ids):
    assert paths(*map(holding, ids)) == [path]


def test_a_link_from_app_data_to_a_readable_id_counts():
    left, right = ({"chat": exchange(ids=ids), "pending": "call_1"} for ids in (["call_1", "call_2"],) * 2)
    swapped = {"chat": exchange(ids=["call_2", "call_1"]), "pending": "call_1"}

    assert paths(left, right) == []
    assert paths(left, swapped) == ["pending"]


def test_text_cannot_pass_for_a_numbered_id():
    message = HumanMessage("a", id=str(uuid.uuid4()))

    assert paths([message, message.id], [message, "<id 1>"]) == ["[1]"]
