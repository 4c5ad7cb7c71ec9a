"""The bytes that a report gives for each saver, against those of the real databases."""

import sqlite3

import pytest

from agno_port import port
from agno_port.checkpoint import SqliteSaver
from harness.report import model
from tests.harness.project import Project

APP = """
import base64, hashlib, sqlite3
from typing import TypedDict
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph

class State(TypedDict):
    step: int
    image: str

builder = StateGraph(State).add_node("work", lambda state: {"step": state["step"] + 1})
# Not hex, of which zstd finds a repeat sooner or later by the random ids before it.
image = base64.b64encode(hashlib.shake_128(b"x").digest(30_000)).decode()
builder.add_node("load", lambda state: {"step": 0, "image": image})
builder.add_edge(START, "load").add_edge("load", "work")
builder.add_conditional_edges("work", lambda state: "work" if state["step"] < 10 else END)

def graph():
    return saved_in("threads.db")

def saved_in(path):
    return builder.compile(SqliteSaver(sqlite3.connect(path, check_same_thread=False)))

def main():
    return graph().invoke({}, {"configurable": {"thread_id": "1"}}, durability="sync")["step"]
"""


def bytes_in(path):
    database = sqlite3.connect(path)
    tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    values = [value for name in tables for row in database.execute(f"SELECT * FROM {name}") for value in row]
    database.close()
    return sum(len(value) for value in values if isinstance(value, bytes))


@pytest.mark.parametrize(("target", "durability"), [("graph", "async"), ("main", "sync")])
def test_saved_bytes_are_those_of_the_database(tmp_path, target, durability):
    project, app = Project(tmp_path), {}
    project.write("app.py", APP)
    project.record(f"app.py:{target}", input={} if target == "graph" else None)
    assert project.report_briefly("s", "--out", "out").code == 0
    (result,) = model.load(tmp_path / "out/report.json").scenarios
    savings = [*result.measurement.baseline.profile.savings, *result.measurement.candidate.profile.savings]

    exec(APP, app)
    with SqliteSaver(tmp_path / "2.db") as ours:
        real = app["saved_in"](tmp_path / "0.db"), port(app["saved_in"](tmp_path / "1.db"))
        for graph in (*real, port(app["builder"]).copy({"checkpointer": ours})):
            graph.invoke({}, {"configurable": {"thread_id": "1"}})
    expected = [bytes_in(tmp_path / f"{number}.db") for number in range(3)]

    assert [one.saved_bytes for one in savings] == pytest.approx(expected, rel=0.05)
    assert [(one.is_ours, one.durability) for one in savings] == [
        (False, durability),
        (False, "sync"),
        (True, "sync"),
    ]
    assert savings[0].saver == "SqliteSaver" and result.borrowed == [
        "langgraph.checkpoint.sqlite.SqliteSaver"
    ]
    assert all(one.turns == 1 and one.turn_cpu.median > 0 for one in savings)
