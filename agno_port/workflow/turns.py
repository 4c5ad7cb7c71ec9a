"""Runs on one manager take turns, whatever thread or loop each is on."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future


class Turn:
    def __init__(self) -> None:
        self.ended: Future[None] = Future()
        self.ended.set_running_or_notify_cancel()  # so that a waiter's cancellation does not reach it
        self.reader: asyncio.Task[object] | None = None  # that holds the stream's last event
        self.abandon: Callable[[], object] = bool


class Turns:
    def __init__(self) -> None:
        self.holder: Turn | None = None
        self._lock = threading.Lock()

    def try_take(self, turn: Turn) -> bool:
        with self._lock:
            self.holder = self.holder or turn
            return self.holder is turn

    async def take(self, turn: Turn) -> None:
        while not self.try_take(turn):
            if holder := self.holder:
                if holder.reader is asyncio.current_task():
                    holder.abandon()  # this task would wait for itself to read on
                await asyncio.wrap_future(holder.ended)

    def end(self, turn: Turn) -> None:
        with self._lock:
            if self.holder is not turn:
                return
            self.holder = None
        turn.ended.set_result(None)
