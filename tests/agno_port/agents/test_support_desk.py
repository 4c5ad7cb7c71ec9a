"""Its parity is checked with the other examples, by `agno-port check fixtures`."""

import ast

from tests import ROOT


def packages_used_by(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            for alias in node.names:
                parts = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                yield parts[0]
                for module in (
                    ROOT.joinpath(*parts[:end]).with_suffix(".py") for end in (-1, None) if parts[1:]
                ):
                    if parts[0] == "fixtures" and module.exists():
                        yield from packages_used_by(module)


def test_neither_the_desk_on_handoffs_nor_the_modules_it_shares_import_langgraph():
    used = set(packages_used_by(ROOT / "fixtures/support_desk/on_handoffs.py"))

    assert {"agno_port", "langchain_openai", "sqlite3"} <= used
    assert "langgraph" not in used
