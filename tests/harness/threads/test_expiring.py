import asyncio
import time
from contextlib import contextmanager
from datetime import timedelta

import pytest
from cryptography.fernet import Fernet

from agno_port import Command, interrupt
from agno_port.checkpoint import InMemorySaver
from agno_port.checkpoint.backends.base import Change
from agno_port.checkpoint.backups import restore
from agno_port.errors import UnreadableThreadError
from tests.agno_port.checkpoint.graphs import THREAD, chain
from tests.agno_port.checkpoint.test_poolers import run

DAY = timedelta(days=1)
every_kind = pytest.mark.parametrize("kind", ["memory", "SQLite", "PostgreSQL", "Redis"])


@contextmanager
def two_days_ago():
    then = time.time_ns() - 2 * 86400 * 10**9
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: then)
        yield


@every_kind
def test_old_threads_go_without_their_key_and_upkeep_makes_none_younger(open_saver):
    saver = open_saver(encryption_key=Fernet.generate_key())
    with two_days_ago():
        for thread in ("old", "revived", "leased", "spared"):
            run(saver, thread)
    run(saver, "revived")
    saver.prune("old")
    saver.rotate_keys()
    saver.backend.lease("leased", "w", 60)
    restore(saver, copy := InMemorySaver())

    assert copy.expire(DAY) == ["leased", "old", "spared"]
    assert saver.expire(DAY, dry_run=True) == ["old", "spared"]
    assert asyncio.run(open_saver().aexpire(86400, thread_ids=["old", "leased", "revived", "none"])) == [
        "old"
    ]
    assert saver.list_threads() == ["leased", "revived", "spared"]


@every_kind
def test_a_thread_that_is_written_to_while_it_expires_stays(open_saver, monkeypatch):
    saver = open_saver()
    run(saver)
    delete = saver.backend.delete
    monkeypatch.setattr(saver.backend, "delete", lambda *terms: run(saver) and delete(*terms))

    assert (saver.expire(0), run(saver)) == ([], ["a"] * 3)


def test_an_answer_counts_as_use_though_it_adds_no_checkpoint():
    saver = InMemorySaver()
    graph = chain(saver, lambda state: {"log": [interrupt("first"), interrupt("second")]})
    with two_days_ago():
        graph.invoke({"log": []}, THREAD)
    assert saver.expire(DAY, dry_run=True) == ["t"]
    graph.invoke(Command(resume="yes"), THREAD)

    assert saver.expire(DAY) == []


def test_a_thread_of_an_earlier_release_is_as_old_as_its_newest_checkpoint(cli, place, open_saver):
    plain, locked = open_saver(), open_saver(encryption_key=Fernet.generate_key())
    for saver, thread in ((locked, "locked"), (plain, "plain")):
        run(saver, thread)
        saver.backend.write(thread, Change(saver.backend.extent(thread, "").stamp, "9:writer", "w", []))

    assert locked.expire(DAY) == []
    assert "0 expired, 1 failed" in cli("expire", place.address, "--older-than", "1h", exits=1)
    with pytest.raises(UnreadableThreadError, match="encryption_key"):
        plain.expire(0)
    assert plain.list_threads() == ["locked"]


def test_the_command(cli, place, open_saver):
    saver = open_saver()
    with two_days_ago():
        run(saver, "old")
    run(saver, "new")
    command = ("expire", place.address, "--older-than")

    assert cli(*command, "1d", "--dry-run") == "would expire: old\n1 would expire\n"
    assert cli(*command, "1w") == cli(*command, "1d", "--thread", "new") == "0 expired\n"
    assert cli(*command, "36h") == "expired: old\n1 expired\n"
    assert saver.list_threads() == ["new"]


def test_a_wrong_age_or_a_missing_file_is_refused(cli, tmp_path):
    assert "as in 30d" in cli("expire", tmp_path / "db", "--older-than", "30", exits=2)
    assert "no such file" in cli("expire", tmp_path / "db", "--older-than", "30d", exits=2)
    for age in (-1, -DAY, float("nan"), "30d", None):
        with pytest.raises(ValueError, match="older_than"):
            InMemorySaver().expire(age)
