"""A request's headers, as far as the app or an SDK has set them for the service.

What a client adds by itself would differ on another machine, after an upgrade, or with another client:

- The headers by which HTTP frames a message and manages a connection, and a value that says what no header
  would, such as `Accept: */*`.
- Its description of itself. That is known by its content: a product token such as `python-requests/2.32`,
  which names a loaded library, or a family of headers of which one gives the version of Python.
- What it works out for each request: the time, a boundary, and digests of the body. The body itself is
  matched, and a digest would confirm a guess at a secret in it.
"""

from __future__ import annotations

import base64
import functools
import platform
import re
import sys
from collections.abc import Iterable

from harness.capture.details.credentials import credential, may_be_secret
from harness.patching.frames import is_app_code
from harness.values.frozen import Frozen

_CREDENTIAL = re.compile(
    r"cookie|auth(?!or$)|token|key|secret|session|signature|credential|passw|[cx]srf|jwt"
)
_ONLY_SOUNDS_LIKE_ONE = re.compile(r"rate-?limit|authenticate$|page|next|continuation|cursor|idempotency")
DIGEST = re.compile(r"etag|md5|digest|checksum|sha-?\d|crc|hash", re.I)
_OF_THE_CONNECTION = re.compile(
    r"connection|keep-alive|te|expect|proxy-.*|(.*-)?(content-length|trailer)|(transfer|accept)-encoding"
)
_DEFAULTS = {"accept": "*/*", "content-type": "application/octet-stream"}
_OWN_PARAMETER = re.compile(r"\s*;\s*(boundary=[^;]*|charset=\"?utf-?8\"?)", re.I)
_TIME = re.compile(r"\d:\d\d:\d\d|\dT\d{6}|^\d{10}")
_SIGNER = re.compile(r'(?:credential|consumer_key|username|keyid)="?([^/",\s]+)', re.I)
_PYTHON = platform.python_version()


def may_be_a_credential(name: str) -> bool:
    return bool(_CREDENTIAL.search(name)) and not _ONLY_SOUNDS_LIKE_ONE.search(name)


def sent_headers(headers: Iterable[tuple[str, str]], host: str | None = None) -> dict[str, Frozen]:
    """By name in lower case. `host` is the URL's."""
    joined: dict[str, str] = {}
    for name, value in ((name.lower(), value.strip()) for name, value in headers):
        separator = "; " if name == "cookie" else ", "
        joined[name] = joined[name] + separator + value if name in joined else value
    families = tuple(
        "-".join(name.split("-")[:2]) + "-" for name, value in joined.items() if value == _PYTHON
    )
    if host and host.lower() in joined.get("host", "").lower():
        del joined["host"]
    values = {
        name: _value_of(name, value)
        for name, value in sorted(joined.items())
        if not (_OF_THE_CONNECTION.fullmatch(name) or DIGEST.search(name) or name.startswith(families))
    }
    return {name: value for name, value in values.items() if value not in ("", _DEFAULTS.get(name))}


def _value_of(name: str, value: str) -> Frozen:
    if name == "cookie":
        pairs = sorted(cookie.strip().partition("=") for cookie in value.split(";"))
        return {
            key if equals else "": credential(held.strip('"') if equals else key)
            for key, equals, held in pairs
        }
    if name == "content-type":
        return _OWN_PARAMETER.sub("", value)
    if name.endswith(("date", "time", "timestamp")) and _TIME.search(value):
        return "<time>"
    if may_be_a_credential(name):
        return _login(value)
    value = _without_libraries(value)
    telling_name = "" if _ONLY_SOUNDS_LIKE_ONE.search(name) else name
    return credential(value) if may_be_secret(telling_name, value) else value


def _login(value: str) -> Frozen:
    scheme, space, rest = value.partition(" ")
    if not (space and scheme.replace("-", "").isalnum() and len(scheme) < 20):
        return credential(value)
    if scheme.lower() == "basic":
        try:
            user, _, password = base64.b64decode(rest, validate=True).decode().partition(":")
            return {"user": credential(user), "password": credential(password)}
        except ValueError:
            pass
    signer = _SIGNER.search(rest)  # a signature is new each time, but the name of its key is not
    return credential(signer[1] if signer else rest.strip(), f"{scheme} ")


@functools.lru_cache(maxsize=256)
def _without_libraries(value: str) -> str:
    """What the app has put ahead of the first library's product token."""
    if re.search(r"\d\.\d", value):
        for token in re.finditer(r"(?<!\S)([\w.-]+)/\S+", value):
            words = token[1].lower().split("-")
            if "python" in token[0].lower() or any(map(_is_a_library, (words[0], "_".join(words)))):
                return value[: token.start()].strip()
    return value


def _is_a_library(name: str) -> bool:
    if name not in sys.modules or name in sys.stdlib_module_names:
        return False
    return not is_app_code(name, vars(sys.modules[name]).get("__file__") or "<")
