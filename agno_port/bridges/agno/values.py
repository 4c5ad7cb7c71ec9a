"""What goes into a graph from Agno, and what Agno gets back. Agno stores only JSON."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from agno.workflow import StepOutput

from agno_port.bridges.agno.driver import GraphOutline
from agno_port.checkpoint.codec.as_json import from_json, to_json
from agno_port.checkpoint.codec.gc_pause import gc_paused
from agno_port.checkpoint.codec.plain import Plain, to_plain
from agno_port.errors import UnreadableThreadError
from agno_port.state.messages import langchain_messages

VERSION = 2  # version 1 held values as JSON data, where 2 holds the text of that
FromText = Callable[[str], Any]

_dumped = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


def check_version(stored: Any, what: str) -> None:
    if not isinstance(stored, dict) or stored.get("version") not in (1, VERSION):
        raise UnreadableThreadError(f"{what} is damaged, or was written by another version of agno-port")


def to_stored(values: dict[str, Any], tree_of: Callable[[Any], Plain] = to_plain) -> str:
    """As ASCII text. PostgreSQL reorders the keys of JSON data and rewrites its numbers, and Agno takes
    control characters out of it."""
    # Most values have nothing that JSON lacks, which saves a pass.
    with suppress(TypeError, ValueError), gc_paused():
        text = _dumped({key: tree_of(value) for key, value in values.items()})
        if "\\u0000" not in text:
            return text
    return json.dumps(to_json(values), separators=(",", ":"))


def from_stored(stored: Any) -> dict[str, Any]:
    return from_json(json.loads(stored) if isinstance(stored, str) else stored)


def input_from_text(text: str, outline: GraphOutline) -> Any:
    if outline.chat_key is not None:
        messages = [langchain_messages().HumanMessage(text)]
        return messages if outline.is_bare else {outline.chat_key: messages}
    if outline.is_bare:
        return text
    try:
        state = json.loads(text.removeprefix("\ufeff"))
    except ValueError:
        state = None
    if not isinstance(state, dict) or not state.keys() <= set(outline.input_keys):
        raise ValueError(
            f"This graph has no messages, so text must be a JSON object with keys among "
            f"{', '.join(outline.input_keys)}. For other text, pass from_text to to_agno."
        )
    return state


def shown(value: Any) -> Any:
    """As JSON data, for people to read: what has no exact form is described."""
    try:
        return to_json({"": value})[""]
    except TypeError:
        if isinstance(value, dict):
            return {str(key).replace("\0", ""): shown(item) for key, item in value.items()}
        return list(map(shown, value)) if isinstance(value, list) else f"<{type(value).__name__}>"


def content_of(result: Any, outline: GraphOutline) -> Any:
    """A chat's reply as text, and any other result as JSON data."""
    messages = result.get(outline.chat_key) if isinstance(result, dict) else outline.chat_key and result
    text = text_of(messages[-1]) if isinstance(messages, list) and messages else None
    return shown(result) if text is None else text


def text_of(message: Any) -> str | None:
    """None unless it is a model's message, or a piece of one."""
    if getattr(message, "type", None) not in ("ai", "AIMessageChunk"):
        return None
    blocks = [message.content] if isinstance(message.content, str) else message.content
    said = (block for block in blocks if isinstance(block, str) or block.get("type", "text") == "text")
    return "".join(block if isinstance(block, str) else block.get("text", "") for block in said)


@dataclass
class _Live:
    result: Any

    def __deepcopy__(self, memo: Any) -> Self:
        return self


def keep_result(output: StepOutput, result: Any, content: Any, tree_of: Callable[[Any], Plain]) -> None:
    """The objects themselves for this process, and their exact JSON for Agno's database."""
    vars(output)["_live"] = _Live(result)
    try:
        text = {"text": content} if isinstance(content, str) else {}  # other content is the result's JSON
        output.content = {"version": VERSION, "json": to_stored({"result": result, **text}, tree_of)}
    except TypeError as error:
        output.content = {"version": VERSION, "unsaved": str(error)}


def result_in(run: Any) -> Any:
    last = run.step_results[-1] if run.step_results else None
    status = getattr(run, "status", "COMPLETED")  # an event has none
    if last is None or not last.success or status not in ("COMPLETED", "PAUSED"):
        raise ValueError(f"Run {run.run_id} has neither completed nor paused, so it has no result")
    if live := vars(last).get("_live"):
        return live.result
    check_version(last.content, f"The result of run {run.run_id}")
    if "unsaved" in last.content:
        raise ValueError(f"The result of run {run.run_id} was not stored. {last.content['unsaved']}")
    return from_stored(last.content.get("json") or {"result": last.content["result"]})["result"]


def with_exact_content(run: Any) -> Any:
    """A stored run, with its `content` as it was before the database had it."""
    stored = run.step_results[-1].content if run and run.status == "COMPLETED" and run.step_results else None
    if isinstance(stored, dict) and "json" in stored:
        data = json.loads(stored["json"])
        run.content = from_json({"": data["text"]})[""] if "text" in data else data["result"]
    return run
