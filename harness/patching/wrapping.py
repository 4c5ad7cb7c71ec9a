"""Ways of getting between the app and a library without changing the objects that the app holds.

Methods are wrapped on their classes, so the app's instances keep their types. A library that the app may
never use is patched only when it is imported. A function that the app may already hold has its code replaced.
All of it goes through the registry, and can be undone.
"""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any

import wrapt

from harness.patching.registry import deferred, patch, patch_slot

Wrap = Callable[[Callable[..., Any]], Callable[..., Any]]

# From Python 3.14 an annotation is evaluated when it is read, and may name what only a type checker imports.
if sys.version_info >= (3, 14):
    from annotationlib import Format

    signature_of = functools.partial(inspect.signature, annotation_format=Format.FORWARDREF)
    annotations_of = functools.partial(inspect.get_annotations, format=Format.FORWARDREF)
else:
    signature_of, annotations_of = inspect.signature, inspect.get_annotations


def when_imported(module: str, hook: Callable[[Any], object]) -> None:
    """Call `hook` with the module now if it is loaded, or else as soon as the app imports it."""
    wrapt.register_post_import_hook(deferred(hook), module)


def wrap_method(owner: Any, name: str, through: Callable[..., Any]) -> None:
    """Replace a method or a module's function by `through(original, ...)`."""
    original = getattr(owner, name)

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return through(original, *args, **kwargs)

    patch(owner, name, functools.wraps(original)(wrapper))


def wrap_in_subclasses(base: Any, wraps: Mapping[str, Wrap]) -> None:
    """Wrap methods on every subclass of a LangChain base class, present and future.

    The objects keep their own classes, and the wrappers sit below the base class's callbacks.
    """
    wrappers: set[Any] = set()

    def wrap_overrides(cls: Any) -> None:
        for name, wrap in wraps.items():
            method = getattr(cls, name)
            # An inherited default stays as it is: LangChain tells what a class can do by its overrides.
            if method is not getattr(base, name) and method not in wrappers:
                if isinstance(inspect.getattr_static(cls, name), (staticmethod, classmethod)):
                    method = _taking_self(method)
                wrapper = functools.wraps(method)(wrap(method))
                wrappers.add(wrapper)
                patch(cls, name, wrapper)

    on_subclasses(base, wrap_overrides)


def on_subclasses(base: Any, visit: Callable[[Any], object]) -> None:
    """Call `visit` with every subclass of `base`, present and future."""
    hook = "__pydantic_init_subclass__" if hasattr(base, "model_fields") else "__init_subclass__"
    own, visit_later = vars(base).get(hook), deferred(visit)

    def on_subclass(cls: Any, /, **options: Any) -> None:
        inherited = getattr(super(base, cls), hook) if own is None else own.__get__(None, cls)
        inherited(**options)
        visit_later(cls)

    patch(base, hook, classmethod(on_subclass))
    present = list(base.__subclasses__())
    for cls in present:
        present += [subclass for subclass in cls.__subclasses__() if subclass not in present]
        visit(cls)


def _taking_self(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(_: Any, /, *args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    self = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    signature = signature_of(function)
    method.__signature__ = signature.replace(  # type: ignore[attr-defined]
        parameters=[self, *signature.parameters.values()]
    )
    return functools.wraps(function)(method)


def copy_of(function: types.FunctionType) -> types.FunctionType:
    """A function with the same code, which `redirect` of the original leaves alone."""
    copy = types.FunctionType(
        function.__code__,
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    annotations = "__annotate__" if getattr(function, "__annotate__", None) else "__annotations__"
    setattr(copy, annotations, getattr(function, annotations))
    vars(copy).update(vars(function))
    return copy


def redirect(function: types.FunctionType, to: Callable[..., Any], *, is_async: bool) -> None:
    """Make every call of `function` go to `to`, by changing the function object itself.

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
    code = next(c for c in scope["outer"].__code__.co_consts if isinstance(c, types.CodeType))
    patch_slot(function, "__code__", code)
    patch_slot(function, "__kwdefaults__", {"_agno_port_tape": to})
