"""Many containers are copied a level at a time, which must come to what `deepcopy` gives."""

import copy
from collections import OrderedDict

import pytest

from agno_port.checkpoint.codec.copies import detached
from agno_port.workflow.field_copies import FieldCopier

MANY = range(40)


def containers_in(value, found):
    """Each time that one is met, in order."""
    if isinstance(value, (dict, list, set, tuple)):
        is_new = not any(value is one for one in found)
        found.append(value)
        for item in (value.values() if isinstance(value, dict) else value) if is_new else ():
            containers_in(item, found)
    return found


def structure_of(value):
    ids = list(map(id, containers_in(value, [])))
    return repr(value), list(map(ids.index, ids))


def with_cycles():
    rows = [{"n": n} for n in MANY]
    for row in rows:
        row |= {"all": rows, "me": row}
    return rows[:20]


def through_a_state(value):
    copier = FieldCopier()
    [held] = copier.all_in({"key": value}).values()
    earlier, later = copier.out("key", held), copier.out("key", held)
    found = [containers_in(one, []) for one in (value, held, earlier, later)]
    assert len({id(part) for one in found for part in one}) == 4 * len(set(map(id, found[0])))
    return later


SHARED = ["shared"]
ROWS = [{"n": n, "tags": [n]} for n in MANY]


@pytest.mark.parametrize(
    "value",
    [
        ROWS,
        dict(enumerate(ROWS)),
        [ROWS[3], ROWS, ROWS[5]["tags"], ROWS[::-1]],
        [{"tags": SHARED} for _ in MANY],
        [{"a": [1], "b": 2} if n % 2 else {"b": [1], "a": {n}} for n in MANY],
        [{f"key{n}": [n]} for n in MANY],
        [{"a": 1} | ({"b": [n]} if n == 39 else {}) for n in MANY],
        [[{"n": [n]} for _ in range(n % 3)] for n in MANY],
        [*ROWS, OrderedDict(a=[1]), None],
        [{} for _ in MANY],
        {"deep": [{"n": n, "or": [n] if n % 2 else {"n": [n]} if n % 4 else None} for n in MANY], "b": [1]},
        [{"pair": (n, [n])} for n in MANY],
    ],
)
@pytest.mark.parametrize("copied", [detached, through_a_state])
def test_a_copy_has_the_same_structure_and_shares_nothing(value, copied):
    duplicate = copied(value)
    assert structure_of(duplicate) == structure_of(copy.deepcopy(value))
    assert set(map(id, containers_in(duplicate, []))).isdisjoint(map(id, containers_in(value, [])))


def test_rows_may_hold_themselves():
    rows = with_cycles()
    copies = detached(rows)
    assert all(row["me"] is row is row["all"][row["n"]] is not rows[row["n"]] for row in copies)
