"""The floor: the same nodes, and no engine."""

import os
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing
from typing import Any

from benchmarks.engine import work
from benchmarks.engine.work import Count, Gate, Work


class Bare:
    def sync_chain(self, nodes: int) -> Work:
        def run() -> Count:
            state: Count = {"count": 0}
            for _ in range(nodes):
                state = state | work.add_one(state)
            return state

        return Work(run, {"count": nodes}, nodes)

    def async_chain(self, nodes: int) -> Work:
        async def run() -> Count:
            state: Count = {"count": 0}
            for _ in range(nodes):
                state = state | await work.add_one_async(state)
            return state

        return work.on_one_loop(run, {"count": nodes}, nodes)

    def chat(self, steps: int) -> Work:
        work.texts(steps)
        return Work(lambda: len([work.reply(steps, position) for position in range(steps)]), steps, steps)

    def chat_on_sqlite(self, steps: int, on_size: Callable[[int], Any] = bool) -> Work:
        """One committed row of text a step."""

        def run() -> Any:
            with tempfile.TemporaryDirectory() as folder:
                with closing(sqlite3.connect(path := f"{folder}/chat.db", isolation_level=None)) as database:
                    database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE chat (text)")
                    for position in range(steps):
                        database.execute("INSERT INTO chat VALUES (?)", [work.reply(steps, position).content])
                    [(count,)] = database.execute("SELECT count(*) FROM chat")
                on_size(os.path.getsize(path))
            return count

        work.texts(steps)
        return Work(run, steps, steps)

    def waiting_runs(self, runs: int, while_waiting: Callable[[], Any] = bool) -> Work:
        gate = Gate(runs, while_waiting)

        async def start() -> int:
            await gate.wait()
            return 1

        return work.on_one_loop(lambda: gate.run_all(start), runs, runs)
