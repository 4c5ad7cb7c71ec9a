"""Importing the engine patches LangGraph, so only an app or a candidate may do it."""

from tests.harness.project import Project

APP = """
import sys
from langgraph.graph import START, StateGraph
from langgraph.types import Send, interrupt
from typing_extensions import TypedDict

class State(TypedDict, total=False):
    engine: list

def look(state):
    interrupt("go on?")
    return {"engine": [name for name in sys.modules if name == "agno_port"]}

builder = StateGraph(State).add_node(look)
graph = builder.add_conditional_edges(START, lambda state: Send("look", state), ["look"]).compile()
"""

LATE = """
from langgraph.graph import START, StateGraph

def outer(state):
    import agno_port

    inner = agno_port.StateGraph(dict).add_node("inner", lambda state: {"n": 1})
    return inner.add_edge(agno_port.START, "inner").compile().invoke(state)

graph = StateGraph(dict).add_node(outer).add_edge(START, "outer").compile()
"""


def test_a_node_sees_no_engine_live_or_in_the_baseline(tmp_path):
    project = Project(tmp_path, real_processes=True)
    project.write("app.py", APP)
    project.write(
        "s/scenario.toml", 'target = "app.py:graph"\nroot = ".."\ninput = {}\nturns = [{resume = true}]\n'
    )
    assert (recorded := project.run("record", "s")).code == 0, recorded.output

    project.run("check", "s")

    baseline, candidate = (replay.trace for replay in project.replays[-2:])
    seen = [trace.result["turns"][-1]["engine"] for trace in (project.trace(), baseline, candidate)]
    assert seen == [[], [], ["agno_port"]]


def test_the_engine_is_observed_from_the_moment_that_the_app_imports_it(tmp_path):
    project = Project(tmp_path, real_processes=True)
    project.write("app.py", LATE)

    project.record("app.py:graph", input={})

    [inner] = project.trace().runs[0].steps[-1].tasks[0].runs
    assert (inner.engine, inner.steps[-1].tasks[0].node) == ("agno_port", "inner")
    assert project.run("check", "s").code == 0
