"""Marks: what is written in a secret's place, and putting a value back there.

A secret from a variable is written `<secret:NAME>`, and any other `<secret #1>`. Neither depends on its
value. A copy that was partly hidden or cut short ends in ` masked>`. A mark may also lie inside base64.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from harness.secrets.encodings import base64_traces, masked, within_base64
from harness.values.frozen import Frozen, map_text

OPENING = "<secret"
MARK = re.compile(r"<secret(:[A-Za-z_][\w.-]*| #[0-9a-f]+)( masked)?>")
_UNNAMED = "<secret #"


def _traces(text: str) -> list[str]:
    """In base64, once or twice: bytes may hold Basic authentication."""
    once = base64_traces(text)
    return list(dict.fromkeys([*once, *(trace for one in once for trace in base64_traces(one))]))


_IN_BASE64 = _traces(OPENING)
_ANY_IN_BASE64 = re.compile("|".join(map(re.escape, _IN_BASE64)))


def placeholder(variable: str) -> str:
    return f"<secret:{variable}>"


def unnamed(label: int | str) -> str:
    return f"{_UNNAMED}{label}>"


def may_hold_a_mark(text: str) -> bool:
    return OPENING in text or (len(text) > len(OPENING) and bool(_ANY_IN_BASE64.search(text)))


def as_masked(mark: str) -> str:
    return f"{mark[:-1]} masked>"


def whole(found: re.Match[str]) -> str:
    """The mark of the secret itself, for a match of `MARK`."""
    return f"{OPENING}{found[1]}>"


def variable_of(mark: str) -> str | None:
    return mark[len(OPENING) + 1 : -1] if mark.startswith(f"{OPENING}:") else None


def has_unnamed_mark(text: str) -> bool:
    return any(trace in text for trace in (_UNNAMED, *_traces(_UNNAMED)))


def marked_texts(value: Frozen) -> list[str]:
    """The strings in `value` that hold a mark, in order; base64 is decoded."""
    texts: dict[str, None] = {}

    def collect(text: str) -> str:
        texts[text] = None
        return text

    _map_marked(value, collect)
    return list(texts)


def marks_in(value: Frozen) -> set[str]:
    return {whole(found) for text in marked_texts(value) for found in MARK.finditer(text)}


def variables_named_in(value: Frozen) -> set[str]:
    return {name for name in map(variable_of, marks_in(value)) if name}


def with_variables_filled(value: Frozen, environ: Mapping[str, str]) -> Frozen:
    return filled(value, lambda mark: environ.get(variable_of(mark) or ""))


def filled(value: Frozen, value_of: Callable[[str], str | None]) -> Frozen:
    def fill(found: re.Match[str]) -> str:
        secret = value_of(whole(found))
        if secret is None:
            return found[0]
        return masked(secret) if found[2] else secret

    return _map_marked(value, lambda text: MARK.sub(fill, text))


def renamed(value: Frozen, new_mark: Callable[[str], str]) -> Frozen:
    def rename(found: re.Match[str]) -> str:
        mark = new_mark(whole(found))
        return as_masked(mark) if found[2] else mark

    return _map_marked(value, lambda text: MARK.sub(rename, text))


def _map_marked(value: Frozen, change: Callable[[str], str]) -> Frozen:
    done: dict[str, str] = {}

    def anywhere(text: str) -> str:
        if text not in done:
            inner = within_base64(text, _IN_BASE64, anywhere)
            done[text] = change(inner) if OPENING in inner else inner
        return done[text]

    return map_text(value, anywhere)
