"""A primary that is demoted and keeps its connections, and a Redis whose settings may lose threads."""

import time
from contextlib import ExitStack, closing

import psycopg
import pytest
from psycopg_pool import ConnectionPool
from typer.testing import CliRunner

from agno_port.checkpoint import PostgresSaver, RedisSaver
from agno_port.errors import StorageError
from harness.commands import app
from tests.agno_port.checkpoint.relay import Relay
from tests.agno_port.checkpoint.servers import Postgres, Redis
from tests.agno_port.checkpoint.test_poolers import run


@pytest.fixture(scope="module")
def first_postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def set_read_only(first_postgres):
    with psycopg.connect(first_postgres.url, autocommit=True) as admin:

        def set_read_only(value):
            admin.execute(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
            admin.execute("SELECT pg_reload_conf()")
            while admin.execute("SHOW default_transaction_read_only").fetchall() != [(value,)]:
                time.sleep(0.01)
            time.sleep(0.05)  # the other sessions get the signal in turn

        yield set_read_only
        set_read_only("off")


@pytest.mark.parametrize("given", ["hosts", "hosts and attributes", "pool"])
def test_postgres_writers_and_readers_follow_the_primary(first_postgres, set_read_only, server_of, given):
    second, schema = server_of("PostgreSQL"), f"failover {given}"
    for server in (first_postgres, second):
        with psycopg.connect(server.url) as admin:
            admin.execute(f"CREATE ROLE moved_{len(given)} SUPERUSER LOGIN PASSWORD '{second.password}'")
        PostgresSaver(server.url, schema=schema).close()
    hosts = f"127.0.0.1:{first_postgres.port},127.0.0.1:{second.port}"
    url = f"postgresql://moved_{len(given)}:{second.password}@{hosts}/postgres"
    url += "" if given == "hosts" else "?target_session_attrs=read-write"
    with ExitStack() as stack:

        def opened():
            source = stack.enter_context(ConnectionPool(url, min_size=2)) if given == "pool" else url
            return stack.enter_context(PostgresSaver(source, schema=schema))

        runner, leaser, reader = opened(), opened(), opened()
        run(runner, "before")
        assert leaser.list_threads() == reader.list_threads() == ["before"]
        set_read_only("on")

        assert run(runner, "after") == ["a"]
        assert leaser.backend.lease("other", "w", 1)
        assert reader.list_threads() == ["after"]


def test_without_a_primary_threads_can_still_be_read(first_postgres, set_read_only):
    with PostgresSaver(first_postgres.new_url()) as saver:
        run(saver)
        set_read_only("on")
        with pytest.raises(StorageError, match="read-only"):
            run(saver)

        assert saver.list_threads() == ["t"]


@pytest.fixture
def redis():
    with Redis() as server, server.client() as client:
        yield server, client


def test_redis_writers_and_readers_follow_the_name_to_the_new_primary(redis, server_of, monkeypatch):
    (old, client), new = redis, server_of("Redis")
    new.new_url()
    with new.client() as admin:
        admin.execute_command("ACL SETUSER moved on >secret ~* +@all")
    client.execute_command("ACL SETUSER moved on >secret ~* +@all")
    with closing(Relay(old.port)) as relay:
        url = f"redis://moved:secret@127.0.0.1:{relay.port}"
        with RedisSaver(url) as writer, RedisSaver(url) as reader:
            run(writer, "before")
            client.replicaof("127.0.0.1", new.port)  # without its password, so it stays stale
            relay.lead_to(new.port)

            assert run(writer, "after") == ["a"]
            monkeypatch.setattr(reader.backend._server, "_next_check", 0)
            assert reader.list_threads() == ["after"]


@pytest.mark.parametrize(
    ("name", "value", "is_in_info"),
    [
        ("appendonly", "no", True),
        ("maxmemory-policy", "allkeys-lru", True),
        ("maxmemory-policy", "volatile-lru", True),
        ("appendfsync", "everysec", False),
        ("no-appendfsync-on-rewrite", "yes", False),
    ],
)
def test_a_redis_that_may_lose_threads_is_refused_unless_that_is_allowed(redis, name, value, is_in_info):
    server, client = redis
    client.execute_command("ACL SETUSER managed on >secret ~agno_port:* +@all -config")
    managed = f"redis://managed:secret@127.0.0.1:{server.port}"
    with RedisSaver(managed) as saver:
        assert run(saver) == ["a"]
    client.config_set(name, value)

    for url in [server.url, managed] if is_in_info else [server.url]:
        with pytest.raises(StorageError, match=f"needs `{name} .*allow_data_loss=True"):
            RedisSaver(url)
    with RedisSaver(server.url, allow_data_loss=True) as saver:
        assert run(saver) == ["a", "a"]


def test_a_redis_is_checked_again_and_its_threads_can_be_got_off_it(redis, tmp_path, monkeypatch):
    server, client = redis
    with RedisSaver(server.url) as saver:
        run(saver)
        client.config_set("appendonly", "no")
        monkeypatch.setattr(saver.backend._server, "_next_check", 0)
        with pytest.raises(StorageError, match="appendonly"):
            run(saver)
    client.execute_command("ACL SETUSER blind on >secret ~* +@all -info")
    with pytest.raises(StorageError, match="in INFO"):
        RedisSaver(f"redis://blind:secret@127.0.0.1:{server.port}")

    def exit_code(*arguments):
        return CliRunner().invoke(app, ["threads", *arguments]).exit_code

    copy = str(tmp_path / "copy.db")
    assert exit_code("backup", server.url, copy) == 0
    assert exit_code("restore", copy, server.url) == 2
    assert exit_code("restore", copy, server.url, "--allow-data-loss") == 0
