"""A chat model's answers, as a recording stores them."""

from __future__ import annotations

import dataclasses
import json
import re
from typing import Any

from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import (
    ChatGeneration,
    ChatGenerationChunk,
    ChatResult,
)

from harness.capture.tape import Codec
from harness.formats.recording import Call
from harness.per_run import PerRun
from harness.values.freeze import freeze
from harness.values.frozen import Frozen
from harness.values.thaw import thaw

# Settings about how a request travels, which do not change its answer.
_TRANSPORT = re.compile(
    r"stream|timeout|retries|header|client|proxy|url$|endpoint|api_base|api_key|^ls_|^run_manager$"
)
# Methods that a replay runs in any case, or that say nothing of the answer.
_ABOVE_THE_SEAM = re.compile(
    r"__\w+__|a?(invoke|stream|batch|generate(_prompt)?)|bind\w*|with_\w+|model_post_init"
    r"|_llm_type|_identifying_params|lc_\w+|\w+_lc_\w+|_get_ls_params"
)
_NAME_FIELDS = ("model_name", "model", "model_id")
# Not every class lists these among its identifying parameters.
# Any field will not do: a model may count its calls, which a replay does not make.
_SETTING_FIELDS = (
    *("temperature", "top_p", "top_k", "seed", "stop", "stop_sequences"),
    *("frequency_penalty", "presence_penalty", "repeat_penalty"),
    *("max_tokens", "max_output_tokens", "num_predict", "num_ctx"),
    *("reasoning", "reasoning_effort", "thinking", "thinking_budget"),
    *("format", "response_format", "response_schema", "response_mime_type"),
    *("betas", "mcp_servers", "context_management", "cached_content", "extra_body"),
)
_LISTED_AS = {"max_tokens": "max_completion_tokens", "reasoning_effort": "output_config"}
# All that `_neutral` reads, besides the content.
_SENT_FIELDS = (
    "type",
    "role",
    "name",
    "tool_calls",
    "invalid_tool_calls",
    "tool_call_id",
    "status",
    "additional_kwargs",
)

_frozen_messages = PerRun(dict[tuple[type, str | bytes, bytes], Frozen])
# By its first frozen message: a conversation's classes, texts, other fields by column, and frozen form.
_conversations = PerRun(dict[int, tuple[list[type], list[Any], list[bytes], list[Frozen]]])
_LONG_CONVERSATION = 16
_LIST_HEADER = 5  # bytes that marshal puts before a list's items


class Generations(Codec):
    """The codec for a chat model's answers. `schemas` are the classes of its structured output."""

    def __init__(self, schemas: tuple[type, ...]) -> None:
        self._schemas = schemas

    def store(self, answer: Any) -> Frozen:
        generations = [self.store_chunk(generation) for generation in answer.generations]
        return {"generations": generations, "llm_output": freeze(answer.llm_output)}

    def store_chunk(self, chunk: Any) -> Frozen:
        info = {"info": freeze(chunk.generation_info)} if chunk.generation_info else {}
        return {"message": freeze(chunk.message), **info}

    def answer(self, call: Call) -> ChatResult:
        if call.chunks is not None:
            return generate_from_stream(iter(self.chunks(call)))
        response = thaw(call.response, self._schemas)
        generations = [_generation(ChatGeneration, stored) for stored in response["generations"]]
        return ChatResult(generations=generations, llm_output=response["llm_output"])

    def chunks(self, call: Call) -> list[Any]:
        if call.chunks is not None:
            return [_generation(ChatGenerationChunk, stored) for stored in thaw(call.chunks, self._schemas)]
        return [] if call.response is None else [_as_one_chunk(self.answer(call))]


def message_of(call: Call) -> Any:
    """A chat model's answer as one message."""
    return Generations(()).answer(unparsed(call)).generations[0].message


def unparsed(call: Call) -> Call:
    """Without the parsed form of a structured answer, whose class may not be loaded."""

    def bare(generation: Frozen) -> Frozen:
        return generation | {"message": generation["message"] | {"additional_kwargs": {}}}

    if call.chunks is not None:
        return dataclasses.replace(call, chunks=list(map(bare, call.chunks)))
    generations = list(map(bare, call.response["generations"]))
    return dataclasses.replace(call, response=call.response | {"generations": generations})


def text_of(message: Any) -> str:
    text = message.text
    return str(text) if isinstance(text, str) else text()  # a method on LangChain 0.3


def _generation(kind: Any, stored: dict[str, Any]) -> Any:
    return kind(message=stored["message"], generation_info=stored.get("info"))


def _as_one_chunk(result: ChatResult) -> ChatGenerationChunk:
    generation = result.generations[0]
    fields: dict[str, Any] = dict(generation.message)
    calls = [{**call, "args": json.dumps(call["args"])} for call in fields.pop("tool_calls", ())]
    calls += fields.pop("invalid_tool_calls", ())
    fields["tool_call_chunks"] = [
        {"name": call["name"], "args": call["args"], "id": call["id"], "index": index}
        for index, call in enumerate(calls)
    ]
    fields["response_metadata"] = {**(result.llm_output or {}), **fields["response_metadata"]}
    del fields["type"]
    return ChatGenerationChunk(message=AIMessageChunk(**fields), generation_info=generation.generation_info)
