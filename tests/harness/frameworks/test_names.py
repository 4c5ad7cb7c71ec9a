"""Import contracts cannot see a name in a string, so this does."""

import ast
import functools
import re
from pathlib import Path

import harness

ROOT = Path(harness.__file__).parent
TOOLS = ("fuzz", "migrate", "threads")  # they work on the frameworks themselves

ENGINE_MODULE = re.compile(r"agno_port\.[\w.]*")
FOREIGN_NAME = re.compile(r"(langgraph|agno)\.(?!json$)[\w.]*|langgraph_\w+|__pregel\w*")


@functools.cache
def strings_in(path):
    nodes = ast.walk(ast.parse(path.read_bytes()))
    return [node for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def strings_like(pattern, *, outside):
    return [
        f"{path.relative_to(ROOT)}:{node.lineno}: {node.value}"
        for path in sorted(ROOT.rglob("*.py"))
        if path.relative_to(ROOT).parts[0] not in outside
        for node in strings_in(path)
        if pattern.fullmatch(node.value)
    ]


def test_only_frameworks_spells_a_name_of_langgraphs_or_agnos():
    assert strings_like(FOREIGN_NAME, outside=(*TOOLS, "frameworks")) == []
    assert strings_like(FOREIGN_NAME, outside=TOOLS)  # so the search does find such names


def test_no_module_of_the_engine_is_named_in_a_string():
    assert strings_like(ENGINE_MODULE, outside=TOOLS) == []


def test_the_table_of_names_imports_nothing_of_ours():
    for name in ("__init__.py", "names.py"):
        nodes = ast.walk(ast.parse((ROOT / "frameworks" / name).read_bytes()))
        imports = [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
        assert all(line.startswith("from typing import") for line in imports)
