"""Standard types that are frozen as text."""

from __future__ import annotations

import base64
import datetime
import decimal
import fractions
import pathlib
import uuid
import zoneinfo
from collections.abc import Callable
from typing import Any, NamedTuple


class Scalar(NamedTuple):
    kind: str
    write: Callable[[Any], str]
    read: Callable[[str], Any]


def _write_with_zone(value: datetime.datetime | datetime.time) -> str:
    zone = getattr(value.tzinfo, "key", None)
    return value.isoformat() + (f" {zone}" if zone else "")


def _read_datetime(text: str) -> datetime.datetime:
    moment, _, zone = text.partition(" ")
    value = datetime.datetime.fromisoformat(moment)
    if not zone:
        return value
    # Not `astimezone`, which would move a time that the clocks skip.
    early, late = (value.replace(tzinfo=zoneinfo.ZoneInfo(zone), fold=fold) for fold in (0, 1))
    return early if early.utcoffset() == value.utcoffset() else late


def _read_time(text: str) -> datetime.time:
    moment, _, zone = text.partition(" ")
    value = datetime.time.fromisoformat(moment)
    return value.replace(tzinfo=zoneinfo.ZoneInfo(zone)) if zone else value


def _base64(value: bytes) -> str:
    return base64.b64encode(value).decode()


_MICROSECOND = datetime.timedelta(microseconds=1)

BY_TYPE: dict[type, Scalar] = {
    float: Scalar("float", repr, float),  # only NaN and the infinities, which JSON lacks
    int: Scalar("int", hex, lambda text: int(text, 16)),  # only those too long for Python to print
    complex: Scalar("complex", repr, complex),
    bytes: Scalar("bytes", _base64, base64.b64decode),
    bytearray: Scalar("bytearray", _base64, lambda text: bytearray(base64.b64decode(text))),
    decimal.Decimal: Scalar("decimal", str, decimal.Decimal),
    fractions.Fraction: Scalar("fraction", str, fractions.Fraction),
    uuid.UUID: Scalar("uuid", str, uuid.UUID),
    type(pathlib.Path()): Scalar("path", str, pathlib.Path),
    pathlib.PurePosixPath: Scalar("posixpath", str, pathlib.PurePosixPath),
    pathlib.PureWindowsPath: Scalar("windowspath", str, pathlib.PureWindowsPath),
    datetime.datetime: Scalar("datetime", _write_with_zone, _read_datetime),
    datetime.date: Scalar("date", datetime.date.isoformat, datetime.date.fromisoformat),
    datetime.time: Scalar("time", _write_with_zone, _read_time),
    datetime.timedelta: Scalar(
        "microseconds", lambda value: str(value // _MICROSECOND), lambda text: int(text) * _MICROSECOND
    ),
}
BY_KIND = {scalar.kind: scalar for scalar in BY_TYPE.values()}
