"""The seam for Agno's tools. It sits below their hooks and validation, which run again in a replay."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

from pydantic import ConfigDict, validate_call

from harness.capture.player import Player
from harness.frameworks.function_tools import as_a_tool, recorded_tools
from harness.patching.wrapping import when_imported, wrap_method


def install(player: Player) -> None:
    @functools.cache
    def stand_in(name: str, entrypoint: Callable[..., Any], offered: tuple[str, ...]) -> Callable[..., Any]:
        taped = as_a_tool(player, name, entrypoint, offered)  # Agno passes the others, such as `run_context`
        if not getattr(entrypoint, "_wrapped_for_validation", False):
            return taped
        return validate_call(config=ConfigDict(arbitrary_types_allowed=True))(taped)

    def execute(original: Callable[..., Any], call: Any) -> Any:
        tool = call.function
        if tool.name in player.derived(recorded_tools) and tool.entrypoint is not None:
            entrypoint = stand_in(tool.name, tool.entrypoint, tuple(tool.parameters.get("properties", ())))
            call.function = copy.copy(tool)  # the tool itself serves other calls meanwhile
            call.function.entrypoint, call.function.cache_results = entrypoint, False
        return original(call)

    def patch(module: Any) -> None:
        for name in ("execute", "aexecute"):
            wrap_method(module.FunctionCall, name, execute)

    when_imported("agno.tools.function", patch)
