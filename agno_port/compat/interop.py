"""How the engine gets along with another framework's objects in the same process.

An app that is half migrated mixes both libraries: our `StateGraph` with LangGraph's `Command`, or
LangGraph's `except GraphRecursionError` around a ported graph. The core asks the current `Interop`
about such objects. A bridge supplies a subclass once its framework has been imported.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from importlib import import_module
from typing import Any, TypeVar

from agno_port.compat.constants import KEY_PREFIX
from agno_port.control import Command, Overwrite, Send
from agno_port.errors import (
    GraphBubbleUp,
    GraphDrained,
    GraphInterrupt,
    InvalidUpdateError,
    ParentCommand,
    UnsupportedFeatureError,
)

Error = TypeVar("Error", bound=BaseException)


class ConfigKeys:
    """Where a task's `configurable` keeps what its helpers and the graphs it calls need."""

    def __init__(self, prefix: str) -> None:
        self.task_id = f"{prefix}task_id"
        self.runtime = f"{prefix}runtime"
        self.scratchpad = f"{prefix}scratchpad"
        self.read = f"{prefix}read"
        self.read_state = f"{prefix}read_state"
        self.send = f"{prefix}send"
        self.call = f"{prefix}call"
        self.node_error = f"{prefix}node_error"
        self.checkpointer = f"{prefix}checkpointer"
        self.cache = f"{prefix}cache"
        self.stream = f"{prefix}stream"
        self.durability = f"{prefix}durability"
        self.resuming = f"{prefix}resuming"
        self.resume_map = f"{prefix}resume_map"
        self.replay_state = f"{prefix}replay_state"
        self.node_finished = f"{prefix}node_finished"  # a server counts nodes with it


class RewindState:
    """A rerun from an old checkpoint, which takes each subgraph back to that time too, once."""

    def __init__(self, checkpoint_id: str) -> None:
        self.checkpoint_id = checkpoint_id
        self.visited: set[str] = set()


class Interop:
    """What the engine asks about foreign objects. This base class knows only the engine's own.

    `run` is a `Run` and `scope` a `TaskScope`. Those import this module, so only a subclass can name them.
    """

    sends: tuple[type[Any], ...] = (Send,)
    commands: tuple[type[Any], ...] = (Command,)
    overwrites: tuple[type[Any], ...] = (Overwrite,)
    bubble_ups: tuple[type[Exception], ...] = (GraphBubbleUp,)
    interrupts: tuple[type[Exception], ...] = (GraphInterrupt,)
    drains: tuple[type[Exception], ...] = (GraphDrained,)
    parent_commands: tuple[type[Exception], ...] = (ParentCommand,)

    keys = ConfigKeys(KEY_PREFIX)
    invalid_resume_mark = "_is_refused_answer"  # the attribute of an error from `response_schema`

    def error(self, kind: type[Error]) -> type[Error]:
        """The class to raise so that handlers written for either library catch it."""
        return kind

    def adopt(self, marker: Any) -> Any:
        """Our equivalent of a channel, managed value, reducer or saver of the other framework."""
        return marker

    def export(self, value: Any) -> Any:
        """A Command or an Interrupt in a form that a calling graph of either library understands."""
        return value

    def inject_config(self, configurable: dict[str, Any], scope: Any) -> None:
        """Add what the other framework's helpers look for in a task's config."""

    def interrupt_ids(self, namespace: str, answered: int) -> tuple[str, ...]:
        """The ids that the other framework's `interrupt()` gives an interrupt."""
        return ()

    def check_resume(self, run: Any, answered: Collection[str] | None, pending: set[str]) -> None:
        """Raise if the other framework's server would. `answered` are the ids, if the answer has any."""

    def attempt_observer(self, scope: Any, policy: Any) -> Any:
        """What tells the other framework's server how an attempt with a timeout goes, if it asks."""

    def start_replay(self, checkpoint_id: str) -> Any:
        return RewindState(checkpoint_id)

    def visited_in(self, replay: Any) -> set[str]:
        visited: set[str] = replay.visited
        return visited

    async def announce(self, run: Any, status: str, interrupts: tuple[Any, ...] | None) -> None:
        """Tell the other framework's listeners of a pause or, with no `interrupts`, of a resume."""

    def message_listeners(self, run: Any, own: Any) -> list[Any]:
        """The handlers of the `messages` stream: our `own`, or those that the other framework needs."""
        return [own]

    def stream_events(self, graph: Any, input: Any, config: Any, options: Any, *, is_async: bool) -> Any:
        """The run as events of the other framework's own protocol."""
        raise UnsupportedFeatureError("stream_events(version='v3') without LangGraph installed")

    def no_callbacks(self) -> Any:
        """A task's `callbacks` when nobody listens."""
        return None

    def push_message(self, handlers: Any, message: Any) -> None:
        """Add to the `messages` stream of a run of the other framework's, if `handlers` has its listener."""

    def tool_writers(self) -> tuple[Any, ...]:
        """The context variables in which the other framework's tools look for their output writer."""
        return ()


_current = Interop()
_waiting: dict[str, Callable[[], Interop]] = {}


def switch_when_imported(modules: tuple[str, ...], load: Callable[[], Interop]) -> None:
    """Switch to `load()` as soon as one of `modules` is found imported."""
    _waiting.update(dict.fromkeys(modules, load))


def current() -> Interop:
    global _current
    for module in tuple(_waiting) if _waiting else ():
        if module in sys.modules and (load := _waiting.get(module)):
            _current = load()
            _waiting.clear()
    return _current


def any_installed() -> Interop:
    """`current()`, once the frameworks that it waits for have been imported, if they can be."""
    for module in tuple(_waiting):
        with suppress(ModuleNotFoundError):
            import_module(module)
    return current()


def invalid_update(message: str) -> Exception:
    return current().error(InvalidUpdateError)(message)
