import asyncio
import itertools
import re

import pytest
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool

from agno_port import AgnoToolExecutor
from agno_port.agents import ToolRegistry
from tests.agno_port.agents.test_executor import add, call, quote


def test_an_executor_sees_its_own_namespace_as_it_changes():
    registry = ToolRegistry()
    executor = AgnoToolExecutor(registry, agent="billing")

    def result(name):
        (only,) = asyncio.run(executor.execute_tool_calls([call(name)]))
        return only.get("result", only.get("error"))

    assert registry.register(lambda: "shared", name="find") == "find"
    assert registry.register(lambda: "invoice", name="find", agent="billing") == "billing__find"
    assert registry.register(lambda: "parcel", name="find", agent="shipping") == "shipping__find"
    assert [result("find"), result("billing__find")] == ["shared", "invoice"]
    assert result("shipping__find").endswith("try one of [find, billing__find].")

    with pytest.raises(ValueError, match="Agent 'billing' has a tool 'find' already"):
        registry.register(add, name="find", agent="billing")
    registry.register(lambda: "newer", name="find", agent="billing", replace=True)
    assert result("billing__find") == "newer"

    registry.unregister("find", agent="billing")
    assert result("billing__find").endswith("try one of [find].")
    with pytest.raises(KeyError, match="no tool 'find'"):
        registry.unregister("find", agent="billing")


def test_names_are_acceptable_distinct_and_independent_of_order():
    awkward = [
        "a",
        "b",
        "a_",
        "_b",
        "a__b",
        "a.b",
        "a b",
        "a\n",
        "1",
        "查询",
        "行情",
        "x" * 70,
        "x" * 71,
        "\ud800",
    ]
    pairs = list(itertools.product([None, *awkward], awkward))

    def names(order):
        registry = ToolRegistry()
        return {(agent, name): registry.register(add, agent=agent, name=name) for agent, name in order}

    given = names(pairs)

    assert given == names(reversed(pairs))
    assert len(set(given.values())) == len(pairs)
    assert all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name) for name in given.values())


def test_schemas_are_ready_to_bind_and_their_names_can_be_called():
    registry = ToolRegistry()
    registry.register(add)
    name = registry.register(tool(quote), agent="分析师", name="查询行情")
    plain, chinese = schemas = registry.schemas("分析师")

    assert [convert_to_openai_tool(schema) for schema in schemas] == schemas
    assert plain["function"]["parameters"]["required"] == ["a"]
    assert plain["function"]["parameters"]["properties"]["b"] == {
        "default": 1,
        "title": "B",
        "type": "integer",
    }
    assert (chinese["function"]["name"], chinese["function"]["description"]) == (name, "查询行情: Quote.")
    assert list(chinese["function"]["parameters"]["properties"]) == ["symbol"]
    executor = AgnoToolExecutor(registry, agent="分析师")
    assert asyncio.run(executor.execute_tool_calls([call(name, symbol="x")]))[0]["result"] == {"名称": "x"}
