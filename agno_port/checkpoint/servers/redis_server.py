"""Requests to a Redis server that keeps what it is given, and to its successor after a failover."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

from agno_port.checkpoint.servers.access import MOST_CONNECTIONS, RECHECK_SECONDS, failure, unreadable_url

Result = TypeVar("Result")

_FLUSHING = {"appendfsync": "always", "no-appendfsync-on-rewrite": "no"}  # only CONFIG tells these


class _Unsafe(redis.RedisError):
    """Of this family, so that redis-py drops the connection on which it is raised."""


class Server:
    def __init__(self, url: str, timeout: float, allow_data_loss: bool) -> None:
        try:
            given = parse_url(url)  # type: ignore[no-untyped-call]
            self._settings: dict[str, Any] = {
                "max_connections": MOST_CONNECTIONS,
                "timeout": timeout,
                "socket_timeout": timeout,
                "protocol": 2,
                **given,
                "decode_responses": False,
                # A write that landed would fail its second try, and be reported as a conflict.
                "retry": Retry(NoBackoff(), 0),
                "redis_connect_func": self._on_connect,
            }
            self._client = self._new_client()
            pool = self._client.connection_pool
            pool.connection_class(**pool.connection_kwargs)  # it alone knows the options
        except (ValueError, TypeError, redis.RedisError):
            raise unreadable_url("Redis") from None
        place = given.get("path") or f"{given.get('host', 'localhost')}:{given.get('port', 6379)}"
        self.name = f"Redis at {place}/{given.get('db', 0)}"
        self._may_lose, self._is_closed = allow_data_loss, False
        self._former: Any = None  # a client that other threads may still be using
        self._next_check = time.monotonic() + RECHECK_SECONDS
        self.ask(lambda client: client.ping())

    def ask(self, request: Callable[[Any], Result]) -> Result:
        """A request that may have changed something is never sent again."""
        if self._is_closed:
            raise failure(self.name, "the saver is closed")
        try:
            if time.monotonic() > self._next_check:
                self._check_again()
            client = self._client
            try:
                return request(client)
            except redis.ReadOnlyError:  # at its first write
                self._leave(client)
                return request(self._client)
        except (redis.RedisError, OSError) as error:
            raise failure(self.name, error) from error

    def script(self, source: str) -> Callable[[Sequence[Any], Sequence[Any]], bool]:
        script = self._client.register_script(source)
        return lambda keys, terms: bool(self.ask(lambda client: script(keys, terms, client)))

    def rewrite_journal(self) -> None:
        """The append-only file holds every write since it was last rewritten."""

        def start(client: Any) -> None:
            with suppress(redis.ResponseError):  # a managed server does this when it sees fit
                if client.info("persistence").get("aof_enabled"):
                    client.bgrewriteaof()

        self.ask(start)

    def close(self) -> None:
        self._is_closed = True
        for client in filter(None, (self._client, self._former)):
            client.connection_pool.disconnect()

    def _new_client(self) -> Any:
        pool = redis.BlockingConnectionPool(**self._settings)  # type: ignore[no-untyped-call]
        return redis.Redis(connection_pool=pool)

    def _leave(self, client: Any) -> None:
        """A demoted primary keeps its clients. Only a new connection goes where the name now leads."""
        with _leaving:
            if client is self._client:
                if self._former is not None:
                    self._former.connection_pool.disconnect()
                self._former, self._client = client, self._new_client()

    def _on_connect(self, connection: Any) -> None:
        def command(name: str, *words: str) -> Any:
            connection.send_command(name, *words)
            return self._client.parse_response(connection, name)

        connection.on_connect()
        if not self._may_lose:
            _require_safe(_told(command, "INFO"), _told(command, "CONFIG GET", "*appendfsync*"))

    def _check_again(self) -> None:
        client = self._client
        info = _told(client.execute_command, "INFO")
        if info.get("role") == "slave":
            self._leave(client)
        elif not self._may_lose:
            _require_safe(info, {})
        self._next_check = time.monotonic() + RECHECK_SECONDS


_leaving = threading.Lock()


def _told(command: Callable[..., Any], *words: str) -> Mapping[str, Any]:
    try:
        return dict(command(*words))
    except redis.ResponseError:  # the command is denied or renamed
        return {}


def _require_safe(info: Mapping[str, Any], config: Mapping[str, Any]) -> None:
    if info.get("loading"):  # meanwhile it reports its append-only file as off
        raise _Unsafe("it is still loading its data")
    if needs := list(_needs(info, config)):
        raise _Unsafe(
            f"it may lose or evict threads. It needs {' and '.join(needs)}. To accept that risk, pass "
            "allow_data_loss=True, or --allow-data-loss to the threads command."
        )


def _needs(info: Mapping[str, Any], config: Mapping[str, Any]) -> Iterator[str]:
    if "aof_enabled" not in info or "maxmemory_policy" not in info:
        yield "to show its persistence and its eviction policy in INFO"
    if info.get("aof_enabled") == 0:
        yield "`appendonly yes`"
    if info.get("maxmemory_policy", "noeviction") != "noeviction":
        yield "`maxmemory-policy noeviction`"
    yield from (f"`{name} {safe}`" for name, safe in _FLUSHING.items() if config.get(name, safe) != safe)
