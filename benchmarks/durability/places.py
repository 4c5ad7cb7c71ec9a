"""An empty database of each kind, which any process can open."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agno_port.checkpoint import PostgresSaver, RedisSaver, SqliteSaver
from agno_port.checkpoint.log.saver import LogSaver
from tests.agno_port.checkpoint.servers import PgBouncer, Postgres, Redis, Server

SAVERS: dict[str, Any] = {"SQLite": SqliteSaver, "PostgreSQL": PostgresSaver, "Redis": RedisSaver}
SERVERS: dict[str, type[Postgres | Redis]] = {"PostgreSQL": Postgres, "Redis": Redis}
POOLED = "PostgreSQL behind PgBouncer"


@dataclass(frozen=True)
class Place:
    kind: str
    address: str
    server: Server | None = None

    def open(self, **options: Any) -> LogSaver:
        saver: LogSaver = (PostgresSaver if self.kind == POOLED else SAVERS[self.kind])(
            self.address, **options
        )
        return saver


@contextmanager
def new_place(kind: str, parent: Path | None = None) -> Iterator[Place]:
    """With its own server, set to flush each commit to disk."""
    if kind in SERVERS:
        with SERVERS[kind](parent, is_durable=True) as server:
            yield Place(kind, server.new_url(), server)
    else:
        with tempfile.TemporaryDirectory(dir=parent) as folder:
            yield Place(kind, f"{folder}/threads.db")


@contextmanager
def pooled_place() -> Iterator[Place]:
    with Postgres(is_durable=True) as server, PgBouncer(server) as pooler:
        yield Place(POOLED, pooler.new_url(), pooler)


class CannotMount(Exception):
    pass


@contextmanager
def small_disk() -> Iterator[Path]:
    """A file system of its own, with just enough room for a PostgreSQL server."""
    with tempfile.TemporaryDirectory(prefix="small-disk-") as folder:
        command = ["mount", "-t", "tmpfs", "-o", "size=64m,mode=1777", "tmpfs", folder]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise CannotMount(f"A full disk needs the right to mount a tmpfs: {done.stderr.strip()}")
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)
