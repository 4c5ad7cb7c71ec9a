"""Running a model's tool calls side by side, in a node or outside any graph."""

from __future__ import annotations

import asyncio
import json
import logging
import weakref
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from agno_port.agents.registry import ToolRegistry, as_tool
from agno_port.agents.tool import Tool, ToolFailure, ToolResult
from agno_port.compat import interop
from agno_port.prebuilt import tool_errors

if TYPE_CHECKING:
    from langchain_core.messages import ToolMessage

_log = logging.getLogger("agno_port.agents")


class AgnoToolExecutor:
    """Runs plain functions and LangChain tools. A call that goes wrong is a result, not an exception.

    `tools` is a list, a dict by name, or a `ToolRegistry`, of which it sees the shared tools and `agent`'s.

    A call holds its arguments under `args`, `arguments` or `input`, as a dict or as JSON text. They and the
    name may also be nested under `function`. An argument that a plain function does not take is an error,
    whereas `ToolNode` drops it. The keywords of a `functools.partial` are hidden from the model. A tool that
    calls `interrupt()` pauses the run as usual.

    A call's `result` is what the tool returned. It is the content of the tool's message instead if a
    LangChain tool has injected arguments, handles its own errors or returns an artifact. An artifact is under
    `artifact`.

    `max_concurrency` limits all batches on one event loop together. A sync tool that has timed out keeps
    running, but no longer counts towards that limit.
    """

    def __init__(
        self,
        tools: Iterable[Any] | Mapping[str, Any] | ToolRegistry,
        *,
        agent: str | None = None,
        timeout: float | None = 60.0,
        timeouts: Mapping[str, float | None] | None = None,
        max_concurrency: int = 32,
    ) -> None:
        self._timeout, self._timeouts = timeout, dict(timeouts or {})
        if not all(seconds is None or seconds > 0 for seconds in (timeout, *self._timeouts.values())):
            raise ValueError("A timeout is a positive number of seconds, or None")
        if max_concurrency < 1:
            raise ValueError(f"max_concurrency must be at least 1, not {max_concurrency}")
        if isinstance(tools, ToolRegistry):
            self._tools = tools._namespace(agent)
        elif agent is not None:
            raise ValueError("agent= chooses a namespace, which only a ToolRegistry has")
        else:
            self._tools = _by_name(tools)
            if unknown := sorted(self._timeouts.keys() - self._tools.keys()):
                raise ValueError(f"timeouts names {unknown}, but the tools are {list(self._tools)}")
        self._max_concurrency = max_concurrency
        # A semaphore serves one loop, and an executor may outlive many.
        self._slots: weakref.WeakValueDictionary[Any, asyncio.Semaphore] = weakref.WeakValueDictionary()

    async def execute_tool_calls(self, calls: Iterable[Any], *, state: Any = None) -> list[dict[str, Any]]:
        """A dict for each call, in order: `tool_call_id`, `name`, `status`, and `result` or `error`.

        `state` goes to the tools that ask for it with `InjectedState` or `ToolRuntime`.
        """
        read = [read_call(call) for call in calls]
        slots = self._slots.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(self._max_concurrency))
        tasks = [asyncio.create_task(self._result(call, state, slots)) for call in read]
        try:
            return await asyncio.gather(*tasks)
        except BaseException:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            raise

    async def _result(self, call: dict[str, Any], state: Any, slots: asyncio.Semaphore) -> dict[str, Any]:
        name = call["name"]
        about = {"tool_call_id": call["id"], "name": name}
        tool = self._tools.get(name)
        try:
            if tool is None:
                known = ", ".join(self._tools)
                raise ToolFailure("unknown_tool", tool_errors.UNKNOWN_TOOL.format(name=name, known=known))
            call = call | {"args": read_arguments(call)}
            async with slots:
                outcome = await self._run(tool, call, state)
        except ToolFailure as failure:
            tool_errors.count(tool_errors.UNKNOWN_LABEL if tool is None else name, failure.kind)
            return about | {"status": "error", "error": failure.content}
        artifact = {} if outcome.artifact is None else {"artifact": outcome.artifact}
        return about | {"status": "success", "result": outcome.result} | artifact

    async def _run(self, tool: Tool, call: dict[str, Any], state: Any) -> ToolResult:
        seconds = self._timeouts.get(call["name"], self._timeout)
        try:
            async with asyncio.timeout(seconds) as deadline:
                return await tool.run(call, state)
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(error, (ToolFailure, *interop.current().bubble_ups)):
                raise
            task = asyncio.current_task()
            if task is not None and task.cancelling():  # by the caller, and not by the tool itself
                raise
            if deadline.expired():
                text = f"Error: {call['name']} timed out after {seconds:g} seconds."
                raise ToolFailure("timeout", text) from error
            _log.info("Tool %r failed", call["name"], exc_info=True)
            raise ToolFailure("failed", tool_errors.TOOL_FAILED.format(error=error)) from error


def to_tool_messages(results: Iterable[Mapping[str, Any]]) -> list[ToolMessage]:
    """An executor's results as the messages that a `ToolNode` would have written.

    Errors are worded as a `ToolNode` with `handle_tool_errors=True` words them. A `Command` is not a message
    and raises `TypeError` here, so return it from the node instead.
    """
    from agno_port.agents.langchain_tool import as_messages

    return as_messages(results)


def _by_name(tools: Iterable[Any] | Mapping[str, Any]) -> Mapping[str, Tool]:
    if isinstance(tools, Mapping):
        return {name: as_tool(given) for name, given in tools.items()}
    named: dict[str, Tool] = {}
    for tool in map(as_tool, tools):
        if named.setdefault(tool.name, tool) is not tool:
            raise ValueError(f"Two tools are called '{tool.name}'; pass a dict to name them yourself")
    return named


def read_call(given: Any) -> dict[str, Any]:
    """The `id`, `name` and `args` of a call in any provider's form. The arguments are not parsed yet."""
    call = given.model_dump() if hasattr(given, "model_dump") else given  # an SDK's own object
    if not isinstance(call, Mapping):
        raise TypeError(f"A tool call is a dict with a name and arguments, not {given!r}")
    body = call["function"] if isinstance(call.get("function"), Mapping) else call
    return {
        # In OpenAI's Responses API, `id` names the item and `call_id` the call.
        "id": call.get("call_id") or call.get("id") or call.get("tool_call_id"),
        "name": str(body.get("name") or ""),
        "args": next((body[key] for key in ("args", "arguments", "input") if body.get(key) is not None), {}),
    }


def read_arguments(call: dict[str, Any]) -> dict[str, Any]:
    arguments = call["args"]
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments.removeprefix("\ufeff").strip() or "{}")
        except (ValueError, RecursionError) as error:
            raise _malformed(call, f"not valid JSON: {error}") from error
    if not isinstance(arguments, Mapping):
        raise _malformed(call, "not a JSON object")
    return dict(arguments)


def _malformed(call: dict[str, Any], problem: str) -> ToolFailure:
    return ToolFailure(
        "bad_arguments", tool_errors.bad_arguments(call, [{"loc": ["arguments"], "msg": problem}])
    )
