"""The seam for functions named with `--capture`."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable
from typing import Any

from harness.errors import BadInput
from harness.replay.arguments import freeze_argument, freeze_handle
from harness.replay.tape import Codec, Request, Tape


def capture(tape: Tape, name: str, found: Any) -> None:
    """Send every call of the function `found` through `tape`."""
    function = getattr(found, "__func__", found)
    if not inspect.isfunction(function):
        function = inspect.unwrap(function)  # a cache, for one, wraps it in an object
    if not inspect.isfunction(function):
        raise BadInput(f"--capture {name}: not a Python function or method; name one that calls it")
    original = _copy_of(function)
    signature = inspect.signature(original, follow_wrapped=False)
    is_async = inspect.iscoroutinefunction(original)
    way: Callable[..., Any] = tape.acall if is_async else tape.call
    if inspect.isgeneratorfunction(original):
        way = tape.stream
    elif inspect.isasyncgenfunction(original):
        way = tape.astream

    def through_tape(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = {
            parameter: freeze_handle(value) if parameter in ("self", "cls") else freeze_argument(value)
            for parameter, value in bound.arguments.items()
        }
        return way(Request("function", name, {"args": arguments}, Codec()), lambda: original(*args, **kwargs))

    _redirect(function, through_tape, is_async=is_async)
    function.__wrapped__ = original  # type: ignore[attr-defined]


def _copy_of(function: types.FunctionType) -> types.FunctionType:
    copy = types.FunctionType(
        function.__code__,
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    copy.__annotations__ = function.__annotations__
    vars(copy).update(vars(function))
    return copy


def _redirect(function: types.FunctionType, to: Callable[..., Any], *, is_async: bool) -> None:
    """Change the function object itself.

    By now the app may hold it under other names, in tables of vendors or inside tools, where replacing
    a module attribute would not reach. New code must have as many free variables as the old.
    """
    cells = "".join(f"cell{index}," for index in range(len(function.__code__.co_freevars)))
    define, wait = ("async def", "await") if is_async else ("def", "")
    scope: dict[str, Any] = {}
    exec(
        f"def outer({cells}):\n"
        f"    {define} captured(*args, _agno_port_tape, **kwargs):\n"
        f"        if False: ({cells})\n"
        f"        return {wait} _agno_port_tape(*args, **kwargs)\n",
        scope,
    )
    function.__code__ = next(c for c in scope["outer"].__code__.co_consts if isinstance(c, types.CodeType))
    function.__kwdefaults__ = {"_agno_port_tape": to}
