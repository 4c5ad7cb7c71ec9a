"""Masking secrets in text, wherever its chunks happen to end."""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator, AsyncIterable, Iterable

from agno_port.streams.scanning import LiteralScanner, PatternScanner
from agno_port.streams.stream import Source, Stream, require_positive
from agno_port.streams.text import Text, text_of

_LOOK_BEHIND = 1024  # characters already passed on that a pattern can still see


def redact(
    source: AsyncIterable[Text],
    secrets: Iterable[str] = (),
    *,
    patterns: Iterable[str | re.Pattern[str]] = (),
    mask: str = "[REDACTED]",
    max_held: int = 16_384,
) -> Stream[str]:
    """The text with `mask` for each secret and each match. Only what may yet become one is held back."""
    if isinstance(secrets, str) or isinstance(patterns, str | re.Pattern):
        raise TypeError("Give secrets and patterns as lists, even if there is only one")
    require_positive("max_held", max_held)
    masker = _Masker([*map(LiteralScanner, secrets), *map(PatternScanner, patterns)], mask)
    chunks = Source(source)
    return Stream(_redacted(chunks, masker, max_held), chunks)


async def _redacted(chunks: Source[Text], masker: _Masker, max_held: int) -> AsyncGenerator[str, None]:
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
