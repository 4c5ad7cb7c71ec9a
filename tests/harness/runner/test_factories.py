"""A `langgraph.json` factory is given what the server would give it."""

import json

import pytest

from tests.harness.project import Project

APP = """
from __future__ import annotations
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypedDict
from langgraph.config import get_store
from langgraph.graph import START, StateGraph
from langgraph_sdk.runtime import ServerRuntime, ServerRuntime as Served

if TYPE_CHECKING:
    from langchain_core.runnables import RunnableConfig

class State(TypedDict, total=False):
    out: Any

@dataclass
class Context:
    tier: str = "free"

def build(runtime, config=None):
    def work(state):
        assert config is None or config["configurable"]["region"] == "north"
        return {"out": [runtime.execution_runtime.context.tier, runtime.store is get_store()]}

    return StateGraph(State, context_schema=Context).add_node(work).add_edge(START, "work").compile()

def untyped(runtime: ServerRuntime):
    return build(runtime)

async def config_first(config: RunnableConfig, rt: Served[Context]):
    return build(rt, config)

@asynccontextmanager
async def runtime_first(rt: ServerRuntime[Context] | None, *, config: RunnableConfig):
    yield build(rt, config)
"""


@pytest.mark.parametrize("factory", ["untyped", "config_first", "runtime_first"])
def test_a_factory_gets_the_runs_context_store_and_config(tmp_path, factory):
    pytest.importorskip("langgraph_sdk.runtime")
    project = Project(tmp_path)
    project.write("agent.py", APP)
    project.write("langgraph.json", json.dumps({"graphs": {"agent": f"./agent.py:{factory}"}}))
    config = json.dumps({"configurable": {"tier": "gold", "region": "north"}})
    project.record("langgraph.json", "--config", config, input={})

    assert project.trace().result["turns"] == [{"out": ["gold", True]}]
    assert project.judge().status == "parity"
