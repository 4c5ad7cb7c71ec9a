"""What a model is told when a tool call goes wrong, and how that is counted in the metrics.

The texts end up in prompts, so each must equal LangGraph's byte for byte: a migrated app has to send its
model the same request. The second group are exception messages, which `handle_tool_errors=True` quotes to
the model.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from agno_port import metrics

UNKNOWN_TOOL = "Error: {name} is not a valid tool, try one of [{known}]."
TOOL_FAILED = "Error: {error!r}\n Please fix your mistakes."
BAD_ARGUMENTS = (
    "Error invoking tool '{name}' with kwargs {arguments} with error:\n {problems}\n"
    " Please fix the error and try again."
)

BAD_RESULT = "Tool {name} returned unexpected type: {kind}"
BAD_LIST = "Tool {name} returned a list with invalid element types: expected all Command or ToolMessage"
NOT_ONE_ANSWER = (
    "Tool {name} returned a list with {count} messages bound to tool_call_id {id!r}; "
    "expected exactly one terminating ToolMessage."
)
DICT_UPDATE_FOR_LIST = (
    "Tools can provide a dict in Command.update only when using dict with '{key}' key as ToolNode input, "
    "got: {update} for tool '{name}'"
)
LIST_UPDATE_FOR_DICT = (
    "Tools can provide a list of messages in Command.update only when using list of messages as ToolNode "
    "input, got: {update} for tool '{name}'"
)
NO_ANSWER = (
    "Expected to have a matching ToolMessage in Command.update for tool '{name}', got: {messages}. "
    "Every tool call (LLM requesting to call a tool) in the message history MUST have a corresponding "
    "ToolMessage. You can fix it by modifying the tool to return `Command(update={example}, ...)`."
)
LIST_EXAMPLE = '[ToolMessage("Success", tool_call_id=tool_call_id), ...]'
DICT_EXAMPLE = f'{{"messages": {LIST_EXAMPLE}}}'


def bad_arguments(call: Mapping[str, Any], errors: Iterable[Mapping[str, Any]]) -> str:
    """The text for arguments that do not fit a tool. `errors` are as pydantic lists them."""
    problems = "\n".join(f"{'.'.join(map(str, error['loc']))}: {error['msg']}" for error in errors)
    return BAD_ARGUMENTS.format(name=call["name"], arguments=call["args"], problems=problems)


# A model can make up any number of names, and each label costs memory for good.
UNKNOWN_LABEL = "(unknown)"


def count(tool: str, kind: str) -> None:
    """Count a failed call. `tool` is a name that the app declared, or `UNKNOWN_LABEL`."""
    if metrics.active:
        metrics.active.tool_errors.labels(tool, kind).inc()
