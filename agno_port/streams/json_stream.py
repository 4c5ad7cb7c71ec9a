"""One JSON value, parsed again each time that more of it arrives."""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from typing import Any

from agno_port.streams.stream import OwnedSource, Stream, require_positive
from agno_port.streams.text import Text, text_of

# Models like to put JSON in a Markdown fence.
_OPENING = re.compile(r"\ufeff?\s*(?P<fence>`{1,3}(?:json|jso\Z|js\Z|j\Z)?)?", re.IGNORECASE)
_NOTHING = object()


def partial_json(
    source: AsyncIterable[Text], *, tool: str | None = None, max_length: int = 1_000_000
) -> Stream[Any]:
    """The value so far, whenever it has grown. With `tool`, the arguments of the first call of that tool.

    A number appears only once it is whole. A byte order mark and a Markdown fence are skipped. The whole text
    is parsed again for each chunk, so the time grows with the square of its length.
    """
    require_positive("max_length", max_length)
    chunks = OwnedSource(source)
    return Stream(_values(chunks, text_of if tool is None else _Arguments(tool), max_length), chunks)


class _Arguments:
    """Only the first piece of a tool call has its name. The others share that piece's index."""

    def __init__(self, tool: str) -> None:
        self._tool = tool
        self._index: object = _NOTHING

    def __call__(self, chunk: Any) -> str:
        if not hasattr(chunk, "content"):
            raise TypeError(f"tool= needs message chunks, but the source gave {type(chunk).__name__}")
        text = ""
        for piece in getattr(chunk, "tool_call_chunks", ()):
            if self._index is _NOTHING and piece["name"] == self._tool:
                self._index = piece["index"]
            elif self._index is None or piece["index"] != self._index:  # a call without one comes whole
                continue
            text += piece["args"] or ""
        return text


async def _values(
    chunks: OwnedSource[Text], read: Callable[[Text], str], max_length: int
) -> AsyncGenerator[Any, None]:
    import jiter

    text, last = "", _NOTHING
    async for chunk in chunks:
        if not (piece := read(chunk)):
            continue
        text += piece
        if len(text) > max_length:
            raise ValueError(f"The JSON is longer than max_length, {max_length} characters")
        try:
            value = jiter.from_json(_settled(_unfenced(text)).encode(), partial_mode="trailing-strings")
        except ValueError as error:
            if str(error).startswith("EOF"):  # no value has begun
                continue
            raise ValueError(f"The stream is not JSON: {error}") from error
        if value != last:
            yield (last := value)
    try:
        value = jiter.from_json(_unfenced(text).encode())
    except ValueError as error:
        raise ValueError(f"The stream did not end as one whole JSON value: {error}") from error
    if value != last:
        yield value


def _unfenced(text: str) -> str:
    opening = _OPENING.match(text)
    assert opening  # all of it is optional
    rest = text[opening.end() :]
    return rest.rstrip().removesuffix("```") if opening["fence"] and not _in_string(rest) else rest


def _settled(text: str) -> str:
    """Without a number at the end: a price of 1 that turns into 150 would mislead."""
    if _in_string(text) or text.endswith(("true", "false")):
        return text
    return text.rstrip("0123456789+-.eE")


def _in_string(text: str) -> bool:
    return text.replace("\\\\", "").replace('\\"', "").count('"') % 2 == 1
