"""What goes into a saver comes out the same, in type and in content."""

import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import ipaddress
import pathlib
import re
import shutil
import sys
import uuid
import zoneinfo
from typing import Annotated, Generic, NamedTuple, TypedDict, TypeVar

import numpy
import ormsgpack
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core import messages
from langchain_core.documents import Document

from agno_port import Command, Send, interrupt
from agno_port.checkpoint import InMemorySaver, SqliteSaver, register_type
from agno_port.checkpoint.codec import patches, stored_values
from agno_port.checkpoint.codec.class_lookup import NotLoaded
from agno_port.checkpoint.codec.plain import from_plain, to_plain
from agno_port.checkpoint.codec.stored_values import StoredValue
from harness import differences
from tests.agno_port.checkpoint.graphs import THREAD, chain

Item = TypeVar("Item")


class Rating(enum.StrEnum):
    BUY = "买入"


class Access(enum.Flag):
    READ, WRITE = 1, 2


class Quote(NamedTuple):
    price: float
    at: datetime.date


@dataclasses.dataclass(frozen=True, slots=True)
class Order:
    size: int
    tags: frozenset = frozenset()

    def __post_init__(self):
        object.__setattr__(self, "size", self.size * 100)


@dataclasses.dataclass
class Holder:
    held: object


class Report(pydantic.BaseModel, extra="allow"):
    title: Annotated[str, pydantic.AfterValidator(lambda title: f"[{title}]")] = pydantic.Field(alias="Title")
    rating: Rating | None = None
    parts: list["Report"] = []
    _seen: int = 0


class Box(pydantic.BaseModel, Generic[Item]):
    item: Item


def report():
    value = Report(Title="a", parts=[Report(Title="b", rating=Rating.BUY)], unknown=(1,))
    value._seen = 3
    return value


def nested(levels, wrap=lambda inner: [inner], value=1):
    for _ in range(levels):
        value = wrap(value)
    return value


CALL = {"name": "quote", "args": {"symbol": "茅台"}, "id": "c1"}
VALUES = {
    "scalars": [
        None,
        True,
        1,
        1.0,
        -0.0,
        float("inf"),
        float("nan"),
        2**70,
        -(2**70),
        "涨\0",
        "\ud83d",
        b"\xff",
        1j,
    ],
    "containers": [(1, [2]), {1}, frozenset("a"), range(3), bytearray(b"a"), collections.deque([1], 2)],
    "mappings": [
        {1: "a", (2,): "b"},
        {"$": "tuple", "of": []},
        {"\ud83d": 1},
        collections.OrderedDict(b=1, a=2),
    ],
    "counters": [collections.Counter("aab"), collections.defaultdict(list, a=[1])],
    "times": [
        datetime.datetime(2026, 11, 1, 1, 30, fold=1, tzinfo=zoneinfo.ZoneInfo("America/New_York")),
        datetime.datetime(2026, 5, 1, 9, 0, 0, 1),
        datetime.datetime(2026, 5, 1, tzinfo=datetime.UTC),
        datetime.time(9, 30),
        datetime.timedelta(days=-1, microseconds=1),
    ],
    "standard": [
        *(decimal.Decimal("1.10"), fractions.Fraction(1, 3), uuid.UUID(int=1), pathlib.Path("a/b")),
        *(ipaddress.ip_network("127.0.0.0/8"), re.compile("a", re.I), pydantic.SecretStr("key")),
    ],
    "classes": [Rating.BUY, Access.READ | Access.WRITE, Quote(1.5, datetime.date(2026, 5, 1)), Order(2)],
    "models": [
        report(),
        Box[int](item=1),
        pydantic.RootModel[list[int]]([1]),
        Document("text", metadata={"a": 1}),
    ],
    "messages": [
        messages.HumanMessage([{"type": "text", "text": "你好"}], name="Al", custom=1),
        messages.AIMessage(
            "", tool_calls=[CALL], usage_metadata={"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
        ),
        messages.ToolMessage("", tool_call_id="c1", artifact=Order(1), status="error"),
        messages.AIMessageChunk("a"),
        messages.ChatMessage("a", role="judge"),
        messages.RemoveMessage("1"),
    ],
    "control": [Send("node", {"a": (1,)}), Command(goto="a", update={"b": 1})],
    "numpy": [
        numpy.arange(6.0).reshape(2, 3).T,
        numpy.float64(1.5),
        numpy.int8(1),
        numpy.array(["2026"], "datetime64[Y]"),
    ],
}


def round_trip(value):
    graph = chain(InMemorySaver(), lambda state: {"value": value})
    graph.invoke({"count": 0}, THREAD)
    return graph.get_state(THREAD).values["value"]


@pytest.mark.parametrize("name", VALUES)
def test_a_value_comes_back_exactly(name):
    loaded = round_trip(VALUES[name])

    assert differences(VALUES[name], loaded) == []
    assert list(map(type, loaded)) == list(map(type, VALUES[name]))
    assert repr(loaded) == repr(VALUES[name])


def test_the_values_that_the_first_release_stored_come_back_exactly(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tests.checkpoint.test_codec", sys.modules[__name__])  # as it is stored
    with SqliteSaver(
        shutil.copy(pathlib.Path(__file__).with_name("samples") / "values_1.db", tmp_path)
    ) as saver:
        loaded = chain(saver, lambda state: {}).get_state(THREAD).values["value"]

    assert differences(VALUES, loaded) == []
    generated_id = re.compile(r"lc_[0-9a-f-]{36}")  # each process gives the messages new ones
    assert generated_id.sub("", repr(loaded)) == generated_id.sub("", repr(VALUES))


def test_a_model_keeps_which_fields_were_set():
    for value in (report(), *VALUES["messages"]):
        assert round_trip(value).model_dump(exclude_unset=True) == value.model_dump(exclude_unset=True)


def test_a_class_that_has_gained_a_field_fills_in_its_default():
    order, model = (
        from_plain({"$": f"{shape} {__name__}:{name}", **fields})
        for shape, name, fields in [("dataclass", "Order", {"size": 1}), ("model", "Report", {"title": "a"})]
    )

    assert (order.tags, model.parts, model._seen) == (frozenset(), [], 0)


def test_a_record_can_neither_import_nor_call_what_it_names():
    for tag in ("dataclass this:Anything", "model builtins:print", "enum pathlib:PurePath", "app:unknown"):
        with pytest.raises(NotLoaded):
            from_plain({"$": tag, "value": "x", "of": "x"})

    assert "this" not in sys.modules


def test_an_app_registers_its_own_type():
    class Money:
        def __init__(self, cents):
            self.cents = cents

    register_type(Money, "money", encode=lambda money: money.cents, decode=Money)

    assert round_trip([Money(5)])[0].cents == 5


def circular():
    value = {"rows": []}
    value["rows"].append(value)
    return value


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ([object()], "object is not a type"),
        (circular(), "contains itself"),
        (nested(2000), "nested too deeply"),
        (nested(40, Holder, object()), "object is not a type"),
    ],
    ids=["unsupported", "circular", "deep", "unsupported far inside"],
)
def test_an_unsavable_value_names_its_key_and_node_and_leaves_the_thread_usable(value, cause):
    answers = iter([value, "fine"])
    graph = chain(InMemorySaver(), lambda state: {"log": ["first"]}, lambda state: {"value": next(answers)})

    with pytest.raises(TypeError, match=f"'value' from node 'node1' cannot be saved: .*{cause}"):
        graph.invoke({"count": 0}, THREAD)
    with pytest.raises(TypeError, match="'value' from the input"):
        graph.invoke({"value": value}, THREAD)

    assert graph.invoke(None, THREAD) == {"log": ["first"], "value": "fine", "count": 0}


def test_an_unsavable_value_that_a_reducer_makes_or_a_node_asks_is_named_too():
    class Wrapped(TypedDict):
        box: Annotated[list, lambda old, new: [object()]]

    with pytest.raises(TypeError, match="'box' after 'node0'"):
        chain(InMemorySaver(), lambda state: {"box": [1]}, schema=Wrapped).invoke({}, THREAD)
    with pytest.raises(TypeError, match=r"'interrupt\(\)' from node 'node0'"):
        chain(InMemorySaver(), lambda state: interrupt(object())).invoke({"count": 0}, THREAD)


@pytest.mark.parametrize(
    "wrap", [lambda v: [v], lambda v: (v,), lambda v: {"a": v}, lambda v: {1: v}, Holder]
)
@pytest.mark.parametrize("levels", [50, 255])
def test_a_value_as_deep_as_langgraph_takes_is_saved_and_changed(wrap, levels):
    first, second = nested(levels, wrap, 1), nested(levels, wrap, 2)
    graph = chain(InMemorySaver(), lambda s: {"value": first}, lambda s: {"value": second})
    graph.invoke({"count": 0}, THREAD)

    assert [one.values["value"] for one in graph.get_state_history(THREAD, limit=2)] == [second, first]


LONG = "a long enough piece of text"
ATOMS = st.sampled_from([None, 0, False, 0.0, -0.0, 1, True, 1.0, "", LONG, f"<{LONG}", f"<{LONG}>", b""])
TREES = st.recursive(
    ATOMS,
    lambda inner: (
        st.lists(inner, max_size=5) | st.dictionaries(st.sampled_from("abc$"), inner) | st.tuples(inner)
    ),
    max_leaves=15,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.lists(TREES, max_size=4), min_size=2, max_size=4), st.randoms())
def test_a_chain_of_patches_gives_each_tree_exactly(values, random):
    values.append(random.choices([*values[-1], *values[0], 1], k=4))  # the same items again, some twice
    old, *trees = map(to_plain, values)
    rebuilt = patches.settled(old)
    for new in trees:
        patch = ormsgpack.unpackb(ormsgpack.packb(patches.between(old, new)))
        changes = [patches.settled(patch)] if patch else []
        assert repr(stored_values.patched(StoredValue.of(old), changes, None).tree()) == repr(new)
        old, rebuilt = new, patches.applied(rebuilt, patch) if patch else rebuilt
        assert repr(patches.settled(rebuilt)) == repr(new)


@pytest.mark.parametrize(
    "odd",
    [1.5, bytearray(b"a"), (1,), {"$": "tuple"}, {1: 2}, 2**70, "\ud800", Rating.BUY, uuid.UUID(int=1)],
    ids=ascii,
)
def test_many_rows_have_the_trees_that_each_has_alone(odd):
    deep = [0]
    for _ in range(160):
        deep = [deep]
    for last in ([odd], deep):
        rows = [{"tags": [n]} for n in range(20)] + [{"tags": last}]
        trees = to_plain(rows)
        assert repr(trees) == repr([to_plain([row])[0] for row in rows])
        assert trees[0]["tags"] is not rows[0]["tags"]
