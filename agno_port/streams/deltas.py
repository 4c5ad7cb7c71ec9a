"""States as what changed between them, and back."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterable, Iterator, Mapping
from copy import deepcopy
from typing import Any

from agno_port.streams.stream import OwnedSource, Stream

_VERSION = 1


def state_deltas(source: AsyncIterable[Mapping[str, Any]]) -> Stream[dict[str, Any]]:
    """A delta for each state. Of a list or text that grew, it holds only the new part.

    The state's values must allow `deepcopy`. A change in the order of a dict's keys is not sent.
    """
    states = OwnedSource(source)
    return Stream(_deltas(states), states)


def apply_deltas(source: AsyncIterable[Mapping[str, Any]]) -> Stream[dict[str, Any]]:
    """The inverse of `state_deltas`: the whole state after each delta.

    A delta that is lost, repeated or out of order raises `ValueError`.
    """
    deltas = OwnedSource(source)
    return Stream(_states(deltas), deltas)


async def _deltas(states: OwnedSource[Mapping[str, Any]]) -> AsyncGenerator[dict[str, Any], None]:
    # A copy of what the receiver has. Nodes change values in place, so the last state itself is no record.
    known: dict[str, Any] = {}
    index = 0
    async for state in states:
        if not isinstance(state, Mapping):
            raise TypeError(f"Expected a state as a dict, but the source gave {type(state).__name__}")
        changes = deepcopy(list(_dict_changes(known, state, [])))
        for change in changes:
            _apply(known, *_own_containers(deepcopy(change)))  # deepcopy alone would keep aliases
        yield {"version": _VERSION, "index": index, "changes": changes}
        index += 1


async def _states(deltas: OwnedSource[Mapping[str, Any]]) -> AsyncGenerator[dict[str, Any], None]:
    state: dict[str, Any] = {}
    index = 0
    async for delta in deltas:
        if not isinstance(delta, Mapping) or delta.get("version") != _VERSION:
            raise ValueError(f"Expected a delta of version {_VERSION}, as state_deltas makes them")
        if delta.get("index") != index:
            raise ValueError(f"Expected delta {index} but got {delta.get('index')}: one is lost or repeated")
        try:
            for change in delta["changes"]:
                _apply(state, *_own_containers(change))
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(f"Delta {index} does not fit the state before it: {error!r}") from error
        yield _own_containers(state)
        index += 1


def _changes(old: Any, new: Any, path: list[Any]) -> Iterator[list[Any]]:
    kind = type(new)
    if type(old) is not kind:  # 1, 1.0 and True are equal, but not the same
        yield ["set", path, new]
    elif kind is dict and all(isinstance(key, str) for key in (*old, *new)):  # JSON would rename other keys
        yield from _dict_changes(old, new, path)
    elif kind is list and len(new) >= len(old):
        for position, item in enumerate(old):
            yield from _changes(item, new[position], [*path, position])
        if len(new) > len(old):
            yield ["append", path, new[len(old) :]]
    elif kind is str and len(new) > len(old) and new.startswith(old):
        yield ["append", path, new[len(old) :]]
    elif not _equal(old, new):
        yield ["set", path, new]


def _dict_changes(old: dict[str, Any], new: Mapping[str, Any], path: list[Any]) -> Iterator[list[Any]]:
    yield from (["remove", [*path, key]] for key in old if key not in new)
    for key, value in new.items():
        if key in old:
            yield from _changes(old[key], value, [*path, key])
        else:
            yield ["set", [*path, key], value]


def _equal(old: Any, new: Any) -> bool:
    if isinstance(new, float):
        return repr(old) == repr(new)  # NaN is itself, and -0.0 is not 0.0
    try:
        return (old == new) is True
    except ValueError:  # arrays and tables give no plain answer, so they are sent again
        return False


def _apply(state: Any, action: str, path: list[Any], value: Any = None) -> None:
    *parents, key = path
    for parent in parents:
        state = state[parent]
    if action == "set":
        state[key] = value
    elif action == "append":
        state[key] += value
    elif action == "remove":
        del state[key]
    else:
        raise ValueError(f"unknown action {action!r}")


def _own_containers(value: Any) -> Any:
    """Copies the dicts and lists, which later deltas change, and shares the rest."""
    if type(value) is dict:
        return {key: _own_containers(item) for key, item in value.items()}
    return [_own_containers(item) for item in value] if type(value) is list else value
