"""The secrets that structured data gives away by the names of its entries.

That is a frozen dict, with its headers, cookies and SQL parameters, or a file whose format has names: JSON, a
list of cookies or a pickle.
"""

from __future__ import annotations

import contextlib
import functools
import io
import itertools
import json
import pickletools
import re
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import Any

from harness.secrets import detection, places
from harness.secrets.chunks import BYTES
from harness.secrets.encodings import decoded, encoded
from harness.secrets.places import columns_of_parameters
from harness.values.frozen import Frozen, kind_of


def found_in(node: dict[str, Frozen]) -> Iterator[tuple[str, str]]:
    """The secrets that are replaced everywhere, each with the text that holds it."""
    for name in filter(_may_hold_any, node):
        held = node[name]
        if name.endswith("headers"):
            for header, value in _headers(held):
                yield from ((secret, secret) for secret in detection.in_header(header, value))
            continue
        if (text := _text(held)) is not None:
            texts = [text] if detection.is_secret_field(name, text) else []
        else:  # a list may hold a form's complaints about its password field
            texts = list(filter(detection.looks_like_a_key, _texts(held)))
        yield from ((secret, text) for text in texts for secret in detection.in_credentials(text))


def with_named_replaced(node: dict[str, Frozen], change: Callable[[str], str]) -> dict[str, Frozen]:
    """`node` with `change` applied to each value that its name makes a secret; or `node` itself."""
    changed = {name: _changed(name, node[name], change) for name in filter(places.certainty, node)}
    for name in filter(_is_of_headers, node):
        changed[name] = _with_headers_changed(node[name], change)
    for name in filter(_is_of_cookies, node):
        changed[name] = _with_cookies_changed(node[name], change)
    if "value" in node and (label := _name_of_value(node)):
        changed["value"] = _changed(label, node["value"], change)
    if "text" in node and isinstance(path := node.get("path"), str):  # a file such as `token.txt`
        changed["text"] = _changed(PurePosixPath(path).stem, node["text"], change)
    if isinstance(sql := node.get("sql"), str) and node.get("parameters"):
        changed["parameters"] = _with_parameters_changed(node["parameters"], sql, change)
    return node if all(new == node[name] for name, new in changed.items()) else node | changed


def _changed(name: str, held: Frozen, change: Callable[[str], str]) -> Frozen:
    if type(held) is int:
        return change(str(held)) if places.is_secret_number(name, held) else held
    text = _text(held)
    # A sentence is a form's label or complaint. Under the surest names, `found_in` takes that too.
    if text is None or len(text.split()) != 1 or not places.is_secret(name, text.strip()):
        return held
    text = text.replace(text.strip(), change(text.strip()))
    return text if isinstance(held, str) else held | {"value": encoded(text)}


def _name_of_value(node: dict[str, Frozen]) -> str | None:
    if kind_of(node) == "secret":
        return "password"
    name = node.get("name", node.get("key"))
    if not isinstance(name, str):
        return None
    return "token" if "domain" in node and places.certainty(name) == 0 else name  # a cookie


def _with_headers_changed(held: Frozen, change: Callable[[str], str]) -> Frozen:
    def header(name: Frozen, value: Frozen) -> Frozen:
        if not (isinstance(name, str) and isinstance(value, str)):
            return value
        scheme, space, rest = value.rpartition(" ")
        if name.lower().endswith("authorization") and scheme.lower() in ("bearer", "token"):
            return scheme + space + _changed("password", rest, change)
        return _changed(name, value, change)

    def pair(item: Frozen) -> Frozen:
        if len(parts := _items(item)) != 2:
            return item
        parts = [parts[0], header(*parts)]
        return parts if isinstance(item, list) else item | {"items": parts}

    if isinstance(held, dict) and kind_of(held) is None:
        return {name: header(name, value) for name, value in held.items()}
    return list(map(pair, held)) if isinstance(held, list) else held


def _with_cookies_changed(held: Frozen, change: Callable[[str], str]) -> Frozen:
    if not isinstance(held, dict) or kind_of(held):
        return held
    return {name: _changed("token", value, change) for name, value in held.items()}


def _with_parameters_changed(held: Frozen, sql: str, change: Callable[[str], str]) -> Frozen:
    columns = columns_of_parameters(sql)
    if not any(map(places.certainty, columns.values())):
        return held
    if isinstance(held, dict):
        return {name: _changed(columns.get(name, ""), value, change) for name, value in held.items()}
    if not isinstance(held, list):
        return held
    return [
        _with_parameters_changed(value, sql, change)  # one of many rows
        if isinstance(value, (list, dict)) and not kind_of(value)
        else _changed(columns.get(position, ""), value, change)
        for position, value in enumerate(held)
    ]


def _is_of_cookies(name: str) -> bool:
    return name.endswith(("cookies", "cookie", "cookiejar", "cookie_jar"))


def _is_of_headers(name: str) -> bool:
    return name.endswith("headers")


@functools.lru_cache(maxsize=4096)
def _may_hold_any(name: str) -> bool:
    return name.endswith("headers") or detection.names_a_secret(name.removesuffix("s"))


def _headers(held: Frozen) -> Iterator[tuple[str, str]]:
    """From a mapping or from pairs."""
    is_plain_dict = isinstance(held, dict) and kind_of(held) is None
    for pair in held.items() if is_plain_dict else map(_items, _items(held)):
        if len(pair) == 2 and (name := _text(pair[0])):
            yield from ((name, value) for value in _texts(pair[1]))


def _texts(held: Frozen) -> Iterator[str]:
    return filter(None, map(_text, _items(held) or [held]))


def _text(held: Frozen) -> str | None:
    if kind_of(held) in BYTES:
        return decoded(held["value"])
    return held if isinstance(held, str) else None


def _items(held: Frozen) -> list[Frozen]:
    items = held.get("items") if kind_of(held) else held
    return items if isinstance(items, list) else []


_PICKLE_START = re.compile(rb"\x80[\x02-\x05]")
_MOST_PICKLES = 10_000  # in one file; other binary data has such bytes by chance


def found_in_file(path: str, text: str) -> list[str]:
    """The secrets in a file whose name is in another entry, or is the name of the file."""
    stem = PurePosixPath(path).stem
    try:
        return list(_in_json({stem: json.loads(text.removeprefix("\ufeff"))}))
    except (ValueError, RecursionError):
        is_of_cookies = "cookie" in stem.lower() and "\n" not in text.strip()
        return detection.in_header("cookie", text.strip()) if is_of_cookies else []


def _in_json(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        found: list[str] = []

        def note(secret: str) -> str:
            found.append(secret)
            return secret

        with_named_replaced(value, note)
        yield from found
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _in_json(part)


def in_pickles(content: bytes) -> Iterator[str]:
    """The secrets in each pickle anywhere in `content`, as `shelve` has them. None of it is run."""
    for texts in _texts_of_pickles(content):
        has_cookies = any("cookie" in text.lower() for text in texts)
        for name, value in itertools.pairwise(["", *texts]):
            if places.is_secret(name, value) or (has_cookies and detection.looks_random(value)):
                yield value
            else:
                yield from detection.vendor_keys_in(value)


def _texts_of_pickles(content: bytes) -> Iterator[list[str]]:
    """In order, with "" for any other value. A text that occurs again is only referred to."""
    stream, end = io.BytesIO(content), 0
    for start in itertools.islice(_PICKLE_START.finditer(content), _MOST_PICKLES):
        if start.start() < end:
            continue
        stream.seek(start.start())
        texts, memo = [""], dict[Any, str]()
        with contextlib.suppress(ValueError):  # it is no pickle
            for operation, argument, _ in pickletools.genops(stream):
                if operation.name == "MEMOIZE" or operation.name.endswith("PUT"):
                    memo[len(memo) if argument is None else argument] = texts[-1]
                elif operation.name.endswith("GET"):
                    texts.append(memo.get(argument, ""))
                elif operation.name != "FRAME":
                    texts.append(argument if "UNICODE" in operation.name else "")  # type: ignore[arg-type]
            end = stream.tell()
            yield texts
