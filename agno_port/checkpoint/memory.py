"""A saver that lasts as long as the process."""

from __future__ import annotations

from typing import Unpack

from agno_port.checkpoint.backends.memory import MemoryBackend
from agno_port.checkpoint.log.saver import LogSaver, SaverOptions


class InMemorySaver(LogSaver):
    """A saver in memory. It keeps the same bytes as the others, so what works here works there."""

    def __init__(self, **options: Unpack[SaverOptions]) -> None:
        super().__init__(MemoryBackend, **options)


MemorySaver = InMemorySaver
