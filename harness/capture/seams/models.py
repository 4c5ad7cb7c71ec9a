"""The seams for LangChain's chat models, completion-style LLMs and embeddings, whichever the provider.

Every subclass has its own `_generate`, `_stream` and their like wrapped. That is below LangChain's callbacks,
caching and parsing, which run again in a replay, and above the provider's HTTP client, which does not. A
request holds what the provider would be sent: the messages without their ids, and the settings that can
change the answer. One recording answers a request whether it is streamed or not.
"""

from __future__ import annotations

import functools
import itertools
import marshal
import operator
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import aclosing, closing
from types import FunctionType
from typing import Any
from urllib.parse import urlsplit

from langchain_core.embeddings import Embeddings
from langchain_core.language_models.chat_models import BaseChatModel
from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.outputs import (
    Generation,
    GenerationChunk,
    LLMResult,
)
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, SecretStr

from harness.capture.arguments import freeze_argument, unread_among
from harness.capture.bodies.fingerprint import is_app_class, is_app_function
from harness.capture.details import config
from harness.capture.details.log import Describe
from harness.capture.details.models import (
    class_and_fields_of,
    connection_of,
    headers_among,
    watch_constructors,
)
from harness.capture.seams.generations import Generations
from harness.capture.tape import Codec, NoCodec, Request, Tape
from harness.formats.recording import Call
from harness.patching.wrapping import Wrap, when_imported, wrap_in_subclasses
from harness.per_run import PerRun
from harness.secrets.detection import is_secret_field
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


def install(tape: Tape) -> None:
    watch_constructors(tape)
    _install_for_chat(tape)
    _install_for_completions(tape)
    _install_for_embeddings(tape)


def _install_for_chat(tape: Tape) -> None:
    def through(make_call: Callable[..., Any]) -> Wrap:
        def wrap(method: Callable[..., Any]) -> Callable[..., Any]:
            def wrapper(model: Any, /, *args: Any, **kwargs: Any) -> Any:
                options = dict(zip(("messages", "stop"), args, strict=False)) | kwargs
                messages = options.pop("messages", None)
                request = tape.described(_chat_request, tape, model, method, messages, options)
                return make_call(request, lambda: method(model, *args, **kwargs))

            return wrapper

        return wrap

    ways: dict[str, Callable[..., Any]] = {
        "_generate": tape.call,
        "_agenerate": tape.acall,
        "_stream": tape.stream,
        "_astream": tape.astream,
    }
    wrap_in_subclasses(BaseChatModel, {name: through(way) for name, way in ways.items()})


def unfrozen_request(messages: Any) -> Request:
    """For a tape that does not freeze requests."""
    return Request("model", "", {"messages": [vars(message) for message in messages]}, NoCodec())


def _chat_request(
    tape: Tape, model: Any, method: Callable[..., Any], messages: Any, options: dict[str, Any]
) -> Request:
    messages = _as_messages(messages)
    if not tape.freezes_requests:
        return unfrozen_request(messages)
    name = introduce(tape, model)
    schemas = tuple(value for value in options.values() if isinstance(value, type))
    content = {
        "messages": _frozen_conversation(messages),
        "settings": settings_of(model, name, options),
    }
    return Request(
        "model",
        name,
        content,
        Generations(schemas),
        body=_body_of(model, method),
        details=_details(tape, model, options),
    )


def connection_details(*holders: object) -> Describe:
    """For another framework's model, whose other fields have no counterpart. See `connection_of`."""
    return lambda: {"connection": connection_of(*holders)}


def _details(tape: Tape, model: Any, options: Mapping[str, Any]) -> Describe:
    run, ambient = config.run_of(None, tape.open_calls()), config.ambient()
    return lambda: {
        "connection": connection_of(
            model, headers_among({**(vars(model).get("model_kwargs") or {}), **options})
        ),
        "model": class_and_fields_of(model),
        "config": config.describe(run, ambient),
    }


def _as_messages(given: Any) -> Sequence[Any]:
    """A subclass may hand `_generate` whatever its `invoke` was given."""
    if type(given) is list and all(BaseMessage in cls.__mro__ for cls in set(map(type, given))):
        return given
    if hasattr(given, "to_messages"):
        return list(given.to_messages())
    return convert_to_messages([given] if isinstance(given, str | dict | BaseMessage) else _rereadable(given))


def _rereadable(items: Any) -> Any:
    if isinstance(items, Iterator):
        raise TypeError("the model's input is an iterator, which only the model may read")
    return items


def _body_of(model: Any, method: Callable[..., Any]) -> dict[str, object]:
    return {"body": method, "self": model} if _has_own_methods(model.__class__) else {}


@functools.cache
def _has_own_methods(cls: type) -> bool:
    """Whether the app's subclass has methods that may run below the seam."""
    members = (item for one in cls.__mro__ if is_app_class(one) for item in vars(one).items())
    return any(
        isinstance(value, (FunctionType, property, staticmethod, classmethod))
        and not _ABOVE_THE_SEAM.fullmatch(name)
        and is_app_function(value)
        for name, value in members
    )


def settings_of(model: Any, name: str, options: dict[str, Any]) -> Frozen:
    listed, held = model._identifying_params, vars(model)
    fields = {field: held.get(field) for field in _SETTING_FIELDS}
    if "model_kwargs" not in listed and isinstance(held.get("model_kwargs"), dict):
        fields |= held["model_kwargs"]
    fields = {field: value for field, value in fields.items() if not listed.get(_LISTED_AS.get(field))}
    return sent_settings(name, fields, listed, options)


def sent_settings(name: str, *sources: Mapping[str, Any]) -> Frozen:
    settings = {
        key: _option(value)
        for source in sources
        for key, value in source.items()
        if value not in (None, {}, []) and value != name and not _TRANSPORT.search(key)
    }
    return freeze_argument(settings)


def introduce(tape: Tape, model: Any) -> str:
    """Tell the tape of a model's key and endpoint, and give the model's name."""
    names = (getattr(model, field, None) for field in _NAME_FIELDS)
    name = next((name for name in names if isinstance(name, str) and name), type(model).__name__)
    settings, endpoint = set(), ""
    for field, value in getattr(model, "__dict__", {}).items():
        if isinstance(value, SecretStr) or is_secret_field(field, value):
            value = value.get_secret_value() if isinstance(value, SecretStr) else value
            tape.secrets.add(value)
        if isinstance(value, str):
            settings.add(value)
        url = value if isinstance(value, str) else str(getattr(value, "base_url", ""))  # a client has it too
        if url.startswith(("http://", "https://")) and "proxy" not in field:
            settings |= {url, url.rstrip("/")}
            endpoint = f" at {urlsplit(url).hostname}"
    tape.model_used(" ".join(dict.fromkeys([type(model).__name__, name])) + endpoint, settings)
    return name


def _option(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_option(item) for item in value]
    if isinstance(value, type) and issubclass(value, BaseModel):
        return value.model_json_schema()
    if isinstance(value, BaseTool):
        return convert_to_openai_tool(value)
    return value


def _frozen_conversation(messages: Sequence[Any]) -> list[Frozen]:
    """One that goes on from an earlier one is compared with that in bulk. Only new messages are frozen."""
    if len(messages) < _LONG_CONVERSATION:
        return list(map(_frozen_message, messages))
    classes = list(map(type, messages))
    fields: list[Any] = list(map(vars, messages))
    contents = [one["content"] for one in fields]
    texts = [one if type(one) is str else None for one in contents]
    others = [None if type(one) is str else one for one in contents]
    columns = [others, *(list(map(dict.get, fields, itertools.repeat(name))) for name in _SENT_FIELDS)]
    try:
        rests = [marshal.dumps(column, 2)[_LIST_HEADER:] for column in columns]
    except ValueError:
        return list(map(_frozen_message, messages))
    first = _frozen_message(messages[0])
    old_classes, old_texts, old_rests, known = _conversations.get().get(id(first), ([], [], [], []))
    if not (
        classes[: len(known)] == old_classes
        and texts[: len(known)] == old_texts
        and all(map(bytes.startswith, rests, old_rests))
    ):
        known = []
    frozen = [*known, *map(_frozen_message, messages[len(known) :])]
    _conversations.get()[id(first)] = classes, texts, rests, frozen
    return frozen


def _frozen_message(message: Any) -> Frozen:
    """One object for one content. A conversation sends each of its messages again with every call."""
    fields = vars(message)
    content = fields["content"]
    try:
        # Exact about types, and quick. It refuses all but plain data, and version 2 ignores identity.
        rest = marshal.dumps(list(map(fields.get, _SENT_FIELDS)), 2)
        key = (type(message), content if type(content) is str else marshal.dumps(content, 2), rest)
    except ValueError:
        return freeze_argument(_neutral(message))
    if key not in (known := _frozen_messages.get()):
        known[key] = freeze_argument(_neutral(message))
    return known[key]


def _neutral(message: Any) -> dict[str, Any]:
    """What a provider is sent of a message: not its id, its usage or its response metadata."""
    role = getattr(message, "role", None) or message.type.removesuffix("MessageChunk").lower()
    extras = {k: v for k, v in message.additional_kwargs.items() if v is not None and k != "parsed"}
    optional = {
        "name": message.name,
        "tool_calls": getattr(message, "tool_calls", None),
        "invalid_tool_calls": getattr(message, "invalid_tool_calls", None),
        "tool_call_id": getattr(message, "tool_call_id", None),
        "failed": getattr(message, "status", None) == "error",
        "extras": extras,
    }
    if optional["tool_calls"]:
        extras.pop("tool_calls", None)  # the provider's own spelling of the same calls
    return {"role": role, "content": message.content} | {k: v for k, v in optional.items() if v}


def _install_for_completions(tape: Tape) -> None:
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
                request = tape.described(_completion_request, tape, model, method, options)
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


def _completion_request(
    tape: Tape, model: Any, method: Callable[..., Any], options: dict[str, Any]
) -> Request:
    prompts = options.pop("prompts" if "prompts" in options else "prompt")
    texts = [prompts] if isinstance(prompts, str) else _rereadable(prompts)
    name = introduce(tape, model)
    messages = [{"role": "prompt", "content": str(text)} for text in texts]
    content = {"messages": messages, "settings": settings_of(model, name, options)}
    return Request(
        "model", name, content, _Texts(), body=_body_of(model, method), details=_details(tape, model, options)
    )


def _is_replayed(request: Request) -> bool:
    return isinstance(request.codec, _Texts) and request.codec.is_replayed


class _Texts(Codec):
    """The codec for a completion-style LLM's answers."""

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
        self.is_replayed = not any(effect.kind == "callback" for effect in call.effects)  # they have them
        whole = [call.response["generations"][0][0]] if call.response else []
        return [GenerationChunk(**stored) for stored in thaw(call.chunks or whole)]


_EMBEDDING_SETTINGS = ("dimensions", "size", "task_type", "output_dimensionality")


def _install_for_embeddings(tape: Tape) -> None:
    def through(what: str, *, is_async: bool) -> Wrap:
        def wrap(method: Callable[..., Any]) -> Callable[..., Any]:
            def call(model: Any, /, *args: Any, **kwargs: Any) -> Any:
                request = tape.described(_embedding_request, tape, model, method, what, args, kwargs)
                return tape.call(request, lambda: method(model, *args, **kwargs))

            async def acall(model: Any, /, *args: Any, **kwargs: Any) -> Any:
                request = tape.described(_embedding_request, tape, model, method, what, args, kwargs)
                return await tape.acall(request, lambda: method(model, *args, **kwargs))

            return acall if is_async else call

        return wrap

    wraps = {
        f"{prefix}embed_{what}": through(what, is_async=bool(prefix))
        for what in ("documents", "query")
        for prefix in ("", "a")
    }
    wrap_in_subclasses(Embeddings, wraps)


def _embedding_request(
    tape: Tape,
    model: Any,
    method: Callable[..., Any],
    what: str,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Request:
    given = {str(position): value for position, value in enumerate(args)} | kwargs
    texts = given.pop(next((name for name in ("0", "texts", "text") if name in given), ""), None)
    fields = {name: getattr(model, name, None) for name in _EMBEDDING_SETTINGS}
    settings = {name: value for name, value in fields.items() if isinstance(value, (int, str))} | given
    content = {what: texts, "settings": settings} if settings else {what: texts}
    return Request(
        "embedding",
        introduce(tape, model),
        freeze_argument(content),
        Codec(),
        body=_body_of(model, method),
        unread=unread_among(content),
        details=lambda: {"connection": connection_of(model), "model": class_and_fields_of(model)},
    )
