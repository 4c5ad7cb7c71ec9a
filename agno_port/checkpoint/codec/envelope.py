"""A record as bytes: its format, whether it is encrypted, a CRC-32, and then zstd over MessagePack."""

from __future__ import annotations

import base64
import struct
import threading
import zlib
from collections.abc import Sequence
from typing import Any

import zstandard

from agno_port.checkpoint.codec.zstd_dictionary import DICTIONARY

FORMAT = 1

_HEADER = struct.Struct(">B?I")
_DICTIONARY = zstandard.ZstdCompressionDict(DICTIONARY, dict_type=zstandard.DICT_TYPE_RAWCONTENT)

Keys = str | bytes | Sequence[str | bytes] | None


class CorruptRecord(Exception):
    """A record is damaged, or needs another key. The message completes "thread X cannot be read: ..."."""


class _Zstd(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(dict_data=_DICTIONARY).compress
        self.decompress = zstandard.ZstdDecompressor(dict_data=_DICTIONARY).decompress


_zstd = _Zstd()


class Envelope:
    """Wraps records for storage and unwraps them, with the saver's encryption keys if it has any."""

    def __init__(self, keys: Keys = None) -> None:
        """The first key encrypts, and any of them decrypts."""
        self._fernet = (
            None if keys is None else _fernet_for([keys] if isinstance(keys, str | bytes) else keys)
        )

    @property
    def has_key(self) -> bool:
        return self._fernet is not None

    def wrap(self, packed: bytes) -> bytes:
        payload = _zstd.compress(packed)
        if self._fernet is not None:
            payload = base64.urlsafe_b64decode(self._fernet.encrypt(payload))  # a token is text
        return _HEADER.pack(FORMAT, self._fernet is not None, zlib.crc32(payload)) + payload

    def unwrap(self, data: bytes, *, may_be_clear: bool = False) -> bytes:
        is_encrypted, payload = split_header(data)
        if is_encrypted:
            payload = self._decrypted(payload)
        elif self._fernet is not None and not may_be_clear:  # or anyone who can write could forge a record
            raise CorruptRecord(
                "it is not encrypted; call rotate_keys() once to encrypt the threads that exist"
            )
        try:
            return _zstd.decompress(payload)
        except zstandard.ZstdError as error:
            raise CorruptRecord("a record is damaged") from error

    def _decrypted(self, payload: bytes) -> bytes:
        if self._fernet is None:
            raise CorruptRecord("it is encrypted; give the saver its encryption_key")
        from cryptography.fernet import InvalidToken

        try:
            return bytes(self._fernet.decrypt(base64.urlsafe_b64encode(payload)))
        except InvalidToken as error:
            raise CorruptRecord("it was encrypted with another key") from error


def split_header(data: bytes) -> tuple[bool, bytes]:
    """Whether an undamaged record is encrypted, and its payload. This much needs no key."""
    payload = data[_HEADER.size :]
    version, is_encrypted, checksum = _HEADER.unpack_from(data) if payload else (0, False, 0)
    if version > FORMAT:
        raise CorruptRecord(
            f"its format {version} is newer than this agno-port reads ({FORMAT}), or it is damaged"
        )
    if not version or zlib.crc32(payload) != checksum:
        raise CorruptRecord("a record is damaged")
    return is_encrypted, payload


def _fernet_for(keys: Sequence[str | bytes]) -> Any:
    try:
        from cryptography.fernet import Fernet, MultiFernet
    except ImportError as error:
        raise ImportError("Encryption needs cryptography: pip install 'agno-port[encryption]'") from error
    try:
        return MultiFernet(map(Fernet, keys))
    except ValueError:
        raise ValueError(
            "encryption_key takes keys made by cryptography.fernet.Fernet.generate_key()"
        ) from None
