"""The input of a ready-made agent's tool task in one form: the call that the model made.

Some releases of langgraph-prebuilt send the call with the state beside it, and others in a list, with
the injected arguments filled in. Only what is injected reaches the app, and the tool's request shows that.
"""

from __future__ import annotations

from collections.abc import Iterator

from harness.formats.trace import Run, Task
from harness.values.frozen import Frozen, kind_of


def as_sent(task: Task, run: Run, step_index: int) -> Frozen:
    match task.input if task.node == "tools" else None:
        case {"__type": "tool_call_with_context", "tool_call": call}:
            return [call]
        case [{"type": "tool_call", "id": call_id, "args": dict(given)} as call]:
            asked = (one["args"] for one in _model_calls(run, step_index) if one.get("id") == call_id)
            names = next(asked, given)
            return [call | {"args": {name: value for name, value in given.items() if name in names}}]
    return task.input


def _model_calls(run: Run, step_index: int) -> Iterator[Frozen]:
    """In the states around a step, newest first. A resumed run has none before its first step."""
    states = [step.state for step in run.steps[max(step_index - 1, 0) : step_index + 1]]
    for state in [*states, run.thread and run.thread["latest"]["values"]]:
        messages = state.get("messages") if isinstance(state, dict) else None
        for message in reversed(messages) if isinstance(messages, list) else ():
            if kind_of(message) == "message":
                yield from message.get("tool_calls", ())
