"""The node that runs a model's tool calls. langchain-core loads when the first one is built."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

from agno_port.compat.versions import flags_of
from agno_port.runtime.context import ambient_config

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

    from agno_port.prebuilt.tool_calls import ToolCalls


def _report_bad_arguments(error: Exception) -> str:
    from agno_port.prebuilt.tool_results import ToolInvocationError

    if isinstance(error, ToolInvocationError):
        return error.message
    raise error


class ToolNode:
    """Runs the tool calls of the latest `AIMessage` side by side, and answers them in call order.

    By default the model is told about unknown tools and bad arguments, and a tool's own exception ends
    the run. `handle_tool_errors` changes that: `False` for no errors, `True` or a text for all of them,
    exception types for those, or a function from the error to the text.

    `wrap_tool_call(request, execute)` stands in for each call, which `execute(request)` makes. Async runs use
    `awrap_tool_call` if there is one.

    With `behaves_as` a version of LangGraph before 1.0.2, the default is `True`, and bad arguments are a
    plain `ValidationError`.
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        kind: type = cls
        node: Self = object.__new__(_as_runnable(kind))
        return node

    def __init__(
        self,
        tools: Sequence[Any],
        *,
        name: str = "tools",
        tags: list[str] | None = None,
        handle_tool_errors: Any = _report_bad_arguments,
        messages_key: str = "messages",
        wrap_tool_call: Any = None,
        awrap_tool_call: Any = None,
        behaves_as: str | None = None,
    ) -> None:
        from langchain_core.tools import BaseTool, tool

        from agno_port.prebuilt.injection import Injection

        self._wrappers = wrap_tool_call, awrap_tool_call
        self.name = name
        self.tags = tags
        built = [given if isinstance(given, BaseTool) else tool(given) for given in tools]
        self.tools_by_name: dict[str, BaseTool] = {each.name: each for each in built}
        self._injections = {each.name: Injection(each) for each in built}
        self._singles_out_bad_arguments = flags_of(behaves_as).tool_errors_end_the_run
        reports_all = handle_tool_errors is _report_bad_arguments and not self._singles_out_bad_arguments
        self._error_policy = True if reports_all else handle_tool_errors
        self._messages_key = messages_key

    def invoke(self, input: Any, config: Any = None) -> Any:
        task = getattr(ambient_config(), "task", None)
        is_on_a_worker = task is not None and task.has_a_worker and task.node.action.source is self
        return self._calls(input, config).run(is_on_a_worker=is_on_a_worker)

    async def ainvoke(self, input: Any, config: Any = None) -> Any:
        return await self._calls(input, config).arun()

    def _calls(self, input: Any, config: Any) -> ToolCalls:
        from agno_port.prebuilt.tool_calls import ToolCalls

        return ToolCalls(
            input,
            config,
            tools=self.tools_by_name,
            injections=self._injections,
            messages_key=self._messages_key,
            error_policy=self._error_policy,
            singles_out_bad_arguments=self._singles_out_bad_arguments,
            wrappers=self._wrappers,
        )


def tools_condition(state: Any, messages_key: str = "messages") -> Literal["tools", "__end__"]:
    """A router: to the node `tools` if the last message asks for any, else to the end."""
    messages = state
    if not isinstance(state, list):
        messages = state.get(messages_key) if isinstance(state, dict) else getattr(state, messages_key, None)
        if not messages:
            raise ValueError(f"tools_condition found no messages under the key '{messages_key}'")
    return "tools" if getattr(messages[-1], "tool_calls", None) else "__end__"


@functools.cache
def _as_runnable(kind: type) -> Any:
    """`kind` with `with_fallbacks`, `|` and the rest. Inheriting them outright would load langchain-core."""
    from langchain_core.runnables import Runnable

    if issubclass(kind, Runnable):
        return kind
    return type(kind.__name__, (kind, Runnable), {"__module__": kind.__module__})
