"""Thread ids and namespaces are any text, which is more than a database takes for a key."""

from __future__ import annotations

import hashlib


def encoded(name: str) -> bytes:
    return name.encode(errors="surrogatepass")


def decoded(name: bytes) -> str:
    return name.decode(errors="surrogatepass")


def digest(name: str) -> bytes:
    return hashlib.sha256(encoded(name)).digest()
