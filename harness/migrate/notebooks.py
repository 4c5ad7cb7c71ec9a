"""Moving a notebook's imports.

A name is imported in one cell and used in another, so the cells are joined into one module, rewritten, and
cut apart again. What only IPython understands is masked meanwhile, by a string that stands as a statement.
A `%%writefile` cell belongs to the module that it writes.
"""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

import libcst as cst

from harness.migrate import advice, notebook_json, references
from harness.migrate.advice import Note
from harness.migrate.names import BUILDERS
from harness.migrate.notebook_json import Cell
from harness.migrate.rewriter import CannotRewrite, Rewritten, rewrite

_MARK = "\U000f0a60"  # a character for private use
_MASK = re.compile(rf"#'{_MARK}(\d+)'#|'{_MARK}(\d+)';?")
_BETWEEN_CELLS = f"'{_MARK}'"
_INDENTED = f"if '{_MARK}':"  # IPython lets a cell start with an indent
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)")

_TIMED = re.compile(r"[ \t]*(%time[ \t]+)(?=[^-\s%!])")  # before a statement
_MAGIC = re.compile(
    r"[ \t]*(?:[\w.,()\[\] ]+=[ \t]*(?=[%!]))?"
    r"((?:[%!?]|(?:pip|conda|uv|cd|ls|pwd|cat|mkdir|env|run)[ \t]+[^=\s]|[\w.*]+\?+(?=\s*$))[^\r\n]*)"
)
_CELL_MAGIC = re.compile(r"\s*%%(\w+)(.*)")
_ON_PYTHON = ("time", "timeit", "capture", "prun", "debug", "python", "python3")
_ON_PROSE = ("markdown", "html", "latex", "svg", "javascript", "js")
_PYTHON_FILE = re.compile(r"""[^\s"']+\.py\b""")
_INSTALL = re.compile(r"\b(pip3?|conda|mamba|micromamba|uv|poetry)\b.*\b(install|add)\b")
_IMPORT = re.compile(rf"\b(?:from|import)\s+((?:{'|'.join(advice.PACKAGES)})\b[\w.]*)")
_BUILDER = re.compile(rf"\b({'|'.join(BUILDERS)})\(")


@dataclass
class _Masks:
    """The texts that masks stand for."""

    texts: list[str] = field(default_factory=list)

    def over(self, line: str, start: int, end: int, joint: str = "") -> str:
        self.texts.append(line[start:end])
        return f"{line[:start]}'{_MARK}{len(self.texts) - 1}'{joint}{line[end:]}"

    def lifted(self, code: str) -> str:
        return _MASK.sub(lambda found: self.texts[int(found[1] or found[2])], code)


def rewrite_notebook(content: bytes, version: str | None = None) -> Rewritten:
    try:
        cells = notebook_json.code_cells(text := content.decode())
    except (ValueError, RecursionError) as error:
        raise CannotRewrite(1, f"it cannot be read as a notebook: {error}") from error
    result, masks = Rewritten(content), _Masks()
    modules: dict[str, dict[Cell, list[str]]] = {}
    for cell in cells:
        lines, module = _lines_of(cell), _module_of(cell)
        masked = None if module is None else _masked(lines, masks)
        if masked is not None:
            modules.setdefault(module or "", {})[cell] = masked
        for number, subject, advised in _left_in(lines, masked, module, version):
            result.cells.append((cell.number, number))
            result.notes.append(Note(len(result.cells), subject, advised))
    sources = {
        cell: masks.lifted(code)
        for module in modules.values()
        for cell, code in _rewritten_together(module, version, result)
    }
    result.source = notebook_json.with_sources(text, sources).encode()
    return result


def install_commands(content: bytes) -> Iterator[tuple[str, str]]:
    """Each line of one, with its place."""
    for cell in notebook_json.code_cells(content.decode()):
        for number, line in _installing(_lines_of(cell)):
            yield f"cell {cell.number}:{number}", line


def _lines_of(cell: Cell) -> list[str]:
    """With one more line end."""
    return _LINE.findall(cell.source + _ending_of(cell.source))


def _module_of(cell: Cell) -> str | None:
    """Empty for the notebook's own. None if the cell holds no Python."""
    magic = _CELL_MAGIC.match(cell.source)
    if magic is None or magic[1] in _ON_PYTHON:
        return ""
    file = _PYTHON_FILE.search(magic[2]) if magic[1] in ("writefile", "file") else None
    return file[0] if file else None


def _masked(lines: list[str], masks: _Masks) -> list[str] | None:
    """None if it is no Python even so. A line that parses is none of IPython's, whatever it starts with."""
    lines = lines.copy()
    while (number := _first_error(lines)) is not None:
        if not _mask(lines, number, masks):  # LibCST also knows the syntax of later Pythons
            for other in range(len(lines)):
                _mask(lines, other, masks)
            try:
                cst.parse_module(_as_code(lines))
            except (cst.ParserSyntaxError, cst.CSTValidationError, UnicodeError, RecursionError):
                return None
            break
    return lines


def _mask(lines: list[str], number: int, masks: _Masks) -> bool:
    line = lines[number]
    if timed := _TIMED.match(line):
        lines[number] = masks.over(line, *timed.span(1), ";")
    elif magic := _MAGIC.match(line):
        lines[number] = masks.over(line, *magic.span(1))
        while line.rstrip().endswith("\\") and (number := number + 1) < len(lines):
            line = lines[number]  # it becomes a comment, since its indent means nothing
            lines[number] = "#" + masks.over(line, 0, len(line.rstrip("\r\n")), "#")
    return bool(timed or magic)


def _first_error(lines: list[str]) -> int | None:
    with warnings.catch_warnings(action="ignore"):  # of escapes in the user's strings
        try:
            ast.parse(_as_code(lines))
        except (SyntaxError, ValueError, RecursionError) as error:
            number = (getattr(error, "lineno", None) or 1) - 1 - len(_opening(lines))
            return max(0, min(number, len(lines) - 1))
    return None


def _opening(lines: list[str]) -> list[str]:
    first = next((line for line in lines if line.strip() and not line.lstrip().startswith("#")), "")
    return [_INDENTED + _ending_of(first)] * first[:1].isspace()


def _ending_of(text: str) -> str:
    return str(["\n", *re.findall(r"\r\n?|\n", text)][-1])


def _as_code(lines: list[str]) -> str:
    return "".join([*_opening(lines), *lines])


def _rewritten_together(
    module: dict[Cell, list[str]], version: str | None, result: Rewritten
) -> Iterator[tuple[Cell, str]]:
    """Adds what is found to `result`."""
    before, code = len(result.cells), ""
    for cell, lines in module.items():
        code += _BETWEEN_CELLS + _ending_of(lines[-1]) + _as_code(lines)
        result.cells += [(cell.number, max(1, one)) for one in range(-len(_opening(lines)), len(lines) + 1)]
    found = rewrite(code.encode(), version)
    result.notes += [note._replace(line=before + note.line) for note in found.notes]
    result.langgraph_loops += [before + line for line in found.langgraph_loops]
    result.need_our_loop += [(before + line, name) for line, name in found.need_our_loop]
    result.moves_a_builder |= found.moves_a_builder
    pieces = re.split(rf"{_BETWEEN_CELLS}(?:\r\n?|\n)(?:{_INDENTED}(?:\r\n?|\n))?", found.source.decode())
    for cell, piece in zip(module, pieces[1:], strict=True):
        yield cell, piece.removesuffix(_ending_of(cell.source))


def _installing(lines: list[str]) -> Iterator[tuple[int, str]]:
    is_continued = False
    for number, line in enumerate(lines, 1):
        command = references.without_prose(line.rstrip())
        is_shell = _MAGIC.match(line) or lines[0].startswith("%%")
        if is_continued or (is_shell and _INSTALL.search(command)):
            yield number, command
            is_continued = command.endswith("\\")


def _left_in(
    lines: list[str], masked: list[str] | None, module: str | None, version: str | None
) -> Iterator[Note]:
    """In the lines of a cell that the rewriter does not see."""
    if (magic := _CELL_MAGIC.match("".join(lines))) and magic[1] in _ON_PROSE:
        return
    for number, line in _installing(lines):
        yield from (note._replace(line=number) for note in references.requirements_in([line]))
    advised = advice.CELL if masked is None and module is not None else advice.MAGIC
    for number, line in enumerate(lines, 1):
        if masked is None or (masked[number - 1] != line and not _TIMED.match(line)):
            code = references.without_prose(line)
            names = _IMPORT.findall(code) + (
                _BUILDER.findall(code) if version and "behaves_as" not in code else []
            )
            yield from (Note(number, name, advised) for name in names)
