"""The names that a graph is built from, as each engine spells them."""

from __future__ import annotations

import functools
import operator
from importlib import import_module
from typing import Annotated, Any, TypedDict

from agno_port import port
from harness.fuzz.cases import Key

_LANGGRAPH = [
    f"langgraph.{name}" for name in ("graph", "types", "channels", "managed", "config", "checkpoint.memory")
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
NATIVE = Library("agno_port", "agno_port.channels", "agno_port.checkpoint")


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
    }
    fields: dict[str, Any] = {key: kinds[key] for key in ("log", *keys)}
    if counts_steps:
        fields["remaining"] = library.RemainingSteps
    return TypedDict("State", fields, total=False)  # type: ignore[operator]


def value_for(key: Key, mark: str) -> Any:
    """A value of the key's type that tells who wrote it."""
    if key == "total":
        return sum(mark.encode())
    return [mark] if key in ("log", "optional", "delta", "archive") else mark


def _keep_recent(old: list[str], new: list[str]) -> list[str]:
    """Bounded, because a subgraph hands back the items it was given."""
    return (old + new)[-12:]


def _mix(old: int, new: int) -> int:
    """Shows the order of writes, which a sum would hide."""
    return (old * 31 + new) % 10007


def _extend(old: list[str], writes: list[list[str]]) -> list[str]:
    return functools.reduce(operator.add, writes, old)
