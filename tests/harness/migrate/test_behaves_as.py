"""Migrating from an older LangGraph keeps its behaviour."""

import re

import pytest

from harness.migrate import behaves_as, command, survey
from harness.migrate.rewriter import rewrite

GRAPH, TOOLS = "from langgraph.graph import StateGraph\n", "from langgraph.prebuilt import ToolNode\n"
KEPT = {
    "plain": (GRAPH + "g = StateGraph(S)", "g = StateGraph(S, @)"),
    "alias": ("from langgraph.graph import MessageGraph as G\nG()", "G(@)"),
    "module": ("import langgraph.graph as g\ng.StateGraph[S](S)", "g.StateGraph[S](S, @)"),
    "star": ("from langgraph.prebuilt import *\nToolNode([])", "ToolNode([], @)"),
    "entrypoint": (
        "from langgraph.func import *\n@entrypoint()\ndef f(x) -> entrypoint.final: entrypoint.final(save=x)",
        "@entrypoint(@)\ndef f(x) -> entrypoint.final: entrypoint.final(save=x)",
    ),
    "a script's entrypoint": ("from .cli import entrypoint\nentrypoint()",) * 2,
    "unpacked": (TOOLS + "ToolNode(*a, **k)", "ToolNode(*a, **k, @)"),
    "generator": (TOOLS + "ToolNode(t for t in ts)", "ToolNode((t for t in ts), @)"),
    "nested": (
        "from langgraph.prebuilt import ToolNode, create_react_agent\ncreate_react_agent(m, ToolNode(t))",
        "create_react_agent(m, ToolNode(t, @), @)",
    ),
    "over lines": (
        TOOLS + "if x:\n    ToolNode(  # a\n        t,  # b\n    )",
        "if x:\n    ToolNode(  # a\n        t,  # b\n        @,\n    )",
    ),
    "no last comma": (TOOLS + "ToolNode(\n    t  # b\n)", "ToolNode(\n    t,  # b\n    @\n)"),
    "types": (TOOLS + "x: dict[str, ToolNode] | None = isinstance(y, (ToolNode, int))",) * 2,
    "shadowed": (TOOLS + "def f(ToolNode): ToolNode(t)",) * 2,
    "already ours": ("from agno_port import ToolNode\nToolNode(t)", "ToolNode(t)"),
    "LangChain's": ("from langchain.agents import create_react_agent\ncreate_react_agent(m)",) * 2,
}


@pytest.mark.parametrize("case", KEPT)
def test_each_call_names_the_version_once(case):
    before, after = KEPT[case]
    expected = after.removeprefix(before.partition("\n")[0] + "\n")
    expected = re.sub(r"@(?!\w)", 'behaves_as="0.6.7"', expected)

    result = rewrite(before.encode(), "0.6.7")
    again = rewrite(result.source, "0.6.7")

    assert result.source.decode().partition("\n")[2] == expected and b"langgraph" not in result.source
    assert (again.source, result.notes, again.notes) == (result.source, [], [])


@pytest.mark.parametrize(
    "source",
    [
        TOOLS + "class Mine(ToolNode): pass",
        TOOLS + "make = partial(ToolNode, name='x')",
        GRAPH + "Graph = StateGraph",
        "import langgraph.graph as g\nGraph = g.StateGraph",
        "from langgraph.graph import *\nGraph = StateGraph",
        "from .shared import StateGraph\nStateGraph(S)",
        "from .shared import entrypoint\n@entrypoint()\ndef f(x): ...",
        "from app.shared import *\nToolNode(t)",
    ],
)
def test_a_builder_that_cannot_be_followed_stays_and_is_listed(source):
    result = rewrite(source.encode(), "0.6.7")

    ((line, _, (_, text)),) = result.notes
    assert (result.source.decode(), line) == (source, 2) and 'behaves_as="0.6.7"' in text
    assert rewrite(source.encode()).notes == []


@pytest.mark.parametrize(
    ("langgraph", "prebuilt", "call", "says"),
    [
        ("0.6.7", "0.6.5", 'S, behaves_as="0.6.7"', "keeps the behaviour"),
        ("0.4.8", "0.2.2", 'S, behaves_as="0.6.0"', "LangGraph 0.4.8 is older"),
        ("1.0.1", "1.0.1", 'S, behaves_as="1.0.1"', "keeps the behaviour"),
        ("1.0.1", "1.0.8", 'S, behaves_as="1.0.2"', "keeps the behaviour"),
        ("1.3.1", "1.2.0", "S", "as the installed LangGraph 1.3.1"),
        (None, None, "S", "warning: LangGraph is not installed"),
    ],
)
def test_the_installed_versions_decide(tmp_path, monkeypatch, capfd, langgraph, prebuilt, call, says):
    versions = {"langgraph": langgraph, "langgraph-prebuilt": prebuilt} if langgraph else {}
    for module in (behaves_as, survey):
        monkeypatch.setattr(module, "installed_versions", lambda: versions)
    (app := tmp_path / "app.py").write_text(GRAPH + "StateGraph(S)")

    assert command.migrate([tmp_path], write=True) == 0
    assert app.read_text() == f"from agno_port import StateGraph\nStateGraph({call})"
    assert says in capfd.readouterr().err
