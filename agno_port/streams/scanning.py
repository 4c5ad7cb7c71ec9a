"""Finding one secret in text that is still arriving.

A scanner's `position` is the first place where a match may yet begin or change. All before it is decided.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

# Comments, sets and escapes are matched whole, so that a "$" or "\b" inside one is left alone.
_TOKENS = r"\(\?\#[^)]*\)|\[\^?\]?(?:\\.|[^\]\\])*\]|\\.|\(\?<[=!]|[$^]"
# regex answers these at the end of the text as if no more could come. Asking for a character makes it wait.
_WAITING = {token: rf"(?:(?=[\s\S]){token})" for token in (r"\b", r"\B", r"\Z", r"\z")}
_WAITING["$"] = r"(?:(?=\n?+[\s\S])$)"
# Where one of these fails at the end of the text, regex forgets that a lazy repeat before it could go on.
_WAITING |= {token: rf"(?=[\s\S]){token}" for token in ("(?<=", "(?<!", "^")}


class LiteralScanner:
    def __init__(self, secret: str) -> None:
        if not isinstance(secret, str) or not secret:
            raise ValueError("A secret must be a string that is not empty; give patterns as patterns=[...]")
        self._secret = secret
        self.position = 0

    def scan(self, text: str, final: bool) -> Iterator[tuple[int, int]]:
        secret = self._secret
        while (start := text.find(secret, self.position)) >= 0:
            yield start, start + len(secret)
            self.position = start + 1  # it may overlap itself
        start = max(self.position, len(text) - len(secret) + 1)
        while (start := text.find(secret[0], start)) >= 0 and not secret.startswith(text[start:]):
            start += 1
        self.position = len(text) if final or start < 0 else start


class PatternScanner:
    def __init__(self, pattern: str | re.Pattern[str]) -> None:
        import regex  # type: ignore[import-untyped]  # unlike re, it tells when a match ran out of text

        pattern = re.compile(pattern)
        if pattern.fullmatch(""):
            raise ValueError(f"The pattern {pattern.pattern!r} matches empty text")
        flags = sum(getattr(regex, name) for name in "AIMSX" if pattern.flags & getattr(re, name))
        verbose = pattern.flags & re.VERBOSE
        whole = pattern.pattern + ("\n" if verbose else "")  # ends a comment
        tokens = _TOKENS + (r"|\#.*" if verbose else "")
        waiting = re.sub(tokens, lambda token: _WAITING.get(token[0], token[0]), whole)
        self._whole = regex.compile(whole, flags)
        # Never matches, but is a partial match wherever the pattern reaches the end before it has its answer.
        self._undecided = regex.compile(f"(?>{waiting})(?!)", flags)
        # After an empty match, re looks for a longer one in the same place.
        self._longer = regex.compile(rf"(?:{whole})(?!\G)", flags)
        self._longer_undecided = regex.compile(rf"(?>(?:{waiting})(?!\G))(?!)", flags)
        self.position = 0

    def scan(self, text: str, final: bool) -> Iterator[tuple[int, int]]:
        undecided = -1
        while self.position < len(text):
            if undecided < self.position:
                partial = None if final else self._undecided.search(text, self.position, partial=True)
                undecided = partial.start() if partial else len(text)
            match = self._whole.search(text, self.position)
            if match is None or match.start() >= undecided:
                self.position = undecided
                return
            start = self.position = match.start()
            if not match[0]:
                if not final and self._longer_undecided.match(text, start, partial=True):
                    return
                match = self._longer.match(text, start)
            if match:
                yield match.span()
            self.position = match.end() if match else start + 1
