"""What must hold of freezing, storing and comparing for any value."""

import copy
import dataclasses
import enum
import json
import uuid
from typing import Any

import pydantic
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from harness import differences
from harness.formats import storage
from harness.values.freeze import freeze
from harness.values.freeze_cache import CachingFreezer
from harness.values.freezer import Freezer
from harness.values.ids import Canonical, canonical
from harness.values.thaw import thaw

quick = settings(
    derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)


class Model(pydantic.BaseModel):
    field: Any
    _private: Any = None


@dataclasses.dataclass
class Box:
    value: Any


class Side(enum.Enum):
    BUY = 1
    SELL = 2


def model(field, private):
    made = Model(field=field)
    made._private = private
    return made


KEYS = st.sampled_from(["a", "b", "id", "items", "__dunder__", "名"])
AWKWARD = st.sampled_from(
    [0, 0.0, -0.0, False, 1, 1.0, True, "", "$", "<id 1>", 2**5000, "\ud83d\ude00", *Side]
)
HASHABLE = st.one_of(AWKWARD, st.none(), st.integers(), st.text(), st.binary(), st.dates(), st.uuids())
SCALARS = HASHABLE | st.floats() | st.decimals() | st.datetimes() | st.text("\ud800\udc00\\a", max_size=3)
VALUES = st.recursive(
    SCALARS | st.frozensets(HASHABLE, max_size=3),
    lambda inner: st.one_of(
        st.lists(inner, max_size=4),
        st.dictionaries(KEYS, inner, max_size=4),
        st.dictionaries(HASHABLE, inner, max_size=3),
        st.tuples(inner),
        st.builds(Box, inner),
        st.builds(model, inner, inner),
        st.builds(AIMessage, st.text(max_size=3), additional_kwargs=st.dictionaries(KEYS, inner, max_size=2)),
    ),
    max_leaves=8,
)
# Long enough for witnesses and splices.
LISTS = st.builds(
    lambda items, length: [copy.deepcopy(items[n % len(items)]) for n in range(length)],
    st.lists(VALUES, min_size=1, max_size=3),
    st.integers(8, 70),
)


def places(value, path=""):
    """Each place that can be assigned to: its path, a dict or list, and the key."""
    if isinstance(value, list):
        own = [(f"{path}[{index}]", value, index) for index in range(len(value))]
    elif isinstance(value, dict) and all(isinstance(key, str) and key.isidentifier() for key in value):
        own = [(f"{path}.{key}", value, key) for key in value]
    elif isinstance(value, Box):
        own = [(f"{path}.value", vars(value), "value")]
    elif isinstance(value, Model):
        own = [(f"{path}.field", vars(value), "field")]
        own.append((f"{path}._private", value.__pydantic_private__, "_private"))
    elif isinstance(value, AIMessage):
        yield from places(value.additional_kwargs, f"{path}.additional_kwargs")
        own = [(f"{path}.content", vars(value), "content")]
    elif isinstance(value, tuple):
        yield from places(value[0], f"{path}.items[0]")
        own = []
    else:
        own = []
    for place in own:
        yield place
        yield from places(place[1][place[2]], place[0])


def exactly(frozen):
    return json.dumps(frozen, ensure_ascii=False)


def stored(path, value):
    storage.write_files({path: storage.dumps("box", 1, {"value": value})})
    return storage.load(path, "box", 1, Box).value


@quick
@given(VALUES)
def test_a_value_equals_its_copy_and_is_left_unchanged(value):
    duplicate, before = copy.deepcopy(value), exactly(Freezer().freeze(value))

    assert differences(value, duplicate) == []
    assert exactly(Freezer().freeze(value)) == exactly(Freezer().freeze(duplicate)) == before


@quick
@given(VALUES, LISTS)
def test_the_cache_gives_what_the_plain_freezer_does(value, items):
    cache, state = CachingFreezer(), {"value": value, "items": items, "again": [value] * 9}
    state["again"].append(state)

    for _ in range(2):
        assert exactly(cache.freeze(state)) == exactly(Freezer().freeze(state))


@quick
@given(VALUES, VALUES)
def test_swapping_the_sides_swaps_only_the_values(a, b):
    there, back = differences([a], [b]), differences([b], [a])

    assert [(one.path, one.left, one.right) for one in there] == [(o.path, o.right, o.left) for o in back]


@quick
@given(AWKWARD | st.integers() | st.text(), AWKWARD | st.floats(allow_nan=False))
def test_scalars_are_the_same_only_if_python_writes_them_alike(a, b):
    is_same = type(a) is type(b) and (a == b if type(a) is int else repr(a) == repr(b))

    assert (differences(a, b) == []) == is_same


@quick
@given(VALUES, st.data())
def test_any_one_change_is_found_at_its_path(value, data):
    original = {"state": value}
    changed = copy.deepcopy(original)
    path, holder, key = data.draw(st.sampled_from(list(places(changed))))
    holder[key] = "a text that was not there"

    assert [found.path for found in differences(original, changed)] == [path.removeprefix(".")]


@quick
@given(LISTS, st.data())
def test_freezing_again_sees_every_change_made_in_place(items, data):
    freezer, state = CachingFreezer(), {"items": items}
    for _ in range(4):
        freezer.freeze(state)
        _, holder, key = data.draw(st.sampled_from(list(places(state))))
        change = data.draw(st.sampled_from(["set", "grow", "rename"]))
        if change == "grow" and isinstance(holder[key], AIMessage):
            holder[key].response_metadata["new"] = 1
        elif change == "grow" and isinstance(holder[key], list):
            holder[key].append(0)
        elif change == "rename" and type(holder[key]) is dict:
            holder[key]["renamed"] = holder[key].popitem()[1] if holder[key] else None
        else:
            holder[key] = data.draw(AWKWARD)

        assert exactly(freezer.freeze(state)) == exactly(Freezer().freeze(state))


@quick
@given(VALUES)
def test_a_stored_value_is_rebuilt_the_same(tmp_path, value):
    rebuilt = thaw(stored(tmp_path / "box.json", freeze(value)))

    assert type(rebuilt) is type(value) and differences(rebuilt, value) == []


EDITS = st.lists(
    st.tuples(st.integers(0, 40), st.integers(0, 3), st.lists(st.integers(0, 45), max_size=3)), max_size=5
)


@quick
@given(EDITS)
def test_every_version_of_an_edited_list_dict_or_text_is_read_back(tmp_path, edits):
    numbers, versions = list(range(40)), []
    for start, removed, added in [(0, 0, []), *edits]:
        numbers[start : start + removed] = added
        lines = [f"line {number} ".ljust(99, ".") for number in numbers]
        kinds = [[0, 0.0, False][number % 3] for number in numbers] * 4
        versions += [
            lines,
            kinds,
            "".join(lines),
            {f"{n}": line for n, line in zip(numbers, lines, strict=True)},
        ]

    assert exactly(stored(tmp_path / "box.json", versions)) == exactly(versions)


def conversation(answered, names):
    """One question, and then a call for each entry of `answered`, which says whose result comes there."""
    ids = iter(names)
    calls = [{"name": "f", "args": {}, "id": next(ids)} for _ in answered]
    results = [ToolMessage("ok", tool_call_id=calls[which]["id"], id=next(ids)) for which in answered]
    return {"messages": [HumanMessage("?", id=next(ids)), AIMessage("", tool_calls=calls), *results]}


NAMES = st.lists(
    st.uuids().map(str) | st.text("abc123_", min_size=1, max_size=4), min_size=7, max_size=7, unique=True
)
LINKS = st.lists(st.integers(0, 2), min_size=3, max_size=3)


@quick
@given(LINKS, LINKS, NAMES, NAMES)
def test_ids_count_by_what_they_link_and_not_by_their_text(links, other_links, names, other_names):
    ours = conversation(links, names)
    relinked = [f"messages[{n + 2}].tool_call_id" for n in range(3) if links[n] != other_links[n]]

    assert differences(ours, conversation(links, other_names)) == []
    assert [found.path for found in differences(ours, conversation(other_links, other_names))] == relinked


@quick
@given(st.integers(0, 2), st.integers(0, 2))
def test_a_generated_id_in_app_data_is_a_link(ours, theirs):
    def pointing_at(index):
        messages = [HumanMessage("a", id=str(uuid.uuid4())) for _ in range(3)]
        return {"messages": messages, "last_read": messages[index].id}

    assert (differences(pointing_at(ours), pointing_at(theirs)) == []) == (ours == theirs)


SOME_IDS = st.sampled_from([str(uuid.UUID(int=number)) for number in range(4)])


@quick
@given(st.lists(st.tuples(SOME_IDS, SOME_IDS), min_size=1, max_size=6), st.lists(st.integers(0, 6)))
def test_a_series_of_requests_is_renamed_as_each_would_be_alone(turns, lengths):
    opening = [HumanMessage(str(number)) for number in range(20)]
    messages = [ToolMessage(f"about {mentioned}", tool_call_id=own) for own, mentioned in turns]
    series = Canonical()
    for length in [*range(len(messages) + 1), *lengths]:
        request = freeze({"messages": opening + messages[:length]})

        assert series.of(request) == canonical(request)
