"""Turning what a node and its routers returned into their task's writes and routes.

An unknown key is dropped, and a route to an unknown node is logged and ignored, as in LangGraph. With
`compile(strict=True)` both are errors, and so is a write of the wrong type.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

from agno_port.compat import interop
from agno_port.control import END, START, Command
from agno_port.errors import InvalidUpdateError, ParentCommand
from agno_port.graph import entrypoints
from agno_port.graph.plan import Branch
from agno_port.runtime.scope import TaskScope
from agno_port.runtime.thread import graph_path
from agno_port.state.channels import ABSENT, Topic
from agno_port.state.schema import ROOT
from agno_port.state.type_checks import conforms
from agno_port.state.updates import command_writes, commands_in, writes_in


def take_result(scope: TaskScope, result: Any) -> None:
    task, plan = scope.task, scope.run.plan
    if task.caller is not None:
        task.result = result
    elif type(result) is dict and task.node.takes_as_it_is(result):
        task.writes += result.items()
    elif plan.is_entrypoint:
        task.writes += entrypoints.writes_of(result)
    elif result is not None:
        _take_any_result(scope, result)
    if plan.message_keys:
        writes, task.writes = task.writes, []  # none is saved if a message is malformed
        task.writes = plan.writes_with_ids(writes)
    if plan.is_strict and task.caller is None and not plan.is_entrypoint:
        _check_strictly(scope, result)
    task.has_returned = True


def router_input(scope: TaskScope, branch: Branch, result: Any) -> Any:
    view = scope.run.machine.router_view(scope.task, branch.reader)
    if branch.sees_unknown_keys and isinstance(view, dict) and isinstance(result, dict):
        return {**result, **view}
    return view


def take_route(scope: TaskScope, branch: Branch, choice: Any) -> None:
    if type(choice) is str:  # the usual case: one node, or the end
        name = branch.ends.get(choice) if branch.ends else choice
        if name == END:
            return
        if type(name) is str and (node := scope.run.plan.routes.get(name)):
            scope.task.goto += (node,)
            return
    kinds = interop.current().sends
    targets = choice if isinstance(choice, (list, tuple)) else [choice]
    if branch.ends:
        targets = [target if isinstance(target, kinds) else branch.ends[target] for target in targets]
    if any(target is None or target == START for target in targets):
        raise ValueError(f"The router of '{scope.task.node.name}' did not return a valid destination")
    if any(isinstance(target, kinds) and target.node == END for target in targets):
        raise interop.invalid_update("A router cannot Send to END; return END itself")
    _go(scope, targets)


def claim_command(scope: TaskScope, error: Exception) -> Any:
    """The Command that a graph called by this task sent up to it. Anything else is raised again."""
    if isinstance(error, interop.current().parent_commands) and scope.task.caller is None:
        command, namespace = error.args[0], scope.namespace
        if command.graph in (namespace, graph_path(namespace), scope.task.node.name):
            return command if scope.run.plan.is_entrypoint else dataclasses.replace(command, graph=None)
    raise error


def _check_strictly(scope: TaskScope, result: Any) -> None:
    try:
        check_result(scope, result)
    except InvalidUpdateError:
        scope.task.reset()  # or its writes would be saved as those of a finished task
        raise


def _take_any_result(scope: TaskScope, result: Any) -> None:
    commands = commands_in(result)
    for command in commands:
        if command.graph == Command.PARENT:
            upward = dataclasses.replace(command, graph=_caller_namespace(scope.namespace))
            if scope.run.is_nested:
                upward = interop.current().export(upward)
            raise interop.current().error(ParentCommand)(upward)
    scope.task.writes += writes_in(result, scope.task.node.writable)
    sends = interop.current().sends
    if isinstance(result, sends):
        _go(scope, [result])
    for command in commands:
        targets = [command.goto] if isinstance(command.goto, (str, *sends)) else command.goto
        _go(scope, (target for target in targets if isinstance(target, (str, *sends))))


def _go(scope: TaskScope, targets: Iterable[Any]) -> None:
    task, plan, kinds = scope.task, scope.run.plan, interop.current().sends
    sends = []
    for target in targets:
        if isinstance(target, kinds):
            sends.append(target)
            if target.node not in plan.nodes:
                _ignore(scope, target.node)
        elif target != END:
            if (name := plan.routes.get(f"{target}")) is None:
                _ignore(scope, target)
            else:
                task.goto += (name,)
    if sends:
        task.sends = [*task.sends, *sends]


def _ignore(scope: TaskScope, target: Any) -> None:
    import logging

    if scope.run.plan.checks_routes:
        scope.task.reset()
        raise refuse_route(scope, target)
    source = scope.task.node.name
    logging.getLogger("agno_port").warning("Ignoring the route from %r to unknown node %r", source, target)


def _caller_namespace(namespace: str) -> str:
    parts = namespace.split("|")[:-1]
    while parts and parts[-1].isdigit():
        parts.pop()
    return "|".join(parts)


def check_result(scope: TaskScope, result: Any) -> None:
    """Call it once the result's writes are in the task."""
    task, plan = scope.task, scope.run.plan
    commands = commands_in(result)
    parts = result if commands and isinstance(result, (list, tuple)) else [result]
    keys = [key for part in parts if isinstance(part, dict) and ROOT not in plan.channels for key in part]
    keys += [key for command in commands for key, _ in command_writes(command)]
    for key in keys:
        if key not in task.node.writable:
            raise _refusal(
                scope, f"wrote the unknown key {key!r}; it may write {', '.join(task.node.writable)}"
            )

    # A reducer may take writes of any type, so there it is the outcome that must fit.
    written = {key for key, _ in task.writes}
    values = scope.run.machine.preview(task, written - plan.plain_keys)
    outcomes = [
        *((key, values.get(key, ABSENT)) for key in written - plan.plain_keys),
        *(w for w in task.writes if w[0] in plan.plain_keys),
    ]
    for key, value in outcomes:
        channel = plan.channels[key]
        hint = list[channel.typ] if isinstance(channel, Topic) else channel.typ  # type: ignore[name-defined]
        if value is not ABSENT and not conforms(value, hint):
            shown = hint.__name__ if isinstance(hint, type) else hint
            raise _refusal(scope, f"wrote {value!r:.80} to {key!r}, which is declared as {shown}")


def refuse_route(scope: TaskScope, target: Any) -> Exception:
    return _refusal(scope, f"routed to the unknown node {target!r}")


def _refusal(scope: TaskScope, what: str) -> Exception:
    is_input = scope.task.node is scope.run.plan.entry
    who = "The input (node '__start__')" if is_input else f"Node '{scope.task.node.name}'"
    return interop.invalid_update(f"{who} {what}")
