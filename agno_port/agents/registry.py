"""Tools that come and go while the app runs, in a namespace for each agent."""

from __future__ import annotations

import hashlib
import json
import re
import sys
import threading
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from agno_port.agents.tool import Tool

_LONGEST_NAME = 64
# Never two underscores in a row, so `agent__tool` reads one way only, and `___` marks a digest.
_PLAIN = re.compile(r"[A-Za-z][A-Za-z0-9]*(?:[_-][A-Za-z0-9]+)*")


class _Registration(NamedTuple):
    agent: str | None
    name: str
    tool: Tool


class ToolRegistry:
    """An agent sees its own tools and the shared ones, which are those registered with no `agent`.

    The model knows an agent's tool as `agent__tool`. That name has at most 64 ASCII letters, digits, `_` and
    `-`. A name that does not fit or is ambiguous is shortened and given a digest, and the tool's original
    name moves into its description. A tool gets the same name in every process.
    """

    def __init__(self) -> None:
        self._entries: dict[str, _Registration] = {}  # replaced and never changed, so readers need no lock
        self._lock = threading.Lock()

    def register(
        self, tool: Any, *, agent: str | None = None, name: str | None = None, replace: bool = False
    ) -> str:
        """Add a function or a LangChain tool. Returns the name by which a model calls it."""
        adapted = as_tool(tool)
        entry = _Registration(agent, adapted.name if name is None else name, adapted)
        public = _public_name(agent, entry.name)
        with self._lock:
            held = self._entries.get(public)
            if held and not (replace and (held.agent, held.name) == (agent, entry.name)):
                raise ValueError(f"{_owner(held.agent)} has a tool '{held.name}' already; pass replace=True")
            self._entries = self._entries | {public: entry}
        return public

    def unregister(self, name: str, *, agent: str | None = None) -> None:
        """Remove a tool, by the name and agent that it was registered with."""
        public = _public_name(agent, name)
        with self._lock:
            if public not in self._entries:
                raise KeyError(f"{_owner(agent)} has no tool '{name}'")
            self._entries = {key: entry for key, entry in self._entries.items() if key != public}

    def names(self, agent: str | None = None) -> list[str]:
        return list(self._visible(agent))

    def schemas(self, agent: str | None = None) -> list[dict[str, Any]]:
        """The agent's tools in OpenAI's form, which LangChain's `bind_tools` takes too."""
        schemas = []
        for public, (_, name, tool) in self._visible(agent).items():
            # A name that had to be cut or dropped still tells the model what the tool is for.
            description = tool.description if name in public else f"{name}: {tool.description}".rstrip(": ")
            function = {"name": public, "description": description, "parameters": tool.parameters()}
            schemas.append({"type": "function", "function": function})
        return schemas

    def _visible(self, agent: str | None) -> dict[str, _Registration]:
        return {public: entry for public, entry in self._entries.items() if entry.agent in (None, agent)}

    def _namespace(self, agent: str | None) -> Mapping[str, Tool]:
        return _Namespace(self, agent)


class _Namespace(Mapping[str, Tool]):
    """One agent's tools, as they are at each look."""

    def __init__(self, registry: ToolRegistry, agent: str | None) -> None:
        self._registry, self._agent = registry, agent

    def __getitem__(self, public: str) -> Tool:
        entry = self._registry._entries[public]
        if entry.agent not in (None, self._agent):
            raise KeyError(public)
        return entry.tool

    def __iter__(self) -> Iterator[str]:
        return iter(self._registry.names(self._agent))

    def __len__(self) -> int:
        return len(self._registry.names(self._agent))


def _public_name(agent: str | None, name: str) -> str:
    """Depends on nothing else that is registered, so every process gives a tool the same name."""
    parts = [name] if agent is None else [agent, name]
    if not all(isinstance(part, str) and part for part in parts):
        raise ValueError(f"The names of an agent and a tool are texts that are not empty, unlike in {parts}")
    joined = "__".join(parts)
    if len(joined) <= _LONGEST_NAME and all(map(_PLAIN.fullmatch, parts)):
        return joined
    suffix = "___" + hashlib.blake2b(json.dumps(parts).encode(), digest_size=8).hexdigest()
    readable = "_".join(_PLAIN.findall(joined)) or "tool"
    return readable[: _LONGEST_NAME - len(suffix)] + suffix


def _owner(agent: str | None) -> str:
    return "The shared namespace" if agent is None else f"Agent '{agent}'"


def as_tool(given: Any) -> Tool:
    """A `Tool` from whatever an app calls one. LangChain loads only if the app has loaded it."""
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
