"""The names that a graph is built from, as each engine spells them."""

from __future__ import annotations

import functools
import operator
import zlib
from importlib import import_module
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage, RemoveMessage

from agno_port import REMOVE_ALL_MESSAGES, port
from harness.fuzz.cases import Key

_LANGGRAPH = [
    f"langgraph.{name}"
    for name in (
        "graph",
        "types",
        "channels",
        "managed",
        "config",
        "func",
        "checkpoint.memory",
        "cache.memory",
    )
]


class Library:
    """Any other attribute is that name in the engine's modules."""

    def __init__(self, *modules: str, ports: bool = False) -> None:
        self._modules = [import_module(name) for name in modules]
        self._ports = ports

    def __getattr__(self, name: str) -> Any:
        for module in self._modules:
            if hasattr(module, name):
                setattr(self, name, getattr(module, name))
                return getattr(module, name)
        raise AttributeError(name)

    def runnable(self, compiled: Any) -> Any:
        return port(compiled) if self._ports else compiled


LANGGRAPH = Library(*_LANGGRAPH)
PORTED = Library(*_LANGGRAPH, ports=True)
NATIVE = Library("agno_port", "agno_port.channels", "agno_port.checkpoint", "agno_port.cache")


@functools.cache
def schema(library: Library, keys: tuple[Key, ...], counts_steps: bool) -> Any:
    kinds = {
        "log": Annotated[list, _keep_recent],
        "total": Annotated[int, _mix],
        "optional": Annotated[list | None, _keep_recent],
        "plain": str,
        "ephemeral": Annotated[str, library.EphemeralValue],
        "any": Annotated[str, library.AnyValue],
        "topic": Annotated[list, library.Topic(str)],
        "archive": Annotated[list, library.Topic(str, accumulate=True)],
        "untracked": Annotated[str, library.UntrackedValue],
        "delta": Annotated[list, library.DeltaChannel(_extend, snapshot_frequency=3)],
        "messages": Annotated[list, library.add_messages],
    }
    fields: dict[str, Any] = {key: kinds[key] for key in ("log", *keys)}
    if counts_steps:
        fields["remaining"] = library.RemainingSteps
    return TypedDict("State", fields, total=False)  # type: ignore[operator]


def value_for(key: Key, mark: str) -> Any:
    """A value of the key's type that tells who wrote it."""
    if key == "total":
        return sum(mark.encode())
    if key == "messages":
        return _messages(mark)
    return [mark] if key in ("log", "optional", "delta", "archive") else mark


def _messages(mark: str) -> Any:
    """Each form of a write. The few ids recur, so that messages replace and remove each other."""
    kind, id = divmod(zlib.crc32(mark.encode()) % 24, 3)
    named = AIMessage(mark, id=f"message {id}")
    return (
        [AIMessage(mark)],
        [named],
        named,
        [["user", mark], named],
        [{"role": "user", "content": mark, "id": named.id}],
        mark,
        [named, RemoveMessage(f"message {id}"), AIMessage(mark)],
        [RemoveMessage(REMOVE_ALL_MESSAGES), named],
    )[kind]


def _keep_recent(old: list[str], new: list[str]) -> list[str]:
    """Bounded, because a subgraph hands back the items it was given."""
    return (old + new)[-12:]


def _mix(old: int, new: int) -> int:
    """Shows the order of writes, which a sum would hide."""
    return (old * 31 + new) % 10007


def _extend(old: list[str], writes: list[list[str]]) -> list[str]:
    return functools.reduce(operator.add, writes, old)
