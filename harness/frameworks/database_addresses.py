"""Which database a connection string names, in one spelling and without its user or password."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from urllib.parse import parse_qsl, unquote

# Strict, so that a password with a `/` or an `@` in it is never taken for a host or a name.
_URL = re.compile(
    r"[\w+]+://(?:(?![^@]*[?&]password=)[^/]*@)?(?P<hosts>(?>(?:[\w.%-]+|\[[\w:]+\])?(?::\d+)?,?){0,9}+)"
    r"(?:/(?P<name>[^?@/]*))?(?:\?(?P<query>[^@]*))?"
)
_SETTING = re.compile(r"(\w+)\s*=\s*('(?:[^'\\]|\\.)*'|\S*)")
_DEFAULT_PORT = re.compile(r":(5432|6379|27017)(?=,|$)")
_THIS_MACHINE = re.compile(r"^(127\.0\.0\.1|\[?::1\]?)(?=:|$)")


def address_in(text: str) -> str | None:
    """As "at host:port/name", with a PostgreSQL schema if one is chosen. None if it is not understood."""
    if found := _URL.fullmatch(text):
        given = {"host": unquote(found["hosts"]), "dbname": unquote(found["name"] or "")}
        given |= dict(parse_qsl(found["query"] or ""))
    elif "://" in text or not (given := {name: held.strip("'") for name, held in _SETTING.findall(text)}):
        return None
    host = (given.get("host") or given.get("hostaddr", "")).lower()
    host += f":{given['port']}" if given.get("port") else ""
    name = given.get("dbname") or given.get("db") or given.get("service", "")
    schema = re.search(r"search_path=(\S+)", given.get("options", ""))
    place = f"{_THIS_MACHINE.sub('localhost', _DEFAULT_PORT.sub('', host))}/{'' if name == '0' else name}"
    return f"at {place}" + (f", schema {schema[1]}" if schema else "")


def comes_from(database: str, values: Iterable[str]) -> bool:
    """Whether one of the values is the connection string or a part of the address or path."""
    parts = ((one, os.path.basename(os.path.normpath(one))) for one in values if one)
    return any(address_in(whole) == database or last.lower() in database.lower() for whole, last in parts)
