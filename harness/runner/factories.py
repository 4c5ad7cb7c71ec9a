"""Calling a `langgraph.json` factory as LangGraph's server does.

It takes nothing, the run's config, the server's runtime, or both in either order; its annotations say which
is which. It gives a graph, an awaitable of one, or a context manager that lasts for the run.
"""

from __future__ import annotations

import dataclasses
import inspect
import typing
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from typing import Any

from pydantic import BaseModel

from harness.errors import BadInput
from harness.frameworks.adapters import FRAMEWORKS
from harness.frameworks.graph_runner import first_given
from harness.frameworks.names import SERVER_RUNTIME
from harness.frameworks.protocol import RunInputs, Server
from harness.patching.wrapping import signature_of


async def build(factory: Callable[..., Any], inputs: RunInputs, server: Server, stack: AsyncExitStack) -> Any:
    """What the factory gives for this run. `stack` holds it open."""
    hints = {one.name: _hint(factory, one) for one in signature_of(factory).parameters.values()}
    name = next((name for name, hint in hints.items() if SERVER_RUNTIME in str(hint)), None)
    if name is None:
        return await _call(factory, inputs.config, {}, stack)

    def runtime(context: Any, *, is_for_a_run: bool) -> dict[str, Any]:
        made = (one.server_runtime(server.new_store(), context, is_for_a_run) for one in FRAMEWORKS)
        if (found := first_given(made)) is None:
            raise BadInput(f"the factory takes a {SERVER_RUNTIME}: pip install --upgrade langgraph-sdk")
        return {name: found}

    values = server.configurable if inputs.context is None else inputs.context
    schema = _schema_in(hints[name])
    if schema is None and values:  # only the graph knows, so it is first built as for a look at its schemas
        async with AsyncExitStack() as briefly:
            graph = await _call(factory, inputs.config, runtime(None, is_for_a_run=False), briefly)
        schema = first_given(one.context_schema(graph) for one in FRAMEWORKS if one.is_graph(graph))
    return await _call(factory, inputs.config, runtime(_context(schema, values), is_for_a_run=True), stack)


async def _call(
    factory: Callable[..., Any], config: Any, given: dict[str, Any], stack: AsyncExitStack
) -> Any:
    signature = signature_of(factory)
    bound = signature.bind_partial()
    bound.arguments.update(given)
    others = (one for one in signature.parameters.values() if one.kind is not one.VAR_KEYWORD)
    if other := next((one for one in others if one.name not in given), None):
        bound.arguments[other.name] = (config,) if other.kind is other.VAR_POSITIONAL else config
    found = factory(*bound.args, **bound.kwargs)
    if inspect.isawaitable(found):
        found = await found
    if isinstance(found, AbstractAsyncContextManager):
        return await stack.enter_async_context(found)
    return stack.enter_context(found) if isinstance(found, AbstractContextManager) else found


def _hint(factory: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    """Each is evaluated by itself, since another may name what only a type checker imports."""
    holder = type("Holder", (), {"__annotations__": {"hint": parameter.annotation}})
    try:
        return typing.get_type_hints(holder, getattr(inspect.unwrap(factory), "__globals__", {}), {})["hint"]
    except (NameError, TypeError, AttributeError, SyntaxError):
        return parameter.annotation


def _schema_in(hint: Any) -> Any:
    """The `Context` of `ServerRuntime[Context]`, which may be optional."""
    if getattr(typing.get_origin(hint), "__name__", "") == SERVER_RUNTIME:
        return next((one for one in typing.get_args(hint) if isinstance(one, type)), None)
    return first_given(map(_schema_in, typing.get_args(hint)))


def _context(schema: Any, values: dict[str, Any]) -> Any:
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        return schema.model_validate(values)
    if isinstance(schema, type) and dataclasses.is_dataclass(schema):
        names = {field.name for field in dataclasses.fields(schema) if field.init}
        return schema(**{name: value for name, value in values.items() if name in names})
    return dict(values) if values or schema else None
