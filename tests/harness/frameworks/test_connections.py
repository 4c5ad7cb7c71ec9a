"""A replay finds in a saver and a store what the live run found there, with no database at all."""

import pytest

from tests.agno_port.bridges.langgraph import postgres
from tests.harness.project import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, "lasting")


def contents(project):
    return [message["content"].split()[0] for message in project.trace().result["messages"]]


@pytest.mark.parametrize(("entry", "visits"), [("on_sqlite", 4), ("on_async_sqlite", 2)])
def test_a_paused_thread_and_notes_from_an_earlier_run(project, entry, visits):
    project.record(f"lasting:{entry}", out="earlier")
    project.record(f"lasting:{entry}")
    for database in project.root.glob("*.db*"):
        database.unlink()
    verdict = project.judge()

    assert verdict.status == "parity", verdict.finding
    assert contents(project) == (["hello", "model", "yes"] * visits)[:-1]
    assert "note 0" in project.calls()[-1].request["messages"][-1]["content"]
    assert not list(project.root.glob("*.db*"))
    if entry == "on_sqlite":  # our own saver is not given that thread
        assert "continued a saved thread" in project.judge("lasting:on_our_sqlite").finding.summary


def test_a_port_to_our_own_saver_has_parity_and_writes_no_file(project):
    project.record("lasting:on_sqlite")
    verdict = project.judge("lasting:on_our_sqlite")

    assert verdict.status == "parity", verdict.finding
    assert not (project.root / "ours.db").exists()


def test_postgres_is_not_needed_for_a_replay(project):
    with postgres.server() as url:
        project.record("lasting:on_postgres", out="earlier", DATABASE_URL=url)
        recorded = project.record("lasting:on_postgres", DATABASE_URL=url)
    result = project.run("check", "s", DATABASE_URL=url)

    assert result.code == 0, result.output
    assert "uncaptured" not in recorded.output
    project.write("moved.py", project.read("lasting.py").replace("(url) as saver", "('dbname=new') as saver"))
    moved = project.run("check", "s", "--candidate", "moved:on_postgres", DATABASE_URL=url)
    assert moved.code == 1 and "another database" in moved.output, moved.output
    elsewhere = project.run("check", "s", "--against", "recorded", DATABASE_URL="postgresql:///ci")
    assert elsewhere.code == 0, elsewhere.output
    assert contents(project) == ["hello", "model", "yes", "hello", "model"]
