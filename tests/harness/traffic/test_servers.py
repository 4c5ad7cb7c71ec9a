"""`record --run` around real uvicorn workers, stopped with Ctrl-C."""

import contextlib
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import httpx
import pytest

from harness.formats import scenario
from tests.harness.project import Project

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it sends signals")

CONVERSATIONS = {
    "plain": [("invoke", "你好"), ("invoke", "price of tea"), ("invoke", "thanks")],
    "streamed": [("stream", "price of rice"), ("events", "and more"), ("stream", "bye")],
    "approved": [("stream", "buy tea"), ("invoke", "yes")],
    "also-approved": [("events", "buy rice"), ("stream", "yes")],
}


class Served(NamedTuple):
    project: Project
    code: int
    output: str
    answers: dict


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("served"), "served", "server")
    with sqlite3.connect(project.root / "threads.db") as threads:  # or the workers race to set it
        threads.execute("pragma journal_mode = wal")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = (
        f"{sys.executable} -m uvicorn server:app --port {port} --workers 2 --timeout-worker-healthcheck 120"
    )
    process = subprocess.Popen(
        [sys.executable, "-m", "harness", "record", "served.py:graph", "--out", "s", "--run", server],
        cwd=project.root,
        env=os.environ | {"PAUSE": "0.05", "PYTHONUTF8": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )

    ordering = threading.Lock()  # a run cannot replay what it read of another's row, written meanwhile

    def turn(thread, way, text):  # on a new connection, which either worker may take
        with ordering if text == "yes" else contextlib.nullcontext():
            url = f"http://127.0.0.1:{port}/{way}/{thread}"
            return httpx.post(url, params={"text": text}, timeout=60, trust_env=False).raise_for_status().text

    def converse(thread):
        return [turn(thread, *one) for one in CONVERSATIONS[thread]]

    try:
        started = (line for line in process.stdout if "Application startup complete" in line)
        assert next(started) and next(started)
        with ThreadPoolExecutor(len(CONVERSATIONS)) as clients:
            answers = dict(zip(CONVERSATIONS, clients.map(converse, CONVERSATIONS), strict=True))
    finally:
        process.send_signal(signal.SIGINT)
        output = process.stdout.read()
    return Served(project, process.wait(), output, answers)


def by_thread(project):
    found = map(scenario.load, scenario.find([project.root / "s"]))
    return {one.settings.config["configurable"]["thread_id"]: one for one in found}


def test_each_thread_becomes_one_scenario_with_its_own_turns_and_answers(served):
    assert served.code == 0 and "4 recorded" in served.output, served.output
    scenarios = by_thread(served.project)
    assert {thread: len(one.settings.turns) + 1 for thread, one in scenarios.items()} == {
        thread: len(turns) for thread, turns in CONVERSATIONS.items()
    }
    for thread, one in scenarios.items():
        trace = one.trace_path.read_text("utf-8")
        own, others = (
            served.answers[thread],
            [served.answers[name][0] for name in scenarios if name != thread],
        )
        assert all(answer.strip('" ').split()[-1] in trace for answer in own)
        assert not any(answer.strip('" ').split()[-1] in trace for answer in others)
    assert scenarios["approved"].settings.turns[0]["resume"] == "yes"


def test_the_scenarios_have_parity_and_hold_what_was_streamed(served):
    result = served.project.run("check", "s")
    assert result.code == 0, result.output
    runs = served.project.trace(by_thread(served.project)["streamed"].folder).runs
    assert [{event.mode for event in run.events} for run in runs] == [
        {"messages"},
        {"callbacks"},
        {"messages"},
    ]
    with sqlite3.connect(served.project.root / "orders.db") as orders:
        assert orders.execute("select count(*) from orders").fetchone() == (2,)


@pytest.mark.parametrize(
    ("thread", "old", "new"),
    [
        ("plain", "are open", "are closed"),
        ("plain", "yuan", "euros"),
        ("approved", "values (?)", "values (upper(?))"),
    ],
)
def test_a_wrong_port_diverges(served, thread, old, new):
    served.project.write("wrong.py", served.project.read("served.py").replace(old, new))
    folder = by_thread(served.project)[thread].folder
    assert served.project.judge("wrong.py:graph", folder).status == "diverged"
