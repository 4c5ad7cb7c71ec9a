"""Keeping keys out of everything that is stored.

A secret from the environment is replaced by its variable's name, so a replay under a stand-in key
still matches. Any other is replaced by 24 bits of its hash: too few to find it from, and enough to
tell two secrets apart.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Mapping

from harness.values.frozen import Frozen, dicts_in, kind_of, map_text

_SECRET_VARIABLE = re.compile(r"(^|_)(API)?(KEYS?|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(_|$)", re.I)
_SECRET_FIELD = re.compile(
    r"(api[_-]?key|password|(access|auth|api)[_-]?token|secret[_-]?key|[_-]secret|^authorization)$", re.I
)
_LOOKS_LIKE_A_KEY = re.compile(r"(?<![A-Za-z0-9])sk-(?=[A-Za-z_-]*\d)[A-Za-z0-9_-]{20,}")
_PLACEHOLDER = re.compile(r"<secret:([A-Za-z_]\w*)>")

# Shorter values, such as "test", would be replaced wherever the word occurs.
_SHORTEST = 8
# A variable that the app never asked for by name must look more like a key than "postgres" does.
_SHORTEST_UNREAD = 16


def is_secret_variable(name: str, value: str) -> bool:
    is_setting = value.lower() in ("", "true", "false") or (value.isdigit() and len(value) < _SHORTEST)
    return bool(_SECRET_VARIABLE.search(name)) and not is_setting and not _is_a_path(value)


def is_secret_field(name: str, value: object) -> bool:
    return isinstance(value, str) and len(value) >= _SHORTEST and bool(_SECRET_FIELD.search(name))


def placeholder(variable: str) -> str:
    return f"<secret:{variable}>"


def variables_named_in(value: Frozen) -> set[str]:
    names: set[str] = set()

    def collect(text: str) -> str:
        names.update(_PLACEHOLDER.findall(text))
        return text

    map_text(value, collect)
    return names


def with_variables_filled(value: Frozen, environ: Mapping[str, str]) -> Frozen:
    return map_text(value, lambda text: _PLACEHOLDER.sub(lambda found: environ[found[1]], text))


class Secrets:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._placeholders: dict[str, str] = {}
        for name, value in sorted(environ.items()):
            if len(value) >= _SHORTEST_UNREAD and is_secret_variable(name, value):
                self.add(value, name)

    def add(self, value: str, variable: str | None = None) -> None:
        if len(value) < _SHORTEST or "<secret" in value:
            return
        if variable is not None:
            self._placeholders[value] = placeholder(variable)
        else:
            self._placeholders.setdefault(value, _fingerprint(value))

    def scrub(self, value: Frozen) -> Frozen:
        """`value` without the secrets known so far, nor those that it labels as secrets itself."""
        for node in dicts_in(value):
            for name, field in node.items():
                if is_secret_field(name, field) or (name == "value" and kind_of(node) == "secret"):
                    self.add(field.removeprefix("Bearer "))
        longest_first = sorted(self._placeholders.copy().items(), key=lambda entry: -len(entry[0]))

        def clean(text: str) -> str:
            if len(text) >= _SHORTEST:
                for secret, replacement in longest_first:
                    text = text.replace(secret, replacement)
            return _LOOKS_LIKE_A_KEY.sub(lambda key: _fingerprint(key[0]), text) if "sk-" in text else text

        return map_text(value, clean)


def _fingerprint(secret: str) -> str:
    return f"<secret #{hashlib.sha256(secret.encode(errors='replace')).hexdigest()[:6]}>"


def _is_a_path(value: str) -> bool:
    return os.sep in value and os.path.exists(value)
