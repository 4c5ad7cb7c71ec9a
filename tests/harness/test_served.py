"""Projects with a langgraph.json."""

import json

import pytest

from tests.harness.project import Project

KEY = "vendor-key-0123456789abcdef"
GRAPHS = """
import os
from contextlib import asynccontextmanager
from dataclasses import dataclass

from langgraph.graph import START, StateGraph
from langgraph.runtime import get_runtime
from langgraph.types import interrupt
from outside import Notes, Talker, chain

from desk.words import GREETING

async def greet(state, *, store):
    await store.aput(("seen",), "user", {"times": 1})
    prompt = f"{GREETING} {os.environ['VENDOR_API_KEY']} {os.environ['ROUNDS']}"
    return {"notes": [(await Talker().ainvoke(prompt)).content, interrupt("Go on?")]}

graph = chain(greet).compile()

@asynccontextmanager
async def make(config):
    def label(state):
        return {"notes": [config["configurable"]["label"]]}

    yield chain(label)

@dataclass
class Context:
    label: str = "unset"
    tone: str = "dry"

def describe(state):
    return {"notes": [get_runtime().context.label, get_runtime().context.tone]}

with_context = StateGraph(Notes, context_schema=Context).add_node(describe).add_edge(START, "describe")
"""


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.write("app/outside.py", project.read("outside.py"))
    project.write("app/src/desk/__init__.py", "")
    project.write("app/src/desk/words.py", "GREETING = '你好'")
    project.write("app/src/desk/graphs.py", GRAPHS)
    graphs = {"agent": "./src/desk/graphs.py:graph", "made": {"path": "desk.graphs:make"}}
    graphs["with_context"] = "desk.graphs:with_context"
    settings = {"dependencies": ["langchain", "."], "graphs": graphs, "env": ".env"}
    project.write("app/langgraph.json", "\ufeff" + json.dumps(settings))
    project.write("app/.env", f'\ufeffVENDOR_API_KEY="{KEY}"\r\n\r\n# 注释\r\nexport ROUNDS=2\r\n')
    return project


def test_a_graph_gets_its_env_a_thread_and_a_store_and_replays_without_the_env(project):
    project.record("app/langgraph.json:agent", "--turns", '[{"resume": "yes"}]', input={"notes": []})
    (project.root / "app/.env").unlink()
    verdict = project.judge()

    assert verdict.status == "parity", verdict.finding
    assert verdict.candidate.result["turns"][-1]["notes"][-1] == "yes"
    assert project.calls()[0].request["messages"][0]["content"] == "你好 <secret:VENDOR_API_KEY> 2"
    assert KEY not in "".join(project.files().values())
    assert 'target = "langgraph.json:agent"\nroot = "../app"' in project.read("s/scenario.toml")


def test_a_factory_is_given_the_config(project):
    project.record(
        "app/langgraph.json:made", "--config", '{"configurable": {"label": "A"}}', input={"notes": []}
    )
    verdict = project.judge("app/langgraph.json:made")

    assert verdict.status == "parity" and verdict.candidate.result["turns"] == [{"notes": ["A"]}]


def test_the_context_is_made_of_the_settings_that_its_schema_names(project):
    config = '{"configurable": {"label": "A", "other": 1}}'
    project.record("app/langgraph.json:with_context", "--config", config, input={"notes": []})
    verdict = project.judge()

    assert verdict.status == "parity" and verdict.candidate.result["turns"] == [{"notes": ["A", "dry"]}]


@pytest.mark.parametrize("target", ["app/langgraph.json", "app/langgraph.json:other"])
def test_the_graphs_are_listed_when_none_is_named(project, target):
    result = project.run("record", target, "--out", "s")

    assert result.code == 2 and "app/langgraph.json:agent, app/langgraph.json:made" in result.output
