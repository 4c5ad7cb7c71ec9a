"""A LangChain tool in the executor, and the executor's results as LangChain's messages."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables.config import RunnableConfig, ensure_config
from langchain_core.tools.base import BaseTool, _format_output
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import ValidationError

from agno_port.agents import blocking
from agno_port.agents.tool import ToolFailure, ToolResult
from agno_port.compat import interop
from agno_port.prebuilt.injection import Injection, is_injected, runtime_for
from agno_port.prebuilt.tool_results import ToolInvocationError, as_content
from agno_port.runtime.context import Runtime, ambient_config


class LangChainTool:
    """A `Tool` made from a LangChain tool."""

    def __init__(self, tool: BaseTool) -> None:
        self.name, self.description = tool.name, tool.description
        self._tool, self._injection = tool, Injection(tool)
        # LangChain would run a sync tool in the loop's pool, which cannot abandon it.
        self._is_async = bool(getattr(tool, "coroutine", type(tool)._arun is not BaseTool._arun))
        # Given a whole call, a tool turns its result into text. These features work in no other way.
        self._needs_whole_call = bool(
            self._injection.hidden
            or tool.response_format != "content"
            or tool.handle_tool_error
            or tool.handle_validation_error
        )

    def parameters(self) -> dict[str, Any]:
        schema: dict[str, Any] = convert_to_openai_tool(self._tool)["function"]["parameters"]
        return schema

    async def run(self, call: dict[str, Any], state: Any) -> ToolResult:
        if state is None and self._injection.reads_state:
            raise ValueError(f"Tool '{self.name}' reads the state; pass state= to execute_tool_calls")
        config = ensure_config(dict(ambient_config() or {}))  # type: ignore[arg-type]
        runtime = config["configurable"].get(interop.current().keys.runtime) or Runtime(context=None)
        tool_runtime = runtime_for(call, config, state, runtime)
        (tool, request), config = self._injection.request(self._tool, call, tool_runtime), tool_runtime.config
        if self._needs_whole_call or request.get("type") == "tool_call":
            request = {"type": "tool_call", "name": self.name, "args": request, "id": call["id"] or ""}
        try:
            result = await blocking.call(tool.ainvoke if self._is_async else tool.invoke, request, config)
        except ValidationError as error:
            text = ToolInvocationError(call, error, self._injection.supplied).message
            raise ToolFailure("bad_arguments", text) from error
        if not isinstance(result, ToolMessage):
            return ToolResult(result)
        if result.status == "error":
            raise ToolFailure("failed", result.content)
        return ToolResult(result.content, result.artifact)


def is_supplied(hint: Any) -> bool:
    """Whether a parameter of this type is the run's to fill in, and not the model's."""
    return hint is RunnableConfig or is_injected(hint)


def as_messages(results: Iterable[Mapping[str, Any]]) -> list[ToolMessage]:
    messages = []
    for result in results:
        status, name = result["status"], result["name"]
        content = result["result" if status == "success" else "error"]
        message = _format_output(content, result.get("artifact"), result["tool_call_id"] or "", name, status)
        if not isinstance(message, ToolMessage):
            raise TypeError(
                f"Tool '{name}' returned a {type(content).__name__} that steers the run and is no message; "
                "return it from the node"
            )
        message.content = as_content(message.content)
        messages.append(message)
    return messages
