"""A run's input, with its messages named as the state will name them."""

from __future__ import annotations

import copy
from typing import Any

from agno_port.runtime.run import Run
from agno_port.state.message_ids import MakeId, with_ids
from agno_port.state.messages import new_id
from agno_port.state.schema import ROOT, is_model


def named_input(run: Run) -> Any:
    input, keys = run.input, run.plan.message_keys
    if not keys or not run.plan.habits.names_merged_messages_early or isinstance(input, run.dialect.commands):
        return input
    if ROOT in keys:
        return with_ids(input, keys[ROOT], _ids_from_run_id(run, ROOT))
    given = (
        input
        if isinstance(input, dict)
        else {key: getattr(input, key) for key in keys if hasattr(input, key)}
    )
    named = {key: with_ids(given[key], keys[key], _ids_from_run_id(run, key)) for key in keys if key in given}
    if all(named[key] is given[key] for key in named):
        return input
    if isinstance(input, dict):
        return {**input, **named}
    if not is_model(type(input)):
        return input
    input = copy.copy(input)
    for key, value in named.items():
        object.__setattr__(input, key, value)
    return input


def _ids_from_run_id(run: Run, key: str) -> MakeId | None:
    """A client that chose the run's id can tell what its messages will be called before it hears back."""
    run_id = None if run.is_nested else run.config["configurable"].get("run_id")
    if run_id is None or not run.plan.habits.names_input_from_run_id:
        return None
    import uuid

    try:
        namespace = uuid.UUID(str(run_id))
    except ValueError:
        return None
    held = run.machine.values.get(key)
    messages = held if isinstance(held, list) else ()
    taken = {one.get("id") if isinstance(one, dict) else getattr(one, "id", None) for one in messages}

    def make(position: int) -> str:
        id = str(uuid.uuid5(namespace, f"input:{key}:{position}"))
        return new_id() if id in taken else id  # a reused run id must not replace an earlier message

    return make
