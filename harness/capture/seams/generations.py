"""A chat model's answers, as a recording stores them."""

from __future__ import annotations

import dataclasses
import json
from typing import Any

from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from harness.capture.tape import Codec
from harness.formats.recording import Call
from harness.values.freeze import freeze
from harness.values.frozen import Frozen
from harness.values.thaw import thaw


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
