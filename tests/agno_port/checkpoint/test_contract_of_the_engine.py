"""The engine's tests of checkpoints, interrupts and subgraphs, with a database for their InMemorySaver."""

from itertools import product

import pytest

import agno_port.checkpoint
from tests.agno_port import arms
from tests.agno_port.runtime import test_checkpoints, test_interrupts, test_subgraphs


def calls_of(test):
    """The arguments that pytest would call it with."""
    choices = []
    for mark in getattr(test, "pytestmark", ()):
        names, rows = mark.args
        choices.append(
            [{names: row} if isinstance(names, str) else dict(zip(names, row, strict=True)) for row in rows]
        )
    return [{name: value for part in parts for name, value in part.items()} for parts in product(*choices)]


@pytest.mark.parametrize(
    "module", [test_checkpoints, test_interrupts, test_subgraphs], ids=lambda m: m.__name__
)
def test_the_native_arms_give_the_same(module, open_saver, monkeypatch):
    saver, check, uses = open_saver(), arms.check, []

    def emptied():
        uses.append(saver.list_threads())
        saver.prune(uses[-1], strategy="delete")
        return saver

    def check_natively(case, expected, given=arms.ARMS):
        check(case, expected, [arm for arm in given if arm.engine == "native"])

    monkeypatch.setattr(agno_port.checkpoint, "InMemorySaver", emptied)
    for user in (arms, module):
        monkeypatch.setattr(user, "check", check_natively, raising=False)
    for name, test in vars(module).items():
        if name.startswith("test_"):
            for arguments in calls_of(test):
                print(name, arguments)  # a failure's output ends with its case
                test(**arguments)

    assert sum(map(bool, uses)) >= 8, "the cases did not reach this saver"
