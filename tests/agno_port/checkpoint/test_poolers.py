"""PostgreSQL behind PgBouncer, on the app's own connections, and in a schema of its choice."""

import asyncio
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool
from typer.testing import CliRunner

from agno_port.checkpoint import AsyncPostgresSaver, PostgresSaver
from agno_port.errors import StorageError
from harness.commands import app
from tests.agno_port.checkpoint.graphs import THREAD, chain
from tests.agno_port.checkpoint.servers import PgBouncer

pytestmark = pytest.mark.parametrize("kind", ["PostgreSQL"])
SETTINGS = [
    {"autocommit": True, "row_factory": dict_row, "prepare_threshold": 0},
    {},  # psycopg's defaults, with autocommit off
]


def graph_on(saver):
    return chain(saver, lambda state: {"log": ["a"]})


def run(saver, thread="t"):
    return graph_on(saver).invoke({"log": []}, {"configurable": {"thread_id": thread}})["log"]


@pytest.fixture
def pooler(kind, place):
    with PgBouncer(place.server) as pooler:
        yield pooler


def on_every_server_connection(pooler, query):
    with ExitStack() as stack:
        clients = [stack.enter_context(psycopg.connect(pooler.url)) for _ in range(3)]
        return [client.execute(query).fetchall() for client in clients]


def test_behind_a_pooler_workers_neither_leave_session_state_nor_depend_on_it(pooler):
    url, schema = pooler.new_url(), f'It\'s "{{0}}" $1 %s 线{secrets.token_hex(4)}'
    state = """
        SELECT (SELECT count(*) FROM pg_prepared_statements), (SELECT count(*) FROM pg_locks
        WHERE locktype = 'advisory'), (SELECT count(*) FROM pg_settings WHERE source = 'session'
        AND name != 'application_name' AND setting != reset_val)
    """
    with PostgresSaver(url) as plain, PostgresSaver(url, schema=schema, conflicts="pessimistic") as named:
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(run, [plain, named] * 8, map(str, range(16))))
        for thread in map(str, range(4, 16)):
            named.prune(thread)
            plain.delete_thread(thread)
        assert CliRunner().invoke(app, ["threads", "list", url]).exit_code == 0
        assert on_every_server_connection(pooler, state) == [[(0, 0, 0)]] * 3

        on_every_server_connection(pooler, "SELECT set_config('search_path', 'elsewhere', false)")
        assert (run(plain, "0"), run(named, "5")) == (["a", "a"], ["a", "a"])
        assert (plain.list_threads(), len(named.list_threads())) == (["0", "2"], 8)


def test_a_search_path_that_the_pooler_drops_is_refused(pooler):
    with pytest.raises(StorageError, match="pass schema="):
        PostgresSaver(f"{pooler.url}?options=-csearch_path%3Dtenant")


def test_a_schema_finds_the_threads_that_a_search_path_put_there(place, open_saver):
    run(open_saver())
    schema = place.address.rpartition("%3D")[2]
    with PostgresSaver(place.server.url, schema=schema) as saver:
        assert run(saver) == ["a", "a"]
    listed = CliRunner().invoke(app, ["threads", "list", f"{place.server.url}?schema={schema}"])

    assert listed.output.splitlines()[1].split()[:2] == ["t", "finished"]
    for wrong in ("", "x" * 64, "a\0b"):
        with pytest.raises(ValueError, match="schema"):
            PostgresSaver(place.address, schema=wrong)


def test_under_a_strict_default_isolation_a_lost_race_is_no_storage_error(place):
    url = f"{place.address}%20-cdefault_transaction_isolation%3Dserializable"
    with PostgresSaver(url, conflicts="merge") as saver, ThreadPoolExecutor(6) as threads:
        assert sum(threads.map(lambda n: saver.backend.lease(str(n // 6), str(n), 60), range(120))) == 20


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("is_pool", [False, True])
def test_the_apps_connection_or_pool_commits_each_step_and_stays_open(place, open_saver, settings, is_pool):
    if is_pool:
        source = ConnectionPool(place.address, kwargs=settings, min_size=2, open=False)
    else:
        source = psycopg.connect(place.address, **settings)
    saver = PostgresSaver(conn=source)  # before the pool is open
    with source:
        with saver, ThreadPoolExecutor(4) as threads:
            assert list(threads.map(run, [saver] * 8, "abcdefgh")) == [["a"]] * 8
        assert run(open_saver(), "h") == ["a", "a"]
        assert run(PostgresSaver(source), "h") == ["a"] * 3


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("is_pool", [False, True])
def test_the_apps_async_connection_or_pool(place, open_saver, settings, is_pool):
    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        if is_pool:
            url = place.address.replace("127.0.0.1", "localhost")  # looked up on that one thread
            source = AsyncConnectionPool(url, kwargs=settings, min_size=0, max_size=2, open=False, timeout=5)
        else:
            source = await psycopg.AsyncConnection.connect(place.address, **settings)
        async with source, AsyncPostgresSaver(source, conflicts="pessimistic") as saver:
            graph = graph_on(saver)
            await asyncio.gather(*(graph.ainvoke({"log": []}, THREAD) for _ in range(6)))
            await saver.setup()
            with pytest.raises(StorageError, match="aget_state"):
                graph.get_state(THREAD)
            assert (await asyncio.to_thread(graph.get_state, THREAD)).values == {"log": ["a"] * 6}
            return AsyncPostgresSaver(source)

    left_over = asyncio.run(main())

    assert run(open_saver()) == ["a"] * 7
    with pytest.raises(StorageError, match="loop has stopped"):
        left_over.list_threads()


@pytest.mark.parametrize("autocommit", [True, False])
def test_the_apps_transaction_block_decides_for_the_steps_inside_it(place, open_saver, autocommit):
    schema = place.address.rpartition("%3D")[2]
    with psycopg.connect(place.server.url, autocommit=autocommit) as connection:
        saver = PostgresSaver(connection, schema=schema)
        with connection.transaction(force_rollback=True):  # the making of the tables is undone too
            run(saver, "undone")
        with connection.transaction():
            before = connection.execute("SHOW search_path").fetchall()
            run(saver, "kept")
            assert connection.execute("SHOW search_path").fetchall() == before

    assert open_saver().list_threads() == ["kept"]


def test_a_transaction_that_a_query_left_open_is_neither_ended_nor_written_in(place, open_saver):
    open_saver()
    with psycopg.connect(place.address) as connection:
        saver = PostgresSaver(connection)
        connection.execute("CREATE TABLE orders AS SELECT 7")
        with pytest.raises(StorageError, match="left a transaction open"):
            run(saver)
        assert connection.execute("TABLE orders").fetchall() == [(7,)]
        connection.rollback()

        assert run(saver) == ["a"]
        assert connection.execute("SELECT to_regclass('orders')").fetchall() == [(None,)]


def test_the_apps_connection_is_followed_from_schema_to_schema(place):
    with psycopg.connect(place.address, autocommit=True) as connection:
        saver = PostgresSaver(connection)
        run(saver)
        connection.execute(f"SET search_path = {place.server.new_url().rpartition('%3D')[2]}")

        assert run(saver) == ["a"]
        with connection.pipeline(), pytest.raises(StorageError, match="pipeline"):
            run(saver)
