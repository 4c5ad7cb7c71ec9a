"""Digests of the app's source that layout, comments, docstrings, annotations and imports do not change.

They are taken of the syntax tree, since bytecode differs between Python versions. An import is left out of
the tree and counts through what it binds, so it can move, or name another home of the same thing.
"""

from __future__ import annotations

import ast
import functools
import hashlib
import importlib.util
import linecache
import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from types import CodeType

from harness.patching.frames import is_app_code

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_LEFT_OUT = ("returns", "type_comment", "type_params", "kind", "ctx")
_MOST_MODULES = 2000
_URL = re.compile(r"\w+://(?:[^/@]*@)?([^/:?]*)[:\d]*([^?]*)")  # its host and its path


@dataclass
class Source:
    """What a piece of code is, and what it refers to."""

    digest: str
    names: dict[str, set[tuple[str, ...]]] = field(
        default_factory=dict
    )  # each with the attributes read off it
    attributes: set[str] = field(default_factory=set)  # of anything
    texts: set[str] = field(default_factory=set)
    imports: dict[str, tuple[str, str | None]] = field(default_factory=dict)  # to a module, and a name in it


def digest(data: bytes | str) -> str:
    return hashlib.sha256(data if isinstance(data, bytes) else ascii(data).encode()).hexdigest()[:12]


@functools.cache
def of_function(code: CodeType, file: str, package: str) -> Source:
    """Without its name and its decorators, which show in the objects around it."""
    nodes = [
        node
        for node in _definitions(file).get(code.co_firstlineno, ())
        if getattr(node, "name", "<lambda>") == code.co_name
    ]
    if not nodes:  # it was generated, or typed in
        return Source(digest(_bytecode(code)), {name: {()} for name in (*_names_in(code), *code.co_freevars)})
    parts: list[ast.AST] = []
    for node in nodes:  # several, for lambdas on one line
        parts += [node.args, *(node.body if isinstance(node.body, list) else [node.body])]
    source = _source(parts, package, f"{type(nodes[0]).__name__}")
    outer = {*_names_in(code), *code.co_freevars, *source.imports}
    source.names = {name: chains for name, chains in source.names.items() if name in outer}
    return source


@functools.cache
def of_class(name: str, file: str, package: str) -> Source:
    """Its fields and constants. Methods count one by one, where they are used."""
    classes = [node for node in ast.walk(_tree(file)) if isinstance(node, ast.ClassDef) and node.name == name]
    fields = (one for node in classes for one in node.body if not isinstance(one, _FUNCTIONS))
    return _source(list(fields), package)


@functools.cache
def of_assignments(name: str, file: str, package: str) -> Source | None:
    """The values that a module's own statements assign to a name."""
    values = [
        node.value
        for node in _statements(_tree(file))
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value is not None
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        if isinstance(target, ast.Name) and target.id == name
    ]
    return _source(list(values), package) if values else None


@functools.cache
def of_module(name: str) -> str:
    """The digest of one of the app's modules, loaded or not, and of all of them that it imports."""
    found, waiting = dict[str, str](), [name]
    while waiting and len(found) < _MOST_MODULES:
        if (module := waiting.pop()) not in found and (file := file_of(module)):
            is_package = os.path.basename(file) == "__init__.py"
            source = _source(_tree(file).body, module if is_package else module.rpartition(".")[0])
            found[module] = source.digest
            for home, inner in source.imports.values():
                waiting += [home, f"{home}.{inner}"]
    return digest(str(sorted(found.values())))


def literals_in(file: str) -> Iterator[str | bytes | float]:
    """Its texts and numbers, and the pieces of its URLs. Not 0 or a boolean, which any library has anyway."""
    for node in ast.walk(_tree(file)):
        value = node.value if isinstance(node, ast.Constant) else None
        if value and isinstance(value, str | bytes | int | float) and value is not True:
            yield value
            if isinstance(value, str) and (url := _URL.match(value)):
                yield from filter(None, url.groups())


def app_folders() -> list[str]:
    """Those that its imports start from, in Python's order."""
    return [folder for folder in map(os.path.abspath, sys.path) if is_app_code("", folder)]


def file_of(module: str) -> str | None:
    """That of one of the app's modules. Nothing is imported to find it."""
    for folder in sys.path:
        start = os.path.join(folder, *module.split("."))
        for file in (os.path.join(start, "__init__.py"), f"{start}.py"):
            if is_app_code(module, file) and os.path.isfile(file):
                return file
    return None


def modules_beside(module: str, file: str) -> Iterator[str]:
    """The modules in the same package or folder, and below it."""
    package = module if os.path.basename(file) == "__init__.py" else module.rpartition(".")[0]
    start = os.path.dirname(file)
    for folder, folders, files in os.walk(start):
        folders[:] = sorted(
            one for one in folders if os.path.isfile(os.path.join(folder, one, "__init__.py"))
        )
        above = [package, *os.path.relpath(folder, start).split(os.sep)]
        for name in sorted(one.removesuffix(".py") for one in files if one.endswith(".py")):
            yield ".".join(part for part in (*above, name) if part not in ("", ".", "__init__"))


@functools.cache
def _tree(file: str) -> ast.Module:
    try:
        return ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])
    except SystemError as error:
        # Python 3.11 has one count of the depth for all threads, and a collection may have let another parse.
        if "recursion depth mismatch" not in str(error):
            raise
        return _tree(file)


@functools.cache
def _definitions(file: str) -> dict[int, list[ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda]]:
    """By the line at which a code object says that it starts."""
    found: dict[int, list[ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda]] = {}
    for node in ast.walk(_tree(file)):
        if isinstance(node, _FUNCTIONS):
            found.setdefault([*getattr(node, "decorator_list", ()), node][0].lineno, []).append(node)
    return found


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, (*_FUNCTIONS, ast.ClassDef, ast.expr)):
            yield child
            yield from _statements(child)


def _source(nodes: Iterable[ast.AST], package: str, kind: str = "") -> Source:
    source, words = Source(""), [kind]

    def add(node: object, chain: tuple[str, ...] = ()) -> None:
        if isinstance(node, list):
            words.append("[")
            for item in node:
                add(item)
            words.append("]")
        elif isinstance(node, ast.Import | ast.ImportFrom):
            source.imports.update(_bound_by(node, package))
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            pass  # a docstring
        elif isinstance(node, ast.Attribute):
            source.attributes.add(node.attr)
            words.append(f".{node.attr}")
            add(node.value, (node.attr, *chain))
        elif isinstance(node, ast.AST):
            if isinstance(node, ast.Name):
                source.names.setdefault(node.id, set()).add(chain)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                source.texts.add(node.value)
            words.append(f"({type(node).__name__}")
            for name, value in ast.iter_fields(node):
                is_hint = name == "annotation" and isinstance(node, ast.arg)
                if not (name in _LEFT_OUT or is_hint or value is None or value == []):
                    words.append(name)
                    add(value)
            words.append(")")
        else:
            words.append(ascii(node))

    add(list(nodes))
    source.digest = digest(" ".join(words))
    return source


def _bound_by(
    node: ast.Import | ast.ImportFrom, package: str
) -> Iterator[tuple[str, tuple[str, str | None]]]:
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            relative = "." * node.level + (node.module or "")
            try:
                home = importlib.util.resolve_name(relative, package)
            except ImportError:  # as the statement itself will find
                home = relative
            yield alias.asname or (alias.name if alias.name != "*" else f"{home}.*"), (home, alias.name)
        else:
            top = alias.name.partition(".")[0]
            yield alias.asname or top, (alias.name if alias.asname else top, None)
            yield alias.name, (alias.name, None)  # no variable has this name, but the module counts


def _names_in(code: CodeType) -> set[str]:
    inner = (one for one in code.co_consts if isinstance(one, CodeType))
    return set(code.co_names).union(*map(_names_in, inner))


def _bytecode(code: CodeType) -> str:
    constants = [_bytecode(one) if isinstance(one, CodeType) else repr(one) for one in code.co_consts]
    return str([code.co_code, code.co_names, constants])
