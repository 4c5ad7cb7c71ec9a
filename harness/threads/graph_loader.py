"""Loading the graph that `--graph` names, without running it."""

from __future__ import annotations

import asyncio
import inspect
import os
import sys
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from pathlib import Path
from typing import Any

from harness.errors import BadInput
from harness.patching.wrapping import signature_of
from harness.runner import langgraph_json, loading


def load_graph(target: str) -> Any:
    launch = langgraph_json.launch(target, Path.cwd())
    source, attribute = loading.split(launch.reference)
    if not attribute:
        raise BadInput(f"--graph {target}: expected MODULE:NAME, FILE.py:NAME or langgraph.json:GRAPH")
    os.environ.update(launch.env)
    for folder in (Path.cwd(), *launch.folders):
        loading.open_to_imports(folder)
    found = loading.resolve(launch.reference)
    _lend_to_main(source)
    if not _is_graph(found) and callable(found):
        try:
            found = asyncio.run(_built(found)) if _is_async(found) else _called(found)
        except Exception as error:
            raise BadInput(f"--graph {target} fails: {loading.explain(error)}") from error
    found = getattr(found, "bound", found)  # behind `with_retry` and the like
    if not _is_graph(found):
        raise BadInput(f"--graph {target}: expected a graph, or a function that returns one")
    return found


def _is_graph(thing: Any) -> bool:
    return any(hasattr(type(getattr(thing, "bound", thing)), name) for name in ("get_state", "add_node"))


def _is_async(factory: Any) -> bool:
    return inspect.iscoroutinefunction(factory) or inspect.isasyncgenfunction(inspect.unwrap(factory))


def _called(factory: Any) -> Any:
    """As LangGraph's server does, a factory that asks for a config is given one."""
    parameters = signature_of(factory).parameters.values()
    needed = [one for one in parameters if one.default is one.empty and one.kind <= one.POSITIONAL_OR_KEYWORD]
    built = factory({"configurable": {}}) if [one.name for one in needed] == ["config"] else factory()
    if isinstance(built, AbstractContextManager):
        with built as graph:
            return graph
    return built


async def _built(factory: Any) -> Any:
    built = _called(factory)
    async with AsyncExitStack() as stack:
        return await (
            stack.enter_async_context(built) if isinstance(built, AbstractAsyncContextManager) else built
        )


def _lend_to_main(source: str) -> None:
    """An app that ran as a script has stored its classes under `__main__`, where LangGraph will look."""
    name = loading.import_name(Path(source).resolve())[1] if loading.is_file(source) else source
    main = vars(sys.modules["__main__"])
    for attribute, value in getattr(sys.modules.get(name), "__dict__", {}).items():
        if isinstance(value, type):
            main.setdefault(attribute, value)
