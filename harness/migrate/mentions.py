"""Files that are not rewritten but name LangGraph: requirements, notebooks and its server's settings."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from harness.migrate import advice
from harness.migrate.advice import Note

_REQUIREMENT_FILES = re.compile(
    r"(.*(requirements|constraints).*|requirements/.*)\.(txt|in)|.*/(pyproject\.toml|setup\.(cfg|py)|Pipfile"
    r"|environment.*\.ya?ml|tox\.ini|Dockerfile.*|(uv|poetry|pdm|Pipfile)\.lock)"
)
_SERVER_FILE = "langgraph.json"
_DISTRIBUTIONS = "|".join(name.replace("_", "[-_]") for name in advice.PACKAGES)
_PARTS = r"langgraph[-_](checkpoint|prebuilt|store|runtime)[\w-]*"
_REQUIREMENT = re.compile(rf"(?<![\w./-])({_PARTS}|{_DISTRIBUTIONS})(?![\w./-])", re.I)
_PROSE = re.compile(r"(^|\s)#.*|^\s*(description|keywords)\s*=.*")
_IN_A_CELL = re.compile(
    rf"\b(?:from|import|install\s.*?)\s*\b((?:{_DISTRIBUTIONS}|langchain\.agents)\b[\w.]*)"
)


def is_of_interest(path: Path) -> bool:
    return path.suffix == ".ipynb" or path.name == _SERVER_FILE or _lists_requirements(path)


def notes_on(path: Path, content: bytes) -> Iterator[Note]:
    # The names are ASCII, so this reads any encoding, the UTF-16 of PowerShell's `pip freeze >` too.
    lines = [line.decode("ascii", "ignore") for line in content.replace(b"\0", b"").splitlines()]
    if path.name == _SERVER_FILE:
        yield Note(1, _SERVER_FILE, advice.SERVER_FILE)
    elif path.suffix == ".ipynb":
        for number, line in enumerate(lines, 1):
            for name in dict.fromkeys(_IN_A_CELL.findall(line.replace("\\n", " "))):
                yield Note(number, name, advice.NOTEBOOK)
    elif _lists_requirements(path):
        notes = [
            Note(number, found[0], advice.REQUIREMENT)
            for number, line in enumerate(lines, 1)
            for found in _REQUIREMENT.finditer(_PROSE.sub("", line))
        ]
        yield from notes[:1] if path.suffix == ".lock" else notes


def _lists_requirements(path: Path) -> bool:
    in_folder = f"{path.parent.name}/" if path.parent.name == "requirements" else "./"
    return bool(_REQUIREMENT_FILES.fullmatch(in_folder + path.name))
