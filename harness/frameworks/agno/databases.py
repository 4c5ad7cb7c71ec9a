"""A replay never touches the database that an Agno port names: each gets an empty one in its place."""

from __future__ import annotations

import functools
import tempfile
import weakref
from typing import Any, ClassVar

from harness.patching.registry import patch
from harness.patching.wrapping import when_imported

_OWNERS = {"agno.workflow.workflow": "Workflow", "agno.agent.agent": "Agent", "agno.team.team": "Team"}


def empty_like(database: Any) -> Any:
    """All but the in-memory one keep JSON, and so lose what JSON cannot hold. Their stand-in does too."""
    from agno.db.in_memory import InMemoryDb

    if database is None or isinstance(database, InMemoryDb):
        return InMemoryDb()  # type: ignore[no-untyped-call]
    from agno.db.json import JsonDb

    folder = tempfile.TemporaryDirectory(prefix="agno-port-")
    stand_in = JsonDb(db_path=folder.name)
    weakref.finalize(stand_in, folder.cleanup)
    return stand_in


def keep_off() -> None:
    for module, name in _OWNERS.items():
        when_imported(module, functools.partial(_patch, name, _Database()))


def _patch(name: str, database: _Database, module: Any) -> None:
    patch(getattr(module, name), "db", database)


class _Database:
    """The `db` attribute. It has no `__get__`, so reading it costs nothing."""

    # By id, with the database itself, so that the id stays its own.
    _stand_ins: ClassVar[dict[int, tuple[Any, Any]]] = {}

    def __set__(self, owner: Any, database: Any) -> None:
        if database is not None and not type(database).__module__.startswith("agno.db.in_memory"):
            if id(database) not in self._stand_ins:
                empty = empty_like(database)
                self._stand_ins.update({id(database): (database, empty), id(empty): (empty, empty)})
            database = self._stand_ins[id(database)][1]
        vars(owner)["db"] = database
