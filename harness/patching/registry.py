"""The one way in which the judge changes Python or another library, so that every change can be undone.

A child process keeps its patches until it ends. A process that lives on, such as pytest's, makes them inside
`undoing()`. The judge never patches its own objects: those are given their collaborators.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_ABSENT = object()
_open: list[ExitStack] = []


def patch(owner: object, name: str, value: object) -> None:
    """Set an attribute of a class, a module or an instance."""
    original = vars(owner).get(name, _ABSENT)
    setattr(owner, name, value)
    on_undo(lambda: delattr(owner, name) if original is _ABSENT else setattr(owner, name, original))


def on_undo(undo: Callable[[], object]) -> None:
    """For a change that is not an attribute, such as an entry in a list of hooks."""
    if _open:
        _open[-1].callback(undo)


@contextmanager
def undoing() -> Iterator[None]:
    """Undo, last first, all that any thread patches meanwhile."""
    with ExitStack() as stack:
        _open.append(stack)
        stack.callback(_open.remove, stack)
        yield
