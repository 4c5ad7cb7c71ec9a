"""What an SQLite file keeps of removed records, and what a damaged one raises."""

import os
import random
import sqlite3
from contextlib import closing

import pytest
from cryptography.fernet import Fernet

from agno_port.checkpoint import SqliteSaver
from agno_port.errors import ConflictError, StorageError
from tests.agno_port.checkpoint.graphs import THREAD, chain


def filled(saver, runs=12):
    graph = chain(saver, lambda state: {"value": os.urandom(random.choice([100, 6000]))})
    for _ in range(runs):
        graph.invoke({"log": ["x"]}, THREAD)
    return [entry.data for entry in saver.backend.dump("t")[1]]


def left_of(records, folder):
    """A record's first bytes hold its checksum."""
    files = b"".join(path.read_bytes() for path in folder.iterdir() if not path.name.endswith("-shm"))
    return sum(record[:10] in files for record in records)


def connected(path):
    """With SQLite's own default, which Debian's build changes."""
    connection = sqlite3.connect(path, timeout=0.05, check_same_thread=False)
    connection.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA secure_delete = OFF; PRAGMA synchronous = OFF"
    )
    return closing(connection)


def test_rotating_keys_leaves_no_clear_record_not_even_one_deleted_long_ago(tmp_path):
    with connected(tmp_path / "db") as connection, connected(tmp_path / "db") as reader:
        clear = filled(SqliteSaver(connection))
        connection.executescript("CREATE TABLE old AS SELECT * FROM agno_port_checkpoints; DROP TABLE old")
        saver = SqliteSaver(connection, encryption_key=Fernet.generate_key())
        reader.executescript("BEGIN; SELECT * FROM agno_port_threads")
        with pytest.raises(StorageError, match="still holds old records"):
            saver.rotate_keys()
        reader.rollback()
        saver.rotate_keys()

        assert left_of(clear, tmp_path) == 0
        assert chain(saver, lambda state: None).get_state(THREAD).values["log"] == ["x"] * 12


@pytest.mark.parametrize("remove", [lambda saver: saver.delete_thread("t"), lambda saver: saver.expire(0)])
def test_a_deleted_thread_is_overwritten_and_the_connection_keeps_its_settings(tmp_path, remove):
    with connected(tmp_path / "db") as connection:
        records = filled(saver := SqliteSaver(connection))
        assert left_of(records, tmp_path) == len(records)
        remove(saver)

        assert left_of(records, tmp_path) == 0
        settings = [
            connection.execute(f"PRAGMA {name}").fetchone() for name in ("secure_delete", "busy_timeout")
        ]
        assert settings == [(0,), (50,)]


def test_a_commit_reaches_the_drive_on_macos_too(tmp_path):
    with SqliteSaver(tmp_path / "db") as saver:
        assert saver.backend._connection.execute("PRAGMA fullfsync").fetchall() == [(1,)]


def test_a_damaged_file_raises_only_our_errors(tmp_path):
    with SqliteSaver(tmp_path / "db") as saver:
        chain(saver, lambda state: {"log": ["a"]}).invoke({"log": []}, THREAD)
    whole, chance, refused = (tmp_path / "db").read_bytes(), random.Random(0), 0
    used = [at for at, byte in enumerate(whole) if byte]
    cut = [whole[:length] for length in range(50, len(whole), 5000)]
    flipped = [whole[:at] + bytes([whole[at] ^ 0x80]) + whole[at + 1 :] for at in chance.sample(used, 120)]
    for number, damaged in enumerate(cut + flipped):
        (path := tmp_path / f"{number}.db").write_bytes(damaged)
        try:
            with SqliteSaver(path) as saver:
                graph = chain(saver, lambda state: {"log": ["a"]})
                saver.list_threads()
                list(graph.get_state_history(THREAD))
                graph.invoke({"log": []}, THREAD)
                saver.prune("t")
        except (StorageError, ConflictError):
            refused += 1

    assert refused > 60
