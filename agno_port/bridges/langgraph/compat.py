"""What differs between the LangGraph releases that the bridge supports, from 0.6 on.

The installed version decides, never a look at what the library holds: a release that renamed something
would pass for one that is too old to have it. Where a release lacks a feature, the engine's own class
stands in. Importing this module needs no LangGraph, so that tools can read `CHANGES`.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.metadata import version
from typing import Any

from agno_port.compat import versions
from agno_port.compat.versions import VersionFlags
from agno_port.compat.versions import release_of as release_of

# For each package, the first published release that has each change.
CHANGES = {
    "langgraph": versions.CHANGES,
    "langgraph-checkpoint": {
        "delta snapshots": "4.1.0",
    },
}


_installed = functools.cache(version)


@functools.cache
def has(change: str) -> bool:
    """Whether the installed release has this entry of `CHANGES`."""
    (package,) = (package for package, changes in CHANGES.items() if change in changes)
    return release_of(_installed(package)) >= release_of(CHANGES[package][change])


@contextmanager
def expecting_names() -> Iterator[None]:
    """Around the use of names that the installed version should have. A missing one is an `ImportError`."""
    try:
        yield
    except (ImportError, AttributeError) as error:
        if str(error).startswith("LangGraph "):  # from a block within this one
            raise
        raise ImportError(
            f"LangGraph {_installed('langgraph')} (with langgraph-checkpoint "
            f"{_installed('langgraph-checkpoint')}) is not supported by this agno-port: {error}. "
            "Upgrade agno-port, or install an earlier LangGraph."
        ) from error


def since(change: str | None, path: str, otherwise: Any = None) -> Any:
    """What LangGraph has at the dotted `path`, or `otherwise` in a release before `change`."""
    if change and not has(change):
        return otherwise
    module, _, name = f"langgraph.{path}".rpartition(".")
    with expecting_names():
        return getattr(import_module(module), name)


@functools.cache
def flags() -> VersionFlags:
    return versions.flags_of(_installed("langgraph"))
