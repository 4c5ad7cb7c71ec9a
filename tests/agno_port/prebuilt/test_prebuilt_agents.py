from contextlib import nullcontext

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.prebuilt import ToolRuntime, create_react_agent

from agno_port import CompiledGraph, takeover
from tests.agno_port.arms import ARMS, check, gives
from tests.agno_port.chat import ScriptedModel, asks, call, contents

pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent has been moved")

# LangChain's agents are built with LangGraph, so there is no native arm.
PREBUILT = [arm for arm in ARMS if arm.engine != "native"]


def count(runtime: ToolRuntime):
    """Counts the messages."""
    return len(runtime.state["messages"])


def agent(arm, create, *replies):
    with takeover() if arm.engine == "ported" else nullcontext():
        graph = create(ScriptedModel(replies=list(replies)), [count])
    assert isinstance(graph, CompiledGraph) == (arm.engine == "ported")
    return graph


@pytest.mark.parametrize(("create", "model"), [(create_agent, "model"), (create_react_agent, "agent")])
def test_an_agent_runs_one_task_per_tool_call(create, model):
    def case(arm):
        graph = agent(arm, create, asks(call("count"), call("count", "2")), AIMessage("done"))
        nodes = [node for event in arm.stream(graph, {"messages": ["hi"]}) for node in event]
        return [nodes, contents(arm.invoke(graph, {"messages": ["hi"]})["messages"])]

    check(case, [[model, "tools", "tools", model], ["hi", "", "2", "2", "done"]], PREBUILT)


@gives(["hi", "", "2", "Sorry, need more steps to process this request."], PREBUILT)
def test_the_react_agent_apologises_near_the_limit(arm):
    graph = agent(arm, create_react_agent, asks(call("count")))
    return contents(arm.invoke(graph, {"messages": ["hi"]}, {"recursion_limit": 4})["messages"])


@gives(9999, PREBUILT)
def test_create_agent_keeps_its_own_limit(arm):
    return agent(arm, create_agent, AIMessage("done")).config["recursion_limit"]
