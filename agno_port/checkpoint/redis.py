"""A saver in a Redis database, which workers on many machines can share."""

from __future__ import annotations

from typing import Unpack

from agno_port.checkpoint.log.backend import Backend
from agno_port.checkpoint.log.saver import LogSaver, Options
from agno_port.checkpoint.servers.access import TIMEOUT, check_access


class RedisSaver(LogSaver):
    """Give it a redis://, rediss:// or unix:// URL. A server that is silent for `timeout` s has failed."""

    def __init__(self, url: str, *, timeout: float = TIMEOUT, **options: Unpack[Options]) -> None:
        check_access("Redis", url, timeout)
        super().__init__(lambda: _connect(url, timeout), **options)


def _connect(url: str, timeout: float) -> Backend:
    try:
        from agno_port.checkpoint.servers.redis_backend import RedisBackend
    except ImportError as error:
        raise ImportError("RedisSaver needs redis-py: pip install 'agno-port[redis]'") from error
    return RedisBackend(url, timeout)
