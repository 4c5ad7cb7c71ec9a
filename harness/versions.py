"""The versions that a result depends on."""

from __future__ import annotations

import contextlib
import functools
import platform
from collections.abc import Mapping
from importlib import metadata, util

from harness.frameworks import names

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


def unsupported_langgraph(cause: str) -> str:
    now = _installed()
    others = ", ".join(f"{name} {now.get(name)}" for name in ("langgraph-checkpoint", "langchain-core"))
    return (
        f"LangGraph {now.get('langgraph')} (with {others}) is not supported by this agno-port. "
        f"Upgrade agno-port, or install an earlier LangGraph.\nThe self-test fails: {cause}"
    )


def has_langgraph() -> bool:
    return _can_import(names.LANGGRAPH_CORE_MODULE)


def has_langgraph_storage() -> bool:
    return _can_import(names.LANGGRAPH_STORE_MODULE)


@functools.cache
def _can_import(module: str) -> bool:
    """`langgraph` is a folder that several packages share, and uninstalling them may leave it behind."""
    try:
        spec = util.find_spec(module)
    except ModuleNotFoundError:
        return False
    return spec is not None and spec.has_location


@functools.cache
def _installed() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
