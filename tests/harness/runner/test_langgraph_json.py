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

class Named(Talker):
    model: str

async def greet(state, *, store):
    await store.aput(("seen",), "user", {"times": 1})
    prompt = f"{GREETING} {os.environ['VENDOR_API_KEY']} {os.environ['ROUNDS']}"
    model = Named(model=os.environ["MODEL"].split("/", 1)[1])
    return {"notes": [(await model.ainvoke(prompt)).content, interrupt("Go on?")]}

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
RECALL = """
from outside import chain

NOT_ONE = 1

async def embed(texts):
    return [[1.0, 0.0] if text in ("茶", "tea") else [0.0, 1.0] for text in texts]

async def recall(state, *, store):
    for text in ("rain", "茶"):
        await store.aput(("facts",), text, {"text": text})
    (best,) = await store.asearch(("facts",), query="tea", limit=1)
    return {"notes": [f"{best.key} {best.score}"]}

graph = chain(recall).compile()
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
    project.write(
        "app/.env", f'\ufeffVENDOR_API_KEY="{KEY}"\r\n\r\n# 注释\r\nexport ROUNDS=2\r\nMODEL=acme/org/m-1'
    )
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


def test_migrate_keeps_the_project_file_and_its_scenarios(project):
    project.record("app/langgraph.json:with_context", input={"notes": []})
    listed = project.run("migrate", "app", "--write")

    assert listed.code == 0 and "with no further edit" in " ".join(listed.output.split())
    assert project.judge().status == "parity"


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


def test_a_graph_without_its_server_is_given_the_context_in_its_config(project):
    target, context = "app/src/desk/graphs.py:with_context", '{"label": "甲"}'
    forgotten = project.record(target, input={"notes": []}, out="forgotten")
    project.record(target, "--context", context, input={"notes": []})
    verdict = project.judge()

    assert "give one with --context" in forgotten.output
    assert verdict.status == "parity" and verdict.candidate.result == {"notes": ["甲", "dry"]}


def test_a_graph_that_misses_its_server_is_pointed_to_the_project_file(project):
    project.write("langgraph.json", "{}")
    result = project.record("app/src/desk/graphs.py:with_context", input={"notes": []})

    assert "record langgraph.json instead" in result.output


def index_by(project, embed):
    index = {"dims": 2, "embed": embed, "fields": ["text"]}
    settings = {"dependencies": ["."], "graphs": {"agent": "./recall.py:graph"}, "store": {"index": index}}
    project.write("app/langgraph.json", json.dumps(settings))
    project.write("app/recall.py", RECALL)


def test_the_store_searches_by_the_projects_index(project):
    index_by(project, "./recall.py:embed")
    project.record("app/langgraph.json", input={"notes": []})
    verdict = project.judge()

    assert verdict.status == "parity" and verdict.candidate.result["turns"] == [{"notes": ["茶 1.0"]}]
    assert [call.kind for call in project.calls()] == ["embedding"] * 3
    assert verdict.reference.recording.origin.models == ["EmbeddingsLambda"]
    assert verdict.borrowed == []  # the saver and the store are the judge's


def test_an_embedder_that_cannot_be_made_is_named(project):
    index_by(project, "./recall.py:NOT_ONE")
    result = project.run("record", "app/langgraph.json", "--out", "s")

    assert result.code == 2 and "store.index.embed: " in result.output and "NOT_ONE" in result.output


def test_the_graphs_are_listed_when_another_is_named(project):
    result = project.run("record", "app/langgraph.json:other", "--out", "s")

    assert result.code == 2 and "app/langgraph.json:agent, app/langgraph.json:made" in result.output
