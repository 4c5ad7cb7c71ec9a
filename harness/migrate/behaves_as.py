"""Keeping an older LangGraph's behaviour: each call that builds a graph or a `ToolNode` names its version."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst
from libcst.helpers import get_full_name_for_node

from agno_port.compat.versions import CHANGES, NEWEST, OLDEST, flags_of, release_of
from harness.migrate.names import BUILDERS, ENGINE, is_within
from harness.migrate.usage import NameUse, Usage
from harness.versions import installed_versions

_KEYWORD = "behaves_as"
_TYPE_TESTS = ("isinstance", "issubclass", "cast")


def version_to_keep() -> str | None:
    """The installed LangGraph's, unless the engine behaves so anyway."""
    installed = installed_versions()
    if (version := installed.get("langgraph")) is None:
        return None
    version = max(version, OLDEST, key=release_of)
    # 1.0.0 and 1.0.1 accept a later langgraph-prebuilt, and then behave as 1.0.2 does.
    change = CHANGES["tool errors end the run"]
    if release_of(installed.get("langgraph-prebuilt", "0")) >= release_of(change):
        version = max(version, change, key=release_of)
    return None if flags_of(version) == NEWEST else version


def builder_in(dotted: str) -> str | None:
    name = dotted.rpartition(".")[2]
    return name if name in BUILDERS else None


def call_of(usage: Usage, node: cst.CSTNode) -> cst.Call | None:
    parent = usage.parent_of(node)
    if isinstance(parent, cst.Subscript) and parent.value is node:  # as in `StateGraph[State](State)`
        return call_of(usage, parent)
    return parent if isinstance(parent, cst.Call) and parent.func is node else None


def is_handed_on(usage: Usage, use: NameUse) -> bool:
    """Whether a builder may be called where the keyword cannot be added, as by a subclass or a `partial`."""
    if not builder_in(use.meant) or isinstance(use.node, cst.BaseString) or call_of(usage, use.node):
        return False
    node = use.node
    if isinstance(usage.parent_of(node), cst.Attribute):  # as in `entrypoint.final`
        return False
    while not isinstance(node, cst.Annotation | cst.BaseSmallStatement | cst.BaseStatement):
        node = usage.parent_of(node)
        if isinstance(node, cst.Call):
            return (get_full_name_for_node(node) or "").rpartition(".")[2] not in _TYPE_TESTS
    return not isinstance(node, cst.Annotation | cst.TypeAlias)


def calls_from_elsewhere(usage: Usage, known: set[cst.CSTNode]) -> Iterator[tuple[cst.Call, str]]:
    """Of a builder's name that another of the app's files may have passed on."""
    for call in usage.nodes:
        if not isinstance(call, cst.Call) or call in known or names_a_version(call):
            continue
        name = builder_in(get_full_name_for_node(call) or "")
        # Many a script's main function has that name.
        if name and (name != "entrypoint" or isinstance(usage.parent_of(call), cst.Decorator)):
            origins = usage.origins_of(call.func)
            if not origins or not all(_is_settled(origin) for origin in origins):
                yield call, name


def _is_settled(origin: str | None) -> bool:
    """Defined in the file itself, or by a library. LangChain has a `create_react_agent` of its own."""
    return origin is None or is_within(origin, ENGINE, "langgraph") or origin.startswith("langchain")


def names_a_version(call: cst.Call) -> bool:
    return any(argument.keyword and argument.keyword.value == _KEYWORD for argument in call.args)


def with_version(call: cst.Call, version: str) -> cst.Call:
    """The keyword comes last, on a line of its own if the argument before it has one."""
    tight = cst.SimpleWhitespace("")
    added = cst.Arg(cst.SimpleString(f'"{version}"'), cst.Name(_KEYWORD), cst.AssignEqual(tight, tight))
    if not call.args:
        return call.with_changes(args=[added])
    *others, last = call.args
    if isinstance(last.value, cst.GeneratorExp) and not last.value.lpar:
        last = last.with_changes(
            value=last.value.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
        )
    comma = last.comma if isinstance(last.comma, cst.Comma) else None
    before = _space_after(others[-1]) if others else call.whitespace_before_args
    after = _space_after(last)
    gap: cst.BaseParenthesizableWhitespace = cst.SimpleWhitespace(" ")
    if isinstance(before, cst.ParenthesizedWhitespace) and isinstance(after, cst.ParenthesizedWhitespace):
        # A comment stays with its argument.
        gap = before.with_changes(first_line=after.first_line, empty_lines=[])
        after = after.with_changes(first_line=cst.TrailingWhitespace())
    if comma:
        added = added.with_changes(comma=comma.with_changes(whitespace_after=after))
    else:
        added = added.with_changes(whitespace_after_arg=after)
    last = last.with_changes(
        comma=(comma or cst.Comma()).with_changes(whitespace_after=gap), whitespace_after_arg=tight
    )
    return call.with_changes(args=[*others, last, added])


def _space_after(argument: cst.Arg) -> cst.BaseParenthesizableWhitespace:
    if isinstance(argument.comma, cst.Comma) and not argument.comma.whitespace_after.empty:
        return argument.comma.whitespace_after
    return argument.whitespace_after_arg
