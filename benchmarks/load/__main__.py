"""`python -m benchmarks.load` holds many conversations at once with one uvicorn worker on PostgreSQL."""

import argparse
import asyncio
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import aiohttp
import psutil
import psycopg

from benchmarks import manual
from benchmarks.serving import chat
from benchmarks.serving.engines import ENGINES, Engine
from tests.agno_port.checkpoint.servers import Postgres, free_port

_SIZE = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
_HEADINGS = (
    *("Side", "Turns a second", "for each core of the worker", "with PostgreSQL's too"),
    *("Median, ms", "p99, ms", "Resident, MB", "Database, MB"),
)


class Figures(NamedTuple):
    rate: float
    worker_rate: float  # turns for each second of its processor time
    whole_rate: float
    median: float
    p99: float
    resident: float
    database: float


@contextmanager
def _worker(engine: Engine, database: str, port: int) -> Iterator[psutil.Process]:
    command = [sys.executable, "-m", "uvicorn", "benchmarks.load.server:app", "--port", str(port)]
    command += ["--no-access-log", "--timeout-keep-alive", "60"]
    env = os.environ | {"ENGINE": engine.name, "DATABASE": database}
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            if not any("Uvicorn running" in line for line in process.stderr or ()):
                raise SystemExit(f"The server did not start on {engine.name}")
            yield psutil.Process(process.pid)
        finally:
            process.terminate()


async def _converse(port: int, conversations: int, turns: int) -> list[float]:
    """The seconds that each turn took. A user sends the next message as soon as the answer is there."""
    seconds = []

    async def user(session: aiohttp.ClientSession, number: int) -> None:
        for turn in range(turns):
            text, started = chat.question(number * turns + turn).content, time.perf_counter()
            async with session.post(f"http://127.0.0.1:{port}/chat/{number}", json=text) as response:
                assert await response.json() == [2 * turn + 2, chat.answer(2 * turn + 1).content]
            seconds.append(time.perf_counter() - started)

    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), raise_for_status=True
    ) as session:
        await asyncio.gather(*(user(session, number) for number in range(conversations)))
    return seconds


def _cpu(process: psutil.Process) -> float:
    """With that of its children, living or not."""
    return sum(sum(one.cpu_times()[:4]) for one in (process, *process.children()))


def measure(engine: Engine, conversations: int, turns: int) -> Figures:
    with Postgres(is_durable=True) as server, _worker(engine, server.url, port := free_port()) as worker:
        postgres = psutil.Process(int((server.folder / "data/postmaster.pid").read_text().split()[0]))
        before = time.perf_counter(), _cpu(worker), _cpu(postgres)
        seconds = asyncio.run(_converse(port, conversations, turns))
        after = time.perf_counter(), _cpu(worker), _cpu(postgres)
        wall, own, theirs = (late - early for early, late in zip(before, after, strict=True))
        with psycopg.connect(server.url) as connection:
            [(size,)] = connection.execute(_SIZE)
        percentiles = statistics.quantiles(seconds, n=100)
        rates = (len(seconds) / spent for spent in (wall, own, own + theirs))
        latencies = percentiles[49] * 1e3, percentiles[98] * 1e3
        return Figures._make((*rates, *latencies, worker.memory_info().rss / 1e6, int(size) / 1e6))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=200)
    parser.add_argument("--turns", type=int, default=100)
    parser.add_argument("--side", choices=[engine.name for engine in ENGINES], help="only this one")
    parser.add_argument("--update-docs", action="store_true")
    options = parser.parse_args()
    rows = [
        (engine.name, *(f"{one:,.0f}" for one in measure(engine, options.conversations, options.turns)))
        for engine in ENGINES
        if options.side in (None, engine.name)
    ]
    setting = manual.setting("langgraph", "langgraph-checkpoint-postgres", "uvicorn")
    sizes = f"{options.conversations} conversations of {options.turns} turns"
    print(text := f"{setting}; {sizes}.\n\n{manual.table(_HEADINGS, rows)}")
    if options.update_docs:
        manual.update("benchmarks.md", "load", text)


if __name__ == "__main__":
    main()
