"""Moving one Python file's imports."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import libcst as cst

from harness.migrate import advice, behaves_as, references, statements
from harness.migrate.advice import Note
from harness.migrate.names import ENGINE, EXPORTS, MOVES, NEED_OUR_LOOP, is_within, movable_start
from harness.migrate.usage import NameUse, Statement, Usage, bound_by, imported_by, module_of


class CannotRewrite(Exception):
    """A file cannot be rewritten safely, and is left as it is."""

    def __init__(self, line: int, reason: str) -> None:
        super().__init__(reason)
        self.line = line


@dataclass
class Rewritten:
    """Lines are those of the file as it was given."""

    source: bytes
    notes: list[Note] = field(default_factory=list)
    langgraph_loops: list[int] = field(default_factory=list)  # lines that leave a graph to LangGraph
    need_our_loop: list[tuple[int, str]] = field(default_factory=list)  # names of ours, with their lines
    moves_a_builder: bool = False
    cells: list[tuple[int, int]] = field(default_factory=list)  # in a notebook: each line's cell and place

    def place_of(self, line: int) -> str:
        return "cell {}:{}".format(*self.cells[line - 1]) if self.cells else str(line)


def rewrite(source: bytes, version: str | None = None) -> Rewritten:
    """`version` is that of the LangGraph whose behaviour the code is to keep."""
    try:
        module = cst.parse_module(source)
        if source.endswith(b"\r"):  # a line's end to Python, which LibCST would drop
            module = module.with_changes(has_trailing_newline=True)
        plan = _Plan(Usage(module), Rewritten(source), version)
        if plan.statements:
            if module.bytes != source:
                raise CannotRewrite(1, "its layout would not survive a rewrite")
            plan.result.source = module.visit(_Transformer(plan)).bytes
    except cst.ParserSyntaxError as error:
        raise CannotRewrite(error.raw_line, "it does not parse as Python") from error
    except (SyntaxError, UnicodeError, cst.CSTValidationError) as error:
        raise CannotRewrite(1, f"it cannot be read as Python: {error}") from error
    except RecursionError as error:
        raise CannotRewrite(1, "an expression in it is nested too deeply") from error
    plan.result.notes = sorted(set(plan.result.notes))
    return plan.result


class _Plan:
    def __init__(self, usage: Usage, result: Rewritten, version: str | None) -> None:
        self.result, self.version = result, version
        self.calls: set[cst.CSTNode] = set()  # of the builders that move
        self.statements: dict[cst.CSTNode, list[Statement]] = {}  # what each import becomes
        self.respellings: dict[cst.CSTNode, dict[str, str]] = {}  # for uses through a module
        self._usage = usage
        self._added: set[tuple[cst.CSTNode, str]] = set()  # by block
        result.notes += references.notes_on_code(usage)
        for statement in usage.statements:
            if isinstance(statement.names, cst.ImportStar):
                self._plan_star(statement)
            else:
                self._plan_names(statement, statement.names)
        if version:
            for call, name in behaves_as.calls_from_elsewhere(usage, self.calls):
                result.notes.append(
                    Note(usage.line_of(call), f"{name}()", advice.on_unknown_builder(version))
                )

    def _plan_names(self, statement: Statement, aliases: Sequence[cst.ImportAlias]) -> None:
        by_home: dict[str | None, list[int]] = {}  # None for those that stay
        added: list[Statement] = []
        for position, alias in enumerate(aliases):
            dotted, home = imported_by(statement, alias), None
            if dotted in MOVES and _is_saver(dotted) and self._is_subclassed(statement, alias):
                self.result.notes.append(Note(self._usage.line_of(alias), dotted, advice.OWN_SAVER))
            elif dotted in MOVES and behaves_as.builder_in(dotted):
                uses = self._usage.uses_of(statement, alias)
                if not self._note_handed_on(uses):
                    home = MOVES[dotted]
                    self._note_moved(alias, dotted)
                    self._plan_calls(uses)
            elif dotted in MOVES or is_within(dotted, ENGINE):
                home = MOVES.get(dotted)
                self._note_moved(alias, dotted)
            elif _holds_movable_names(dotted):
                imports, is_still_needed = self._plan_module(statement, alias)
                added += imports
                if not is_still_needed:
                    continue
            elif advice.needs_langgraph(dotted):
                self._leave(alias, dotted)
            elif is_within(dotted, "langchain"):
                for use in self._usage.uses_of(statement, alias):
                    if advice.needs_langgraph(use.meant):
                        self._leave(use.node, use.meant)
            by_home.setdefault(home, []).append(position)
        if added or by_home != {None: list(range(len(aliases)))}:
            parts = [_from(home, statements.only(statement, held)) for home, held in by_home.items()]
            self.statements[statement] = parts + added

    def _plan_module(self, statement: Statement, alias: cst.ImportAlias) -> tuple[list[Statement], bool]:
        """Our imports that stand in for a module, and whether its own import has to stay."""
        uses, bound = self._usage.uses_of(statement, alias), bound_by(alias)
        own_savers = [use for use in uses if _is_saver(use.meant) and self._usage.is_base_class(use.node)]
        staying = own_savers + self._note_handed_on(uses)
        moving = {use: moved for use in uses if (moved := movable_start(use.meant)) and use not in staying}
        self._plan_calls(list(moving))
        for use in uses:
            if use in moving:
                self._note_moved(use.node, moving[use])
            elif use in own_savers:
                self.result.notes.append(Note(self._usage.line_of(use.node), use.meant, advice.OWN_SAVER))
            elif use not in staying:
                self._leave(use.node, use.meant)
        if not uses:
            self._leave(alias, imported_by(statement, alias))
        homes, is_done = (
            sorted({MOVES[moved] for moved in moving.values()}),
            0 < len(moving) == len(set(uses)),
        )
        keeps_name = is_done and len(homes) == 1 and bound != "langgraph"
        for use, moved in moving.items():
            self._respell(use, moved, bound if keeps_name else MOVES[moved])
        if keeps_name:
            return [statements.import_of(homes[0], bound)], False
        block = self._usage.parent_of(self._usage.parent_of(statement))
        new = [home for home in homes if (block, home) not in self._added]
        self._added.update((block, home) for home in new)
        return [statements.import_of(home) for home in new], not is_done

    def _plan_star(self, statement: Statement) -> None:
        """All that it gives is spelled out, used or not, since other files may import it from this one."""
        module = module_of(statement) or ""
        if module not in EXPORTS:
            if advice.needs_langgraph(f"{module}.*"):
                self._leave(statement, f"{module}.*")
            return
        stars = [module_of(one) for one in self._usage.statements if isinstance(one.names, cst.ImportStar)]
        names = self._usage.undefined_uses()
        uses = [
            NameUse(one, one.value, f"{module}.{one.value}") for one in names if one.value in EXPORTS[module]
        ]
        if self._note_handed_on(uses):
            return
        self._plan_calls(uses)
        undefined = {name.value for name in names}
        stays = bool(undefined.difference(*(EXPORTS.get(star or "", ()) for star in stars)))
        by_home: dict[str, list[str]] = {}
        for name in EXPORTS[module]:
            if not (stays and name in self._usage.names_from_the_engine()):
                by_home.setdefault(MOVES[f"{module}.{name}"], []).append(name)
            if name in undefined:
                self._note_moved(statement, name)
        if stays:
            self.result.notes.append(Note(self._usage.line_of(statement), f"{module}.*", advice.STAR))
        if by_home:
            moved_imports: list[Statement] = [
                statements.names_from(home, names) for home, names in by_home.items()
            ]
            self.statements[statement] = [statement] * stays + moved_imports

    def _note_handed_on(self, uses: list[NameUse]) -> list[NameUse]:
        """These keep LangGraph's import, and so its behaviour, and are listed on every run."""
        if self.version is None:
            return []
        found = [use for use in uses if use.meant in MOVES and behaves_as.is_handed_on(self._usage, use)]
        for use in found:
            line = self._usage.line_of(use.node)
            self.result.notes.append(Note(line, use.meant, advice.on_handing_on(self.version)))
            self.result.langgraph_loops.append(line)
        return found

    def _plan_calls(self, uses: list[NameUse]) -> None:
        for use in uses:
            if behaves_as.builder_in(use.meant) and (call := behaves_as.call_of(self._usage, use.node)):
                self.result.moves_a_builder = True
                self.calls.add(call)

    def _is_subclassed(self, statement: Statement, alias: cst.ImportAlias) -> bool:
        return any(self._usage.is_base_class(use.node) for use in self._usage.uses_of(statement, alias))

    def _respell(self, use: NameUse, moved: str, module: str) -> None:
        respelled = module + use.meant.removeprefix(moved.rpartition(".")[0])
        if respelled != use.written:
            self.respellings.setdefault(use.node, {})[use.written] = respelled

    def _note_moved(self, node: cst.CSTNode, dotted: str) -> None:
        if (name := dotted.rpartition(".")[2]) in NEED_OUR_LOOP:
            self.result.need_our_loop.append((self._usage.line_of(node), name))

    def _leave(self, node: cst.CSTNode, dotted: str) -> None:
        line = self._usage.line_of(node)
        advised = advice.WHOLE_MODULE if _holds_movable_names(dotted) else advice.on_name(dotted)
        self.result.notes.append(Note(line, dotted, advised))
        if advice.brings_langgraph_loop(dotted):
            self.result.langgraph_loops.append(line)


def _is_saver(dotted: str) -> bool:
    """A subclass of one is written against LangGraph's saver methods, which ours do not have."""
    return dotted.endswith("Saver")


def _holds_movable_names(dotted: str) -> bool:
    return any(name.startswith(f"{dotted}.") for name in MOVES)


def _from(home: str | None, statement: Statement) -> Statement:
    return statement if home is None else statement.with_changes(module=statements.dotted_node(home))


class _Transformer(cst.CSTTransformer):
    def __init__(self, plan: _Plan) -> None:
        self._plan = plan

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        if (becomes := self._plan.statements.get(original_node)) is not None:
            if not becomes:  # an earlier line of its block imports all that it needs
                return cst.RemoveFromParent()
            *others, last = (one.with_changes(semicolon=cst.MaybeSentinel.DEFAULT) for one in becomes)
            return cst.FlattenSentinel([*others, last.with_changes(semicolon=original_node.semicolon)])
        if respellings := self._plan.respellings.get(original_node):
            return _respelled(original_node, respellings)
        version = self._plan.version
        if version and original_node in self._plan.calls and not behaves_as.names_a_version(original_node):
            return behaves_as.with_version(updated_node, version)
        is_line = isinstance(original_node, cst.SimpleStatementLine)
        if is_line and any(statement in self._plan.statements for statement in original_node.body):
            return cst.FlattenSentinel(statements.as_lines(original_node, updated_node))
        return updated_node


def _respelled(node: Any, respellings: dict[str, str]) -> cst.BaseExpression:
    if isinstance(node, cst.BaseString):
        text = cst.Module([]).code_for_node(node)
        return cst.parse_expression(re.sub(r"[\w.]+", lambda name: respellings.get(name[0], name[0]), text))
    (dotted,) = respellings.values()
    return statements.dotted_node(dotted).with_changes(lpar=node.lpar, rpar=node.rpar)
