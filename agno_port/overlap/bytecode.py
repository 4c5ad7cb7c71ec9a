"""What a function names and changes, read from its bytecode."""

from __future__ import annotations

import dis
import functools
import itertools
import re
from collections.abc import Callable, Collection, Iterator
from types import CodeType
from typing import Any, Literal, NamedTuple

_TAKING_METHODS = {"pop", "popitem", "popleft", "remove", "setdefault"}
_CHANGING_METHODS = {
    *("add", "append", "appendleft", "clear", "discard", "extend", "insert", "reverse", "sort", "update"),
    *_TAKING_METHODS,
}
_CHANGING_STEPS = ("STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR")
_WRITING_SQL = re.compile(r"\s*(insert|update|delete|replace)\s", re.IGNORECASE)
_NEVER_A_STAND_IN = ("str", "bytes", "list", "tuple", "set", "bool")
_MOST_CACHED = 4096  # functions

_Steps = list[dis.Instruction]


class Mention(NamedTuple):
    """A variable, and the attributes that follow it."""

    scope: Literal["global", "own", "module"]  # "own" is a parameter, a local or a variable of the closure
    name: str  # of a module that the function imports, it has the dots of a relative import
    attributes: tuple[str, ...]
    is_assigned: bool  # the last of them
    is_changed: bool  # in place, as by `x[key] = 1` or `x.append(1)`
    is_read: bool  # for more than to change it


class Summary(NamedTuple):
    """Of a function, with those that it defines."""

    mentions: list[Mention]
    words: set[str]  # all its names, and the texts that may be names
    writes_rows: bool
    names_interrupt: bool
    tested: set[str]  # names that it tests for None or for truth, as before it sets them at first use


@functools.lru_cache(_MOST_CACHED)
def summary_of(code: CodeType) -> Summary:
    bodies = list(_steps_of(code))
    steps = [step for body in bodies for step in body]
    texts = {step.argval for step in steps if step.opname == "LOAD_CONST" and type(step.argval) is str}
    names = {step.argval for step in steps if step.opname != "LOAD_CONST" and type(step.argval) is str}
    imported = dict(_imports(steps))
    tested = (one.argval for index, one in enumerate(steps) if _is_a_test(steps[index + 1 : index + 3]))
    return Summary(
        list(dict.fromkeys(mention for body in bodies for mention in _mentions(body, imported))),
        names | set(filter(str.isidentifier, texts)),
        any(map(_WRITING_SQL.match, texts)),
        "interrupt" in names,
        {name for name in tested if type(name) is str},
    )


def _mentions(steps: _Steps, imported: dict[str, tuple[str, ...]]) -> Iterator[Mention]:
    changing = {_start(step) for step in steps if _changes_a_container(step)}
    stored = {_start(step) for step in steps if step.opname.startswith("STORE_")}  # as by `count += 1`
    taking = {_start(step) for step in steps if _changes_a_container(step) and step.argval in _TAKING_METHODS}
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
        is_changed, is_read = _start(step) in changing, _start(step) not in only_written
        yield Mention(scope, root, tuple(attributes), is_assigned, is_changed, is_read)


def _imports(steps: _Steps) -> Iterator[tuple[str, tuple[str, ...]]]:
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


def identity_test_in(
    code: CodeType, stand_ins: Collection[str], counters: Collection[str], is_data: Callable[[str], bool]
) -> str | None:
    """A test that no copy or stand-in passes, and that none is told of.

    `stand_ins` are the parameters that may hold one, and `is_data` tells the globals that may be copied.
    """
    for steps in _steps_of(code):
        for index, step in enumerate(steps):
            if step.opname == "LOAD_GLOBAL" and step.argval == "type":
                if _is_type_of_a_stand_in(steps, index, stand_ins, counters):
                    return "type()"
            elif step.opname == "IS_OP":
                operand = steps[index - 1]
                is_global = operand.opname == "LOAD_GLOBAL"
                if (
                    is_data(operand.argval)
                    if is_global
                    else operand.opname.startswith(("LOAD_FAST", "BINARY_"))
                ):
                    return "`is`"
    return None


def _is_type_of_a_stand_in(
    steps: _Steps, index: int, stand_ins: Collection[str], counters: Collection[str]
) -> bool:
    ends = (at for at in range(index, len(steps)) if steps[at].opname == "CALL")
    end = next((at for at in ends if _start(steps[at]) == _start(steps[index])), index)
    use = steps[end + 1]
    if use.argval in ("__name__", *_NEVER_A_STAND_IN) or use.opname.startswith("FORMAT_"):
        return False  # a stand-in has the name of what it stands for
    named = [step.argval for step in steps[index + 1 : end] if step.opname.startswith("LOAD_")]
    has_counter = any(type(step.argval) is str and step.argval in counters for step in steps)
    return has_counter or (len(named) == 1 and named[0] in stand_ins)


def _steps_of(code: CodeType) -> Iterator[_Steps]:
    yield [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _steps_of(constant)


def _start(step: dis.Instruction) -> Any:
    """In the source. `x[key] = 1` and `x.append(1)` start where `x` does."""
    return step.positions and (step.positions.lineno, step.positions.col_offset)


def _changes_a_container(step: dis.Instruction) -> bool:
    is_method = step.opname in ("LOAD_ATTR", "LOAD_METHOD")
    return step.opname in _CHANGING_STEPS or (is_method and step.argval in _CHANGING_METHODS)


def _is_an_attribute(step: dis.Instruction) -> bool:
    return step.opname == "COPY" or step.opname.endswith(("_ATTR", "_METHOD"))


def _is_a_test(following: _Steps) -> bool:
    return any(
        step.opname.startswith("POP_JUMP") and (index == 0 or following[0].opname == "TO_BOOL")
        for index, step in enumerate(following)
    )
