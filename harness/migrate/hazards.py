"""Code that depends on LangGraph without an import statement: names in strings, and a saver's insides."""

from __future__ import annotations

import re
from collections.abc import Iterator

import libcst as cst
from libcst.helpers import get_full_name_for_node

from harness.migrate import advice
from harness.migrate.advice import Note
from harness.migrate.names import NOT_TAKEN
from harness.migrate.usage import Usage

_DOTTED = re.compile(r"\w+([.:]\w*)*")
_FILE_ENDINGS = (".json", ".db", ".sqlite", ".log", ".png", ".md", ".py", ".txt", ".yaml", ".com", ".dev")
_TAKE_A_PACKAGE = ("import_module", "__import__", "find_spec", "importorskip", "version")
_SAVER_METHOD = re.compile(
    r"(saver|checkpointer)\.a?(list|get|put)$|(saver|checkpoint|memory)\w*\.a?(get_tuple|put_writes)$", re.I
)
_TABLES = ("checkpoints", "checkpoint_blobs", "checkpoint_writes", "writes")
_QUERY = re.compile(r"""(?i)^[\sf"']*(?:select\s[^;]*?\sfrom|delete\s+from|insert\s+into)\s+(\w+|\{)""")


def notes_on(usage: Usage) -> Iterator[Note]:
    texts = {
        node: node.raw_value if isinstance(node, cst.SimpleString) else cst.Module([]).code_for_node(node)
        for node in usage.nodes
        if isinstance(node, cst.SimpleString | cst.FormattedString | cst.FormattedStringText)
    }
    # A table's name may be filled in, from a list elsewhere in the file.
    tables = {*_TABLES, "{"} if _TABLES[0] in texts.values() else {*_TABLES}
    for node, text in texts.items():
        if _names_langgraph(text) and ("." in text or _is_given_as_a_package(usage, node)):
            yield Note(usage.line_of(node), f'"{text}"', advice.on_text(text))
        elif tables.intersection(_QUERY.findall(text)):
            yield Note(usage.line_of(node), "SQL", advice.TABLES)
    for call in usage.nodes:
        if isinstance(call, cst.Call):
            yield from _on_call(call, usage.line_of(call))


def _on_call(call: cst.Call, line: int) -> Iterator[Note]:
    called = get_full_name_for_node(call) or ""
    if _SAVER_METHOD.search(called):
        yield Note(line, f"{called}()", advice.SAVER_METHOD)
    for keyword in (argument.keyword.value for argument in call.args if argument.keyword):
        if keyword == "serde" and "Saver" in called:
            yield Note(line, f"{called}(serde=...)", advice.SERDE)
        elif keyword in NOT_TAKEN.get(called.rpartition(".")[2], ()):
            yield Note(line, f"{called}({keyword}=...)", advice.KEYWORD)


def _names_langgraph(text: str) -> bool:
    return bool(_DOTTED.fullmatch(text)) and advice.needs_langgraph(text) and not text.endswith(_FILE_ENDINGS)


def _is_given_as_a_package(usage: Usage, text: cst.CSTNode) -> bool:
    """The bare word is as often a label."""
    call = usage.parent_of(usage.parent_of(text))
    called = get_full_name_for_node(call) if isinstance(call, cst.Call) else None
    return (called or "").rpartition(".")[2] in _TAKE_A_PACKAGE
