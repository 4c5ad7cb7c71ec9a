"""The seam for functions named with `--capture`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from harness.capture.arguments import (
    freeze_argument,
    freeze_handle,
    is_config,
    objects_among,
    own_settings,
    unread_among,
)
from harness.capture.details import config
from harness.capture.seams.loaded_tools import AnswerCodec
from harness.capture.tape import NoCodec, Request, Tape
from harness.errors import BadInput
from harness.patching.registry import patch
from harness.patching.wrapping import copy_of, redirect, signature_of

_RECEIVERS = ("self", "cls")


def capture(tape: Tape, name: str, found: Any) -> None:
    """Send every call of the function `found` through `tape`."""
    function = getattr(found, "__func__", found)
    if not inspect.isfunction(function):
        function = inspect.unwrap(function)  # a cache, for one, wraps it in an object
    if not inspect.isfunction(function):
        raise BadInput(f"--capture {name}: not a Python function or method; name one that calls it")
    original = copy_of(function)
    signature = signature_of(original, follow_wrapped=False)
    is_async = inspect.iscoroutinefunction(original)
    way: Callable[..., Any] = tape.acall if is_async else tape.call
    if inspect.isgeneratorfunction(original):
        way = tape.stream
    elif inspect.isasyncgenfunction(original):
        way = tape.astream

    def through_tape(*args: Any, **kwargs: Any) -> Any:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError:
            return original(*args, **kwargs)  # it says what is wrong, in Python's words
        bound.apply_defaults()
        request = tape.described(_request, tape, name, bound.arguments, original)
        return way(request, lambda: original(*args, **kwargs))

    redirect(function, through_tape, is_async=is_async)
    patch(function, "__wrapped__", original)


def _request(tape: Tape, name: str, given: Mapping[str, Any], function: Any) -> Request:
    arguments = {key: value if key in _RECEIVERS else _comparable(value) for key, value in given.items()}
    if not tape.freezes_requests:
        return Request("function", name, {"args": arguments}, NoCodec())
    frozen = {
        key: freeze_handle(value) if key in _RECEIVERS else freeze_argument(value)
        for key, value in arguments.items()
    }
    ambient = config.ambient()  # it can read this through `get_config()`
    body = {"body": function} | objects_among(arguments) | config.objects_in(ambient)
    return Request(
        "function",
        name,
        {"args": frozen},
        AnswerCodec(tape, name, body),
        body=body,
        unread=unread_among({key: value for key, value in arguments.items() if key not in _RECEIVERS}),
        details=lambda: {"config": config.describe(None, ambient)},
    )


def _comparable(value: Any) -> Any:
    """A node can be captured too, and each engine gives it a config and a runtime of its own making."""
    if is_config(value):
        return own_settings(value)
    is_runtime = type(value).__name__ == "Runtime" and hasattr(value, "stream_writer")
    return value.context if is_runtime else value
