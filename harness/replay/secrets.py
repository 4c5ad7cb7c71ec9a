"""Keeping keys out of everything that is stored.

A secret from the environment is replaced by its variable's name, so a replay under a stand-in key
still matches. Any other is replaced by 24 bits of its hash: too few to find it from, and enough to
tell two secrets apart.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable, Mapping
from urllib.parse import quote

from harness.values.frozen import Frozen, dicts_in, kind_of, map_text

_SECRET_VARIABLE = re.compile(r"(^|_)(API)?(KEYS?|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(_|$)", re.I)
_SECRET_FIELD = re.compile(
    r"(api[_-]?key|password|(access|auth|api)[_-]?token|secret[_-]?key|[_-]secret|^authorization)$", re.I
)
# These names hold data as often as keys, so the value has to look random too.
_MAYBE_SECRET_FIELD = re.compile(r"(key|token|secret|auth|credentials?)$", re.I)
_LOOKS_RANDOM = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{16}")
_KEY_PREFIXES = ("sk-", "tvly-", "xai-", "pplx-", "gsk_", "hf_", "ghp_", "github_pat_", "lsv2_", "AIza")
# A key that gives itself away: by its provider's prefix, or by its place in a URL.
_KEY_IN_TEXT = re.compile(
    rf"(?<![A-Za-z0-9])(?:{'|'.join(_KEY_PREFIXES)})(?=[A-Za-z_-]*\d)[\w-]{{20,}}"
    r"|(?i:(?<=[?&]apikey=)|(?<=[?&]api[_-]key=)|(?<=[?&]access_token=))[\w.~%+/-]{8,}",
    re.ASCII,
)
_URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)([^\s/@<]{8,})(?=@)")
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


def is_secret_option(name: str, value: str) -> bool:
    """For what the user typed into `--input` or `--config`, where `token` seldom means a page's."""
    looks_random = " " not in value.removeprefix("Bearer ") and _LOOKS_RANDOM.search(value)
    return is_secret_field(name, value) or bool(looks_random and _MAYBE_SECRET_FIELD.search(name))


def _with_evident_keys_replaced(text: str, replace: Callable[[str], str]) -> str:
    if "=" in text or any(prefix in text for prefix in _KEY_PREFIXES):  # far quicker than the pattern
        text = _KEY_IN_TEXT.sub(lambda found: replace(found[0]), text)
    return _URL_PASSWORD.sub(lambda found: found[1] + replace(found[2]), text)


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
    return map_text(value, lambda text: _PLACEHOLDER.sub(lambda found: environ.get(found[1], found[0]), text))


class Secrets:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._placeholders: dict[str, str] = {}
        for name, value in sorted(environ.items()):
            if len(value) >= _SHORTEST_UNREAD and is_secret_variable(name, value):
                self.add(value, name)

    def add(self, value: str, variable: str | None = None) -> None:
        if len(value) < _SHORTEST or "<secret" in value:
            return
        for spelling in (value, quote(value, safe="")):  # an error may quote the URL that carried it
            if variable is not None:
                self._placeholders[spelling] = placeholder(variable)
            else:
                self._placeholders.setdefault(spelling, _fingerprint(value))

    def scrub(self, value: Frozen, unnamed: Callable[[str], str] | None = None) -> Frozen:
        """`value` without the secrets known so far, nor those that it labels as secrets itself.

        `unnamed` gives the replacement for a key that is known only by its look.
        """
        for node in dicts_in(value):
            for name, field in node.items():
                if is_secret_field(name, field) or (name == "value" and kind_of(node) == "secret"):
                    self.add(field.removeprefix("Bearer "))
        longest_first = sorted(self._placeholders.copy().items(), key=lambda entry: -len(entry[0]))

        def clean(text: str) -> str:
            if len(text) < _SHORTEST:
                return text
            for secret, replacement in longest_first:
                text = text.replace(secret, replacement)
            return _with_evident_keys_replaced(text, unnamed or _fingerprint)

        return map_text(value, clean)


def _fingerprint(secret: str) -> str:
    return f"<secret #{hashlib.sha256(secret.encode(errors='replace')).hexdigest()[:6]}>"


def _is_a_path(value: str) -> bool:
    return os.sep in value and os.path.exists(value)
