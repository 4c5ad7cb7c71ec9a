"""Code that depends on LangGraph without an import statement: names in strings, and a saver's methods."""

from __future__ import annotations

import re
from collections.abc import Iterator

import libcst as cst
from libcst.helpers import get_full_name_for_node

from harness.migrate import advice
from harness.migrate.advice import Note
from harness.migrate.usage import Usage

_DOTTED = re.compile(r"\w+([.:]\w*)*")
_FILE_ENDINGS = (".json", ".db", ".sqlite", ".log", ".png", ".md", ".py", ".txt", ".yaml", ".com", ".dev")
_TAKE_A_PACKAGE = ("import_module", "__import__", "find_spec", "importorskip", "version")
_SAVER_METHOD = re.compile(
    r"(saver|checkpointer)\.a?(list|get|put)$|(saver|checkpoint|memory)\w*\.a?(get_tuple|put_writes)$", re.I
)


def notes_on(usage: Usage) -> Iterator[Note]:
    for node in usage.nodes:
        if isinstance(node, cst.SimpleString | cst.FormattedStringText):
            text = node.raw_value if isinstance(node, cst.SimpleString) else node.value
            if _names_langgraph(text) and ("." in text or _is_given_as_a_package(usage, node)):
                yield Note(usage.line_of(node), f'"{text}"', advice.on_text(text))
        elif isinstance(node, cst.Call):
            called = get_full_name_for_node(node) or ""
            if _SAVER_METHOD.search(called):
                yield Note(usage.line_of(node), f"{called}()", advice.SAVER_METHOD)
            elif "Saver" in called and any(one.keyword and one.keyword.value == "serde" for one in node.args):
                yield Note(usage.line_of(node), f"{called}(serde=...)", advice.SERDE)


def _names_langgraph(text: str) -> bool:
    return bool(_DOTTED.fullmatch(text)) and advice.needs_langgraph(text) and not text.endswith(_FILE_ENDINGS)


def _is_given_as_a_package(usage: Usage, text: cst.CSTNode) -> bool:
    """The bare word is as often a label."""
    call = usage.parent_of(usage.parent_of(text))
    called = get_full_name_for_node(call) if isinstance(call, cst.Call) else None
    return (called or "").rpartition(".")[2] in _TAKE_A_PACKAGE
