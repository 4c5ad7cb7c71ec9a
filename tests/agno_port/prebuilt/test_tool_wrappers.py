from typing import Annotated

from langchain_core.messages import ToolMessage
from langchain_core.tools import tool

from tests.agno_port.arms import ASYNC, gives, raises
from tests.agno_port.chat import asks, call, contents
from tests.agno_port.prebuilt.test_tool_node import BOOM, boom, chat_state, double


def told(arm, tools, *calls, **options):
    graph = arm.graph("> tools", chat_state(arm), tools=arm.ToolNode(tools, **options))
    return contents(arm.invoke(graph, {"messages": [asks(*calls)], "user": "Ann"})["messages"][1:])


@gives(["20", "cached"])
def test_a_wrapper_changes_the_arguments_or_answers_itself(arm):
    def wrap(request, execute):
        asked = request.tool_call
        if asked["id"] == "2":
            return ToolMessage("cached", tool_call_id="2")
        return execute(request.override(tool_call={**asked, "args": {"n": 10 * asked["args"]["n"]}}))

    return told(arm, [double], call("double", n=1), call("double", "2", n=2), wrap_tool_call=wrap)


@gives(([BOOM], ["error", "error"]))
def test_a_wrapper_sees_a_handled_error_and_may_try_again(arm):
    seen = []

    def wrap(request, execute):
        seen.extend(execute(request).status for _ in range(2))
        return execute(request)

    return told(arm, [boom], call("boom"), wrap_tool_call=wrap, handle_tool_errors=True), seen


@gives(["4", "Error: other is not a valid tool, try one of [boom]."])
def test_a_wrapper_may_supply_a_tool_that_the_node_lacks(arm):
    def wrap(request, execute):
        assert request.tool is None
        return execute(request.override(tool=tool(double)) if request.tool_call["id"] == "1" else request)

    return told(arm, [boom], call("double", n=2), call("other", "2"), wrap_tool_call=wrap)


@gives(["Error: TypeError('Tool double is not registered with ToolNode')\n Please fix your mistakes."])
def test_the_model_is_told_the_same_of_a_call_renamed_without_its_tool(arm):
    def wrap(request, execute):
        return execute(request.override(tool_call={**request.tool_call, "name": "double"}))

    return told(arm, [double], call("other", n=1), wrap_tool_call=wrap, handle_tool_errors=True)


@gives(["Ann, then Bo"])
def test_a_new_state_reaches_the_tool(arm):
    def greet(user: Annotated[str, arm.InjectedState("user")]):
        """Greets."""
        return user

    def wrap(request, execute):
        return execute(request.override(state={"user": f"{request.state['user']}, then Bo"}))

    return told(arm, [greet], call("greet"), wrap_tool_call=wrap)


@raises(KeyError)
def test_a_wrappers_error_ends_the_run(arm):
    return told(arm, [double], call("double", n=1), wrap_tool_call=lambda *_: boom())


@gives([BOOM])
def test_any_error_policy_covers_a_wrappers_error(arm):
    options = {"wrap_tool_call": lambda *_: boom(), "handle_tool_errors": (OSError,)}
    return told(arm, [double], call("double", n=1), **options)


@gives((["double?"], "2"))
def test_a_wrapper_may_pause_for_approval(arm):
    def wrap(request, execute):
        arm.interrupt(f"{request.tool_call['name']}?")
        return execute(request)

    node = arm.ToolNode([double], wrap_tool_call=wrap, handle_tool_errors=True)
    thread = arm.thread(arm.graph("> tools", chat_state(arm), tools=node))
    asked = thread.invoke({"messages": [asks(call("double", n=1))]})["__interrupt__"]
    return asked, thread.resume("yes")["messages"][-1].content


@gives(["2!"], ASYNC)
def test_an_async_run_prefers_the_async_wrapper(arm):
    async def awrap(request, execute):
        answer = await execute(request)
        return answer.model_copy(update={"content": answer.content + "!"})

    return told(arm, [double], call("double", n=1), wrap_tool_call=lambda *_: boom(), awrap_tool_call=awrap)
