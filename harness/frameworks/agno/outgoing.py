"""What one of Agno's models would send, found by asking it.

The provider's own `invoke` runs on a copy of the model whose client is a stand-in. The first call of that
client is the request, in the provider's spelling, and ends the attempt. So every field of every class counts,
and so does a subclass's way of formatting, with no list of either.

The same is done for a *plain* model: Agno's class with every field at its default. Where both send the same
messages, tools or output schema, those mean just what the agent gave, and are described in that simpler form.

What runs only once the provider has answered cannot be tried like this. `unchecked_method` finds the app's.
"""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import enum
import functools
import inspect
from collections.abc import Iterator, Mapping
from types import CodeType
from typing import Any, NamedTuple

from pydantic import BaseModel

from harness.capture.bodies.fingerprint import is_app_class, is_app_function
from harness.capture.details.models import headers_among
from harness.frameworks.agno.spellings import settings_meant
from harness.frameworks.names import package_of
from harness.values.agno_messages import content_said, said

_BASE = "agno.models.base"
_HISTORY = ("messages", "input", "contents")
_SYSTEM = ("system", "system_instruction")
_CLIENTS = ("get_client", "get_async_client")
_KNOW_THEIR_ENDPOINT = ("openai", "anthropic")  # for the others, LangChain shows only one that the app gave
_READING = ("_parse_provider_response", "_parse_provider_response_delta", "_handle_api_error")


class Outgoing(NamedTuple):
    messages: list[Any]
    settings: dict[str, Any]
    given: dict[str, Any]  # the agent's own form of those settings that are sent as a plain model sends them
    defaults: set[str]  # the settings that the app has left alone


def provider_of(cls: type) -> type | None:
    """The nearest of Agno's own classes for a provider. None for a model that the app wrote from scratch."""
    return next((one for one in cls.__mro__ if _is_agnos(one) and one.__module__ != _BASE), None)


def is_being_asked(model: Any) -> bool:
    return isinstance(vars(model).get("get_client"), _Client)


def outgoing(model: Any, options: Mapping[str, Any]) -> Outgoing:
    """`options` are the arguments of `invoke`, by name."""
    given = {key: options[key] for key in ("tools", "response_format", "tool_choice") if options.get(key)}
    if (provider := provider_of(type(model))) is None:  # there is no client to stand in for
        return Outgoing(_messages(options, {}, {}), {}, given, set())
    sent = _sent(provider, _copy(type(model), vars(model)), options)
    plain = _sent(provider, _copy(provider, _defaults(provider, model)), options)
    messages = _messages(options, sent, plain)
    sent, plain = (
        {key: value for key, value in side.items() if key not in (*_HISTORY, *_SYSTEM)}
        for side in (sent, plain)
    )
    # The client puts this into the URL, where it chooses the model.
    sent["azure_deployment"] = getattr(model, "azure_deployment", None)
    defaults = {key for key in sent if key in plain and sent[key] == plain[key]}
    return Outgoing(messages, sent, {key: given[key] for key in given.keys() & defaults}, defaults)


def connection(model: Any, way: str, request: Outgoing) -> list[object]:
    """What holds the model's endpoint, credential and headers, as LangChain's class would show them."""
    client: Any = None
    # Making the client reads the environment. One for Vertex AI would look for credentials elsewhere.
    if hasattr(model, "api_key") and not getattr(model, "vertexai", False):
        with contextlib.suppress(Exception):  # for want of a key, which the fields then show
            client = getattr(model, _CLIENTS[way.startswith("a") and hasattr(model, _CLIENTS[1])])()
    if package_of(type(client).__module__) in _KNOW_THEIR_ENDPOINT:
        custom = {"headers": client._custom_headers, "query": client._custom_query}
        return [client, custom, headers_among(request.settings)]
    params = getattr(model, "client_params", None) or {}
    if inner := getattr(client, "_api_client", None):  # Gemini's
        options = inner._http_options
        is_usual = str(options.base_url).rstrip("/").endswith(".googleapis.com")
        own = _as_data(params.get("http_options") or {}).get("headers") or {}
        headers = {name: value for name, value in own.items() if name != "x-goog-api-client"}
        return [{"api_key": inner.api_key, "url": None if is_usual else options.base_url, "headers": headers}]
    return [model, params, headers_among(request.settings)]


def unchecked_method(model: Any, way: str) -> str | None:
    """A method of the app's that the call named `way` may run, and whose effect `outgoing` does not show."""
    provider: Any = provider_of(type(model))
    reached = _reached(provider, way)
    patched = (name for name in reached if _is_apps(provider, name))  # it changes the plain model too
    # A method for streams alone, say, does not run when `invoke` is tried.
    untried = (reached - _reached(provider, "invoke") - {way, *_CLIENTS}) | {
        name for start in _READING if start in reached for name in _reached(provider, start)
    }
    own = (name for name in untried if _is_apps(type(model), name) or is_app_function(vars(model).get(name)))
    return min((*patched, *own), default=None) or _own_client(model, reached)


def _own_client(model: Any, reached: frozenset[str]) -> str | None:
    """A client of the app's own class may do anything with a request."""
    for field, value in vars(model).items():
        if field.endswith("client") and value is not None and is_app_class(type(value)):
            return str(field)
    for name in reached.intersection(_CLIENTS):
        if is_app_function(getattr(model, name)) and is_app_class(type(getattr(model, name)())):
            return name
    return None


def _is_agnos(cls: type) -> bool:
    return cls.__module__.startswith("agno.")


def _is_apps(cls: type, name: str) -> bool:
    return is_app_function(inspect.getattr_static(cls, name, None))


@functools.cache
def _reached(provider: type, start: str) -> frozenset[str]:
    """The names of the methods that Agno's method `start` may call, and its own."""
    found = [start]
    for name in found:
        for member in (vars(cls)[name] for cls in provider.__mro__ if name in vars(cls)):
            function = inspect.unwrap(getattr(member, "fget", None) or getattr(member, "__func__", member))
            names = _names_in(function.__code__) if inspect.isfunction(function) else ()
            found += [one for one in set(names) if one not in found and hasattr(provider, one)]
    return frozenset(found)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        yield from _names_in(inner) if isinstance(inner, CodeType) else ()


class _Sent(BaseException):
    """Carries a request out, past the provider's handling of errors."""


class _Client:
    """As `get_client`, it gives a client: that is itself, at any path of attributes."""

    def __init__(self, *, is_made: bool = False) -> None:
        self._is_made = is_made

    def __getattr__(self, name: str) -> _Client:
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> _Client:
        if self._is_made:
            raise _Sent(kwargs | {str(position): value for position, value in enumerate(args)})
        return _Client(is_made=True)


def _copy(cls: type, attributes: Mapping[str, Any]) -> Any:
    """Without `copy` or the constructor, which an app's subclass may give effects."""
    model: Any = object.__new__(cls)
    vars(model).update(attributes, get_client=_Client())
    return model


def _defaults(provider: Any, model: Any) -> dict[str, Any]:
    base: Any = next(cls for cls in provider.__mro__ if cls.__module__ == _BASE)
    attributes = {name: value for name, value in vars(model).items() if not is_app_function(value)}
    for field in dataclasses.fields(provider):
        # The base class's fields say what the model is, or take effect above the seam.
        if field.name not in base.__dataclass_fields__:
            if callable(field.default_factory):
                attributes[field.name] = field.default_factory()
            elif field.default is not dataclasses.MISSING:
                attributes[field.name] = field.default
    return attributes


def _sent(provider: Any, model: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    own = dict(options)
    own["tools"] = copy.deepcopy(options.get("tools"))  # some providers edit them
    own["assistant_message"] = answer = copy.copy(options["assistant_message"])
    answer.metrics = copy.copy(answer.metrics)
    try:
        provider.invoke(model, **own)
    except _Sent as sent:
        return settings_meant(_as_data(sent.args[0]))
    raise TypeError(f"{provider.__name__} sends its request past `get_client`")


def _as_data(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, BaseModel):
        value = {name: held for name, held in value if held is not None}
    if isinstance(value, Mapping):
        return {key: _as_data(held) for key, held in value.items()}
    return list(map(_as_data, value)) if isinstance(value, (list, tuple)) else value


def _messages(options: Mapping[str, Any], sent: Mapping[str, Any], plain: Mapping[str, Any]) -> list[Any]:
    given = [_as_given(one, options.get("compress_tool_results", False)) for one in options["messages"]]
    system = []
    if any(key in side for key in _SYSTEM for side in (sent, plain)):  # it is sent apart from the history
        given = [message for message in given if message["role"] != "system"]
        system = [{"role": "system", "content": content_said(sent[key])} for key in _SYSTEM if key in sent]
    history: list[Any]
    usual: list[Any]
    history, usual = (next((side[key] for key in _HISTORY if key in side), []) for side in (sent, plain))
    if history == usual:
        return system + given
    if not len(history) == len(usual) == len(given):
        return system + [_as_sent(message) for message in history]
    rows = zip(given, history, usual, strict=True)
    return system + [one if ours == theirs else _as_sent(ours) for one, ours, theirs in rows]


def _as_given(message: Any, is_compressed: bool) -> Any:
    thinking = {"thinking": message.reasoning_content} if message.reasoning_content else {}
    return said(vars(message) | {"content": message.get_content(is_compressed)}) | thinking


def _as_sent(message: Any) -> Any:
    """In the recording's form, as far as it is spelled like OpenAI's. Whatever else it has stays."""
    if not (isinstance(message, dict) and "role" in message):
        return {"content": message}
    read = ("role", "content", "name", "tool_calls", "tool_call_id")
    return said(message) | {key: value for key, value in message.items() if key not in read}
