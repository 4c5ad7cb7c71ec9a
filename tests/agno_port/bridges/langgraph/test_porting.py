import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.func import entrypoint
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel._loop import PregelLoop

from agno_port import CompiledGraph, port, takeover
from tests.agno_port.arms import ARMS, OURS, Raised, check, gives, outcome

LANGGRAPH = ARMS[0]


def test_takeover_as_a_call_lasts(monkeypatch):
    monkeypatch.setattr(StateGraph, "compile", StateGraph.compile)  # restored after the test
    monkeypatch.setattr(entrypoint, "__call__", entrypoint.__call__)
    takeover()
    graph = LANGGRAPH.graph("> a").compile(name="mine")
    assert isinstance(graph, CompiledGraph)
    assert (graph.name, graph.invoke({})) == ("mine", {"log": ["a"]})


def test_takeover_as_a_block_ends_with_it_even_on_an_error():
    with pytest.raises(KeyError), takeover():
        with takeover():
            pass
        inside = LANGGRAPH.graph("> a").compile()
        raise KeyError
    assert isinstance(inside, CompiledGraph)
    assert type(LANGGRAPH.graph("> a").compile()) is CompiledStateGraph


def test_a_ported_run_never_enters_langgraphs_loop(monkeypatch):
    def forbidden(*args, **kwargs):
        raise PermissionError

    def case(arm):
        return arm.log(arm.graph("> child", child=arm.graph("> inner").compile()))

    monkeypatch.setattr(PregelLoop, "__init__", forbidden)
    assert outcome(case, LANGGRAPH) == Raised(PermissionError)
    check(case, ["inner"], OURS)


def test_port_takes_a_builder_or_an_already_ported_graph_and_nothing_else():
    graph = port(LANGGRAPH.graph("> a"))
    assert graph.invoke({}) == {"log": ["a"]}
    assert port(graph) is graph
    with pytest.raises(TypeError, match="got dict"):
        port({})


@gives([[["a"], [1, "a"]], ["__start__", "a", "__end__"]], [LANGGRAPH, ARMS[-2]])
def test_a_ported_graph_still_chains_batches_and_describes_itself(arm):
    graph = arm.compile(arm.graph("> a"))
    chain = graph | RunnableLambda(lambda state: state["log"])
    return [chain.batch([{}, {"log": [1]}]), list(graph.get_graph().nodes)]
