"""What an export stores comes back as it was, and only to the session that stored it."""

import asyncio
import decimal
import shutil
from pathlib import Path

import pytest
from agno.db.in_memory import InMemoryDb
from agno.db.postgres import PostgresDb
from agno.db.sqlite import SqliteDb
from langgraph.graph import MessagesState

from agno_port import to_agno
from agno_port.bridges.agno.values import VERSION
from agno_port.checkpoint import InMemorySaver
from tests.agno_port.bridges.agno import stored
from tests.agno_port.bridges.agno.test_export import call, chain, ways
from tests.agno_port.checkpoint.servers import Postgres

AWKWARD = {"second place": "a\0\x1b\uffffb", "k\0": [1e22, -0.0, 1.0]}


def repeat(state):
    return {"messages": [("ai", " ".join(one.content for one in state["messages"] if one.type == "human"))]}


@ways
@pytest.mark.parametrize("has_saver", [False, True])
def test_runs_without_a_session_id_do_not_see_each_other(way, has_saver):
    graph = chain(MessagesState, repeat=repeat)
    workflow = to_agno(graph, db=InMemoryDb())
    if has_saver:
        workflow = to_agno(workflow.source.graph.copy({"checkpointer": InMemorySaver()}), db=InMemoryDb())
    first, second = call(way, workflow, "run", "Ann"), call(way, workflow, "run", "Bob")

    assert (second.content, workflow.get_last_run_output().content) == ("Bob", "Bob")
    assert asyncio.run(workflow.aget_run_output(first.run_id)).content == "Ann"
    assert workflow.run("again", session_id=first.session_id).content == "Ann again"


def test_a_session_id_given_to_the_export_is_shared():
    workflow = to_agno(chain(MessagesState, repeat=repeat), db=InMemoryDb(), session_id="mine")

    assert [workflow.run(text).content for text in "ab"] == ["a", "a b"]


def test_postgres_changes_neither_a_result_nor_the_settings_of_a_pause():
    with Postgres() as server:
        db = PostgresDb(db_url=server.new_url().replace("postgresql://", "postgresql+psycopg://"))
        run = stored.answered(db, stored.paused(db, "s", AWKWARD))
        loaded = stored.export(db).get_run_output(run.run_id)
        chat = to_agno(chain(MessagesState, repeat=repeat), id="chat", db=db)
        reply = chat.get_run_output(chat.run("a\x1b[0mb").run_id)
        db.close()

    assert repr(stored.export(db).result(loaded)) == repr({"log": [(1, b"\xff"), "yes", AWKWARD]})
    assert (repr(loaded.content), reply.content) == (repr(run.content), "a\x1b[0mb")


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_stored_session_opens_and_continues(version, tmp_path):
    sample = Path(__file__).with_name("samples") / f"version_{version}.db"
    db = SqliteDb(db_file=shutil.copy(sample, tmp_path))
    workflow, expected = stored.export(db), {"log": [(1, b"\xff"), "yes", decimal.Decimal("1.10")]}

    assert workflow.result(workflow.get_last_run_output("done")) == expected
    assert workflow.get_state("done").values == expected
    assert workflow.result(stored.answered(db, workflow.get_last_run_output("paused"))) == expected


@pytest.mark.parametrize("kind", ["memory", "sqlite", "cached"])
def test_runs_stay_in_order_though_a_turn_reads_no_earlier_one(kind, tmp_path):
    db = SqliteDb(db_file=str(tmp_path / "agno.db")) if kind == "sqlite" else InMemoryDb()
    options = {"db": db, "session_id": "s", "cache_session": kind == "cached"}
    runs = [
        call(way, to_agno(chain(MessagesState, repeat=repeat), **options), "run", text)
        for way, text in zip(["sync", "async", "sync stream", "async stream"], "abcd", strict=True)
    ]

    workflow = to_agno(chain(MessagesState, repeat=repeat), **options)
    assert [run.content for run in workflow.get_session().runs] == ["a", "a b", "a b c", "a b c d"]
    assert len(workflow.read_or_create_session("s").runs) == (4 if kind == "cached" else 0)
    assert workflow.result(workflow.get_run_output(runs[-1].run_id)) == workflow.get_state("s").values


def test_a_stored_result_has_a_change_that_was_made_in_place():
    graph = chain(first=lambda state: {"log": [[1]]}, second=lambda state: state["log"][0].append(2))
    workflow = to_agno(graph, db=InMemoryDb())

    assert workflow.result(workflow.get_run_output(workflow.run({}).run_id)) == {"log": [[1, 2]]}
