"""Values that engines and releases hold in different forms, brought into one before they are compared.

Written messages (`as_written`). From LangGraph 1.2.25 on, and on our engine, a write's messages get their
ids, and its texts and (role, text) pairs become messages, before the write can be observed. Older releases
leave that to the reducer. A graph's input is a write too, and newer releases of langchain-core name its
messages as they are made. The step's state is the same either way, and still shows every id and its links.

The input of a prebuilt agent's tool task (`as_sent`). Some releases of langgraph-prebuilt send the call with
the state beside it, and others in a list, with the injected arguments filled in. Only what is injected
reaches the app, and the tool's request shows that.

A saver's ids and times in the target's result (`with_checkpoints_named`). Each stands for a place in the
threads' histories, which is the same in every run.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Collection, Iterator

from harness.formats.trace import Run, Task, Trace, with_nested
from harness.values.frozen import TAG, Frozen, class_of, kind_of, map_text
from harness.values.ids import has_generated_id, is_message_dict

_HUMAN, _AI, _SYSTEM = ({TAG: f"message:{kind}Message"} for kind in ("Human", "AI", "System"))
_BY_ROLE: dict[str, dict[str, Frozen]] = {
    "human": _HUMAN,
    "user": _HUMAN,
    "ai": _AI,
    "assistant": _AI,
    "system": _SYSTEM,
    "developer": _SYSTEM | {"additional_kwargs": {"__openai_role__": "developer"}},
}
_OVERWRITE = "__overwrite__"


def with_checkpoints_named(trace: Trace) -> Trace:
    names = {text: f"<{name}>" for name, text in trace.generated.items()}
    generated = re.compile("|".join(map(re.escape, names)))
    result = map_text(trace.result, lambda text: generated.sub(lambda found: names[found[0]], text))
    return dataclasses.replace(trace, result=result)


def message_keys(run: Run) -> set[str]:
    """The keys that hold a list of messages at some point, in this run or in one that it calls."""
    runs = [inner for _, inner in with_nested("", [run])]
    states = [step.state for inner in runs for step in inner.steps]
    states += [inner.thread["latest"]["values"] for inner in runs if inner.thread]
    return {
        key
        for state in states
        if isinstance(state, dict)
        for key, held in state.items()
        if isinstance(held, list) and held and kind_of(held[-1]) == "message"
    }


def as_written(writes: Frozen, keys: Collection[str]) -> Frozen:
    """`writes` by key, without the ids that an engine may have added. `keys` are those that hold messages."""
    if not isinstance(writes, dict):
        return writes
    return {key: _write(value, key in keys) for key, value in writes.items()}


def _write(value: Frozen, holds_messages: bool) -> Frozen:
    if isinstance(value, list):
        return [_item(item, holds_messages) for item in value]
    if kind_of(value) == "writes":
        return value | {"items": [_write(one, holds_messages) for one in value["items"]]}
    if kind_of(value) == "dataclass" and class_of(value) == "Overwrite":
        return value | {"value": _write(value.get("value"), holds_messages)}
    if isinstance(value, dict) and value.keys() == {_OVERWRITE}:
        return {_OVERWRITE: _write(value[_OVERWRITE], holds_messages)}
    return _item(value, holds_messages)


def _item(item: Frozen, holds_messages: bool) -> Frozen:
    if holds_messages:
        match item["items"] if kind_of(item) == "tuple" else item:
            case str(text):
                return _HUMAN | {"content": text}
            case [str(role), content] if role in _BY_ROLE:
                return _BY_ROLE[role] | {"content": content}
    if not isinstance(item, dict) or not (item.get("id") is None or has_generated_id(item)):
        return item
    is_message = holds_messages and kind_of(item) == "message" and class_of(item) != "RemoveMessage"
    if is_message or is_message_dict(item):
        return {name: field for name, field in item.items() if name != "id"}
    return item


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
