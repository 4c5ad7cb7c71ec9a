"""Tests in the app's code that no copy or stand-in passes, and that none is told of."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from types import CodeType
from typing import Any

from agno_port.graph.plan import Node
from agno_port.overlap.app_code import reach_of
from agno_port.overlap.bytecode import Steps, start, steps_of
from agno_port.overlap.lookup import parameters_of
from agno_port.overlap.reach import Way
from agno_port.overlap.values import parts_of

_NEVER_A_STAND_IN = ("str", "bytes", "list", "tuple", "set", "bool")


def identity_test_in(node: Node, counters: Collection[str]) -> str | None:
    """In the node, a router or a function that one calls."""
    for function in reach_of([node], Way.NODE).functions:
        is_data = functools.partial(_is_data, function.__globals__)
        if test := _test_in(function.__code__, parameters_of(function), counters, is_data):
            return f"{test} in {function.__name__}()"
    return None


def _is_data(variables: dict[str, Any], name: str) -> bool:
    return parts_of(variables.get(name)) is not None


def _test_in(
    code: CodeType, stand_ins: Collection[str], counters: Collection[str], is_data: Callable[[str], bool]
) -> str | None:
    """`stand_ins` are the parameters that may hold one. `is_data` tells the globals that may be copied."""
    for steps in steps_of(code):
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
    steps: Steps, index: int, stand_ins: Collection[str], counters: Collection[str]
) -> bool:
    ends = (at for at in range(index, len(steps)) if steps[at].opname == "CALL")
    end = next((at for at in ends if start(steps[at]) == start(steps[index])), index)
    use = steps[end + 1]
    if use.argval in ("__name__", *_NEVER_A_STAND_IN) or use.opname.startswith("FORMAT_"):
        return False  # a stand-in has the name of what it stands for
    named = [step.argval for step in steps[index + 1 : end] if step.opname.startswith("LOAD_")]
    has_counter = any(type(step.argval) is str and step.argval in counters for step in steps)
    return has_counter or (len(named) == 1 and named[0] in stand_ins)
