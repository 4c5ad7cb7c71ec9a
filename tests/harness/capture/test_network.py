"""What no seam captures is named in the live run and blocked in a replay."""

from types import SimpleNamespace
from unittest.mock import patch

import pytest

from harness.check import scenario
from harness.runner import process
from tests.agno_port.bridges.langgraph import postgres
from tests.harness import web
from tests.harness.project import Project

FUNCTIONS = ["Feed.read", "run_program", "upload", "listen", "in_a_thread", "by_itself"]

NATIVE = """
import contextlib, os
from outside import chain

PORT = os.environ["PORT"]

def fetch():
    {body}

def node(state):
    with contextlib.suppress(Exception):
        fetch()

graph = chain(node)
"""
NATIVE_USES = {
    "psycopg": "import psycopg; psycopg.connect(host='127.0.0.1', port=PORT).execute('select 1')",
    "psycopg2": "import psycopg2; psycopg2.connect(host='127.0.0.1', port=PORT)",
    "pycurl": "import pycurl; c = pycurl.Curl(); c.setopt(c.URL, f'http://127.0.0.1:{PORT}'); c.perform()",
    "grpc": "import grpc; grpc.insecure_channel(f'127.0.0.1:{PORT}').unary_unary('/a/b')(b'')",
}

SAVED_IN_POSTGRES = """
import os
import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.store.postgres import PostgresStore
from outside import chain
from psycopg_pool import ConnectionPool

URL = os.environ["DATABASE_URL"]

def total():
    with psycopg.connect(URL) as connection:
        return connection.execute("select 1 + 1").fetchone()[0]

def node(state, store):
    store.put(("notes",), "total", {"is": total()})
    return {"notes": [store.get(("notes",), "total").value]}

def main():
    pool = ConnectionPool(URL, kwargs={"autocommit": True}, open=False)
    with pool, PostgresStore.from_conn_string(URL) as store:
        saver = PostgresSaver(pool)
        saver.setup()
        store.setup()
        graph = chain(node).compile(saver, store=store)
        return graph.invoke({"notes": []}, {"configurable": {"thread_id": "1"}})
"""


def outcomes_of(project, *arguments, **environ):
    """Of the live run and of the replay that `record` ends with."""
    outcomes, run_job = [], process.run_job

    def noting(job, timeout):
        outcomes.append(run_job(job, timeout))
        return outcomes[-1]

    with patch.object(process, "run_job", noting), patch.object(scenario, "run_job", noting):
        project.run("record", *arguments, "--out", "s", **environ)
    return outcomes[0], outcomes[1]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    pytest.importorskip("curl_cffi")
    project = Project(tmp_path_factory.mktemp("network"), "reaching")
    with web.serve() as site:
        port = str(site.server_port)
        live, replay = outcomes_of(project, "reaching.py", PORT=port)
        yield SimpleNamespace(project=project, site=site, port=port, live=live, replay=replay)


def test_the_live_run_names_the_function_to_capture_for_each_use(run):
    found = [(problem.kind, problem.capture) for problem in run.live.problems]

    assert found == [("uncaptured", f"reaching.py:{name}") for name in FUNCTIONS]
    assert [problem.place.node for problem in run.live.problems] == ["with_helpers"] * 5 + ["by_itself"]


def test_a_replay_blocks_each_use_and_reaches_nothing(run):
    assert [problem.kind for problem in run.replay.problems] == ["blocked"] * len(FUNCTIONS)
    program = run.replay.problems[1]
    assert program.capture == "reaching.py:run_program" and f"--capture {program.capture}" in program.summary
    assert len(run.site.heard) == 3 and run.project.read("ran") == "x"  # all from the live run


def test_the_suggested_lines_make_the_scenario_replay(run, tmp_path):
    project = Project(tmp_path, "reaching")
    options = [word for problem in run.live.problems for word in ("--capture", problem.capture)]
    with web.serve() as site:
        live, replay = outcomes_of(project, "reaching.py", *options, PORT=str(site.server_port))
    verdict = project.judge()

    assert live.problems == replay.problems == []
    assert verdict.status == "parity", verdict.finding
    assert verdict.candidate.runs[0].output["notes"].count("HTTP/1.1 200") == 2


@pytest.mark.parametrize("library", NATIVE_USES)
def test_a_native_client_is_blocked(library, tmp_path):
    pytest.importorskip(library)
    project = Project(tmp_path)
    project.write("native.py", NATIVE.format(body=NATIVE_USES[library]))
    with web.serve() as site:
        port = site.dead_url.rpartition(":")[2]
        _, replay = outcomes_of(project, "native:graph", "--input", '{"notes": []}', PORT=port)

    assert [(problem.kind, problem.capture) for problem in replay.problems] == [("blocked", "native:fetch")]


def test_an_app_that_keeps_its_saver_and_store_in_postgres_replays_without_it(tmp_path):
    pytest.importorskip("langgraph.checkpoint.postgres")
    project = Project(tmp_path)
    project.write("saved.py", SAVED_IN_POSTGRES)
    with postgres.server() as url:
        live, replay = outcomes_of(project, "saved:main", "--capture", "saved:total", DATABASE_URL=url)

    assert live.problems == replay.problems == []
    assert replay.trace.result == {"notes": [{"is": 2}]}
