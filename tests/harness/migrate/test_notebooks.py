"""A notebook's cells are rewritten, and every other byte of it stays."""

import json

import pytest

from harness.migrate import advice
from harness.migrate.notebooks import rewrite_notebook
from harness.migrate.rewriter import CannotRewrite

OLD, NEW = "from langgraph.graph import StateGraph", "from agno_port import StateGraph"
KEPT = 'behaves_as="0.6.7"'
# Each cell before and after. One that is alone stays as it is.
CELLS = [
    (f"!pip install -q \\\n   langgraph\n%env A=it's\n{OLD}  # 图 😀 <é>", None),
    ("\n%%time\nfiles = !ls\nif files:\n    !echo (\ng = StateGraph(S)\nawait g.run()\n", None),
    ("%time g = StateGraph(S)\nStateGraph??", None),
    ('x = ("%s"\n% y)\ntext = """\n!no"""\n%ls\nStateGraph(S)', None),
    ("  import langgraph.types as t\n  t.Send", "  import agno_port as t\n  t.Send"),
    (
        "# one\nfrom langgraph.types import Send, All\n# two",
        "# one\nfrom agno_port import Send\nfrom agno_port.types import All\n# two",
    ),
    (f"%%writefile app.py\n{OLD}\nStateGraph(S)", None),
    ("%%writefile other.py\ndef StateGraph(): ...\nStateGraph()",),
    ("%%bash\npython -c 'import langgraph.graph'",),
    (f"{OLD}\ndef (:",),
    ("",),
]


def notebook(sources, spell, as_list=True):
    output = {"output_type": "stream", "text": [OLD], "source": OLD}
    cells = [{"cell_type": "markdown", "source": OLD}] + [
        {"outputs": [output], "source": one.splitlines(True) if as_list else one, "cell_type": "code"}
        for one in sources
    ]
    return spell({"cells": cells, "metadata": {"ratio": 1.0, "name": "é"}, "nbformat": 4}).encode()


def after(cell):
    return cell[-1] or cell[0].replace(OLD, NEW).replace("(S)", f"(S, {KEPT})")


SPELLINGS = {
    "Jupyter": lambda value: json.dumps(value, indent=1, ensure_ascii=False) + "\n",
    "one line": lambda value: json.dumps(value, separators=(",", ":")),
    "Windows": lambda value: "\ufeff" + json.dumps(value, indent="\t").replace("\n", "\r\n"),
    "Go": lambda value: json.dumps(value, indent=2, ensure_ascii=False).replace("<", "\\u003c"),
}


@pytest.mark.parametrize(
    ("spelling", "as_list", "ending"),
    [("Jupyter", True, "\n"), ("one line", True, "\n"), ("Windows", True, "\r\n"), ("Go", False, "\n")],
)
def test_only_the_sources_change(spelling, as_list, ending):
    given, expected = (
        notebook([text(cell).replace("\n", ending) for cell in CELLS], SPELLINGS[spelling], as_list)
        for text in (lambda cell: cell[0], after)
    )

    result = rewrite_notebook(given, "0.6.7")

    assert result.source.decode() == expected.decode()
    assert rewrite_notebook(expected, "0.6.7").source == expected
    assert [(result.place_of(note.line), note.advice) for note in result.notes] == [
        ("cell 2:2", advice.REQUIREMENT),
        ("cell 10:2", advice.MAGIC),
        ("cell 11:1", advice.CELL),
    ]


def test_what_stays_is_listed_by_cell_and_line():
    cells = ["%ls\nimport langchain", "  x = 1\n  langchain.agents.create_agent()"]

    result = rewrite_notebook(notebook(cells, json.dumps))

    assert [(result.place_of(note.line), note.advice) for note in result.notes] == [
        ("cell 3:2", advice.LIBRARY)
    ]


def test_a_use_above_the_cell_with_its_import_keeps_its_behaviour():
    result = rewrite_notebook(notebook(["StateGraph(S)", OLD], json.dumps), "0.6.7")

    assert result.source == notebook([f"StateGraph(S, {KEPT})", NEW], json.dumps)


@pytest.mark.parametrize(
    "content", [b'{"cells": [', b"[]", b'{"worksheets": []}', b'{"cells": [1]}', b"\xff"]
)
def test_what_is_no_notebook_is_refused(content):
    with pytest.raises(CannotRewrite):
        rewrite_notebook(content)
