"""A notebook cell or a Streamlit script runs again, and defines its classes anew."""

import importlib.util
import sys
import textwrap
import types

import pytest
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.prebuilt import chat_agent_executor

import agno_port
from agno_port import Command
from agno_port.checkpoint import InMemorySaver
from agno_port.checkpoint.codec import class_lookup
from agno_port.checkpoint.codec.plain import from_plain, to_plain
from tests.agno_port.checkpoint.graphs import THREAD

IMPORTS = """
import dataclasses, enum, typing, pydantic, pydantic.v1
from agno_port import interrupt
from tests.agno_port.checkpoint.graphs import chain
"""
CELL = """
class Verdict(enum.Enum):
    APPROVE = 1

@dataclasses.dataclass
class Order:
    verdict: Verdict

class Report(pydantic.BaseModel):
    size: int

class Early(pydantic.v1.BaseModel):
    size: int

class Point(typing.NamedTuple):
    x: int

def values(state):
    return {"value": [Verdict.APPROVE, Order(Verdict.APPROVE), Report(size=1), Early(size=1), Point(1)]}

def compare(state):
    interrupt("Go on?")
    now = [Verdict, Order, Report, Early, Point]
    return {"log": [list(map(type, state["value"])) == now, state["value"] == values(state)["value"]]}

graph = chain(saver, values, compare)
"""
IN_A_FUNCTION = f"def main():{textwrap.indent(CELL, '    ')}    return graph\ngraph = main()"


@pytest.fixture
def run(monkeypatch):
    saver = InMemorySaver()

    def run(code, *, is_listed=True):
        module = types.ModuleType("a_script")
        if is_listed:
            monkeypatch.setitem(sys.modules, "a_script", module)
        module.saver = saver
        exec(IMPORTS + code, vars(module))
        return module

    return run


@pytest.mark.parametrize("is_listed", [True, False], ids=["a module", "a bare namespace"])
@pytest.mark.parametrize("code", [CELL, IN_A_FUNCTION], ids=["at the top", "in a function"])
def test_values_are_rebuilt_with_the_current_classes(run, code, is_listed):
    first = run(code, is_listed=is_listed)
    first.graph.invoke({}, THREAD)

    assert run(code, is_listed=is_listed).graph.invoke(Command(resume=True), THREAD)["log"] == [True, True]


def test_a_generic_model_follows_its_redefined_class(run):
    code = """
class Box(pydantic.BaseModel, typing.Generic[typing.TypeVar("T")]):
    item: int
box = Box[int](item=1)
graph = chain(saver, lambda state: {"value": box})
"""
    module = run(code)
    module.graph.invoke({}, THREAD)
    exec(code, vars(module))

    assert type(module.graph.get_state(THREAD).values["value"]) is type(module.box)


def test_a_dataclass_that_has_become_a_model_is_rebuilt_as_one(run):
    graph = "\ngraph = chain(saver, lambda state: {'value': Order(size=1)})"
    run("@dataclasses.dataclass\nclass Order:\n    size: int" + graph).graph.invoke({}, THREAD)
    module = run("class Order(pydantic.BaseModel):\n    size: int\n    note: str = ''" + graph)

    assert module.graph.get_state(THREAD).values["value"] == module.Order(size=1)


@pytest.mark.parametrize("name", ["AgentStatePydantic", "AgentStateWithStructuredResponsePydantic"])
def test_an_agent_state_keeps_its_stored_name_and_opens_beside_langgraphs(name):
    expected, tag = getattr(agno_port, name), f"model agno_port.agents.react_state:{name}"
    assert getattr(chat_agent_executor, name) is not expected

    assert type(from_plain({"$": tag, "messages": []})) is expected
    assert to_plain(expected(messages=[], structured_response={}))["$"] == tag


@pytest.mark.parametrize("name", ["AgentStatePydantic", "AgentStateWithStructuredResponsePydantic"])
def test_langgraphs_saver_opens_an_agent_state_under_its_first_modules_name(name):
    expected, serde = getattr(agno_port, name), JsonPlusSerializer()
    as_it_was = type(name, (expected,), {"__module__": "agno_port.agents.react_state"})
    stored = serde.dumps_typed(as_it_was(messages=[], structured_response={}))

    assert type(serde.loads_typed(stored)) is expected


@pytest.mark.parametrize("module", class_lookup._STORED_AS)
def test_a_module_whose_classes_keep_an_earlier_name_exists(module):
    assert importlib.util.find_spec(module)
