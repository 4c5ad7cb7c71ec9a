"""Our own tools and agent, on every supported release of langchain-core. LangGraph plays no part."""

import asyncio
import pkgutil
from dataclasses import dataclass
from typing import Annotated, Any

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel

from agno_port import (
    START,
    AgnoToolExecutor,
    Command,
    InjectedState,
    InjectedStore,
    MessagesState,
    StateGraph,
    ToolNode,
    ToolRuntime,
    create_react_agent,
    interrupt,
)
from agno_port.checkpoint import InMemorySaver
from agno_port.store import BaseStore, InMemoryStore
from tests import ROOT
from tests.agno_port.bridges.langgraph.models import call, script

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class Chat(MessagesState):
    user: str


@dataclass
class Context:
    user: str


class Greeting(BaseModel):
    word: str


def from_state(word: str, state: Annotated[dict, InjectedState]):
    """Greets."""
    return f"{word} {state['user']}"


def from_key(word: str, user: Annotated[str, InjectedState("user")]):
    """Greets."""
    return f"{word} {user}"


def from_store(word: str, store: Annotated[BaseStore, InjectedStore()]):
    """Greets."""
    return f"{word} {store.get(('users',), 'last').value['name']}"


def from_runtime(word: str, runtime: ToolRuntime):
    """Greets."""
    assert isinstance(runtime, ToolRuntime)
    return f"{word} {runtime.state['user']}"


def from_context(word: str, run: ToolRuntime[Context, Any]):
    """Greets."""
    return f"{word} {run.context.user}"


@tool(args_schema=Greeting)
def beside_a_schema(word, runtime: ToolRuntime, user: Annotated[str, InjectedState("user")]):
    """Greets."""
    assert runtime.state["user"] == user
    return f"{word} {user}"


GREETERS = [*map(tool, (from_state, from_key, from_store, from_runtime, from_context)), beside_a_schema]
each_greeter = pytest.mark.parametrize("greeter", GREETERS, ids=lambda greeter: greeter.name)


def answers(greeter, **arguments):
    """What the tool says in a sync run and in an async one."""
    store = InMemoryStore()
    store.put(("users",), "last", {"name": "Ann"})
    builder = StateGraph(Chat, Context).add_node("tools", ToolNode([greeter])).add_edge(START, "tools")
    graph = builder.compile(store=store)
    asked = AIMessage("", tool_calls=[{**call(greeter.name, **arguments), "id": "1"}])
    input, context = {"messages": [asked], "user": "Ann"}, Context("Ann")
    results = graph.invoke(input, context=context), asyncio.run(graph.ainvoke(input, context=context))
    return [result["messages"][-1].content for result in results]


def test_every_public_name_of_the_engine_imports():
    lines = (ROOT / "tests" / "public_surface.txt").read_text().splitlines()
    names = [line for line in lines if line.startswith("agno_port.") and "(" not in line]
    assert names
    for name in names:
        if not name.startswith("agno_port.metrics"):  # needs an extra
            assert pkgutil.resolve_name(name) is not None


@each_greeter
def test_the_model_is_not_shown_an_injected_argument(greeter):
    shown = convert_to_openai_tool(greeter)["function"]["parameters"]
    assert (list(shown["properties"]), shown["required"]) == (["word"], ["word"])
    assert list(greeter.tool_call_schema.model_json_schema()["properties"]) == ["word"]


@each_greeter
def test_an_argument_is_injected(greeter):
    assert answers(greeter, word="Hello") == ["Hello Ann"] * 2


@each_greeter
def test_the_model_cannot_give_an_injected_argument(greeter):
    given = dict.fromkeys(("state", "user", "store", "runtime", "run"), "Bob")
    assert answers(greeter, word="Hello", **given) == ["Hello Ann"] * 2


@each_greeter
def test_bad_arguments_are_reported_without_the_injected_ones(greeter):
    for text in answers(greeter):
        assert "word: Field required" in text
        assert "Ann" not in text


@pytest.mark.parametrize("greeter", [from_key, from_runtime, beside_a_schema])
def test_the_executor_injects(greeter):
    name = getattr(greeter, "name", None) or greeter.__name__
    calls = [{**call(name, word="Hello"), "id": "1"}]
    (result,) = asyncio.run(AgnoToolExecutor([greeter]).execute_tool_calls(calls, state={"user": "Ann"}))
    assert result["result"] == "Hello Ann"


def test_an_agent_pauses_in_a_tool_that_returns_a_command():
    def approve(what: str, call_id: Annotated[str, InjectedToolCallId]):
        """Asks the user."""
        return Command(update={"messages": [ToolMessage(interrupt(what), tool_call_id=call_id)]})

    model, thread = script(call("approve", what="Send it?"), "Sent"), {"configurable": {"thread_id": "1"}}
    agent = create_react_agent(model, [approve], prompt="Be brief", checkpointer=InMemorySaver())
    assert agent.invoke({"messages": [("user", "Go")]}, thread)["__interrupt__"][0].value == "Send it?"
    events = agent.stream(Command(resume="yes"), thread, stream_mode="messages")
    assert [message.content for message, _ in events if message.content] == ["yes", "Sent"]
    assert [message.content for message in model.prompts[-1]] == ["Be brief", "Go", "", "yes"]
