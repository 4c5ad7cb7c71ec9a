"""A database that also holds the threads of LangGraph's saver."""

import asyncio

import psycopg
import pytest
from langgraph.checkpoint import postgres, sqlite

from agno_port import Command
from agno_port.checkpoint import InMemorySaver
from agno_port.checkpoint.backups import restore
from agno_port.errors import UnreadableThreadError
from tests.agno_port.arms import THREAD, Arm
from tests.agno_port.checkpoint.test_databases import log_on


def saved_by_langgraph(place):
    """Adds a run to its thread "1", and gives the number of runs."""
    if place.kind == "Redis":  # its saver needs modules that a plain Redis lacks
        with place.server.client() as client:
            return client.incr("checkpoint_latest:1:__empty__")
    their_class = sqlite.SqliteSaver if place.kind == "SQLite" else postgres.PostgresSaver
    with their_class.from_conn_string(place.address) as theirs:
        theirs.setup()
        return log_on(theirs, "langgraph").count("langgraph")


def test_its_thread_is_refused_by_every_call_and_other_ids_work(place, open_saver):
    saver = open_saver()  # before LangGraph has made its tables
    saved_by_langgraph(place)
    graph = Arm("native", False).graph("> a").compile(checkpointer=saver)
    for call in (
        lambda: graph.invoke({"log": []}, THREAD),
        lambda: asyncio.run(graph.ainvoke(Command(resume="yes"), THREAD)),
        lambda: graph.get_state(THREAD),
        lambda: list(graph.get_state_history(THREAD)),
        lambda: graph.update_state(THREAD, {"log": []}),
        lambda: saver.delete_thread("1"),
        lambda: saver.prune("1"),
    ):
        with pytest.raises(UnreadableThreadError, match="threads import"):
            call()

    for other in ("2", "%", "*", "a\0\ud800"):
        assert graph.invoke({"log": []}, {"configurable": {"thread_id": other}})["log"] == ["a"]
    assert "1" not in saver.list_threads()


def test_once_copied_it_is_ours_and_after_a_delete_its_id_is_free(place, open_saver):
    saved_by_langgraph(place)
    copy, saver = InMemorySaver(), open_saver()
    log_on(copy)
    restore(copy, saver)
    assert log_on(saver) == ["native", "a"] * 2

    for _ in range(2):
        saver.delete_thread("1")
        assert saver.list_threads() == []
        assert log_on(open_saver()) == ["native", "a"]
    assert saved_by_langgraph(place) == 2


@pytest.mark.parametrize("kind", ["PostgreSQL"])
def test_an_apps_own_table_of_that_name_is_not_taken_for_langgraphs(place, open_saver):
    with psycopg.connect(place.address) as connection:
        connection.execute("CREATE TABLE checkpoints AS SELECT '1' AS thread_id")

    assert log_on(open_saver()) == ["native", "a"]
