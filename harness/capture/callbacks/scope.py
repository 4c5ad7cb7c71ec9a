"""What the runs inside a call inherit from it."""

from __future__ import annotations

from typing import Any, NamedTuple

from harness.capture.details import config
from harness.formats.recording import Call

OWN_RUN = "own"  # that of the call itself
CUSTOM_EVENT = "on_custom_event"
STARTS = ("on_chat_model_start", "on_llm_start", "on_chain_start", "on_tool_start", "on_retriever_start")
TOKENS = ("on_llm_new_token", "on_stream_event")


class Scope(NamedTuple):
    """The config around a call's body."""

    callbacks: Any
    handlers: list[Any]
    tags: list[str]
    metadata: dict[str, Any]
    own_run: Any  # the manager of the model's or the tool's run


def scope_of(call: Call, outer: tuple[Call, ...]) -> Scope:
    """For a call that is beginning inside the `outer` ones."""
    ambient = config.ambient()
    callbacks = ambient.get("callbacks") or []
    is_a_run = call.kind in ("tool", "model")
    run = config.run_of(call.name if call.kind == "tool" else None, outer) if is_a_run else None
    return Scope(
        callbacks,
        [*getattr(callbacks, "handlers", callbacks), *(run.manager.handlers if run else ())],
        [*getattr(callbacks, "inheritable_tags", ()), *(ambient.get("tags") or ())],
        {**getattr(callbacks, "inheritable_metadata", {}), **(ambient.get("metadata") or {})},
        run and run.manager,
    )
