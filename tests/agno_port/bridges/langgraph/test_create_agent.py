"""`langchain.agents.create_agent` and its middleware, unmodified."""

from typing import NotRequired

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents import middleware as mw
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from tests.agno_port.bridges.langgraph.conversations import converse, says, texts
from tests.agno_port.bridges.langgraph.engines import on_both
from tests.agno_port.bridges.langgraph.models import call, script


def weather(city: str, runtime: ToolRuntime):
    """The weather in a city."""
    runtime.stream_writer({"looking up": city})
    return f"sunny in {city}"


def pay(amount: int):
    """Pays."""
    return f"paid {amount}"


def agent(*replies, tools=(weather, pay), **options):
    def build(saver):
        model = script(*replies)
        return create_agent(model, tools, checkpointer=saver, **options), model

    return build


def test_parallel_tool_calls_over_two_turns():
    both = [call("weather", city="Oslo"), call("weather", city="Rome")]
    build = agent(both, "Both are fine", call("pay", amount="much"), "No luck", system_prompt="Be brief")
    first, second = converse(build, says("Weather?"), says("Pay"))
    assert texts(first)[2:] == ["sunny in Oslo", "sunny in Rome", "Both are fine"]
    assert second["messages"][-2].status == "error"


@pytest.mark.parametrize(
    ("decision", "answer"),
    [
        ({"type": "approve"}, "paid 5"),
        ({"type": "edit", "edited_action": {"name": "pay", "args": {"amount": 1}}}, "paid 1"),
        ({"type": "reject", "message": "Too much"}, "Too much"),
    ],
    ids=["approve", "edit", "reject"],
)
def test_a_human_in_the_loop(decision, answer):
    build = agent(call("pay", amount=5), "Done", middleware=[mw.HumanInTheLoopMiddleware({"pay": True})])
    paused, resumed = converse(build, says("Pay"), Command(resume={"decisions": [decision]}))
    assert paused["__interrupt__"][0].value["action_requests"][0]["args"] == {"amount": 5}
    assert answer in texts(resumed)[-2]


def test_summarization_replaces_old_messages():
    def build(saver):
        model, summarizer = script("One", "Two", "Three"), script("They counted")
        summarize = mw.SummarizationMiddleware(summarizer, trigger=("messages", 5), keep=("messages", 1))
        return create_agent(model, middleware=[summarize], checkpointer=saver), model, summarizer

    summary, *kept = texts(converse(build, says("1"), says("2"), says("3"))[-1])
    assert "They counted" in summary
    assert kept == ["3", "Three"]


def test_a_model_call_limit_counts_runs_and_threads_apart():
    limit = mw.ModelCallLimitMiddleware(run_limit=2, thread_limit=3)
    first, second = converse(agent(*[call("pay", amount=1)] * 3, middleware=[limit]), says("Go"), says("On"))
    assert "run limit" in texts(first)[-1]
    assert "thread limit" in texts(second)[-1]


def test_a_tool_call_limit_blocks_the_calls_beyond_it():
    limit = mw.ToolCallLimitMiddleware(tool_name="pay", run_limit=1)
    build = agent([call("pay", amount=1), call("pay", amount=2)], "Done", middleware=[limit])
    (result,) = converse(build, says("Pay twice"))
    assert "paid 1" in texts(result)
    assert "paid 2" not in texts(result)


class Counted(AgentState):
    drafts: NotRequired[int]


def test_custom_hooks_jump():
    @mw.before_agent(can_jump_to=["end"])
    def refuse(state, runtime):
        if state["messages"][-1].content == "Secret?":
            return {"messages": [AIMessage("No")], "jump_to": "end"}
        return None

    @mw.after_model(state_schema=Counted, can_jump_to=["model"])
    def redraft(state, runtime):
        again = {"jump_to": "model"} if state["messages"][-1].content == "Draft" else {}
        return {"drafts": state.get("drafts", 0) + 1, **again}

    @mw.dynamic_prompt
    def prompt(request):
        return f"{request.state.get('drafts', 0)} drafts so far"

    build = agent("Draft", "Final", middleware=[refuse, redraft, prompt])
    refused, written = converse(build, says("Secret?"), says("Write"))
    assert texts(refused) == ["Secret?", "No"]
    assert (texts(written)[-2:], written["drafts"]) == (["Draft", "Final"], 2)


class Forecast(BaseModel):
    degrees: int


def test_structured_output_is_asked_for_again_until_valid():
    replies = call("Forecast", degrees="warm"), call("Forecast", degrees=21)
    (result,) = converse(agent(*replies, response_format=ToolStrategy(Forecast)), says("How warm?"))
    assert result["structured_response"] == Forecast(degrees=21)


def test_a_tool_asks_and_then_updates_the_state():
    def draft(runtime: ToolRuntime):
        """Asks how many drafts there are."""
        answer = ToolMessage("noted", tool_call_id=runtime.tool_call_id)
        return Command(update={"drafts": interrupt("How many?"), "messages": [answer]})

    build = agent(call("draft"), "Done", tools=[draft], state_schema=Counted)
    assert converse(build, says("Go"), Command(resume=7))[-1]["drafts"] == 7


def test_a_tool_reads_the_context_and_the_store():
    def recall(runtime: ToolRuntime[dict]):
        """The user's town."""
        return runtime.store.get(("towns",), runtime.context["user"]).value["town"]

    def case():
        store = InMemoryStore()
        store.put(("towns",), "ann", {"town": "Oslo"})
        graph = create_agent(script(call("recall"), "Done"), [recall], store=store, context_schema=dict)
        return graph.invoke(says("Where?"), context={"user": "ann"})

    assert texts(on_both(case))[-2] == "Oslo"
