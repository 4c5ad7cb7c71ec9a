"""Adding to a long conversation without reading all of it."""

from __future__ import annotations

from typing import Any

from agno_port.state.messages import is_ordinary_message


class MessageIndex:
    """What one run knows of one key's messages. It is trusted only while the list is as it was left."""

    __slots__ = ("_known", "_objects", "_positions")

    def __init__(self) -> None:
        self._known: list[Any] = []
        self._positions: dict[str, int] = {}
        self._objects: set[int] = set()

    def merged(self, old: list[Any], writes: list[Any]) -> list[Any] | None:
        """What `add_messages` would give; None for anything but new and replaced messages."""
        incoming = []
        for write in writes:
            incoming += write if type(write) is list else [write]
        for message in incoming:
            if not is_ordinary_message(type(message)) or message.id is None:
                return None
        if not self._describes(old) and not self._read(old):
            return None
        known, positions, objects = self._known, self._positions, self._objects
        for message in incoming:
            position = positions.get(message.id)
            if position is None and id(message) not in objects:
                positions[message.id] = len(known)
                known.append(message)
            elif position is not None and known[position].id == message.id:
                objects.discard(id(known[position]))
                known[position] = message
            else:  # an id was changed in place
                self._read([])
                return None
            objects.add(id(message))
        return known.copy()

    def _describes(self, messages: list[Any]) -> bool:
        try:
            return messages == self._known  # identical items are not compared
        except Exception:  # as for an array in a message that a node has swapped
            return False

    def _read(self, messages: list[Any]) -> bool:
        if not all(map(is_ordinary_message, set(map(type, messages)))):
            return False
        positions = {message.id: position for position, message in enumerate(messages)}
        if None in positions:
            return False
        self._known, self._positions, self._objects = messages.copy(), positions, set(map(id, messages))
        return True
