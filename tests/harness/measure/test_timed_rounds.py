"""What a timed round still pays for, and that its short ways change nothing real."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from harness.check.record import record
from harness.formats import trace
from harness.frameworks.saved_threads import has_durable_saver
from harness.isolation import overhead
from harness.isolation.supervisor import SWITCH
from tests import ROOT
from tests.harness.project import run_as_a_fork

APP = """
import itertools, mmap, os, sqlite3, threading, time
from contextlib import closing, suppress
from pathlib import Path
from typing import TypedDict
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph

class State(TypedDict):
    seen: list

runs, commits, attempts, found, held = itertools.count(), [], [], [], []

def commits_so_far(db):
    return db.execute("pragma data_version").fetchone()[0]

def shop(state):
    with closing(sqlite3.connect("shop.db")) as db, closing(sqlite3.connect("shop.db")) as other:
        cursor = db.cursor()
        seen = [list(cursor.execute(f"select * from {table}")) for table in ("prices", "orders", "prices")]
        before = commits_so_far(other)
        with db:
            db.execute("update orders set status = 'sent'")
        commits.append(commits_so_far(other) - before)
        found.append(0)
        db.create_function("finds", 0, lambda: found.append(found.pop() + 1))
        seen.append(db.execute("select status, finds() from orders").fetchall())
    with open("log.txt", "a") as log:
        log.write("sent")
    return {"seen": [seen, Path("log.txt").read_text(), os.path.exists("log.txt")]}

def change_later(state):
    is_late = next(runs) > 3
    with closing(sqlite3.connect("shop.db")) as db, suppress(sqlite3.Error):
        if is_late:
            db.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 5)
            db.execute("attach 'other.db' as other")
            db.execute("create table other.made (n)")
    if is_late:
        os.remove("log.txt")
        os.symlink(os.path.abspath("kept.txt"), "log.txt")
    with open("log.txt", "a") as log:
        log.write("more")
    attempts.append(Path("kept.txt").read_text())
    if not held:
        with open("mapped.bin", "r+b") as file:
            held.append(mmap.mmap(file.fileno(), 0))
    held[0][0] += 1
    time.sleep(0.03)  # so that the file's time is no longer new
    return {"seen": [held[0][0]]}

def draft(state):
    Path("draft.txt").write_text("new")
    os.remove("draft.txt")

def in_a_thread(state):
    (thread := threading.Thread(target=draft, args=[state])).start()
    thread.join()

def of(*nodes, saver=None):
    builder = StateGraph(State)
    for node in nodes:
        builder.add_node(node).add_edge(START, node.__name__)
    return builder.compile(saver)

shopping, changing, threaded = map(of, (shop, change_later, in_a_thread))
branching = of(draft, shop, saver=SqliteSaver(sqlite3.connect("threads.db")))
"""


def rounds_in_this_process(scratch):
    from harness.measure.rounds import Rounds
    from harness.runner.job import Job

    checked, taken_off = trace.load(scratch / "trace.json"), []
    rounds = Rounds(Job.model_validate_json((scratch / "job").read_bytes()), scratch)
    rounds.import_app()
    rounds.rehearse(checked)
    with rounds.unwatched():
        rounds.warm_up()
        for _ in range(4):
            rounds.verify()
            rounds.prepare()
            before = overhead.seconds()
            rounds.run()
            taken_off.append(overhead.seconds() - before)
        rounds.verify()
    app = sys.modules["app"]
    noted = {name: getattr(app, name)[-4:] for name in ("commits", "attempts", "found")}
    print(json.dumps({"taken_off": taken_off[-1], **noted}))


@pytest.fixture
def timed(tmp_path, monkeypatch):
    """With Python's layers alone, so that the kernel hides no fault of theirs."""
    (project := tmp_path / "project").mkdir()
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.chdir(project)
    monkeypatch.setenv(SWITCH, "off")
    monkeypatch.setattr("harness.check.record.run_job", run_as_a_fork)
    for name, text in {"app.py": APP, "log.txt": "", "kept.txt": "kept", "mapped.bin": "0"}.items():
        Path(name).write_text(text)
    with closing(sqlite3.connect("shop.db")) as db:
        db.execute("create table prices as select 5 price")
        db.execute("create table orders as select 'open' status from (values (1), (2), (3), (4))")

    def contents():
        return {path.name: path.read_bytes() for path in project.iterdir() if path.is_file()}

    def run(graph):
        settings = {"target": f"app:{graph}", "input": {"seen": []}}
        job, outcome = record(Path("case"), settings, origin=None, force=False).original.baseline
        (scratch / "job").write_text(job.model_dump_json())
        (scratch / "trace.json").write_text(trace.dumps(outcome.trace))
        before, command = contents(), [sys.executable, "-m", __name__, os.path.realpath(scratch)]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert contents() == before
        return json.loads(done.stdout) | {"is_saved": has_durable_saver(outcome.trace)}

    return run


def test_sqlite_does_its_work_for_recorded_results_and_nothing_is_left_to_take_off(timed):
    noted = timed("shopping")
    assert noted["commits"] == [1] * 4  # though the update finds its value in the copy
    assert noted["found"] == [4] * 4
    assert noted["taken_off"] == 0


@pytest.mark.skipif(sys.platform == "win32", reason="a link needs privileges")
def test_a_round_that_does_something_new_changes_nothing_real_and_its_redirecting_is_taken_off(timed):
    noted = timed("changing")
    assert noted["attempts"][-3:] == ["kept", "keptmore", "keptmore"]
    assert noted["taken_off"] > 0


@pytest.mark.parametrize(("graph", "is_saved"), [("branching", True), ("threaded", False)])
def test_nothing_is_taken_off_where_work_runs_side_by_side(timed, graph, is_saved):
    noted = timed(graph)
    assert (noted["taken_off"], noted["is_saved"]) == (0, is_saved)


if __name__ == "__main__":
    rounds_in_this_process(Path(sys.argv[1]))
