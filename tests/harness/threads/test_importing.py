"""What an import refuses, what it leaves alone, and what it costs."""

import asyncio
import json
import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pytest
from cryptography.fernet import Fernet
from deepagents import create_deep_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver as TheirMemory
from langgraph.checkpoint.postgres import PostgresSaver as TheirPostgres
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver as TheirSqlite
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import MessagesState

import agno_port
from agno_port.checkpoint import InMemorySaver, SqliteSaver
from agno_port.checkpoint.log import record_format
from agno_port.checkpoint.log.thread_copy import ThreadCopy
from agno_port.errors import UnreadableThreadError
from harness.threads.document import describe
from harness.threads.importing import import_threads
from tests import ROOT
from tests.agno_port.bridges.langgraph.models import call, script
from tests.agno_port.runtime.test_functional import approval
from tests.harness.threads import stories
from tests.harness.threads.stories import at

LANGGRAPH, OURS = stories.langgraph(), stories.ours()
TARGET = f"{__name__}:a_question"


def a_question(saver=None):
    return stories.a_question(LANGGRAPH, saver)


def paused(saver, *threads):
    for thread in threads:
        stories.start(LANGGRAPH, a_question(saver), at(thread))
    return saver


def statuses(*arguments, **options):
    return {one.thread: one.status for one in import_threads(*arguments, **options)}


def answered(saver, thread):
    return stories.a_question(OURS, saver).invoke(agno_port.Command(resume="yes"), at(thread))["log"]


ANSWERED = ["开始", ["first", None], ["ask", "yes"], ["last", None]]


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())  # `--graph` adds to it


@pytest.mark.parametrize("left", ["closed", "by a crash", "by an old release"])
def test_the_source_file_stays_the_same_byte_for_byte(cli, tmp_path, left):
    folder = tmp_path / "source"
    with TheirSqlite.from_conn_string(str(tmp_path / "app.db")) as source:
        paused(source, "甲", "乙")
        stories.start(LANGGRAPH, stories.a_static_interrupt(LANGGRAPH, source), at("another's"))
        if left == "by an old release":
            source.conn.executescript("ALTER TABLE writes DROP task_path; PRAGMA journal_mode = DELETE")
        if left == "by a crash":  # all of it is still in the write-ahead log
            shutil.copytree(tmp_path, folder)
    if not folder.exists():
        shutil.copytree(tmp_path, folder)

    def files():  # the shared-memory file is only an index, which each reader rebuilds
        return {path.name: path.name.endswith("-shm") or path.read_bytes() for path in folder.iterdir()}

    before, arguments = files(), ("import", folder / "app.db", tmp_path / "new.db", "--graph", TARGET)
    output = cli(*arguments, exits=1)

    assert "failed: another's: it is not this graph's: the graph lacks the node 'second'" in output
    assert "1 failed, 2 copied" in output
    assert cli(*arguments, "--thread", "甲") == "1 unchanged\n"
    assert files() == before
    with SqliteSaver(tmp_path / "new.db") as new:
        assert new.list_threads() == ["乙", "甲"]
        assert answered(new, "甲") == ANSWERED


@pytest.mark.parametrize("kind", ["PostgreSQL"])
def test_from_postgres_into_the_same_database(cli, place):
    def rows():
        with psycopg.connect(place.address) as connection:
            tables = ("checkpoints", "checkpoint_blobs", "checkpoint_writes", "checkpoint_migrations")
            return [sorted(connection.execute(f"SELECT xmin::text, t::text FROM {one} t")) for one in tables]

    arguments = ("import", place.address, place.address, "--graph", TARGET)
    assert "holds no LangGraph threads" in cli(*arguments, exits=2)
    with TheirPostgres.from_conn_string(place.address) as source:
        source.setup()
        paused(source, "甲")
    before = rows()

    assert cli(*arguments) == "1 copied\n"
    assert rows() == before
    with place.open() as new:
        assert answered(new, "甲") == ANSWERED


def test_from_an_async_saver_into_an_encrypted_one():
    new = InMemorySaver(encryption_key=Fernet.generate_key())

    async def move():
        async with AsyncSqliteSaver.from_conn_string(":memory:") as source:
            await a_question(source).ainvoke({"log": ["开始"]}, at("a"))
            return await asyncio.to_thread(statuses, source, new, a_question())

    assert asyncio.run(move()) == {"a": "copied"}
    assert answered(new, "a") == ANSWERED
    keyless = InMemorySaver()
    keyless.backend = new.backend
    with pytest.raises(UnreadableThreadError, match="encrypted"):
        answered(keyless, "a")


@pytest.mark.parametrize("name", ["pending_sends, bare", "a_subgraph, bare"])
def test_threads_that_langgraph_0_4_wrote(tmp_path, name):
    story, new = stories.STORIES[name], InMemorySaver()
    path = shutil.copy(Path(__file__).with_name("langgraph-0.4.10.sqlite"), tmp_path)
    with TheirSqlite.from_conn_string(path) as source:
        assert statuses(source, new, story.build(LANGGRAPH, None), name) == {name: "copied"}

        assert stories.resumed(OURS, name, new, []) == stories.resumed(LANGGRAPH, name, source, [])
    assert sorted(stories.RAN) == story.runs_next


def test_a_deep_agent_whose_sub_agent_waits_for_approval():
    def agent(saver, lead, scribe):
        helper = {"name": "scribe", "description": "Writes", "system_prompt": "Write", "model": scribe}
        return create_deep_agent(
            lead, subagents=[helper], interrupt_on={"write_file": True}, checkpointer=saver
        )

    delegate = call("task", description="Take notes", subagent_type="scribe")
    write = call("write_file", file_path="/notes.txt", content="笔记")
    graph, new = agent(TheirMemory(), script(delegate), script(write)), InMemorySaver()
    [question] = graph.invoke({"messages": ["Go"]}, at("a"))["__interrupt__"]

    assert import_threads(graph.checkpointer, new, graph) == [("a", "copied", "")]
    with agno_port.takeover():
        approval = LANGGRAPH.Command(resume={question.id: {"decisions": [{"type": "approve"}]}})
        done = agent(new, script("All done"), script("Noted")).invoke(approval, at("a"))
    assert [message.content for message in done["messages"]] == ["Go", "", "Noted", "All done"]
    assert list(done["files"]) == ["/notes.txt"]


def test_a_second_import_loses_nothing_on_either_side():
    source, new = (
        paused(TheirMemory(), "idle", "went on here", "went on there", "edited there"),
        InMemorySaver(),
    )
    import_threads(source, new, a_question())
    answered(new, "went on here")
    a_question(source).invoke(LANGGRAPH.Command(resume="there"), at("went on there"))
    a_question(source).invoke(LANGGRAPH.Command(update={"item": 1}), at("edited there"))  # no new checkpoint

    assert statuses(source, new, a_question()) == {
        "idle": "unchanged",
        "went on here": "unchanged",
        "went on there": "failed",
        "edited there": "failed",
    }
    assert statuses(source, new, a_question(), "went on there", replace=True) == {"went on there": "replaced"}
    graph = stories.a_question(OURS, new)
    assert graph.get_state(at("went on here")).values["log"] == ANSWERED
    assert ["ask", "there"] in graph.get_state(at("went on there")).values["log"]


@pytest.mark.parametrize(
    ("lost", "where"),
    [("interrupts", "checkpoint"), ("writes", "checkpoint"), ("answers", "the unfinished step")],
)
def test_a_copy_that_lost_something_is_not_written(monkeypatch, lost, where):
    source, new, whole = TheirMemory(), InMemorySaver(), record_format.from_task
    stories.answer_once(LANGGRAPH, graph := stories.a_second_question(LANGGRAPH, source), at("a"))
    monkeypatch.setattr(record_format, "from_task", lambda *args: whole(*args) | {lost: []})

    [outcome] = import_threads(source, new, graph)

    assert outcome.status == "failed" and outcome.reason.startswith(f"at {where}")
    assert new.list_threads() == []


def test_one_unreadable_thread_does_not_stop_the_rest():
    with TheirSqlite.from_conn_string(":memory:") as source:
        paused(source, "a", "b", "c")
        source.conn.execute("UPDATE checkpoints SET checkpoint = x'c1' WHERE thread_id = 'b'")
        found = statuses(source, new := InMemorySaver(), a_question(), ["a", "b", "c", "d"])

    assert found == {"a": "copied", "b": "failed", "c": "copied", "d": "failed"}
    assert new.list_threads() == ["a", "c"]


def test_what_langgraph_would_drop_in_silence_needs_lenient():
    source, new = paused(TheirMemory(), "lost node"), InMemorySaver()
    graph = stories.chain(LANGGRAPH, ask=stories.asking(LANGGRAPH, "ask")).compile(source)
    graph.invoke({"item": [{"in": dataclass(type("Gone", (), {"__module__": "types"}))()}]}, at("lost class"))

    assert [one.reason for one in import_threads(source, new, graph)] == [
        "it holds a types.Gone, and that class cannot be found",
        "it is not this graph's: the graph lacks the node 'first'",
    ]
    assert set(statuses(source, new, graph, lenient=True).values()) == {"copied"}


@dataclass
class Order:
    total: int


def test_strict_mode_keeps_the_classes_of_a_hidden_subgraph(monkeypatch):
    monkeypatch.setattr("langgraph._internal._serde.STRICT_MSGPACK_ENABLED", True)
    schema = stories.TypedDict("Orders", {"order": Order})
    agents = [stories.chain(LANGGRAPH, schema=schema, ask=lambda _: LANGGRAPH.interrupt("?")).compile()]
    source, new = TheirMemory(serde=JsonPlusSerializer(allowed_msgpack_modules=None)), InMemorySaver()
    graph = stories.chain(LANGGRAPH, call=lambda _: agents[0].invoke({"order": Order(3)})).compile(source)
    graph.invoke({}, at("a"))

    assert statuses(source, new, graph) == {"a": "copied"}
    [subgraph] = describe(ThreadCopy.of(new, "a"))["subgraphs"].values()
    assert subgraph["values"] == {"order": {"$": f"dataclass {__name__}:Order", "total": 3}}


def test_a_subgraph_whose_reducer_is_in_doubt_is_refused():
    def agent(reducer):
        schema = stories.TypedDict(
            "Notes", {"notes": stories.Annotated[list, LANGGRAPH.DeltaChannel(reducer)]}
        )
        return stories.chain(LANGGRAPH, schema=schema, note=lambda _: {"notes": [1]}).compile()

    source, agents = TheirMemory(), [agent(stories.extend), agent(lambda items, writes: writes[-1])]
    graph = stories.chain(LANGGRAPH, call=lambda _: {"item": agents[0].invoke({"notes": [0]})}).compile(
        source
    )
    graph.invoke({}, at("a"))

    assert "several that differ would fit" in import_threads(source, InMemorySaver(), graph)[0].reason


def test_the_copy_grows_with_the_conversation_and_not_with_its_square():
    def stored(turns):
        text = random.Random(0).randbytes
        agent = stories.chain(
            LANGGRAPH, schema=MessagesState, reply=lambda _: {"messages": [AIMessage(text(2000).hex())]}
        )
        graph = stories.chain(LANGGRAPH, schema=MessagesState, agent=agent.compile()).compile(TheirMemory())
        for _ in range(turns):
            graph.invoke({"messages": ["再来"]}, at("a"))
        new = InMemorySaver()
        assert statuses(graph.checkpointer, new, graph) == {"a": "copied"}
        return sum(len(entry.data) for entry in new.backend.dump("a")[1])

    assert stored(9) < 3.3 * stored(3)


APP = """
import dataclasses, sqlite3
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import StateGraph
from typing_extensions import TypedDict

@dataclasses.dataclass
class Order:
    total: int

class State(TypedDict):
    order: Order

async def make(config):
    return builder

builder = StateGraph(State).add_node("take", lambda _: {"order": Order(3)}).add_edge("__start__", "take")
if __name__ == "__main__":
    saver = SqliteSaver(sqlite3.connect("app.db", check_same_thread=False))
    builder.compile(saver).invoke({}, {"configurable": {"thread_id": 7}})
"""


def test_an_app_that_ran_as_a_script_keeps_its_classes(cli, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "langgraph.json").write_text('{"graphs": {"shop": "./app.py:make"}}')
    (tmp_path / "harness").mkdir()  # the app's own
    start = f"import runpy, sys; sys.path.insert(0, {str(ROOT)!r})"
    code = f"{start}; runpy.run_path('app.py', run_name='__main__'); from harness.cli import main; main()"
    command = [
        sys.executable,
        "-c",
        code,
        "threads",
        "import",
        "app.db",
        "new.db",
        "--graph",
        "langgraph.json",
    ]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert (run.returncode, run.stdout) == (0, "1 copied\n"), run.stderr
    exported = json.loads(cli("export", tmp_path / "new.db", 7))
    assert exported["values"] == {"order": {"$": "dataclass app:Order", "total": 3}}


def already_migrated():
    return stories.a_question(OURS, None)


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (f"{__name__}:already_migrated", "needs the graph as LangGraph builds it"),
        (f"{__name__}:ANSWERED", "expected a graph"),
        (f"{__name__}:answered", "fails: TypeError"),
        ("app.py", "expected MODULE:NAME"),
        ("nowhere:graph", "no module named"),
    ],
)
def test_a_wrong_graph_is_one_line_and_makes_no_file(cli, tmp_path, target, cause):
    with closing(sqlite3.connect(tmp_path / "app.db")) as connection:
        TheirSqlite(connection).setup()

    [line] = cli("import", tmp_path / "app.db", tmp_path / "new.db", "--graph", target, exits=2).splitlines()
    assert cause in line
    assert "own file" in cli("import", tmp_path / "app.db", tmp_path / "app.db", "--graph", TARGET, exits=2)
    assert [path.name for path in tmp_path.iterdir()] == ["app.db"]


def test_a_paused_entrypoint_goes_on_without_repeating_its_task():
    graph = approval(TheirMemory(), placed := [])
    for input in ("a", agno_port.Command(resume="yes"), "b"):
        graph.invoke(input, at("1"))

    saver = InMemorySaver()
    assert statuses(graph.checkpointer, saver, graph) == {"1": "copied"}
    moved = agno_port.port(graph).copy({"checkpointer": saver})
    assert moved.invoke(agno_port.Command(resume="no"), at("1")) == ["placed a", "yes", "placed b", "no"]
    assert placed == ["a", "b"]
