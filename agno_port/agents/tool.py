"""What the executor and the registry need from a tool, whatever it was made from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, Protocol

FailureKind = Literal["unknown_tool", "bad_arguments", "timeout", "failed"]


class ToolFailure(Exception):
    """A call went wrong, and `content` is what the model is told."""

    def __init__(self, kind: FailureKind, content: Any) -> None:
        super().__init__(content)
        self.kind, self.content = kind, content


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What a call returned. The `artifact` is for the app, and is not shown to the model."""

    result: Any
    artifact: Any = None


class Tool(Protocol):
    """A function or a LangChain tool, as the executor runs it."""

    name: str
    description: str

    def parameters(self) -> dict[str, Any]:
        """The JSON schema of what a model may pass."""

    async def run(self, call: dict[str, Any], state: Any) -> ToolResult:
        """`call` has `name`, `args` and `id`."""
