"""Keeping a saver's password out of messages, which drivers and the argument parser fill with its URL."""

from __future__ import annotations

import re
from collections.abc import Iterable
from urllib.parse import unquote

_MASK = "***"
# Up to the last @, since a password that should have been percent-encoded may hold anything.
_BEFORE_HOST = re.compile(r"://?[^:@]*:(.+)@", re.DOTALL)
_AS_OPTION = re.compile(r"password\s*=\s*('[^']*'|[^&\s]+)", re.IGNORECASE)


def passwords_in(address: str) -> list[str]:
    return [*_BEFORE_HOST.findall(address), *_AS_OPTION.findall(address)]


def hidden(text: str, addresses: Iterable[str]) -> str:
    found = {password for address in addresses for password in passwords_in(address)}
    spellings = {one for password in found for one in (password, unquote(password), repr(password)[1:-1])}
    for spelling in sorted(spellings, key=len, reverse=True):
        text = text.replace(spelling, _MASK)
    return text
