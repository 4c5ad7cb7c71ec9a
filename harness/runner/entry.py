"""Calling an app's own entry function."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config

from harness.errors import BadInput
from harness.patching.wrapping import signature_of


def takes_input(function: Callable[..., Any], *, has_input: bool) -> bool:
    parameters = signature_of(function).parameters.values()
    return bool(_required(function)) or (
        has_input and any(p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
    )


def with_input(function: Callable[..., Any], input: Any) -> Callable[[], Any]:
    """The input is its one argument or, if it needs several, an object or a list of them."""
    required = _required(function)
    if len(required) < 2 and not any(one.kind is one.KEYWORD_ONLY for one in required):
        return lambda: function(input)
    args, kwargs = (input, {}) if isinstance(input, list) else ([], input if isinstance(input, dict) else {})
    try:
        signature_of(function).bind(*args, **kwargs)
    except TypeError as error:
        example = ", ".join(f'"{one.name}": ...' for one in required)
        raise BadInput(
            f"the input does not fit the target's parameters ({error}); give {{{example}}}"
        ) from None
    return lambda: function(*args, **kwargs)


def call(function: Callable[[], Any], config: dict[str, Any]) -> Any:
    """Call it to its end. The graphs it runs inherit `config`, as from a calling chain."""

    def run() -> Any:
        if config:
            var_child_runnable_config.set(config)  # type: ignore[arg-type]
        result = function()
        if inspect.isawaitable(result) or inspect.isasyncgen(result):
            return asyncio.run(_finish(result))
        return list(result) if inspect.isgenerator(result) else result

    return copy_context().run(run)


def _required(function: Callable[..., Any]) -> list[inspect.Parameter]:
    parameters = signature_of(function).parameters.values()
    return [p for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


async def _finish(result: Any) -> Any:
    return [item async for item in result] if inspect.isasyncgen(result) else await result
