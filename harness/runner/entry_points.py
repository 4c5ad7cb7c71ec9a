"""Running a target that is no graph: an app's own entry function, or a script."""

from __future__ import annotations

import ast
import asyncio
import inspect
import sys
import textwrap
import threading
from collections.abc import Callable, Mapping
from contextvars import copy_context
from pathlib import Path
from types import ModuleType
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config

from harness.errors import BadInput
from harness.patching import method_hooks
from harness.patching.frames import is_app, outwards
from harness.patching.wrapping import signature_of
from harness.runner import loading

OnDefined = Mapping[str, Callable[[ModuleType], None]]
_HOOKS = "__agno_port_on_defined__"
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_POLL_SECONDS = 0.05
_RUNNING_METHODS = ("invoke", "ainvoke", "batch", "abatch", "stream", "astream")


def takes_input(function: Callable[..., Any], *, has_input: bool) -> bool:
    parameters = signature_of(function).parameters.values()
    return bool(_required(function)) or (
        has_input and any(p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
    )


def is_context_manager(function: Callable[..., Any]) -> bool:
    """Whether a decorator such as `asynccontextmanager` has made one of it, which needs no argument."""
    inner, home = inspect.unwrap(function), getattr(function, "__globals__", {}).get("__name__")
    yields = inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner)
    return home == "contextlib" and yields and not _required(function)


def is_no_factory(function: Callable[..., Any]) -> bool:
    """Whether its source shows that it returns no graph: nothing, a literal, or the result of a run."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, TypeError, SyntaxError):
        return False

    def is_result(value: ast.expr | None) -> bool:
        if isinstance(value, ast.Await | ast.Subscript | ast.Attribute):
            return is_result(value.value) and not isinstance(value.value, ast.Dict)
        if isinstance(value, ast.Call):
            return isinstance(value.func, ast.Attribute) and value.func.attr in _RUNNING_METHODS
        return value is None or isinstance(value, ast.Constant | ast.JoinedStr | ast.Dict)

    own = tree.body[0]
    is_plain = isinstance(own, ast.FunctionDef | ast.AsyncFunctionDef) and not own.decorator_list
    returned = (node.value for node in ast.walk(own) if isinstance(node, ast.Return))
    return is_plain and not hasattr(function, "__wrapped__") and all(map(is_result, returned))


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


def run_script(path: Path, on_defined: OnDefined) -> None:
    """Run a file as `python FILE` would.

    A script defines its functions and calls them in one go, so `on_defined` is how to come between. Its keys
    are the dotted names of functions; each value is called once that top-level definition has run.
    """
    module = ModuleType("__main__")
    vars(module).update({"__file__": str(path), _HOOKS: lambda name: on_defined[name](module)})
    code = compile(_with_hooks(path, on_defined), str(path), "exec", dont_inherit=True)
    loading.open_to_imports(path.parent)
    sys.argv = [str(path)]
    previous, sys.modules["__main__"] = sys.modules["__main__"], module
    try:
        exec(code, vars(module))
    except SystemExit as exit:
        if exit.code:
            raise
    finally:
        # After an error its threads may wait for ever, and the recording would be lost.
        while sys.exception() is None and (thread := next(filter(_is_at_work, threading.enumerate()), None)):
            thread.join(_POLL_SECONDS)
        sys.modules["__main__"] = previous


def _is_at_work(thread: threading.Thread) -> bool:
    """Python waits for a script's threads. An idle pool's and a library's end only with the process."""
    innermost = sys._current_frames().get(thread.ident or 0)
    if thread.daemon or thread is threading.current_thread() or innermost is None:
        return False
    frames = list(outwards(innermost))
    modules = {frame.f_globals.get("__name__", "") for frame in frames}
    is_starting = all(module.partition(".")[0] in ("threading", "harness") for module in modules)
    is_in_a_graph = method_hooks.__name__ in modules  # the wrappers of a graph's methods
    return is_starting or is_in_a_graph or any(map(is_app, frames))


def _with_hooks(path: Path, on_defined: OnDefined) -> ast.Module:
    tree = ast.parse(path.read_bytes(), str(path))
    for name in on_defined:
        top = name.partition(".")[0]
        found = [node for node in tree.body if isinstance(node, _DEFINITIONS) and node.name == top]
        if not found:
            raise BadInput(f"--capture {path.name}:{name}: the script has no top-level def or class '{top}'")
        tree.body.insert(tree.body.index(found[-1]) + 1, ast.parse(f"{_HOOKS}({name!r})").body[0])
    return tree
