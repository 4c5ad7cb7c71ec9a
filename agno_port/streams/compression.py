"""A stream as one Zstandard frame, so that later chunks refer back to earlier ones."""

from __future__ import annotations

import codecs
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing
from typing import Any, Literal, overload

from agno_port.streams.stream import OwnedSource, Stream
from agno_port.streams.text import Text, text_of

# zstandard cannot limit what one call returns, and 4 bytes may stand for 128 KiB. This many give about 4 MiB.
_SLICE = 128
_LARGE_OUTPUT = 1 << 20


def compress(source: AsyncIterable[Text | bytes], level: int = 3) -> Stream[bytes]:
    """A chunk for each that is not empty, decodable on arrival, then one that ends the frame.

    Each chunk costs at least three extra bytes, so compress sentences rather than single tokens.
    """
    import zstandard

    compressor = zstandard.ZstdCompressor(level=level, write_checksum=True).compressobj()
    chunks = OwnedSource(source)

    async def compressed() -> AsyncGenerator[bytes, None]:
        async for chunk in chunks:
            if data := chunk if isinstance(chunk, bytes | bytearray) else text_of(chunk).encode():
                yield compressor.compress(data) + compressor.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
        yield compressor.flush()

    return Stream(compressed(), chunks)


@overload
def decompress(source: AsyncIterable[bytes], *, text: Literal[False] = False) -> Stream[bytes]: ...
@overload
def decompress(source: AsyncIterable[bytes], *, text: Literal[True]) -> Stream[str]: ...
def decompress(source: AsyncIterable[bytes], *, text: bool = False) -> Stream[Any]:
    """The inverse of `compress`, however the bytes were cut on their way. `text` decodes them as UTF-8."""
    chunks = OwnedSource(source)
    return Stream(_decoded(_expanded(chunks)) if text else _expanded(chunks), chunks)


async def _expanded(chunks: OwnedSource[bytes]) -> AsyncGenerator[bytes, None]:
    import zstandard

    decompressor = zstandard.ZstdDecompressor()
    frame = decompressor.decompressobj()
    async for chunk in chunks:
        output = bytearray()
        for start in range(0, len(chunk), _SLICE):
            data = chunk[start : start + _SLICE]
            while data:
                if frame.eof:
                    frame = decompressor.decompressobj()
                try:
                    output += frame.decompress(data)
                except zstandard.ZstdError as error:
                    raise ValueError(f"The compressed stream is damaged: {error}") from error
                data = frame.unused_data
            if len(output) >= _LARGE_OUTPUT:
                yield bytes(output)
                output.clear()
        if output:
            yield bytes(output)
    if not frame.eof:
        raise ValueError("The compressed stream was cut short")


async def _decoded(chunks: AsyncGenerator[bytes, None]) -> AsyncGenerator[str, None]:
    decoder = codecs.getincrementaldecoder("utf-8")()
    async with aclosing(chunks):
        async for chunk in chunks:
            if text := decoder.decode(chunk):
                yield text
    decoder.decode(b"", final=True)  # fails on half a character
