"""The tool seam. It sits below argument validation and error handling, which run again in a replay."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from langchain_core.tools import BaseTool

from harness.replay.arguments import freeze_argument
from harness.replay.patching import Wrap, wrap_in_subclasses
from harness.replay.tape import Codec, Request, Tape

# The engines' own entries, and the thread's id, which apps make up afresh for each run.
_NOT_SETTINGS = ("__", "checkpoint_", "thread_id")


def install(tape: Tape) -> None:
    def through(make_call: Callable[..., Any]) -> Wrap:
        def wrap(method: Callable[..., Any]) -> Callable[..., Any]:
            def wrapper(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
                return make_call(_request(tool, args, kwargs), lambda: method(tool, *args, **kwargs))

            return wrapper

        return wrap

    wrap_in_subclasses(BaseTool, {"_run": through(tape.call), "_arun": through(tape.acall)})


def _request(tool: BaseTool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Request:
    given = {str(position): value for position, value in enumerate(args)} | kwargs
    arguments = {name: _described(value) for name, value in given.items() if not _is_plumbing(name, value)}
    call: dict[str, Any] = {"args": arguments}
    if configurable := _configurable_read(tool, kwargs):
        call["configurable"] = configurable
    runtimes = (value.tool_call_id for value in kwargs.values() if _is_named(value, "ToolRuntime"))
    if call_id := arguments.pop("tool_call_id", None) or next(runtimes, None):
        call |= {"type": "tool_call", "id": call_id}  # so that it is matched as an id
    return Request("tool", tool.name, freeze_argument(call), Codec())


def _is_plumbing(name: str, value: Any) -> bool:
    return _is_config(value) or _is_named(value, "BaseStore") or name in ("run_manager", "callbacks")


def _is_config(value: Any) -> bool:
    return isinstance(value, dict) and {"configurable", "callbacks"} <= value.keys()


def _configurable_read(tool: BaseTool, kwargs: dict[str, Any]) -> dict[str, Any]:
    """The app's own settings, if the tool asks for the config: its answer may depend on them."""
    # LangChain gives the config to every tool made from a function, which passes it on only if asked.
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    hints = getattr(function, "__annotations__", {}).values()
    if function is not None and not any("RunnableConfig" in str(hint) for hint in hints):
        return {}
    config: Any = next(filter(_is_config, kwargs.values()), {"configurable": {}})
    return {key: value for key, value in config["configurable"].items() if not key.startswith(_NOT_SETTINGS)}


def _described(value: Any) -> Any:
    return {"state": value.state, "context": value.context} if _is_named(value, "ToolRuntime") else value


def _is_named(value: Any, name: str) -> bool:
    """Both engines have a class of this name."""
    return any(cls.__name__ == name for cls in type(value).__mro__)
