"""Runs the experiments at full size and prints their tables. Exits 1 if a saver or a control fails."""

import argparse
import os
import platform
import random
import re
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks import manual
from benchmarks.durability import handoffs, kills, outages, races, recovery
from benchmarks.durability.places import SAVERS, SERVERS, CannotMount, Place, new_place, pooled_place
from benchmarks.durability.witness import Verdict

KILLS, KILLS_IN_THREAD = 280, 10
PROCESSES, UPDATES = 8, 25
CRASHES, FULL_DISKS = 5, 3
LONG_THREAD = 10_000
TAKERS, TAKERS_LEASE = 20, 2
POLICIES = ("optimistic", "pessimistic", "merge")

Rows = Iterator[tuple[object, ...]]


class Experiments:
    """Each yields a table, headings first."""

    def __init__(self, places: list[Place], folder: Path, seed: int) -> None:
        self._places, self._folder, self._chance = places, folder, random.Random(seed)
        self._direct_places = [place for place in places if place.kind in SAVERS]
        self.faults: list[str] = []

    def kills(self) -> Rows:
        yield "Saver", "Kills", "Tasks", "Tasks repeated", "Most after one kill", "Faults"
        threads = KILLS // KILLS_IN_THREAD
        for index, place in enumerate(self._places):
            verdicts = [
                kills.kill_repeatedly(place, self._new_path(), KILLS_IN_THREAD, self._chance)
                for _ in range(index, threads, len(self._places))
            ]
            self._check(place.kind, verdicts)
            yield place.kind, *_totals(verdicts)
        control = kills.kill_repeatedly(
            self._places[0], self._new_path(), KILLS_IN_THREAD, self._chance, durability="exit"
        )
        self._require(bool(control.faults), "the control for kills shows no fault")
        yield 'control: SQLite with `durability="exit"`', *_totals([control])

    def races(self) -> Rows:
        yield "Saver", "Policy", "Accepted", "Refused", "Lost", "Stray", "Count off by", "Turns"
        for place in self._places:
            for policy in POLICIES:
                race = races.race(place, policy, self._folder, PROCESSES, UPDATES)
                self._require(race.is_sound, f"{place.kind}, {policy}: {race}")
                yield place.kind, policy, *vars(race).values()
        control = races.race_on_langgraph(self._folder, PROCESSES, UPDATES)
        self._require(not control.is_sound, "the control for races shows no fault")
        yield "control: LangGraph and its `SqliteSaver`", "none", *vars(control).values()

    def crashes(self) -> Rows:
        yield "Saver", "Crashes", "Faults", "Longest recovery, s", "A `StorageError` seen"
        for place in self._direct_places:
            if place.kind in SERVERS:
                seen = [outages.server_crash(place, self._new_path(), self._chance) for _ in range(CRASHES)]
                yield self._outages(place.kind, seen)

    def disks(self) -> Rows:
        yield "Saver", "Full disks", "Faults", "Longest recovery, s", "A `StorageError` seen"
        for kind in SAVERS:
            seen = [outages.full_disk(kind, self._new_path(), self._chance) for _ in range(FULL_DISKS)]
            yield self._outages(kind, seen)

    def handoffs(self) -> Rows:
        yield "Saver", "Takers killed", "Handoffs lost", "Finished twice"
        for place in self._places:
            seen = handoffs.kill_takers(place, TAKERS, TAKERS_LEASE)
            self._require(seen == handoffs.Deliveries(TAKERS, 0, 0), f"{place.kind}: {seen}")
            yield place.kind, *vars(seen).values()

    def takeover(self) -> Rows:
        yield "Saver", *(f"{policy}, s" for policy in POLICIES)
        for place in self._direct_places:
            seen = [recovery.takeover(place, self._new_path(), conflicts=policy) for policy in POLICIES]
            self._check(place.kind, [verdict for _, verdict in seen])
            yield place.kind, *(f"{seconds:.2f}" for seconds, _ in seen)

    def restart(self) -> Rows:
        yield "Saver", "Writing, ms a step", "Server back, s", "New process, s", "Of which resuming, s"
        for place in self._direct_places:
            took = recovery.restart(place, LONG_THREAD)
            server = f"{took.server:.2f}" if place.server else "none"
            yield (
                place.kind,
                f"{took.per_step * 1000:.1f}",
                server,
                f"{took.process:.2f}",
                f"{took.resuming:.2f}",
            )

    def _outages(self, kind: str, seen: list[outages.Outage]) -> tuple[object, ...]:
        self._check(kind, [outage.verdict for outage in seen])
        faults = sum(len(outage.verdict.faults) for outage in seen)
        error = re.sub(r"^/\S+/|(?<=127\.0\.0\.1:)\d+", "…", str(seen[0].error))
        return kind, len(seen), faults, f"{max(outage.seconds for outage in seen):.2f}", f"`{error}`"

    def _check(self, kind: str, verdicts: list[Verdict]) -> None:
        self.faults += [f"{kind}: {fault}" for verdict in verdicts for fault in verdict.faults]

    def _require(self, holds: bool, fault: str) -> None:
        if not holds:
            self.faults.append(fault)

    def _new_path(self) -> Path:
        return self._folder / os.urandom(6).hex()


def _totals(verdicts: list[Verdict]) -> tuple[int, ...]:
    return (
        sum(verdict.breaks for verdict in verdicts),
        sum(verdict.tasks for verdict in verdicts),
        sum(verdict.repeated for verdict in verdicts),
        max(verdict.most_repeated for verdict in verdicts),
        sum(len(verdict.faults) for verdict in verdicts),
    )


def main() -> int:
    names = [name for name in vars(Experiments) if not name.startswith("_")]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.durability", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--seed", type=int, default=0, help="of the moments at which things fail")
    parser.add_argument(
        "--update-docs", action="store_true", help="write the tables to reports/durability.md"
    )
    arguments = parser.parse_args()
    print(f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}, {os.cpu_count()} cores\n")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        places = [stack.enter_context(new_place(kind)) for kind in SAVERS]
        places.append(stack.enter_context(pooled_place()))
        experiments = Experiments(places, folder, arguments.seed)
        for name in arguments.only:
            try:
                headings, *rows = getattr(experiments, name)()
            except CannotMount as error:
                experiments.faults.append(f"{name} was not run. {error}")
                continue
            table = manual.table(headings, rows)
            print(f"{name}\n\n{table}", flush=True)
            if arguments.update_docs:
                manual.update("durability.md", name, table)
    print("\n".join(experiments.faults) or "No faults.")
    return bool(experiments.faults)


if __name__ == "__main__":
    sys.exit(main())
