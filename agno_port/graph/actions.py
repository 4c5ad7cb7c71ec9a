"""A node or router as something the engine can call, with what it asks to be given."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Container
from types import FunctionType
from typing import Any, get_type_hints

# A parameter is injected by its name, but only if it is bare or annotated as expected. Annotations are
# compared as text, because the classes belong to libraries that may not be loaded.
_EXPECTED_ANNOTATION = {
    "config": r"RunnableConfig|Optional\[RunnableConfig\]",
    "writer": r"StreamWriter|Callable\[\[Any\], None(Type)?\]",
    "store": r"BaseStore|Optional\[BaseStore\]",
    "error": r"NodeError",
    "previous": r".*",
    "runtime": r".*",
}
_INJECTABLE = frozenset(_EXPECTED_ANNOTATION)
_YIELDS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


class Action:
    """`func` serves sync runs. Async runs use `afunc`, or `func` on a thread."""

    __slots__ = ("afunc", "func", "injected", "name", "source")
    is_traced = False

    def __init__(
        self,
        source: Any,
        func: Callable[..., Any] | None,
        afunc: Callable[..., Any] | None,
        injected: tuple[str, ...],
        name: str | None,
    ) -> None:
        self.source = source
        self.func = func
        self.afunc = afunc
        self.injected = injected
        self.name = name


class TracedAction(Action):
    """One that listeners hear of under its own name, within its node."""

    __slots__ = ()
    is_traced = True


def is_runnable(thing: Any) -> bool:
    """Whether `thing` is a LangChain Runnable or a compiled graph."""
    return hasattr(type(thing), "ainvoke")


def as_action(thing: Any) -> Action:
    if _speaks_for_itself(thing) and not thing.__code__.co_flags & _YIELDS:
        code, name = thing.__code__, None if thing.__name__ == "<lambda>" else thing.__name__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        injected = () if _INJECTABLE.isdisjoint(names) else injected_into(thing)
        if code.co_flags & inspect.CO_COROUTINE:
            return Action(thing, None, thing, injected, name)
        return Action(thing, thing, None, injected, name)
    if is_runnable(thing):
        # Looked up at each call, so that a method patched after compiling is the one that runs.
        return Action(
            thing,
            lambda value, config: thing.invoke(value, config=config),
            lambda value, config: thing.ainvoke(value, config=config),
            ("config",),
            getattr(thing, "name", None),
        )
    if isinstance(thing, dict):
        from langchain_core.runnables import RunnableParallel

        return as_action(RunnableParallel(thing))
    if not callable(thing):
        raise TypeError(f"A node must be a function, a Runnable or a dict of them, not {type(thing)}")
    bodies = (thing, type(thing).__call__)
    if any(inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body) for body in bodies):
        from langchain_core.runnables import RunnableLambda

        return as_action(RunnableLambda(thing))
    action = function_action(thing)
    if getattr(thing, "__name__", "<lambda>") == "<lambda>":
        action.name = None
    return action


def function_action(function: Callable[..., Any]) -> Action:
    """It is just called, whatever else it may be, and always has a name."""
    named = function if hasattr(function, "__name__") else getattr(function, "func", None)
    name = getattr(named, "__name__", type(function).__name__)
    if any(map(inspect.iscoroutinefunction, (function, type(function).__call__))):
        return Action(function, None, function, injected_into(function), name)
    return Action(function, function, None, injected_into(function), name)


def _speaks_for_itself(thing: Any) -> bool:
    """A function that wraps none and carries no marks, so that its code tells all that `inspect` would."""
    return type(thing) is FunctionType and not thing.__dict__


def hints_of(thing: Any, schemas: Container[Any] = ()) -> tuple[type | None, Any]:
    """The state class on a callable's first parameter, if any, and its return annotation.

    `schemas` are classes that are known to have fields.
    """
    if _speaks_for_itself(thing) and thing.__code__.co_argcount:
        hints = thing.__annotations__
        for hint in hints.values():
            if not isinstance(hint, type):
                break
        else:  # nothing is left to resolve
            first = hints.get(thing.__code__.co_varnames[0])
            if first is None or (first in schemas and getattr(first, "__annotations__", None)):
                return first, hints.get("return")
    if is_runnable(thing):
        return None, None
    body = thing if inspect.isroutine(thing) else getattr(thing, "__call__", None)  # noqa: B004
    if not (inspect.isfunction(body) or inspect.ismethod(body)) or not body.__annotations__:
        return None, None
    try:
        hints = get_type_hints(body)
        first = hints.get(next(iter(inspect.signature(body).parameters), ""))
        has_fields = isinstance(first, type) and get_type_hints(first)
    except (NameError, TypeError):  # hints that cannot be resolved say nothing
        return None, None
    return (first if has_fields else None), hints.get("return")


def injected_into(func: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(
        name
        for name, parameter in inspect.signature(func).parameters.items()
        if name in _EXPECTED_ANNOTATION
        and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        and (
            (parameter.annotation is parameter.empty and name != "error")
            or re.fullmatch(_EXPECTED_ANNOTATION[name], _annotation_text(parameter.annotation))
        )
    )


def _annotation_text(annotation: Any) -> str:
    if isinstance(annotation, str):
        return annotation
    text = annotation.__name__ if isinstance(annotation, type) else repr(annotation)
    return re.sub(r"^(\w+) \| None$", r"Optional[\1]", re.sub(r"\b\w+\.", "", text))
