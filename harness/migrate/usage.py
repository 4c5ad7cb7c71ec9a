"""How a Python file uses what it imports."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import libcst as cst
from libcst.helpers import get_full_name_for_node
from libcst.metadata import (
    ImportAssignment,
    MetadataWrapper,
    ParentNodeProvider,
    PositionProvider,
    Scope,
    ScopeProvider,
)

from harness.migrate.names import ENGINE, is_within

Statement = cst.Import | cst.ImportFrom


class NameUse(NamedTuple):
    """One place where an imported name is used."""

    node: cst.CSTNode  # a name with all its attributes, or an annotation in quotes
    written: str  # as in `g.StateGraph`
    meant: str  # as in `langgraph.graph.StateGraph`


def module_of(statement: Statement) -> str | None:
    """None for a plain `import`. A relative one begins with a dot."""
    if isinstance(statement, cst.Import):
        return None
    return "." * len(statement.relative) + (
        (statement.module and get_full_name_for_node(statement.module)) or ""
    )


def imported_by(statement: Statement, alias: cst.ImportAlias) -> str:
    module = module_of(statement)
    return alias.evaluated_name if module is None else f"{module}.{alias.evaluated_name}"


def bound_by(alias: cst.ImportAlias) -> str:
    return alias.evaluated_alias or alias.evaluated_name.partition(".")[0]


class Usage:
    """A parsed file, which can say where each of its imports is used."""

    def __init__(self, module: cst.Module) -> None:
        self._wrapper = MetadataWrapper(module, unsafe_skip_copy=True)
        self._positions = self._wrapper.resolve(PositionProvider)
        self._parents = self._wrapper.resolve(ParentNodeProvider)
        self.nodes = sorted(self._parents, key=self.line_of)
        self.statements = [node for node in self.nodes if isinstance(node, Statement)]

    @functools.cached_property
    def _scopes(self) -> Mapping[cst.CSTNode, Scope | None]:
        """The slowest analysis, which plain `from` imports do not need."""
        return self._wrapper.resolve(ScopeProvider)

    def line_of(self, node: cst.CSTNode) -> int:
        return self._positions[node].start.line if node in self._positions else 0

    def parent_of(self, node: cst.CSTNode) -> cst.CSTNode:
        return self._parents[node]

    def is_base_class(self, node: cst.CSTNode) -> bool:
        parent = self._parents[node]
        if isinstance(parent, cst.Subscript):
            return self.is_base_class(parent)
        return isinstance(parent, cst.Arg) and isinstance(self._parents[parent], cst.ClassDef)

    def uses_of(self, statement: Statement, alias: cst.ImportAlias) -> list[NameUse]:
        """Plain imports of one package bind the same name, and so share their uses."""
        scope, bound = self._scopes[statement], bound_by(alias)
        assert scope is not None
        is_plain = isinstance(statement, cst.Import) and not alias.asname
        meaning = bound if is_plain else imported_by(statement, alias)
        accesses = {
            access.node
            for home in (scope, scope.globals)  # the latter for a name declared global
            for assignment in home.assignments
            if isinstance(assignment, ImportAssignment)
            and is_within(assignment.name, bound)
            and (assignment.node is statement or (is_plain and home is scope))
            for access in assignment.references
        }
        # A notebook's cells need not run from the top down.
        accesses |= {access.node for access in scope.accesses[bound] if not access.referents}
        return [
            NameUse(node, written, meaning + written.removeprefix(bound))
            for access in sorted(accesses, key=self.line_of)
            for node, written in self._in_full(access, bound)
        ]

    def origins_of(self, node: cst.CSTNode) -> list[str | None]:
        """What the file imports as a name's first part. None stands for a definition of its own."""
        scope = self._scopes[node]
        assert scope is not None
        first = (get_full_name_for_node(node) or "").partition(".")[0]
        return [
            imported_by(statement, alias)
            for statement in self.statements
            if not isinstance(statement.names, cst.ImportStar)
            for alias in statement.names
            if bound_by(alias) == first
        ] or [None for _ in scope[first]]

    def undefined_uses(self) -> list[cst.Name]:
        """Only an `import *` can have supplied these."""
        return [
            access.node
            for scope in set(self._scopes.values())
            for access in (scope.accesses if scope else ())
            if isinstance(access.node, cst.Name) and not access.referents and access.node.value[:2] != "__"
        ]

    def names_from_the_engine(self) -> set[str]:
        return {
            bound_by(alias)
            for statement in self.statements
            if is_within(module_of(statement) or "", ENGINE)
            and not isinstance(statement.names, cst.ImportStar)
            for alias in statement.names
        }

    def _in_full(self, node: cst.CSTNode, bound: str) -> Iterator[tuple[cst.CSTNode, str]]:
        if isinstance(node, cst.BaseString):
            text = cst.Module([]).code_for_node(node)
            yield from ((node, found[0]) for found in re.finditer(rf"(?<![\w.]){bound}\b(\.\w+)*", text))
            return
        while isinstance(parent := self._parents[node], cst.Attribute) and parent.value is node:
            node = parent
        yield node, get_full_name_for_node(node) or bound
