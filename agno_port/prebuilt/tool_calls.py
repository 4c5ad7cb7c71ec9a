"""The tool calls of one `ToolNode` run. Only making a call differs between sync and async."""

from __future__ import annotations

import asyncio
import functools
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables.config import ensure_config, get_executor_for_config
from langchain_core.tools import BaseTool
from pydantic import ValidationError

from agno_port.compat import interop
from agno_port.prebuilt import tool_errors
from agno_port.prebuilt.injection import Injection, ToolCallRequest, runtime_for
from agno_port.prebuilt.tool_results import ResultRules, ToolInvocationError, explain, is_for_the_engine
from agno_port.prebuilt.unheard import ainvoke_tool, invoke_tool
from agno_port.runtime.context import ambient_config

Call = dict[str, Any]


@dataclass
class _Attempt:
    tool: BaseTool | None
    call: Call
    result: Any = None
    answer: Any = None  # a message or a Command, or a list of them


class ToolCalls:
    """Finds the calls in a `ToolNode`'s input, makes them side by side, and combines their results."""

    def __init__(
        self,
        input: Any,
        config: Any,
        *,
        tools: Mapping[str, BaseTool],
        injections: Mapping[str, Injection],
        messages_key: str,
        error_policy: Any,
        singles_out_bad_arguments: bool,
        wrappers: tuple[Any, Any],
    ) -> None:
        self._wrap, self._awrap = wrappers
        self._tools, self._injections = tools, injections
        self._key, self._error_policy = messages_key, error_policy
        self._singles_out_bad_arguments = singles_out_bad_arguments
        self._config = ensure_config(config or dict(ambient_config() or {}))  # type: ignore[arg-type]
        configurable = self._config["configurable"]
        self._runtime: Any = configurable.get(interop.current().keys.runtime)
        if self._runtime is None:
            raise ValueError("A ToolNode runs only inside a graph: add it as a node, or call it from one")

        is_list = is_bare_calls = False
        if isinstance(input, dict) and input.get("__type") == "tool_call_with_context":
            self._calls, self._state, is_bare_calls = [input["tool_call"]], input["state"], True
        elif isinstance(input, list) and isinstance(input[-1], dict) and input[-1].get("type") == "tool_call":
            read_state = configurable.get(interop.current().keys.read_state) or dict
            self._calls, self._state, is_bare_calls = input, read_state(), True
        else:
            self._calls, self._state = _latest_calls(input, messages_key), input
            is_list = isinstance(input, list)
        self._results = ResultRules(messages_key, is_list=is_list, is_bare_calls=is_bare_calls)

    def run(self, *, is_on_a_worker: bool) -> Any:
        """A tool never runs on the app's own thread, whose event loop or database session it could upset."""
        if len(self._calls) == 1:
            make = copy_context().run if is_on_a_worker else _on_a_new_thread
            return self._results.combine([make(self._make, self._calls[0])])
        with get_executor_for_config(self._config) as pool:
            return self._results.combine(list(pool.map(self._make, self._calls)))

    async def arun(self) -> Any:
        return self._results.combine(await asyncio.gather(*map(self._amake, self._calls)))

    def _make(self, call: Call) -> list[Any]:
        request = self._request(call)
        execute = functools.partial(self._execute, request.runtime.config)
        if self._wrap is None:
            return _listed(execute(request))
        try:
            return _listed(self._wrap(request, execute))
        except Exception as error:
            return [_failed(call, explain(error, self._error_policy, is_from_a_wrapper=True))]

    async def _amake(self, call: Call) -> list[Any]:
        if self._wrap is not None and self._awrap is None:
            return self._make(call)
        request = self._request(call)
        execute = functools.partial(self._aexecute, request.runtime.config)
        if self._awrap is None:
            return _listed(await execute(request))
        try:
            return _listed(await self._awrap(request, execute))
        except Exception as error:
            return [_failed(call, explain(error, self._error_policy, is_from_a_wrapper=True))]

    def _request(self, call: Call) -> ToolCallRequest:
        runtime = runtime_for(
            call,
            self._config,
            self._state,
            self._runtime,
            tools=list(self._tools.values()),
            execution_info=self._runtime.execution_info,
            server_info=getattr(self._runtime, "server_info", None),
        )
        return ToolCallRequest(call, self._tools.get(call["name"]), self._state, runtime)

    def _execute(self, config: Any, request: ToolCallRequest) -> Any:
        with self._attempt(request) as attempt:
            if attempt.tool is not None:
                attempt.result = invoke_tool(attempt.tool, attempt.call, config)
        return attempt.answer

    async def _aexecute(self, config: Any, request: ToolCallRequest) -> Any:
        with self._attempt(request) as attempt:
            if attempt.tool is not None:
                attempt.result = await ainvoke_tool(attempt.tool, attempt.call, config)
        return attempt.answer

    @contextmanager
    def _attempt(self, request: ToolCallRequest) -> Iterator[_Attempt]:
        """Prepare the call, let the block make it, and turn its result or error into the answer."""
        call = request.tool_call
        if request.tool is None:
            if call["name"] in self._tools:
                # The model may be shown this, so it reads as on LangGraph.
                raise TypeError(f"Tool {call['name']} is not registered with ToolNode")
            tool_errors.count(tool_errors.UNKNOWN_LABEL, "unknown_tool")
            text = tool_errors.UNKNOWN_TOOL.format(name=call["name"], known=", ".join(self._tools))
            yield _Attempt(None, call, answer=_failed(call, text))
            return
        # `tools_by_name` is the app's to add to.
        injection = self._injections.get(call["name"]) or Injection(request.tool)
        tool, arguments = injection.request(request.tool, call, request.runtime, self._key)
        attempt = _Attempt(tool, {**call, "args": arguments, "type": "tool_call"})
        try:
            try:
                yield attempt
            except ValidationError as error:
                if not self._singles_out_bad_arguments or is_for_the_engine(error):
                    raise
                raise ToolInvocationError(call, error, injection.supplied) from error
            answers = self._results.check(attempt.result, call)
            attempt.answer = answers if isinstance(attempt.result, list) else answers[0]
            if any(isinstance(one, ToolMessage) and one.status == "error" for one in answers):
                tool_errors.count(tool.name, "failed")  # the tool has handled it itself
        except Exception as error:
            if not is_for_the_engine(error):
                is_invalid = isinstance(error, (ToolInvocationError, ValidationError))
                tool_errors.count(tool.name, "bad_arguments" if is_invalid else "failed")
            attempt.answer = _failed(call, explain(error, self._error_policy))


def _listed(answer: Any) -> list[Any]:
    return answer if isinstance(answer, list) else [answer]


def _on_a_new_thread(function: Callable[[Call], list[Any]], call: Call) -> list[Any]:
    """At half the cost of a pool."""
    outcome: SimpleQueue[Any] = SimpleQueue()

    def work() -> None:
        try:
            outcome.put(function(call))
        except BaseException as error:
            outcome.put(error)

    thread = threading.Thread(target=copy_context().run, args=(work,))
    thread.start()
    try:
        answers: list[Any] | BaseException = outcome.get()
    finally:
        thread.join()  # even after Ctrl-C
    if isinstance(answers, BaseException):
        raise answers
    return answers


def _latest_calls(state: Any, key: str) -> list[Any]:
    if not isinstance(state, list):
        state = state.get(key) if isinstance(state, dict) else getattr(state, key, None)
    for message in reversed(state or ()):
        if isinstance(message, AIMessage):
            return list(message.tool_calls)
    raise ValueError(f"ToolNode found no AIMessage to take tool calls from; it reads the key '{key}'")


def _failed(call: Call, content: Any) -> ToolMessage:
    return ToolMessage(content, name=call["name"], tool_call_id=call["id"], status="error")
