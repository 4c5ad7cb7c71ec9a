"""Freezing and rebuilding. What counts as a difference is in test_differences.py."""

import collections
import dataclasses
import gc
import json
import sys
import weakref

import numpy
import pandas
import pydantic
import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, HumanMessage

from harness.capture.errors import freeze_error, thaw_error
from harness.values import inspection
from harness.values.freeze import freeze
from harness.values.freeze_cache import CachingFreezer
from harness.values.freezer import Freezer
from harness.values.frozen import map_text
from harness.values.thaw import CannotRebuild, thaw


@dataclasses.dataclass
class Point:
    x: int


class Order(pydantic.BaseModel):
    amount: int = 1
    _note: str = ""


class Handle:
    state = 0


def chat(length):
    def call(number):
        return {"name": "f", "args": {"rows": [{"n": 1}]}, "id": str(number)}

    return [AIMessage(f"text {number}", tool_calls=[call(number)]) for number in range(length)]


def test_a_frozen_value_does_not_follow_later_changes():
    value = {"items": [Point(1)]}
    frozen = freeze(value)
    value["items"][0].x = 2

    assert thaw(frozen) == {"items": [Point(1)]}


def test_a_growing_conversation_has_only_its_new_messages_taken_apart(monkeypatch):
    freezer, messages, taken_apart, take_apart = CachingFreezer(), chat(200), [], inspection.take_apart
    before = freezer.freeze({"messages": messages[:-1]})
    monkeypatch.setattr(
        inspection, "take_apart", lambda value: taken_apart.append(value) or take_apart(value)
    )
    after = freezer.freeze({"messages": [HumanMessage("a new opening"), *messages]})

    assert [value.content for value in taken_apart if hasattr(value, "content")] == [
        "a new opening",
        "text 199",
    ]
    assert all(old is new for old, new in zip(before["messages"], after["messages"][1:], strict=False))


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (lambda: chat(1)[0], lambda m: m.tool_calls[0]["args"]["rows"][0].update(n=True)),
        (lambda: chat(1)[0], lambda m: m.additional_kwargs.update(seen=None)),
        (lambda: chat(1)[0], lambda m: setattr(m, "name", "new")),
        (lambda: chat(1)[0], lambda m: setattr(m, "undeclared", 1)),
        (lambda: chat(1)[0], lambda m: object.__setattr__(m, "__dict__", vars(m) | {"content": "x"})),
        (lambda: chat(1)[0], lambda m: object.__setattr__(m, "__class__", HumanMessage)),
        (lambda: Document("a"), lambda document: document.metadata.update(score=1)),
        (Order, lambda order: setattr(order, "_note", "x")),
        (Order, lambda order: setattr(order, "amount", 1)),  # now it counts as set
        (lambda: Point(0.0), lambda point: setattr(point, "x", -0.0)),
        (lambda: Point(1), lambda point: delattr(point, "x")),
        (lambda: [[1, 2], [3]], lambda rows: rows[1].insert(0, rows[0].pop())),
        (lambda: {"a": 1}, lambda entries: entries.update(b=entries.pop("a"))),
        (lambda: {1: ([],)}, lambda entries: entries[1][0].append(1)),
        (lambda: [list(range(100))], lambda rows: rows[0].reverse()),
        (lambda: {1}, lambda members: members.add(2)),
        (lambda: collections.deque([1], 1), lambda queue: queue.append(2)),
        (lambda: collections.OrderedDict(a=1, b=1), lambda entries: entries.move_to_end("a")),
        (lambda: bytearray(300), lambda data: data.__setitem__(0, 1)),
        (lambda: [Handle()], lambda held: setattr(held[0], "state", 1)),
        (lambda: numpy.zeros(9), lambda array: array.fill(1)),
        (lambda: pandas.DataFrame({"a": [1]}), lambda table: table.iloc.__setitem__((0, 0), 2)),
    ],
)
def test_a_change_inside_an_old_item_is_seen(make, change):
    freezer, state = CachingFreezer(), {"items": [make() for _ in range(40)]}
    before = json.dumps(freezer.freeze(state))
    change(state["items"][5])

    assert json.dumps(freezer.freeze(state)) == json.dumps(Freezer().freeze(state)) != before


def test_freezing_keeps_no_handle_alive():
    state = {"items": [{"n": 1}, {"n": 2}, {"handle": Handle()}, *chat(9)]}
    handle = weakref.ref(state["items"][2]["handle"])
    freeze(state)
    del state
    gc.collect()

    assert handle() is None


@pytest.mark.parametrize(
    "big", ["x" * 10_000, b"x" * 10_000, numpy.arange(1000.0), {str(n): [n] for n in range(300)}], ids=type
)
def test_a_carried_value_is_one_object_and_each_text_is_changed_once(big):
    freezer, changed = CachingFreezer(), []
    states = [freezer.freeze({"big": big, "step": step}) for step in range(20)]
    mapped = map_text(states, lambda text: changed.append(text) or text.upper())

    assert len({id(state["big"]) for state in states}) == len({id(state["BIG"]) for state in mapped}) == 1
    assert len(changed) == len(set(changed))


def test_equal_parts_are_rebuilt_as_separate_objects():
    first, second = thaw(freeze([{"rows": []}, {"rows": []}]))
    first["rows"].append(1)

    assert second == {"rows": []}


def test_a_value_that_doubles_at_each_level_is_rebuilt():
    value = [1]
    for _ in range(60):
        value = [value] * 2 + [0] * 500
    rebuilt = thaw(freeze(value))
    for level in range(60):
        rebuilt = rebuilt[level % 2]

    assert rebuilt == [1]


@pytest.mark.parametrize("tag", ["dataclass:NannyNag", "object:Popen", "subclass:Popen", "code"])
def test_a_file_cannot_have_a_module_imported_or_any_class_built(tag):
    with pytest.raises(CannotRebuild):
        thaw({"$": tag, "$module": "tabnanny", "value": []})
    assert "tabnanny" not in sys.modules


@pytest.mark.parametrize(
    "error", [KeyError("a"), FileNotFoundError(2, "gone", "a.csv"), json.JSONDecodeError("bad", "{", 1)]
)
def test_a_recorded_error_is_caught_and_printed_as_the_original(error):
    rebuilt = thaw_error(json.loads(json.dumps(freeze_error(error))))

    assert isinstance(rebuilt, type(error))
    assert (str(rebuilt), repr(rebuilt)) == (str(error), repr(error))
