"""Each side's saver on each kind of database. Every server flushes each commit to disk."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver as TheirInMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver as TheirPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver as TheirSqliteSaver

from agno_port.checkpoint import InMemorySaver
from agno_port.checkpoint.log.saver import LogSaver
from benchmarks.durability.places import new_place

KINDS = ("memory", "SQLite", "PostgreSQL", "Redis")


@contextmanager
def theirs(kind: str) -> Iterator[Any]:
    """LangGraph's Redis saver needs modules that a plain server lacks, so PostgreSQL's stands for it."""
    if kind == "memory":
        yield TheirInMemorySaver()
    elif kind == "SQLite":
        with new_place(kind) as place, closing(sqlite3.connect(place.address, check_same_thread=False)) as to:
            yield TheirSqliteSaver(to)
    else:
        with new_place("PostgreSQL") as place, TheirPostgresSaver.from_conn_string(place.address) as saver:
            saver.setup()
            yield saver


@contextmanager
def ours(kind: str) -> Iterator[Callable[[], LogSaver]]:
    """Makes the savers of several workers. They share the connections, and nothing that they have read."""
    with ExitStack() as stack:
        place = None if kind == "memory" else stack.enter_context(new_place(kind))
        first = stack.enter_context(place.open() if place else InMemorySaver())

        def another() -> LogSaver:
            saver = LogSaver(lambda: first.backend)
            saver.saves_unwritten_keys = first.saves_unwritten_keys
            return saver

        yield another
