"""What importing the engine loads. That takes a fresh interpreter: this one has LangGraph loaded."""

import pickle
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

import agno_port


def packages_loaded_by(code):
    script = f"import sys\nbefore = set(sys.modules)\n{dedent(code)}\nprint(*set(sys.modules) - before)"
    root = Path(agno_port.__file__).parent.parent
    done = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    standard = {*sys.stdlib_module_names, "_missing_stdlib_info"}  # Python 3.15 has it, but does not list it
    return {name.partition(".")[0] for name in done.stdout.split()} - standard


def test_importing_and_running_need_only_the_standard_library():
    code = """
        import asyncio
        from agno_port import START, StateGraph, ToolNode, tools_condition

        graph = StateGraph(dict).add_node("a", lambda state, config: {"x": 1}).add_edge(START, "a").compile()
        assert graph.invoke({}) == asyncio.run(graph.ainvoke({})) == {"x": 1}
    """
    assert packages_loaded_by(code) == {"agno_port"}


def test_tools_work_without_langgraph():
    code = """
        from typing import Annotated
        from agno_port import START, Command, InjectedState, MessagesState, Send, StateGraph, ToolNode
        from agno_port import MessageGraph, NodeInterrupt, ToolRuntime, create_react_agent, store, types

        def count(state: Annotated[dict, InjectedState], runtime: ToolRuntime):
            '''Counts the messages.'''
            answer = {"role": "tool", "content": str(len(state["messages"])), "tool_call_id": "1"}
            return Command(update={"messages": [answer]})

        send = Send("tools", [{"name": "count", "args": {}, "id": "1", "type": "tool_call"}])
        graph = StateGraph(MessagesState).add_node(ToolNode([count]))
        graph.add_conditional_edges(START, lambda state: send)
        assert graph.compile().invoke({"messages": ["a", "b"]})["messages"][-1].content == "2"
    """
    assert packages_loaded_by(code) & {"langchain_core", "langgraph"} == {"langchain_core"}


def test_a_graph_counts_as_what_is_imported_after_it():
    code = """
        from agno_port import START, StateGraph

        graph = StateGraph(dict).add_node("a", lambda state: {"x": 1}).add_edge(START, "a").compile()
        from langchain_core.runnables import RunnableLambda

        assert (RunnableLambda(lambda text: {}) | graph).invoke("") == {"x": 1}
        from langgraph.pregel import Pregel

        assert isinstance(graph, Pregel)
    """
    assert "langgraph" in packages_loaded_by(code)


def test_every_exported_name_exists():
    assert [name for name in agno_port.__all__ if not hasattr(agno_port, name)] == []


def test_no_modules_import_each_other():
    """The import contracts leave out `TYPE_CHECKING` blocks, and do not look inside most packages."""
    graph = pytest.importorskip("grimp").build_graph("agno_port", cache_dir=None)
    in_a_circle = [
        name
        for name in graph.modules
        if graph.find_upstream_modules(name) & graph.find_downstream_modules(name)
    ]
    assert sorted(in_a_circle) == []


def test_a_pickled_command_names_a_function_that_stays():
    assert pickle.loads(b"cagno_port.namesakes\nblank\n(cagno_port.control\nCommand\ntR.").goto == ()
