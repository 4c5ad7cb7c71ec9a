"""Splitting an import statement between modules, with its layout and comments."""

from __future__ import annotations

import re
from collections.abc import Sequence

import libcst as cst

_PRAGMA = re.compile(r"#\s*(noqa|type:|pylint:|pyright:)")  # these speak of each line that comes of theirs
_NO_COMMA = cst.MaybeSentinel.DEFAULT
_NO_SPACE = cst.SimpleWhitespace("")


def dotted_node(dotted: str) -> cst.Name | cst.Attribute:
    parent, _, name = dotted.rpartition(".")
    return cst.Attribute(dotted_node(parent), cst.Name(name)) if parent else cst.Name(name)


def import_of(module: str, alias: str | None = None) -> cst.Import | cst.ImportFrom:
    parent, _, name = module.rpartition(".")
    if alias == name and parent:
        return names_from(parent, [name])
    asname = cst.AsName(cst.Name(alias)) if alias not in (None, module) else None
    return cst.Import([cst.ImportAlias(dotted_node(module), asname)])


def names_from(module: str, names: Sequence[str]) -> cst.ImportFrom:
    return cst.ImportFrom(dotted_node(module), [cst.ImportAlias(cst.Name(name)) for name in names])


def only(statement: cst.Import | cst.ImportFrom, positions: Sequence[int]) -> cst.Import | cst.ImportFrom:
    """The statement with some of its names. Each takes along the comments between it and the next."""
    assert not isinstance(statement.names, cst.ImportStar)
    names, final = [statement.names[position] for position in positions], statement.names[-1]
    if isinstance(statement, cst.ImportFrom) and statement.lpar and positions[0] != 0:
        opening = _without_remarks(statement.lpar.whitespace_after)
        statement = statement.with_changes(lpar=cst.LeftParen(opening))
    if (last := names[-1]) is final:
        return statement.with_changes(names=names)
    if not (isinstance(statement, cst.ImportFrom) and statement.rpar):
        return statement.with_changes(names=[*names[:-1], last.with_changes(comma=_NO_COMMA)])

    assert isinstance(last.comma, cst.Comma)
    gap, closing = last.comma.whitespace_after, statement.rpar.whitespace_before
    if isinstance(final.comma, cst.Comma) and not final.comma.whitespace_after.empty:
        closing = final.comma.whitespace_after
    if isinstance(gap, cst.ParenthesizedWhitespace) and isinstance(closing, cst.ParenthesizedWhitespace):
        closing = gap.with_changes(indent=closing.indent, last_line=closing.last_line)
    else:
        closing = gap if _comments_of(gap) else _without_remarks(closing)
    has_comma = isinstance(final.comma, cst.Comma) or _comments_of(last.comma)
    comma = last.comma.with_changes(whitespace_after=_NO_SPACE) if has_comma else _NO_COMMA
    return statement.with_changes(
        names=[*names[:-1], last.with_changes(comma=comma)], rpar=cst.RightParen(closing)
    )


def as_lines(old: cst.SimpleStatementLine, new: cst.SimpleStatementLine) -> list[cst.CSTNode]:
    """A line for each statement that one has become. Comments whose names have gone are put above."""
    lost = [cst.Comment(text) for text in _comments_of(old) if text not in _comments_of(new)]
    above = [*new.leading_lines, *(cst.EmptyLine(comment=comment) for comment in lost)]
    if not new.body:
        remark = new.trailing_whitespace.comment
        return [*above, *([cst.EmptyLine(comment=remark)] if remark else [])]
    if len(old.body) > 1:
        return [new.with_changes(leading_lines=above)]
    ending = _without_remark(new.trailing_whitespace)
    others = (cst.SimpleStatementLine([one], trailing_whitespace=ending) for one in new.body[1:])
    return [new.with_changes(body=new.body[:1], leading_lines=above), *others]


def _comments_of(node: cst.CSTNode) -> list[str]:
    if isinstance(node, cst.Comment):
        return [node.value]
    return [comment for child in node.children for comment in _comments_of(child)]


def _without_remarks(space: cst.BaseParenthesizableWhitespace) -> cst.BaseParenthesizableWhitespace:
    if not isinstance(space, cst.ParenthesizedWhitespace):
        return space
    return space.with_changes(first_line=_without_remark(space.first_line), empty_lines=[])


def _without_remark(ending: cst.TrailingWhitespace) -> cst.TrailingWhitespace:
    is_kept = ending.comment and _PRAGMA.search(ending.comment.value)
    return ending if is_kept else cst.TrailingWhitespace(newline=ending.newline)
