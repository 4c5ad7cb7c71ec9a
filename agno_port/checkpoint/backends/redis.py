"""The log in Redis. A change is one script, and a read is one command or one MULTI pipeline.

agno_port:threads            a set of the threads' names
agno_port:deleted            a set of the deleted threads that LangGraph's saver still has
agno_port:<digest>:index     a hash: the stamp, each log's name and extent, each checkpoint's number by id
agno_port:<digest>:entries   a sorted set with equal scores, so its members sort by their headers
agno_port:<digest>:lease     the holder, until the key expires
"""

from __future__ import annotations

import math
import os
import struct
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeVar

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

from agno_port.checkpoint.backends.base import Backend, Change, Extent, LogEntry, not_imported
from agno_port.checkpoint.backends.common import (
    MOST_CONNECTIONS,
    RECHECK_SECONDS,
    decoded,
    digest,
    encoded,
    failure,
    unreadable_url,
)

Result = TypeVar("Result")

_FLUSHING = {"appendfsync": "always", "no-appendfsync-on-rewrite": "no"}  # only CONFIG tells these


class _Unsafe(redis.RedisError):
    """Of this family, so that redis-py drops the connection on which it is raised."""


class RedisServer:
    """Makes requests to a server that keeps what it is given, and to its successor after a failover."""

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


_THREADS, _DELETED = "agno_port:threads", "agno_port:deleted"
# Its pointer to a thread's newest checkpoint, and the one checkpoint that its shallow savers keep.
_LANGGRAPHS_KEYS = (b"checkpoint_latest:%b:__empty__", b"checkpoint:%b:", b"checkpoint:%b:__empty__")
_STAMP = b"stamp"
_NAME, _FIRST, _STOP, _ID = b"N", b"F", b"S", b"I"  # a field of the index is one of these, then the log
_CHECKPOINT, _NOTE = b"c", b"n"
# An entry is its place, the length of its label, the label and its data. A checkpoint's label is its id.
# A note's is random, as a set would take two equal notes for one.
_PLACE = struct.Struct(">16scQ")  # log, kind, number
_HEADER = struct.Struct(f"{_PLACE.format}H")

# Redis undoes nothing. But it refuses a script for want of memory or disk only at its first write.
_WRITE = """
local index, entries, lease, threads = unpack(KEYS)
local name, expected, stamp, writer, replaces_all = unpack(ARGV, 1, 5)
if (redis.call('HGET', index, 'stamp') or '') ~= expected then return 0 end
if (redis.call('GET', lease) or writer) ~= writer then return 0 end
if replaces_all == '1' then redis.call('UNLINK', index, entries) end
if expected == '' then redis.call('SADD', threads, name) end
redis.call('HSET', index, 'stamp', stamp)
for at = 6, #ARGV, 3 do
    redis.call(ARGV[at], ARGV[at] == 'ZADD' and entries or index, ARGV[at + 1], ARGV[at + 2])
end
return 1
"""
_LEASE = """
if (redis.call('GET', KEYS[1]) or ARGV[1]) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1
"""
_RELEASE = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end"
# Unlike a MULTI, these are let through when memory is full, which is when threads get pruned and deleted.
_DUMP = "return {redis.call('HGETALL', KEYS[1]), redis.call('ZRANGE', KEYS[2], 0, -1)}"
_DELETE = """
local index, entries, lease, threads, deleted = unpack(KEYS)
local name, expected, is_langgraphs = unpack(ARGV)
if expected ~= '' and (redis.call('HGET', index, 'stamp') ~= expected or redis.call('GET', lease)) then
    return 0
end
redis.call('UNLINK', index, entries)
redis.call('SREM', threads, name)
if is_langgraphs == '1' then redis.call('SADD', deleted, name) end
return 1
"""


class _Keys(NamedTuple):
    fields: str
    entries: str
    lease: str
    threads: str = _THREADS


class RedisBackend(Backend):
    """The `Backend` of a `RedisSaver`."""

    def __init__(self, url: str, timeout: float, allow_data_loss: bool) -> None:
        self._server = RedisServer(url, timeout, allow_data_loss)
        self._write, self._lease, self._release, self._delete = map(
            self._server.script, (_WRITE, _LEASE, _RELEASE, _DELETE)
        )

    def extent(self, thread: str, namespace: str) -> Extent:
        log, key = _log(namespace), _keys(thread).fields
        stamp, first, stop = self._server.ask(
            lambda client: client.hmget(key, [_STAMP, _FIRST + log, _STOP + log])
        )
        if stamp is None and self._is_langgraphs(thread):
            raise not_imported(thread)
        with self._parsing():
            return Extent(stamp and stamp.decode(), int(first or 0), int(stop or 0))

    def number_of(self, thread: str, namespace: str, checkpoint_id: str) -> int | None:
        field = _ID + _log(namespace) + encoded(checkpoint_id)
        number = self._server.ask(lambda client: client.hget(_keys(thread).fields, field))
        with self._parsing():
            return None if number is None else int(number)

    def checkpoints(self, thread: str, namespace: str, start: int, stop: int) -> dict[int, bytes]:
        return dict(self._range(thread, namespace, _CHECKPOINT, start, stop))

    def notes(self, thread: str, namespace: str, start: int, stop: int) -> list[tuple[int, bytes]]:
        return self._range(thread, namespace, _NOTE, start, stop)

    def write(self, thread: str, change: Change) -> bool:
        terms = encoded(thread), change.expected or "", change.stamp, change.writer, int(change.replaces_all)
        commands = [word for command in _commands(change.entries) for word in command]
        return self._write(_keys(thread), [*terms, *commands])

    def lease(self, thread: str, writer: str, seconds: float) -> bool:
        return self._lease([_keys(thread).lease], [writer, math.ceil(seconds * 1000)])

    def release(self, thread: str, writer: str) -> None:
        self._release([_keys(thread).lease], [writer])

    def is_leased(self, thread: str) -> bool:
        return bool(self._server.ask(lambda client: client.exists(_keys(thread).lease)))

    def threads(self) -> list[str]:
        names = self._server.ask(lambda client: client.smembers(_THREADS))
        with self._parsing():
            return [decoded(name) for name in names]

    def dump(self, thread: str) -> tuple[str | None, list[LogEntry]]:
        keys = _keys(thread)

        def read(client: Any) -> Any:
            try:
                with client.pipeline(transaction=True) as pipeline:
                    return pipeline.hgetall(keys.fields).zrange(keys.entries, 0, -1).execute()
            except redis.exceptions.OutOfMemoryError:
                # A full server queues nothing, not even reads, and pruning is how to make room.
                pairs, members = client.eval(_DUMP, 2, keys.fields, keys.entries)
                return dict(zip(pairs[::2], pairs[1::2], strict=True)), members

        fields, members = self._server.ask(read)
        with self._parsing():
            return fields[_STAMP].decode() if fields else None, [
                LogEntry(
                    decoded(fields[_NAME + log]), number, decoded(id) if kind == _CHECKPOINT else None, data
                )
                for log, kind, number, id, data in map(_parts, members)
            ]

    def delete(self, thread: str, expected: str | None = None) -> bool:
        terms = [encoded(thread), expected or "", int(self._is_langgraphs(thread))]
        return self._delete([*_keys(thread), _DELETED], terms)

    def erase_removed(self, *, is_thorough: bool) -> None:
        if is_thorough:
            self._server.rewrite_journal()

    def close(self) -> None:
        self._server.close()

    def _range(
        self, thread: str, namespace: str, kind: bytes, start: int, stop: int
    ) -> list[tuple[int, bytes]]:
        low, high = (_PLACE.pack(_log(namespace), kind, max(0, number)) for number in (start, stop))
        key = _keys(thread).entries
        members = self._server.ask(lambda client: client.zrangebylex(key, b"[" + low, b"(" + high))
        with self._parsing():
            return [(number, data) for _, _, number, _, data in map(_parts, members)]

    def _is_langgraphs(self, thread: str) -> bool:
        def look(client: Any) -> bool:
            name = encoded(thread)
            try:
                is_there = client.exists(*(key % name for key in _LANGGRAPHS_KEYS))
            except redis.exceptions.NoPermissionError:  # this user is kept to our keys
                return False
            return bool(is_there) and not client.sismember(_DELETED, name)

        return self._server.ask(look)

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except (KeyError, ValueError, struct.error) as error:
            raise failure(self._server.name, "a thread's keys are damaged, or one was evicted") from error


def _keys(thread: str) -> _Keys:
    prefix = f"agno_port:{digest(thread).hex()}"
    return _Keys(f"{prefix}:index", f"{prefix}:entries", f"{prefix}:lease")


def _log(namespace: str) -> bytes:
    return digest(namespace)[:16]


def _commands(entries: Sequence[LogEntry]) -> Iterator[tuple[str, bytes | int, bytes | int]]:
    """For the write script, which supplies their keys."""
    numbers: dict[str, list[int]] = {entry.namespace: [] for entry in entries}
    logs = {namespace: _log(namespace) for namespace in numbers}
    for namespace, number, id, data in entries:
        kind, label = (_NOTE, os.urandom(8)) if id is None else (_CHECKPOINT, encoded(id))
        yield "ZADD", 0, _HEADER.pack(logs[namespace], kind, number, len(label)) + label + data
        if id is not None:
            numbers[namespace].append(number)
            yield "HSET", _ID + logs[namespace] + label, number
    for namespace, log in logs.items():
        yield "HSETNX", _NAME + log, encoded(namespace)
        if numbers[namespace]:
            yield "HSETNX", _FIRST + log, min(numbers[namespace])
            yield "HSET", _STOP + log, max(numbers[namespace]) + 1


def _parts(member: bytes) -> tuple[bytes, bytes, int, bytes, bytes]:
    log, kind, number, length = _HEADER.unpack_from(member)
    data_at = _HEADER.size + length
    return log, kind, number, member[_HEADER.size : data_at], member[data_at:]
