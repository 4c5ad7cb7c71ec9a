"""A response's cookies and session headers, which the app may need in order to go on.

Their values are secrets. Each is stored as a mark, for which a replay has a stand-in. Only a value that can
be no credential stays, such as `lang=en` or a count of tokens, since an app may compute with that.
"""

from __future__ import annotations

import itertools
import re
import time
from http.cookiejar import http2time  # type: ignore[attr-defined]

from harness.capture.details.headers import may_be_a_credential
from harness.capture.http.messages import Headers, readable
from harness.secrets import detection
from harness.secrets.scrubber import Secrets

_SET_COOKIE = ("set-cookie", "set-cookie2")
_NAMES_A_LOGIN = re.compile(r"sess|sid$|auth|login|[cx]srf|jwt|passw|pin$|(token|key|secret)$", re.I)
_SAYS_NOTHING = re.compile(r".{0,2}|true|false|null|none|deleted", re.I)
_SETTING = re.compile(r"\d{1,7}|[a-z]{1,15}|[a-z]{2}[-_][a-z]{2}|.{1,5}", re.I)
_EXPIRES = re.compile(r";\s*expires=([^;]+)", re.I)
_A_DAY = 86_400


def concealed(headers: Headers, secrets: Secrets) -> Headers:
    """`headers` as they may be stored, once `secrets` has scrubbed them."""
    return [(name, _concealed(name, value, secrets)) for name, value in headers]


def conceal(name: str, value: str, secrets: Secrets) -> str:
    """The value of one cookie or header."""
    if _SAYS_NOTHING.fullmatch(value) or (_SETTING.fullmatch(value) and not _NAMES_A_LOGIN.search(name)):
        return value
    if not detection.is_ordinary(value):
        secrets.add(readable(value))
        return value  # it is replaced wherever it occurs
    # If so short a secret has a name, `record` finds its other places from where a replay has the stand-in.
    taken = secrets.by_variable()
    names = (f"AGNO_PORT_SESSION_{number}" for number in itertools.count(1))
    secrets.add(value, next(one for one in names if one not in taken))
    return secrets.mark_of(value) or ""


def _concealed(name: str, value: str, secrets: Secrets) -> str:
    if name.lower() in _SET_COOKIE:
        pair = value.partition(";")[0]
        cookie, equals, held = pair.partition("=")
        held = held.strip('" ') if equals else cookie
        start = pair.rindex(held) if held else 0
        return value[:start] + conceal(cookie.strip(), held, secrets) + value[start + len(held) :]
    if not may_be_a_credential(name.lower()) or name.lower().startswith("access-control-"):
        return value
    scheme, space, rest = value.partition(" ")
    if space and scheme.lower() in ("bearer", "token", "basic"):
        return f"{scheme} {conceal(name, rest, secrets)}"
    return conceal(name, value, secrets)


def lasting(headers: Headers) -> list[int]:
    """The positions of the cookies that have a date on which they expire, and are still good."""
    return [index for index, (name, value) in enumerate(headers) if _has_expired(name, value) is False]


def renewed(headers: Headers, positions: list[int]) -> Headers:
    """Clients go by the real clock, and would drop a cookie that has expired since it was recorded."""
    return [
        (name, f"{value}; Max-Age={_A_DAY}" if index in positions and _has_expired(name, value) else value)
        for index, (name, value) in enumerate(headers)
    ]


def _has_expired(name: str, value: str) -> bool | None:
    """None if it has no date, or a `Max-Age`, which overrides that."""
    found = name.lower() in _SET_COOKIE and "max-age=" not in value.lower() and _EXPIRES.search(value)
    end = http2time(found[1].strip()) if found else None
    return None if end is None else bool(end <= time.time())
