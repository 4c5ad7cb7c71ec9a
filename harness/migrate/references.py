"""What depends on LangGraph without an import statement, and so is listed rather than rewritten.

In code, that is names in strings and a saver's insides. Other files are requirements.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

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
_SAVER_DATA = ("storage", "writes", "blobs", "serde")
_LACKED = re.compile("|".join([*_SAVER_DATA, "a?(list|get|put|get_tuple|put_writes|copy_thread)"]))
_TABLES = ("checkpoints", "checkpoint_blobs", "checkpoint_writes", "writes")
_QUERY = re.compile(r"""(?i)^[\sf"']*(?:select\s[^;]*?\sfrom|delete\s+from|insert\s+into)\s+(\w+|\{)""")


def notes_on_code(usage: Usage) -> Iterator[Note]:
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
    yield from _on_saver_parts(usage)


def _on_saver_parts(usage: Usage) -> Iterator[Note]:
    """A rehearsal misses these in a tool, whose body a replay skips."""
    savers = {
        get_full_name_for_node(target)
        for node in usage.nodes
        if isinstance(node, cst.Assign | cst.AnnAssign) and isinstance(node.value, cst.Call)
        if (get_full_name_for_node(node.value) or "").endswith("MemorySaver")
        for target in (
            [one.target for one in node.targets] if isinstance(node, cst.Assign) else [node.target]
        )
    }
    for node in usage.nodes:
        if isinstance(node, cst.Attribute) and (name := get_full_name_for_node(node)):
            owner, part = name.rpartition(".")[0], node.attr.value
            is_known = owner in savers and _LACKED.fullmatch(part)
            is_likely = part in _SAVER_DATA and owner.lower().endswith(("saver", "checkpointer"))
            if (is_known or is_likely) and not _SAVER_METHOD.search(name):
                yield Note(usage.line_of(node), name, advice.SAVER_METHOD)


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


_REQUIREMENT_FILES = re.compile(
    r"(.*(requirements|constraints).*|requirements/.*)\.(txt|in)|.*/(pyproject\.toml|setup\.(cfg|py)|Pipfile"
    r"|environment.*\.ya?ml|tox\.ini|Dockerfile.*|(uv|poetry|pdm|Pipfile|requirements.*)\.lock|pylock\..*toml)"
)
SERVER_FILE = "langgraph.json"
_PYTHON_VERSION_FILES = (".python-version", ".tool-versions", "runtime.txt")
_DISTRIBUTIONS = "|".join(name.replace("_", "[-_]") for name in advice.PACKAGES)
_PARTS = r"langgraph[-_](checkpoint|prebuilt|store|runtime)[\w-]*"
_REQUIREMENT = re.compile(rf"(?<![\w./-])({_PARTS}|{_DISTRIBUTIONS})(?![\w./-])", re.I)
_ENGINE_REQUIREMENT = re.compile(r"(?<!tool\.)\bagno[-_]port\b", re.I)
_PROSE = re.compile(r"(^|\s)#.*|^\s*(description|keywords)\s*=.*")


def is_of_interest(path: Path) -> bool:
    return path.name in (SERVER_FILE, *_PYTHON_VERSION_FILES) or _lists_requirements(path)


def lines_of(content: bytes) -> list[str]:
    """Without comments. Names are ASCII, so this reads any encoding, such as PowerShell's UTF-16."""
    lines = content.replace(b"\0", b"").splitlines()
    return [without_prose(line.decode("ascii", "ignore")) for line in lines]


def without_prose(line: str) -> str:
    return _PROSE.sub("", line)


def is_lock_file(path: Path) -> bool:
    """Rye's `requirements.lock` is an ordinary list of requirements."""
    return path.name.startswith("pylock.") or (path.suffix == ".lock" and "requirements" not in path.name)


def requirements_in(lines: list[str]) -> list[Note]:
    return [
        Note(number, found[0], advice.REQUIREMENT)
        for number, line in enumerate(lines, 1)
        for found in _REQUIREMENT.finditer(line)
    ]


def notes_on_file(path: Path, content: bytes) -> Iterator[Note]:
    if _lists_requirements(path):
        notes = requirements_in(lines_of(content))
        yield from notes[:1] if is_lock_file(path) else notes


def requires_the_engine(path: Path, content: bytes) -> bool:
    return _lists_requirements(path) and any(map(_ENGINE_REQUIREMENT.search, lines_of(content)))


def _lists_requirements(path: Path) -> bool:
    in_folder = f"{path.parent.name}/" if path.parent.name == "requirements" else "./"
    return bool(_REQUIREMENT_FILES.fullmatch(in_folder + path.name))
