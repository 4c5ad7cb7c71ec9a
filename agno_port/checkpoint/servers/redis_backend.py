"""The log in Redis. A change is one script, and a read is one command or one MULTI pipeline.

agno_port:threads            a set of the threads' names
agno_port:<digest>:index     a hash: the stamp, each log's name and extent, each checkpoint's number by its id
agno_port:<digest>:entries   a sorted set with equal scores, so its members sort by their headers
agno_port:<digest>:lease     the holder, until the key expires
"""

from __future__ import annotations

import math
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

from agno_port.checkpoint.log.backend import Backend, Change, Entry, Extent
from agno_port.checkpoint.names import decoded, digest, encoded
from agno_port.checkpoint.servers.access import MOST_CONNECTIONS, failure, unreadable_url

_THREADS = "agno_port:threads"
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
_DELETE = "redis.call('UNLINK', KEYS[1], KEYS[2]) redis.call('SREM', KEYS[4], ARGV[1])"


class _Keys(NamedTuple):
    fields: str
    entries: str
    lease: str
    threads: str = _THREADS


class RedisBackend(Backend):
    def __init__(self, url: str, timeout: float) -> None:
        try:
            given = parse_url(url)  # type: ignore[no-untyped-call]
            settings = _settings(given, timeout)
            self._pool = redis.BlockingConnectionPool(**settings)  # type: ignore[no-untyped-call]
            self._pool.connection_class(**self._pool.connection_kwargs)  # it alone knows the options
        except (ValueError, TypeError, redis.RedisError):
            raise unreadable_url("Redis") from None
        place = given.get("path") or f"{given.get('host', 'localhost')}:{given.get('port', 6379)}"
        self._name, self._is_closed = f"Redis at {place}/{given.get('db', 0)}", False
        self._client = redis.Redis(connection_pool=self._pool)
        self._write, self._lease, self._release, self._delete = map(
            self._client.register_script, (_WRITE, _LEASE, _RELEASE, _DELETE)
        )
        with self._explained() as client:
            client.ping()

    def extent(self, thread: str, namespace: str) -> Extent:
        log = _log(namespace)
        with self._explained() as client:
            stamp, first, stop = client.hmget(_keys(thread).fields, [_STAMP, _FIRST + log, _STOP + log])
        return Extent(stamp and stamp.decode(), int(first or 0), int(stop or 0))

    def number_of(self, thread: str, namespace: str, checkpoint_id: str) -> int | None:
        with self._explained() as client:
            number = client.hget(_keys(thread).fields, _ID + _log(namespace) + encoded(checkpoint_id))
        return None if number is None else int(number)

    def checkpoints(self, thread: str, namespace: str, start: int, stop: int) -> dict[int, bytes]:
        return dict(self._range(thread, namespace, _CHECKPOINT, start, stop))

    def notes(self, thread: str, namespace: str, start: int, stop: int) -> list[tuple[int, bytes]]:
        return self._range(thread, namespace, _NOTE, start, stop)

    def write(self, thread: str, change: Change) -> bool:
        terms = encoded(thread), change.expected or "", change.stamp, change.writer, int(change.replaces_all)
        commands = [word for command in _commands(change.entries) for word in command]
        with self._explained():
            return bool(self._write(_keys(thread), [*terms, *commands]))

    def lease(self, thread: str, writer: str, seconds: float) -> bool:
        with self._explained():
            return bool(self._lease([_keys(thread).lease], [writer, math.ceil(seconds * 1000)]))

    def release(self, thread: str, writer: str) -> None:
        with self._explained():
            self._release([_keys(thread).lease], [writer])

    def threads(self) -> list[str]:
        with self._explained() as client:
            return [decoded(name) for name in client.smembers(_THREADS)]

    def dump(self, thread: str) -> tuple[str | None, list[Entry]]:
        keys = _keys(thread)
        with self._explained() as client, client.pipeline(transaction=True) as pipeline:
            try:
                fields, members = pipeline.hgetall(keys.fields).zrange(keys.entries, 0, -1).execute()
            except redis.exceptions.OutOfMemoryError:
                # A full server queues nothing, not even reads, and pruning is how to make room.
                pairs, members = client.eval(_DUMP, 2, keys.fields, keys.entries)
                fields = dict(zip(pairs[::2], pairs[1::2], strict=True))
            entries = [
                Entry(
                    decoded(fields[_NAME + log]), number, decoded(id) if kind == _CHECKPOINT else None, data
                )
                for log, kind, number, id, data in map(_parts, members)
            ]
        return fields[_STAMP].decode() if fields else None, entries

    def delete(self, thread: str) -> None:
        with self._explained():
            self._delete(_keys(thread), [encoded(thread)])

    def close(self) -> None:
        self._is_closed = True
        self._pool.disconnect()

    def _range(
        self, thread: str, namespace: str, kind: bytes, start: int, stop: int
    ) -> list[tuple[int, bytes]]:
        low, high = (_PLACE.pack(_log(namespace), kind, max(0, number)) for number in (start, stop))
        with self._explained() as client:
            members = client.zrangebylex(_keys(thread).entries, b"[" + low, b"(" + high)
            return [(number, data) for _, _, number, _, data in map(_parts, members)]

    @contextmanager
    def _explained(self) -> Iterator[Any]:
        if self._is_closed:
            raise failure(self._name, "the saver is closed")
        try:
            yield self._client
        except (redis.RedisError, OSError) as error:
            raise failure(self._name, error) from error
        except (KeyError, struct.error) as error:
            raise failure(self._name, "a thread's keys are damaged, or one was evicted") from error


def _settings(given: dict[str, Any], timeout: float) -> dict[str, Any]:
    return {
        "max_connections": MOST_CONNECTIONS,
        "timeout": timeout,
        "socket_timeout": timeout,
        "protocol": 2,
        **given,
        "decode_responses": False,
        # A write that landed would fail its second try, and be reported as a conflict that saved nothing.
        "retry": Retry(NoBackoff(), 0),
    }


def _keys(thread: str) -> _Keys:
    prefix = f"agno_port:{digest(thread).hex()}"
    return _Keys(f"{prefix}:index", f"{prefix}:entries", f"{prefix}:lease")


def _log(namespace: str) -> bytes:
    return digest(namespace)[:16]


def _commands(entries: Sequence[Entry]) -> Iterator[tuple[str, bytes | int, bytes | int]]:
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
