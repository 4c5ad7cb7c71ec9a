"""The secrets among the arguments, the variables and the URL that a server is started or reached with.

These hold credentials far more often than a run's data does, and under any name. So here a random look is
enough, and so is a name that only sounds like a secret's.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from urllib.parse import unquote

from harness.secrets import detection

_SOUNDS_SECRET = re.compile(r"(key|token|secret|auth|credentials?|pass|pwd?|pat|licen[cs]e|cookie)$", re.I)
_RANDOM = re.compile(r"(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{16}|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.I)
_BASE64 = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)[\w+=-]{20,}")
_PASSWORD = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?=.*[!#%&*^])[\w!#$%&*^@.+-]{8,}")
_PLAIN = re.compile(r"([a-z]{1,15}|[A-Z]{1,15}|\d{1,5})([-_.,]([a-z]{1,15}|\d{1,5}))*")
_PLAIN_URL = re.compile(r"[\w+]+://[\w.:/-]+")
_URL = re.compile(r"[\w+.-]+://(?:(?P<login>[^/\s]*)@)?[^/?#\s]*(?P<path>[^?#\s]*)(?P<query>\S*)")
# As in a header, a variable, a URL's query, a DSN or JSON.
_LABELLED = re.compile(r"""([\w-]+)["']?[:=] ?["']?(?:(?:bearer|token|basic) )?([^\s"'&;,{}#]+)""", re.I)
_PIECE = re.compile(r"""(?:[^\s"'&;,{}#?=]|=(?![^\s"'&;,{}#=]))+""")


def secrets_in(name: str, value: str) -> list[str]:
    """`name` is that of the option or the variable, if there is one."""
    found = [*_by_name(name, value), *_by_look(value), *detection.in_text(value)]
    found += [one for pair in _LABELLED.findall(value) for one in _by_name(*pair)]
    for url in _URL.finditer(value):
        user, _, password = (url["login"] or "").partition(":")
        found += [password] if password else _by_look(user)
    return list(dict.fromkeys(found))


def is_plain(name: str, value: str) -> bool:
    """Whether a variable's value is surely no secret: a word, a number, a path or a bare URL."""
    has_the_look = _PLAIN.fullmatch(value) or _PLAIN_URL.fullmatch(value) or _is_a_path(value)
    return bool(has_the_look) and not secrets_in(name, value)


def _by_name(name: str, value: str) -> list[str]:
    name = name.strip("-").replace("-", "_")
    if not value or value.startswith(("-", "$")) or _is_a_path(value):
        return []
    is_named = detection.is_secret_variable(name, value) or detection.names_a_secret(name)
    is_likely = _SOUNDS_SECRET.search(name) and not _PLAIN.fullmatch(value)
    return detection.in_credentials(value) if is_named or is_likely else []


def _by_look(value: str) -> Iterator[str]:
    if _PASSWORD.fullmatch(value):
        yield value
    pieces = []
    for url in _URL.finditer(value):
        pieces += [*url["path"].split("/"), *_PIECE.findall(url["query"])]
    for piece in (*pieces, *_PIECE.findall(_URL.sub(" ", value))):
        is_pinned = "@" in piece  # to a commit or a digest
        if not (is_pinned or _is_a_path(piece)) and (_RANDOM.search(piece) or _BASE64.fullmatch(piece)):
            yield from (piece, unquote(piece))


def _is_a_path(value: str) -> bool:
    """By its look, since it may be missing on another machine."""
    return os.path.isabs(value) or value.startswith(("./", "../", "~/"))
