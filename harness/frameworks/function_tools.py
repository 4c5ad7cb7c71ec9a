"""A port's plain function in the place of a tool that was recorded through LangChain."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any

from harness.capture.player import Player
from harness.capture.seams import tools
from harness.capture.tape import Request
from harness.formats.recording import Call, with_inner_calls
from harness.patching.wrapping import signature_of


def recorded_tools(calls: list[Call]) -> set[str]:
    """What the original did not call as a tool ran in its replay, and so it does in the port's."""
    return {call.name for call in with_inner_calls(calls) if call.kind == "tool"}


def as_a_tool(
    player: Player, name: str, function: Callable[..., Any], offered: Collection[str]
) -> Callable[..., Any]:
    """`function`, called through the player. Parameters that are not `offered` to the model are left out."""
    injected = signature_of(function).parameters.keys() - set(offered)
    defaults = tools.defaults_of(function, offered)

    def request(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Request:
        named = tools.as_the_tool_passes(function, args, kwargs)[1]
        arguments = {key: named[key] for key in named if key not in injected}
        return tools.tool_request(player, name, {"args": arguments}, defaults, {"body": function})

    def call(*args: Any, **kwargs: Any) -> Any:
        return player.call(player.described(request, args, kwargs), lambda: function(*args, **kwargs))

    async def acall(*args: Any, **kwargs: Any) -> Any:
        return await player.acall(player.described(request, args, kwargs), lambda: function(*args, **kwargs))

    is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
    return functools.wraps(function)(acall if is_async else call)
