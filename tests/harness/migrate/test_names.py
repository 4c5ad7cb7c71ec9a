"""The name table, held to both installed libraries."""

import importlib
import inspect
import typing
import warnings

import pytest

from harness.migrate.names import EXPORTS, MOVES, NOT_TAKEN

# A `Runtime` is the engine's to make, and `reducer` is LangGraph's `operator`, in the same place.
ALSO_REQUIRED = {"Runtime": "context", "BinaryOperatorAggregate": "reducer"}
ONLY_NAMED_IN_ANNOTATIONS = {"BaseCheckpointSaver", "CompiledStateGraph"}


def load(module, name):
    with warnings.catch_warnings(action="ignore"):
        return getattr(importlib.import_module(module), name)


def parameters(thing):
    is_code = inspect.isfunction(thing) or (inspect.isclass(thing) and not typing.get_origin(thing))
    if inspect.isclass(thing) and inspect.isfunction(thing.__init__):
        return parameters(thing.__init__)[1:]
    try:
        return list(inspect.signature(thing).parameters.values()) if is_code else None
    except ValueError:  # an exception with no constructor of its own
        return None


def misfits(dotted):
    module, _, name = dotted.rpartition(".")
    theirs, ours = load(module, name), load(MOVES[dotted], name)
    if isinstance(theirs, str) and ours != theirs:
        yield "another value"
    if (given := parameters(theirs)) is None or name in ONLY_NAMED_IN_ANNOTATIONS:
        return
    if (taken := parameters(ours)) is None:
        assert issubclass(ours, Exception), dotted  # which takes any arguments by position
        return
    by_name = {p.name: p for p in taken}
    for position, p in enumerate(given):
        if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) or p.name in NOT_TAKEN.get(name, ()):
            continue
        twin = taken[position] if p.name.startswith("__") else by_name.get(p.name)  # by position only
        if twin is None:
            yield f"lacks {p.name}"
        elif p.kind < p.KEYWORD_ONLY and (twin.kind == p.KEYWORD_ONLY or taken.index(twin) != position):
            yield f"has {p.name} elsewhere"
        elif p.default is not p.empty and twin.default is p.empty and p.name != ALSO_REQUIRED.get(name):
            yield f"requires {p.name}"
    required = {
        p.name for p in taken if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }
    yield from (f"requires {one}" for one in required - {p.name for p in given} - {ALSO_REQUIRED.get(name)})


def test_every_name_is_on_both_sides_with_a_compatible_signature():
    found = {dotted.rpartition(".")[2]: list(misfits(dotted)) for dotted in MOVES}

    assert {name: faults for name, faults in found.items() if faults} == {}


def test_a_star_is_spelled_out_only_with_names_that_it_gives():
    for module, names in EXPORTS.items():
        given = {}
        with warnings.catch_warnings(action="ignore"):
            exec(f"from {module} import *", given)
        assert set(names) <= given.keys(), module


@pytest.mark.parametrize("home", sorted(set(MOVES.values())))
def test_every_public_name_that_langgraph_has_too_is_in_the_table(home):
    modules = {dotted.rpartition(".")[0] for dotted in MOVES}
    theirs = {name for module in modules for name in vars(importlib.import_module(module))}
    moved = {dotted.rpartition(".")[2] for dotted in MOVES}

    assert set(importlib.import_module(home).__all__) & theirs <= moved
