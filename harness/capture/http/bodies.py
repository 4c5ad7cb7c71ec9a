"""A body as text that a person and the secret scrubber can read, and back as the bytes that were sent."""

from __future__ import annotations

import importlib
import importlib.util
import itertools
import re
import zlib
from collections.abc import Callable
from email import message_from_bytes
from email.message import Message
from typing import Any

from harness.values.frozen import Frozen

_ANY_BYTES = "latin-1"  # one character for each byte; unlike base64, it hides no key
_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "x-gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}
_BARE_DEFLATE = "bare deflate"  # what some servers send as "deflate"
_BOUNDARY = "<boundary>"  # in place of a multipart body's random one
_NESTED = re.compile(r'^content-type: *multipart/[^\r]*?boundary="?([^";\r]+)', re.I | re.M)


def store(pieces: list[bytes], content_type: str, content_encoding: str) -> dict[str, Frozen]:
    """The text is kept whole, or a key could hide in the cut between two pieces."""
    stored: dict[str, Frozen] = {}
    named = content_encoding.strip().lower()
    for compression in (named, _BARE_DEFLATE) if named == "deflate" else (named,):
        if unpacked := _unpacked(pieces, compression):
            pieces, stored["compression"] = unpacked, compression
            break
    stored["body"], charset = as_text(b"".join(pieces), content_type)
    if charset != "utf-8":
        stored["charset"] = charset
    if len(pieces) > 1:
        stored["sizes"] = [len(piece) for piece in pieces]
    return stored


def rebuild(stored: dict[str, Frozen], *, is_whole: bool) -> list[bytes]:
    body = stored["body"].encode(stored.get("charset", "utf-8"))
    # The last piece takes up the difference that a replaced secret makes.
    cuts = [0, *itertools.accumulate(stored.get("sizes", [0])[:-1]), len(body)]
    pieces = [body[start:end] for start, end in itertools.pairwise(cuts)]
    if compression := stored.get("compression"):
        pack, finish = _packer(compression)
        pieces = [pack(piece) for piece in pieces]
        pieces[-1] += finish() if is_whole else b""
    return [piece for piece in pieces if piece]


def as_text(body: bytes, content_type: str) -> tuple[str, str]:
    """With the charset that turns it back into the same bytes."""
    for charset in ("utf-8", parameter_of(content_type, "charset") or "utf-8"):
        try:
            if (text := body.decode(charset)).encode(charset) == body:
                return text, charset
        except (ValueError, LookupError):
            continue
    return body.decode(_ANY_BYTES), _ANY_BYTES


def parameter_of(content_type: str, name: str) -> str:
    header = Message()
    header["content-type"] = content_type
    return str(header.get_param(name, ""))


def without_boundaries(text: str, content_type: str) -> str:
    """A multipart body without its random boundary, or those of the multipart bodies inside it."""
    if not (boundary := parameter_of(content_type, "boundary")):
        return text
    for inner in _NESTED.findall(text):
        text = re.sub(f'(--|boundary="?){re.escape(inner)}', rf"\1{_BOUNDARY}", text)
    return text.replace(f"--{boundary}", f"--{_BOUNDARY}")


def fields_in(body: bytes, content_type: str) -> list[tuple[str, str]]:
    """Those of a multipart form; none for any other body."""
    form = message_from_bytes(f"content-type: {content_type}\r\n\r\n".encode() + body)
    parts: Any = form.get_payload() if form.is_multipart() else []
    return [
        (part.get_param("name", "", "content-disposition"), as_text(part.get_payload(decode=True), "")[0])
        for part in parts
    ]


def _unpacked(pieces: list[bytes], compression: str) -> list[bytes] | None:
    """None if they are not compressed like that, as when the client has unpacked them already."""
    try:
        unpack = _unpacker(compression)
        unpacked = [unpack(piece) for piece in pieces]
    except Exception:  # each library has an error class of its own
        return None
    return unpacked if any(unpacked) else None


def _unpacker(compression: str) -> Callable[[bytes], bytes]:
    if compression == "br":
        return _brotli().Decompressor().process  # type: ignore[no-any-return]
    stream = _decompressor(compression)

    def unpack(data: bytes) -> bytes:
        nonlocal stream
        unpacked = b""
        while data:
            if stream.eof:  # one body may hold several members or frames
                stream = _decompressor(compression)
            unpacked += stream.decompress(data)
            data = stream.unused_data if stream.eof else b""
        return unpacked

    return unpack


def _decompressor(compression: str) -> Any:
    if compression == "zstd":
        return importlib.import_module("zstandard").ZstdDecompressor().decompressobj()
    return zlib.decompressobj(_window_bits(compression))


def _packer(compression: str) -> tuple[Callable[[bytes], bytes], Callable[[], bytes]]:
    """Each piece is flushed, so that it unpacks by itself as it did live."""
    if compression == "br":
        stream = _brotli().Compressor(quality=0)
        return lambda piece: stream.process(piece) + stream.flush(), stream.finish
    if compression == "zstd":
        zstandard = importlib.import_module("zstandard")
        stream, flush = zstandard.ZstdCompressor().compressobj(), zstandard.COMPRESSOBJ_FLUSH_BLOCK
    else:
        # Not made smaller: a reader that stopped early must find as many bytes as it read live.
        stream, flush = zlib.compressobj(0, wbits=_window_bits(compression)), zlib.Z_SYNC_FLUSH
    return lambda piece: stream.compress(piece) + stream.flush(flush), stream.flush


def _window_bits(compression: str) -> int:
    return -zlib.MAX_WBITS if compression == _BARE_DEFLATE else _WINDOW_BITS[compression]


def _brotli() -> Any:
    """A client asks for Brotli only if it has one of the two."""
    return importlib.import_module("brotli" if importlib.util.find_spec("brotli") else "brotlicffi")
