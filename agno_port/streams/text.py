"""The text in a chunk. A LangChain message is known by its shape, so LangChain is never imported."""

from __future__ import annotations

from typing import Any, Protocol, TypeAlias


class Message(Protocol):
    @property
    def content(self) -> Any: ...


Text: TypeAlias = str | Message


def text_of(chunk: Text) -> str:
    content = getattr(chunk, "content", chunk)
    if isinstance(content, str):
        return content
    if isinstance(content, list) and hasattr(chunk, "content"):
        return "".join(map(_block_text, content))
    raise TypeError(f"Expected text or a message chunk, but the source gave {type(chunk).__name__}")


def _block_text(block: str | dict[str, Any]) -> str:
    if isinstance(block, str):
        return block
    return str(block.get("text", "")) if block.get("type") == "text" else ""
