"""The seam for Agno's models, which answers a port from what was recorded through LangChain.

It wraps `invoke` and its like on Agno's own classes, so a subclass's own `invoke` stays above it and runs.
`outgoing` finds what the model would send, and `spellings` writes that as the recording has it.
"""

from __future__ import annotations

import functools
import json
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, contextmanager
from types import SimpleNamespace
from typing import Any

from langchain_core.utils.function_calling import convert_to_openai_tool

from harness.capture.arguments import freeze_argument
from harness.capture.player import Player
from harness.capture.seams import models
from harness.capture.seams.generations import Generations, message_of, text_of, unparsed
from harness.capture.tape import Codec, Request
from harness.formats.ledger import Problem, ReplayError
from harness.formats.recording import Call
from harness.frameworks.agno import schemas
from harness.frameworks.agno.outgoing import (
    Outgoing,
    connection,
    is_being_asked,
    outgoing,
    provider_of,
    unchecked_method,
)
from harness.frameworks.agno.spellings import Recorded, RecordedRequests, settings_meant
from harness.patching import registry
from harness.patching.wrapping import on_subclasses, when_imported
from harness.values.agno_messages import said, thinking_in
from harness.values.frozen import Frozen
from harness.values.ids import canonical

_PARAMETERS = ("messages", "assistant_message", "response_format", "tools", "tool_choice", "run_response")
_CLAUDE = "agno.models.anthropic.claude"
_UNCHECKED = (
    "the model {model} has its own `{method}`, and a replay cannot tell what that does to a call, since the "
    "recording holds LangChain's answer, not the provider's. Override `invoke` instead: a replay runs that"
)


def install(player: Player) -> None:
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

    def wrap(method: Callable[..., Any], way: str) -> Callable[..., Any]:
        @functools.wraps(method)
        def wrapper(model: Any, /, *args: Any, **kwargs: Any) -> Any:
            # With HTTP in the recording, the original may have reached it without LangChain too.
            recorded = player.derived(RecordedRequests)
            if is_being_asked(model) or (player.derived(_has_http) and not recorded.of(model)):
                return method(model, *args, **kwargs)
            options = dict(zip(_PARAMETERS, args, strict=False)) | kwargs
            return ways[way](player.described(_request, player, recorded, model, way, options), model)

        return wrapper

    ways = {"invoke": call, "ainvoke": acall, "invoke_stream": stream, "ainvoke_stream": astream}

    def patch(cls: Any) -> None:
        for way in (way for way in ways if callable(vars(cls).get(way))):
            if provider_of(cls) is cls:
                registry.patch(cls, way, wrap(vars(cls)[way], way))
            elif provider_of(cls) is None:
                registry.patch(cls, way, _rerun(player, vars(cls)[way], way))

    when_imported("agno.models.base", lambda base: on_subclasses(base.Model, patch))


def _has_http(calls: list[Call]) -> bool:
    return any(call.kind == "http" for call in calls)


def _rerun(player: Player, method: Callable[..., Any], way: str) -> Callable[..., Any]:
    """For a model written from scratch. If the original's was too, this one runs as that call's changed body.

    Otherwise it just runs, and its own calls must be in the recording.
    """

    def request(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Request:
        options = dict(zip(_PARAMETERS, args, strict=False)) | kwargs
        if not player.freezes_requests:
            return models.unfrozen_request(options["messages"])
        sent, recorded = outgoing(model, options), player.derived(RecordedRequests)
        messages, given = freeze_argument(sent.messages), _Settings(model, sent).given
        # Its other settings show in what it does.
        candidates = {
            one: {key: value for key, value in one.settings.items() if key not in _PARAMETERS} | given
            for one in recorded.of(model)
        }
        nearest = recorded.nearest(candidates, messages, player.locate())
        content = nearest.spelling_of(messages, candidates[nearest])
        body = {"body": method, "self": model}
        return Request("model", nearest.call.name, content, _OwnAnswers(nearest.call), body=body)

    def call(*given: Any, run: Callable[[], Any]) -> Any:
        return player.call(player.described(request, *given), run)

    async def acall(*given: Any, run: Callable[[], Any]) -> Any:
        return await player.acall(player.described(request, *given), run)

    def stream(*given: Any, run: Callable[[], Any]) -> Iterator[Any]:
        yield from _pieces(call(*given, run=lambda: list(run())))

    async def astream(*given: Any, run: Callable[[], Any]) -> AsyncIterator[Any]:
        async def gather() -> list[Any]:
            return [chunk async for chunk in run()]

        for chunk in _pieces(await acall(*given, run=gather)):
            yield chunk

    ways = {"invoke": call, "ainvoke": acall, "invoke_stream": stream, "ainvoke_stream": astream}

    @functools.wraps(method)
    def wrapper(model: Any, /, *args: Any, **kwargs: Any) -> Any:
        run = functools.partial(method, model, *args, **kwargs)
        is_inside = any(one.kind == "model" for one in player.open_calls())  # `ainvoke` calling `invoke`
        if is_inside or not any(one.call.body for one in player.derived(RecordedRequests).of(model)):
            return run()
        return ways[way](model, args, kwargs, run=run)

    return wrapper


def _request(
    player: Player, recorded: RecordedRequests, model: Any, way: str, options: dict[str, Any]
) -> Request:
    if not player.freezes_requests:
        return models.unfrozen_request(options["messages"])
    models.introduce(player, model)
    if method := unchecked_method(model, way):
        summary = _UNCHECKED.format(model=type(model).__name__, method=method)
        player.enter(Problem("unverified", player.locate(), summary))
    sent = outgoing(model, options)
    messages, settings = freeze_argument(sent.messages), _Settings(model, sent)
    name, content, answers = model.id, {"messages": messages, "settings": settings.given}, _Answers()
    if candidates := {one: settings.read_by(one) for one in recorded.of(model)}:
        nearest = recorded.nearest(candidates, messages, player.locate())
        name, content = nearest.call.name, nearest.spelling_of(messages, candidates[nearest])
        answers = _Answers(is_output_a_tool=settings.asks_by_tool(nearest))
    details = models.connection_details(*connection(model, way, sent))
    return Request("model", name, content, answers, can_run=False, details=details)


class _Settings:
    """A request's settings. Some have two forms, of which a recorded call may use either."""

    def __init__(self, model: Any, request: Outgoing) -> None:
        self._name, self._request = model.id, request
        self._is_claude = any(cls.__module__ == _CLAUDE for cls in type(model).__mro__)
        self._sent, self.given = (
            {key: schemas.meant(key, value) for key, value in models.sent_settings(model.id, form).items()}
            for form in (request.settings, request.settings | settings_meant(request.given))
        )

    def read_by(self, recorded: Recorded) -> dict[str, Frozen]:
        theirs = recorded.settings
        settings = self.given | {key: value for key, value in self._sent.items() if value == theirs.get(key)}
        if self.asks_by_tool(recorded):
            del settings["response_format"]
            settings |= {"tools": [self._output_as_tool], "tool_choice": theirs["tool_choice"]}
            settings |= {key: theirs[key] for key in theirs.keys() & {"parallel_tool_calls"}}
        if self._has_default_limit_like(recorded):
            settings["max_tokens"] = theirs["max_tokens"]
        if "store" in self._request.defaults and settings.get("store") is True and "store" not in theirs:
            del settings["store"]  # Agno spells out the default of OpenAI's Responses API
        return settings

    def asks_by_tool(self, recorded: Recorded) -> bool:
        """Whether the original forced a call of a tool, where the port has an output schema."""
        is_class = isinstance(self._request.given.get("response_format"), type)
        has_only_output = is_class and self.given.keys().isdisjoint(("tools", "tool_choice"))
        return has_only_output and schemas.forced_tool(recorded.settings) is not None

    @functools.cached_property
    def _output_as_tool(self) -> Frozen:
        tool = convert_to_openai_tool(self._request.given["response_format"])
        return schemas.tool_meant(freeze_argument(tool))

    def _has_default_limit_like(self, recorded: Recorded) -> bool:
        """Anthropic needs a limit, so each framework has a default. Both do if the answer fits."""
        limit, theirs = self.given.get("max_tokens"), recorded.settings.get("max_tokens")
        if "max_tokens" not in self._request.defaults or limit is None or theirs in (None, limit):
            return False
        if not self._is_claude or theirs != _langchains_limit(self._name):
            return False
        call = recorded.call
        usage = message_of(call).usage_metadata if call.response or call.chunks else {"output_tokens": 0}
        return bool(usage) and usage["output_tokens"] < min(limit, theirs)


@functools.cache
def _langchains_limit(name: str) -> int | None:
    try:
        from langchain_anthropic import ChatAnthropic
    except ImportError:
        return None
    limit: int | None = ChatAnthropic.model_validate({"model": name, "api_key": "unused"}).max_tokens
    return limit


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
    def __init__(self, *, is_output_a_tool: bool = False) -> None:
        self._is_output_a_tool = is_output_a_tool

    def answer(self, call: Call) -> Any:
        message = message_of(call)
        if self._is_output_a_tool and (calls := _tool_calls(message)):
            return _response(message, content=calls[0]["function"]["arguments"])
        return _response(message, content=text_of(message) or None, tool_calls=_tool_calls(message))

    def chunks(self, call: Call) -> list[Any]:
        from agno.models.response import ModelResponse

        if call.response is None and not call.chunks:
            return []
        if self._is_output_a_tool:
            return [self.answer(call)]
        texts = [text_of(chunk.message) for chunk in Generations(()).chunks(unparsed(call))]
        message = message_of(call)
        last = _response(message, tool_calls=[_StreamedCall(*one) for one in enumerate(_tool_calls(message))])
        return [*(ModelResponse(content=text) for text in texts if text), last]


class _OwnAnswers(Codec):
    """Compares what a model of the app's own answers with `recorded`, by its text and its tool calls."""

    def __init__(self, recorded: Call) -> None:
        self._recorded = recorded

    def store(self, answer: Any) -> Frozen:
        if isinstance(answer, dict):  # stored already
            return answer
        own = _as_said(_pieces(answer))
        response = self._recorded.response
        return response if response and own == _as_said([self.answer(self._recorded)]) else own

    def answer(self, call: Call) -> Any:
        is_own = isinstance(call.response, dict) and "role" in call.response
        return call.response if is_own else _Answers().answer(call)


def _pieces(answer: Any) -> list[Any]:
    return answer if isinstance(answer, list) else [answer]


def _as_said(pieces: list[Any]) -> Frozen:
    content = "".join(str(piece.content or "") for piece in pieces)
    calls = [call for piece in pieces for call in piece.tool_calls or ()]
    return canonical(said({"role": "ai", "content": content, "tool_calls": calls}))


class _StreamedCall(dict[str, Any]):
    """Some providers read a streamed tool call by key, and others by attribute."""

    def __init__(self, index: int, call: dict[str, Any]) -> None:
        super().__init__(call)
        vars(self).update(call, index=index, function=SimpleNamespace(**call["function"]))


def _response(message: Any, **fields: Any) -> Any:
    from agno.metrics import MessageMetrics
    from agno.models.response import ModelResponse

    counts = ("input_tokens", "output_tokens", "total_tokens")
    usage = message.usage_metadata and MessageMetrics(
        **{name: message.usage_metadata[name] for name in counts}
    )
    thinking = thinking_in(message.content) or None
    return ModelResponse(role="assistant", response_usage=usage or None, reasoning_content=thinking, **fields)


def _tool_calls(message: Any) -> list[dict[str, Any]]:
    calls = [call | {"args": json.dumps(call["args"], ensure_ascii=False)} for call in message.tool_calls]
    return [
        {"id": call["id"], "type": "function", "function": {"name": call["name"], "arguments": call["args"]}}
        for call in (*calls, *message.invalid_tool_calls)
    ]
