"""A node's state copies a field when it is first read. Nothing but the cost may show that."""

import asyncio
import copy
import dataclasses
import pickle
from dataclasses import dataclass, field

import ormsgpack
import pytest
from langchain_core.messages import HumanMessage

from agno_port import END, AgnoState, AgnoStateManager, AgnoWorkflow
from agno_port.checkpoint import InMemorySaver
from agno_port.checkpoint.codec.copies import detached


class Counted(list):
    copies = 0

    def __copy__(self):
        Counted.copies += 1
        return Counted(self)


@dataclass
class Book(AgnoState):
    count: int = 0
    rows: list = field(default_factory=list)
    notes: list | None = None


@dataclass(slots=True)
class SlottedBook(Book):
    pass


class Mixin:
    pass


@dataclass
class MixedBook(Mixin, Book):
    pass


def held():
    return {"count": 1, "rows": [{"tags": ["a"]}], "notes": ["n"]}


def state_of(manager):
    return asyncio.run(manager.get_state())


def run(manager, node):
    asyncio.run(AgnoWorkflow(manager).add_node("node", node).set_entry_point("node").ainvoke({}))


def kept_by_a_node(manager):
    kept = []
    run(manager, lambda state: kept.append(state))
    return kept[0]


def filled(cls=Book):
    manager = AgnoStateManager(cls)
    asyncio.run(manager.update_state(held()))
    return manager


@pytest.mark.parametrize("cls", [Book, SlottedBook, MixedBook])
@pytest.mark.parametrize(
    "through",
    [
        lambda state: state,
        copy.copy,
        copy.deepcopy,
        detached,
        dataclasses.replace,
        lambda state: pickle.loads(pickle.dumps(state)),
        lambda state: type(state)(**dataclasses.asdict(state)),
        lambda state: type(state)(**ormsgpack.unpackb(ormsgpack.packb(state))),
        lambda state: type(state).from_dict(state.to_dict()),
    ],
)
def test_an_unread_state_is_an_ordinary_instance_and_a_snapshot(cls, through):
    manager = filled(cls)
    state = kept_by_a_node(manager)
    asyncio.run(manager.update_state({"notes": ["later"]}))

    state = through(state)
    assert type(state) is cls and state == cls(**held())
    state.rows[0]["tags"].append("edit")
    assert state.rows == [{"tags": ["a", "edit"]}]
    assert state_of(manager).rows == held()["rows"]


def test_vars_del_and_the_class_show_no_trace_of_it():
    state = kept_by_a_node(filled())
    state.notes, state.extra = ["mine"], 1
    assert list(vars(state)) == [*vars(Book()), "extra"]
    assert (vars(state)["rows"], vars(state)["notes"]) == (held()["rows"], ["mine"])

    state = kept_by_a_node(filled())
    del state.rows
    assert not hasattr(state, "rows") and not hasattr(Book, "rows")
    assert (Book.count, Book.notes) == (0, None)


def test_a_callers_snapshot_keeps_a_message_that_a_later_node_edits():
    manager = AgnoStateManager(Book)
    asyncio.run(manager.update_state({"notes": [HumanMessage("as it was")]}))
    before = state_of(manager)
    run(manager, lambda state: setattr(state.notes[0], "content", "edited"))
    assert before.notes[0].content == "as it was"


@pytest.mark.parametrize("patched", [Book, AgnoState])
def test_a_value_that_is_set_on_the_class_does_not_hide_the_states(monkeypatch, patched):
    manager = filled()
    monkeypatch.setattr(patched, "count", 7, raising=False)
    monkeypatch.setattr(patched, "state_version", 0)
    state = kept_by_a_node(manager)
    assert state.count == 1 and state.state_version > 0


def test_from_dict_keeps_nothing_of_the_callers():
    data = held()
    state = Book.from_dict(data)
    data["rows"][0]["tags"].clear()
    assert state == Book(**held())


@pytest.mark.parametrize("saver", [None, InMemorySaver()])
def test_only_a_node_that_reads_a_field_copies_it_and_its_edit_is_dropped(saver):
    copies = []

    def returns_the_state(state):
        copies.append(Counted.copies)
        state.count += 1
        return state

    def yields_the_state(state):
        state.count += 1
        yield state
        state.count += 100

    def edits(state):
        copies.append(Counted.copies)
        state.notes.append("dropped")
        copies.append(Counted.copies)
        return {"count": state.count + 1}

    manager = AgnoStateManager(Book, saver=saver)
    workflow = AgnoWorkflow(manager).set_entry_point("a")
    workflow.add_node("a", returns_the_state).add_node("b", yields_the_state).add_node("c", edits)
    workflow.add_edge("a", "b").add_conditional_edges("b", lambda state: "c" if state.count else END)
    result = asyncio.run(workflow.ainvoke({"notes": Counted(["n"])}))

    assert (result["count"], result["notes"]) == (3, ["n"])
    assert [count - copies[0] for count in copies] == [0, 0, 1]


@pytest.mark.parametrize(
    ("edit", "is_a_change"),
    [
        (lambda row: None, False),
        (lambda row: row.update(n=float(row["n"])), True),
        (lambda row: row.update(n=row.pop("n")), True),
        (lambda row: row["tags"].append("edit"), True),
        (lambda row: row["tags"].__setitem__(0, True), True),
    ],
)
def test_an_edit_of_one_row_among_many_is_saved_only_if_the_state_is_returned(edit, is_a_change):
    def rows():
        return [{"n": n, "tags": [1]} for n in range(40)]

    def returns(state):
        edit(state.rows[33])
        return state

    saver, given, expected = InMemorySaver(), rows(), rows()
    workflow = AgnoWorkflow(manager := AgnoStateManager(Book, saver=saver)).set_entry_point("drops")
    workflow.add_node("drops", lambda state: state.rows[0]["tags"].clear() or given[1]["tags"].clear())
    workflow.add_node("returns", returns).add_edge("drops", "returns")
    asyncio.run(workflow.ainvoke({"rows": given}))["rows"][2]["tags"].clear()
    edit(expected[33])

    reopened = AgnoStateManager(Book, saver=saver)
    assert repr(state_of(manager).rows) == repr(state_of(reopened).rows) == repr(expected)
    assert ("rows" in asyncio.run(manager.get_state_history("returns"))[0].updates) == is_a_change
