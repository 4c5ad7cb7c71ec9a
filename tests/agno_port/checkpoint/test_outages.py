"""Databases that crash, fill up, go silent or cannot be reached."""

import random
import socket
import sqlite3
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from agno_port.checkpoint import PostgresSaver, RedisSaver, SqliteSaver
from agno_port.checkpoint.backends.base import Change, LogEntry
from agno_port.errors import StorageError
from benchmarks.durability import outages
from benchmarks.durability.places import CannotMount
from benchmarks.durability.witness import Job
from tests.agno_port.checkpoint.relay import Relay

on_servers = pytest.mark.parametrize("kind", ["PostgreSQL", "Redis"])


def at_port(place, port):
    return replace(place, address=place.address.replace(f":{place.server.port}/", f":{port}/"))


def assert_hidden(secret, error):
    told = [str(error)]
    while error := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        told += traceback.format_exception_only(error)
    assert secret not in "".join(told)


def change(number):
    return Change(
        str(number - 1) if number else None, str(number), "w", [LogEntry("", number, str(number), b"")]
    )


@pytest.fixture
def relay(place):
    with closing(Relay(place.server.port)) as relay:
        yield relay


@on_servers
def test_a_server_that_crashes_mid_run_gives_an_error_and_the_thread_resumes(place, open_saver, tmp_path):
    idle = open_saver()
    outage = outages.server_crash(place, tmp_path / "side", random.Random(0))

    assert str(outage.error).startswith(f"{place.kind} at 127.0.0.1:{place.server.port}/")
    assert_hidden(place.server.password, outage.error)
    assert outage.verdict.faults == []
    assert idle.list_threads() == ["side"]  # at the first try, though its connection had died


def test_a_full_disk_gives_an_error_and_the_thread_resumes(kind, tmp_path):
    try:
        outage = outages.full_disk(kind, tmp_path / "side", random.Random(0))
    except CannotMount as error:
        pytest.skip(str(error))

    assert ("disk is full" if kind == "SQLite" else f"{kind} at 127.0.0.1") in str(outage.error)
    assert outage.verdict.faults == []


def test_sqlite_at_its_page_limit_gives_an_error_and_the_thread_resumes(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db", check_same_thread=False)) as connection:
        saver, job = SqliteSaver(connection), Job(tmp_path / "side", padding=20_000)
        connection.execute("PRAGMA max_page_count = 25")
        with pytest.raises(StorageError, match="disk is full"):
            job.run(saver, is_over=lambda: job.progress() > 500)
        job.mark_break()
        connection.execute("PRAGMA max_page_count = 10000")
        job.run(saver, is_over=lambda: True)

        assert job.judge(saver).faults == []


@pytest.mark.parametrize("kind", ["Redis"])
def test_redis_without_memory_refuses_steps_but_lets_threads_be_pruned(place, open_saver, tmp_path):
    saver, job, old = open_saver(), Job(tmp_path / "side"), Job(tmp_path / "old")
    old.run(saver, is_over=lambda: True)

    def fill():
        client.config_set("maxmemory", 1)

    def make_room():
        try:
            saver.prune("old")
            assert old.judge(saver).faults == []
            saver.delete_thread("old")
        finally:
            client.config_set("maxmemory", 0)

    with place.server.client() as client:
        outage = outages.outage(saver, job, fill, make_room, random.Random(0))

    assert "maxmemory" in str(outage.error)
    assert (outage.verdict.faults, saver.list_threads()) == ([], ["side"])


@on_servers
def test_a_write_whose_answer_is_lost_is_an_error_and_is_not_sent_again(place, relay):
    def lose_one():
        relay.on_answer = None
        relay.cut()
        return True

    asks_for_retries = "?retry_on_timeout=true" if place.kind == "Redis" else ""
    with replace(place, address=at_port(place, relay.port).address + asks_for_retries).open() as saver:
        assert saver.backend.write("t", change(0))
        relay.on_answer = lose_one
        with pytest.raises(StorageError):
            saver.backend.write("t", change(1))  # a second try would have returned False

        assert saver.backend.extent("t", "") == ("1", 0, 2)


@on_servers
def test_a_silent_server_is_given_up_on_and_its_late_answer_is_not_taken_for_another(place, relay):
    with at_port(place, relay.port).open(timeout=0.7) as saver:
        relay.on_answer = lambda: True
        with pytest.raises(StorageError, match=r"(?i)timeout"):
            saver.backend.extent("t", "")
        relay.on_answer = None

        assert saver.list_threads() == []


@on_servers
def test_a_request_does_not_queue_behind_a_slow_one(place, relay):
    is_held, is_overtaken = threading.Event(), threading.Event()

    def hold_one():
        relay.on_answer = None
        is_held.set()
        is_overtaken.wait()

    with at_port(place, relay.port).open() as saver, ThreadPoolExecutor() as threads:
        relay.on_answer = hold_one
        slow = threads.submit(saver.list_threads)
        try:
            assert is_held.wait(30)
            assert saver.backend.write("t", change(0))
            assert not slow.done()
        finally:
            is_overtaken.set()
        assert slow.result() == []


@on_servers
def test_more_callers_than_connections_take_turns(open_saver):
    backend = open_saver().backend
    with ThreadPoolExecutor(24) as threads:
        assert all(threads.map(lambda number: backend.write(str(number), change(0)), range(48)))


@on_servers
@pytest.mark.parametrize("server", ["refusing", "mute"])
def test_an_unreachable_server_is_named_without_its_password(place, server):
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        if server == "mute":
            own.listen()
        port = own.getsockname()[1]
        with pytest.raises(StorageError, match=f"{place.kind} at 127.0.0.1:{port}/") as raised:
            at_port(place, port).open(timeout=0.1)

    assert_hidden(place.server.password, raised.value)


@on_servers
def test_a_wrong_password_is_said_to_be_wrong(place):
    with pytest.raises(StorageError, match="password") as raised:
        replace(place, address=place.address.replace(place.server.password, "hunter2")).open()

    assert_hidden("hunter2", raised.value)


@pytest.mark.parametrize(("saver", "scheme"), [(PostgresSaver, "postgresql"), (RedisSaver, "redis")])
@pytest.mark.parametrize(
    "url",
    [
        "{scheme}://me:hunter2/x@127.0.0.1:{port}",
        "{scheme}://me:x@hunter2@127.0.0.1:{port}",
        "{scheme}://me:hunter2@127.0.0.1:{port}?nonsense=1",
        "{scheme}://me:hunter2@[127.0.0.1:{port}",
        "other://me:hunter2@127.0.0.1:{port}",
        "hunter2",
    ],
)
def test_a_malformed_url_is_refused_without_being_quoted(saver, scheme, url):
    with socket.socket() as own, pytest.raises(StorageError, match="URL cannot be read") as raised:
        own.bind(("127.0.0.1", 0))
        saver(url.format(scheme=scheme, port=own.getsockname()[1]))

    assert_hidden("hunter2", raised.value)


def test_a_closed_saver_says_so(place):
    with place.open() as saver:
        pass
    with pytest.raises(StorageError, match="closed"):
        saver.list_threads()


@pytest.mark.parametrize(("name", "reason"), [("notes.txt", "not a database"), ("no/db", "unable to open")])
def test_sqlite_names_a_file_that_it_cannot_use(tmp_path, name, reason):
    (tmp_path / "notes.txt").write_text("Not a database, and not to be overwritten.")
    with pytest.raises(StorageError, match=f"{name} cannot be used: .*{reason}"):
        SqliteSaver(tmp_path / name)
