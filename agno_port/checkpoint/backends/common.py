"""What the database backends share: names as keys, checks of a server's settings, and its errors."""

from __future__ import annotations

import hashlib
import math
import re

from agno_port.errors import StorageError


def encoded(name: str) -> bytes:
    """A thread id or a namespace is any text, which is more than a database takes for a key."""
    return name.encode(errors="surrogatepass")


def decoded(name: bytes) -> str:
    return name.decode(errors="surrogatepass")


def digest(name: str) -> bytes:
    return hashlib.sha256(encoded(name)).digest()


TIMEOUT = 10.0  # seconds
MOST_CONNECTIONS = 16  # of one saver; each is borrowed for one request
RECHECK_SECONDS = 1.0  # how long a server's role and settings are taken to hold


def check_timeout(timeout: float) -> None:
    if not 0 < timeout < math.inf:
        raise ValueError("timeout must be a number of seconds above 0")


def check_url(kind: str, url: object) -> None:
    if not isinstance(url, str):
        raise TypeError(f"A {kind} saver takes a URL, and connects by itself; got a {type(url).__name__}")
    # The libraries would take part of such a password for the host or port, and print it.
    if not url.strip() or re.match(r"\s*[\w+]+://[^/?#@]*[/?#@].*@", url, re.DOTALL):
        raise unreadable_url(kind)


def unreadable_url(kind: str) -> StorageError:
    """Raise it `from None`: a parser's own message may quote the password."""
    return StorageError(
        f"The {kind} URL cannot be read. Check its scheme, port and options, and percent-encode "
        "any of @ / ? # % in a name or password."
    )


def failure(server: str, cause: object) -> StorageError:
    return StorageError(f"{server} cannot be used: {' '.join(str(cause).split())}")
