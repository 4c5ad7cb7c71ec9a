"""`list`, `show` and `export`, and what every subcommand makes of a wrong argument."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import make_dataclass

import psycopg
import pytest
from cryptography.fernet import Fernet
from langchain_core.messages import HumanMessage
from pydantic import SecretStr

from agno_port import Command
from agno_port.checkpoint import SqliteSaver
from harness.threads.savers import KEY_VARIABLE
from tests import ROOT
from tests.agno_port.checkpoint.servers import free_port
from tests.harness.threads import stories
from tests.harness.threads.stories import at

OURS = stories.ours()
KEY = Fernet.generate_key().decode()
HOSTILE = "[bold]甲\x1b[2J\x9b\nfake"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "线程 #1?.db"
    with SqliteSaver(path) as saver:
        for name in (
            "a_subgraph",
            "pending_sends",
            "a_static_interrupt",
            "a_half_filled_join_and_a_deferred_node",
        ):
            stories.start(OURS, getattr(stories, name)(OURS, saver), at(name))
        stories.fail(OURS, stories.a_failure(OURS, saver), at("a_failure"))
        stories.fork(OURS, stories.a_fork(OURS, saver), at("a_fork"))
        order = make_dataclass("Order", ["total"])(float("nan"))
        type(order).__module__ = "types"  # which Python 3.11 alone gives it
        item = [HumanMessage("你好", id="1"), order, b"\xff", (1,), SecretStr("hunter2"), HOSTILE]
        stories.chain(OURS, only=stories.step("only")).compile(saver).invoke({"item": item}, at(HOSTILE))
    with SqliteSaver(path, encryption_key=KEY) as saver:
        graph = stories.a_question(OURS, saver)
        stories.start(OURS, graph, at("secret"))
        graph.invoke(Command(resume="yes"), at("secret"))
    return path


def test_list_says_where_each_thread_stands(cli, saved):
    rows = [line.split() for line in cli("list", saved).splitlines()[1:]]

    assert [[*row[:3], *row[4:]] for row in rows] == [
        [r"[bold]甲\x1b[2J\x9b\nfake", "finished", "3"],
        ["a_failure", "failed", "3", "flaky"],
        ["a_fork", "asking", "6", "ask"],
        ["a_half_filled_join_and_a_deferred_node", "asking", "3", "ask,", "late"],
        ["a_static_interrupt", "pending", "3", "second"],
        ["a_subgraph", "asking", "3", "team"],
        ["pending_sends", "asking", "3", "work"],
        ["secret", "encrypted", "5"],
    ]


def test_show_gives_the_interrupts_subgraphs_joins_and_errors(cli, saved):
    with SqliteSaver(saved) as saver:
        [task] = stories.a_subgraph(OURS, saver).get_state(at("a_subgraph")).tasks
    shown = cli("show", saved, "a_subgraph")

    assert f"subgraph team:{task.id}\n" in shown
    assert f'  task review: asking\n    interrupt {task.interrupts[0].id}: {{"问题": "review"}}' in shown
    assert "join both: waits for ask" in cli("show", saved, "a_half_filled_join_and_a_deferred_node")
    assert "error: \"OSError('flaky is down')\"" in cli("show", saved, "a_failure")
    assert 'task work: asking, given {"item": 2}' in cli("show", saved, "pending_sends")
    assert not {"\x1b", "\x9b"} & set(cli("show", saved, HOSTILE))


def test_export_is_strict_json_that_needs_no_class(cli, saved, tmp_path):
    text = cli("export", saved, HOSTILE)
    cli("export", saved, HOSTILE, "--out", tmp_path / "thread.json")
    exported = json.loads(text, parse_constant=pytest.fail)

    assert (tmp_path / "thread.json").read_text(encoding="utf-8") == text
    assert "你好" in text and not {"\x1b", "\x9b"} & set(text)
    assert (exported["format"], exported["version"], exported["thread"]) == ("agno-port thread", 1, HOSTILE)
    assert "history" not in exported
    assert exported["values"]["item"] == [
        {"$": "model HumanMessage", "content": "你好", "id": "1"},
        {"$": "dataclass types:Order", "total": {"$": "float", "of": "nan"}},
        {"$": "bytes", "of": "/w=="},
        {"$": "tuple", "of": [1]},
        {"$": "SecretStr"},
        HOSTILE,
    ]


def test_the_exported_history_adds_up_to_each_state_across_a_fork(cli, saved):
    states = {None: {"log": []}}
    for one in json.loads(cli("export", saved, "a_fork", "--history"))["history"][""]:
        before = states[one["parent_id"]]
        grown = {key: before[key] + items for key, items in one["appended"].items()}
        states[one["checkpoint_id"]] = before | one["set"] | grown
    del states[None]

    with SqliteSaver(saved) as saver:
        history = stories.a_fork(OURS, saver).get_state_history(at("a_fork"))
        assert states == {one.config["configurable"]["checkpoint_id"]: one.values for one in history}


def test_keys_come_from_the_environment(cli, saved, monkeypatch):
    assert KEY_VARIABLE in cli("show", saved, "secret", exits=2)
    monkeypatch.setenv(KEY_VARIABLE, "not-a-key")
    assert "not-a-key" not in cli("list", saved, exits=2)
    monkeypatch.setenv(KEY_VARIABLE, other := Fernet.generate_key().decode())
    assert "another key" in cli("export", saved, "secret", exits=2)
    assert "unreadable" in cli("list", saved, exits=1)
    monkeypatch.setenv(KEY_VARIABLE, f"{other}, {KEY}")
    assert '["ask", "yes"]' in cli("show", saved, "secret")
    assert "encrypted" not in cli("list", saved)


def test_reading_makes_and_changes_no_file(cli, saved, tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE checkpoints (x)")
    (tmp_path / "notes.txt").write_text("Not a database, though long enough to have been one. " * 9)

    def files():
        return {path: path.read_bytes() for path in (*tmp_path.iterdir(), *saved.parent.iterdir())}

    before = files()
    for name, cause in {
        "missing.db": "no such file",
        "other.db": "holds no agno-port threads; LangGraph's come over with",
        "notes.txt": "not a database",
        "": "not a file",
    }.items():
        for command, *rest in (["list"], ["show", "a"], ["export", "a"], ["backup", tmp_path / "new.db"]):
            [line] = cli(command, tmp_path / name, *rest, exits=2).splitlines()
            assert line.startswith("error: ") and cause in line
    assert "has no thread '丙'" in cli("show", saved, "丙", exits=2)
    assert "the saver itself" in cli("export", saved, "a_fork", "--out", saved, exits=2)
    assert "cannot be used" in cli("backup", saved, tmp_path / "no folder" / "new.db", exits=2)
    assert files() == before


@pytest.mark.parametrize("kind", ["PostgreSQL"])
def test_reading_adds_no_table_to_a_server(cli, place):
    output = cli("list", place.address, exits=2)

    assert "holds no agno-port threads" in output and place.server.password not in output
    with psycopg.connect(place.address) as connection:
        assert not connection.execute("SELECT 1 FROM pg_tables WHERE schemaname = current_schema").fetchall()


@pytest.mark.parametrize("kind", ["PostgreSQL", "Redis"])
def test_a_refused_password_is_not_shown(cli, place, saved):
    wrong = place.address.replace(place.server.password, "hunter2")
    for arguments in (["list", wrong], ["backup", saved, wrong]):
        [line] = cli(*arguments, exits=2).splitlines()
        assert "hunter2" not in line


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://me:hunter2@{host}/db",
        "postgresql://me:hunter2%zz@{host}/db",
        "postgresql://me:hunter2@hunter2/x@{host}/db",
        "postgresql://{host}/db?password=hunter2&nonsense=1",
        "redis://:hunter2#hunter2@{host}/0",
        "mysql://me:hunter2@{host}/db",
        "redis:/me:hunter2@{host}",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_a_password_is_in_no_error(cli, saved, address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    address = address.format(host=f"127.0.0.1:{free_port()}")
    for arguments in (["list", address], ["restore", saved, address], ["show", saved, address]):
        [line] = cli(*arguments, exits=2).splitlines()
        assert "hunter2" not in line
    for arguments in ([address], ["list", saved, address]):
        assert "hunter2" not in cli(*arguments, exits=2)
    assert not list(tmp_path.iterdir())


def test_help_loads_neither_the_engine_nor_a_driver():
    code = "import sys, harness.commands; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)

    assert not {"agno_port", "langgraph", "psycopg", "redis", "zstandard"} & set(loaded.split())
