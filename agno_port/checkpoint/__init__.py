"""Savers, which keep a thread's checkpoints between runs. Each loads its libraries when it is first named."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agno_port.checkpoint.async_savers import AsyncPostgresSaver, AsyncRedisSaver, AsyncSqliteSaver
    from agno_port.checkpoint.base import BaseCheckpointSaver
    from agno_port.checkpoint.codec.converters import register_type
    from agno_port.checkpoint.memory import InMemorySaver, MemorySaver
    from agno_port.checkpoint.postgres import PostgresSaver
    from agno_port.checkpoint.redis import RedisSaver
    from agno_port.checkpoint.sqlite import SqliteSaver
    from agno_port.checkpoint.upgrades import upgrade

_HOMES = {
    "AsyncPostgresSaver": "async_savers",
    "AsyncRedisSaver": "async_savers",
    "AsyncSqliteSaver": "async_savers",
    "BaseCheckpointSaver": "base",
    "InMemorySaver": "memory",
    "MemorySaver": "memory",
    "PostgresSaver": "postgres",
    "RedisSaver": "redis",
    "SqliteSaver": "sqlite",
    "register_type": "codec.converters",
    "upgrade": "upgrades",
}

__all__ = [
    "AsyncPostgresSaver",
    "AsyncRedisSaver",
    "AsyncSqliteSaver",
    "BaseCheckpointSaver",
    "InMemorySaver",
    "MemorySaver",
    "PostgresSaver",
    "RedisSaver",
    "SqliteSaver",
    "register_type",
    "upgrade",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
