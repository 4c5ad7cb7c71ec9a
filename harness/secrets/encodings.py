"""The forms that a known secret takes when it is quoted: escaped, encoded, masked or cut short."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import quote, quote_plus, unquote

from harness.secrets.detection import SHORTEST, is_mixed, looks_like_a_key

_BASE64_RUN = re.compile(r"[A-Za-z0-9+/_-]{10,}={0,2}")
_FROM_URL_SAFE, _TO_URL_SAFE = str.maketrans("-_", "+/"), str.maketrans("+/", "-_")

_MASKED = re.compile(r"(?<![\w-])([\w-]*)(?:\*{3,}|\.{3,}|…|•{3,})([\w-]*)", re.ASCII)
_REST_OF_A_KEY = r"(?:[\w+/-]|\.(?=\w))*"
_VENDORS_PREFIX = re.compile(r"([A-Za-z]{2,7}\d{0,2}[_-])*")
_STARRED = re.compile(r"""(?<![^\s"'=:(])([^\s"'=:(*•]*+)[*•]{3,}+([^\s"',.;)*•]*)""")
_WORD_STARTS = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
_SHOWN = 4  # of a masked key's own characters; fewer could be anything
_LONGEST_PREFIX = len("sk-proj-")
_CUT_FROM = 16


class SecretForms:
    """All the forms of one secret, and the means to find and replace them in a text."""

    def __init__(self, value: str, *, masks_too: bool = True) -> None:
        """Without `masks_too`, only a long key is looked for behind a mask."""
        self.value = value
        escaped, encoded = json.dumps(value)[1:-1], quote(value, safe="", errors="surrogatepass")
        spellings = [
            value,
            unquote(value),
            encoded,
            re.sub(r"%[0-9A-F]{2}", lambda found: found[0].lower(), encoded),
            quote(value, errors="surrogatepass"),
            quote_plus(value, errors="surrogatepass"),
            escaped,
            escaped.replace("/", "\\/"),
            json.dumps(escaped)[1:-1],
            json.dumps(value, ensure_ascii=False)[1:-1],
            repr(value)[1:-1],
            as_bytes(value).decode("latin-1"),  # as `http.client` shows a header in UTF-8
        ]
        self.spellings = list(dict.fromkeys(spellings))
        self.in_base64 = base64_traces(value)
        self._is_key = len(value) >= _CUT_FROM and looks_like_a_key(value)
        self._public = min(len(_VENDORS_PREFIX.match(value)[0]), _LONGEST_PREFIX)  # type: ignore[index]
        self._is_password = masks_too and not self._is_key and is_mixed(value)
        self._ends = (value[:_SHOWN], value[-2:]) if self._is_key or self._is_password else ()

    def may_be_in(self, text: str) -> bool:
        """A quick test, which never misses a form."""
        if any(trace in text for trace in (*self.spellings, *self.in_base64)):
            return True
        if self._is_key and self.value[:_CUT_FROM] in text:
            return True
        return _has_a_mask(text) and any(end in text for end in self._ends)

    def replaced(self, text: str, spelling: str, mark: str) -> str:
        """Replace one spelling by `mark`. A short secret counts only as a word of its own."""
        if len(self.value) >= SHORTEST:
            return text.replace(spelling, mark)
        return re.sub(rf"{_WORD_STARTS}{re.escape(spelling)}(?![A-Za-z0-9])", mark, text)

    def with_remnants_replaced(self, text: str, mark: str) -> str:
        """Replace what a vendor or an app leaves of a key, as in `sk-ab***wxyz` and `key[:20]`."""
        for start, end in sorted(self._remnants_in(text), reverse=True):
            text = text[:start] + mark + text[end:]
        return text

    def spans_in(self, text: str) -> Iterator[tuple[int, int]]:
        for spelling in self.spellings:
            yield from spans_of(spelling, text)
        for found in _BASE64_RUN.finditer(text):
            if any(trace in found[0] for trace in self.in_base64):
                yield found.span()
        yield from self._remnants_in(text)

    def _remnants_in(self, text: str) -> list[tuple[int, int]]:
        spans: dict[int, int] = {}
        if self._is_key and self.value[:_CUT_FROM] in text:
            cuts = re.finditer(re.escape(self.value[:_CUT_FROM]) + _REST_OF_A_KEY, text, re.ASCII)
            spans |= {found.start(): found.end() for found in cuts if self.value.startswith(found[0])}
        masks = _MASKED if self._is_key else _STARRED
        for found in masks.finditer(text) if self._ends and _has_a_mask(text) else ():
            head, tail = found.groups()
            shown = max(len(head) - self._public, 0) + len(tail)
            if self.value.startswith(head) and self.value.endswith(tail) and shown >= _SHOWN:
                spans[found.start()] = found.end()
        return list(spans.items())

    def accounts_for(self, found: str, text: str) -> bool:
        """Whether what looks like a key of its own in `text` is only a copy of this one, or a part."""
        if any(found in spelling and spelling in text for spelling in self.spellings):
            return True
        return self._is_key and len(found) >= _CUT_FROM and self.value.startswith(found)


def spans_of(part: str, text: str) -> Iterator[tuple[int, int]]:
    start = text.find(part) if part else -1
    while start >= 0:
        yield start, start + len(part)
        start = text.find(part, start + len(part))


def masked(value: str) -> str:
    return f"{value[:7]}***{value[-_SHOWN:]}"


def base64_traces(value: str) -> list[str]:
    """What any base64 text that holds `value` contains, wherever in it the value begins."""
    raw, traces = as_bytes(value), []
    for shift, shared in enumerate((0, 2, 3)):  # the characters that the bytes before it have a part in
        trace = base64.b64encode(bytes(shift) + raw).decode()[shared : (shift + len(raw)) * 4 // 3]
        traces += [trace, trace.translate(_TO_URL_SAFE)]
    return list(dict.fromkeys(traces))


def within_base64(text: str, traces: Iterable[str], change: Callable[[str], str]) -> str:
    """`text` with `change` applied to the contents of each base64 run that has one of the `traces`."""
    present = [trace for trace in traces if trace in text]

    def changed(found: re.Match[str]) -> str:
        run = found[0]
        if any(trace in run for trace in present):
            for start in range(4):  # the run may begin with the end of a word or a path
                inside = decoded(run[start:])
                if (new := change(inside)) != inside:
                    return run[:start] + encoded(new)
        return run

    return _BASE64_RUN.sub(changed, text) if present else text


def decoded(run: str) -> str:
    digits = run.rstrip("=").translate(_FROM_URL_SAFE)
    digits = digits[:-1] if len(digits) % 4 == 1 else digits
    return base64.b64decode(digits + "==").decode(errors="surrogateescape")


def encoded(text: str) -> str:
    return base64.b64encode(as_bytes(text)).decode()


def as_bytes(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # a lone surrogate that came from no byte
        return text.encode(errors="surrogatepass")


def _has_a_mask(text: str) -> bool:
    return "***" in text or "..." in text or "…" in text or "•••" in text
