"""The secrets that a file's format gives away: CSV, JSON, a list of cookies, or a pickle."""

from __future__ import annotations

import contextlib
import io
import itertools
import json
import pickletools
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from harness.secrets import detection, fields, places

_PICKLE_START = re.compile(rb"\x80[\x02-\x05]")
_MOST_PICKLES = 10_000  # in one file; other binary data has such bytes by chance


def found_in(path: str, text: str) -> list[str]:
    """Those that no place in the text itself names, since the name is in another entry or the file's."""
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

        fields.with_named_replaced(value, note)
        yield from found
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _in_json(part)


def in_pickles(content: bytes) -> Iterator[str]:
    """In each pickle anywhere in `content`, as `shelve` has them. None of it is run."""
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
