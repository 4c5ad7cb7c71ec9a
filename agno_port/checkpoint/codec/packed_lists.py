"""Joining and cutting lists in MessagePack, which are a header with their length and then their items."""

from __future__ import annotations

_SHORT, _LONG = 0x90, b"\xdc"  # the first byte for up to 15 items, and for up to 65,535


def body_of(packed: bytes) -> bytes:
    return packed[3:] if packed[:1] == _LONG else packed[1:]


def list_of(length: int, *bodies: bytes) -> bytes:
    """The very bytes that packing those items together gives."""
    header = bytes([_SHORT + length]) if length < 16 else _LONG + length.to_bytes(2)
    return b"".join((header, *bodies))
