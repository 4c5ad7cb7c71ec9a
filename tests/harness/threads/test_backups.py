import sqlite3
import threading
from contextlib import closing

import pytest
from cryptography.fernet import Fernet

from agno_port import Command
from agno_port.checkpoint import InMemorySaver, SqliteSaver
from agno_port.checkpoint.backups import backup, restore
from tests.harness.threads import stories
from tests.harness.threads.stories import at

OURS = stories.ours()


def paused(saver, *threads):
    graph = stories.a_subgraph(OURS, saver)
    for thread in threads:
        graph.invoke({"log": [thread]}, at(thread))
    return graph


def history(saver, thread):
    return list(paused(saver).get_state_history(at(thread)))


def statuses(outcomes):
    return {outcome.thread: outcome.status for outcome in outcomes}


def test_a_paused_thread_goes_out_to_each_saver_and_back_and_resumes(cli, place, tmp_path):
    with SqliteSaver(tmp_path / "live.db") as live:
        paused(live, "甲", "乙")
        assert cli("backup", tmp_path / "live.db", place.address) == "2 copied\n"
        assert cli("restore", place.address, tmp_path / "new.db", "--thread", "乙") == "1 copied\n"
        assert cli("export", place.address, "甲") == cli("export", tmp_path / "live.db", "甲")
        assert cli("list", place.address) == cli("list", tmp_path / "live.db")

        with SqliteSaver(tmp_path / "new.db") as new:
            assert new.list_threads() == ["乙"]
            assert history(new, "乙") == history(live, "乙")
            stories.RAN.clear()
            paused(new).invoke(Command(resume="yes"), at("乙"))
    assert stories.RAN == ["review", "send", "last"]


def test_each_backup_of_a_running_thread_is_one_moment_of_it(open_saver):
    steps, is_over = threading.Semaphore(0), threading.Event()

    def again(state):
        steps.release()
        return "__end__" if is_over.is_set() else "count"

    builder = OURS.StateGraph(stories.State).add_node("count", lambda state: {"item": state["item"] + 1})
    builder.add_node("team", stories.step("team", lambda _: inner.invoke({}) and None))
    inner = stories.chain(OURS, tick=stories.step("tick")).compile()
    builder.add_edge("__start__", "count").add_edge("count", "team").add_conditional_edges("team", again)
    config = at("busy") | {"recursion_limit": 10**6}
    run = threading.Thread(target=builder.compile(open_saver()).invoke, args=({"item": 0}, config))
    source, copy, seen = open_saver(), InMemorySaver(), []
    run.start()
    try:
        for _ in range(4):
            assert steps.acquire(timeout=60)
            seen += [outcome.status for outcome in backup(source, copy)]
    finally:
        is_over.set()
        run.join()

    assert seen[0] == "copied" and "failed" not in seen
    final = builder.compile(copy).invoke(None, config)
    assert len(final["log"]) == final["item"] >= 4


def test_a_backup_moves_forward_but_nothing_is_lost_unasked():
    live, copy = InMemorySaver(), InMemorySaver()
    graph = paused(live, "a", "b")
    backup(live, copy)
    old = history(copy, "a")
    graph.invoke(Command(resume="yes"), at("a"))
    new = history(live, "a")

    assert statuses(restore(copy, live)) == {"a": "failed", "b": "unchanged"}
    assert statuses(backup(copy, live)) == {"a": "failed", "b": "unchanged"}  # the arguments are swapped
    assert statuses(restore(live, copy, "a")) == {"a": "failed"}
    assert (history(live, "a"), history(copy, "a")) == (new, old)

    second = InMemorySaver()
    backup(copy, second)
    assert statuses(backup(live, second, ["a", "c"])) == {"a": "updated", "c": "failed"}
    assert statuses(restore(copy, live, replace=True)) == {"a": "replaced", "b": "unchanged"}
    assert (history(live, "a"), history(second, "a")) == (old, new)


def test_a_thread_that_a_run_holds_is_not_replaced():
    live, copy = InMemorySaver(), InMemorySaver()
    paused(live, "a"), paused(copy, "a")
    live.backend.lease("a", "a worker", 60)

    [outcome] = restore(copy, live, replace=True)
    assert outcome.status == "failed" and "in use by a run" in outcome.reason


def test_an_encrypted_thread_is_copied_without_its_key(cli, tmp_path):
    key = Fernet.generate_key()
    with SqliteSaver(tmp_path / "live.db", encryption_key=key) as live:
        paused(live, "a")
        cli("backup", tmp_path / "live.db", tmp_path / "copy.db")
        with SqliteSaver(tmp_path / "copy.db", encryption_key=key) as copy:
            assert history(copy, "a") == history(live, "a")


_OF_B = "log IN (SELECT log FROM agno_port_logs WHERE thread = 'b' AND namespace = '')"
DAMAGE = {
    "a changed record": f"UPDATE agno_port_checkpoints SET data = substr(data, 1, 30) "
    f"WHERE number = 1 AND {_OF_B}",
    "a changed note": f"UPDATE agno_port_notes SET data = x'00' WHERE {_OF_B}",
    "a gap": f"DELETE FROM agno_port_checkpoints WHERE number = 1 AND {_OF_B}",
    "a lost end": f"DELETE FROM agno_port_checkpoints WHERE number = 2 AND {_OF_B}",
    "a lost start": f"DELETE FROM agno_port_checkpoints WHERE number = 0 AND {_OF_B}",
    "a wrong id": f"UPDATE agno_port_checkpoints SET id = 'x' WHERE number = 1 AND {_OF_B}",
}


@pytest.mark.parametrize(
    ("damage", "key"),
    [*((one, None) for one in DAMAGE), *((one, Fernet.generate_key()) for one in [*DAMAGE][:4])],
    ids=lambda value: "encrypted" if isinstance(value, bytes) else value,
)
def test_a_damaged_thread_is_named_and_the_rest_are_copied(cli, tmp_path, damage, key):
    with closing(sqlite3.connect(tmp_path / "live.db", check_same_thread=False)) as connection:
        connection.execute("PRAGMA synchronous = OFF")
        paused(SqliteSaver(connection, encryption_key=key), "a", "b", "c")
        assert connection.execute(DAMAGE[damage]).rowcount
        connection.commit()

    output = cli("backup", tmp_path / "live.db", tmp_path / "copy.db", exits=1)

    assert "failed: b: Thread 'b' cannot be read" in output and "2 copied, 1 failed" in output
    with SqliteSaver(tmp_path / "copy.db") as copy:
        assert copy.list_threads() == ["a", "c"]


def test_a_copy_that_does_not_read_back_is_taken_out_again(tmp_path):
    live = InMemorySaver()
    paused(live, "a")
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
        lossy = SqliteSaver(connection)
        connection.execute(
            "CREATE TRIGGER t BEFORE INSERT ON agno_port_notes BEGIN SELECT RAISE(IGNORE); END"
        )

        assert backup(live, lossy) == [("a", "failed", "Thread 'a' does not read back as it was written")]
        assert lossy.list_threads() == []
