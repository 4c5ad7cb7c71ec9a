import asyncio
import contextvars
import functools
import subprocess
import sys
import threading
from typing import Annotated

import langgraph.graph
import langgraph.prebuilt
import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool, InjectedToolCallId, ToolException, tool
from pydantic import BaseModel, Field

from agno_port import (
    START,
    AgnoToolExecutor,
    Command,
    InjectedState,
    MessagesState,
    StateGraph,
    ToolNode,
    interrupt,
)
from agno_port.agents import to_tool_messages
from agno_port.checkpoint import InMemorySaver
from tests import ROOT

PATIENCE = 20  # only a failing test waits this long


def add(a: int, b: int = 1) -> int:
    """Add."""
    return a + b


async def quote(symbol: str) -> dict:
    """Quote."""
    return {"名称": symbol}


def broken() -> None:
    """Fail."""
    raise ValueError("坏了")


def call(name, /, **args):
    return {"name": name, "args": args, "id": f"id-{name}"}


def execute(tools, *calls, state=None, **options):
    return asyncio.run(AgnoToolExecutor(tools, **options).execute_tool_calls(calls, state=state))


def outcomes(*args, **options):
    return [result.get("result", result.get("error")) for result in execute(*args, **options)]


both_kinds = pytest.mark.parametrize("made", [lambda function: function, tool], ids=["plain", "langchain"])


@both_kinds
def test_results_are_plain_dicts_in_call_order(made):
    results = execute(map(made, [add, quote]), call("quote", symbol="茅台"), call("nope"), call("add", a="2"))

    unknown = "Error: nope is not a valid tool, try one of [add, quote]."
    assert results == [
        {"tool_call_id": "id-quote", "name": "quote", "status": "success", "result": {"名称": "茅台"}},
        {"tool_call_id": "id-nope", "name": "nope", "status": "error", "error": unknown},
        {"tool_call_id": "id-add", "name": "add", "status": "success", "result": 3},
    ]
    assert execute([made(add)]) == []


class SdkCall(BaseModel):
    id: str
    function: dict


@pytest.mark.parametrize(
    "given",
    [
        {"id": "1", "type": "function", "function": {"name": "add", "arguments": '{"a": 2}'}},
        {"id": "1", "function": {"name": "add", "arguments": {"a": 2}}},
        {"id": "1", "name": "add", "arguments": '\ufeff{\r\n"a": 2}'},
        {"id": "1", "name": "add", "arguments": {"a": 2}},
        {"id": "item", "call_id": "1", "type": "function_call", "name": "add", "arguments": '{"a": 2}'},
        {"id": "1", "type": "tool_use", "name": "add", "input": {"a": 2}},
        SdkCall(id="1", function={"name": "add", "arguments": '{"a": 2}'}),
    ],
)
def test_each_form_of_a_call_is_read(given):
    assert execute([add], given) == [{"tool_call_id": "1", "name": "add", "status": "success", "result": 3}]


@both_kinds
@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ('{"a": ', "not valid JSON"),
        pytest.param("[" * 100_000, "not valid JSON", id="deep"),
        ("[1]", "not a JSON object"),
        ("", "a: Field required"),
        ('{"a": "two"}', "a: Input should be a valid integer"),
    ],
)
def test_malformed_arguments_spoil_only_their_own_call(made, arguments, problem):
    bad, good = execute([made(add)], {"id": "1", "name": "add", "arguments": arguments}, call("add", a=1))

    assert (bad["status"], good["result"]) == ("error", 2)
    assert problem in bad["error"]


def test_any_signature_of_a_plain_function_works():
    class Point(BaseModel):
        x: int

    class Adder:
        async def __call__(self, a: int):
            return a + 1

    lock = threading.Lock()

    def odd(first: Point, /, schema, _id: "Missing" = 0, size: int = Field(7), held=lock, **rest):  # noqa: F821
        return first.x, schema, _id, size, held is lock, rest

    tools = {"odd": odd, "object": Adder(), "bound": functools.partial(add, b=10), "late": lambda: quote("x")}
    *good, overridden = outcomes(
        tools,
        call("odd", first={"x": 1}, schema="s", _id=2, more=3),
        call("object", a=1),
        call("bound", a=1),
        call("late"),
        call("bound", a=1, b=0),
    )

    assert good == [(1, "s", 2, 7, True, {"more": 3}), 2, 11, {"名称": "x"}]
    assert "b: Extra inputs are not permitted" in overridden


@pytest.mark.parametrize("kind", [ValueError, TimeoutError, StopIteration, asyncio.CancelledError])
def test_whatever_a_tool_raises_is_its_own_failure(kind):
    def fail():
        raise kind

    failure, three = outcomes([fail, add], call("fail"), call("add", a=2))

    assert (kind.__name__ in failure, "timed out" in failure, three) == (True, False, 3)


@both_kinds
def test_blocking_tools_overlap_and_see_the_callers_context(made):
    barrier, user = threading.Barrier(40), contextvars.ContextVar("user")  # more than the loop's own pool
    user.set("ann")

    def meet() -> str:
        """Wait for the others."""
        barrier.wait(PATIENCE)
        return user.get()

    assert outcomes([made(meet)], *[call("meet")] * 40, max_concurrency=40) == ["ann"] * 40


def test_the_limit_holds_across_batches_and_loops():
    running, seen = set(), []

    async def work(number: int):
        running.add(number)
        for _ in range(5):
            await asyncio.sleep(0)
        seen.append(len(running))
        running.remove(number)

    executor = AgnoToolExecutor([work], max_concurrency=3)

    async def two_batches():
        batches = [[call("work", number=start + n) for n in range(5)] for start in (0, 5)]
        await asyncio.gather(*map(executor.execute_tool_calls, batches))

    asyncio.run(two_batches())
    asyncio.run(two_batches())

    assert (len(seen), max(seen)) == (20, 3)


@pytest.mark.parametrize("kind", ["plain", "langchain", "subclass"])
def test_a_blocked_tool_holds_up_neither_the_next_call_nor_the_loops_end(kind):
    release, finished = threading.Event(), threading.Event()

    def stuck() -> None:
        """Block."""
        release.wait(PATIENCE)
        finished.set()

    class Stuck(BaseTool):
        def _run(self):
            stuck()

    made = {"plain": stuck, "langchain": tool(stuck), "subclass": Stuck(name="stuck", description="")}[kind]
    got = outcomes([made, add], call("stuck"), call("add", a=1), timeouts={"stuck": 0.05}, max_concurrency=1)

    assert not finished.is_set()
    release.set()
    assert got == ["Error: stuck timed out after 0.05 seconds.", 2]


def test_without_langchain_it_works_and_the_process_ends_despite_a_blocked_tool():
    script = """
import asyncio, sys, threading
sys.modules.update(langgraph=None, langchain_core=None)
from agno_port import AgnoToolExecutor
def double(n: int): return 2 * n
def stuck(): threading.Event().wait()
calls = [{"name": "stuck"}, {"name": "double", "arguments": '{"n": 2}'}]
results = asyncio.run(AgnoToolExecutor([double, stuck], timeouts={"stuck": 0.05}).execute_tool_calls(calls))
print(results[0]["status"], results[1]["result"])
"""
    root = ROOT
    run = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, timeout=60)

    assert run.stdout.split() == [b"error", b"4"], run.stderr


def test_cancelling_the_caller_cancels_its_tools():
    async def main():
        started, ended = asyncio.Event(), []

        async def slow():
            started.set()
            try:
                await asyncio.Event().wait()
            finally:
                ended.append(True)

        task = asyncio.create_task(AgnoToolExecutor([slow]).execute_tool_calls([call("slow")]))
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert ended

    asyncio.run(main())


def graph_of(node, builder=StateGraph, **options):
    return builder(MessagesState).add_node("tools", node).add_edge(START, "tools").compile(**options)


def test_messages_equal_those_of_langgraphs_tool_node():
    @tool(response_format="content_and_artifact")
    def chart() -> tuple:
        """Draw."""
        return "drawn", {"points": [1]}

    @tool
    def declined() -> str:
        """Decline."""
        raise ToolException("no")

    def whoami(state: Annotated[dict, InjectedState], own: Annotated[str, InjectedToolCallId]) -> str:
        """Read what the run supplies."""
        return f"{len(state['messages'])} {own}"

    def echo(value: object) -> object:
        """Echo."""
        return value

    declined.handle_tool_error = True
    tools = [add, tool(quote), broken, chart, declined, whoami, echo]
    values = [None, [], ["a"], "文", 1.5, [{"type": "text", "text": "block"}], {1, 2}]
    calls = [call("add", a=1), call("quote", symbol="茅台"), call("broken"), call("chart"), call("declined")]
    calls += [call("nope"), *(call("echo", value=value) for value in values)]

    def original_whoami(
        state: Annotated[dict, langgraph.prebuilt.InjectedState], own: Annotated[str, InjectedToolCallId]
    ) -> str:
        """The same, with LangGraph's marker."""
        return whoami(state, own)

    def compare(calls, **options):
        theirs = [tool("whoami")(original_whoami) if each is whoami else each for each in tools]
        graph = graph_of(langgraph.prebuilt.ToolNode(theirs, **options), langgraph.graph.StateGraph)
        state = {"messages": [AIMessage("", tool_calls=calls)]}
        expected = asyncio.run(graph.ainvoke(state))["messages"][1:]
        ours = to_tool_messages(execute(tools, *calls, state=state))
        assert ours == [message.model_copy(update={"id": None}) for message in expected]

    compare([*calls, call("whoami", state={"messages": []})], handle_tool_errors=True)
    compare([call("add", a="two"), call("quote")])
    assert "pass state=" in outcomes(tools, call("whoami"))[0]


def test_a_command_is_returned_but_is_no_message():
    results = execute({"leave": lambda: Command(goto="away")}, call("leave"))

    assert results[0]["result"] == Command(goto="away")
    with pytest.raises(TypeError, match="'leave' returned a Command"):
        to_tool_messages(results)


def test_a_tools_question_pauses_the_graph():
    executor = AgnoToolExecutor({"ask": lambda: interrupt("Sure?")})

    async def node(state):
        return {"messages": to_tool_messages(await executor.execute_tool_calls([call("ask")]))}

    graph, config = graph_of(node, checkpointer=InMemorySaver()), {"configurable": {"thread_id": "1"}}

    assert asyncio.run(graph.ainvoke({"messages": []}, config))["__interrupt__"][0].value == "Sure?"
    assert asyncio.run(graph.ainvoke(Command(resume="yes"), config))["messages"][0].content == "yes"


@pytest.mark.parametrize(
    ("tools", "options", "complaint"),
    [
        ([add, add], {}, "Two tools"),
        (["add"], {}, "A tool is a function"),
        ([add], {"timeout": 0}, "positive"),
        ([add], {"timeouts": {"ad": 1}}, "'ad'"),
        ([add], {"max_concurrency": 0}, "at least 1"),
        ([add], {"agent": "billing"}, "ToolRegistry"),
    ],
)
def test_a_wrong_set_up_is_refused(tools, options, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        AgnoToolExecutor(tools, **options)


@pytest.mark.parametrize("runner", ["executor", "node"])
def test_errors_are_counted_under_declared_names_only(counted, runner):
    calls = [call("add", a=1), call("add"), call("broken"), call("made_up"), call("also_made_up")]
    if runner == "executor":
        execute([add, broken], *calls)
    else:
        node = ToolNode([add, broken], handle_tool_errors=True)
        graph_of(node).invoke({"messages": [AIMessage("", tool_calls=calls)]})

    expected = {("add", "bad_arguments"): 1, ("broken", "failed"): 1, ("(unknown)", "unknown_tool"): 2}
    assert counted("tool_errors") == expected


def test_an_async_tool_times_out_and_is_counted(counted):
    async def slow():
        await asyncio.Event().wait()

    assert "timed out" in outcomes([slow], call("slow"), timeout=0.01)[0]
    assert counted("tool_errors") == {("slow", "timeout"): 1}
