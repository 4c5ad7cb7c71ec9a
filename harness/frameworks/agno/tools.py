"""The seam for Agno's tools. It sits below their hooks and validation, which run again in a replay."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any

from pydantic import ConfigDict, validate_call

from harness.capture.player import Player
from harness.capture.seams import tools
from harness.capture.tape import Request
from harness.patching.wrapping import signature_of, when_imported, wrap_method


def install(player: Player) -> None:
    # What the original did not call as a tool ran in its replay, and so it does in the port's.
    recorded = {call.name for call in player.calls if call.kind == "tool"}

    @functools.cache
    def stand_in(name: str, entrypoint: Callable[..., Any], offered: tuple[str, ...]) -> Callable[..., Any]:
        # Agno passes the others itself, such as `run_context`.
        injected = signature_of(entrypoint).parameters.keys() - set(offered)
        defaults = tools.defaults_of(entrypoint, offered)

        def request(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Request:
            named = tools.as_the_tool_passes(entrypoint, args, kwargs)[1]
            arguments = {key: named[key] for key in named if key not in injected}
            return tools.tool_request(player, name, {"args": arguments}, defaults, {"body": entrypoint})

        def call(*args: Any, **kwargs: Any) -> Any:
            return player.call(player.described(request, args, kwargs), lambda: entrypoint(*args, **kwargs))

        async def acall(*args: Any, **kwargs: Any) -> Any:
            asked = player.described(request, args, kwargs)
            return await player.acall(asked, lambda: entrypoint(*args, **kwargs))

        taped = functools.wraps(entrypoint)(acall if inspect.iscoroutinefunction(entrypoint) else call)
        if not getattr(entrypoint, "_wrapped_for_validation", False):
            return taped
        return validate_call(config=ConfigDict(arbitrary_types_allowed=True))(taped)

    def execute(original: Callable[..., Any], call: Any) -> Any:
        tool = call.function
        if tool.name in recorded and tool.entrypoint is not None:
            entrypoint = stand_in(tool.name, tool.entrypoint, tuple(tool.parameters.get("properties", ())))
            call.function = copy.copy(tool)  # the tool itself serves other calls meanwhile
            call.function.entrypoint, call.function.cache_results = entrypoint, False
        return original(call)

    def patch(module: Any) -> None:
        for name in ("execute", "aexecute"):
            wrap_method(module.FunctionCall, name, execute)

    when_imported("agno.tools.function", patch)
