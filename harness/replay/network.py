"""The network seam: during a replay, Python's sockets reach nothing."""

from __future__ import annotations

import sys
from typing import Any

from harness.replay.player import Player

_ADDRESS_ARGUMENT = {
    "socket.connect": 1,
    "socket.sendto": 1,
    "socket.getaddrinfo": 0,
    "socket.gethostbyname": 0,
}


def block(player: Player) -> None:
    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _ADDRESS_ARGUMENT:
            player.blocked(str(arguments[_ADDRESS_ARGUMENT[event]]))

    sys.addaudithook(audit)
