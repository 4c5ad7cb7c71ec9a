"""One audit hook for the whole process. Python calls each hook for every event, even for `id()`."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any

from harness.patching.registry import on_undo

AuditListener = Callable[[str, tuple[Any, ...]], None]

_listeners: dict[str, list[AuditListener]] = {}


def listen(events: Iterable[str], listener: AuditListener) -> None:
    _add_hook()
    for event in events:
        _listeners.setdefault(event, []).append(listener)
        on_undo(functools.partial(_listeners[event].remove, listener))


@functools.cache
def _add_hook() -> None:
    """Python cannot take an audit hook out again, but without listeners this one does nothing."""
    sys.addaudithook(_dispatch)


def _dispatch(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _listeners:
        for listener in _listeners[event]:
            listener(event, arguments)
