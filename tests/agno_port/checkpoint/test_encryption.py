"""Keys, their rotation, and damage."""

import contextlib
import sqlite3

import pytest
from cryptography.fernet import Fernet

from agno_port.checkpoint import SqliteSaver
from agno_port.checkpoint.codec.envelope import CorruptRecord, Envelope
from agno_port.errors import UnreadableThreadError
from tests.agno_port.checkpoint.graphs import THREAD, chain

OLD, NEW = Fernet.generate_key(), Fernet.generate_key().decode()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "线程.db"


def talk(path, key, text):
    with SqliteSaver(path, encryption_key=key) as saver:
        return chain(saver, lambda state: None).invoke({"log": [text]}, THREAD)["log"]


def test_keys_rotate(path):
    talk(path, OLD, "a")
    talk(path, [NEW, OLD], "b")
    with SqliteSaver(path, encryption_key=[NEW, OLD]) as saver:
        saver.rotate_keys()

    assert talk(path, NEW, "c") == ["a", "b", "c"]
    with pytest.raises(
        UnreadableThreadError, match="Thread 't' cannot be read: it was encrypted with another key"
    ):
        talk(path, OLD, "d")
    with pytest.raises(UnreadableThreadError, match="give the saver its encryption_key"):
        talk(path, None, "d")


def test_clear_threads_are_refused_until_they_are_encrypted(path):
    talk(path, None, "a")
    with pytest.raises(UnreadableThreadError, match="call rotate_keys"):
        talk(path, NEW, "b")
    with SqliteSaver(path, encryption_key=NEW) as saver:
        saver.rotate_keys()
        stored = [entry.data for entry in saver.backend.dump("t")[1]]

    assert talk(path, NEW, "b") == ["a", "b"]
    for data in stored:
        with pytest.raises(CorruptRecord, match="it is encrypted"):
            Envelope().unwrap(data)


def test_a_password_is_no_key(path):
    with pytest.raises(ValueError, match="generate_key") as raised:
        SqliteSaver(path, encryption_key="hunter2")

    assert "hunter2" not in str(raised.value) and not path.exists()


@pytest.mark.parametrize("key", [None, NEW], ids=["clear", "encrypted"])
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("UPDATE {} SET data = substr(data, 1, length(data) - 1)", "a record is damaged"),
        ("UPDATE {} SET data = x''", "a record is damaged"),
        ("UPDATE {} SET data = CAST(x'09' || substr(data, 2) AS BLOB)", "format 9 is newer"),
        ("UPDATE {0} SET data = (SELECT data FROM {0} WHERE number = 0)", "not the one that was saved there"),
        ("DELETE FROM {}", "number 1 is missing"),
    ],
)
def test_damage_is_named(path, key, change, words):
    talk(path, key, "a")
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute(change.format("agno_port_checkpoints") + " WHERE number = 1")

    with pytest.raises(UnreadableThreadError, match=words):
        talk(path, key, "b")
