"""How the engine gets along with another framework's objects in the same process.

An app that is half migrated mixes both libraries: our `StateGraph` with LangGraph's `Command`, or
LangGraph's `except GraphRecursionError` around a ported graph. The core asks the current dialect
about such objects. A bridge supplies a richer dialect once its framework has been imported.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TypeVar

from agno_port.control import Command, Overwrite, Send
from agno_port.errors import GraphBubbleUp, GraphInterrupt, ParentCommand

Error = TypeVar("Error", bound=BaseException)


class Dialect:
    """The engine on its own."""

    sends: tuple[type[Any], ...] = (Send,)
    commands: tuple[type[Any], ...] = (Command,)
    overwrites: tuple[type[Any], ...] = (Overwrite,)
    bubble_ups: tuple[type[Exception], ...] = (GraphBubbleUp,)
    interrupts: tuple[type[Exception], ...] = (GraphInterrupt,)
    parent_commands: tuple[type[Exception], ...] = (ParentCommand,)

    # Where a task's `configurable` keeps its runtime, its id, and a function that reads the state.
    runtime_key = "__runtime"
    task_key = "__task_id"
    state_key = "__read_state"

    def error(self, kind: type[Error]) -> type[Error]:
        """The class to raise so that handlers written for either library catch it."""
        return kind

    def adopt(self, marker: Any) -> Any:
        """Our equivalent of a channel, managed value or reducer found in an annotation."""
        return marker

    def export(self, command: Any) -> Any:
        """`command` in a form that a calling graph of either library understands."""
        return command

    def furnish(self, configurable: dict[str, Any], scope: Any) -> None:
        """Add what the other framework's helpers look for in a task's config."""


_current = Dialect()
_waiting: dict[str, Callable[[], Dialect]] = {}


def offer(module: str, load: Callable[[], Dialect]) -> None:
    """Switch to `load()` as soon as `module` is found imported."""
    _waiting[module] = load


def current() -> Dialect:
    global _current
    for module in tuple(_waiting):
        if module in sys.modules and (load := _waiting.get(module)):
            _current = load()
            _waiting.pop(module, None)
    return _current
