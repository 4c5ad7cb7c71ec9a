"""One step that calls every kind of tool."""

from typing import Annotated

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId, ToolException, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode
from langgraph.types import Command
from outside import Talker, ask, chain


class State(MessagesState):
    owner: str


@tool
def quote(symbol: str = "NVDA") -> str:
    """Sync."""
    return ask(f"quote {symbol}")


@tool
async def news() -> str:
    """Async."""
    return ask("news")


@tool
def broken() -> str:
    """Fails."""
    raise ToolException(ask("vendor down"))


@tool(response_format="content_and_artifact")
def chart() -> tuple:
    """Has an artifact."""
    return ask("chart"), {"points": (1, 2.5), "png": b"\x89PNG"}


@tool
def hand_over(state: Annotated[dict, InjectedState], tool_call_id: Annotated[str, InjectedToolCallId]):
    """Returns a Command."""
    answer = ToolMessage(f"saw {len(state['messages'])}", tool_call_id=tool_call_id)
    return Command(update={"owner": ask("owner"), "messages": [answer]})


@tool
def account(config: RunnableConfig) -> str:
    """Reads the config."""
    return ask(f"account {config['configurable']['user']}")


def think(state):
    return {"notes": [Talker().invoke("think").content]}


@tool
def research() -> str:
    """Runs a graph."""
    return chain(think).compile().invoke({"notes": []})["notes"][0]


class Clock(BaseTool):
    name: str = "clock"
    description: str = "A class of its own."

    def _run(self) -> str:
        return ask("clock")


TOOLS = [quote, news, broken, chart, hand_over, account, research, Clock()]


def agent(state):
    calls = [{"name": tool.name, "args": {}, "id": f"call_{tool.name}"} for tool in TOOLS]
    return {"messages": [AIMessage("", tool_calls=calls)]}


builder = StateGraph(State).add_node(agent).add_node("tools", ToolNode(TOOLS, handle_tool_errors=True))
graph = builder.add_edge(START, "agent").add_edge("agent", "tools").compile()


async def for_another_user(input):
    return await graph.ainvoke(input, {"configurable": {"user": "eve"}})
