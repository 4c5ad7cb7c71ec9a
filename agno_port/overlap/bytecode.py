"""What a function names and changes, read from its bytecode."""

from __future__ import annotations

import dis
import functools
import itertools
import re
from collections.abc import Iterator
from types import CodeType
from typing import Any, Literal, NamedTuple

_TAKING_METHODS = {"pop", "popitem", "popleft", "remove", "setdefault"}
_CHANGING_METHODS = {
    *("add", "append", "appendleft", "clear", "discard", "extend", "insert", "reverse", "sort", "update"),
    *("cache_clear", "put", "set"),
    *_TAKING_METHODS,
}
_CHANGING_STEPS = ("STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR", "STORE_ATTR", "DELETE_ATTR")
_STORED_NAMES = ("STORE_GLOBAL", "STORE_DEREF")
_WRITING_SQL = re.compile(
    r"\s*((insert|replace|update)\s+(into|or)\s|delete\s+from\s|update\s+(\S+\s+set\s|$))", re.IGNORECASE
)
_MOST_CACHED = 4096  # functions

Steps = list[dis.Instruction]


class Mention(NamedTuple):
    """A variable, and the attributes that follow it."""

    scope: Literal["global", "own", "module"]  # "own" is a parameter, a local or a variable of the closure
    name: str  # of a module that the function imports, it has the dots of a relative import
    attributes: tuple[str, ...]
    is_assigned: bool  # the last of them
    is_changed: bool  # in place, as by `x[key] = 1`, `x.name = 1` or `x.append(1)`
    is_read: bool  # for more than to change it


class Summary(NamedTuple):
    """Of a function, with those that it defines."""

    mentions: list[Mention]
    words: set[str]  # all its names, and the texts that may be names
    changed_words: set[str]  # the attributes that it sets or changes in place, of whatever object
    writes_rows: bool
    names_interrupt: bool
    tested: set[str]  # names that it tests for None or for truth, as before it sets them at first use


@functools.lru_cache(_MOST_CACHED)
def summary_of(code: CodeType) -> Summary:
    bodies = list(steps_of(code))
    steps = [step for body in bodies for step in body]
    texts = {step.argval for step in steps if step.opname == "LOAD_CONST" and type(step.argval) is str}
    names = {step.argval for step in steps if step.opname != "LOAD_CONST" and type(step.argval) is str}
    imported = dict(_imports(steps))
    tested = (one.argval for index, one in enumerate(steps) if _is_a_test(steps[index + 1 : index + 3]))
    changing = {start(step) for step in steps if _changes_in_place(step)}
    return Summary(
        list(dict.fromkeys(mention for body in bodies for mention in _mentions(body, imported))),
        names | set(filter(str.isidentifier, texts)),
        {step.argval for step in steps if step.opname.endswith("_ATTR") and start(step) in changing},
        any(map(_WRITING_SQL.match, texts)),
        "interrupt" in names,
        {name for name in tested if type(name) is str} | (texts if "hasattr" in names else set()),
    )


def _mentions(steps: Steps, imported: dict[str, tuple[str, ...]]) -> Iterator[Mention]:
    changes = list(_direct_changes(steps))
    changing = set(map(start, changes))
    stored = {start(step) for step in steps if step.opname.endswith(_STORED_NAMES)}  # as by `count += 1`
    taking = {start(step) for step in changes if step.argval in _TAKING_METHODS}
    only_written = (changing | stored) - taking
    for index, step in enumerate(steps):
        kind, name = step.opname, step.argval
        is_own = kind.startswith("LOAD_FAST") or kind.endswith(("_DEREF", "_LOAD_FAST"))
        if not (is_own or kind.endswith("_GLOBAL")):
            continue
        is_loaded = "LOAD_" in kind
        following = list(itertools.takewhile(_is_an_attribute, steps[index + 1 :] if is_loaded else ()))
        # `x.count += 1` copies `x`, and then reads the attribute and stores it.
        is_augmented = [one.opname for one in following[-2:]] == ["COPY", "LOAD_ATTR"]
        named = [one for one in following if one.opname != "COPY"]
        is_assigned = is_augmented or not (named[-1].opname.startswith("LOAD_") if named else is_loaded)
        *first, name = name if type(name) is tuple else [name]  # Python 3.13 loads two in one step
        yield from (Mention("own", one, (), False, False, True) for one in first)
        root, *attributes = imported[name] if is_own and name in imported else [name]
        attributes += [one.argval for one in named]
        scope: Any = "global" if not is_own else "module" if name in imported else "own"
        place = start(named[0] if first and named else step)  # a double step has the place of its first
        yield Mention(
            scope, root, tuple(attributes), is_assigned, place in changing, place not in only_written
        )


def _direct_changes(steps: Steps) -> Iterator[dis.Instruction]:
    """Not those to the result of a call, as in `x.copy().pop()`."""
    called = set()
    for step in steps:
        if step.opname.startswith("CALL"):
            called.add(start(step))
        elif _changes_in_place(step) and start(step) not in called:
            yield step


def _imports(steps: Steps) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each name that an import binds, with the module and the attributes that lead to its value."""
    module, is_from = "", False
    path: list[str] | None = None
    for index, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level, is_from = steps[index - 2].argval, steps[index - 1].argval is not None
            module, path = "." * level + step.argval if is_from else step.argval.partition(".")[0], []
        elif step.opname == "IMPORT_FROM":
            path = [*(() if is_from else path or ()), step.argval]
        elif step.opname.startswith("STORE_") and path is not None:
            yield step.argval[0] if type(step.argval) is tuple else step.argval, (module, *path)
            path = None


def steps_of(code: CodeType) -> Iterator[Steps]:
    yield [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from steps_of(constant)


def start(step: dis.Instruction) -> Any:
    """In the source. `x[key] = 1` and `x.append(1)` start where `x` does."""
    return step.positions and (step.positions.lineno, step.positions.col_offset)


def _changes_in_place(step: dis.Instruction) -> bool:
    is_method = step.opname in ("LOAD_ATTR", "LOAD_METHOD")
    return step.opname in _CHANGING_STEPS or (is_method and step.argval in _CHANGING_METHODS)


def _is_an_attribute(step: dis.Instruction) -> bool:
    return step.opname == "COPY" or step.opname.endswith(("_ATTR", "_METHOD"))


def _is_a_test(following: Steps) -> bool:
    return any(
        step.opname.startswith("POP_JUMP") and (index == 0 or following[0].opname == "TO_BOOL")
        for index, step in enumerate(following)
    )
