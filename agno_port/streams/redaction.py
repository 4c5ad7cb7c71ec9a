"""Masking secrets in text, wherever its chunks happen to end."""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Iterator

from agno_port.streams.stream import OwnedSource, Stream, require_positive
from agno_port.streams.text import Text, text_of

# Comments, sets and escapes are matched whole, so that a "$" or "\b" inside one is left alone.
_TOKENS = r"\(\?\#[^)]*\)|\[\^?\]?(?:\\.|[^\]\\])*\]|\\.|\(\?<[=!]|[$^]"
# regex answers these at the end of the text as if no more could come. Asking for a character makes it wait.
_WAITING = {token: rf"(?:(?=[\s\S]){token})" for token in (r"\b", r"\B", r"\Z", r"\z")}
_WAITING["$"] = r"(?:(?=\n?+[\s\S])$)"
# Where one of these fails at the end of the text, regex forgets that a lazy repeat before it could go on.
_WAITING |= {token: rf"(?=[\s\S]){token}" for token in ("(?<=", "(?<!", "^")}


class LiteralScanner:
    """Finds one exact secret in text that is still arriving."""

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
    """Finds the matches of one pattern in text that is still arriving."""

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


_LOOK_BEHIND = 1024  # characters already passed on that a pattern can still see


def redact(
    source: AsyncIterable[Text],
    secrets: Iterable[str] = (),
    *,
    patterns: Iterable[str | re.Pattern[str]] = (),
    mask: str = "[REDACTED]",
    max_held: int = 16_384,
) -> Stream[str]:
    """The text with `mask` for each secret and each match. Only what may yet become one is held back.

    The result is the same as from masking the whole text at once, except that a look-behind sees only 1,024
    characters. If the source fails, the text that is held back is dropped. Having to hold more than
    `max_held` characters raises `ValueError`.
    """
    if isinstance(secrets, str) or isinstance(patterns, str | re.Pattern):
        raise TypeError("Give secrets and patterns as lists, even if there is only one")
    require_positive("max_held", max_held)
    masker = _Masker([*map(LiteralScanner, secrets), *map(PatternScanner, patterns)], mask)
    chunks = OwnedSource(source)
    return Stream(_redacted(chunks, masker, max_held), chunks)


async def _redacted(chunks: OwnedSource[Text], masker: _Masker, max_held: int) -> AsyncGenerator[str, None]:
    # If the source fails, what is held is dropped: it may be most of a secret.
    async for chunk in chunks:
        if text := masker.feed(text_of(chunk)):
            yield text
        if masker.held > max_held:
            raise ValueError(f"A possible secret is longer than max_held, {max_held} characters")
    if text := masker.feed("", final=True):
        yield text


class _Masker:
    """Each scanner reads the original text, so one secret cannot hide another. Overlaps share a mask."""

    def __init__(self, scanners: list[LiteralScanner | PatternScanner], mask: str) -> None:
        self._scanners = scanners
        self._mask = mask
        self._text = ""
        self._passed = 0  # the text before this has been passed on or masked
        self._spans: list[tuple[int, int]] = []  # found, but behind text that is undecided
        self.held = 0

    def feed(self, chunk: str, final: bool = False) -> str:
        self._text = text = self._text + chunk
        spans = self._spans + [span for scanner in self._scanners for span in scanner.scan(text, final)]
        decided = min((scanner.position for scanner in self._scanners), default=len(text))
        output: list[str] = []
        self._spans = []
        for start, end in sorted(spans):
            if start > decided:
                self._spans.append((start, end))
                continue
            if start >= self._passed:
                output += text[self._passed : start], self._mask
            self._passed = max(self._passed, end)
        output.append(text[self._passed : decided])
        self._passed = max(self._passed, decided)
        self.held = len(text) - decided
        self._forget(max(0, decided - _LOOK_BEHIND))
        return "".join(output)

    def _forget(self, count: int) -> None:
        self._text = self._text[count:]
        self._passed -= count
        self._spans = [(start - count, end - count) for start, end in self._spans]
        for scanner in self._scanners:
            scanner.position -= count
