"""The app that the servers are given, as written for LangGraph. The tests port it and migrate it."""

import asyncio
import operator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Annotated, Literal

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent, tools_condition
from langgraph.prebuilt.chat_agent_executor import AgentState
from langgraph.runtime import Runtime
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel, Field
from typing_extensions import TypedDict


class Model(BaseChatModel):
    """Looks the price up, and then tells it."""

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        if messages[-1].type == "tool":
            reply = AIMessage(f"It costs {messages[-1].content}")
        else:
            reply = AIMessage("", tool_calls=[{"name": "price", "args": {"item": "tea"}, "id": "call"}])
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def _stream(self, messages, stop=None, run_manager=None, **options):
        reply = self._generate(messages).generations[0].message
        for word in reply.content.split(" "):
            yield ChatGenerationChunk(message=AIMessageChunk(f"{word} ", tool_calls=reply.tool_calls))


@tool
def price(item: str) -> int:
    """The price of an item."""
    return len(item)


class Customer(BaseModel):
    name: str = "nobody"


class Chat(MessagesState):
    note: Annotated[str, Field(description="What the shop knows")]


async def remember(state: Chat, config: RunnableConfig, runtime: Runtime[Customer]):
    name = runtime.context.name if runtime.context else None
    shelf = ("users", "anonymous", config["configurable"]["thread_id"])  # Aegra shows a client no other
    visits = len(await runtime.store.asearch(shelf))
    await runtime.store.aput(shelf, f"visit {visits}", {"name": name})
    runtime.stream_writer({"visits": visits})
    server = runtime.server_info
    served = server and (server.graph_id, server.assistant_id)
    return {"note": f"{name} {visits} {config['configurable'].get('tone')} {served}"}


async def answer(state: Chat):
    return {"messages": [await Model().ainvoke(state["messages"])]}


chat = (
    StateGraph(Chat, Customer)
    .add_sequence([remember, answer])
    .add_node(ToolNode([price]))
    .add_edge(START, "remember")
    .add_conditional_edges("answer", tools_condition)
    .add_edge("tools", "answer")
    .compile()
)


class Shopping(AgentState):
    """What the agent keeps."""


agent = create_react_agent(Model(), [price], state_schema=Shopping)


@dataclass
class Order:
    item: str
    amount: int | None = None
    log: Annotated[list[str], operator.add] = field(default_factory=list)


class Receipt(BaseModel):
    log: Annotated[list[str], operator.add] = []


def ask(state: Order):
    return {"amount": interrupt({"how many": state.item})}


def decide(state: Order) -> Command[Literal["pack", "__end__"]]:
    if state.amount is None or state.amount < 0:
        raise ValueError("no such amount")
    return Command(goto=Send("pack", state) if state.amount else END, update={"log": ["decided"]})


approval = StateGraph(Order).add_node(ask).add_edge(START, "ask").compile()
order = (
    StateGraph(Order, output_schema=Receipt)
    .add_node("approval", approval)
    .add_node(decide, metadata={"team": "sales"})
    .add_node("pack", lambda state: {"log": [f"packed {state.amount}"]})
    .add_node("bill", lambda state: {"log": ["billed"]}, defer=True)
    .add_edge(START, "approval")
    .add_edge("approval", "decide")
    .add_edge("pack", "bill")
    .compile()
)


class Log(TypedDict):
    log: Annotated[list[str], operator.add]


async def wait(state: Log, runtime: Runtime):
    if state["log"][-2] == "forever":
        runtime.stream_writer("waiting")
        await asyncio.Event().wait()
    return {"log": ["waited"]}


def steps(first):
    builder = StateGraph(Log).add_node("first", lambda state: {"log": [first]}).add_node(wait)
    return builder.add_edge(START, "first").add_edge("first", "wait")


builder = steps("built")


def factory(config: RunnableConfig):
    return steps(config["configurable"].get("tone", "plain")).compile()


@asynccontextmanager
async def opened(config: RunnableConfig):
    yield steps("opened")


@task
def double(amount: int) -> int:
    return 2 * amount


@entrypoint()
def tally(order: dict, previous: int | None = None) -> entrypoint.final[dict, int]:
    total = (previous or 0) + double(len(order["item"])).result() + interrupt("and?")
    return entrypoint.final(value={"total": total}, save=total)
