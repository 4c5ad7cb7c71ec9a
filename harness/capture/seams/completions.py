"""The seam for completion-style LLMs, which take text and not messages."""

from __future__ import annotations

import functools
import operator
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, closing
from typing import Any

from langchain_core.outputs import Generation, GenerationChunk, LLMResult

from harness.capture.seams import models
from harness.capture.tape import Codec, Request, Tape
from harness.formats.recording import Call
from harness.patching.wrapping import Wrap, when_imported, wrap_in_subclasses
from harness.values.frozen import Frozen
from harness.values.thaw import thaw


def install(tape: Tape) -> None:
    def stream(request: Request, function: Callable[[], Any], listener: Any) -> Iterator[Any]:
        with closing(tape.stream(request, function)) as chunks:  # type: ignore[type-var]
            for chunk in chunks:
                if listener and _is_replayed(request):
                    listener.on_llm_new_token(chunk.text, chunk=chunk)  # here that is the provider's job
                yield chunk

    async def astream(request: Request, function: Callable[[], Any], listener: Any) -> AsyncIterator[Any]:
        async with aclosing(tape.astream(request, function)) as chunks:  # type: ignore[type-var]
            async for chunk in chunks:
                if listener and _is_replayed(request):
                    await listener.on_llm_new_token(chunk.text, chunk=chunk)
                yield chunk

    def through(make_call: Callable[..., Any]) -> Wrap:
        def wrap(method: Callable[..., Any]) -> Callable[..., Any]:
            def wrapper(model: Any, /, *args: Any, **kwargs: Any) -> Any:
                options = dict(zip(("prompts", "stop", "run_manager"), args, strict=False)) | kwargs
                request = tape.described(_request, tape, model, options)
                return make_call(request, lambda: method(model, *args, **kwargs), options.get("run_manager"))

            return wrapper

        return wrap

    ways: dict[str, Callable[..., Any]] = {
        "_generate": lambda request, function, _: tape.call(request, function),
        "_agenerate": lambda request, function, _: tape.acall(request, function),
        "_stream": stream,
        "_astream": astream,
    }
    wraps = {name: through(way) for name, way in ways.items()}
    when_imported("langchain_core.language_models.llms", lambda llms: wrap_in_subclasses(llms.BaseLLM, wraps))


def _request(tape: Tape, model: Any, options: dict[str, Any]) -> Request:
    prompts = options.pop("prompts" if "prompts" in options else "prompt")
    texts = [prompts] if isinstance(prompts, str) else prompts
    name = models.introduce(tape, model)
    messages = [{"role": "prompt", "content": str(text)} for text in texts]
    content = {"messages": messages, "settings": models.settings_of(model, name, options)}
    return Request("model", name, content, _Texts())


def _is_replayed(request: Request) -> bool:
    return isinstance(request.codec, _Texts) and request.codec.is_replayed


class _Texts(Codec):
    """One recording answers a request whether it is streamed or not."""

    def __init__(self) -> None:
        self.is_replayed = True  # until the live stream gives a chunk

    def store(self, answer: Any) -> Frozen:
        generations = [[self.store_chunk(choice) for choice in choices] for choices in answer.generations]
        return {"generations": generations, "llm_output": Codec().store(answer.llm_output)}

    def store_chunk(self, chunk: Any) -> Frozen:
        self.is_replayed = False
        info = {"generation_info": Codec().store(chunk.generation_info)} if chunk.generation_info else {}
        return {"text": chunk.text, **info}

    def answer(self, call: Call) -> LLMResult:
        if call.chunks is not None:
            return LLMResult(generations=[[functools.reduce(operator.add, self.chunks(call))]])
        response = thaw(call.response)
        generations: Any = [[Generation(**one) for one in choices] for choices in response["generations"]]
        return LLMResult(generations=generations, llm_output=response["llm_output"])

    def chunks(self, call: Call) -> list[Any]:
        whole = [call.response["generations"][0][0]] if call.response else []
        return [GenerationChunk(**stored) for stored in thaw(call.chunks or whole)]
