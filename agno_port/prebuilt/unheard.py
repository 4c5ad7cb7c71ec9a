"""Running LangChain's tools and chains without their bookkeeping, when no handler would hear of it.

LangChain itself says whether any would: it configures the run's callback manager, from the config, its hooks
and its switches. If that has no handler, the run is still started, so what it calls gets the same parent,
tags and metadata. What is saved is the copying of configs and the reading of signatures. A method that an app
or an instrumentation library has overridden or patched is always called.
"""

from __future__ import annotations

import asyncio
from contextvars import Context, copy_context
from types import FunctionType
from typing import Any, TypeGuard

from langchain_core.callbacks import AsyncCallbackManager, CallbackManager
from langchain_core.runnables.config import COPIABLE_KEYS, run_in_executor, var_child_runnable_config
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.tools.base import _format_output

Config = Any  # one that has been through `ensure_config`


def own_copy(config: Config) -> Config:
    """What `ensure_config` would make of it."""
    return {
        key: value.copy() if key in COPIABLE_KEYS and value is not None else value
        for key, value in config.items()
    }


def unheard_manager(config: Config, is_async: bool, tool: BaseTool | None = None) -> Any:
    """The callback manager for a run of a chain or of `tool`, or None if a handler would hear of that run."""
    callbacks = config["callbacks"]
    if getattr(callbacks, "handlers", callbacks):
        return None
    own, is_verbose, tags, metadata = (
        (None, False, None, None)
        if tool is None
        else (tool.callbacks, tool.verbose, tool.tags, tool.metadata)
    )
    kind = AsyncCallbackManager if is_async else CallbackManager
    manager = kind.configure(callbacks, own, is_verbose, config["tags"], tags, config["metadata"], metadata)
    return None if manager.handlers or manager.inheritable_handlers else manager


def child_of(config: Config, callbacks: Any) -> tuple[Config, Context]:
    """The config for what a run calls, and a context in which that is the current one."""
    child, context = own_copy({**config, "callbacks": None}), copy_context()
    child["callbacks"] = callbacks
    child.pop("run_name", None)
    child.pop("run_id", None)
    context.run(var_child_runnable_config.set, child)
    return child, context


def are_langchains(thing: Any, *methods: str) -> bool:
    for name in methods:
        function = getattr(type(thing), name)
        # A wrapper may copy the name of the module, but not its globals.
        if type(function) is not FunctionType or name in vars(thing):
            return False
        if not function.__globals__.get("__name__", "").startswith("langchain_core."):
            return False
    return True


def invoke_tool(tool: BaseTool, call: dict[str, Any], config: Config) -> Any:
    """`tool.invoke(call, config)`."""
    if not (
        _is_ordinary(tool, config, "invoke", "run", "_run")
        and (manager := unheard_manager(config, False, tool))
    ):
        return tool.invoke(call, config)
    run = manager.on_tool_start({"name": tool.name}, "", name=config.get("run_name"))
    args, kwargs, context = _prepared(tool, tool.func, call, config, run)
    return _as_message(tool, call, context.run(tool._run, *args, **kwargs))


async def ainvoke_tool(tool: BaseTool, call: dict[str, Any], config: Config) -> Any:
    """`tool.ainvoke(call, config)`."""
    if not _is_ordinary(tool, config, "ainvoke", "arun", "_arun"):
        return await tool.ainvoke(call, config)
    if not tool.coroutine:
        return await run_in_executor(config, invoke_tool, tool, call, config)
    if not (manager := unheard_manager(config, True, tool)):
        return await tool.ainvoke(call, config)
    run = await manager.on_tool_start({"name": tool.name}, "", name=config.get("run_name"))
    args, kwargs, context = _prepared(tool, tool.coroutine, call, config, run)
    return _as_message(tool, call, await asyncio.create_task(tool._arun(*args, **kwargs), context=context))


def _is_ordinary(tool: BaseTool, config: Config, *methods: str) -> TypeGuard[StructuredTool]:
    """Whether it is made from a function, and neither handles errors nor has artifacts."""
    return (
        isinstance(tool, StructuredTool)
        and tool.response_format == "content"
        and not (tool.handle_tool_error or tool.handle_validation_error or "run_id" in config)
        and are_langchains(tool, *methods)
    )


def _prepared(tool: BaseTool, body: Any, call: dict[str, Any], config: Config, run: Any) -> Any:
    args, kwargs = tool._to_args_and_kwargs(call["args"].copy(), call["id"])
    kwargs |= {"run_manager": run if _takes_callbacks(body) else None, "config": own_copy(config)}
    return args, kwargs, child_of(config, run.get_child())[1]


def _takes_callbacks(body: Any) -> bool:
    """If in doubt it does, and the tool looks for itself."""
    return type(body) is not FunctionType or bool(vars(body)) or "callbacks" in body.__code__.co_varnames


def _as_message(tool: BaseTool, call: dict[str, Any], content: Any) -> Any:
    return _format_output(content, None, call["id"], tool.name, "success")
