"""Tasks that an overlap plan starts before their step.

Such a task gets the label that it will have when it falls due, so its calls are matched as usual. Its place
is not known until then. It gets a provisional one, which `with_final_places` replaces once the run is over.
"""

from __future__ import annotations

import itertools
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from harness.formats.outcome import Outcome
from harness.formats.trace import EARLY, Address, Place, Task
from harness.values.frozen import Frozen

_steps = itertools.count(EARLY)


@dataclass(eq=False)
class EarlyTask:
    task: Task
    place: Place
    final: Place | None = None  # once it has fallen due


# In an early task's context: its run's tracer, and the task with its place.
running: ContextVar[tuple[object, Task, Place] | None] = ContextVar("early_task", default=None)


def provisional_address(run: Address) -> Address:
    return [*run, next(_steps), 0]


def without_the_abandoned(outcome: Outcome, tasks: list[EarlyTask]) -> Outcome:
    """That a stage may have begun when an earlier one fails or pauses is the price of a plan.

    So its calls and its printed text only get a remark. A file or a row that it wrote still counts.
    """
    trace, left = outcome.trace, [one for one in tasks if not one.final]
    if not (
        left and any(run.error or run.is_paused or run.steps[-1].is_left for run in trace.runs if run.steps)
    ):
        return outcome

    def counts(label: str | None) -> bool:
        return not any(f"{label}/".startswith(f"{one.place.task}/") for one in left)

    outcome.overlap.abandoned = list(dict.fromkeys(one.task.node for one in left))
    if trace.written:
        trace.written.printed = {
            label: text for label, text in trace.written.printed.items() if counts(label)
        }
    return replace(
        outcome,
        problems=[one for one in outcome.problems if one.kind == "unused" or counts(one.place.task)],
        made=[one for one in outcome.made if counts(one.place.task)],
    )


def with_final_places(outcome: Frozen, tasks: list[EarlyTask]) -> None:
    """Change the places in an outcome's plain data."""
    finals = {tuple(one.place.address): one.final for one in tasks if one.final}
    depths = {len(address) for address in finals}
    pending: list[Any] = [outcome] if finals else []
    seen = set()
    while pending:
        if id(value := pending.pop()) in seen:
            continue
        seen.add(id(value))
        address = value.get("address") if type(value) is dict else None
        if type(address) is list and all(type(index) is int for index in address):
            for depth in depths:
                if final := finals.get(tuple(address[:depth])):
                    value["address"] = [*final.address, *address[depth:]]
                    if len(address) <= depth + 1:  # otherwise the step is a nested graph's
                        value["step"] = final.step
        pending += [
            part for part in (value.values() if type(value) is dict else value) if type(part) in (dict, list)
        ]
