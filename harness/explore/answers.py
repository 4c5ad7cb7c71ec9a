"""Turning a stored call's answer into its plain form, and a plain form into a stored answer."""

from __future__ import annotations

import json
from http import HTTPStatus

from langchain_core.messages import AIMessage

from harness.capture.errors import freeze_error
from harness.capture.seams.generations import message_of, text_of
from harness.explore.variations import ABSENT, ERROR, JSON, TEXT, TOOL_CALLS, Schemas, value_at
from harness.formats.readings import derived
from harness.formats.recording import Call
from harness.values.freeze import freeze
from harness.values.frozen import Frozen

_ERRORS = {"failure": ConnectionError, "timeout": TimeoutError}
# These describe the recorded body, and would not fit another.
_OF_THE_BODY = ("content-length:", "content-encoding:", "content-md5:", "etag:")
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


def is_completion(call: Call) -> bool:
    return call.kind == "model" and any(one.get("role") == "prompt" for one in call.request["messages"][:1])


def has_answer(call: Call) -> bool:
    return call.finished and call.error is None and not call.runs_live


def plain_form(call: Call) -> dict[str, Frozen]:
    """Of a call that `has_answer`."""
    if is_completion(call):
        return {TEXT: "".join(one["text"] for one in call.chunks or call.response["generations"][0][:1])}
    if call.kind == "model":
        message = message_of(call)
        calls = [{"name": one["name"], "args": freeze(one["args"])} for one in message.tool_calls]
        return {TEXT: text_of(message), TOOL_CALLS: calls}
    if call.kind == "http":
        return {"status": call.response["status"], "body": call.response["body"]}
    return {"result": call.response if call.chunks is None else call.chunks}


def store(call: Call, answer: dict[str, Frozen], like: Call | None, schemas: Schemas | None) -> None:
    """Give `call` this answer. All that the plain form leaves out is as in `like`, if there is one."""
    if ERROR in answer:
        call.error = freeze_error(_ERRORS[answer[ERROR]](f"an invented {answer[ERROR]}"))
    elif is_completion(call):
        generations = [[{"text": answer[TEXT]}] for _ in call.request["messages"]]
        call.response = {"generations": generations, "llm_output": None}
    elif call.kind == "model":
        message = _message(call, answer, like, schemas)
        call.response = {"generations": [{"message": freeze(message)}], "llm_output": None}
    elif call.kind == "http":
        recorded = (
            like.response if like else {"version": "HTTP/1.1", "headers": ["content-type: application/json"]}
        )
        call.response = answer | {
            "reason": _PHRASES.get(answer["status"], ""),
            "version": recorded["version"],
            "headers": [line for line in recorded["headers"] if not line.lower().startswith(_OF_THE_BODY)],
            **{key: recorded[key] for key in recorded.keys() & {"extras", "url"}},
        }
    elif like and like.chunks is not None:
        call.chunks = answer["result"]
    else:
        call.response = answer["result"]


def _message(call: Call, answer: dict[str, Frozen], like: Call | None, schemas: Schemas | None) -> AIMessage:
    """Its tool calls get ids of their own, which are the same whenever it is made."""
    tool_calls = [
        {**one, "id": f"call_{derived(call.place.task, call.spawn_path, call.request, index) >> 32:024x}"}
        for index, one in enumerate(json.loads(json.dumps(answer[TOOL_CALLS])))
    ]
    recorded = message_of(like) if like and not is_completion(like) else AIMessage("")
    metadata = dict(recorded.response_metadata)
    if "finish_reason" in metadata:
        metadata["finish_reason"] = "tool_calls" if tool_calls else "stop"
    # OpenAI's client parses a structured answer itself, below the seam.
    parsed = value_at(answer, (TEXT, JSON)) if schemas and schemas.output else ABSENT
    return AIMessage(
        answer[TEXT],
        tool_calls=tool_calls,
        additional_kwargs={} if parsed is ABSENT else {"parsed": parsed},
        response_metadata=metadata,
        usage_metadata=recorded.usage_metadata or {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0},
    )
