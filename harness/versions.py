"""The versions that a result depends on."""

from __future__ import annotations

import contextlib
import functools
import platform
from collections.abc import Mapping
from importlib import metadata

_PACKAGES = (
    "agno-port",
    "langgraph",
    "langgraph-checkpoint",
    "langgraph-prebuilt",
    "langchain-core",
    "langchain",
    "langchain-community",
    "langchain-anthropic",
    "langchain-google-genai",
    "langchain-openai",
    "anthropic",
    "openai",
    "pydantic",
)


def installed_versions() -> dict[str, str]:
    return dict(_installed())


def changed_versions(recorded: Mapping[str, str]) -> list[str]:
    now = _installed()
    return [
        f"{name} {old} -> {now.get(name, 'not installed')}"
        for name, old in recorded.items()
        if now.get(name) != old
    ]


@functools.cache
def _installed() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
