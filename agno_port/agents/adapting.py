"""From whatever an app calls a tool to a `Tool`. LangChain loads only if the app has loaded it."""

from __future__ import annotations

import sys
from typing import Any

from agno_port.agents.tool import Tool


def as_tool(given: Any) -> Tool:
    langchain = sys.modules.get("langchain_core.tools.base")
    if langchain and isinstance(given, langchain.BaseTool):
        from agno_port.agents.langchain_tool import LangChainTool

        return LangChainTool(given)
    if not callable(given):
        raise TypeError(f"A tool is a function or a LangChain tool, not {given!r}")
    from agno_port.agents.function_tool import FunctionTool

    plain = FunctionTool(given)
    if langchain or "langchain_core.runnables.config" in sys.modules:
        from langchain_core.tools import tool

        from agno_port.agents.langchain_tool import LangChainTool, is_supplied

        if any(map(is_supplied, plain.hints.values())):
            return LangChainTool(tool(plain.name, description=plain.description or plain.name)(given))
    return plain
