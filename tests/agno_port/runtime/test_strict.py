import operator
from typing import Annotated, Literal

import pytest
from typing_extensions import TypedDict

import agno_port
from agno_port.errors import InvalidUpdateError
from agno_port.state.type_checks import conforms
from tests.agno_port.arms import Arm, returns


class Inner(TypedDict):
    n: int


class Typed(TypedDict, total=False):
    x: int
    log: Annotated[list[str], operator.add]
    messages: Annotated[list, agno_port.add_messages]


@pytest.fixture(params=["native", "port", "takeover", "port of a ported graph"])
def run(request):
    arm = Arm("native" if request.param == "native" else "langgraph", False)

    def run(result=None, route=(), input=None):
        result = result(arm) if callable(result) else result
        builder = arm.graph("> writer", Typed, writer=returns(result))
        builder.add_conditional_edges("writer", lambda state: route(arm) if callable(route) else route)
        if request.param == "port":
            return agno_port.port(builder, strict=True).invoke(input or {})
        if request.param == "port of a ported graph":
            return agno_port.port(agno_port.port(builder), strict=True).invoke(input or {})
        with agno_port.takeover():
            return builder.compile(strict=True).invoke(input or {})

    return run


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ({"result": {"y": 1}}, "unknown key 'y'"),
        ({"result": lambda arm: [{"x": 1}, arm.Command(update={"y": 1})]}, "unknown key 'y'"),
        ({"result": {"x": "one"}}, "'one' to 'x', which is declared as int"),
        ({"result": {"x": None}}, "None to 'x'"),
        ({"result": {"log": [1]}}, "to 'log'"),
        ({"result": lambda arm: arm.Command(goto="nowhere")}, "unknown node 'nowhere'"),
        ({"route": "nowhere"}, "unknown node 'nowhere'"),
        ({"route": lambda arm: arm.Send("nowhere", {})}, "unknown node 'nowhere'"),
    ],
)
def test_a_silent_drop_is_an_error_that_names_the_node(run, mistake, words):
    with pytest.raises(InvalidUpdateError, match=f"Node 'writer'.*{words}"):
        run(**mistake)


def test_an_unknown_input_key(run):
    with pytest.raises(InvalidUpdateError, match=r"input.*unknown key 'y'"):
        run(input={"y": 1})


def test_a_reducer_may_take_another_type_than_it_gives(run):
    result = run({"x": 1, "messages": "hello", "log": ["a"]}, "__end__")
    assert (result["x"], result["log"], result["messages"][0].content) == (1, ["a"], "hello")


@pytest.mark.parametrize(
    ("hint", "fits", "does_not"),
    [
        (float, 1, "1"),
        (int | None, None, "1"),
        (Literal["buy", 1], "buy", True),
        (dict[str, list[int]], {"a": [1]}, {"a": ["1"]}),
        (tuple[int, str], (1, "a"), (1,)),
        (tuple[int, ...], (1, 2), (1, "2")),
        (Inner, {"n": 1}, {"m": 1}),
        (list[Inner], [{"n": 1}, {}], [{"n": 1}, {"n": "1"}]),
        (list[dict[str, int | None]], [{"a": 1}, {"a": None}], [{"a": 1}, {1: 1}]),
        (list[dict[int, str]], [{1: "a"}, {2: "b"}], [{1: "a"}, {1.0: "b"}]),
        (list[tuple[int, str]], [(1, "a"), (2, "b")], [(1, "a"), ("b", 2)]),
        (Annotated[list[int], []], [], [None]),
    ],
)
def test_annotations(hint, fits, does_not):
    assert conforms(fits, hint)
    assert not conforms(does_not, hint)


def test_a_strict_port_leaves_the_graph_that_it_was_given_lenient():
    graph = Arm("native", False).graph("> writer", Typed, writer=returns({"x": 1, "y": 1})).compile()

    with pytest.raises(InvalidUpdateError, match="unknown key 'y'"):
        agno_port.port(graph, strict=True).invoke({})
    assert graph.invoke({})["x"] == 1
