"""A saver in a Redis database, which workers on many machines can share."""

from __future__ import annotations

from typing import Unpack

from agno_port.checkpoint.backends.base import Backend
from agno_port.checkpoint.backends.common import TIMEOUT, check_timeout, check_url
from agno_port.checkpoint.log.saver import LogSaver, SaverOptions


class RedisSaver(LogSaver):
    """A saver in Redis.

    Give it a redis://, rediss:// or unix:// URL. A server that is silent for `timeout` s has failed.
    A server whose settings may lose or evict threads is refused, unless `allow_data_loss` is given.
    """

    saves_unwritten_keys = True

    def __init__(
        self,
        url: str,
        *,
        timeout: float = TIMEOUT,
        allow_data_loss: bool = False,
        **options: Unpack[SaverOptions],
    ) -> None:
        check_timeout(timeout)
        check_url("Redis", url)
        super().__init__(lambda: _connect(url, timeout, allow_data_loss), **options)


def _connect(url: str, timeout: float, allow_data_loss: bool) -> Backend:
    try:
        from agno_port.checkpoint.backends.redis import RedisBackend
    except ImportError as error:
        raise ImportError("RedisSaver needs redis-py: pip install 'agno-port[redis]'") from error
    return RedisBackend(url, timeout, allow_data_loss)
