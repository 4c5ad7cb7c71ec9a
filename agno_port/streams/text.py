"""The text in a chunk, and text in sentences.

A LangChain message is known by its shape, so LangChain is never imported. A cut between sentences depends
only on text that has arrived, so chunk boundaries cannot move it.
"""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator, AsyncIterable
from typing import Any, Protocol, TypeAlias

from agno_port.streams.stream import OwnedSource, Stream, require_positive


class Message(Protocol):
    """What is read of a LangChain message or chunk."""

    @property
    def content(self) -> Any: ...


Text: TypeAlias = str | Message


def text_of(chunk: Text) -> str:
    content = getattr(chunk, "content", chunk)
    if isinstance(content, str):
        return content
    if isinstance(content, list) and hasattr(chunk, "content"):
        return "".join(map(_block_text, content))
    raise TypeError(f"Expected text or a message chunk, but the source gave {type(chunk).__name__}")


def _block_text(block: str | dict[str, Any]) -> str:
    if isinstance(block, str):
        return block
    return str(block.get("text", "")) if block.get("type") == "text" else ""


_CLOSERS = r"""”’"'»)\]）】》〉」』"""
_CJK = r"[\u3040-\u30ff\u3400-\u9fff]"
_SPACE = r"(?:\r\n|\r(?=[^\n])|[^\S\r])"
_ENDING = re.compile(
    rf"""
      (?: [。！？｡] | …… ) [。！？｡….!?{_CLOSERS}]*+ (?: {_SPACE} | (?=\S) )
    | [.!?…]++ [{_CLOSERS}*_]*+ {_SPACE}     # without a space it is a decimal, a file name or an address
    | (?: [!?] | (?<={_CJK})\. ) [.!?]*+ [{_CLOSERS}]*+ (?={_CJK})
    | \n
    """,
    re.VERBOSE,
)
# A title, an initial, "e.g." or the number of a list item.
_NO_ENDING = re.compile(
    r"(?:(?<![\w'’])(?:Mrs?|Ms|Dr|Prof|St|vs|cf|Fig|[A-HJ-Z]|(?:[A-Za-z]\.)+[A-Za-z])|^[\s\ufeff]*\d+)\. \Z"
)
_UP_TO_LAST_PAUSE = re.compile(r"\s*+.+[\s，、；：]", re.DOTALL)


def sentences(source: AsyncIterable[Text], max_length: int = 300) -> Stream[str]:
    """The same text, a sentence or line at a time. No chunk has more than `max_length` characters.

    A chunk ends at the first of these:

    - `。`, `！`, `？` or `……`, with any closing quotes;
    - `.`, `!`, `?` or `…` and a space, so not within `3.5` or `a.py`, and not after `Dr.`, `e.g.` or an
      initial;
    - the end of a line;
    - the last space or comma within `max_length`, or else that length.

    If the source fails, the unfinished sentence is yielded before the error is raised.
    """
    require_positive("max_length", max_length)
    chunks = OwnedSource(source)
    return Stream(_sentences(chunks, max_length), chunks)


async def _sentences(chunks: OwnedSource[Text], max_length: int) -> AsyncGenerator[str, None]:
    held = ""
    try:
        async for chunk in chunks:
            held += text_of(chunk)
            start = 0
            # One character more shows whether a sentence of the full length is over.
            while length := _first_length(held[start : start + max_length + 1], max_length):
                yield held[start : start + length]
                start += length
            held = held[start:]
    except Exception:
        if held:  # what arrived before a failure is not lost
            yield held
        raise
    if held:
        yield held


def _first_length(text: str, max_length: int) -> int:
    """0 while it takes more text to tell."""
    for ending in _ENDING.finditer(text):
        sentence = text[: ending.end()]
        if len(sentence) <= max_length and not sentence.isspace() and not _NO_ENDING.search(sentence):
            return len(sentence)
    if len(text) <= max_length:
        return 0
    clause = _UP_TO_LAST_PAUSE.match(text, 0, max_length)
    return clause.end() if clause else max_length
