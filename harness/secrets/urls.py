"""A variable whose URL is itself a credential: a webhook or a DSN.

Only its secret parts are removed. A replay puts stand-ins into the rest, so it is still a valid URL.
"""

from __future__ import annotations

import re

from harness.secrets import places, vendors
from harness.secrets.detection import looks_like_a_key

_NAME = re.compile(r"WEB_?HOOK|(^|_)(HOOK|DSN|CONN(ECTION)?_?STR(ING)?)(_|$)", re.I)
_URL = re.compile(r"[\w+.-]+://(?:[^/]*@)?(?P<host>[^/?#]*)(?P<path>[^?#]*)(?P<query>\S*)")
_SEGMENT = re.compile(r"[^/]+")
_QUERY_VALUE = re.compile(r"(?<==)[^&#]+")
_API_VERSION = re.compile(r"[\d-]+(preview)?")


def secret_parts(name: str, value: str) -> list[tuple[int, int]]:
    """Where they are in `value`, in order. None if the variable is not of this kind."""
    url = _URL.fullmatch(value)
    if not _NAME.search(name) and not (url and any(vendors.found_in(value))):
        return []
    spans = list(places.spans_in(value))
    if url:
        segments = list(_SEGMENT.finditer(value, *url.span("path")))
        for part in (*segments, *_QUERY_VALUE.finditer(value, *url.span("query"))):
            if looks_like_a_key(part[0]) and not _API_VERSION.fullmatch(part[0]):
                spans.append(part.span())
        label = url["host"].partition(".")[0]
        if not spans and looks_like_a_key(label) and "." in url["host"] and not segments:
            spans.append((url.start("host"), url.start("host") + len(label)))
        # Whatever it looks like, the end of a webhook's path is what makes it hard to guess.
        if segments and value.startswith("http") and (not spans or _is_odd(segments[-1][0])):
            spans.append(segments[-1].span())
    parts: list[tuple[int, int]] = []
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        if not parts or start >= parts[-1][1]:
            parts.append((start, end))
    return parts


def part_name(variable: str, index: int) -> str:
    return f"{variable}.{index + 1}"


def _is_odd(segment: str) -> bool:
    return not re.fullmatch(r"[a-z_.-]+|\d+|v\d", segment)
