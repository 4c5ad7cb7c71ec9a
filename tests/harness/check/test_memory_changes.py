"""Bodies that leave something in memory. The apps that a replay can run are in the corpus."""

import json

from tests.corpus import memory
from tests.harness import web
from tests.harness.project import Project

SEEN = '''
import socket
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph
seen = []
@tool
def ping(port: int) -> str:
    """Ping."""
    if port:
        socket.create_connection(("127.0.0.1", port)).close()
    seen.append(port)
    return "up"
def work(state):
    return {"said": ping.invoke(state), "seen": len(seen) if state["reads"] else None}
graph = StateGraph(dict).add_node(work).add_edge(START, "work").compile()
'''


def test_a_body_whose_change_nobody_reads_is_still_skipped(tmp_path):
    (project := Project(tmp_path)).write("app.py", SEEN)
    project.record("app.py:graph", input={"port": 0, "reads": False})
    assert not project.calls()[0].body.always_runs


def test_a_body_that_cannot_run_is_named_with_what_it_changes(tmp_path):
    (project := Project(tmp_path)).write("app.py", SEEN)
    with web.serve() as site:
        input = json.dumps({"port": int(site.url.rpartition(":")[2]), "reads": True})
        code, output = project.run("record", "app.py:graph", "--out", "s", "--input", input)
    assert code == 3 and "the tool ping changes ping:seen in memory" in output, output


def test_an_app_whose_body_always_runs_can_be_measured(tmp_path):
    project = Project(tmp_path)
    with web.serve() as site:
        project.write("app.py", memory.cart.texts(site.url)["app.py"])
        project.record("app.py:graph", input={"q": "hi"})
    project.write("s/scenario.toml", project.read("s/scenario.toml") + "[budgets]\nlatency_ms = 60000\n")
    code, output = project.run("check", "s")
    assert code == 0, output
