"""Measuring a row on every side that has it."""

from contextlib import ExitStack
from functools import lru_cache

from benchmarks.serving import rounds, rows, savers, threads
from benchmarks.serving.engines import ENGINES, OURS, THEIRS
from benchmarks.serving.rounds import Cost
from benchmarks.serving.rows import NO_SAVER, Row
from benchmarks.serving.threads import Threads

EVERY = [(kind, row) for kind in savers.KINDS for row in rows.ON_THREADS] + [
    (NO_SAVER, row) for row in rows.OTHERS
]

_open = ExitStack()
close = _open.close


def measure(kind: str, row: Row) -> dict[str, list[Cost]]:
    if kind == NO_SAVER:
        engines = (THEIRS, OURS) if row.work in rows.NATIVE_ONLY else ENGINES
        sides = {engine.name: rows.WITHOUT_A_SAVER[row.work](engine, row.size) for engine in engines}
    else:
        sides = {side.engine.name: getattr(side, row.work)(row.size) for side in _sides(kind)}
    return rounds.compare(sides, threads.CALLS if "turns" in row.title else None)


@lru_cache(maxsize=1)
def _sides(kind: str) -> list[Threads]:
    close()
    theirs, ours = _open.enter_context(savers.theirs(kind)), _open.enter_context(savers.ours(kind))
    engines = (THEIRS,) if kind == "Redis" else ENGINES[:-1]
    return [*(Threads(engine, lambda: theirs) for engine in engines), Threads(OURS, ours)]
