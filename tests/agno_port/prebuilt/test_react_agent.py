"""Each agent is built by LangGraph and by us, and all that can be seen of its runs is compared."""

import asyncio
import re
from dataclasses import dataclass
from typing import Annotated, Any

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, RemoveMessage, SystemMessage, ToolMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.prebuilt import ToolNode as TheirToolNode
from langgraph.prebuilt import chat_agent_executor
from langgraph.store.base import BaseStore as TheirBaseStore
from langgraph.store.memory import InMemoryStore as TheirStore
from pydantic import BaseModel

import agno_port
from agno_port.store import BaseStore, InMemoryStore
from tests.agno_port.arms import THREAD, Arm, Raised, Thread, check, outcome
from tests.agno_port.chat import ScriptedModel, asks, call, contents

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

BOTH = [Arm(engine, is_async) for is_async in (False, True) for engine in ("langgraph", "native")]
HI = {"messages": [("user", "你好")]}
SEARCH = {"type": "web_search"}


class Model(ScriptedModel):
    def bind_tools(self, tools, **options):
        return self.bind(tools=[t if isinstance(t, dict) else convert_to_openai_tool(t) for t in tools])

    def with_structured_output(self, schema, **options):
        return self | RunnableLambda(lambda reply: schema(text=reply.content), name="parse")


class Answer(BaseModel):
    text: str


@dataclass
class Context:
    user: str = "Al"


@tool
def double(n: int) -> int:
    """Doubles."""
    return 2 * n


@tool(return_direct=True)
def finish() -> str:
    """Ends the run."""
    return "finished"


def model(*calls):
    return Model(replies=[*([asks(*calls)] if calls else []), AIMessage("done")])


def doubling():
    return model(call("double", n=1), call("double", "2", n=2))


def states(arm):
    return agno_port if arm.engine == "native" else chat_agent_executor


def store_of(arm):
    return InMemoryStore() if arm.engine == "native" else TheirStore()


def without_noise(value):
    return re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "ID", repr(value))


class Runs(BaseCallbackHandler):
    """Every run under the names of those around it, and what each model was sent."""

    run_inline = True

    def __init__(self):
        self.paths, self.requests = {}, []

    def on_chain_start(self, serialized, inputs, *, run_id, parent_run_id=None, **details):
        self.paths[run_id] = (*self.paths.get(parent_run_id, ()), details.get("name") or "")

    on_tool_start = on_chain_start

    def on_chat_model_start(self, serialized, messages, **details):
        self.on_chain_start(serialized, messages, **details)
        self.requests.append((messages, details["invocation_params"].get("tools")))


def seen(arm, options, limit=25):
    options = {"model": doubling(), "tools": [double], "context_schema": Context} | options
    agent, runs = arm.create_react_agent(**options), Runs()
    config = {"callbacks": [runs], "recursion_limit": limit, "max_concurrency": 1}
    events = arm.stream(agent, HI, config, stream_mode=["updates", "values"], context=Context())
    drawn = agent.get_graph()
    return {
        "values": [
            without_noise(event) for event in events if isinstance(event, Raised) or event[0] == "values"
        ],
        "updates": sorted(
            without_noise(e) for e in events if not isinstance(e, Raised) and e[0] == "updates"
        ),
        "runs": sorted(runs.paths.values()),
        "requests": without_noise(runs.requests),
        "drawn": (agent.name, list(drawn.nodes), sorted((e.source, e.target) for e in drawn.edges)),
    }


def shorten(state):
    messages = state["messages"] if isinstance(state, dict) else state.messages
    return {"llm_input_messages": messages[-3:]}


def answers_the_first_call(state):
    is_asking = bool(state["messages"][-1].tool_calls)
    return {"messages": [ToolMessage("cached", tool_call_id="1")] if is_asking else []}


def forgets(state):
    return {"messages": [RemoveMessage(agno_port.REMOVE_ALL_MESSAGES), *state["messages"][-3:]]}


def injected_prompt(state, config, *, store, runtime):
    store.put(("seen",), "node", {"name": config["metadata"]["langgraph_node"]})
    return [SystemMessage(f"{runtime.context.user} {store.get(('seen',), 'node').value}"), *state["messages"]]


async def async_prompt(state):
    return [SystemMessage("awaited"), *state["messages"]]


async def async_choice(state, runtime):
    return doubling()


def with_dict_state(arm):
    class State(states(arm).AgentState):
        seen: int

    return {"state_schema": State, "post_model_hook": lambda state: {"seen": state["remaining_steps"]}}


def with_model_state(arm):
    class State(states(arm).AgentStateWithStructuredResponsePydantic):
        structured_response: Any = None

    return {"state_schema": State, "pre_model_hook": shorten, "response_format": Answer, "prompt": "Hi"}


def with_injected_tool(arm):
    base = BaseStore if arm.engine == "native" else TheirBaseStore

    def remember(state: Annotated[dict, arm.InjectedState], store: Annotated[base, arm.InjectedStore]):
        """Remembers."""
        store.put(("chat",), "steps", {"left": state["remaining_steps"]})
        return str(store.search(("chat",))[0].value)

    return {"model": model(call("remember")), "tools": [remember], "store": store_of(arm)}


TEMPLATE = ChatPromptTemplate([("system", "{remaining_steps} left"), ("placeholder", "{messages}")])
DIRECT = {"model": model(call("double", n=1), call("finish", "2")), "tools": [double, finish]}
HOOKS = {"pre_model_hook": shorten, "post_model_hook": lambda state: {}}
CASES = {
    "text prompt and name": lambda arm: {"prompt": "Be brief", "name": "helper"},
    "v1 and message prompt": lambda arm: {"version": "v1", "prompt": SystemMessage("Hi", id="s")},
    "injected prompt": lambda arm: {"prompt": injected_prompt, "store": store_of(arm)},
    "template prompt": lambda arm: {"prompt": TEMPLATE},
    "bound and provider tools": lambda arm: {
        "model": doubling().bind_tools([double, SEARCH]),
        "tools": [SEARCH, double],
    },
    "only provider tools": lambda arm: {"model": model(), "tools": [SEARCH]},
    "tool node": lambda arm: {"tools": arm.ToolNode([double], handle_tool_errors=True)},
    "LangGraph's tool node": lambda arm: {"tools": TheirToolNode([double])},
    "chosen model": lambda arm: {"model": lambda state, runtime: doubling(), "response_format": Answer},
    "hooks and format": lambda arm: HOOKS | {"response_format": ("Sum up", Answer)},
    "hooks without tools": lambda arm: HOOKS | {"model": model(), "tools": [], "response_format": Answer},
    "hook that answers": lambda arm: {"post_model_hook": answers_the_first_call},
    "hook that removes": lambda arm: {"pre_model_hook": forgets},
    "direct": lambda arm: DIRECT,
    "direct v1": lambda arm: DIRECT | {"version": "v1"},
    "direct not called": lambda arm: {"tools": [double, finish]},
    "dict state": with_dict_state,
    "pydantic state": with_model_state,
    "injected tool": with_injected_tool,
}
ALSO_ASYNC = ("injected prompt", "chosen model", "hooks and format", "direct", "pydantic state")


@pytest.mark.parametrize("case", CASES)
def test_it_runs_as_langgraphs_does(case):
    for theirs, ours in (BOTH[:2], BOTH[2:]) if case in ALSO_ASYNC else (BOTH[:2],):
        expected = seen(theirs, CASES[case](theirs))
        assert "Raised" not in expected["values"][-1]
        assert seen(ours, CASES[case](ours)) == expected


@pytest.mark.parametrize("options", [{"prompt": async_prompt}, {"model": async_choice}])
def test_async_parts_need_an_async_run(options):
    sync_theirs, sync_ours, theirs, ours = (seen(arm, options) for arm in BOTH)

    assert (ours, sync_ours["values"]) == (theirs, sync_theirs["values"])
    assert ("done" in ours["values"][-1], "Raised" in sync_ours["values"][-1]) == (True, True)


@pytest.mark.parametrize("limit", [1, 2, 3, 4])
def test_it_gives_up_before_the_recursion_limit(limit):
    theirs, ours = (seen(arm, {}, limit) for arm in BOTH[:2])

    assert ours == theirs
    assert ("need more steps" in str(ours["values"])) == (limit < 4)


def test_it_pauses_and_continues():
    def case(arm):
        def confirm():
            """Asks."""
            return arm.interrupt("Sure?")

        options = {"checkpointer": arm.InMemorySaver(), "interrupt_before": ["tools"]}
        thread = Thread(arm, arm.create_react_agent(model(call("confirm")), [confirm], **options))
        thread.invoke(HI)
        waiting, asked = thread.state().next, thread.invoke(None)["__interrupt__"]
        return waiting, asked, contents(thread.resume("yes", THREAD)["messages"]), len(thread.steps())

    check(case, (("tools",), ["Sure?"], ["你好", "", "yes", "done"], 5), BOTH)


def test_its_events_are_the_same():
    async def events(arm):
        agent = arm.create_react_agent(model(call("double", n=1)), [double], prompt="Hi")
        return [(event["event"], event["name"]) async for event in agent.astream_events(HI)]

    theirs, ours = (asyncio.run(events(arm)) for arm in BOTH[2:])
    assert ours == theirs


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"version": "v3"}, ValueError),
        ({"prompt": 3}, ValueError),
        ({"state_schema": Answer}, ValueError),
        ({"model": doubling().bind_tools([finish])}, ValueError),
        ({"model": doubling().bind_tools([double, finish])}, ValueError),
        ({"state_modifier": "Hi"}, TypeError),
    ],
)
def test_wrong_options_are_refused(options, error):
    given = {"model": doubling(), "tools": [double]} | options
    check(lambda arm: arm.create_react_agent(**given), Raised(error), BOTH[:2])


def test_an_unanswered_tool_call_never_reaches_the_model():
    history = {"messages": [asks(call("double", n=1)), ("user", "well?")]}
    check(
        lambda arm: arm.invoke(arm.create_react_agent(model(), [double]), history), Raised(ValueError), BOTH
    )


def test_v1_with_a_post_model_hook_runs_where_langgraph_crashes():
    def last_words(arm):
        agent = arm.create_react_agent(doubling(), [double], version="v1", post_model_hook=lambda state: {})
        return arm.invoke(agent, HI)["messages"][-1].content

    assert [outcome(last_words, arm) for arm in BOTH[:2]] == [Raised(KeyError), "done"]
