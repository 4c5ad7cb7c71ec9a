"""The seam for Agno's models, which answers a port from what was recorded through LangChain."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, contextmanager
from types import SimpleNamespace
from typing import Any

from harness.capture.arguments import freeze_argument
from harness.capture.player import Player
from harness.capture.seams import models
from harness.capture.tape import Codec, Request
from harness.formats.ledger import ReplayError
from harness.formats.recording import Call
from harness.frameworks.agno.schemas import RecordedTools
from harness.patching import registry
from harness.patching.wrapping import on_subclasses, when_imported
from harness.values.agno_messages import said
from harness.values.frozen import Frozen

_PARAMETERS = ("messages", "assistant_message", "response_format", "tools", "tool_choice", "run_response")
_SAMPLING = ("temperature", "top_p", "top_k", "seed", "stop", "max_tokens")  # sent even at their defaults
_NOT_SENT = ("role_map", "request_params", "organization", "host", "collect_metrics_on_completion")
_SHAPING = ("_format_message", "_format_all_messages", "get_request_params", "_prepare_request_kwargs")


def install(player: Player) -> None:
    names = {call.name for call in player.calls if call.kind == "model"}
    has_http = any(call.kind == "http" for call in player.calls)
    tools = RecordedTools(player.calls)

    def call(request: Request, model: Any) -> Any:
        with _failing_as_agno_does(model):
            return player.call(request, _never)

    async def acall(request: Request, model: Any) -> Any:
        with _failing_as_agno_does(model):
            return await player.acall(request, _never)

    def stream(request: Request, model: Any) -> Iterator[Any]:
        with _failing_as_agno_does(model):
            yield from player.stream(request, _never)

    async def astream(request: Request, model: Any) -> AsyncIterator[Any]:
        with _failing_as_agno_does(model):
            async with aclosing(player.astream(request, _never)) as chunks:  # type: ignore[type-var]
                async for chunk in chunks:
                    yield chunk

    def wrap(method: Callable[..., Any], answer: Callable[[Request, Any], Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def wrapper(model: Any, /, *args: Any, **kwargs: Any) -> Any:
            if has_http and model.id not in names:  # the original reached it without LangChain too
                return method(model, *args, **kwargs)
            options = dict(zip(_PARAMETERS, args, strict=False)) | kwargs
            return answer(player.described(_request, player, model, options, tools), model)

        return wrapper

    ways = {"invoke": call, "ainvoke": acall, "invoke_stream": stream, "ainvoke_stream": astream}

    def patch(cls: Any) -> None:
        # An app's subclass of a provider stays above the seam, so that what it changes is seen.
        if _is_agnos(cls) or not any(map(_is_a_provider, cls.__mro__)):
            for name in ways.keys() & vars(cls).keys():
                registry.patch(cls, name, wrap(vars(cls)[name], ways[name]))

    when_imported("agno.models.base", lambda base: on_subclasses(base.Model, patch))


def _request(player: Player, model: Any, options: dict[str, Any], tools: RecordedTools) -> Request:
    if not player.freezes_requests:
        return models.unfrozen_request(options["messages"])
    roles = getattr(model, "role_map", None) or {}
    is_compressed = options.get("compress_tool_results", False)
    messages = [
        said(vars(one) | {"role": roles.get(one.role, one.role), "content": one.get_content(is_compressed)})
        for one in options["messages"]
    ]
    asked = {name: options.get(name) for name in ("response_format", "tool_choice")}
    asked["tools"] = tools.spelling_of(options.get("tools") or [], player.locate())
    models.introduce(player, model)
    settings = models.sent_settings(model.id, _settings_of(model), asked)
    return Request(
        "model",
        model.id,
        {"messages": freeze_argument(messages), "settings": settings},
        _Answers(),
        can_run=False,
    )


def _settings_of(model: Any) -> dict[str, Any]:
    """Whatever is set on a provider's model counts, so that a setting unknown to us is a miss."""
    settings = {name: getattr(model, name, None) for name in _SAMPLING}
    if provider := next(filter(_is_a_provider, type(model).__mro__), None):
        base: Any = next(cls for cls in provider.__mro__ if cls.__module__ == "agno.models.base")
        for field in dataclasses.fields(provider):
            default = field.default_factory() if callable(field.default_factory) else field.default
            is_own = field.name not in base.__dataclass_fields__ and field.name not in _NOT_SENT
            if is_own and getattr(model, field.name) != default:
                settings[field.name] = getattr(model, field.name)
        # These run below the seam, where what they would send cannot be known.
        own = [cls for cls in type(model).__mro__ if not _is_agnos(cls)]
        settings["overrides"] = [name for name in _SHAPING if any(name in vars(cls) for cls in own)]
    return settings | (getattr(model, "request_params", None) or {})


def _is_agnos(cls: type) -> bool:
    return cls.__module__.startswith("agno.")


def _is_a_provider(cls: type) -> bool:
    return _is_agnos(cls) and cls.__module__ != "agno.models.base"


def _never() -> Any:
    raise ReplayError("the recorded call ran a graph, which Agno's model does not")


@contextmanager
def _failing_as_agno_does(model: Any) -> Iterator[None]:
    try:
        yield
    except ReplayError:
        raise
    except Exception as error:
        from agno.exceptions import ModelProviderError

        status = getattr(error, "status_code", 502)
        raise ModelProviderError(str(error), status, model.name, model.id) from error


class _Answers(Codec):
    def answer(self, call: Call) -> Any:
        message = _whole(call)
        return _response(message, content=_text_of(message) or None, tool_calls=_tool_calls(message))

    def chunks(self, call: Call) -> list[Any]:
        from agno.models.response import ModelResponse

        if call.response is None and not call.chunks:
            return []
        texts = [_text_of(chunk.message) for chunk in models.Generations(()).chunks(_unparsed(call))]
        message = _whole(call)
        last = _response(message, tool_calls=[_StreamedCall(*one) for one in enumerate(_tool_calls(message))])
        return [*(ModelResponse(content=text) for text in texts if text), last]


class _StreamedCall(dict[str, Any]):
    """Some providers read a streamed tool call by key, and others by attribute."""

    def __init__(self, index: int, call: dict[str, Any]) -> None:
        super().__init__(call)
        vars(self).update(call, index=index, function=SimpleNamespace(**call["function"]))


def _text_of(message: Any) -> str:
    text = message.text
    return str(text) if isinstance(text, str) else text()  # a method on LangChain 0.3


def _whole(call: Call) -> Any:
    return models.Generations(()).answer(_unparsed(call)).generations[0].message


def _unparsed(call: Call) -> Call:
    """Agno parses structured output itself, and the original's class for it may be gone."""

    def bare(generation: Frozen) -> Frozen:
        return generation | {"message": generation["message"] | {"additional_kwargs": {}}}

    if call.chunks is not None:
        return dataclasses.replace(call, chunks=list(map(bare, call.chunks)))
    generations = list(map(bare, call.response["generations"]))
    return dataclasses.replace(call, response=call.response | {"generations": generations})


def _response(message: Any, **fields: Any) -> Any:
    from agno.metrics import MessageMetrics
    from agno.models.response import ModelResponse

    counts = ("input_tokens", "output_tokens", "total_tokens")
    usage = message.usage_metadata and MessageMetrics(
        **{name: message.usage_metadata[name] for name in counts}
    )
    return ModelResponse(role="assistant", response_usage=usage or None, **fields)


def _tool_calls(message: Any) -> list[dict[str, Any]]:
    calls = [call | {"args": json.dumps(call["args"], ensure_ascii=False)} for call in message.tool_calls]
    return [
        {"id": call["id"], "type": "function", "function": {"name": call["name"], "arguments": call["args"]}}
        for call in (*calls, *message.invalid_tool_calls)
    ]
