"""What is particular to each database."""

import secrets
import sqlite3
import subprocess
import sys
from contextlib import closing

import psycopg
import pytest

from agno_port.checkpoint import PostgresSaver, RedisSaver, SqliteSaver
from agno_port.checkpoint.backends.base import Change, LogEntry
from agno_port.errors import StorageError
from tests import ROOT
from tests.agno_port.arms import THREAD, Arm
from tests.agno_port.checkpoint import servers

LENGTH = 2000


def log_on(saver, engine="native"):
    return (
        Arm(engine, False).graph("> a").compile(checkpointer=saver).invoke({"log": [engine]}, THREAD)["log"]
    )


def with_long_log(backend):
    entries = [LogEntry("", number, id, b"data") for number in range(LENGTH) for id in (str(number), None)]
    assert backend.write("t", Change(None, "1", "w", entries))
    return backend


def use_its_end(backend):
    assert backend.extent("t", "") == ("1", 0, LENGTH)
    assert backend.number_of("t", "", str(LENGTH - 1)) == LENGTH - 1
    assert len(backend.checkpoints("t", "", LENGTH - 2, LENGTH)) == 2
    assert len(backend.notes("t", "", LENGTH - 2, LENGTH)) == 2
    assert backend.write("t", Change("1", "2", "w", [LogEntry("", LENGTH, "new", b"")]))


def test_sqlite_does_not_go_through_a_long_log():
    with closing(sqlite3.connect(":memory:")) as connection:
        backend, instructions = with_long_log(SqliteSaver(connection).backend), []
        connection.set_progress_handler(lambda: instructions.append(1), 1)
        use_its_end(backend)

    assert 0 < len(instructions) < LENGTH / 2


@pytest.mark.parametrize("kind", ["PostgreSQL"])
def test_postgres_does_not_go_through_a_long_log(place, open_saver):
    with_long_log(open_saver().backend)
    rows_read = "SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables"
    with psycopg.connect(place.address) as connection, connection.transaction():
        backend = PostgresSaver(connection).backend
        backend.set_up()
        [(before,)] = connection.execute(rows_read)
        use_its_end(backend)
        [(after,)] = connection.execute(rows_read)

    assert 0 < after - before < 50


@pytest.mark.parametrize("kind", ["Redis"])
def test_redis_does_not_go_through_a_long_log_and_keeps_to_its_prefix(place, open_saver, monkeypatch):
    monkeypatch.setattr("agno_port.checkpoint.backends.redis.RECHECK_SECONDS", 60)
    backend = with_long_log(open_saver().backend)
    backend.lease("t", "w", 60)
    with place.server.client() as client:
        client.config_resetstat()
        use_its_end(backend)
        stats = client.info("all")

        assert stats["total_commands_processed"] < 30 and stats["total_net_output_bytes"] < LENGTH
        assert [key[:10] for key in client.scan_iter()] == [b"agno_port:"] * 4
        backend.release("t", "w")
        backend.delete("t")
        assert client.keys() == []


@pytest.mark.parametrize("kind", ["PostgreSQL"])
def test_postgres_keeps_no_row_of_a_deleted_or_merely_leased_thread(place, open_saver):
    backend = with_long_log(open_saver().backend)
    backend.delete("t")
    backend.lease("other", "w", 60)
    backend.release("other", "w")
    with psycopg.connect(place.address) as connection:
        for table in ("threads", "logs", "checkpoints", "notes"):
            assert connection.execute(f"SELECT FROM agno_port_{table}").rowcount == 0


@pytest.mark.parametrize("kind", ["SQLite", "PostgreSQL"])
def test_a_write_that_fails_halfway_leaves_nothing(open_saver):
    backend, first = open_saver().backend, LogEntry("", 0, "id", b"")
    backend.write("t", Change(None, "1", "w", [first]))
    with pytest.raises(StorageError, match=r"(?i)unique"):
        backend.write("t", Change("1", "2", "w", [LogEntry("sub", 0, None, b""), first, first], True))

    assert backend.dump("t") == ("1", [first])


@pytest.mark.parametrize("kind", ["PostgreSQL"])
def test_a_postgres_role_that_cannot_make_tables_uses_those_that_are_there(place, open_saver):
    role = f"role_{secrets.token_hex(4)}"
    url = f"{place.address}%20-crole%3D{role}"
    with psycopg.connect(place.address, autocommit=True) as connection:
        [(schema,)] = connection.execute("SELECT current_schema()")
        connection.execute(f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA {schema} TO {role}")
        with pytest.raises(StorageError, match="permission denied"):
            PostgresSaver(url)
        open_saver()
        connection.execute(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO {role}")
    with PostgresSaver.from_conn_string(url, conflicts="pessimistic") as saver:
        assert log_on(saver) == ["native", "a"]


@pytest.mark.parametrize("kind", ["Redis"])
def test_a_redis_url_cannot_turn_records_into_text(place):
    with RedisSaver(f"{place.address}?decode_responses=true") as saver:
        assert (log_on(saver), log_on(saver)) == (["native", "a"], ["native", "a"] * 2)


def test_a_borrowed_sqlite_connection_keeps_its_settings_and_stays_open():
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
        connection.row_factory = lambda cursor, row: {"row": row}
        with SqliteSaver(connection) as saver:
            assert log_on(saver) == ["native", "a"]

        assert connection.execute("SELECT 1").fetchall() == [{"row": (1,)}]


@pytest.mark.parametrize("saver", [PostgresSaver, RedisSaver])
def test_another_object_or_a_wrong_timeout_is_refused(saver):
    with pytest.raises(TypeError, match="takes a URL"):
        saver(object())
    with pytest.raises(ValueError, match="timeout"):
        saver("unused", timeout=0)


def test_the_names_import_without_the_libraries_and_opening_gives_the_install_line():
    code = (
        "import sys\nsys.modules.update(psycopg=None, redis=None)\nfrom agno_port.checkpoint import *\n"
        "for saver in PostgresSaver, RedisSaver:\n"
        "    try: saver('unused')\n"
        "    except ImportError as error: print(error)"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)

    assert [line.partition(": ")[2] for line in done.stdout.splitlines()] == [
        "pip install 'agno-port[postgres]'",
        "pip install 'agno-port[redis]'",
    ], done.stderr


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("true", pytest.fail)])
def test_a_missing_server_skips_its_tests_except_in_ci(monkeypatch, ci, outcome):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CI", ci)
    with pytest.raises(
        (pytest.skip.Exception, pytest.fail.Exception), match="install redis-server"
    ) as raised:
        servers.Redis()

    assert raised.type is outcome.Exception
