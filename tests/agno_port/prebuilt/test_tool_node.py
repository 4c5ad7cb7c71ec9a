import asyncio
import threading
from typing import Annotated, Any

import langgraph.prebuilt
import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.prebuilt.tool_node import ToolInvocationError
from langgraph.store.memory import InMemoryStore
from pydantic import BaseModel
from typing_extensions import TypedDict

from agno_port import END, REMOVE_ALL_MESSAGES, START
from tests.agno_port.arms import ASYNC, Raised, check, gives, outcome, raises, returns
from tests.agno_port.chat import ScriptedModel, asks, call, contents

BAD_ARGUMENTS = (
    "Error invoking tool 'double' with kwargs {} with error:\n n: Field required\n"
    " Please fix the error and try again."
)
BOOM = "Error: KeyError('boom')\n Please fix your mistakes."


def double(n: int):
    """Doubles."""
    return n * 2


def boom():
    """Fails."""
    raise KeyError("boom")


def giving(value):
    return tool("give", description="Gives.")(lambda: value)


def chat_state(arm):
    class Chat(TypedDict):
        messages: Annotated[list, arm.add_messages]
        user: str

    return Chat


def answers(arm, tools, *calls, store=None, **options):
    """The ToolMessages for `calls`."""
    graph = arm.compile(
        arm.graph("> tools", chat_state(arm), tools=arm.ToolNode(tools, **options)), store=store
    )
    return arm.invoke(graph, {"messages": [asks(*calls)], "user": "ada"}, context="ctx")["messages"][1:]


def result_of(arm, node, input):
    """What `node` returns for `input` when another node calls it."""

    async def async_caller(state):
        return {"x": await node.ainvoke(input)}

    caller = async_caller if arm.is_async else lambda state: {"x": node.invoke(input)}
    return arm.invoke(arm.graph("> a", a=caller), {})["x"]


@gives(
    [
        ("double", "1", "success", "4"),
        ("nope", "2", "error", "Error: nope is not a valid tool, try one of [double, boom]."),
        ("double", "3", "error", BAD_ARGUMENTS),
    ]
)
def test_the_model_is_told_of_unknown_tools_and_bad_arguments(arm):
    messages = answers(arm, [double, boom], call("double", n=2), call("nope", "2"), call("double", "3"))
    return [(m.name, m.tool_call_id, m.status, m.content) for m in messages]


def for_any(error):
    return f"any {error}"


def for_lookups(error: ValueError | LookupError):
    return "lookup"


def for_values(error: ValueError):
    return "value"


def for_no_exception(error: str):
    return "never"


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (True, [BOOM]),
        (False, Raised(KeyError)),
        ("Sorry.", ["Sorry."]),
        (KeyError, [BOOM]),
        (ValueError, Raised(KeyError)),
        ((ValueError, LookupError), [BOOM]),
        ((ValueError,), Raised(KeyError)),
        (for_any, ["any 'boom'"]),
        (for_lookups, ["lookup"]),
        (for_values, Raised(KeyError)),
        (for_no_exception, Raised(ValueError)),
        ([KeyError], Raised(ValueError)),
    ],
)
def test_handling_a_tools_own_error(policy, expected):
    check(lambda arm: contents(answers(arm, [boom], call("boom"), handle_tool_errors=policy)), expected)


@raises(KeyError)
def test_by_default_a_tools_own_error_ends_the_run(arm):
    return answers(arm, [boom], call("boom"))


QUOTED = [f"Error: ToolInvocationError({BAD_ARGUMENTS!r})\n Please fix your mistakes."]


@pytest.mark.parametrize(
    ("policy", "expected"),
    [(True, QUOTED), (ToolInvocationError, QUOTED), (False, Raised(ToolInvocationError))],
)
def test_handling_bad_arguments(policy, expected):
    check(lambda arm: contents(answers(arm, [double], call("double"), handle_tool_errors=policy)), expected)


@gives(["slow", "fast"])
def test_calls_run_side_by_side_and_answer_in_call_order(arm):
    fast_ran = threading.Event()

    def work(speed: str):
        """Waits for the other call."""
        if speed == "fast":
            fast_ran.set()
        return fast_ran.wait(10) and speed

    return contents(answers(arm, [work], call("work", speed="slow"), call("work", "2", speed="fast")))


@gives(["0", "1"], ASYNC)
def test_async_tools_run_side_by_side(arm):
    both = asyncio.Barrier(2)

    async def meet(n: int):
        """Waits for the other call."""
        await asyncio.wait_for(both.wait(), 10)
        return n

    return contents(answers(arm, [meet], call("meet", n=0), call("meet", "2", n=1)))


@pytest.mark.parametrize(
    ("value", "content"),
    [
        (None, "null"),
        ({"城": [1]}, '{"城": [1]}'),
        (["a", "b"], '["a", "b"]'),
        ({1}, "{1}"),
        ([{"type": "text", "text": "block"}], [{"type": "text", "text": "block"}]),
    ],
)
def test_results_become_message_content(value, content):
    check(lambda arm: contents(answers(arm, [giving(value)], call("give"))), [content])


class Chat(BaseModel):
    history: list


CALL = call("double", n=2)


@pytest.mark.parametrize(
    ("input", "expected"),
    [
        ([asks(CALL), HumanMessage("later")], ["4"]),
        ({"history": [asks(CALL)]}, {"history": ["4"]}),
        (Chat(history=[asks(CALL)]), {"history": ["4"]}),
        ([CALL], {"history": ["4"]}),
        ({"__type": "tool_call_with_context", "tool_call": CALL, "state": {}}, {"history": ["4"]}),
        ({"history": [AIMessage("no calls")]}, {"history": []}),
        ({"history": [HumanMessage("no AI")]}, Raised(ValueError)),
        ({"messages": [asks(CALL)]}, Raised(ValueError)),
    ],
)
def test_the_result_takes_the_shape_of_the_input(input, expected):
    def case(arm):
        result = result_of(arm, arm.ToolNode([double], messages_key="history"), input)
        return contents(result) if isinstance(result, list) else {k: contents(v) for k, v in result.items()}

    check(case, expected)


@raises(ValueError)
def test_a_tool_node_needs_a_graph(arm):
    return arm.invoke(arm.ToolNode([double]), [CALL])


@gives(["fallback"])
def test_a_tool_node_is_a_runnable(arm):
    node = arm.ToolNode([boom]).with_fallbacks([RunnableLambda(returns({"messages": ["fallback"]}))])
    graph = arm.graph("> tools", arm.MessagesState, tools=node)
    return contents(arm.invoke(graph, {"messages": [asks(call("boom"))]})["messages"][1:])


@pytest.mark.parametrize("library", [None, langgraph.prebuilt])
def test_injected_arguments_are_hidden_from_the_model_and_override_its_own(library):
    def case(arm):
        names, store = library or arm, InMemoryStore()

        @tool
        def look(
            n: int,
            state: Annotated[dict, names.InjectedState],
            user: Annotated[str, names.InjectedState("user")],
            kept: Annotated[Any, names.InjectedStore()],
            run: names.ToolRuntime[str],
            config: RunnableConfig,
            absent: Annotated[str, names.InjectedState("absent")] = "default",
        ):
            """Reports what it was given."""
            ids = [run.tool_call_id, config["metadata"]["lc_tool_call_id"]]
            return f"{n} {list(state)} {user} {kept is store is run.store} {run.context} {ids} {absent}"

        forged = call("look", n=1, user="mallory", absent="forged")
        return [
            list(look.tool_call_schema.model_fields),
            *contents(answers(arm, [look], forged, store=store)),
        ]

    check(case, [["n"], "1 ['messages', 'user'] ada True ctx ['1', '1'] default"])


@gives([Raised(ValueError), Raised(KeyError)])
def test_a_missing_store_or_state_key_is_never_blamed_on_the_model(arm):
    def stored(store: Annotated[Any, arm.InjectedStore]):
        """Needs a store."""

    def keyed(value: Annotated[str, arm.InjectedState("absent")]):
        """Needs a key."""

    return [outcome(answers, arm, [f], call(f.__name__), handle_tool_errors=True) for f in (stored, keyed)]


@gives(["ada", "ada"])
def test_a_bare_send_of_calls_still_reads_the_graphs_state(arm):
    def whoami(runtime: arm.ToolRuntime[str]):
        """Reads the state."""
        return runtime.state["user"]

    graph = arm.graph("tools", chat_state(arm), tools=arm.ToolNode([whoami]))
    graph.add_conditional_edges(START, returns([arm.Send("tools", [call("whoami", id)]) for id in "12"]))
    return contents(arm.invoke(graph, {"user": "ada"})["messages"])


@gives([[("rename", "done"), ("double", "4"), (None, "went")], "grace"])
def test_a_tools_command_updates_and_routes(arm):
    def rename(id: Annotated[str, InjectedToolCallId]):
        """Renames."""
        return arm.Command(
            update={"user": "grace", "messages": [ToolMessage("done", tool_call_id=id)]}, goto="b"
        )

    tools = arm.ToolNode([rename, double])
    graph = arm.graph("> tools", chat_state(arm), tools=tools, b=returns({"messages": "went"}))
    state = arm.invoke(graph, {"messages": [asks(call("rename"), call("double", "2", n=2))]})
    return [[(m.name, m.content) for m in state["messages"][1:]], state["user"]]


def done():
    return ToolMessage("done", tool_call_id="1")


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (lambda arm: arm.Command(update={"user": "x"}), Raised(ValueError)),
        (lambda arm: arm.Command(update=[done()]), Raised(ValueError)),
        (lambda arm: arm.Command(goto=END), []),
        (lambda arm: arm.Command(update={"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES)]}), []),
        (lambda arm: [arm.Command(update={"user": "x"}), done()], ["done"]),
        (lambda arm: [arm.Command(update={"messages": [done()]}), done()], Raised(ValueError)),
    ],
)
def test_a_command_that_updates_must_answer_its_call_once(result, expected):
    check(lambda arm: contents(answers(arm, [giving(result(arm))], call("give"))), expected)


@pytest.mark.parametrize("input", [[asks(call("give"))], {"messages": [asks(call("give"))]}, [call("give")]])
@pytest.mark.parametrize(
    "result",
    [
        lambda arm: arm.Command(update={"user": "x"}),
        lambda arm: arm.Command(update=[]),
        lambda arm: [arm.Command(update={"user": "x"})],
    ],
)
def test_the_model_is_told_of_a_bad_command_in_langgraphs_words(input, result):
    told = set()

    def case(arm):
        output = result_of(arm, arm.ToolNode([giving(result(arm))], handle_tool_errors=True), input)
        (message,) = output["messages"] if isinstance(output, dict) else output
        told.add(message.content)
        return message.status

    check(case, "error")
    assert len(told) == 1


@gives(["1", "2"])
def test_handoffs_from_several_tools_all_reach_the_parent(arm):
    def hand_off(id: Annotated[str, InjectedToolCallId]):
        """Hands off."""
        return arm.Command(graph=arm.Command.PARENT, goto=[arm.Send("other", id)])

    child = arm.compile(arm.graph("> tools", arm.MessagesState, tools=arm.ToolNode([hand_off])))
    parent = arm.graph("> child", arm.MessagesState, child=child, other=lambda id: {"messages": id})
    input = {"messages": [asks(call("hand_off"), call("hand_off", "2"))]}
    return contents(arm.invoke(parent, input)["messages"][1:])


@gives(["2?", "", "4", "four"])
def test_a_tool_loop(arm):
    model = ScriptedModel(replies=[asks(CALL), AIMessage("four")])
    graph = arm.graph("> model", arm.MessagesState, model=lambda s: {"messages": model.invoke(s["messages"])})
    graph.add_node(arm.ToolNode([double])).add_edge("tools", "model")
    graph.add_conditional_edges("model", arm.tools_condition)
    return contents(arm.invoke(graph, {"messages": "2?"})["messages"])


@gives(["tools", END, "tools", Raised(ValueError)])
def test_tools_condition_reads_any_shape_of_state(arm):
    states = [[asks(CALL)], {"history": [AIMessage("")]}, Chat(history=[asks(CALL)]), {"history": []}]
    return [outcome(arm.tools_condition, state, "history") for state in states]
