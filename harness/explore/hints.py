"""The words and numbers that the app's own code tests values against, read from its source."""

from __future__ import annotations

import ast
import contextlib
import itertools
import re
import string
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from hypothesis import strategies

from harness.explore import drawing, private_texts
from harness.explore.private_texts import is_secret
from harness.values.frozen import Frozen

_Definitions: TypeAlias = Mapping[str, list[ast.expr]]

_TEXT_TESTS = {"startswith", "endswith", "find", "rfind", "index", "count", "split", "rsplit", "partition"}
_PATTERN_TESTS = {"search", "match", "fullmatch", "findall", "finditer"}
# These give back much what they are given.
_PASSING_ON = {
    *("frozenset", "set", "tuple", "list", "sorted", "compile", "Decimal", "float", "int", "str", "Field"),
    *("lower", "upper", "casefold", "strip", "keys", "items"),
}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_LONGEST_WORD = 60
_MOST_VALUES = 40  # of one expression
_MOST_PATTERNS = 20
_EXAMPLES_OF_A_PATTERN = 6
_DEEPEST = 3  # names that lead to names
NUMBER = re.compile(r"\d+(?:\.\d+)?")


@dataclass(frozen=True)
class Hint:
    value: Frozen  # True if the code only asks whether there is something
    fields: frozenset[str] = frozenset()  # the keys, attributes and variables that it is tested against
    keys: frozenset[str] = frozenset()  # those of them that are keys of a dict
    mentions: frozenset[str] = frozenset()  # the texts and names in its function, such as a router's targets
    file: str = ""
    line: int = 0  # 0 for a declaration, which no run has to come to
    condition: int = 0  # the same for the tests that one `and` joins, and 0 outside any
    is_size: bool = False
    is_pattern: bool = False
    is_spare: bool = False  # one more text that matches its pattern

    @property
    def is_setting(self) -> bool:
        return "configurable" in self.fields


def hints_in(files: Sequence[str], scenario: Path) -> list[Hint]:
    """Not a text that may be a secret, which would end up in a scenario."""
    trees = {}
    for file in files:
        with contextlib.suppress(OSError, SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            trees[file] = ast.parse(Path(file).read_bytes())
    shared: defaultdict[str, list[ast.expr]] = defaultdict(list)
    secrets: set[Frozen] = set(private_texts.not_committed(trees, scenario))
    for tree in trees.values():
        for name, value, is_local in _definitions(tree, is_local=False):
            shared[name] += [] if is_local else [value]
            secrets.update(text for text in private_texts.held_by(value) if is_secret(name, text))
    found: list[Hint] = []
    patterns = itertools.count()
    for file, tree in trees.items():
        for scope in (tree, *(node for node in ast.walk(tree) if isinstance(node, _FUNCTIONS))):
            words = (getattr(one, "id", None) or getattr(one, "value", None) for one in ast.walk(scope))
            mentions = frozenset(word for word in words if isinstance(word, str) and scope is not tree)
            own = [replace(hint, file=file, mentions=mentions) for hint in _Reader(scope, shared).hints()]
            secrets.update(
                one.value
                for one in own
                if any(is_secret(name, one.value) for name in one.fields)
                or (not one.is_pattern and private_texts.looks_like_one(one.value))
            )
            own = [hint for hint in own if hint.value not in secrets]
            found += (hint for hint in own if not hint.is_pattern)
            for pattern in (one for one in own if one.is_pattern and next(patterns) < _MOST_PATTERNS):
                texts = _matching(pattern.value, own)
                found += (replace(pattern, value=text, is_spare=is_spare) for text, is_spare in texts)
    distinct = {(repr(hint.value), hint.file, hint.line, hint.fields): hint for hint in found}
    return [hint for hint in distinct.values() if hint.value not in secrets]


def around(number: float) -> list[float]:
    step = 1 if isinstance(number, int) else 0.01
    return [round(number + step, 6), number, round(number - step, 6)]


def is_number(value: object) -> bool:
    return type(value) in (int, float)


def _matching(pattern: str, near: list[Hint]) -> Iterator[tuple[str, bool]]:
    """Texts that match. One with a number in it comes again with each number that its function tests."""
    with contextlib.suppress(re.error):
        alphabet = "".join(
            sorted({*string.ascii_letters, *string.digits, *string.punctuation, " ", *pattern})
        )
        strategy = strategies.from_regex(re.compile(pattern), fullmatch=True, alphabet=alphabet)
        texts = drawing.examples(strategy, _EXAMPLES_OF_A_PATTERN, 0)
        yield from ((text, index > 0) for index, text in enumerate(texts))
        yield from ((word, False) for word in re.findall(r"(?<=[(|:])[\w -]{2,}(?=[|)])", pattern))
        numbers = (one for hint in near if is_number(hint.value) for one in around(hint.value))
        yield from (
            (NUMBER.sub(str(number), text, count=1), False) for number in numbers for text in texts[:1]
        )


def _definitions(node: ast.AST, *, is_local: bool) -> Iterator[tuple[str, ast.expr, bool]]:
    """Each name with a value that it is given. A loop's variable is given all that it goes through."""
    pairs: Iterable[tuple[object, ast.expr | None]] = ()
    if isinstance(node, ast.Assign):
        pairs = ((target, node.value) for target in node.targets)
    elif isinstance(node, ast.AnnAssign | ast.NamedExpr):
        pairs = [(node.target, node.value)]
    elif isinstance(node, ast.For | ast.comprehension):
        pairs = ((target, node.iter) for target in getattr(node.target, "elts", [node.target])[:1])
    elif isinstance(node, ast.arguments):
        pairs = zip((ast.Name(one.arg) for one in reversed(node.args)), reversed(node.defaults), strict=False)
    elif isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
    elif isinstance(node, ast.keyword):
        pairs = [(ast.Constant(node.arg), node.value)]
    for target, value in pairs:
        name = getattr(target, "id", None) or getattr(target, "attr", None) or getattr(target, "value", None)
        if isinstance(name, str) and value is not None:
            yield (
                name,
                value,
                is_local and isinstance(target, ast.Name) and not isinstance(node, ast.arguments),
            )
    for child in ast.iter_child_nodes(node):
        yield from _definitions(child, is_local=is_local or isinstance(node, _FUNCTIONS))


class _Reader:
    """The tests in one function, or at the top of one module."""

    def __init__(self, scope: ast.AST, shared: _Definitions) -> None:
        self._scope, self._shared = scope, shared
        self._own: defaultdict[str, list[ast.expr]] = defaultdict(list)
        for name, value, is_local in _definitions(scope, is_local=False):
            self._own[name] += [value] if is_local and isinstance(scope, _FUNCTIONS) else []

    def hints(self, node: ast.AST | None = None, condition: int = 0) -> Iterator[Hint]:
        for child in ast.iter_child_nodes(node or self._scope):
            if not isinstance(child, _FUNCTIONS):
                is_joined = isinstance(child, ast.BoolOp) and not condition
                own = child.lineno if is_joined else condition  # type: ignore[attr-defined]
                yield from (replace(hint, condition=own) for hint in self._in(child))
                yield from self.hints(child, own)

    def _in(self, node: ast.AST) -> Iterator[Hint]:
        match node:
            case ast.Compare(left, _, others):
                for one, other in itertools.permutations([left, *others], 2):
                    yield from self._tested(one, [other], node)
            case ast.Call(ast.Attribute(owner, name), [first, *rest]) if name in _PATTERN_TESTS:
                pattern, text = (
                    (first, rest[0]) if getattr(owner, "id", "") == "re" and rest else (owner, first)
                )
                found = self._tested(text, [pattern], node, longest=10 * _LONGEST_WORD)
                yield from (replace(hint, is_pattern=True) for hint in found if isinstance(hint.value, str))
            case ast.Call(ast.Attribute(owner, name), [first, *_]) if name in _TEXT_TESTS:
                yield from self._tested(owner, [first], node)
            case ast.Call(ast.Attribute(_, "add_conditional_edges"), [_, _, targets, *_]):
                yield from (Hint(value) for value in self._values(targets))
            case ast.Call(ast.Name("min" | "max"), [one, other]):
                yield from (*self._tested(one, [other], node), *self._tested(other, [one], node))
            case ast.Subscript(ast.Name("Literal"), values):
                yield from (Hint(value) for value in self._values(values))
            case ast.Subscript(whole, ast.Slice(lower, upper)):
                found = self._tested(whole, list(filter(None, (lower, upper))), node)
                yield from (
                    replace(one, value=abs(one.value), is_size=True) for one in found if is_number(one.value)
                )
            case ast.Call(ast.Attribute(_, "get"), [ast.Constant(str(key)), default]):
                found = self._tested(node, [default], node)
                yield from (replace(one, keys=frozenset([key])) for one in found if one.is_setting)
            case ast.Call(ast.Attribute(table, "get"), [key, *_]) | ast.Subscript(table, key):
                yield from () if isinstance(key, ast.Constant) else self._tested(key, [table], node)
            case ast.Match(subject, cases):
                cases_ = (one for case in cases for one in ast.walk(case.pattern))
                yield from self._tested(
                    subject, [one.value for one in cases_ if isinstance(one, ast.MatchValue)], node
                )
            case ast.If(test) | ast.IfExp(test) | ast.While(test) | ast.UnaryOp(ast.Not(), test):
                yield from self._asked_for(test)
            case ast.BoolOp(_, tests):
                yield from (hint for test in tests for hint in self._asked_for(test))

    def _asked_for(self, test: ast.expr) -> Iterator[Hint]:
        if not isinstance(test, ast.Compare | ast.BoolOp | ast.UnaryOp):
            yield from self._tested(test, [ast.Constant(True)], test)

    def _tested(
        self,
        subject: ast.expr,
        against: list[ast.expr],
        at: ast.expr | ast.stmt,
        longest: int = _LONGEST_WORD,
    ) -> Iterator[Hint]:
        names = set(self._names(subject, _DEEPEST))
        fields, keys = (
            frozenset(name for name, _ in names),
            frozenset(name for name, is_key in names if is_key),
        )
        values = (value for one in against for value in self._values(one))
        for value in itertools.islice(values, _MOST_VALUES if names else 0):
            if not isinstance(value, str) or 0 < len(value.strip()) <= longest:
                yield Hint(value, fields, keys, line=at.lineno, is_size="len" in fields and is_number(value))

    def _names(self, node: ast.AST, depth: int) -> Iterator[tuple[str, bool]]:
        for one in ast.walk(node):
            match one:
                case ast.Subscript(_, ast.Constant(str(key))) | ast.Call(
                    ast.Attribute(_, "get"), [ast.Constant(str(key)), *_]
                ):
                    yield key, True
                case ast.Attribute(_, name):
                    yield name, False
                case ast.Name(name):
                    yield name, False
                    for value in self._own.get(name, ()) if depth else ():
                        yield from self._names(value, depth - 1)

    def _values(self, node: ast.expr | None, depth: int = _DEEPEST) -> Iterator[Frozen]:
        inner: Iterable[ast.expr | None] = ()
        match node:
            case ast.Constant(str() | int() | float() | None as value):
                yield value
            case ast.UnaryOp(ast.USub(), operand):
                yield from (-one for one in self._values(operand, depth) if is_number(one))
            case ast.BinOp(left, ast.Mult() | ast.Add() as operator, right):
                for a, b in itertools.product(
                    *(filter(is_number, self._values(one, depth)) for one in (left, right))
                ):
                    yield a * b if isinstance(operator, ast.Mult) else a + b
            case ast.List(items) | ast.Tuple(items) | ast.Set(items) | ast.Dict(items):
                inner = items
            case ast.Attribute(owner, "value"):  # of an enum's member
                inner = [owner]
            case ast.Name(name) | ast.Attribute(_, name) | ast.Subscript(_, ast.Constant(str(name))) if depth:
                own = self._own.get(name) if isinstance(node, ast.Name) else None
                is_data = isinstance(node, ast.Subscript)
                for one in own or self._shared.get(name, []):
                    yield from (
                        found for found in self._values(one, depth - 1) if is_number(found) or not is_data
                    )
            case ast.Call(function, arguments, keywords):
                if getattr(function, "id", getattr(function, "attr", "")) in _PASSING_ON:
                    defaults = [one.value for one in keywords if one.arg == "default"]
                    inner = arguments[:1] or defaults or [getattr(function, "value", None)]
        for part in inner:
            yield from self._values(part, depth)
