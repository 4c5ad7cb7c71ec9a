"""`compile(strict=True)`: errors for what is otherwise dropped or let through without a word."""

from __future__ import annotations

from typing import Any

from agno_port import dialect
from agno_port.runtime.scope import Scope
from agno_port.state.channels import ABSENT, Topic
from agno_port.state.conformance import conforms
from agno_port.state.schema import ROOT
from agno_port.state.updates import command_writes, commands_in


def check_result(scope: Scope, result: Any) -> None:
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


def refuse_route(scope: Scope, target: Any) -> Exception:
    return _refusal(scope, f"routed to the unknown node {target!r}")


def _refusal(scope: Scope, what: str) -> Exception:
    is_input = scope.task.node is scope.run.plan.entry
    who = "The input (node '__start__')" if is_input else f"Node '{scope.task.node.name}'"
    return dialect.invalid_update(f"{who} {what}")
