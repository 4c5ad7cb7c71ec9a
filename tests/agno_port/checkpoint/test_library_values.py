"""Whatever LangGraph's serializer takes is saved, and comes back at least as well. So do pandas' tables."""

import collections
import dataclasses
import datetime
import decimal
import ipaddress
import json
import pathlib
import threading
import time
import uuid
from typing import Any

import numpy
import pandas
import pydantic
import pydantic.v1
import pytest
from dateutil import tz
from langchain_core.prompts import ChatPromptTemplate
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.store.base import Item, SearchItem

from agno_port.checkpoint.codec.plain import from_plain, to_plain
from tests.agno_port.checkpoint.test_codec import round_trip

NOW = datetime.datetime(2026, 5, 1, tzinfo=datetime.UTC)


class Early(pydantic.v1.BaseModel, extra="allow"):
    size: int
    key: pydantic.v1.SecretStr | None = None
    parts: list["Early"] = []
    url: pydantic.v1.HttpUrl | None = None


class Connected(pydantic.BaseModel):
    name: str
    client: Any = pydantic.Field(None, exclude=True, repr=False)
    _lock: Any = pydantic.PrivateAttr(default_factory=threading.Lock)


@dataclasses.dataclass
class Derived:
    size: int

    def __post_init__(self):
        self.double = 2 * self.size


@dataclasses.dataclass
class Guarded:
    size: int

    def __post_init__(self):
        self.lock = threading.Lock()


class Dumps:
    def __init__(self, size):
        self.size = size

    def model_dump(self):
        return {"size": self.size}

    def __repr__(self):
        return f"Dumps({self.size})"


class Refused(Exception):
    def __init__(self, code, *, retry):
        super().__init__(f"refused with {code}")
        self.retry = retry


@dataclasses.dataclass
class Declined(Exception):
    code: int


class Tags(set): ...


class Id(uuid.UUID): ...


class Moment(datetime.datetime): ...


class Money(decimal.Decimal): ...


class Token(pydantic.SecretStr): ...


AS_THEY_WERE = [
    pandas.Timestamp("2026-11-01 01:30:00.000000001", tz="UTC").tz_convert("America/New_York"),
    pandas.Timestamp("2024-05-10"),
    pandas.Timedelta(1, "ns"),
    pandas.NaT,
    Early(size=1, key="k", parts=[Early(size=2, url="http://example.com")], unknown=(1,)),
    Connected(name="a", client=object()),
    Derived(1),
    Guarded(1),
    Dumps(1),
    ChatPromptTemplate([("user", "{question}")]),
    Declined(code=1),
    Item(value={"a": 1}, key="k", namespace=("n",), created_at=NOW, updated_at=NOW),
    SearchItem(("n",), "k", {"a": 1}, NOW, NOW, 0.5),
    *(Tags({1}), Id(int=1), Moment(2026, 5, 1), Money("1.10")),
    *(Token("k"), pydantic.Secret[int](1), pydantic.v1.SecretStr("k"), pydantic.v1.SecretBytes(b"k")),
    *(
        ipaddress.ip_interface("::1/64"),
        pathlib.Path("a"),
        datetime.timezone(datetime.timedelta(hours=8), "CST"),
    ),
    *(ValueError("x", 1), KeyError("a"), FileNotFoundError(2, "gone", "a.txt"), Refused(429, retry=True)),
    *(json.JSONDecodeError("bad", "{", 1), ExceptionGroup("both", [ValueError(1), TypeError(2)])),
    numpy.array([1, "a", None], object),
    numpy.asfortranarray(numpy.arange(6).reshape(2, 3)),
    numpy.ma.masked_array([1, 2], [False, True]),
    numpy.zeros((0, 3)),
]


def seen(value):
    secret = value.get_secret_value() if hasattr(value, "get_secret_value") else None
    attributes = sorted(getattr(value, "__dict__", ())) if type(value).__module__ == __name__ else None
    return type(value), repr(value), str(value), secret, attributes, getattr(value, "strides", None)


@pytest.mark.parametrize("value", AS_THEY_WERE, ids=lambda value: type(value).__name__)
def test_a_value_that_langgraph_takes_comes_back_as_it_was(value):
    JsonPlusSerializer().dumps_typed([value])

    assert seen(round_trip(value)) == seen(value)


def invalid():
    with pytest.raises(pydantic.ValidationError) as caught:
        Connected()
    return caught.value


@pytest.mark.parametrize(
    "value",
    [invalid(), ValueError(threading.Lock), collections.defaultdict(lambda: 1, a=2), memoryview(b"a")],
    ids=lambda value: type(value).__name__,
)
def test_a_value_that_cannot_be_rebuilt_comes_back_as_on_langgraph(value):
    serializer = JsonPlusSerializer()

    assert [round_trip(value)] == serializer.loads_typed(serializer.dumps_typed([value]))


def test_a_value_whose_class_is_gone_comes_back_as_its_base_or_its_text():
    tags, error = to_plain(Tags({1})), to_plain(Refused(429, retry=True))

    assert repr(from_plain(tags | {"as": "gone:Gone"})) == "{1}"
    assert from_plain(error | {"$": "exception gone:Gone"}) == "Refused('refused with 429')"


def test_a_record_cannot_call_a_class_by_posing_as_its_subclass(tmp_path):
    for kind in ("Path", "SecretStr"):
        from_plain({"$": kind, "of": str(tmp_path / "made"), "as": "logging:FileHandler"})

    assert list(tmp_path.iterdir()) == []


def table():
    days = pandas.date_range("2026-03-07", periods=3, tz="America/New_York", name="day")
    columns = {
        "close": [1.5, float("nan"), -0.0],
        "volume": numpy.array([1, 2, 3], "int8"),
        "name": ["茅台", None, "c"],
        "objects": pandas.Series(["a", "b", "c"], days, object),
        "lists": [[1], [2], [decimal.Decimal(3)]],
        "counted": pandas.array([1, None, 3], "Int64"),
        "flags": pandas.array([True, None, False], "boolean"),
        "text": pandas.array(["a", None, "c"], "string"),
        "rating": pandas.Categorical(["b", None, "a"], ["b", "a", "c"], ordered=True),
        "at": days,
        "naive": pandas.to_datetime(["2026-01-01", None, "2026-01-03"]),
        "took": pandas.to_timedelta([1, 2, None], "s"),
        "month": pandas.period_range("2026-01", periods=3, freq="M"),
        "band": pandas.cut([1, 5, 9], 2),
        "span": pandas.interval_range(0, 3),
        "sparse": pandas.arrays.SparseArray([7, 7, 1], fill_value=7),
    }
    frame = pandas.DataFrame(columns, days)
    frame.attrs["source"] = "desk"
    return frame


TABLES = {
    "each type": table,
    "no rows": lambda: table().iloc[:0],
    "no columns": lambda: table()[[]],
    "empty": pandas.DataFrame,
    "repeated labels": lambda: pandas.DataFrame([[1, "a"], [2, "b"]], [0, 0], ["x", "x"]),
    "levels": lambda: table().groupby(["volume", "name"])[["close"]].agg(["min", "max"]),
    "periods": lambda: table().set_index("month"),
    "categories": lambda: table().set_index("rating"),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_dataframe_and_its_series_come_back_exactly(name):
    frame = TABLES[name]()
    loaded, series = round_trip([frame, [column for _, column in frame.items()]])

    pandas.testing.assert_frame_equal(loaded, frame, check_exact=True, check_index_type=True)
    assert loaded.attrs == frame.attrs
    for got, (_, column) in zip(series, frame.items(), strict=True):
        pandas.testing.assert_series_equal(got, column, check_exact=True, check_index_type=True)


def test_a_timestamp_keeps_a_zone_from_another_library():
    moment = pandas.Timestamp("2026-03-07 12:00", tz=tz.gettz("America/New_York"))

    assert (round_trip(moment) + pandas.Timedelta(days=2)).isoformat() == "2026-03-09T13:00:00-04:00"


def test_values_beyond_langgraphs_come_back_too():
    for value in (time.gmtime(0), numpy.str_("a"), numpy.bool_(True), pandas.NA, pandas.Period("2026Q1")):
        assert seen(round_trip(value)) == seen(value)
