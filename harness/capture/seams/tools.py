"""The tool seam. It sits below argument validation and error handling, which run again in a replay."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Collection
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool, Tool
from langchain_core.utils.pydantic import get_fields

from harness.capture.arguments import freeze_argument, is_config, objects_among, own_settings, unread_among
from harness.capture.details import config
from harness.capture.seams.loaded_tools import loaded
from harness.capture.tape import Codec, NoCodec, Request, Tape
from harness.frameworks.names import GRAPH_PACKAGES
from harness.patching.frames import module_of
from harness.patching.registry import patch
from harness.patching.wrapping import Wrap, annotations_of, signature_of, wrap_in_subclasses
from harness.per_run import PerRun

_FRAMEWORKS = (
    "langchain_core.",
    *(f"{package}." for package in GRAPH_PACKAGES),
    "harness.capture.",
    "harness.patching.",
    "harness.frameworks.",
)

_known_defaults = PerRun(dict[tuple[int, type], tuple[Callable[..., Any], dict[str, Any]]])


def install(tape: Tape) -> None:
    def through(make_call: Callable[..., Any]) -> Wrap:
        def wrap(method: Callable[..., Any]) -> Callable[..., Any]:
            def wrapper(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
                request = tape.described(_request, tape, tool, args, kwargs, _function_of(tool, method))
                return make_call(request, lambda: method(tool, *args, **kwargs))

            return wrapper

        return wrap

    wrap_in_subclasses(BaseTool, {"_run": through(tape.call), "_arun": through(tape.acall)})
    for cls in (StructuredTool, Tool):
        for name in ("func", "coroutine"):
            patch(cls, name, _OwnFunction(tape, name))


class _OwnFunction:
    """`tool.func` or `tool.coroutine`. The app gets a captured one; the tool's own `_run` does not."""

    def __init__(self, tape: Tape, name: str) -> None:
        self._tape, self._name = tape, name

    def __set__(self, tool: BaseTool, function: Any) -> None:
        vars(tool)[self._name] = function

    def __get__(self, tool: BaseTool | None, owner: type | None = None) -> Any:
        if tool is None or self._name not in vars(tool):
            raise AttributeError(self._name)  # or pydantic would take this for the field's default
        function = vars(tool)[self._name]
        if function is None or module_of(sys._getframe(1)).startswith(_FRAMEWORKS):
            return function

        def call(*args: Any, **kwargs: Any) -> Any:
            request = self._tape.described(
                _request, self._tape, tool, *as_the_tool_passes(function, args, kwargs), function
            )
            return self._tape.call(request, lambda: function(*args, **kwargs))

        async def acall(*args: Any, **kwargs: Any) -> Any:
            request = self._tape.described(
                _request, self._tape, tool, *as_the_tool_passes(function, args, kwargs), function
            )
            return await self._tape.acall(request, lambda: function(*args, **kwargs))

        is_async = self._name == "coroutine" or inspect.iscoroutinefunction(function)
        return functools.wraps(function)(acall if is_async else call)


def as_the_tool_passes(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """By name and with defaults, so that `tool.func("a")` and `tool.invoke({"x": "a"})` are one request."""
    try:
        signature = signature_of(function)
        bound = signature.bind(*args, **kwargs)
    except (TypeError, ValueError):  # the function itself will say what is wrong
        return args, kwargs
    bound.apply_defaults()
    named: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        named |= value if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD else {name: value}
    return (), named


def _function_of(tool: BaseTool, method: Callable[..., Any]) -> Any:
    """What `method` comes down to. That is None for a sync call of a tool that has only a coroutine."""
    if type(tool) not in (StructuredTool, Tool):
        return method
    return (inspect.iscoroutinefunction(method) and vars(tool)["coroutine"]) or vars(tool)["func"]


def _request(
    tape: Tape, tool: BaseTool, args: tuple[Any, ...], kwargs: dict[str, Any], function: Any
) -> Request:
    # LangChain passes the defaults from 1.2.5 on. Before that, and for a plain text, the function fills them.
    origin = loaded(tool)
    defaults = {} if args else origin.defaults if origin else _defaults_in_schema(tool)
    given = {str(position): value for position, value in enumerate(args)} | defaults | kwargs
    arguments = {name: _described(value) for name, value in given.items() if not _is_plumbing(name, value)}
    call: dict[str, Any] = {"args": arguments}
    if configurable := _configurable_read(tool, kwargs):
        call["configurable"] = configurable
    runtimes = (value.tool_call_id for value in kwargs.values() if _is_named(value, "ToolRuntime"))
    if call_id := arguments.pop("tool_call_id", None) or next(runtimes, None):
        call |= {"type": "tool_call", "id": call_id}  # so that it is matched as an id
    body = {"body": function} | ({} if type(tool) in (StructuredTool, Tool) else {"self": tool})
    request = tool_request(tape, tool.name, call, defaults, origin.body if origin else body)
    request.has_a_stand_in = origin is not None
    if tape.freezes_requests:
        run, ambient = config.run_of(tool.name, tape.open_calls()), config.ambient()
        request.details = lambda: {"config": config.describe(run, ambient)}
        request.body |= config.objects_in(ambient)
    return request


def tool_request(
    tape: Tape, name: str, call: dict[str, Any], defaults: dict[str, Any], body: dict[str, object]
) -> Request:
    """`call` has the arguments under "args"."""
    if not tape.freezes_requests:
        return Request("tool", name, call, NoCodec(), defaults)
    body = body | objects_among(call["args"])
    return Request("tool", name, freeze_argument(call), Codec(), defaults, body, unread=unread_among(call))


def defaults_of(function: Callable[..., Any], names: Collection[str]) -> dict[str, Any]:
    try:
        parameters = signature_of(function).parameters.values()
    except ValueError:  # a builtin
        return {}
    given = (one for one in parameters if one.name in names and one.default is not one.empty)
    return {one.name: one.default for one in given if not _is_plumbing(one.name, one.default)}


def _defaults_in_schema(tool: BaseTool) -> dict[str, Any]:
    schema = tool.args_schema
    if not isinstance(schema, type):  # nothing is filled in from JSON Schema
        return {}
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or type(tool)._run
    key = (id(function), schema)  # a callable object may have no hash
    if key not in (known := _known_defaults.get()):
        known[key] = function, defaults_of(function, get_fields(schema))
    return known[key][1]


def _is_plumbing(name: str, value: Any) -> bool:
    return is_config(value) or _is_named(value, "BaseStore") or name in ("run_manager", "callbacks")


def _configurable_read(tool: BaseTool, kwargs: dict[str, Any]) -> dict[str, Any]:
    """The app's own settings, if the tool asks for the config: its answer may depend on them."""
    # LangChain gives the config to every tool made from a function, which passes it on only if asked.
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    hints = annotations_of(function).values() if function else ()
    if function is not None and not any("RunnableConfig" in str(hint) for hint in hints):
        return {}
    return own_settings(next(filter(is_config, kwargs.values()), {"configurable": {}}))


def _described(value: Any) -> Any:
    return {"state": value.state, "context": value.context} if _is_named(value, "ToolRuntime") else value


def _is_named(value: Any, name: str) -> bool:
    """Both engines have a class of this name."""
    return any(cls.__name__ == name for cls in type(value).__mro__)
