"""`behaves_as` on both sides of a release, whatever is installed. `contract.py` holds it to LangGraph."""

from typing import TypedDict

import pytest
from langchain_core.messages import AIMessage

from agno_port import START, MessageGraph, RemainingSteps, StateGraph, ToolNode


def divide(by: int) -> float:
    """One over a number."""
    return 1 / by


def answer(arguments, **options):
    builder = MessageGraph().add_node("tools", ToolNode([divide], **options)).add_edge(START, "tools")
    asking = AIMessage("", tool_calls=[{"name": "divide", "args": arguments, "id": "1"}])
    return builder.compile().invoke([asking])[-1].content


def test_tool_errors_reach_the_model_before_1_0_2():
    assert answer({"by": 0}, behaves_as="1.0.1").startswith("Error: ZeroDivisionError(")
    assert answer({}, behaves_as="1.0.1").startswith("Error: 1 validation error for divide")
    assert answer({}, behaves_as="1.0.2").startswith("Error invoking tool 'divide'")
    for options in ({"behaves_as": "1.0.2"}, {"behaves_as": "1.0.1", "handle_tool_errors": False}):
        with pytest.raises(ZeroDivisionError):
            answer({"by": 0}, **options)


@pytest.mark.parametrize(
    ("version", "config", "limit"),
    [
        *(("1.0.5", {}, 25), ("1.0.6", {}, 10000), ("1.1.3", {}, 10000), ("1.1.4", {}, 10007)),
        *((None, {}, 10007), ("0.6.7", {"recursion_limit": 100}, 100)),
    ],
)
def test_the_default_recursion_limit_is_that_of_the_release(version, config, limit):
    class State(TypedDict):
        left: RemainingSteps
        seen: int

    builder = StateGraph(State, behaves_as=version).add_node("look", lambda state: {"seen": state["left"]})

    assert builder.add_edge(START, "look").compile().invoke({"seen": 0}, config) == {"seen": limit - 1}


@pytest.mark.parametrize(("version", "error"), [("0.5.4", ValueError), ("old", ValueError), (1.0, TypeError)])
def test_an_unknown_version_is_refused(version, error):
    with pytest.raises(error, match=str(version)):
        StateGraph(dict, behaves_as=version)
