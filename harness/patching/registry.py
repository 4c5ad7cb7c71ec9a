"""The one way in which the judge changes Python or another library, so that every change can be undone.

A child process keeps its patches until it ends. A process that lives on, such as pytest's, makes them inside
`undoing()`. The judge never patches its own objects: those are given their collaborators.

Some patches are made late: when the app imports a library, or defines a subclass. The hook that makes them is
wrapped in `deferred`, which ties them to the `undoing()` block in which the hook was set, or to none.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

_T = TypeVar("_T")
_ABSENT = object()
_open: list[ExitStack] = []
_in_hook = threading.local()  # while a deferred hook runs, `block` is the one that it was set in


def patch(owner: object, name: str, value: object) -> None:
    """Set an attribute of a class, a module or an instance."""
    original = vars(owner).get(name, _ABSENT)
    setattr(owner, name, value)
    on_undo(lambda: delattr(owner, name) if original is _ABSENT else setattr(owner, name, original))


def patch_slot(owner: object, name: str, value: object) -> None:
    """Set an attribute that is not kept in `vars(owner)`, such as `__code__` or `__class__`."""
    original = getattr(owner, name)
    setattr(owner, name, value)
    on_undo(lambda: setattr(owner, name, original))


@contextmanager
def patched(owner: object, name: str, value: object) -> Iterator[None]:
    """Replace an attribute for one `with` block. Unlike `undoing`, it leaves other patches as they are."""
    original = vars(owner)[name]
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def on_undo(undo: Callable[[], object]) -> None:
    """Register the undoing of a change that is not an attribute, such as an entry in a list of hooks."""
    if (block := _current_block()) is not None:
        block.callback(undo)


def deferred(hook: Callable[[_T], object]) -> Callable[[_T], None]:
    """Wrap a hook that patches later. Its patches are undone with those made now; then it is inert."""
    block = _current_block()

    def run(subject: _T) -> None:
        if block is not None and block not in _open:
            return
        outer = vars(_in_hook).copy()
        _in_hook.block = block
        try:
            hook(subject)
        finally:
            del _in_hook.block
            vars(_in_hook).update(outer)

    return run


@contextmanager
def undoing() -> Iterator[None]:
    """Undo, last first, all that any thread patches meanwhile."""
    with ExitStack() as block:
        _open.append(block)
        try:
            yield
        finally:
            _open.remove(block)


def _current_block() -> ExitStack | None:
    return getattr(_in_hook, "block", _open[-1] if _open else None)
