"""What a stage shares with earlier ones in memory, outside the state, and whether that has changed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from agno_port.overlap.app_code import AppCode, Variable
from agno_port.overlap.values import CannotVouch, Counterparts, copied, is_atom, parts_of
from agno_port.runtime.run import Run

_MOST_PARTS = 10_000  # copying a larger table on every run would cost more than the plan saves


class SharedMemory:
    """Copies of its plain data, from when the stage started. A client or a lock is not looked into."""

    def __init__(self, run: Run, earlier: Sequence[AppCode], own: AppCode) -> None:
        keys = [key for key in own.variables if any(key in code.variables for code in earlier)]
        read = [own.variables[key] for key in keys if key not in own.changed]
        self._read = _copies([*read, *_given_to_nodes(run)])
        self._written = _copies([own.variables[key] for key in keys if key in own.changed])

    def stale(self) -> str | None:
        """The name of something that the stage may have read before an earlier one changed it."""
        return _first_changed(self._read)

    def contested(self) -> str | None:
        """The same for what the stage changes too. Running it again would change that twice."""
        return _first_changed(self._written)


def _given_to_nodes(run: Run) -> Iterator[Variable]:
    for name in parts_of(run.context) or ():
        yield Variable(f"context.{name}", lambda name=name: (parts_of(run.context) or {}).get(name))  # type: ignore[misc]
    if type(run.context) is dict:
        yield Variable("context", lambda: list(run.context))
    for name, value in run.config["configurable"].items():
        if not (is_atom(value) or str(name).startswith(("__", "checkpoint_"))):
            yield Variable(f"configurable.{name}", lambda value=value: value)  # type: ignore[misc]


def _copies(variables: list[Variable]) -> list[tuple[Variable, Any]]:
    copies = []
    for variable in variables:
        with suppress(CannotVouch, RuntimeError):
            if not _is_large(value := variable.value()):
                copies.append((variable, copied(value)))
    return copies


def _is_large(value: Any) -> bool:
    found = [value]
    for one in found:
        if len(found) + (len(one) if type(one) in (dict, list, set, tuple) else 0) > _MOST_PARTS:
            return True
        found += (parts_of(one) or {}).values()
    return False


def _first_changed(copies: list[tuple[Variable, Any]]) -> str | None:
    for variable, old in copies:
        new = variable.value()
        is_a_new_client = old is None and not is_atom(new) and parts_of(new) is None
        with suppress(RuntimeError):  # a running node is changing it
            if is_a_new_client or Counterparts().match(old, new):
                continue
        return variable.name
    return None
