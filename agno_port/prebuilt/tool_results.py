"""From what tools return or raise to what their node returns. `explain` applies `handle_tool_errors`."""

from __future__ import annotations

import copy
import inspect
import json
from collections.abc import Collection
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from langchain_core.messages import RemoveMessage, ToolMessage, convert_to_messages
from langchain_core.tools import ToolException
from langchain_core.tools.base import TOOL_MESSAGE_BLOCK_TYPES
from pydantic import ValidationError

from agno_port.compat import interop
from agno_port.control import Command
from agno_port.prebuilt import tool_errors
from agno_port.state.messages import REMOVE_ALL_MESSAGES


class ToolInvocationError(ToolException):
    """The model's arguments do not fit the tool. The class name can reach a prompt, so it is LangGraph's."""

    def __init__(self, call: dict[str, Any], source: ValidationError, supplied: Collection[str]) -> None:
        self.tool_name, self.tool_kwargs, self.source = call["name"], call["args"], source
        # The model can do nothing about arguments that the graph supplies.
        self.filtered_errors = [e for e in source.errors() if e["loc"] and e["loc"][0] not in supplied]
        self.message = tool_errors.bad_arguments(call, self.filtered_errors)
        super().__init__(self.message)


def is_for_the_engine(error: Exception) -> bool:
    """An interrupt, a handoff, or a resume value that does not fit. No policy covers those."""
    kinds = interop.current()
    return isinstance(error, kinds.bubble_ups) or hasattr(error, kinds.invalid_resume_mark)


def explain(error: Exception, policy: Any, *, is_from_a_wrapper: bool = False) -> Any:
    """The text that tells the model about `error`. Raises it if `policy` does not cover it."""
    if not policy or is_for_the_engine(error):
        raise error
    if policy is True or isinstance(policy, str):
        return tool_errors.TOOL_FAILED.format(error=error) if policy is True else policy
    names_types = isinstance(policy, tuple) or _is_exception_type(policy)
    if not names_types and not callable(policy):
        raise ValueError(f"handle_tool_errors takes a bool, a text, exception types or a function: {policy}")
    # LangGraph does not look at the type of what leaves a wrapper.
    if not (is_from_a_wrapper or _is_among(error, policy if names_types else _accepted_by(policy))):
        raise error
    return tool_errors.TOOL_FAILED.format(error=error) if names_types else policy(error)


def _is_among(error: Exception, kinds: Any) -> bool:
    if isinstance(error, kinds):
        return True
    # An app may still name LangGraph's class.
    names = [kind.__name__ for kind in (kinds if isinstance(kinds, tuple) else (kinds,))]
    return isinstance(error, ToolInvocationError) and ToolInvocationError.__name__ in names


def _accepted_by(handler: Any) -> tuple[type, ...]:
    """A handler's first parameter says, by its annotation, which errors it is for."""
    first = next(iter(inspect.signature(handler).parameters), "")
    hint = get_type_hints(handler).get(first, Exception) if inspect.isroutine(handler) else Exception
    kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    if not all(map(_is_exception_type, kinds)):
        raise ValueError(f"Annotate a tool error handler with an exception type or a union of them: {hint}")
    return kinds


def _is_exception_type(thing: Any) -> bool:
    return isinstance(thing, type) and issubclass(thing, Exception)


class ResultRules:
    """The rules for one input: a list of messages is answered with a list, anything else under `key`."""

    def __init__(self, key: str, *, is_list: bool, is_bare_calls: bool) -> None:
        self._key = key
        self._is_list = is_list
        self._example = tool_errors.LIST_EXAMPLE if is_list or is_bare_calls else tool_errors.DICT_EXAMPLE

    def check(self, result: Any, call: dict[str, Any]) -> list[Any]:
        """The messages and Commands in a tool's result. Exactly one of them must answer `call`."""
        kinds: tuple[type[Any], ...] = (ToolMessage, *interop.current().commands)
        if isinstance(result, kinds):
            return [self._checked(result, call, must_answer=True)]
        if not isinstance(result, list):
            raise TypeError(tool_errors.BAD_RESULT.format(name=call["name"], kind=type(result)))
        if not all(isinstance(item, kinds) for item in result):
            raise TypeError(tool_errors.BAD_LIST.format(name=call["name"]))
        count = sum(_answers(message, call) for item in result for message in self._messages_in(item))
        if count != 1:
            raise ValueError(tool_errors.NOT_ONE_ANSWER.format(name=call["name"], count=count, id=call["id"]))
        return [self._checked(item, call, must_answer=False) for item in result]

    def combine(self, per_call: list[list[Any]]) -> Any:
        items = [item for results in per_call for item in results]
        if not any(isinstance(item, interop.current().commands) for item in items):
            return self._update(items)
        # Only one Command can leave for the parent, so those that just Send there become one.
        upward = [item for item in items if _only_sends_to_parent(item)]
        combined = [
            self._update([item]) if isinstance(item, ToolMessage) else item
            for item in items
            if not _only_sends_to_parent(item)
        ]
        if upward:
            sends = [send for command in upward for send in command.goto]
            combined.append(type(upward[0])(graph=Command.PARENT, goto=sends))
        return combined

    def _update(self, messages: list[Any]) -> Any:
        return messages if self._is_list else {self._key: messages}

    def _messages_in(self, item: Any) -> Any:
        if isinstance(item, ToolMessage):
            return [item]
        return item.update.get(self._key, []) if isinstance(item.update, dict) else []

    def _checked(self, item: Any, call: dict[str, Any], *, must_answer: bool) -> Any:
        if isinstance(item, ToolMessage):
            item.content = as_content(item.content)
            return item
        if not isinstance(item.update, (dict, list)):
            return item
        if isinstance(item.update, list) != self._is_list:
            text = tool_errors.DICT_UPDATE_FOR_LIST if self._is_list else tool_errors.LIST_UPDATE_FOR_DICT
            raise ValueError(text.format(key=self._key, update=item.update, name=call["name"]))
        command = copy.deepcopy(item)  # its messages get a name and an id, and the tool may reuse its own
        messages = convert_to_messages(command.update if self._is_list else self._messages_in(command))
        answers = [message for message in messages if _answers(message, call)]
        for answer in answers:
            answer.name = call["name"]
        clears_history = messages == [RemoveMessage(id=REMOVE_ALL_MESSAGES)]
        if must_answer and not answers and command.graph is None and not clears_history:
            raise ValueError(
                tool_errors.NO_ANSWER.format(name=call["name"], messages=messages, example=self._example)
            )
        return command


def _answers(message: Any, call: dict[str, Any]) -> bool:
    return isinstance(message, ToolMessage) and message.tool_call_id == call["id"]


def _only_sends_to_parent(item: Any) -> bool:
    if isinstance(item, ToolMessage) or item.graph != Command.PARENT or not isinstance(item.goto, list):
        return False
    return all(isinstance(target, interop.current().sends) for target in item.goto)


def as_content(content: Any) -> Any:
    is_blocks = isinstance(content, list) and all(
        isinstance(block, dict) and block.get("type") in TOOL_MESSAGE_BLOCK_TYPES for block in content
    )
    if is_blocks or isinstance(content, str):
        return content
    try:
        return json.dumps(content, ensure_ascii=False)
    except (TypeError, ValueError):
        return str(content)
