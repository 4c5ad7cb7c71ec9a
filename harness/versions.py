"""The versions that a result depends on."""

from __future__ import annotations

import contextlib
import platform
from importlib import metadata

_PACKAGES = ("agno-port", "langgraph", "langgraph-prebuilt", "langchain-core", "langchain", "pydantic")


def installed_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
