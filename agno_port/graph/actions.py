"""A node or router as something the engine can call, with what it asks to be given."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from typing import Any, get_type_hints

# A parameter is injected by its name, but only if it is bare or annotated as expected. Annotations are
# compared as text, because the classes belong to libraries that may not be loaded.
_EXPECTED_ANNOTATION = {
    "config": re.compile(r"RunnableConfig|Optional\[RunnableConfig\]"),
    "writer": re.compile(r"StreamWriter|Callable\[\[Any\], None(Type)?\]"),
    "store": re.compile(r"BaseStore|Optional\[BaseStore\]"),
    "error": re.compile(r"NodeError"),
    "previous": re.compile(r".*"),
    "runtime": re.compile(r".*"),
}


class Action:
    """`func` serves sync runs. Async runs use `afunc`, or `func` on a thread."""

    __slots__ = ("afunc", "func", "injected", "is_bare", "name", "source")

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
        self.is_bare = func is not None and not injected


def is_runnable(thing: Any) -> bool:
    """Whether `thing` is a LangChain Runnable or a compiled graph."""
    return hasattr(type(thing), "ainvoke")


def as_action(thing: Any) -> Action:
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
    name = getattr(thing, "__name__", None)
    name = None if name == "<lambda>" else name
    if any(map(inspect.iscoroutinefunction, bodies)):
        return Action(thing, None, thing, injected_into(thing), name)
    return Action(thing, thing, None, injected_into(thing), name)


def hints_of(thing: Any) -> tuple[type | None, Any]:
    """The state class on a callable's first parameter, if any, and its return annotation."""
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
            or _EXPECTED_ANNOTATION[name].fullmatch(_annotation_text(parameter.annotation))
        )
    )


def _annotation_text(annotation: Any) -> str:
    if isinstance(annotation, str):
        return annotation
    text = annotation.__name__ if isinstance(annotation, type) else repr(annotation)
    return re.sub(r"^(\w+) \| None$", r"Optional[\1]", re.sub(r"\b\w+\.", "", text))
